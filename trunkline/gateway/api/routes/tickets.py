"""The route by which Asterisk announces a call over AudioSocket."""

from typing import Annotated

import pydantic
from fastapi import APIRouter, Form, HTTPException, Response
from fastapi.responses import PlainTextResponse
from pydantic import Field

from trunkline.gateway.api.openapi.responses import refusal, text_of
from trunkline.gateway.legs.audiosocket_acceptor import AudioSocketAcceptor
from trunkline.gateway.legs.base import Parties

_CALLER = "asterisk"


class TicketRequest(pydantic.BaseModel):
    """The form of POST /v1/audiosocket/tickets."""

    caller: str = Field(_CALLER, alias="from", max_length=100)
    to: str = Field("", max_length=100, description="The agent's name, or one of its numbers.")


def routes(acceptor: AudioSocketAcceptor | None) -> APIRouter:
    router = APIRouter(tags=["audiosocket"])

    @router.post(
        "/audiosocket/tickets",
        status_code=201,
        response_class=Response,
        openapi_extra={"requestBody": {"required": False}},
        responses={
            201: {"description": "The UUID for AudioSocket.", "content": text_of("text/plain")},
            404: refusal("AudioSocket is off."),
        },
    )
    async def create_ticket(form: Annotated[TicketRequest, Form()]) -> Response:
        """Takes a form and returns plain text, which is what a dialplan's CURL can do."""
        if not acceptor:
            raise HTTPException(404, "AudioSocket is off. Set audiosocket.listen.")
        parties = Parties(form.caller or _CALLER, form.to)
        return PlainTextResponse(str(acceptor.expect(parties)), 201)

    return router
