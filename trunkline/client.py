"""Places a call through a running gateway."""

from collections.abc import Mapping
from typing import Any

from trunkline.common.errors import TrunklineError

_SPARE_S = 40  # for the greeting to be made before, and the record to be saved after


class DialError(TrunklineError):
    """The gateway would not or could not try the call."""


async def dial(
    to: str,
    *,
    agent: str | None = None,
    trunk: str | None = None,
    caller_id: str | None = None,
    headers: Mapping[str, str] | None = None,
    ring_s: float = 60,
    gateway: str = "http://127.0.0.1:8080",
    token: str | None = None,
) -> dict[str, Any]:
    """Has an agent call `to`, and returns the call's record as soon as it has an `outcome`."""
    import httpx

    order = {"to": to, "agent": agent, "trunk": trunk, "from": caller_id, "ring_s": ring_s}
    try:
        async with httpx.AsyncClient(timeout=ring_s + _SPARE_S, trust_env=False) as client:
            response = await client.post(
                f"{gateway.rstrip('/')}/v1/calls",
                json={**order, "headers": dict(headers or {}), "wait": True},
                headers={"Authorization": f"Bearer {token}"} if token else {},
            )
        answer: dict[str, Any] = response.json()
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        raise DialError(
            f"No gateway answers at {gateway}: {error or type(error).__name__}"
        ) from None
    if response.is_success:
        return answer
    detail = answer.get("detail", response.reason_phrase)
    if isinstance(detail, list):
        detail = "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in detail)
    raise DialError(detail)
