"""Analyses finished calls in the background, and stores and announces each result."""

import asyncio
import contextlib
import logging
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping

import msgspec

from trunkline.agent.brains.analysis.analyst import Analyst, Analysts
from trunkline.agent.brains.llm.errors import LlmError, StatusError
from trunkline.common import logs
from trunkline.common.tasks import background, still_wanted
from trunkline.common.text import printable
from trunkline.gateway.records.call_record import Record, now
from trunkline.gateway.records.call_store import CallStore
from trunkline.settings.analysis import AnalysisSettings

log = logging.getLogger(__name__)

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 2, 1800


class AnalysisRunner:
    """Works through a store's `analyses`. A call whose try has failed holds up no other."""

    def __init__(self, store: CallStore, analysts: Analysts, settings: AnalysisSettings) -> None:
        self._store, self._queue = store, store.analyses
        self._analysts, self._settings = analysts, settings
        self.analysts_for: Callable[[str, bool], Mapping[str, Analyst]]
        """The analysts for a call, given whether its last try has failed."""
        self.analysts_for = lambda call_id, failed: analysts.by_agent
        self._failures: Counter[str] = Counter()  # in a row, by call
        self._unsaved: dict[str, tuple[Record, Record]] = {}  # before and after the analysis

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """What is unfinished at the end of the block waits for the next start."""
        workers = (self._keep_working() for _ in range(self._settings.concurrency))
        async with contextlib.aclosing(self._analysts), background(*workers):
            yield

    async def _keep_working(self) -> None:
        while still_wanted():
            logs.call_id.set(call_id := await self._queue.next())
            try:
                await self._complete(call_id)
            except Exception as error:
                self._try_later(call_id, error)
            else:
                del self._failures[call_id]
                await self._queue.remove(call_id)

    def _try_later(self, call_id: str, error: Exception) -> None:
        if not (failures := self._failures[call_id]):
            words = "The analysis of call %s will be tried again, since %s"
            log.warning(words, call_id, error, exc_info=not isinstance(error, LlmError | OSError))
        self._failures[call_id] += 1
        pause_s = min(_FIRST_PAUSE_S * 2 ** min(failures, 20), _LONGEST_PAUSE_S)
        pause_s = max(pause_s, error.retry_after_s if isinstance(error, StatusError) else 0)
        asyncio.get_running_loop().call_later(pause_s, self._queue.ready.put_nowait, call_id)

    async def _complete(self, call_id: str) -> None:
        """Each step can be repeated after a crash, and a stored answer is not asked for again."""
        record = await self._store.read(call_id)
        held = self._unsaved.pop(call_id, None)
        if record and record.analysis_state == "pending":
            result = held[1] if held and held[0] == record else await self._analysed(record)
            try:
                if not await self._store.replace(record, result):
                    return  # whoever has replaced the record analyses the new one
            except OSError:
                self._unsaved[call_id] = record, result
                raise
            record = result
        if record and record.analysis_state:
            await self._store.announce_analysis(record)

    async def _analysed(self, record: Record) -> Record:
        """Raises `LlmError` if it is to be tried again."""
        result = msgspec.structs.replace(record, analysis_state="failed")
        try:
            if not (agent := self._queue.agent_for(record)):
                raise LlmError("its agent has no analysis in the config", retryable=False)
            analyst = self.analysts_for(record.id, bool(self._failures[record.id]))[agent]
            findings = await analyst.analyse(record.turns, _ending(record))
        except LlmError as error:
            age = now() - (record.ended_at or record.started_at)
            in_time = age.total_seconds() < self._settings.retry_s or not self._failures[record.id]
            if error.retryable and in_time:
                raise
            result.analysis_error = printable(str(error))
            log.error("Gave up the analysis of call %s, since %s", record.id, result.analysis_error)
        else:
            result.analysis_state, result.analysis = "done", findings.values
            result.analysis_error = findings.complaint
        return result


def _ending(record: Record) -> str:
    transfers = [f"a transfer's outcome was {each.outcome}" for each in record.transfers[-3:]]
    return "; ".join([*transfers, f"the call ended by {record.end_reason}"])
