"""Holds a call's record to the steps that are about what a caller cannot hear."""

import contextlib
import itertools
import json
from collections.abc import AsyncIterator, Sequence
from typing import Protocol

from trunkline.agent.transcript import ToolUse, Turn
from trunkline.common.errors import TrunklineError
from trunkline.common.text import in_ms
from trunkline.gateway.records.call_record import Record
from trunkline.sim.records import has_result
from trunkline.sim.scenarios import steps
from trunkline.sim.scenarios.callers.base import ENDING_S, REPLY_S, Caller, UnmetError, quoted
from trunkline.sim.scenarios.callers.matching import has_phrase
from trunkline.sim.scenarios.checks.values import fits, in_words

_POLL_S = 0.25
_SHOWN_CHARS = 200


class CallRecords(Protocol):
    """Where one call's record comes from. It raises `TrunklineError` if it cannot be had."""

    async def so_far(self) -> Record: ...

    async def at_end(self, analysed: bool) -> Record:
        """The record of a call that has been hung up, with any analysis if that is asked for."""


class RecordUnmetError(UnmetError):
    """The record shows that an expectation was not met."""

    source = "record"


class RecordChecks:
    """Checks each kind of step that needs the record, and raises `RecordUnmetError`."""

    def __init__(self, caller: Caller, records: CallRecords, language: str) -> None:
        self._caller, self._records, self._language = caller, records, language

    async def tool(self, step: steps.ExpectTool) -> None:
        """One that has not returned counts once it is waiting for the caller, or for nothing."""
        await self._caller.reply()
        async for record in self._watch(step.whole_call):
            turns = self._covered(record, step.whole_call)
            waits = record.state == "ended" or _answer_delay_s(turns) is not None
            uses = _uses(turns)
            if any(self._is_use(step, u) and (u.ok or (waits and not has_result(u))) for u in uses):
                return
        found = ", ".join(map(_shown, uses)) or "no tool"
        if earlier := _uses(record.turns[: len(record.turns) - len(turns)]):
            found += f", and before the caller's last action {', '.join(map(_shown, earlier))}"
        arguments = f" with {in_words(step.arguments)}" if step.arguments else ""
        raise RecordUnmetError(f"the tool {step.name}{arguments}", found)

    async def heard(self, step: steps.ExpectHeard) -> None:
        await self._caller.reply()
        async for record in self._watch(step.whole_call):
            if text := _words("caller", self._covered(record, step.whole_call)):
                break
        if not all(has_phrase(text, phrase, self._language) for phrase in step.phrases):
            found = f"“{text}”" if text else "nothing from the caller"
            raise RecordUnmetError(f"the agent to hear {quoted(step.phrases)}", found)

    def unsaid(self, step: steps.ExpectNot, record: Record) -> None:
        """Catches what the caller's own ear may have missed."""
        text = _words("agent", turns := self._covered(record, step.whole_call))
        for phrase in step.phrases:
            if has_phrase(text, phrase, self._language):
                raise RecordUnmetError(f"no {quoted([phrase])}", f"“{text}”")
        require_llms_answer(record, len(record.turns) - len(turns))

    async def answered(self) -> bool:
        """Waits while the agent works on the caller's last turn, and says if it has answered."""
        async for record in self._watch(False):
            turns = self._covered(record, False)
            if (done := _answer_delay_s(turns) is not None) or not _words("caller", turns):
                break
        return done

    async def answer_time(self, within_s: float) -> None:
        async for record in self._watch(False, max(within_s, REPLY_S)):
            if (delay_s := _answer_delay_s(self._covered(record, False))) is not None:
                break
        if delay_s is None or delay_s > within_s:
            found = "none" if delay_s is None else f"it after {in_ms(delay_s)}"
            raise RecordUnmetError(f"the answer itself within {in_ms(within_s)}", found)

    async def ending(self, step: steps.ExpectEnding) -> None:
        """The agent gets time to end the call. After a warm transfer it is for the caller to."""
        if "caller_hangup" in step.reasons:
            await self._caller.hear_out()
        else:
            async for record in self._watch(False, ENDING_S):
                if any(each.outcome == "answered" for each in record.transfers):
                    break
        await self._caller.hang_up()
        if (reason := (await self._records.at_end(False)).end_reason) not in step.reasons:
            raise RecordUnmetError(f"the ending {' or '.join(step.reasons)}", str(reason))

    async def analysis(self, step: steps.ExpectAnalysis) -> None:
        await self._caller.hear_out()
        await self._caller.hang_up()
        record = await self._records.at_end(True)
        if record.analysis_state == "failed":
            raise TrunklineError(f"The analysis has failed, since {record.analysis_error}.")
        for name, wanted in step.fields.items():
            if record.analysis is None:
                found = "no analysis. Give the agent an `analysis` table"
            elif name not in record.analysis:
                found = f"no such field, but {', '.join(record.analysis)}"
            elif not fits(record.analysis[name], wanted, self._language):
                found = in_words(record.analysis[name])
            else:
                continue
            raise RecordUnmetError(f"{in_words(wanted)} for the analysis's {name}", found)

    async def _watch(self, once: bool, patience_s: float = REPLY_S) -> AsyncIterator[Record]:
        """Yields the record again and again. A tool that is at work earns the agent more time."""
        caller, began_s = self._caller, self._caller.now_s()
        while not caller.hung_up:
            yield (record := await self._records.so_far())
            last = record.turns[-1:]
            busy = _answer_delay_s(last) is None and not all(map(has_result, _uses(last)))
            if caller.now_s() - began_s >= max(ENDING_S * busy, 0 if once else patience_s):
                return
            await caller.wait(_POLL_S)
        yield await self._records.at_end(False)

    def _covered(self, record: Record, whole_call: bool) -> list[Turn]:
        """The turns since the caller began its last action."""
        since_s = 0 if whole_call else self._caller.acted_from_s - self._caller.start_s

        def earlier(turn: Turn) -> bool:
            return ((turn.end_s if turn.role == "caller" else turn.start_s) or 0) < since_s

        return list(itertools.dropwhile(earlier, record.turns))

    def _is_use(self, step: steps.ExpectTool, use: ToolUse) -> bool:
        arguments = None
        with contextlib.suppress(ValueError, RecursionError):
            arguments = json.loads(use.arguments or "{}")
        return use.name == step.name and fits(arguments, step.arguments, self._language)


def require_llms_answer(record: Record, first_turn: int = 0) -> None:
    """An agent whose LLM is down only apologises, and so says nothing that it should not."""
    requests = [r for r in record.llm_requests if not r.discarded and (r.turn or 0) >= first_turn]
    failed = [each for each in requests if each.outcome == "failed"]
    if failed and not any(each.outcome == "done" for each in requests):
        raise TrunklineError(
            f"There is no answer to check: the agent's LLM failed ({failed[-1].error})."
        )


def _uses(turns: Sequence[Turn]) -> list[ToolUse]:
    return [use for turn in turns for use in turn.tools]


def _words(role: str, turns: Sequence[Turn]) -> str:
    return " ".join(turn.text for turn in turns if turn.role == role and turn.text)


def _answer_delay_s(turns: Sequence[Turn]) -> float | None:
    return next((t.answer_delay_s for t in turns if t.answer_delay_s is not None), None)


def _shown(use: ToolUse) -> str:
    failed = f" (which failed: {use.result[:_SHOWN_CHARS]})" * (has_result(use) and not use.ok)
    return f"{use.name} {use.arguments[:_SHOWN_CHARS]}{failed}"
