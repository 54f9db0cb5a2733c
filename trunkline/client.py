"""Places a call through a running gateway."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from trunkline.common.call_variables import as_texts
from trunkline.common.errors import TrunklineError
from trunkline.common.tls import client_context, refusal

_SPARE_S = 110  # for the lookup, the greeting and the trunk's pace, and then for the record


class DialError(TrunklineError):
    """The gateway would not or could not try the call. Its text says why.

    A call that was tried and not answered is no error: its record has the `outcome`.
    """


async def dial(
    to: str,
    *,
    agent: str | None = None,
    trunk: str | None = None,
    caller_id: str | None = None,
    headers: Mapping[str, str] | None = None,
    variables: Mapping[str, object] | None = None,
    ring_s: float = 60,
    idempotency_key: str | None = None,
    gateway: str = "http://127.0.0.1:8080",
    token: str | None = None,
    tls_ca: str | Path | None = None,
) -> dict[str, Any]:
    """Has an agent call someone, and waits until the call is answered or has failed.

    Args:
        to: A phone number, or a SIP address at a trunk's host.
        agent: The name of the agent that speaks. By default it is the config's first.
        trunk: The trunk to call through. By default it is the first that may dial `to`, has
            room and is reachable.
        caller_id: Whom the call is from. By default it is the trunk's `caller_id`, or else its
            `username`.
        headers: SIP headers to add: X- headers, User-to-User and Diversion, up to 2 kB in all.
        variables: Values for the agent's variables, which replace its defaults and its lookup's.
        ring_s: How long it may ring.
        idempotency_key: Your own name for this call, of up to 255 ASCII characters. Dialling
            again with it within a day rings nobody, and gives the first call's record.
        gateway: The URL of a running gateway's HTTP API.
        token: The API's token, if the gateway has one.
        tls_ca: A PEM file with the authority of an https:// gateway's certificate, if that is not
            a public one.

    Returns:
        The call's record. Its "outcome" is "answered", "busy", "no_answer", "rejected",
        "failed" or "cancelled". An answered call goes on after this returns.

    Raises:
        DialError: No gateway answers, an argument or the token is wrong, the number may not be
            dialled, the trunk or the workers have no room, or the key was used for another call.
    """
    import httpx

    order = {"to": to, "agent": agent, "trunk": trunk, "from": caller_id, "ring_s": ring_s}
    try:
        given = {"headers": dict(headers or {}), "variables": as_texts(variables or {})}
    except ValueError as error:
        raise DialError(f"Cannot dial: {error}.") from None
    sent = {"Authorization": f"Bearer {token}"} if token else {}
    if idempotency_key is not None:
        if not re.fullmatch(r"[!-~]([ -~]{0,253}[!-~])?", idempotency_key):
            raise DialError("Cannot dial: idempotency_key must be 1 to 255 ASCII characters.")
        sent["Idempotency-Key"] = idempotency_key
    try:
        tls = client_context("tls_ca", Path(tls_ca)) if tls_ca else None
    except TrunklineError as error:
        raise DialError(f"Cannot dial: {error}") from None
    try:
        async with httpx.AsyncClient(
            timeout=ring_s + _SPARE_S, trust_env=False, verify=tls or True
        ) as client:
            response = await client.post(
                f"{gateway.rstrip('/')}/v1/calls",
                json={**order, **given, "wait": True},
                headers=sent,
            )
        answer: dict[str, Any] = response.json()
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        if cause := refusal(error):
            raise DialError(
                f"The certificate of {gateway} is refused: {cause}. Name a private authority in "
                "tls_ca."
            ) from None
        raise DialError(
            f"No gateway answers at {gateway}: {error or type(error).__name__}"
        ) from None
    if response.is_success:
        return answer
    detail = answer.get("detail", response.reason_phrase)
    if isinstance(detail, list):
        detail = "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in detail)
    raise DialError(detail)
