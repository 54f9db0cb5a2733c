import contextlib
from urllib.parse import quote

from hypothesis import example, given
from hypothesis import strategies as st

from tests.fuzz import checks, corpus
from tests.fuzz.seeded import damaged, seeded
from tests.support.sip import Clock, Peer
from trunkline.common.network import Address, bracketed
from trunkline.common.sip_headers import checked
from trunkline.gateway.sip import digest
from trunkline.gateway.sip.profile import Profile
from trunkline.gateway.sip.sessions.offer_answer import Negotiator
from trunkline.gateway.sip.syntax import messages, sdp
from trunkline.gateway.sip.syntax.fields import Party, Uri, Via
from trunkline.gateway.sip.syntax.framing import PING, Framer, FramingError
from trunkline.gateway.trunks.dial_plan import DialPlan, ForbiddenError
from trunkline.gateway.trunks.trunk import Trunk
from trunkline.media.audio.codecs import FORMATS
from trunkline.media.control import SrtpKeys
from trunkline.settings.telephony import TrunkSettings

MARKS = st.sampled_from([*'<>"\\;:@?%,=[]/ \t\r\n\0\x85\u2028', "\r\n", "99999", "%0d%0a"])
PIECES = MARKS | st.text(max_size=3)
HOSTS = st.ip_addresses().map(str) | st.sampled_from(["pbx1", "sip.example.com", "a_b-c.example"])
PORTS = st.integers(1, 65535)
TRANSPORTS = st.sampled_from(["udp", "tcp", "tls"])
INVITE = Peer(Clock()).text("INVITE", body=corpus.PLAIN)


@st.composite
def framed(draw):
    body, end = draw(st.binary(max_size=20) | st.just(PING)), draw(st.sampled_from(["\r\n", "\n"]))
    name = draw(st.sampled_from(["Content-Length: ", "l:", f"content-length :{end} "]))
    return f"INFO sip:a SIP/2.0{end}{name}{len(body)}{end}{end}".encode() + body


def unframed(stream, cuts):
    """The messages, and the code of the error that ended the stream. Keep-alives may merge."""
    framer, found = Framer(), []
    cuts = sorted(cut % (len(stream) + 1) for cut in cuts)
    try:
        for start, end in zip([0, *cuts], [*cuts, len(stream)], strict=True):
            for message in framer.feed(stream[start:end]):
                found += [message] * (message != PING)
    except FramingError as error:
        found.append(error.code)
    return found


CUTS = st.lists(st.integers(0, 2000), max_size=12) | st.just(range(400))


@seeded(100)
@given(st.lists(st.tuples(st.sampled_from([b"", b"\r\n", PING]), framed()), max_size=4), CUTS)
def test_a_stream_gives_back_its_messages_however_it_is_cut(parts, cuts):
    stream = b"".join(gap + message for gap, message in parts)
    assert unframed(stream, cuts) == [message for _, message in parts]


@seeded(150)
@given(damaged(st.lists(framed(), max_size=3).map(b"".join), PIECES.map(str.encode)), CUTS)
def test_a_damaged_stream_is_read_the_same_however_it_is_cut(stream, cuts):
    assert unframed(stream, cuts) == unframed(stream, [])


@seeded(100)
@given(st.text(min_size=1, max_size=12), HOSTS, st.none() | PORTS, TRANSPORTS)
def test_an_address_is_read_as_it_was_built(user, host, port, transport):
    place = bracketed(host) + (f":{port}" if port else "")
    text = f"sip:{quote(user, safe='+*')}@{place};transport={transport}"
    party = Party.parse(f'"a <b>; \\"c" <{text}?subject=x>;tag=1')
    assert (party.uri.user, party.uri.bare, party.tag) == (user, text, "1")
    assert party.uri.target() == (transport, host, port)


@seeded(50)
@given(TRANSPORTS, HOSTS, PORTS)
def test_a_via_is_read_as_it_was_built(transport, host, port):
    via = Via.parse(messages.new_via(transport, Address(host, port)))
    assert via.sent_by == (host, port)
    assert via.parameters["branch"].startswith("z9hG4bK") and "rport" in via.parameters


@seeded(400)
@given(damaged(st.sampled_from(["<sip:a:b@[::1]:5;lr?c=d>", "sip:a@b;tag=1", "<tel:+1>"]), PIECES))
@example("<sip::a?b@host>")
@example("sip:a>b@host")
def test_an_address_is_refused_or_can_be_used_in_a_request(text):
    try:
        uri = Party.parse(text).uri
    except ValueError:
        return
    for again in (Uri.parse(uri.bare), Party.parse(f"<{uri.bare}>").uri):
        assert (again.host, again.port) == (uri.host, uri.port)


@seeded(200)
@given(damaged(st.just("SIP/2.0/UDP [::1]:5060;branch=z9hG4bK1;rport"), PIECES))
def test_a_via_is_refused_or_names_a_place_to_answer(text):
    with contextlib.suppress(ValueError):
        host, port = Via.parse(text).sent_by
        assert host and 0 < port < 65536


@seeded(300)
@given(damaged(st.just(INVITE.encode()), PIECES.map(str.encode) | st.binary(max_size=3)))
def test_a_request_is_refused_or_can_be_answered(data):
    try:
        keys = messages.check(request := messages.parse(data))
    except ValueError:
        return
    response = checks.well_formed(messages.encode(messages.response_to(request, 200)))
    assert messages.check(response) == keys


