"""The routes that a browser, or a site's back end, uses to place a call."""

import asyncio
from typing import Annotated, Literal

import msgspec
import pydantic
from fastapi import APIRouter, Depends, HTTPException, Request, Response
from pydantic import AfterValidator, Field

from trunkline.common.http import bearer
from trunkline.common.tasks import first_of
from trunkline.gateway.api.auth import Access
from trunkline.gateway.api.helpers import (
    ONLY_A_NUMBER,
    Headers,
    VariableValues,
    as_json,
    check_declared,
    persona_named,
)
from trunkline.gateway.api.openapi.document import also_opened_by
from trunkline.gateway.api.openapi.responses import (
    answer,
    header,
    refusal,
)
from trunkline.gateway.api.tokens import Grant, Tokens, fit_a_token
from trunkline.gateway.calls.phone_call import PhoneCall
from trunkline.gateway.calls.switchboard import Switchboard
from trunkline.gateway.fleet.peers import HEADER, Peers
from trunkline.gateway.fleet.token_claims import TokenClaims
from trunkline.gateway.legs.base import Parties
from trunkline.gateway.legs.ice_servers import IceServers
from trunkline.gateway.legs.webrtc_leg import Offers, WebRtcLeg
from trunkline.gateway.media_pool.media_line import MediaPool
from trunkline.media.control import IceServer

CROSS_ORIGIN = (
    *(f"/v1/webrtc/{route}" for route in ("config", "offer", "rejoin", "hangup")),
    *(f"/static/softphone-{module}.js" for module in ("connection", "problems", "signalling")),
)
"""Other sites' pages may use these: the routes with a call token, and the softphone's modules."""

Key = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{16,64}$")]
"""A random name that a browser gives its offer, so that it can hang up before it has an answer."""

_LATE_HANG_UP_S = 60  # a token may expire while its call connects
_LATE_REJOIN_S = 24 * 3600  # or at any time in its call
_CALLER = "browser"
_PLACE = {"Location": header("The path of the call's record.")}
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
    rejoin_secret: Key | None = None


class RejoinRequest(pydantic.BaseModel, extra="forbid"):
    """The body of POST /v1/webrtc/rejoin."""

    sdp: str = Field(max_length=64_000)
    type: Literal["offer"]
    id: str = Field(pattern=r"^[A-Za-z0-9_-]{1,64}$")
    rejoin_secret: Key


class HangUpRequest(pydantic.BaseModel, extra="forbid"):
    """The body of POST /v1/webrtc/hangup."""

    key: Key


class TokenRequest(pydantic.BaseModel, extra="forbid"):
    """The body of POST /v1/webrtc/tokens."""

    agent: str | None = None
    caller: str = Field(_CALLER, alias="from", min_length=1, max_length=100)
    headers: Headers = {}
    variables: Annotated[VariableValues, AfterValidator(fit_a_token)] = {}
    ttl_s: Annotated[int, Field(ge=1, le=3600), ONLY_A_NUMBER] = 60


class CallToken(msgspec.Struct):
    """A bearer token for a visitor's browser."""

    token: str


class RtcConfiguration(msgspec.Struct, rename="camel"):
    """What a browser's RTCPeerConnection is made with."""

    ice_servers: list[IceServer]
    ice_transport_policy: Literal["all", "relay"]


class OfferAnswer(msgspec.Struct):
    """The WebRTC answer, for setRemoteDescription."""

    sdp: str
    type: Literal["answer"] = "answer"


