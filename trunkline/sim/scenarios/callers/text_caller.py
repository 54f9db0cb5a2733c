"""Takes a scenario's steps on a call in text, and says which of them it cannot."""

import itertools
from dataclasses import replace

from trunkline.gateway.records.call_record import Record
from trunkline.sim.phones.impairments import CLEAN
from trunkline.sim.scenarios import steps
from trunkline.sim.scenarios.callers.base import ENDING_S, MORE_S, REPLY_S, UnmetError, quoted
from trunkline.sim.scenarios.callers.matching import has_phrase
from trunkline.sim.scenarios.results import HeardTurn, SkippedStep
from trunkline.sim.text.call import TextCall

_GAP_S = 0.5  # before the caller's turn
_LONGEST_S = 120


def for_text(scenario: steps.Scenario) -> tuple[list[steps.Step], list[SkippedStep]]:
    """The steps to take in text, and what is left out. A call that lacks a turn cannot go on."""
    kept, skipped, left = list[steps.Step](), list[SkippedStep](), iter(scenario.steps)
    if scenario.line != CLEAN:
        skipped.append(SkippedStep(scenario.line_given_at, "the line's faults need audio"))
    for step in left:
        if isinstance(step, steps.SpeakStep) and (
            (played := isinstance(step, steps.PlayStep)) or step.interrupt_after_s is not None
        ):
            what = "play" if played else "an interruption"
            skipped.append(SkippedStep(step.line, f"{what} needs audio"))
            skipped += [SkippedStep(each.line, f"it follows line {step.line}") for each in left]
        elif isinstance(step, steps.HoldStep):
            skipped.append(SkippedStep(step.line, "hold needs a phone"))
            kept.append(steps.StaySilentStep(line=step.line, length_s=0))
        elif isinstance(step, steps.TimedCheck) and step != (untimed := step.untimed()):
            skipped.append(SkippedStep(step.line, "its time limit needs audio", same_call=True))
            only_timed = isinstance(step, steps.Expect) and not step.phrases
            kept.append(replace(untimed, counts=not only_timed))
        elif isinstance(step, steps.ExpectHeard):
            skipped.append(SkippedStep(step.line, "the recogniser needs audio", same_call=True))
            kept.append(replace(step, counts=False))
        else:
            kept.append(step)
    return kept, skipped


