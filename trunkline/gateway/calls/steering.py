"""What a supervisor or a program can do to a live call: transfer, say, listen and take over."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Coroutine
from typing import Any, NamedTuple, TypeVar

from trunkline.agent.api import TransferError
from trunkline.agent.conversation import Conversation, Spoken, SteeringError
from trunkline.common.tasks import first_of, in_time
from trunkline.gateway.calls.answers.pickup import Pickup
from trunkline.gateway.calls.listening import ListeningBrowser
from trunkline.gateway.calls.record_writer import RecordWriter
from trunkline.gateway.calls.transfer import Transfers
from trunkline.gateway.legs.base import Leg
from trunkline.gateway.media_pool.media_line import MediaPool, NoLineError
from trunkline.gateway.records.call_record import StepIn, now
from trunkline.media import control
from trunkline.media.audio.chime import chime

T = TypeVar("T")
MOST_TEXTS, MOST_LISTENERS = 5, 5
SAY_S = 300
"""The longest that a text may take, from its request to its last word."""
_LULL_S = 60
_ENDED = "The call has ended."


class TooManyError(SteeringError):
    """A call has as many listeners, or as many texts to say, as it may."""


class _TakeOver(NamedTuple):
    browser: ListeningBrowser
    step: StepIn


class Steering:
    """Steps into one call. What cannot be done raises `SteeringError`, with words for a user."""

    def __init__(
        self, leg: Leg, writer: RecordWriter, transfers: Transfers, media: MediaPool
    ) -> None:
        self.listeners: dict[str, ListeningBrowser] = {}
        self._leg, self._writer, self._transfers, self._media = leg, writer, transfers, media
        self._conversation: Conversation | None = None
        self._pickup: Pickup | None = None
        self._steps = list(writer.record.steps_in)
        self._tasks: set[asyncio.Task[Any]] | None = None  # while the line is open
        self._texts, self._saying = 0, asyncio.Lock()
        self._take_over: _TakeOver | None = None
        self._transferring = False  # as an operator has asked, from before the attempt begins
        self._step_over = asyncio.Event()

    @property
    def busy(self) -> bool:
        """Whether someone is doing more than listening."""
        return bool(self._take_over or self._transferring or self._texts)

    def follow(self, conversation: Conversation, pickup: Pickup | None) -> None:
        self._conversation, self._pickup = conversation, pickup

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Owns the tasks, so that none outlives the line or writes to a finished record."""
        assert self._leg.line
        self._leg.line.on_supervisor_lost = lambda: self._hand_back("lost")
        self._tasks = tasks = set[asyncio.Task[Any]]()
        try:
            yield
        finally:
            self._tasks = None
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def settled(self) -> None:
        """Returns when no supervisor has the call, or is transferring it."""
        while self._take_over or self._transferring:
            self._step_over.clear()
            await self._step_over.wait()

    async def transfer(self, to: str, summary: str, warm: bool | None) -> None:
        """Transfers the caller to a named place or an address, or raises `TransferError`."""
        if not ((conversation := self._conversation) and self._leg.route):
            raise TransferError("failed", "the call has not been answered yet")
        place = self._transfers.place_for(conversation.persona, to)
        self._transfers.check_open(conversation.persona, to, warm)  # the agent talks on
        if self._transferring:
            raise TransferError.in_progress()
        self._transferring = True
        try:
            self._hand_back("transferred")
            await conversation.force_transfer(to, place, summary, warm)
        finally:
            self._transferring = False
            self._step_over.set()

    async def say(self, text: str) -> Spoken:
        """Has the agent say this when nobody is talking, and returns when it has."""
        self._agent().steering.in_a_lull()  # which may refuse at once
        if self._texts >= MOST_TEXTS:
            raise TooManyError(f"{MOST_TEXTS} texts are waiting to be said. Wait for one of them.")
        self._texts += 1
        try:
            await asyncio.wait([task := self._start(self._say(text))])
        finally:
            self._texts -= 1
        if task.cancelled():
            raise SteeringError(_ENDED)
        return task.result()

    async def listen(self, offer: control.WebRtc) -> ListeningBrowser:
        """Returns once a browser's offer has an answer, or its leg has ended."""
        if len(self.listeners) >= MOST_LISTENERS:
            raise TooManyError(f"{MOST_LISTENERS} are listening to this call. One must leave.")
        if self._tasks is None and not self._leg.ending:
            raise SteeringError("The call has no audio yet. Try again in a moment.")
        task = self._start(self._listen(browser := ListeningBrowser(offer)))
        self.listeners[browser.id] = browser
        task.add_done_callback(lambda _: self.listeners.pop(browser.id))
        await first_of(browser.answered.wait(), asyncio.wait([task]))
        return browser

    def take_over(self, browser: ListeningBrowser) -> None:
        """Stops the agent, and bridges the caller to one who is listening."""
        if self._take_over and self._take_over.browser is browser:
            return
        conversation, line = self._agent(), self._leg.line
        assert line
        if browser.leg.ending or not browser.leg.route:
            raise SteeringError("This listener's audio is not connected.")
        if line.announcement and not line.announcement.over.is_set():
            raise SteeringError("The recording notice is playing. Try again in a moment.")
        if self._pickup and self._pickup.line.stage != "open":
            raise SteeringError("No person has been greeted yet. Try again when one has.")
        conversation.steering.step_aside()
        line.send(control.TakeOver(browser.id))
        self._take_over = _TakeOver(browser, self._begin(StepIn("take_over", now())))
        browser.tell("talking")

    def hand_back(self, browser: ListeningBrowser, outcome: str = "handed_back") -> None:
        """Gives the agent the call again, if this browser has it."""
        if self._take_over and self._take_over.browser is browser:
            self._hand_back(outcome)

    def _hand_back(self, outcome: str) -> None:
        if not (take_over := self._take_over):
            return
        assert self._conversation and self._leg.line
        self._take_over = None
        self._step_over.set()
        if self._tasks is not None and not self._leg.ending:
            self._leg.line.send(control.TakeOver(None))
            if not self._conversation.steering.resume() and outcome != "transferred":
                self._start(self._chime())
        self._end(take_over.step, "call_ended" if self._leg.ending else outcome)
        take_over.browser.tell("listening", outcome)

    def _agent(self) -> Conversation:
        """The conversation, if it is the agent that the caller is with."""
        attempts = self._writer.record.transfers
        if self._leg.ending:
            raise SteeringError(_ENDED)
        if not self._leg.route:
            raise SteeringError("The call has not been answered yet.")
        if self._transfers.succeeded:
            raise SteeringError("The call has been transferred, so the agent has left it.")
        if not self._conversation or self._transferring or any(not a.outcome for a in attempts):
            raise SteeringError("The call is being transferred. Wait for the outcome.")
        if self._take_over:
            raise SteeringError("A supervisor has taken this call over.")
        if self._conversation.steering.stopped:
            raise SteeringError("The agent is ending the call.")
        return self._conversation

    async def _say(self, text: str) -> Spoken:
        try:
            async with asyncio.timeout(SAY_S), self._saying:
                await in_time(self._lull(), _LULL_S)
                agent, spoken = self._agent().steering, Spoken("", interrupted=True)
                step = self._begin(StepIn("say", now()))
                try:
                    return (spoken := await agent.interject(text))
                finally:
                    self._end(step, "interrupted" if spoken.interrupted else "heard")
        except TimeoutError:
            raise SteeringError("The call had no pause for the text, or is on hold.") from None

    async def _lull(self) -> None:
        while not (agent := self._agent().steering).in_a_lull():
            await agent.changed()

    async def _listen(self, browser: ListeningBrowser) -> None:
        assert self._leg.line
        with contextlib.suppress(NoLineError):  # which its leg's ending tells of
            async with browser.connected(self._media, self._leg.line):
                step = self._begin(StepIn("listen", now()))
                try:
                    await browser.leg.over.wait()
                finally:
                    self.hand_back(browser, browser.outcome)
                    self._end(step, browser.outcome)

    async def _chime(self) -> None:
        """Marks the return of an agent that has no words for it."""
        line = self._leg.line
        assert line
        line.send(control.Loop(chime(line.rate_hz, 5)))
        await asyncio.sleep(len(chime(line.rate_hz)) / 2 / line.rate_hz)
        line.send(control.Loop(b""))

    def _start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        if self._tasks is None:
            work.close()
            raise SteeringError(_ENDED)
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    def _begin(self, step: StepIn) -> StepIn:
        self._steps.append(step)
        self._writer.note_steps_in(self._steps)
        return step

    def _end(self, step: StepIn, outcome: str) -> None:
        step.ended_at, step.outcome = now(), outcome
        self._writer.note_steps_in(self._steps)