def routes(
    switchboard: Switchboard,
    access: Access,
    claims: TokenClaims,
    servers: IceServers,
    media: MediaPool,
    peers: Peers,
) -> APIRouter:
    router = APIRouter(prefix="/webrtc", tags=["webrtc"])
    tokens, offers, for_visitors = Tokens(access.token), Offers(), also_opened_by("callToken")

    async def granted(request: Request) -> Grant | None:
        """The call token's claims, or None for whoever may use the whole API."""
        given = bearer(request.headers.get("authorization", ""))
        if not (grant := tokens.read(given)):
            if given.count(".") == 2 and not access.has_token(request):
                detail = "The call token has expired, or is not this gateway's."
                raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
            await access(request)
        return grant

    async def lately_granted(request: Request) -> None:
        if not tokens.read(bearer(request.headers.get("authorization", "")), _LATE_HANG_UP_S):
            await granted(request)

    async def once_granted(request: Request) -> Grant | None:
        given = bearer(request.headers.get("authorization", ""))
        return tokens.read(given, _LATE_REJOIN_S) or await granted(request)

    @router.post(
        "/tokens",
        dependencies=[Depends(access)],
        status_code=201,
        responses={
            201: answer("The token.", CallToken),
            422: refusal("The body is not valid, or names an unknown agent or variable."),
        },
    )
    async def create_call_token(body: TokenRequest) -> Response:
        """Issues a short-lived token with which a site's visitor can call one agent."""
        agent = persona_named(switchboard.directory, body.agent).name
        check_declared(switchboard.directory, body.variables)
        media.expect_browsers()
        issued = tokens.issue(agent, body.caller, body.headers, body.variables, body.ttl_s)
        return as_json(CallToken(issued), 201)

    @router.get(
        "/config",
        dependencies=[Depends(granted)],
        openapi_extra=for_visitors,
        responses={200: answer("The configuration.", RtcConfiguration)},
    )
    async def get_webrtc_config() -> Response:
        """Gives the STUN and TURN servers for one call."""
        media.expect_browsers()
        return as_json(
            RtcConfiguration(servers.current(), "relay" if servers.relay_only else "all")
        )

    @router.post(
        "/offer",
        openapi_extra=for_visitors,
        responses={
            200: answer("The call has begun.", OfferAnswer, headers=_PLACE),
            403: refusal("The call token is for another agent, or this client needs a token."),
            409: refusal("The call token is already in a call."),
            410: refusal("The call was hung up before it had an answer."),
            422: refusal("The body is not valid, or its agent or offer cannot be used."),
            503: refusal("There is no room or no worker, or the gateway is stopping."),
        },
    )
    async def send_offer(
        body: OfferRequest, grant: Annotated[Grant | None, Depends(granted)]
    ) -> Response:
        """Calls an agent from a browser, with an offer that has all its ICE candidates."""
        if grant and body.agent not in (None, grant.agent):
            raise HTTPException(403, "The call token is for another agent.")
        persona = persona_named(switchboard.directory, grant.agent if grant else body.agent)
        caller, headers = (grant.caller, grant.headers) if grant else (_CALLER, {})
        parties = Parties(caller, persona.name, headers)
        leg = WebRtcLeg(parties, servers.for_offer(body.sdp), body.rejoin_secret or "")
        if grant and not await claims.take(grant.jti, leg.over):
            raise HTTPException(409, "This call token is already in a call.")
        call = switchboard.start(leg, persona, grant.variables if grant else None)
        if body.key:
            offers.add(body.key, leg)
        return await _answer(call, leg)

    @router.post(
        "/rejoin",
        openapi_extra=for_visitors,
        responses={
            200: answer("The call goes on.", OfferAnswer, headers=_PLACE),
            404: refusal("No call with this id and secret is waiting for its browser."),
            410: refusal("The call was hung up before it had an answer."),
            422: refusal("The body is not valid, or its offer cannot be used."),
            503: refusal("There is no room or no worker, or the gateway is stopping."),
        },
    )
    async def rejoin_call(
        body: RejoinRequest, grant: Annotated[Grant | None, Depends(once_granted)]
    ) -> Response:
        """Connects a browser to its call again, after the call's gateway has stopped."""
        media.expect_browsers()
        leg = WebRtcLeg(Parties(_CALLER, ""), servers.for_offer(body.sdp), body.rejoin_secret)
        if not (call := await switchboard.rejoin(body.id, leg)):
            raise HTTPException(404, "No call with this id and secret is waiting for its browser.")
        if grant:
            claims.keep(grant.jti, leg.over)
        return await _answer(call, leg)

    @router.post(
        "/hangup",
        status_code=204,
        dependencies=[Depends(lately_granted)],
        openapi_extra=for_visitors,
        response_description="Any call with this key has been ended.",
    )
    async def hang_up_offer(body: HangUpRequest, request: Request) -> None:
        """Ends the call whose offer had this key, on whichever gateway it is or will arrive."""
        if not offers.hang_up(body.key) and HEADER not in request.headers:
            path, order = "/v1/webrtc/hangup", body.model_dump()
            await asyncio.gather(*(peers.ask(n, "POST", path, json=order) for n in peers.names))

    return router


async def _answer(call: PhoneCall, leg: WebRtcLeg) -> Response:
    await first_of(call.published.wait(), leg.over.wait())
    if leg.line and not leg.ending:
        place = {"Location": f"/v1/calls/{call.record.id}"}
        return as_json(OfferAnswer(leg.line.answer), headers=place)
    assert leg.ending
    reason, detail = leg.ending
    if reason == "bad_offer":
        raise HTTPException(422, f"The offer cannot be used: {detail}.")
    if reason == "cancelled":
        raise HTTPException(410, "The call was cancelled.")
    raise HTTPException(503, _REFUSALS.get(reason, f"The call failed: {detail or reason}."))
