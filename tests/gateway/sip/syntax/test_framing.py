import pytest

from trunkline.common.network import Address
from trunkline.gateway.sip.interfaces import Hop
from trunkline.gateway.sip.syntax.framing import PING, Framer, FramingError


def test_one_read_may_hold_several_messages_and_the_start_of_another(peer):
    one, two, three = (peer.text("INVITE", n, peer.sdp()).encode() for n in (1, 2, 3))
    two = two.replace(b"Content-Length:", b"l :")
    framer = Framer()
    assert list(framer.feed(b"\r\n" + one + two + PING + three[:-9])) == [one, two, PING]
    assert framer.partial and list(framer.feed(three[-9:])) == [three] and not framer.partial


@pytest.mark.parametrize(
    ("head", "code"),
    [
        (b"Content-Length: 999999\r\n\r\n", 513),
        (b"X: " + b"x" * 40_000, 513),
        (b"Content-Length: -1\r\n\r\n", 400),
        (b"Content-Length: 1\r\nl: 2\r\n\r\n", 400),
    ],
    ids=["body", "head", "negative", "two"],
)
def test_a_message_that_cannot_be_framed_is_refused_before_it_is_read(head, code):
    with pytest.raises(FramingError) as raised:
        list(Framer().feed(b"OPTIONS sip:a SIP/2.0\r\n" + head))
    assert raised.value.code == code


def test_over_tcp_bye_goes_to_the_first_of_two_routes_on_the_same_connection(peer):
    peer.hop = Hop("tcp", Address("127.0.0.2", 40001))
    routes = ["<sip:127.0.0.2;transport=tcp;r2=on;lr>", "<sip:10.0.0.1;r2=on;lr>"]
    via = "SIP/2.0/TCP 127.0.0.2;branch=z9hG4bK1\r\nv: SIP/2.0/UDP 10.0.0.2;branch=z9hG4bK2"
    ok = peer.confirmed(
        Via=via, Record_Route="\r\nRecord-Route: ".join(routes), Contact="<sip:10.0.0.2>"
    )
    assert ok.headers.getlist("Record-Route") == routes and len(ok.headers.getlist("Via")) == 2
    peer.calls[0].hang_up()
    (bye,) = peer.take(after_s=10)
    assert (bye.hop, str(bye.uri), bye.headers["Route"]) == (
        peer.hop,
        "sip:10.0.0.2",
        ", ".join(routes),
    )


def test_a_response_whose_connection_has_closed_goes_on_a_new_one(peer):
    peer.hop = Hop("tcp", Address("127.0.0.2", 40001))
    peer.send("INVITE", body=peer.sdp())
    peer.network.closed.add(peer.hop)
    peer.calls[0].refuse(404)
    assert [m.hop for m in peer.take(after_s=10)] == [Hop("tcp", peer.address)]
