"""The routes that act on a live call."""

import contextlib
from collections.abc import Iterator
from typing import Annotated, Literal

import pydantic
from fastapi import APIRouter, Depends, HTTPException, Path, Request, Response
from pydantic import AfterValidator, Field

from trunkline.agent.api import TransferError
from trunkline.agent.conversation import SteeringError
from trunkline.common.prose.sentences import speakable
from trunkline.gateway.api.call_lookup import MISDIRECTED, NO_CALL, NOT_RELAYED, CallLookup
from trunkline.gateway.api.helpers import as_json
from trunkline.gateway.api.openapi.responses import (
    Responses,
    answer,
    refusal,
)
from trunkline.gateway.calls.steering import SAY_S, Steering, TooManyError
from trunkline.gateway.calls.switchboard import Switchboard
from trunkline.gateway.legs.ice_servers import IceServers
from trunkline.gateway.records.call_record import Record
from trunkline.gateway.trunks.dial_plan import BadAddressError, ForbiddenError

_STATUS = {BadAddressError: 422, ForbiddenError: 403}
_HANG_UP_S, _TRANSFER_S, _OFFER_S = 15, 900, 45
_NO_LISTENER: Responses = {
    404: refusal("There is no such call, or it has no such listener."),
    422: refusal("This is not a listener's id."),
}
_Id = Annotated[str, Path(pattern="^[0-9a-f]{16}$")]


def _with_words(text: str) -> str:
    if not speakable(text):
        raise ValueError("there is no word in it to say")
    return text


class TransferRequest(pydantic.BaseModel, extra="forbid"):
    """The body of POST /v1/calls/ID/transfer."""

    to: str = Field(max_length=400, description="A name from `transfers`, a number or a SIP URI.")
    warm: pydantic.StrictBool | None = None
    summary: str = Field("", max_length=1000)


class SayRequest(pydantic.BaseModel, extra="forbid"):
    """The body of POST /v1/calls/ID/say."""

    text: Annotated[str, Field(min_length=1, max_length=1000), AfterValidator(_with_words)]


class SayResult(pydantic.BaseModel):
    """What the caller heard of the text."""

    heard: str
    interrupted: bool


class ListenRequest(pydantic.BaseModel, extra="forbid"):
    """The body of POST /v1/calls/ID/listeners: a WebRTC offer."""

    sdp: str = Field(max_length=64_000)
    type: Literal["offer"]


class ListenAnswer(pydantic.BaseModel):
    """The WebRTC answer, and the id by which this listener can take the call over."""

    id: str
    sdp: str
    type: Literal["answer"]


