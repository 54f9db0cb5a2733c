"""A conversation on a clock that never waits, with a line, a worker and a brain that are scripted.

A letter takes 1/15 s to say, and the caller's "audio" is the text that will be recognised. The
last mark in it such as "<es>" gives its language.
"""

import asyncio
import contextlib
import functools
import inspect
import math
import re
import selectors
import time

import msgspec

from trunkline import Agent
from trunkline.agent import builtin_tools
from trunkline.agent.api import CallDetails
from trunkline.agent.cascade.conversation import CascadeConversation
from trunkline.agent.interfaces import SpeechError
from trunkline.agent.persona import Persona
from trunkline.agent.state import ConversationState, Resumption
from trunkline.agent.transcript import Turn
from trunkline.common.tasks import background
from trunkline.contracts import wire
from trunkline.media import events
from trunkline.media.audio.playout_buffer import PlayoutBuffer
from trunkline.settings.agents import AgentSettings

RECOGNITION_S, VOICE_S, NOTICE_S = 0.2, 0.1, 0.14


class _Selector(selectors.DefaultSelector):
    now_s = 0.0

    def select(self, timeout=None):
        ready = super().select(0 if timeout is not None else None)
        self.now_s += 0 if ready else timeout or 0
        assert self.now_s < 7200, "it never ends"
        return ready


def instantly(test):
    """Runs an async test on a loop whose time jumps ahead whenever it would wait."""

    @functools.wraps(test)
    def run(*arguments, **keywords):
        selector, real = _Selector(), time.monotonic
        time.monotonic = lambda: selector.now_s
        try:
            with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(selector)) as runner:
                runner.run(test(*arguments, **keywords))
        finally:
            time.monotonic = real

    del run.__wrapped__
    run.__signature__ = inspect.signature(test)
    return run


def freeze(length_s):
    """Lets time pass in a test that runs `instantly`, while no task or timer does."""
    asyncio.get_running_loop()._selector.now_s += length_s


class Brain:
    def __init__(self, reply):
        self.histories, self._reply = [], reply

    def reply(self, history, context, use_tool):
        self.histories.append([turn.text for turn in history])
        return self._reply([t.text for t in history if t.role == "caller"][-1], use_tool)


def persona(reply=None, agent=None, name="a", greeting="Hi.", **keys):
    """`reply(words, use_tool)` is an async generator, and by default says the words back."""

    async def parrot(words, use_tool):
        yield f"You said {words}"

    agent, settings = agent or Agent(), AgentSettings(**keys)
    tools = builtin_tools.offered(settings) | agent.tools
    return Persona(name, greeting, Brain(reply or parrot), tools, settings, agent.hooks)


def script(steps, results):
    """An agent whose start hook runs `steps(call)`, and notes what that returns."""
    agent = Agent()

    @agent.on_start
    async def start(call):
        results.append(await steps(call))

    return agent


