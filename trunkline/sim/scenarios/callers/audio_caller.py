"""Takes a scenario's steps on a phone."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable

from trunkline.common.text import in_ms
from trunkline.gateway.sip.sessions.session import Ended
from trunkline.media.audio.pcm import FRAME_S
from trunkline.sim.phones import Phone
from trunkline.sim.phones.dialler import CallFailedError
from trunkline.sim.scenarios import steps
from trunkline.sim.scenarios.callers.agent_audio import QUIET_S, AgentAudio
from trunkline.sim.scenarios.callers.base import ENDING_S, MORE_S, REPLY_S, UnmetError, quoted
from trunkline.sim.scenarios.callers.matching import has_phrase
from trunkline.sim.scenarios.results import HeardTurn
from trunkline.sim.speech import CallerSpeech

_POLITE_S = 4  # for a reply of which nothing is expected
_HEARD_OUT_S = 6.5  # longer than the silence between any two fillers
_LONGEST_S = 120
_SILENT_S = 0.4


class AudioCaller:
    """The `Caller` that acts on a phone, and judges what it hears. `put_down` ends the call."""

    def __init__(
        self,
        phone: Phone,
        speech: CallerSpeech,
        language: str,
        put_down: Callable[[], Awaitable[None]],
    ) -> None:
        self.start_s = self.acted_from_s = time.monotonic()
        self._put_down = put_down
        self._phone, self._speech, self._language = phone, speech, language
        self._agent = AgentAudio(phone, speech, language)
        self._acts: list[tuple[HeardTurn, bool]] = []  # and whether each asks for a reply
        self._acted_s = self.start_s  # what is expected must come after this
        self._cut_off_s = 0.0  # the last sound of a reply that was interrupted
        self._before: steps.Step | None = None
        self._stayed_silent = False

    def now_s(self) -> float:
        return time.monotonic()

    @property
    def hung_up(self) -> bool:
        return bool(self._phone.ended)

    @property
    def ended(self) -> bool:
        return bool(self._phone.ended or self._phone.referred_to)

    @property
    def transferred(self) -> bool:
        return bool(self._phone.referred_to)

    async def reply(self) -> str:
        since_s = max(self._acted_s, self._cut_off_s)
        await self._agent.sound(since_s, self._acted_s + REPLY_S)
        await self._agent.quiet()
        return await self._agent.text(since_s)

    async def hear_out(self) -> None:
        """A silent caller has asked nothing, so no answer can still be on its way."""
        agent, until_s = self._agent, time.monotonic() + _LONGEST_S
        await agent.quiet()
        while not (self.ended or self._stayed_silent) and time.monotonic() < until_s:
            last_s = max(agent.last_sound_s, self._acted_s)
            await agent.text(self._acted_s, careful=True)  # meanwhile, and not after the wait
            if not await agent.sound(last_s, last_s + _HEARD_OUT_S):
                break
            await agent.quiet()

    async def hang_up(self) -> None:
        await self._put_down()
        self._phone.end(Ended("local_hangup"))

    async def take(self, step: steps.Step) -> None:
        """Takes one step, or raises UnmetError."""
        match step:
            case steps.SpeakStep():
                await self._speak(step)
            case steps.PauseStep():
                await self.wait(step.length_s)
            case steps.StaySilentStep():
                await self._let_finish()
                self._acted_s = self.acted_from_s = time.monotonic()
                self._stayed_silent = True
                await self.wait(step.length_s)
            case steps.HoldStep():
                await self._hold(step)
            case steps.HangUpStep():
                self._require_call()
                await self.hang_up()
            case steps.Expect():
                await self._expect(step)
            case steps.ExpectNot():
                await self._expect_not(step)
            case steps.ExpectSilence():
                await self._expect_silence(step)
            case steps.ExpectTransfer():
                await self._expect_transfer(step)
            case steps.ExpectHangUp():
                await self._expect_hang_up(step)
        self._before = step

    async def turns(self) -> list[HeardTurn]:
        turns = [turn for turn, _ in self._acts]
        for stretch in self._agent.since(0):
            text, also = await self._agent.words(stretch), self._agent.also_fits(stretch)
            start_s, end_s = map(self._since, stretch)
            turns.append(HeardTurn("agent", text, start_s, end_s, also_fits=also))
        turns.sort(key=lambda turn: turn.start_s)
        for asked, reply in itertools.pairwise(turns):
            answers = reply.role == "agent" and reply.start_s > asked.end_s
            if answers and (asked, True) in self._acts:
                reply.delay_s = round(reply.start_s - asked.end_s, 3)
        return turns

    # What the caller does

    async def _speak(self, step: steps.SpeakStep) -> None:
        phone, pcm = self._phone, step.pcm if isinstance(step, steps.PlayStep) else None
        if isinstance(step, steps.SayStep):
            pcm = await self._speech.say(step.text, step.voice)
        if step.interrupt_after_s is not None:
            await self._await_cue(step.interrupt_after_s)
        elif not isinstance(self._before, steps.PauseStep):
            await self._let_finish()
        self._require_call()
        await (phone.press(step.text) if pcm is None else phone.say(pcm))
        text = step.text if isinstance(step, steps.SayStep) else f"[{step.text}]"
        self._note(text, phone.spoke_from_s, phone.spoke_until_s, asks=True)
        if isinstance(step, steps.BeepStep):
            self._agent.beeped_s = phone.spoke_until_s

    async def _await_cue(self, after_s: float) -> None:
        since_s, agent = max(self._acted_s, self._cut_off_s), self._agent
        if isinstance(self._before, steps.Expect):  # that reply is over, so it is about the next
            since_s = time.monotonic()
        if not await agent.sound(since_s, time.monotonic() + REPLY_S):
            raise UnmetError("a reply to interrupt", self._nothing(since_s))
        await self.wait((agent.first_sound_s(since_s) or 0) + after_s - time.monotonic())
        # In a pause between its words there would be nothing to interrupt.
        if not await agent.sound(time.monotonic() - 3 * FRAME_S, agent.last_sound_s + QUIET_S):
            expected = f"a reply that lasts {in_ms(after_s)}, to interrupt"
            raise UnmetError(expected, await self._heard(since_s), agent.last_sound_s)

    async def _hold(self, step: steps.HoldStep) -> None:
        if not isinstance(self._before, steps.PauseStep):
            await self._let_finish()
        self._require_call()
        from_s = time.monotonic()
        try:
            await self._phone.hold(True)
            await self.wait(step.length_s)
            self._require_call()
            await self._phone.hold(False)
        except CallFailedError as error:
            raise UnmetError("the hold to be accepted", f"a refusal. {error}".rstrip(".")) from None
        self._note("[on hold]", from_s, time.monotonic(), asks=False)

    async def _let_finish(self) -> None:
        """Waits for the agent to reply and fall quiet, as people do."""
        if not isinstance(self._before, steps.HoldStep | steps.StaySilentStep):
            await self._agent.sound(self._acted_s, self._acted_s + _POLITE_S)
        await self._agent.quiet()

    # What the caller expects

    async def _expect(self, step: steps.Expect) -> None:
        agent, acted_s, since_s = self._agent, self._acted_s, max(self._acted_s, self._cut_off_s)
        expected = quoted(step.phrases) or "a reply"
        if step.within_s is not None:
            expected += f" within {in_ms(step.within_s)}"
        patience_s = max(acted_s + (step.within_s or 0), time.monotonic()) + REPLY_S
        if not await agent.sound(since_s, patience_s):
            raise UnmetError(expected, self._nothing(since_s))
        first_s = agent.first_sound_s(since_s) or since_s
        while True:
            await agent.quiet()
            last_s, text = agent.last_sound_s, await self._agent.text(since_s)
            if step.within_s is not None and first_s - acted_s > step.within_s:
                delay = in_ms(first_s - acted_s)
                raise UnmetError(expected, f"“{text}” after {delay}", first_s)
            if await agent.has_said(step.phrases, since_s):
                return
            if last_s - first_s > _LONGEST_S or not await agent.sound(last_s, last_s + MORE_S):
                raise UnmetError(expected, f"“{await agent.text(since_s, True)}”", first_s)

    async def _expect_not(self, step: steps.ExpectNot) -> None:
        await self.hear_out()
        agent, since_s = self._agent, 0 if step.whole_call else max(self._acted_s, self._cut_off_s)
        text = await agent.text(since_s, careful=True)  # a word that is missed would be a pass
        for phrase in step.phrases:
            if has_phrase(text, phrase, self._language):
                raise UnmetError(
                    f"no {quoted([phrase])}", f"“{text}”", agent.first_sound_s(since_s)
                )

    async def _expect_silence(self, step: steps.ExpectSilence) -> None:
        """Checks for a silence that lasts while the caller speaks, unlike a pause between words."""
        onset_s = self._phone.spoke_from_s
        due_s = onset_s + step.within_s
        until_s = max(self._acted_s, due_s + _SILENT_S)
        await self.wait(until_s + FRAME_S - time.monotonic())
        last_s = onset_s
        for frame in (f for f in self._phone.heard if f.audible and f.at_s > onset_s):
            if frame.at_s >= max(self._acted_s, last_s + _SILENT_S):
                break  # that is the answer to the interruption
            last_s = frame.end_s
        if last_s > due_s + FRAME_S:
            expected = f"silence within {in_ms(step.within_s)} of the interruption"
            heard = f"the agent {in_ms(last_s - onset_s)} after it"
            raise UnmetError(expected, heard, last_s)
        self._cut_off_s = last_s + FRAME_S

    async def _expect_transfer(self, step: steps.ExpectTransfer) -> None:
        phone, expected = self._phone, f"a transfer to {step.to}" if step.to else "a transfer"
        expected, due_s = self._deadline(expected, step.within_s)
        while not (phone.referred_to or phone.ended) and time.monotonic() < due_s:
            await asyncio.sleep(FRAME_S)
        if not phone.referred_to:
            raise UnmetError(expected, f"{await self._heard(self._acted_s)}, and no REFER")
        if phone.referred_s < phone.spoke_from_s:
            heard = f"one to {phone.referred_to} before the caller spoke"
            raise UnmetError(expected, heard, phone.referred_s)
        if step.to.lower() not in phone.referred_to.lower() or phone.referred_s > due_s:
            heard = f"one to {phone.referred_to} after {in_ms(phone.referred_s - self._acted_s)}"
            raise UnmetError(expected, heard, phone.referred_s)

    async def _expect_hang_up(self, step: steps.ExpectHangUp) -> None:
        phone, (expected, due_s) = self._phone, self._deadline("a hang-up", step.within_s)
        await self.wait(due_s - time.monotonic())
        if not phone.ended:
            raise UnmetError(expected, f"{await self._heard(self._acted_s)}, and the call went on")
        if phone.ended.reason != "remote_hangup":
            cause = phone.ended.detail or phone.ended.reason
            raise UnmetError(expected, f"the call break ({cause})", phone.ended_s)
        if phone.ended_s > due_s:
            heard = f"one after {in_ms(phone.ended_s - self._acted_s)}"
            raise UnmetError(expected, heard, phone.ended_s)

    def _deadline(self, expected: str, within_s: float | None) -> tuple[str, float]:
        if within_s is None:
            return expected, time.monotonic() + ENDING_S
        return f"{expected} within {in_ms(within_s)}", self._acted_s + within_s

    def _require_call(self) -> None:
        if self._phone.ended:
            raise UnmetError("the call to go on", "a hang-up", self._phone.ended_s)

    async def _heard(self, since_s: float) -> str:
        if not self._agent.since(since_s):
            return self._nothing(since_s)
        return f"“{await self._agent.text(since_s)}”"

    def _nothing(self, since_s: float) -> str:
        if self._phone.ended:
            return "nothing but a hang-up"
        hint = "" if self._phone.heard else " (no RTP came: check the firewall or NAT)"
        return f"nothing for {time.monotonic() - since_s:.0f} s{hint}"

    async def wait(self, length_s: float) -> None:
        until_s = time.monotonic() + length_s
        while not self._phone.ended and (left_s := until_s - time.monotonic()) > 0:
            await asyncio.sleep(min(left_s, FRAME_S))

    def _note(self, text: str, from_s: float, until_s: float, asks: bool) -> None:
        self.acted_from_s, self._acted_s, self._stayed_silent = from_s, until_s, False
        turn = HeardTurn("caller", text, self._since(from_s), self._since(until_s))
        self._acts.append((turn, asks))

    def _since(self, at_s: float) -> float:
        return round(max(at_s - self.start_s, 0), 3)
