"""Tries a trunk as the gateway would, and says in plain words what is wrong and how to mend it."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator
from typing import Literal, NamedTuple

from sipmessage import Response

from trunkline.common.network import Address, as_ip, is_private, listen, split_host
from trunkline.common.tasks import in_time
from trunkline.gateway.sip import digest
from trunkline.gateway.sip.interfaces import Hop
from trunkline.gateway.sip.network.locator import NotFoundError
from trunkline.gateway.sip.network.transport import SipTransport, Sockets
from trunkline.gateway.sip.sessions.session import Connected, Ended, Event
from trunkline.gateway.sip.syntax import bodies, sdp
from trunkline.gateway.sip.syntax.fields import Via, items
from trunkline.gateway.sip.transactions import Unanswered
from trunkline.gateway.trunks import monitor
from trunkline.gateway.trunks.dial_plan import BadAddressError, DialPlan, ForbiddenError
from trunkline.gateway.trunks.trunk import Trunk
from trunkline.settings.telephony import SipSettings

_ANSWER_S = 5
_REGISTER_S = 15
_RING_S = 45
_MOST_SERVERS = 8
_FIXES = {  # by words in the cause
    "not valid for": "Check that host is the name on it.",
    "expired": "Its owner must renew it, unless this machine's clock is wrong.",
    "certificate": "If a private authority signed it, set sip.tls_ca to that one's certificate.",
    "handshake": "Check that this is its TLS port, usually 5061, and that it has TLS 1.2 or later.",
    "refused": "Nothing listens there. Check the port and the transport.",
    "closed": "Check the transport, and whether it wants a certificate (sip.tls_certificate).",
    "": "Check the host, port and transport, and the firewalls at both ends. Many carriers ignore "
    "an address that is not on their allow list.",
}


class Finding(NamedTuple):
    """One line of the doctor's report."""

    verdict: Literal["ok", "note", "FAIL"]
    subject: str
    text: str


@contextlib.asynccontextmanager
async def own_transport(sip: SipSettings) -> AsyncIterator[SipTransport]:
    """Runs SIP on ports of its own, so that a running gateway is not disturbed."""
    spare: dict[str, object] = {"listen": Address(sip.listen.host, 0), "tls_port": 0}
    if sip.advertise:
        spare["advertise"] = split_host(sip.advertise)[0]
    transport = SipTransport(Sockets(sip.model_copy(update=spare)))
    async with transport.running():
        yield transport


async def examine(
    trunk: Trunk, transport: SipTransport, plan: DialPlan, number: str | None
) -> AsyncIterator[Finding]:
    if not trunk.target:
        text = "It has no host, so it only takes calls. Nothing can be tried from here."
        yield Finding("note", "host", text)
        return
    try:
        hops = (await transport.locator.locate(trunk.target))[:_MOST_SERVERS]
    except NotFoundError as error:
        yield Finding("FAIL", "DNS", f"{error}. Check the spelling of host, and the DNS server.")
        return
    if not as_ip(trunk.target.host):
        yield Finding("ok", "DNS", f"{trunk.target} is at {', '.join(map(str, hops))}.")
    if plan.own.loopback and not hops[0].address.loopback:
        text = "SIP listens on loopback, which the trunk cannot reach."
        yield Finding("FAIL", "address", f'{text} Set sip.listen = "0.0.0.0:5060".')
        return

    answers = await asyncio.gather(*(_ping(trunk, transport, hop) for hop in hops))
    alive = [(h, a) for h, a in zip(hops, answers, strict=True) if not isinstance(a, Unanswered)]
    for hop, answer in zip(hops, answers, strict=True):
        yield _reach(hop, answer, others_do=bool(alive))
    hop, answer = alive[0] if alive else (hops[0], answers[0])
    own = transport.own_host(hop.address.host) or plan.own.host
    address = own_address(own, hop.address.host, _seen(answer) if alive else None)
    if alive or address.verdict != "ok":
        yield address
    hosts = dict.fromkeys(hop.address.host for hop in hops)
    if trunk.settings.allow and (left := [h for h in hosts if trunk.closeness(h) is None]):
        yield Finding("note", "allow", f"Calls from {', '.join(left)} would be refused: see allow.")
    if not alive:
        return
    if trunk.registers:
        yield await _registration(trunk, transport)
    elif trunk.profile.credentials and not number:
        yield Finding("note", "password", "Only a call can prove it: add --call NUMBER.")
    yield await _call(trunk, transport, plan, number) if number else _codecs(trunk, answer)


def own_address(own: str, peer: str, seen: str | None) -> Finding:
    """Judges `own`, the address that we give the peer, by where it has `seen` us come from."""
    public_peer = not (is_private(peer) or Address(peer, 0).loopback)
    if is_private(own) and public_peer:
        wanted = f'"{seen}"' if seen and not is_private(seen) else "this machine's public address"
        text = (
            f"The private address {own} would be given to a peer on the internet, whose audio "
            f"would then not arrive. Set sip.advertise to {wanted}, and forward the ports."
        )
        return Finding("FAIL", "address", text)
    if seen and seen != own:
        text = f"We give it {own} as our address, but it sees us at {seen}. Check sip.advertise."
        return Finding("note", "address", text)
    return Finding("ok", "address", f"We give it {own} as our address, for SIP and for audio.")


