"""Two user agents call each other over a network that loses, repeats and reorders."""

import random
from dataclasses import dataclass, field

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from tests.fuzz import checks
from tests.fuzz.seeded import seeded
from tests.support.sip import Clock, Network
from trunkline.common.network import Address
from trunkline.gateway.sip.interfaces import Hop, Target
from trunkline.gateway.sip.profile import Profile
from trunkline.gateway.sip.sessions.inbound import Inbound
from trunkline.gateway.sip.sessions.outbound import Invitation
from trunkline.gateway.sip.sessions.session import Connected, Ended, InfoDtmf, Session
from trunkline.gateway.sip.syntax import messages
from trunkline.gateway.sip.user_agent import UserAgent

HOSTS = ("127.0.0.1", "127.0.0.2")
PICK = st.integers(0, 7)
# How late each copy of a message comes. The last is for a network that is well.
FATES = [(), (), (0.01, 0.01), (0.01, 3), (0.7,), (5,), (0.01,)]
OUTAGE = st.just([()] * 30)


@dataclass
class End:
    session: Session
    events: list = field(default_factory=list)
    digits_sent: int = 0

    def got(self, kind):
        return [event for event in self.events if isinstance(event, kind)]


class Calls(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        random.seed(0)
        self.clock, self.ends, self.referrals, self.fates = Clock(), [], [], []
        self.agents = {host: self._agent(host) for host in HOSTS}
        self.troubled, self.transfer_status = False, None

    def _agent(self, host):
        network = Network(self.clock, lambda data, hop: self._carry(data, host, hop), host)
        agent = UserAgent(self.clock, network)
        agent.on_call = self._watch
        return agent

    def _watch(self, session):
        self.ends.append(end := End(session))
        session.listener = end.events.append

    def _carry(self, data, sender, hop):
        message = checks.well_formed(data)
        method = getattr(message, "method", None)
        if method == "REFER" and self.transfer_status:
            return self._take_transfer(message, sender, hop.address.host)
        if method == "INVITE" and self.timers and not message.headers.get("Session-Expires"):
            message.headers.add("Session-Expires", self.timers)  # as a proxy may
        if not self.updates:
            message.headers.remove("Allow")
        return self._post(bytes(message), sender, hop.address.host)

    def _post(self, data, sender, receiver):
        source = Hop("udp", Address(sender, 5060))
        for delay_s in self.fates.pop() if self.fates else FATES[-1]:
            self.clock.call_later(delay_s, lambda: self.agents[receiver].receive(data, source))

    def _take_transfer(self, refer, referrer, peer):
        """A session alone refuses a REFER, so this stands in for one that takes it."""
        self._post(bytes(messages.response_to(refer, 202, phrase="Accepted")), peer, referrer)
        for number, status in enumerate(["100 Trying", self.transfer_status]):
            headers = {
                "Via": messages.new_via("udp", Address(peer, 5060)),
                "From": refer.headers["To"],
                "To": refer.headers["From"],
                "Call-ID": refer.call_id,
                "CSeq": f"{number} NOTIFY",
                "Content-Type": "message/sipfrag",
            }
            body = f"SIP/2.0 {status}".encode()
            notify = messages.new_request("NOTIFY", f"sip:{referrer}", headers, body)
            self._post(bytes(notify), peer, referrer)

    def _offered(self):
        sessions = (end.session for end in self.ends)
        return [s for s in sessions if isinstance(s, Inbound) and not (s.ended or s.confirmed)]

    def _talking(self):
        return [end for end in self.ends if end.session.confirmed and not end.session.ended]

    def _other(self, end):
        call_id = end.session.dialog.call_id
        return [e for e in self.ends if e is not end and e.session.dialog.call_id == call_id]

    @initialize(
        timers=st.sampled_from(["", "90", "90;refresher=uas"]),
        updates=st.booleans(),
        answered=st.booleans(),
    )
    def begin(self, timers, updates, answered):
        self.timers, self.updates = timers, updates
        if answered:
            self.dial(0, False)
            self.respond(0, "answer")

    @rule(fates=st.lists(st.sampled_from(FATES), min_size=1, max_size=12) | OUTAGE)
    def trouble(self, fates):
        self.fates, self.troubled = list(fates), True

    @rule(seconds=st.sampled_from([0.01, 0.1, 1, 5, 33, 45, 100]))
    def wait(self, seconds):
        self.clock.advance(seconds)

    @precondition(lambda self: len(self.ends) < 6)
    @rule(side=st.integers(0, 1), srtp=st.booleans())
    def dial(self, side, srtp):
        here, there = HOSTS[side], HOSTS[1 - side]
        target, profile = Target("udp", there), Profile(srtp=srtp)
        invitation = Invitation(f"sip:b@{there}", f"sip:a@{here}", target, profile)
        self._watch(session := self.agents[here].dial(invitation))
        session.start(20000)
        self.clock.advance(0.01)

    @precondition(_offered)
    @rule(pick=PICK, how=st.sampled_from(["answer", "answer", "ring", "refuse"]))
    def respond(self, pick, how):
        session = (offered := self._offered())[pick % len(offered)]
        if how == "answer":
            session.answer(20002)
        elif how == "ring":
            session.ring()
        else:
            session.refuse(404)
        self.clock.advance(0.03)

    @precondition(lambda self: self.ends)
    @rule(pick=PICK)
    def hang_up_or_cancel(self, pick):
        self.ends[pick % len(self.ends)].session.hang_up()

    @precondition(_talking)
    @rule(pick=PICK)
    def press(self, pick):
        end = (talking := self._talking())[pick % len(talking)]
        end.digits_sent += 1
        end.session.send_dtmf("7")

    @precondition(_talking)
    @rule(pick=PICK, status=st.sampled_from([None, "180 Ringing", "200 OK", "486 Busy Here"]))
    def refer(self, pick, status):
        end, self.transfer_status = (talking := self._talking())[pick % len(talking)], status
        self.referrals.append(outcomes := [])
        end.session.refer("sip:human@127.0.0.3", {}, 30, outcomes.append)

    @invariant()
    def nothing_follows_the_end(self):
        for end in self.ends:
            assert end.got(Ended) == end.events[-1:] * end.session.ended

    @invariant()
    def a_repeated_key_counts_once(self):
        for end in self.ends:
            assert len(end.got(InfoDtmf)) <= sum(other.digits_sent for other in self._other(end))

    @invariant()
    def only_a_troubled_network_drops_a_call(self):
        reasons = {event.reason for end in self.ends for event in end.got(Ended)}
        assert self.troubled or not reasons & {"session_expired", "no_ack", "failed"}
        assert "no_common_codec" not in reasons

    def teardown(self):
        self.fates = []
        self.clock.advance(40)
        for end in self._talking():
            for other in self._other(end):
                if other in self._talking():
                    ours, theirs = (each.got(Connected)[-1].route for each in (end, other))
                    assert ours.codec == theirs.codec
                    assert (ours.keys and ours.keys.ours) == (theirs.keys and theirs.keys.theirs)
        for end in self.ends:
            end.session.hang_up()
        self.clock.advance(200)
        assert all(len(end.got(Ended)) == 1 for end in self.ends)
        assert all(len(outcomes) == 1 for outcomes in self.referrals)
        assert all(agent.idle for agent in self.agents.values())
        assert checks.at_rest(self.clock)


TestCalls = Calls.TestCase
TestCalls.settings = seeded(150, stateful_step_count=30)
