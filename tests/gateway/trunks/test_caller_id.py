"""What a trunk's INVITE says of who is calling."""

import pytest

from trunkline.common.network import Address
from trunkline.gateway.trunks.dial_plan import DialPlan
from trunkline.settings.telephony import TrunkSettings

NUMBER, ACCOUNT = "<sip:+15555550199@127.0.0.2>", "<sip:acme@127.0.0.2>"
NAMES = ("From", "P-Asserted-Identity", "P-Preferred-Identity")


@pytest.fixture
def invite(peer, trunks):
    def send(order=None, **keys):
        keys = {"host": "127.0.0.2:5070", "dial": ["*"], "caller_id": "+15555550199"} | keys
        plan = DialPlan(trunks(carrier=keys), Address("0.0.0.0", 5060))
        peer.calls.append(call := peer.agent.dial(plan.invitation("+15555550100", **order or {})))
        call.start(20000)
        return peer.take()[0]

    return send


def identities(request):
    return [(request.headers.get(name) or "").partition(";tag")[0] for name in NAMES]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, [NUMBER, "", ""]),
        ({"identity": "pai"}, [NUMBER, NUMBER, ""]),
        ({"from_user": "acme"}, [ACCOUNT, NUMBER, ""]),
        ({"from_user": "acme", "identity": "PPI"}, [ACCOUNT, "", NUMBER]),
        ({"from_user": "acme", "identity": "from"}, [f'"+15555550199" {ACCOUNT}', "", ""]),
        ({"from_user": "acme", "caller_id": None}, [ACCOUNT, "", ""]),
    ],
)
def test_the_caller_id_is_in_the_header_that_the_trunk_names(peer, invite, keys, expected):
    assert identities(invite(**keys)) == expected
    assert f"<{peer.calls[0].caller}>" == (ACCOUNT if "caller_id" in keys else NUMBER)


@pytest.mark.parametrize("text", ["+1 (555) 555-0199", " +1.555.555.0199", "tel:+15555550199"])
def test_a_caller_id_may_be_written_as_people_write_numbers(invite, text):
    assert identities(invite(caller_id=text))[0] == NUMBER


def test_user_phone_marks_numbers_and_not_names(invite):
    request = invite({"caller_id": "555 555 0123"}, from_user="acme", user_phone=True, country="US")
    assert request.uri == "sip:+15555550100@127.0.0.2:5070;user=phone"
    assert request.headers["To"] == f"<{request.uri}>"
    assert identities(request) == [ACCOUNT, "<sip:+15555550123@127.0.0.2;user=phone>", ""]


def test_a_call_cannot_replace_or_read_the_trunks_headers(peer, invite):
    request = invite({"headers": {"x-account": "other", "X-Id": "7"}}, headers={"X-Account": "a"})
    assert (request.headers.getlist("X-Account"), request.headers["X-Id"]) == (["a"], "7")
    assert "a" not in peer.calls[0].headers.values()


@pytest.mark.parametrize(("host", "sent"), [("127.0.0.2", "a"), ("127.0.0.9", None)])
def test_a_re_invite_has_them_only_if_it_goes_to_the_trunk(peer, invite, host, sent):
    timer = {"Session_Expires": "90;refresher=uac", "Contact": f"<sip:1@{host}:5070>"}
    peer.reply(invite(headers={"X-Account": "a"}), 200, peer.sdp(), **timer)
    refresh = peer.take(after_s=45)[0]
    assert (refresh.method, refresh.headers.get("X-Account")) == ("INVITE", sent)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"headers": {"Route": "<sip:a.example>"}}, "is not Privacy"),
        ({"headers": {"X-A": "1\r\nVia: x"}}, "one line"),
        ({"headers": {"p-asserted-identity": "<tel:1>"}, "identity": "pai"}, "cannot have"),
        ({"from_user": "acme@carrier.example"}, "before the @"),
        ({"caller_id": "Acme <+15555550199>"}, "the number alone"),
        ({"identity": "rpid"}, "'from', 'pai' or 'ppi'"),
    ],
)
def test_a_mistake_is_named(keys, words):
    with pytest.raises(ValueError, match=words):
        TrunkSettings(host="a.example", **keys)