async def _ping(trunk: Trunk, transport: SipTransport, hop: Hop) -> Response:
    try:
        return await in_time(monitor.ping(trunk, transport, hop), _ANSWER_S)
    except TimeoutError:
        connection = transport.connections.open.get(hop)
        if connection and not connection.established:
            step = "the connection or its TLS handshake" if hop.name else "the connection"
            return Unanswered(f"{hop} did not take {step} within {_ANSWER_S} s")
        return Unanswered(f"{hop} did not answer OPTIONS within {_ANSWER_S} s")


def _reach(hop: Hop, answer: Response, others_do: bool) -> Finding:
    if isinstance(answer, Unanswered):
        fix = next(text for word, text in _FIXES.items() if word in answer.phrase)
        return Finding("note" if others_do else "FAIL", "reach", f"{answer.phrase}. {fix}")
    text = f"{hop} answered OPTIONS with {answer.code} {answer.phrase.strip()[:100]}."
    if answer.code == 503:
        return Finding("note", "reach", f"{text} It is there, but takes no calls just now.")
    if answer.code == 403:
        return Finding("note", "reach", f"{text} Our address may not be on its allow list.")
    return Finding("ok", "reach", text)


def _seen(answer: Response) -> str | None:
    return Via.parse(items(answer, "Via")[0]).parameters.get("received", "").strip("[]") or None


async def _registration(trunk: Trunk, transport: SipTransport) -> Finding:
    result: asyncio.Future[Response] = asyncio.get_running_loop().create_future()
    monitor.new_registration(trunk, transport, lambda response: None).query(result.set_result)
    await asyncio.wait([result], timeout=_REGISTER_S)
    response = result.result() if result.done() else Unanswered("no response")
    if response.code < 300:
        return Finding("ok", "password", f"The registrar accepts {trunk.settings.username}.")
    fix = _password_fix(trunk)
    asked = [c for n in ("WWW", "Proxy") for c in response.headers.getlist(f"{n}-Authenticate")]
    if response.code not in (401, 403, 407):
        fix = "If this trunk takes no registrations, set register = false."
    elif asked and not any(digest.usable(digest.fields(challenge)) for challenge in asked):
        fix = "It asks for a kind of authentication that Trunkline does not have."
    return Finding("FAIL", "password", f"REGISTER failed: {monitor.describe(response)}. {fix}")


def _password_fix(trunk: Trunk) -> str:
    if not trunk.profile.credentials:
        return "Give the trunk a username and password_env, or put our address on its allow list."
    return f"Check username, and the password in the variable {trunk.settings.password_env}."


def _codecs(trunk: Trunk, answer: Response) -> Finding:
    theirs: list[str] = []
    with contextlib.suppress(sdp.SdpError):
        audio = (m for m in sdp.parse(bodies.description(answer)) if m.kind == "audio")
        theirs = [name for media in audio for name, _ in media.encodings().values()]
        theirs += [] if theirs or not bodies.description(answer) else ["others"]
    if not theirs:
        return Finding("note", "codecs", "It does not list them. A call shows: add --call NUMBER.")
    if shared := [name for name in trunk.profile.codecs if name in theirs]:
        return Finding("ok", "codecs", f"Both ends have {', '.join(shared)}.")
    text = f"It has {', '.join(theirs)}, and we have {', '.join(trunk.profile.codecs)}."
    return Finding("FAIL", "codecs", f"{text} Enable a common one, there or in codecs.")


async def _call(trunk: Trunk, transport: SipTransport, plan: DialPlan, number: str) -> Finding:
    """Rings the number, and hangs up as soon as it is answered."""
    try:
        session = transport.agent.dial(plan.invitation(number, trunk=trunk.name))
    except (BadAddressError, ForbiddenError) as error:
        return Finding("FAIL", "call", f"Cannot dial: {error}.")
    events: asyncio.Queue[Event] = asyncio.Queue()
    session.listener = events.put_nowait
    with listen(Address(plan.own.host, 0), socket.SOCK_DGRAM, "RTP", "sip.listen") as media:
        session.start(media.getsockname()[1])
        try:
            async with asyncio.timeout(_RING_S):
                while not isinstance(event := await events.get(), Ended):
                    if isinstance(event, Connected) and not event.route.early:
                        how = event.route.codec + " over SRTP" * bool(event.route.keys)
                        return Finding("ok", "call", f"{number} answered, with {how}.")
        except TimeoutError:
            return Finding("note", "call", f"{number} did not answer within {_RING_S} s.")
        finally:
            session.hang_up()
    if event.detail[:3] in ("401", "403", "407"):
        fix = f"{_password_fix(trunk)} A carrier may also refuse a caller_id that is not yours."
    elif event.detail[:3] in ("415", "488", "606") or event.reason == "no_common_codec":
        fix = f"It refuses our audio. Check codecs ({', '.join(trunk.profile.codecs)}) and srtp."
    elif event.reason in ("busy", "no_answer") or event.detail[:3] in ("300", "301", "302"):
        return Finding("note", "call", f"The trunk took the call, which got {event.detail}.")
    else:
        fix = "Check the number, and the form in which the trunk wants it."
    return Finding("FAIL", "call", f"The call failed: {event.detail or event.reason}. {fix}")
