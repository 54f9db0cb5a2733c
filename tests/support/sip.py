"""A user agent on a clock that the test turns, with a peer that writes its messages by hand."""

import heapq
import itertools
from types import SimpleNamespace

from trunkline.common.network import Address, as_ip
from trunkline.gateway.sip.interfaces import DEFAULT_PORTS, Hop, Target
from trunkline.gateway.sip.profile import Profile
from trunkline.gateway.sip.sessions.outbound import Invitation
from trunkline.gateway.sip.syntax import messages
from trunkline.gateway.sip.user_agent import UserAgent


class Clock:
    def __init__(self):
        self.now_s, self._timers, self._order = 0.0, [], itertools.count()

    def time(self):
        return self.now_s

    def call_later(self, delay_s, callback):
        timer = [self.now_s + delay_s, next(self._order), callback]
        heapq.heappush(self._timers, timer)
        return SimpleNamespace(cancel=lambda: timer.__setitem__(2, lambda: None))

    def advance(self, seconds):
        until_s = self.now_s + seconds
        while self._timers and self._timers[0][0] <= until_s:
            self.now_s, _, callback = heapq.heappop(self._timers)
            callback()
        self.now_s = until_s


class Network:
    """`names` is its DNS, `closed` its lost connections, and `dead` the hops that refuse one."""

    def __init__(self, clock, deliver, host="127.0.0.1"):
        self.clock, self.deliver, self.host = clock, deliver, host
        self.names, self.closed, self.dead = {}, set(), set()

    def send(self, data, hop, failed=None):
        if hop not in self.dead:
            self.deliver(data, hop)
        elif failed:
            self.clock.call_later(0, lambda: failed("connection refused"))

    def locate(self, target, found, failed):
        port = target.port or DEFAULT_PORTS[target.transport]
        hosts = [target.host] if as_ip(target.host) else self.names.get(target.host)
        if hosts:
            found([target.hop(Address(host, port)) for host in hosts])
        else:
            self.clock.call_later(0, lambda: failed(f"no {target.host}"))

    def is_open(self, hop):
        return hop not in self.closed

    def own_address(self, hop):
        return Address(self.host, 5060)

    def own_host(self, peer_host):
        return None if ":" in peer_host else self.host


class Peer:
    address = Address("127.0.0.2", 5070)
    hop = Hop("udp", address)

    def __init__(self, clock):
        self.clock, self.calls, self.events, self.tag = clock, [], [], None
        self.network = Network(clock, self._sent)
        self.agent = UserAgent(clock, self.network)
        self.agent.on_call = self._called
        self._outbox = []

    @staticmethod
    def sdp(formats="0 8 101", *extra, host="127.0.0.2", port=4000):
        lines = ["v=0", f"o=- 1 1 IN IP4 {host}", "s=-", f"c=IN IP4 {host}", "t=0 0"]
        lines += [f"m=audio {port} RTP/AVP {formats}", "a=rtpmap:101 telephone-event/8000", *extra]
        return "\r\n".join([*lines, ""])

    def text(self, method, cseq=1, body="", branch=None, uri="sip:shop@127.0.0.1", **changes):
        headers = {
            "Via": f"SIP/2.0/UDP 127.0.0.2:5070;branch=z9hG4bK{branch or f'{method}{cseq}'}",
            "From": "<sip:100@127.0.0.2>;tag=theirs",
            "To": "<sip:shop@127.0.0.1>" + (f";tag={self.tag}" if self.tag else ""),
            "Call-ID": "call-1",
            "CSeq": f"{cseq} {method}",
            "Contact": "<sip:100@127.0.0.2:5070>",
            "Content-Type": body and "application/sdp",
            "Content-Length": str(len(body)),
        } | {name.replace("_", "-"): value for name, value in changes.items()}
        lines = [f"{name}: {value}" for name, value in headers.items() if value]
        return "\r\n".join([f"{method} {uri} SIP/2.0", *lines, "", body])

    def send(self, *what, **changes):
        """Sends a request, and returns what the agent has sent since the last look."""
        self.agent.receive(self.text(*what, **changes).encode(), self.hop)
        return self.take()

    def codes(self, *what, **changes):
        return [
            getattr(message, "code", None) or message.method
            for message in self.send(*what, **changes)
        ]

    def take(self, after_s=0):
        self.clock.advance(after_s)
        outbox, self._outbox = self._outbox, []
        return outbox

    def answered(self, body=None, **changes):
        """Places a call, has it answered, and returns the 200."""
        self.send("INVITE", body=self.sdp() if body is None else body, **changes)
        self.calls[-1].answer(20000)
        (ok,) = self.take()
        self.tag = ok.headers["To"].partition(";tag=")[2]
        return ok

    def confirmed(self, **changes):
        ok = self.answered(**changes)
        self.send("ACK")
        return ok

    def reply(self, request, code, body="", tag="theirs", **headers):
        """Responds to a request of the agent's, and returns what it sends then."""
        tag = None if ";tag=" in request.headers["To"] else tag
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers = {"Contact": "<sip:100@127.0.0.2:5070>"} | headers
        response = messages.response_to(request, code, tag, headers, body.encode(), "Phrase")
        self.agent.receive(bytes(response), request.hop)
        return self.take()

    def dial(self, host="127.0.0.2", transport="udp", headers=None, **profile):
        """Has the agent call this peer, and returns the INVITE."""
        target = Target(transport, host, 5070)
        invitation = Invitation(
            f"sip:100@{target}", "sip:shop@127.0.0.1", target, Profile(**profile), headers or {}
        )
        self._called(session := self.agent.dial(invitation))
        session.start(20000)
        return self.take()[0]

    def within(self, invite, tag="theirs"):
        """The headers for a request in the dialog of the agent's INVITE."""
        return {
            "From": f"{invite.headers['To']};tag={tag}",
            "To": invite.headers["From"],
            "Call_ID": invite.call_id,
        }

    def _called(self, session):
        session.listener = self.events.append
        self.calls.append(session)

    def _sent(self, data, hop):
        message = messages.parse(data)
        message.hop, message.sent_to, message.at_s = hop, hop.address, self.clock.now_s
        self._outbox.append(message)
