"""The route by which a test's caller gives variables to the SIP call that it is about to make."""

import secrets

import msgspec
import pydantic
from fastapi import APIRouter, Response

from trunkline.gateway.api.helpers import VariableValues, as_json, check_declared
from trunkline.gateway.api.openapi.responses import answer, refusal
from trunkline.gateway.calls.switchboard import Switchboard


class SipTicketRequest(pydantic.BaseModel, extra="forbid"):
    """The body of POST /v1/sip/tickets."""

    variables: VariableValues = {}


class SipTicket(msgspec.Struct):
    """What an INVITE carries in X-Trunkline-Ticket."""

    ticket: str


def routes(switchboard: Switchboard) -> APIRouter:
    router = APIRouter(tags=["calls"])

    @router.post(
        "/sip/tickets",
        status_code=201,
        responses={
            201: answer("The ticket.", SipTicket),
            422: refusal("The body is not valid, or names an unknown variable."),
        },
    )
    async def create_sip_ticket(body: SipTicketRequest) -> Response:
        """Gives variables to the one SIP call that brings the ticket to this gateway in 60 s."""
        check_declared(switchboard.directory, body.variables)
        switchboard.tickets[ticket := secrets.token_urlsafe()] = body.variables
        return as_json(SipTicket(ticket), 201)

    return router
