"""Measures requests to an LLM: their times, their outcomes and the tokens that it reports."""

import contextlib
import logging
import time
from collections.abc import Iterator

from trunkline.agent.brains.llm.completion import Json
from trunkline.agent.brains.llm.errors import StatusError
from trunkline.agent.transcript import LlmRequest
from trunkline.common.text import printable

log = logging.getLogger(__name__)

_MOST_TOKENS = 2**31
_PROOF = 2  # of the strikes against `stream_options`


class UsageOption:
    """Whether to ask one server for the usage. Not every one that refuses the field names it."""

    def __init__(self, server: str) -> None:
        self._server, self._strikes = server, 0
        self._taken = self._suspected = False

    @property
    def wanted(self) -> bool:
        """Not from a refusal until the next reply, or every failing request would be made twice."""
        return not self._suspected and self._strikes < _PROOF

    def suspect(self, complaint: str) -> int:
        """Returns how many strikes it is if that refused request then passes without the field."""
        named = "stream_options" in complaint or "include_usage" in complaint
        strikes = _PROOF if named else int(not self._taken)
        self._suspected |= bool(strikes)
        return strikes

    def note_reply(self, asked: bool, strikes: int) -> None:
        if self._strikes < _PROOF <= self._strikes + strikes:
            log.warning(
                "The LLM at %s refuses stream_options: expect no token counts", self._server
            )
        self._strikes = 0 if asked else self._strikes + strikes
        self._taken, self._suspected = self._taken or asked, False


class RequestMeter:
    """Fills in `request`, which is in the call's record from its start."""

    def __init__(self, request: LlmRequest) -> None:
        self.request, self._started_s = request, time.monotonic()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        request = self.request
        try:
            yield
        except Exception as error:
            self.note_failure(error)
            raise
        except BaseException:  # the task is cancelled, or the reply's generator closed
            request.outcome = "cancelled"
            raise
        else:
            request.outcome = "done"
        finally:
            request.duration_s = self._elapsed_s()

    def note_failure(self, error: Exception) -> None:
        """A refusal's body is left to the log, since it may quote the prompt."""
        cause = f"status {error.status}" if isinstance(error, StatusError) else str(error)
        self.request.outcome, self.request.error = "failed", printable(cause[:300])

    def note_token(self) -> None:
        if self.request.first_token_s is None:
            self.request.first_token_s = self._elapsed_s()

    def note_usage(self, usage: Json) -> None:
        """Some servers send a running total with each delta, so the last one holds."""
        request = self.request
        request.input_tokens = _count(usage, "prompt_tokens")
        request.output_tokens = _count(usage, "completion_tokens")
        request.cached_tokens = _count(usage.get("prompt_tokens_details"), "cached_tokens")
        request.reasoning_tokens = _count(
            usage.get("completion_tokens_details"), "reasoning_tokens"
        )

    def _elapsed_s(self) -> float:
        return round(time.monotonic() - self._started_s, 3)


def _count(fields: object, name: str) -> int | None:
    value = fields.get(name) if isinstance(fields, dict) else None
    return value if type(value) is int and 0 <= value < _MOST_TOKENS else None
