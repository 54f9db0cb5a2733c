"""Keeps every trunk looked up, pinged and registered, and says in the log when one fails."""

import asyncio
import contextlib
import itertools
import logging
import time
from collections.abc import AsyncIterator, Callable, Sequence

from sipmessage import Request, Response

from trunkline.common.network import as_ip
from trunkline.common.tasks import background
from trunkline.gateway.sip.interfaces import Hop, NextHop
from trunkline.gateway.sip.network.locator import NotFoundError
from trunkline.gateway.sip.network.transport import SipTransport
from trunkline.gateway.sip.registration import Registration
from trunkline.gateway.sip.request_sender import RequestSender
from trunkline.gateway.sip.syntax import messages
from trunkline.gateway.sip.transactions import Unanswered
from trunkline.gateway.trunks.trunk import Trunk

log = logging.getLogger(__name__)

_LOOK_UP_S, _LOOK_AGAIN_S = 60, 5
_REMEMBER_S = 3600  # DNS may name only a few of a carrier's addresses at a time
_UNREGISTER_S = 2


@contextlib.asynccontextmanager
async def monitoring(trunks: Sequence[Trunk], transport: SipTransport) -> AsyncIterator[None]:
    trunks = [trunk for trunk in trunks if trunk.target]
    await asyncio.gather(*(_look_up(trunk, transport) for trunk in trunks))
    registrations = []
    for trunk in trunks:
        if trunk.registers:
            trunk.registration = new_registration(trunk, transport, _reporter(trunk))
            registrations.append(trunk.registration)
            trunk.registration.refresh()

    def lost(hop: Hop) -> None:
        for registration in registrations:
            registration.flow_lost(hop)

    transport.connections.on_lost = lost
    transport.more_flows = lambda: {each.flow for each in registrations if each.flow}
    work = [_keep_addresses(trunk, transport) for trunk in trunks]
    work += [_keep_pinging(trunk, transport) for trunk in trunks if trunk.settings.ping_s]
    try:
        async with background(*work):
            yield
    finally:
        gone = [asyncio.Event() for _ in registrations]
        for registration, event in zip(registrations, gone, strict=True):
            registration.stop(event.set)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_UNREGISTER_S):
                for event in gone:
                    await event.wait()


def new_registration(
    trunk: Trunk, transport: SipTransport, changed: Callable[[Response], None]
) -> Registration:
    credentials = trunk.profile.credentials
    assert trunk.target and credentials
    return Registration(transport.agent, str(trunk.domain), trunk.target, credentials, changed)


async def ping(trunk: Trunk, transport: SipTransport, hop: Hop | None = None) -> Response:
    """Sends OPTIONS, to one of the trunk's servers or to the first that answers."""
    assert trunk.target
    answer: asyncio.Future[Response] = asyncio.get_running_loop().create_future()
    call_id, tag = messages.new_token(), messages.new_token()
    sequences = itertools.count(1)

    def build(to: Hop) -> Request:
        own = transport.own_address(to)
        headers = {
            "Via": messages.new_via(to.transport, own),
            "From": f"<sip:trunkline@{own}>;tag={tag}",
            "To": f"<sip:{trunk.domain}>",
            "Call-ID": call_id,
            "CSeq": f"{next(sequences)} OPTIONS",
            "Accept": "application/sdp",
        }
        return messages.new_request("OPTIONS", f"sip:{trunk.domain}", headers)

    def deliver(response: Response) -> None:
        if response.code >= 200 and not answer.done():
            answer.set_result(response)

    # Any response shows that it is there, so a challenge is not met.
    RequestSender(transport.agent, NextHop(trunk.target), build, deliver).start(hop)
    return await answer


def describe(response: Response) -> str:
    if isinstance(response, Unanswered):
        return response.phrase
    return f"it answered {response.code} {response.phrase.strip()[:100]}"


async def _look_up(trunk: Trunk, transport: SipTransport) -> bool:
    assert trunk.target
    now_s = time.monotonic()
    try:
        hosts = {hop.address.host for hop in await transport.locator.locate(trunk.target)}
    except NotFoundError as error:
        _note(trunk, str(error))
        return False
    if not as_ip(trunk.target.host):
        hosts.update(await transport.locator.addresses(trunk.target.host))
    if not trunk.hosts:
        _note(trunk, "")
    recent = {host: at_s for host, at_s in trunk.hosts.items() if now_s - at_s < _REMEMBER_S}
    trunk.hosts = recent | dict.fromkeys(hosts, now_s)
    return True


async def _keep_addresses(trunk: Trunk, transport: SipTransport) -> None:
    found = bool(trunk.hosts)
    while True:
        await asyncio.sleep(_LOOK_UP_S if found else _LOOK_AGAIN_S)
        found = await _look_up(trunk, transport)


async def _keep_pinging(trunk: Trunk, transport: SipTransport) -> None:
    while True:
        response = await ping(trunk, transport)
        was, trunk.reachable = trunk.reachable, response.code not in (408, 503)
        if not trunk.reachable and was is not False:
            _note(trunk, describe(response))
        elif trunk.reachable and was is False:
            log.info("Trunk %s can be reached again", trunk.name)
            if trunk.registration and not trunk.registration.registered:
                trunk.registration.refresh()
            else:
                _note(trunk, "")
        await asyncio.sleep(trunk.settings.ping_s)


def _reporter(trunk: Trunk) -> Callable[[Response], None]:
    registered = False

    def report(response: Response) -> None:
        nonlocal registered
        was, registered = registered, response.code < 300
        if registered and not was:
            log.info("Trunk %s is registered", trunk.name)
        what = "" if isinstance(response, Unanswered) else "cannot register: "
        _note(trunk, "" if registered else what + describe(response))

    return report


def _note(trunk: Trunk, problem: str) -> None:
    if problem and problem != trunk.problem:
        log.warning("Trunk %s: %s. trunkline doctor can say more.", trunk.name, problem)
    trunk.problem = problem