class TextCaller:
    """The `Caller` of a call in text, and its `CallRecords` too."""

    start_s = 0.0

    def __init__(self, call: TextCall, language: str) -> None:
        self.acted_from_s = 0.0
        self._call, self._language = call, language
        self._acts: list[tuple[int, HeardTurn]] = []  # after how many of the agent's sentences
        self._since = 0  # the first sentence that an expectation covers
        self._before: steps.Step | None = None
        self._analysed: Record | None = None

    def now_s(self) -> float:
        return self._call.now_s

    @property
    def hung_up(self) -> bool:
        return bool(self._call.end_reason)

    @property
    def ended(self) -> bool:
        return self.hung_up

    @property
    def transferred(self) -> bool:
        return self._call.transferred_s is not None

    async def take(self, step: steps.Step) -> None:
        match step:
            case steps.SpeakStep():
                await self._speak(step)
            case steps.PauseStep():
                await self._call.wait(step.length_s)
            case steps.StaySilentStep():
                await self._call.let_finish()
                self._begin_action()
                await self._call.wait(step.length_s)
            case steps.HangUpStep():
                self._require_call()
                await self.hang_up()
            case steps.Expect():
                await self._expect(step)
            case steps.ExpectNot():
                await self._expect_not(step)
            case steps.ExpectTransfer():
                await self._expect_transfer(step)
            case steps.ExpectHangUp():
                await self._call.wait(ENDING_S)
                if not self.hung_up:
                    raise UnmetError("a hang-up", f"{self._heard()}, and the call went on")
            case _:
                raise TypeError(f"{step} cannot be taken in text")
        self._before = step

    async def reply(self) -> str:
        await self._call.let_finish()
        return self._texts(self._since)[0]

    async def hear_out(self) -> None:
        await self._call.let_finish()

    async def wait(self, length_s: float) -> None:
        await self._call.wait(length_s)

    async def hang_up(self) -> None:
        await self._call.hang_up()

    async def turns(self) -> list[HeardTurn]:
        turns, sentences = list[HeardTurn](), iter(self._call.sentences)
        for (first, _), (last, act) in itertools.pairwise([(0, None), *self._acts, (2**31, None)]):
            for each in itertools.islice(sentences, last - first):
                start_s, end_s = round(each.start_s, 3), round(each.end_s, 3)
                if turns and turns[-1].role == "agent" and start_s - turns[-1].end_s < _GAP_S:
                    turns[-1].text, turns[-1].end_s = f"{turns[-1].text} {each.text}", end_s
                else:
                    turns.append(HeardTurn("agent", each.text, start_s, end_s))
            turns += [act] if act else []
        return turns

    async def so_far(self) -> Record:
        return self._call.record()

    async def at_end(self, analysed: bool) -> Record:
        if analysed and not self._analysed:
            self._analysed = await self._call.analysed()
        return self._analysed or self._call.record()

    async def _speak(self, step: steps.SpeakStep) -> None:
        call, pressed = self._call, isinstance(step, steps.PressStep)
        if not isinstance(self._before, steps.PauseStep):
            await call.let_finish()
            await call.wait(_GAP_S)
        self._require_call()
        self._begin_action()
        await (call.press(step.text) if pressed else call.say(step.text))
        times_s = round(self.acted_from_s, 3), round(call.now_s, 3)
        text = f"[{step.text}]" if pressed else step.text
        self._acts.append((self._since, HeardTurn("caller", text, *times_s)))

    async def _expect(self, step: steps.Expect) -> None:
        call, began_s = self._call, self.now_s()
        await call.let_finish()
        while not (call.sentences[self._since :] and self._has_all(step.phrases)):
            count = len(call.sentences)
            await self._await_sentence(MORE_S if count > self._since else REPLY_S)
            if count == len(call.sentences) or self.now_s() - began_s > _LONGEST_S:
                raise UnmetError(quoted(step.phrases) or "a reply", self._heard(), self._reply_s())

    async def _expect_not(self, step: steps.ExpectNot) -> None:
        await self.hear_out()
        texts = self._texts(0 if step.whole_call else self._since)
        for phrase in step.phrases:
            if any(has_phrase(text, phrase, self._language) for text in texts):
                raise UnmetError(f"no {quoted([phrase])}", f"“{texts[0]}”", self._reply_s())

    async def _expect_transfer(self, step: steps.ExpectTransfer) -> None:
        call, expected = self._call, f"a transfer to {step.to}" if step.to else "a transfer"
        await call.wait(ENDING_S)
        if call.transferred_s is None:
            closed = "".join(f", as {each.name} is closed" for each in call.transfers[-1:])
            raise UnmetError(expected, f"{self._heard()}, and no transfer{closed}")
        if step.to.lower() not in (place := call.transfers[-1].to).lower():
            raise UnmetError(expected, f"one to {place}", call.transferred_s)
        if call.transfers[-1].warm:  # as on a phone
            raise UnmetError(expected, "a warm one, which has no REFER", call.transferred_s)

    async def _await_sentence(self, patience_s: float) -> None:
        count = len(self._call.sentences)
        await self._call.wait(patience_s, lambda: len(self._call.sentences) > count)

    def _begin_action(self) -> None:
        self._since, self.acted_from_s = len(self._call.sentences), self.now_s()

    def _require_call(self) -> None:
        if self.hung_up:
            raise UnmetError("the call to go on", "a hang-up")

    def _has_all(self, phrases: tuple[str, ...]) -> bool:
        texts = self._texts(self._since)
        return all(any(has_phrase(t, p, self._language) for t in texts) for p in phrases)

    def _texts(self, since: int) -> tuple[str, str]:
        """What the agent has said, as written and as spoken, such as "Dr." and "Doctor"."""
        sentences = self._call.sentences[since:]
        return " ".join(s.text for s in sentences), " ".join(s.spoken for s in sentences)

    def _heard(self) -> str:
        if text := self._texts(self._since)[0]:
            return f"“{text}”"
        return "nothing but a hang-up" if self.hung_up else "nothing"

    def _reply_s(self) -> float | None:
        return next((each.start_s for each in self._call.sentences[self._since :]), None)
