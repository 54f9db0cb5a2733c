"""Takes one scenario's steps on a call of any kind, and writes down how they went."""

import contextlib
import copy
import itertools
from collections.abc import Callable, Sequence

from trunkline.agent.transcript import Turn
from trunkline.common.errors import TrunklineError
from trunkline.gateway.records.call_record import Record
from trunkline.sim.records import ending_of
from trunkline.sim.scenarios import steps
from trunkline.sim.scenarios.callers.base import Caller, UnmetError, quoted
from trunkline.sim.scenarios.checks.judge import judge
from trunkline.sim.scenarios.checks.record_checks import (
    CallRecords,
    RecordChecks,
    require_llms_answer,
)
from trunkline.sim.scenarios.improvising.improviser import improvise
from trunkline.sim.scenarios.llm import SimulatorLlm
from trunkline.sim.scenarios.results import Failure, Result


class StepTaker:
    """Gives each step to the caller, the record or the judge. There is whatever the steps need."""

    def __init__(
        self,
        scenario: steps.Scenario,
        caller: Caller,
        records: CallRecords | None,
        llm: SimulatorLlm | None,
        result: Result,
    ) -> None:
        self._scenario, self._caller, self._llm, self._result = scenario, caller, llm, result
        self._records = records
        self._asked = False  # whether the caller's last action calls for a reply
        self._to_judge: list[tuple[steps.JudgeStep, list[Turn], str, float]] = []

    async def run(self, todo: Sequence[steps.Step], taking: Callable[[steps.Step], None]) -> None:
        """Stops at the first step that fails, and hangs up."""
        caller, result = self._caller, self._result
        try:
            for step in todo:
                taking(step)
                await self._take(step)
                result.checked += isinstance(step, steps.Check) and step.counts
        except UnmetError as unmet:
            at_s = self._since_answer(caller.now_s() if unmet.at_s is None else unmet.at_s)
            result.fail(Failure(step.line, unmet.expected, unmet.heard, at_s, unmet.source))
        except TrunklineError as error:
            result.break_off(step.line, str(error))
        result.length_s = self._since_answer(caller.now_s())
        await caller.hang_up()
        result.turns = await caller.turns()
        if record := await self._record():
            result.call_id, result.record_turns = record.id, record.turns
        await self._judge()

    async def _take(self, step: steps.Step) -> None:
        match step:
            case steps.ExpectTool():
                await self._checks.tool(step)
            case steps.ExpectHeard():
                await self._checks.heard(step)
            case steps.ExpectEnding():
                await self._checks.ending(step)
            case steps.ExpectAnalysis():
                await self._checks.analysis(step)
            case steps.ExpectNot():
                await self._expect_not(step)
            case steps.JudgeStep():
                await self._keep_for_judge(step)
            case steps.ImproviseStep():
                log = self._result.improvisation
                assert self._llm and log
                await improvise(step, self._caller, self._llm, self._scenario.language, log)
            case steps.HangUpStep() if self._looks_back() and not self._caller.hung_up:
                await self._answered()
                await self._caller.hear_out()
                await self._caller.hang_up()
            case _:
                await self._caller.take(step)
        if isinstance(step, steps.Expect) and step.answer_within_s is not None:
            await self._checks.answer_time(step.answer_within_s)
        if isinstance(step, steps.SpeakStep | steps.StaySilentStep | steps.HoldStep):
            self._asked = isinstance(step, steps.SpeakStep)

    async def _expect_not(self, step: steps.ExpectNot) -> None:
        """An agent that is mute, or has dropped the call, has not thereby avoided the phrase."""
        caller = self._caller
        answered = await self._answered()
        await caller.take(step)
        if step.whole_call or not self._asked:
            answered = any(turn.role == "agent" for turn in await caller.turns())
        if not answered:
            heard = "nothing but a hang-up" if caller.hung_up and not step.whole_call else "nothing"
            raise UnmetError(f"a reply without {quoted(step.phrases)}", heard)
        if record := await self._record():
            self._checks.unsaid(step, record)

    def _looks_back(self) -> bool:
        """Whether a check of the whole call's words is to come, which needs the last reply."""
        last = itertools.takewhile(
            lambda step: not isinstance(step, steps.HangUpStep), reversed(self._scenario.steps)
        )
        return any(isinstance(step, steps.ExpectNot | steps.JudgeStep) for step in last)

    async def _record(self) -> Record | None:
        """For the steps that can do without it."""
        with contextlib.suppress(TrunklineError):
            return await self._records.so_far() if self._records else None
        return None

    async def _answered(self) -> bool:
        """Waits for any reply that is due, and if the record can tell, for the answer in it."""
        caller = self._caller
        if not self._asked:
            return True
        replied = bool(await caller.reply())
        if self._records and not caller.ended:
            with contextlib.suppress(TrunklineError):
                replied |= await self._checks.answered()
        return replied or caller.transferred

    @property
    def _checks(self) -> RecordChecks:
        assert self._records
        return RecordChecks(self._caller, self._records, self._scenario.language)

    async def _keep_for_judge(self, step: steps.JudgeStep) -> None:
        """The judge is asked after the call, since an agent would take its delay for a silence."""
        caller, records = self._caller, self._records
        await self._answered()
        await caller.hear_out()
        turns = [Turn(turn.role, turn.text) for turn in await caller.turns()]
        ending = "the call ended" if caller.ended else "the call went on"
        record = None
        if records:
            with contextlib.suppress(TrunklineError):
                record = await (records.at_end(False) if caller.hung_up else records.so_far())
        if record:
            require_llms_answer(record)
            turns, ending = copy.deepcopy(record.turns), ending_of(record)
        self._to_judge.append((step, turns, ending, self._since_answer(caller.now_s())))

    async def _judge(self) -> None:
        """Each of these steps came before any that has failed, so its own failure comes first."""
        result = self._result
        for step, turns, ending, at_s in self._to_judge:
            assert self._llm
            try:
                result.judgements.append(found := await judge(self._llm, step, turns, ending))
            except TrunklineError as error:
                if not result.failure:
                    result.break_off(step.line, f"The judge {error}")
                return
            if not found.holds:
                result.fail(Failure(step.line, f"“{step.claim}”", found.reason, at_s, "judge"))
                return
            result.checked += 1

    def _since_answer(self, at_s: float) -> float:
        return round(max(at_s - self._caller.start_s, 0), 3)