class Rig:
    """It is the line, the worker and the telephone network."""

    rate_hz, language = 8000, "en"

    def __init__(self, persona, resumption=None):
        self.events, self.playout, self.now_s = asyncio.Queue(), PlayoutBuffer(8000), 0.0
        self.brain, details = persona.brain, CallDetails("1", "", "")
        self.spoken, self.audible_s, self.orders, self.languages = [], [], [], []
        self.spoken_in = set()
        self.outcomes, self.recording_muted, self.flowing = asyncio.Queue(), False, True
        self.hints, self.faintest_db, self.silenced, self.published = [], -math.inf, [], []
        self.saved, self.storing = b"", asyncio.Event()
        self.storing.set()
        self.conversation = CascadeConversation(
            self, self, self, persona, details, self._publish, self.storing.wait, resumption
        )
        self.call = self.conversation.call

    @property
    def turns(self):
        return self.conversation.transcript()

    @property
    def texts(self):
        return [turn.text for turn in self.turns]

    async def say(self, text, length_s=1.0, then_s=0.0, level_db=-20):
        """Returns when the speech ended. Hypotheses are parted by "|", and "~" is a mumble."""
        if level_db < self.faintest_db:
            return await asyncio.sleep(length_s + then_s)
        start_s = self.now_s
        await asyncio.sleep(0.06)
        self.events.put_nowait(events.SpeechStarted(self.now_s, start_s))
        await asyncio.sleep(length_s - 0.06)
        end_s = self.now_s
        await asyncio.sleep(NOTICE_S)
        self.events.put_nowait(events.SpeechEnded(self.now_s, end_s, f"{text} ".encode(), level_db))
        await asyncio.sleep(max(then_s - NOTICE_S, 0))
        return end_s

    async def press(self, keys, then_s=0.0):
        for key in keys:
            self.events.put_nowait(events.DtmfReceived(self.now_s, key))
            await asyncio.sleep(0.3)
        await asyncio.sleep(then_s)

    def hold(self, held):
        self.flowing = not held
        self.events.put_nowait(events.Flowing(self.now_s, self.flowing))

    async def tick(self):
        self.hold(False)
        while True:
            await asyncio.sleep(0.02)
            self.now_s += 0.02
            if self.flowing:
                frame, progress = self.playout.pull()
                self.audible_s += [self.now_s - 0.02] * bool(frame[-1])
                self._report(progress)

    def play(self, clip, pcm, last, cushion_s=None):
        self.playout.add(clip, pcm, last, cushion_s)

    def pause(self, paused):
        self.playout.pause(paused)

    def flush(self):
        self._report(self.playout.flush())

    def mute_recording(self, muted):
        self.recording_muted = muted

    def silence_recording(self, *stretch):
        self.silenced.append(stretch)

    def _publish(self):
        self.published.append(repr([self.turns, self.conversation.dtmf]))
        state = self.conversation.state()
        self.saved = msgspec.json.encode([state, self.turns, self.conversation.dtmf])

    def resumption(self, **how):
        """What another gateway would find, as of the last notice of a change."""
        kinds = tuple[ConversationState, list[Turn], str]
        state, turns, dtmf = msgspec.json.decode(self.saved, type=kinds)
        return Resumption(state, turns, dtmf=dtmf, at_s=self.now_s + 2, **how)

    @contextlib.contextmanager
    def speak(self, text, rate_hz, credit, due_s, fixed, speaker, language):
        self.spoken_in.add(language)
        self.spoken.append((text, fixed, speaker))
        yield _Sound(b"\x10\x10" * (len(text) * rate_hz // 15))

    def ignore_below(self, level_db):
        self.faintest_db = level_db

    def backlog_s(self):
        return 0

    async def transcribe(self, pcm, language, hint):
        self.languages.append(language)
        self.hints.append(hint)
        await asyncio.sleep(RECOGNITION_S)
        if b"!fail" in pcm:
            raise SpeechError("deaf")
        text, *others = " ".join(re.sub(r"~|<\w\w>", "", pcm.decode()).split()).split("|")
        chances = dict.fromkeys(re.findall(r"<(\w\w)>", pcm.decode())[-1:], 0.9)
        heard = {"language": next(iter(chances), language), "language_chances": chances}
        voiced = bool(pcm.strip()) and b"(" not in pcm
        return wire.Transcript(0, text, others, voiced=voiced, **heard)

    async def transfer(self, persona, to, place, summary, warm, headers, by):
        self.transferred_by = by
        self.orders.append(("".join(self.texts[-1:]), to, summary, warm, headers))
        if error := await self.outcomes.get():
            raise error

    async def send_dtmf(self, keys):
        self.orders.append(keys)

    def _report(self, progress):
        for step in progress:
            self.events.put_nowait(events.Played(self.now_s, step.clip, step.samples, step.ended))


class _Sound:
    cushion_s = 0.1

    def __init__(self, pcm):
        self._pcm = pcm

    async def __aiter__(self):
        await asyncio.sleep(VOICE_S)
        yield self._pcm

    def report(self, *progress):
        pass


@contextlib.asynccontextmanager
async def calling(*arguments, after_s=1.0, resumption=None, **keys):
    """A call, `after_s` into it. It takes a `Persona`, or what `persona` does."""
    given = arguments and isinstance(arguments[0], Persona)
    rig = Rig(arguments[0] if given else persona(*arguments, **keys), resumption)
    async with background(rig.tick()) as group:
        rig.running = group.create_task(rig.conversation.run())
        await asyncio.sleep(after_s)
        yield rig
        rig.running.cancel()
