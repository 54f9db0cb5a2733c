"""Fuzz targets that play a script against a user agent, and then see that nothing is left.

Tags and branches are random, so a message in a script has stand-ins for them: `$dialog` for the
headers of a request in the newest call, `$0` to `$3` for those of a response to our last request
or an earlier one, and `$proof` for the right answer to our last challenge.
"""

import functools
import os
import random
from unittest import mock

import msgspec
from sipmessage import Request

from tests.fuzz import checks
from tests.fuzz.script import steps
from tests.support.sip import Clock, Network
from trunkline.common.network import Address
from trunkline.gateway.sip import digest
from trunkline.gateway.sip.interfaces import Hop, Target
from trunkline.gateway.sip.profile import Profile
from trunkline.gateway.sip.registration import Registration
from trunkline.gateway.sip.sessions.inbound import Inbound
from trunkline.gateway.sip.sessions.outbound import Invitation
from trunkline.gateway.sip.sessions.session import Connected, Ended
from trunkline.gateway.sip.syntax.framing import PING, Framer, FramingError
from trunkline.gateway.sip.syntax.messages import RAW
from trunkline.gateway.sip.user_agent import UserAgent
from trunkline.gateway.trunks.admission import TrunkAdmission
from trunkline.gateway.trunks.trunk import Trunk
from trunkline.settings.telephony import TrunkSettings

PEER, GUARDED, STRANGER = (Address(f"127.0.0.{n}", 5070) for n in (2, 3, 4))
ACCOUNT = digest.Credentials("shop", "open sesame")
_WAITS_S = (0, 0.5, 1, 2, 4, 16, 33, 50)


@functools.cache
def _trunks():
    account = {"username": ACCOUNT.username, "password_env": "FUZZ_PASSWORD"}
    with mock.patch.dict(os.environ, FUZZ_PASSWORD=ACCOUNT.password):
        return [
            Trunk("open", TrunkSettings(allow=[PEER.host], **account)),
            Trunk("guarded", TrunkSettings(allow=[GUARDED.host], challenge=True, **account)),
        ]


class Harness:
    def __init__(self):
        random.seed(0)
        self.clock = Clock()
        self.network = Network(self.clock, self._sent)
        self.network.names["pbx.example"] = [PEER.host, GUARDED.host]
        self.agent = UserAgent(self.clock, self.network)
        self.agent.admit = TrunkAdmission(
            _trunks(), Address("192.0.2.1", 5060), self.clock, lambda reason: None
        ).admit
        self.agent.on_call = self._called
        self.hop, self.framer = Hop("udp", PEER), Framer()
        self.calls, self.requests, self.outcomes, self.sent = {}, [], [], []
        self.registration = self.challenge = self.rseq = None

    def play(self, data):
        for letter, rest in steps(data):
            self.step(letter, rest)
        self._finish()
        return self

    def step(self, letter, data):
        choice, call = sum(data[:1]), next(reversed(self.calls), None)
        if letter == "w":
            self.clock.advance(_WAITS_S[choice % 8])
        elif letter == "f":
            transport = ("udp", "tcp", "tls")[choice % 3]
            self.hop = Hop(transport, (PEER, GUARDED, STRANGER)[sum(data[1:2]) % 3])
            self.framer = Framer()
        elif letter == "x":
            self._lose_connection(for_good=choice % 2)
        elif letter == "d":
            self._dial(choice)
        elif letter == "g":
            self._register()
        elif letter in "rahtk" and call:
            self._act(letter, call)
        else:
            self._receive(self._filled(data))

    def _act(self, letter, call):
        if letter == "h":
            call.hang_up()
        elif letter == "k":
            call.send_dtmf("5")
        elif letter == "t" and call.confirmed and not call.ended:
            self.outcomes.append(outcomes := [])
            call.refer("sip:200@pbx.example", {}, 30, outcomes.append)
        elif letter == "r" and isinstance(call, Inbound):
            call.ring()
        elif letter == "a" and isinstance(call, Inbound):
            call.answer(20000)

    def _target(self):
        return Target(self.hop.transport, "pbx.example", PEER.port)

    def _dial(self, choice):
        profile = Profile(credentials=ACCOUNT, srtp=bool(choice % 2) or None)
        invitation = Invitation(
            "sip:100@pbx.example", "sip:shop@a.example", self._target(), profile
        )
        self._watch(call := self.agent.dial(invitation))
        call.start(20000)

    def _register(self):
        self.registration = self.registration or Registration(
            self.agent, "pbx.example", self._target(), ACCOUNT, lambda response: None
        )
        self.registration.refresh()

    def _lose_connection(self, for_good):
        if self.hop.reliable:
            self.network.closed.add(self.hop)
        if for_good:
            self.network.dead.add(self.hop)
        if self.registration:
            self.registration.flow_lost(self.hop)

    def _receive(self, data):
        if not self.hop.reliable:
            return self.agent.receive(data, self.hop)
        try:
            for message in self.framer.feed(data):
                if message != PING:
                    self.agent.receive(message, self.hop)
        except FramingError as error:
            self.agent.refuse_unread(error.head, self.hop, error.code)
            self.framer = Framer()
        return None

    def _filled(self, data):
        values = {"$rseq": self.rseq or ""}
        if call := next(reversed(self.calls), None):
            ours, call_id = call.dialog.local_party, call.dialog.call_id
            values["$dialog"] = f"To: {ours}\r\nCall-ID: {call_id}"
        for age, request in enumerate(self.requests[:-5:-1]):
            names = ("From", "Call-ID", "CSeq", "Via")
            values[f"${age}"] = "\r\n".join(f"{name}: {request.headers[name]}" for name in names)
        if self.challenge and b"$proof" in data:
            client, request = digest.DigestClient(ACCOUNT), Request("INVITE", "sip:shop@127.0.0.1")
            client.learn(self.challenge)
            client.sign(request)
            values["$proof"] = request.headers["Authorization"]
        for name, value in values.items():
            data = data.replace(name.encode(), value.encode(errors=RAW), 2)
        return data.replace(b"$size", b"%d" % len(data.partition(b"\r\n\r\n")[2]))

    def _called(self, call):
        self._watch(call)
        msgspec.json.encode([call.numbers, call.headers, call.caller.without_password])

    def _watch(self, call):
        call.listener = self.calls.setdefault(call, []).append

    def _sent(self, data, hop):
        assert hop.address.host and 0 < hop.address.port < 65536, hop
        if data in self.sent:
            return
        self.sent.append(data)
        if isinstance(message := checks.well_formed(data), Request):
            self.requests += [message] * (message.method != "ACK")
        elif message:
            self.challenge = message if message.code == 401 else self.challenge
            self.rseq = message.headers.get("RSeq") or self.rseq

    def _finish(self):
        for call in self.calls:
            call.hang_up()
        if self.registration:
            self.registration.stop(lambda: None)
        self.clock.advance(200)
        assert self.agent.idle
        self.clock.advance(1e11)  # past any cancelled timer
        assert checks.at_rest(self.clock)
        assert all(len(outcomes) == 1 for outcomes in self.outcomes)
        for call, events in self.calls.items():
            assert [e for e in events if isinstance(e, Ended)] == events[-1:] != []
            msgspec.json.encode(call.ladder.steps)
            for event in events:
                if isinstance(event, Connected):
                    checks.carried(event.route)


def play(data):
    return Harness().play(data)
