"""One reply: what the brain says and does, fillers while it is slow, and an apology if it fails."""

import asyncio
import contextlib
import itertools
import json
import logging

from trunkline.agent.cascade.open_turn import Said
from trunkline.agent.cascade.state import Stage
from trunkline.agent.interfaces import HANG_UP, BrainError, Fixed, Reprompt
from trunkline.agent.persona import Persona
from trunkline.agent.text.questions import is_reprompt
from trunkline.agent.tools import builtin_tools
from trunkline.agent.transcript import ToolUse, Turn
from trunkline.common.tasks import background

log = logging.getLogger(__name__)

FILLER_S = (1.2, 3.0, 6.0)
"""The silence before a filler: at the start of a reply, after its first words, and later."""
_MAX_HAND_OVERS = 5


class _RelievedError(Exception):
    """Stops a brain whose call has gone to someone else."""


class Reply:
    """One that starts on a `guess` of the turn may think and be voiced, but does nothing.

    One that is `giving_up` asks no brain: the caller cannot be understood.
    """

    def __init__(self, stage: Stage, guess: Said | None = None, giving_up: bool = False) -> None:
        self.sure = asyncio.Event()
        self._stage, self._guess = stage, guess
        self._early = Turn("agent", agent=stage.persona.name)
        if not guess:
            self.sure.set()
        self.task = stage.spawn(self._give_up() if giving_up else self._run())
        self.task.add_done_callback(lambda _: stage.moved())

    def confirm(self) -> None:
        self._stage.turns.append(self._early)
        self.sure.set()

    async def _run(self) -> None:
        stage = self._stage
        async with background(self._fill()):
            await stage.tools_done()  # so that the history holds what was done, and what was heard
            await stage.speaker.cut_clips_ended()
            for _ in range(_MAX_HAND_OVERS):
                persona = stage.persona
                if stage.transferred:
                    break
                if stage.introduced or await self._introduce(persona):
                    await self._think(persona)
                if stage.persona is persona:
                    break
            else:
                log.warning("Call %s: the agents keep handing it to each other", stage.call.id)
                await self._apologise(stage.persona)
        stage.owed.reply_finished()

    async def _introduce(self, persona: Persona) -> bool:
        """Returns whether the caller's last words are still to be answered."""
        stage, added = self._stage, self._stage.speaker.added
        stage.introduced = True
        stage.say(Fixed(persona.greeting))
        if hook := persona.hooks.get("start"):
            stage.call._notes.append(note := ToolUse("", ""))
            await stage.run(hook, note)
        roles = [turn.role for turn in stage.turns]
        silent = stage.speaker.added == added
        unanswered = "caller" in (roles if silent else roles[-1:])
        return unanswered and stage.persona is persona and not stage.call._hanging_up.is_set()

    async def _think(self, persona: Persona) -> None:
        stage = self._stage
        guess = None if self.sure.is_set() else self._guess
        history = stage.with_turn(guess) if guess else stage.transcript
        reprompted = False
        try:
            async with contextlib.aclosing(
                persona.brain.reply(history, stage.call, self._use)
            ) as parts:
                async for text in parts:
                    if text is HANG_UP:
                        await self._be_sure()
                        await stage.call.hang_up()
                        continue
                    reprompt = isinstance(text, Reprompt) or is_reprompt(text)
                    if reprompt and not (reprompted or stage.may_reprompt()):
                        return await self._give_up()
                    if clips := stage.say(text, None if self.sure.is_set() else self._early):
                        stage.owed.said(clips[0])
                        stage.reprompts += [clips[0].turn] * reprompt
                        reprompted |= reprompt
        except _RelievedError:
            pass
        except Exception as error:
            await self._be_sure()
            unforeseen = not isinstance(error, BrainError)
            log.warning("Call %s: %s", stage.call.id, error, exc_info=unforeseen)
            with contextlib.suppress(_RelievedError):
                await self._apologise(persona)

    async def _apologise(self, persona: Persona) -> None:
        stage, settings = self._stage, persona.settings
        if stage.call._hanging_up.is_set():
            return
        if settings.human is None:
            stage.say(Fixed(settings.phrases.apology))
        else:
            await self._pass_to_human(persona, settings.phrases.apology_human)

    async def _give_up(self) -> None:
        await self._be_sure()
        stage, settings = self._stage, self._stage.persona.settings
        if settings.human is not None:
            await self._pass_to_human(stage.persona, settings.phrases.not_understood_human)
        if not stage.call._hanging_up.is_set():
            stage.say(Fixed(settings.phrases.not_understood))
            stage.end_reason = "not_understood"
            await stage.call.hang_up()

    async def _pass_to_human(self, persona: Persona, apology: str) -> None:
        stage, settings = self._stage, persona.settings
        stage.say(Fixed(apology))
        said = [turn.text for turn in stage.turns if turn.role == "caller"]
        order = {"to": settings.human, "summary": " ".join(said[-1:])}
        use = ToolUse(builtin_tools.TRANSFER, json.dumps(order), "No result.")
        stage.agent_turn().tools.append(use)
        await stage.run(builtin_tools.transfer(settings.transfers), use)
        if not use.ok:
            stage.say(Fixed(settings.phrases.transfer_failed))

    async def _use(self, name: str, arguments: str) -> ToolUse:
        await self._be_sure()
        stage, persona = self._stage, self._stage.persona
        stage.agent_turn().tools.append(use := ToolUse(name, arguments, "No result."))
        earlier = stage.owed.note(use, self)
        if not (tool := persona.tools.get(name)):
            use.result = "There is no such tool."
        elif earlier and not tool.repeatable:
            use.result, use.ok = earlier.result, True
        else:
            stage.say(Fixed(tool.filler))
            await stage.run(tool, use)
        if stage.transferred or stage.persona is not persona:
            raise _RelievedError
        return use

    async def _be_sure(self) -> None:
        now_s, timing = self._stage.listener.now_s, self._stage.speaker.timing
        since_s = now_s()
        await self.sure.wait()
        if timing and timing.worded_s is None:
            timing.held_s += now_s() - since_s

    async def _fill(self) -> None:
        stage, speaker = self._stage, self._stage.speaker
        phrases, first = stage.persona.settings.phrases.fillers, speaker.added
        if not (phrases and (self._guess or any(turn.role == "caller" for turn in stage.turns))):
            return  # before the greeting, the phone rings instead
        await self.sure.wait()
        for fillers, phrase in enumerate(itertools.cycle(phrases)):
            while True:
                await speaker.quiet()
                added = speaker.added
                await asyncio.sleep(FILLER_S[2 if fillers > 1 else added > first])
                if stage.call._hanging_up.is_set():
                    return
                if added == speaker.added and not (stage.occupied or stage.listener.taker.open):
                    break
            stage.say(Fixed(phrase))