def routes(switchboard: Switchboard, lookup: CallLookup, servers: IceServers) -> APIRouter:
    router = APIRouter(
        prefix="/calls", tags=["steering"], responses=NO_CALL | MISDIRECTED | NOT_RELAYED
    )
    Alone = Annotated[bool, Depends(lookup.from_a_peer)]

    @router.post(
        "/{call_id}/transfer",
        responses={
            200: answer("It has been transferred.", Record),
            403: refusal("The config forbids that destination, or the gateway this client."),
            409: refusal("It failed, another is under way, or the call is not in progress."),
            422: refusal("The body is not valid, or `to` is no destination."),
        },
    )
    async def transfer_call(call_id: str, body: TransferRequest, alone: Alone) -> Response:
        """Transfers the caller, and answers when the outcome is known."""
        call = switchboard.calls.get(call_id)
        if not call and (record := await lookup.record(call_id, alone)).state != "ended":
            return await lookup.relay(record, "POST", "/transfer", _TRANSFER_S, body.model_dump())
        if not call or call.leg.ending:
            raise HTTPException(409, "The call has ended.")
        try:
            await call.steering.transfer(body.to, body.summary, body.warm)
        except (BadAddressError, ForbiddenError) as error:
            raise HTTPException(_STATUS[type(error)], f"Cannot transfer: {error}.") from None
        except TransferError as error:
            raise HTTPException(409, str(error)) from None
        return as_json(call.record)

    @router.delete("/{call_id}", responses={200: answer("The finished record.", Record)})
    async def hang_up_call(call_id: str, alone: Alone) -> Response:
        """Hangs up. The record is kept, and a call that has ended is left as it is."""
        if call := switchboard.calls.get(call_id):
            call.end("api_hangup")
            await call.saved.wait()
        if (record := await lookup.record(call_id, alone)).state != "ended":
            return await lookup.relay(record, "DELETE", "", _HANG_UP_S, {})
        return as_json(record)

    async def steering_of(call_id: str, alone: bool) -> Steering | Record:
        """That of a call which is here, or else the record of one that another gateway has."""
        if call := switchboard.calls.get(call_id):
            return call.steering
        if (record := await lookup.record(call_id, alone)).state == "ended":
            raise HTTPException(409, "The call has ended.")
        return record

    @router.post(
        "/{call_id}/say",
        response_model=SayResult,
        response_description="It has been spoken.",
        responses={
            409: refusal("Nothing can be said in this call now, or no pause came in time."),
            429: refusal("Too many texts are waiting to be said."),
        },
    )
    async def say(call_id: str, body: SayRequest, alone: Alone) -> Response | SayResult:
        """Speaks to the caller at the next pause, and answers when that has been heard."""
        if isinstance(found := await steering_of(call_id, alone), Record):
            return await lookup.relay(found, "POST", "/say", SAY_S + 5, body.model_dump())
        with _refusals():
            spoken = await found.say(body.text)
        return SayResult(heard=spoken.heard, interrupted=spoken.interrupted)

    @router.post(
        "/{call_id}/listeners",
        status_code=201,
        response_model=ListenAnswer,
        response_description="The answer to the offer.",
        responses={
            409: refusal("The call cannot be listened to now."),
            422: refusal("The body is not valid, or the offer cannot be used."),
            429: refusal("The call has its limit of listeners."),
            503: refusal("No audio could be opened, or the database cannot be reached."),
        },
    )
    async def add_listener(
        call_id: str, body: ListenRequest, alone: Alone
    ) -> Response | ListenAnswer:
        """Lets a browser hear both sides of the call, until it closes its connection."""
        if isinstance(found := await steering_of(call_id, alone), Record):
            return await lookup.relay(found, "POST", "/listeners", _OFFER_S, body.model_dump())
        with _refusals():
            browser = await found.listen(servers.for_offer(body.sdp))
        match browser.leg.ending:
            case None if browser.leg.line:
                return ListenAnswer(id=browser.id, sdp=browser.leg.line.answer, type="answer")
            case ("bad_offer", detail):
                raise HTTPException(422, f"The offer cannot be used: {detail}.")
            case (reason, detail) if reason != "call_ended":
                raise HTTPException(503, f"No audio could be opened: {detail or reason}.")
        raise HTTPException(409, "The call has ended.")

    async def change_speaker(
        call_id: str, listener_id: str, request: Request, alone: bool
    ) -> Response:
        if isinstance(found := await steering_of(call_id, alone), Record):
            tail = f"/listeners/{listener_id}/take-over"
            return await lookup.relay(found, request.method, tail, _HANG_UP_S, {})
        if not (browser := found.listeners.get(listener_id)):
            raise HTTPException(404, "This call has no such listener. Start to listen again.")
        with _refusals():
            (found.take_over if request.method == "PUT" else found.hand_back)(browser)
        return Response(status_code=204)

    @router.put(
        "/{call_id}/listeners/{listener_id}/take-over",
        status_code=204,
        response_description="The listener has the call.",
        responses={**_NO_LISTENER, 409: refusal("The call cannot be taken over now.")},
    )
    async def take_over(call_id: str, listener_id: _Id, request: Request, alone: Alone) -> Response:
        """Stops the agent, and lets this listener talk with the caller."""
        return await change_speaker(call_id, listener_id, request, alone)

    @router.delete(
        "/{call_id}/listeners/{listener_id}/take-over",
        status_code=204,
        response_description="The agent has the call.",
        responses={**_NO_LISTENER, 409: refusal("The call has ended, or cannot be handed back.")},
    )
    async def hand_back(call_id: str, listener_id: _Id, request: Request, alone: Alone) -> Response:
        """Gives the agent the call again. The listener goes on listening."""
        return await change_speaker(call_id, listener_id, request, alone)

    return router


@contextlib.contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except SteeringError as error:
        raise HTTPException(429 if isinstance(error, TooManyError) else 409, str(error)) from None
