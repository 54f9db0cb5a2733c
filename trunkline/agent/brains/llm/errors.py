"""How a request to an LLM can fail."""

import email.utils
import math
import re
import time
from collections.abc import Mapping

from trunkline.agent.interfaces import BrainError

_TOO_LONG = re.compile(
    r"context.?(length|size|window)|(prompt|input|conversation)\W?(is )?.?too.(long|large)"
    r"|reduce the length|token.{0,40}exceed|exceed.{0,60}token|too many tokens|tokens must be",
    re.I,
)
_LONGEST_WAIT_S = 300


class LlmError(BrainError):
    """A request to an LLM failed. With `retryable`, the same request might succeed."""

    def __init__(self, text: str, retryable: bool = True) -> None:
        super().__init__(text)
        self.retryable = retryable


class StatusError(LlmError):
    """The server answered with an error's status, or put one in its stream."""

    def __init__(self, server: str, status: int, body: str, headers: Mapping[str, str]) -> None:
        text = f"the LLM at {server} failed: status {status}: {' '.join(body.split())[:300]}"
        super().__init__(text, status in (408, 409, 429) or status >= 500)
        self.status, self.body = status, body
        self.retry_after_s = min(_retry_after_s(headers), _LONGEST_WAIT_S)
        # Servers agree on no code for this. A rate limit speaks of tokens too.
        self.too_long = status == 413 or (
            status in (400, 422, 500) and bool(_TOO_LONG.search(body))
        )


class CutOffError(LlmError):
    """The reply stopped before its end. With `at_limit`, it ran out of tokens."""

    def __init__(self, cause: str, at_limit: bool = False, retryable: bool = True) -> None:
        super().__init__(f"the LLM's reply was cut off: {cause}", retryable and not at_limit)
        self.at_limit = at_limit


def _retry_after_s(headers: Mapping[str, str]) -> float:
    """Reads seconds or a date (RFC 9110, 10.2.3), or OpenAI's milliseconds. 0 if there is none."""
    value = headers.get("retry-after", "")
    try:
        if date := email.utils.parsedate_tz(value):
            return max(email.utils.mktime_tz(date) - time.time(), 0)
        wait_s = float(headers.get("retry-after-ms", 0)) / 1000 or float(value)
    except (ValueError, OverflowError):
        return 0
    return max(wait_s, 0) if math.isfinite(wait_s) else 0