@seeded(300)
@given(damaged(st.sampled_from([corpus.PLAIN, corpus.SECURE]), PIECES))
def test_a_description_is_refused_or_has_usable_numbers(text):
    with contextlib.suppress(sdp.SdpError):
        for media in sdp.parse(text.encode()):
            assert 0 <= media.port < 65536 and all(0 <= n < 128 for n in media.encodings())


PROFILES = st.builds(
    Profile,
    codecs=st.lists(st.sampled_from(Profile().codecs), min_size=1, unique=True).map(tuple),
    srtp=st.sampled_from([None, True, False]),
)


def negotiator(profile, host, other_host, port):
    made = Negotiator(profile, lambda _: host, other_host)
    made.port = port
    return made


@seeded(200)
@given(PROFILES, PROFILES, st.lists(st.tuples(st.booleans(), st.sampled_from([*sdp.DIRECTIONS]))))
def test_two_negotiators_agree_or_refuse(first, second, changes):
    places = [("192.0.2.1", 4000), ("192.0.2.2", 5000)]
    ends = [
        negotiator(first, "192.0.2.1", "192.0.2.2", 4000),
        negotiator(second, "192.0.2.2", "192.0.2.1", 5000),
    ]
    secure = bool(first.srtp)
    able = set(first.codecs) & set(second.codecs) and second.srtp in (None, secure)
    for turn, direction in [(0, "sendrecv"), *changes[:5]]:
        offer = ends[turn].offer().replace(b"sendrecv", direction.encode())
        try:
            answer, theirs = ends[1 - turn].answer(offer)
        except sdp.SdpError:
            assert not able
            return
        ours = ends[turn].accept(answer)
        assert able and ours.codec == theirs.codec
        assert ours.codec in first.codecs and ours.codec in second.codecs
        assert (ours.sending, ours.receiving) == sdp.DIRECTIONS[direction]
        assert bool(ours.keys) == bool(theirs.keys) == secure
        for one, other, place in (ours, theirs, places[1 - turn]), (theirs, ours, places[turn]):
            assert (one.host, one.port) == place and one.sending == other.receiving
            assert other.audio_types[one.send_type] == one.codec
            assert one.send_key_type in other.key_types
            assert one.key_clock_hz == FORMATS[one.codec].clock_hz
        if keys := ours.keys:
            assert theirs.keys == SrtpKeys(keys.suite, keys.theirs, keys.ours)
            assert keys.ours != keys.theirs


def hostile(*good):
    return damaged(st.sampled_from(good), PIECES | st.just("\r\nX-Added: 1\r\n"))


NUMBERS = hostile("+1 (555) 123-4567", "100", "sip:100@127.0.0.2:5070;transport=udp")
HEADERS = st.dictionaries(hostile("X-Note"), hostile("a note"), max_size=1)
TRUNK = Trunk("pbx", TrunkSettings(host="127.0.0.2:5070", dial=["*"], country="US"))
PLAN = DialPlan({"pbx": TRUNK}, Address("127.0.0.1", 5060))


def assert_only_added(request, headers):
    for name, value in headers.items():
        assert request.headers.getlist(name) == [value.strip()] * bool(value)
        request.headers.remove(name)
    assert checks.well_formed(bytes(request))


@seeded(300)
@given(
    st.tuples(NUMBERS, st.just("1"), st.just({}))
    | st.tuples(st.just("1"), NUMBERS, st.just({}))
    | st.tuples(st.just("1"), st.none(), HEADERS)
)
def test_no_number_or_header_adds_a_header_to_an_invite_or_a_refer(texts):
    (to, caller_id, headers), peer = texts, Peer(Clock())
    peer.confirmed()
    try:
        invitation = PLAN.invitation(to, caller_id=caller_id, headers=checked(headers), named=True)
        target = PLAN.refer_target(to, peer.calls[0])
    except (ValueError, ForbiddenError):
        return
    peer.calls[0].refer(target, headers, 30, lambda outcome: None)
    peer.agent.dial(invitation).start(20000)
    refer, *invites = peer.take()
    assert Party.parse(refer.headers["Refer-To"]).uri.text == target
    for request in (refer, *invites):
        assert_only_added(request, headers)


@seeded(100)
@given(hostile("a note"))
def test_even_an_unchecked_value_stays_on_its_line(value):
    data = bytes(messages.new_request("INFO", "sip:a", {"X-Note": f"<{value}>"}))
    assert checks.header_names(data) == ["X-Note", "Max-Forwards", "User-Agent", "Content-Length"]


@seeded(100)
@given(
    st.text(st.characters(codec="utf-8", min_codepoint=32), min_size=1), st.text(), st.booleans()
)
def test_a_server_knows_the_right_password_whatever_the_name(username, password, newer):
    server, algorithm = digest.DigestServer(lambda: 0), "SHA-256" if newer else "MD5"
    request = messages.parse(INVITE.encode())
    challenge = {"WWW-Authenticate": server.challenge("host", algorithm)}
    client = digest.DigestClient(digest.Credentials(username, password))
    assert client.learn(messages.response_to(request, 401, headers=challenge))
    client.sign(request)
    request = messages.parse(bytes(request))
    assert server.claim(request)["username"] == username
    verdicts = [server.verify(request, "host", p, algorithm) for p in (password + "x", password)]
    assert verdicts == ["wrong", "right"]
