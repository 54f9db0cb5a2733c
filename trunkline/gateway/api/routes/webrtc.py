"""The routes that a browser, or a site's back end, uses to place a call."""

import asyncio
from typing import Annotated, Literal

import pydantic
from fastapi import APIRouter, Depends, HTTPException, Request, Response
from pydantic import AfterValidator, Field

from trunkline.common.http import bearer
from trunkline.common.tasks import first_of
from trunkline.gateway.api.auth import Access
from trunkline.gateway.api.helpers import (
    Headers,
    VariableValues,
    as_json,
    check_declared,
    persona_named,
)
from trunkline.gateway.api.tokens import Grant, Tokens, fit_a_token
from trunkline.gateway.calls.switchboard import Switchboard
from trunkline.gateway.fleet.peers import HEADER, Peers
from trunkline.gateway.fleet.token_claims import TokenClaims
from trunkline.gateway.legs.base import Parties
from trunkline.gateway.legs.ice_servers import IceServers
from trunkline.gateway.legs.webrtc_leg import Offers, WebRtcLeg
from trunkline.gateway.media_pool.media_line import MediaPool

CROSS_ORIGIN = (
    *(f"/v1/webrtc/{route}" for route in ("config", "offer", "hangup")),
    *(f"/static/softphone-{module}.js" for module in ("connection", "problems", "signalling")),
)
"""Other sites' pages may use these: the routes with a call token, and the softphone's modules."""

Key = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{16,64}$")]
"""A random name that a browser gives its offer, so that it can hang up before it has an answer."""

_LATE_HANG_UP_S = 60  # a token may expire while its call connects
_CALLER = "browser"
_REFUSALS = {
    "no_room": "All lines are busy. Try again in a moment.",
    "no_worker": "The gateway has no worker to serve calls.",
    "no_rtp_port": "All lines are busy: the gateway has no free UDP port.",
    "shutdown": "The gateway is stopping.",
}


class OfferRequest(pydantic.BaseModel, extra="forbid"):
    """The body of POST /v1/webrtc/offer."""

    sdp: str = Field(max_length=64_000)
    type: Literal["offer"]
    agent: str | None = None
    key: Key | None = None


class HangUpRequest(pydantic.BaseModel, extra="forbid"):
    """The body of POST /v1/webrtc/hangup."""

    key: Key


class TokenRequest(pydantic.BaseModel, extra="forbid"):
    """The body of POST /v1/webrtc/tokens."""

    agent: str | None = None
    caller: str = Field(_CALLER, alias="from", min_length=1, max_length=100)
    headers: Headers = {}
    variables: Annotated[VariableValues, AfterValidator(fit_a_token)] = {}
    ttl_s: int = Field(60, ge=1, le=3600)


def routes(
    switchboard: Switchboard,
    access: Access,
    claims: TokenClaims,
    servers: IceServers,
    media: MediaPool,
    peers: Peers,
) -> APIRouter:
    router, tokens, offers = APIRouter(prefix="/v1/webrtc"), Tokens(access.token), Offers()

    async def granted(request: Request) -> Grant | None:
        """The call token's claims, or None for whoever may use the whole API."""
        given = bearer(request.headers.get("authorization", ""))
        if not (grant := tokens.read(given)):
            if given.count(".") == 2 and not access.has_token(request):
                raise HTTPException(401, "The call token has expired, or is not this gateway's.")
            await access(request)
        return grant

    async def lately_granted(request: Request) -> None:
        if not tokens.read(bearer(request.headers.get("authorization", "")), _LATE_HANG_UP_S):
            await granted(request)

    @router.post("/tokens", dependencies=[Depends(access)])
    async def token(body: TokenRequest) -> Response:
        agent = persona_named(switchboard.directory, body.agent).name
        check_declared(switchboard.directory, body.variables)
        media.expect_browsers()
        issued = tokens.issue(agent, body.caller, body.headers, body.variables, body.ttl_s)
        return as_json({"token": issued}, 201)

    @router.get("/config", dependencies=[Depends(granted)])
    async def config() -> Response:
        media.expect_browsers()
        policy = "relay" if servers.relay_only else "all"
        return as_json({"iceServers": servers.current(), "iceTransportPolicy": policy})

    @router.post("/offer")
    async def offer(
        body: OfferRequest, grant: Annotated[Grant | None, Depends(granted)]
    ) -> Response:
        if grant and body.agent not in (None, grant.agent):
            raise HTTPException(403, "The call token is for another agent.")
        persona = persona_named(switchboard.directory, grant.agent if grant else body.agent)
        caller, headers = (grant.caller, grant.headers) if grant else (_CALLER, {})
        leg = WebRtcLeg(Parties(caller, persona.name, headers), servers.for_offer(body.sdp))
        if grant and not await claims.take(grant.jti, leg.over):
            raise HTTPException(409, "This call token is already in a call.")
        call = switchboard.start(leg, persona, grant.variables if grant else None)
        if body.key:
            offers.add(body.key, leg)
        await first_of(call.published.wait(), leg.over.wait())
        if leg.line and not leg.ending:
            place = {"Location": f"/v1/calls/{call.record.id}"}
            return as_json({"sdp": leg.line.answer, "type": "answer"}, headers=place)
        assert leg.ending
        reason, detail = leg.ending
        if reason == "bad_offer":
            raise HTTPException(422, f"The offer cannot be used: {detail}.")
        if reason == "cancelled":
            raise HTTPException(410, "The call was cancelled.")
        raise HTTPException(503, _REFUSALS.get(reason, f"The call failed: {detail or reason}."))

    @router.post("/hangup", status_code=204, dependencies=[Depends(lately_granted)])
    async def hang_up(body: HangUpRequest, request: Request) -> None:
        """Ends the call whose offer had this key, on whichever gateway it is or will arrive."""
        if not offers.hang_up(body.key) and HEADER not in request.headers:
            path, order = "/v1/webrtc/hangup", body.model_dump()
            await asyncio.gather(*(peers.ask(n, "POST", path, json=order) for n in peers.names))

    return router
