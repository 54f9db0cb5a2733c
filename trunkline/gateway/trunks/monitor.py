"""Keeps every trunk looked up, pinged and registered, and says in the log when one fails."""

import asyncio
import contextlib
import itertools
import logging
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence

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


class TrunkMonitor:
    """Looks after a set of trunks, which a reload may change."""

    def __init__(self, transport: SipTransport) -> None:
        self._transport = transport
        self._trunks: Mapping[str, Trunk] = {}
        self._latest: dict[str, Trunk] = {}  # of each name that there has been
        self._watches: dict[str, asyncio.Task[None]] = {}
        transport.connections.on_lost = self._lost
        transport.more_flows = lambda: {each.flow for each in self._registrations() if each.flow}

    @contextlib.asynccontextmanager
    async def running(self, trunks: Mapping[str, Trunk]) -> AsyncIterator[None]:
        try:
            async with background() as self._group:
                self.follow(await self.prepare(trunks))
                yield
                for watch in self._watches.values():
                    watch.cancel()
        finally:
            await _unregister(self._registrations())

    async def prepare(self, trunks: Mapping[str, Trunk]) -> dict[str, Trunk]:
        """Returns the trunks for `follow`: ours if unchanged, and the others with addresses."""
        same = {
            name: ours
            for name, ours in self._trunks.items()
            if name in trunks and trunks[name].settings == ours.settings
        }
        new = (trunk for name, trunk in trunks.items() if trunk.target and name not in same)
        await asyncio.gather(*(_look_up(trunk, self._transport) for trunk in new))
        return {**trunks, **same}

    def follow(self, trunks: Mapping[str, Trunk]) -> None:
        before, self._trunks, leaving = self._trunks, trunks, []
        for name, old in before.items():
            if (new := trunks.get(name)) is not old:
                if watch := self._watches.pop(name, None):
                    watch.cancel()
                if not (new and new.take_account_of(old)) and old.registration:
                    leaving.append(old.registration)
        left = self._group.create_task(_unregister(leaving))
        for name, new in trunks.items():
            if new is not before.get(name):
                new.count_with(self._latest.get(name, new))
                self._latest[name] = new
                if new.registers and not new.registration:
                    new.registration = new_registration(new, self._transport, self._reporter(name))
                if new.target:
                    self._watches[name] = self._group.create_task(self._watch(new, left))

    async def _watch(self, trunk: Trunk, left: asyncio.Task[None]) -> None:
        await asyncio.wait([left])  # the old binding may have the same Contact as the new
        if trunk.registration and not trunk.registration.registered:
            trunk.registration.refresh()
        pinging = [_keep_pinging(trunk, self._transport)] if trunk.settings.ping_s else []
        async with background(*pinging):
            await _keep_addresses(trunk, self._transport)

    def _registrations(self) -> list[Registration]:
        return [trunk.registration for trunk in self._trunks.values() if trunk.registration]

    def _lost(self, hop: Hop) -> None:
        for registration in self._registrations():
            registration.flow_lost(hop)

    def _reporter(self, name: str) -> Callable[[Response], None]:
        registered = False

        def report(response: Response) -> None:
            nonlocal registered
            was, registered = registered, response.code < 300
            if registered and not was:
                log.info("Trunk %s is registered", name)
            what = "" if isinstance(response, Unanswered) else "cannot register: "
            _note(self._latest[name], "" if registered else what + describe(response))

        return report


async def _unregister(registrations: Sequence[Registration]) -> None:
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


def _note(trunk: Trunk, problem: str) -> None:
    if problem and problem != trunk.problem:
        log.warning("Trunk %s: %s. trunkline doctor can say more.", trunk.name, problem)
    trunk.problem = problem
