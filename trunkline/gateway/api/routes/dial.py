"""The route that places a call, once for each Idempotency-Key."""

import asyncio
import json
import re
from typing import Annotated

import pydantic
from fastapi import APIRouter, Header, HTTPException, Response
from pydantic import Field

from trunkline.common.tasks import first_of
from trunkline.gateway.api.helpers import (
    ONLY_A_NUMBER,
    Headers,
    VariableValues,
    as_json,
    check_declared,
    persona_named,
)
from trunkline.gateway.api.openapi.responses import (
    answer,
    header,
    refusal,
)
from trunkline.gateway.calls.phone_call import PhoneCall
from trunkline.gateway.calls.switchboard import Switchboard
from trunkline.gateway.fleet.call_finder import CallFinder
from trunkline.gateway.fleet.idempotency import (
    IdempotencyKeys,
    KeyBusyError,
    KeyReusedError,
    KeyUncheckedError,
)
from trunkline.gateway.legs.sip_leg import TrunkFullError
from trunkline.gateway.records.call_record import Record
from trunkline.gateway.trunks.dial_plan import BadAddressError, ForbiddenError

_STATUS = {
    BadAddressError: 422,
    ForbiddenError: 403,
    TrunkFullError: 503,
    KeyReusedError: 422,
    KeyBusyError: 409,
    KeyUncheckedError: 503,
}
_POLL_S = 0.25
_REPLAYED = {"Idempotent-Replayed": header("`true` if an earlier request placed it.", False)}
_ONCE = "Requests with the same key place one call. It has 1 to 255 ASCII characters."


def _key(text: str) -> str:
    """The IETF's draft puts the key in quotes, and most clients do not."""
    if not (found := re.fullmatch(r'"([ -~]{1,255})"|([ -~]{1,255})', text)):
        raise ValueError("this must be 1 to 255 ASCII characters")
    return found[1] or found[2]


_Key = Annotated[str, pydantic.AfterValidator(_key)] | None


class DialRequest(pydantic.BaseModel, extra="forbid"):
    """The body of POST /v1/calls."""

    to: str = Field(max_length=400, description="A number, or a SIP URI.")
    caller_id: str | None = Field(None, alias="from", max_length=100)
    agent: str | None = None
    trunk: str | None = None
    headers: Headers = {}
    variables: VariableValues = {}
    ring_s: Annotated[float, Field(gt=0, le=600), ONLY_A_NUMBER] = 60
    wait: pydantic.StrictBool = Field(False, description="Answer only once it has stopped ringing.")

    def order(self) -> bytes:
        """What is to be done, however its JSON was written and whether or not it is waited for."""
        fields = self.model_dump(exclude={"wait"}) | {"ring_s": float(self.ring_s)}
        return json.dumps(fields, sort_keys=True).encode()


def routes(switchboard: Switchboard, finder: CallFinder, keys: IdempotencyKeys) -> APIRouter:
    router = APIRouter(tags=["calls"])

    async def start(body: DialRequest) -> PhoneCall:
        """Returns once the call has a record. If this raises, nobody has been rung."""
        persona = persona_named(switchboard.directory, body.agent)
        check_declared(switchboard.directory, body.variables)
        if not switchboard.open:
            raise HTTPException(503, "The gateway is stopping.")
        sip = switchboard.sip  # which a reload replaces
        invitation = sip.plan.invitation(
            body.to, trunk=body.trunk, caller_id=body.caller_id, headers=body.headers
        )
        call = switchboard.start(sip.outbound(invitation, body.ring_s), persona, body.variables)
        await first_of(call.published.wait(), call.saved.wait())
        if not call.published.is_set():
            raise HTTPException(503, f"Cannot dial: {call.record.end_reason}.")
        return call

    async def start_under(key: str, body: DialRequest) -> PhoneCall:
        try:
            call = await start(body)
        except Exception:
            await keys.settle(key, None)
            raise
        await keys.settle(key, call.record.id)
        return call

    async def placed_before(call_id: str, wait: bool) -> Record:
        while record := await finder.get(call_id, alone=False):
            if not wait or record.state != "ringing":
                return record
            await asyncio.sleep(_POLL_S)
        raise HTTPException(
            409, f"This Idempotency-Key placed the call {call_id}, whose record cannot be found."
        )

    @router.post(
        "/calls",
        status_code=201,
        responses={
            201: answer("The call's record so far.", Record, headers=_REPLAYED),
            403: refusal("The config forbids that destination, or the gateway this client."),
            409: refusal("The key's first request is under way, or its call cannot be found."),
            422: refusal("The request is not valid, or its key was used for another."),
            503: refusal(
                "There is no room, the gateway is stopping, or the key cannot be checked."
            ),
        },
    )
    async def place_call(
        body: DialRequest,
        key: Annotated[_Key, Header(alias="Idempotency-Key", description=_ONCE)] = None,
        x_key: Annotated[_Key, Header(alias="X-Idempotency-Key", include_in_schema=False)] = None,
    ) -> Response:
        """Dials out, and connects whoever answers to an agent."""
        key = key or x_key
        try:
            if key and (call_id := await keys.claim(key, body.order())):
                record = await placed_before(call_id, body.wait)
                return as_json(record, 201, {"Idempotent-Replayed": "true"})
            call = await (start_under(key, body) if key else start(body))
        except tuple(_STATUS) as error:
            raise HTTPException(_STATUS[type(error)], f"Cannot dial: {error}.") from None
        if body.wait:
            await call.leg.settled.wait()
            if call.leg.over.is_set():
                await call.saved.wait()
        return as_json(call.record, 201)

    return router
