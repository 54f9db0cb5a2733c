import phonenumbers
import pytest

from trunkline.common.errors import TrunklineError
from trunkline.common.network import Address
from trunkline.gateway.sip.profile import Profile
from trunkline.gateway.trunks.dial_plan import BadAddressError, DialPlan, ForbiddenError, plan_for
from trunkline.settings.loading import load_settings

PUBLIC = Address("0.0.0.0", 5060)


@pytest.fixture
def plan(trunks):
    carrier = {
        "host": "carrier.example",
        "transport": "tls",
        "dial": ["+1555*"],
        "country": "us",
        "caller_id": "(555) 555-0199",
    }
    pbx = {"host": "pbx.example:5080", "proxy": "sbc.example", "dial": ["2??", "[*]9#"]}
    return DialPlan(trunks(carrier=carrier, pbx=pbx, closed={"host": "closed.example"}), PUBLIC)


@pytest.mark.parametrize(
    "to",
    [
        "+1 (555) 555-0100",
        "555.555.0100",
        "tel:+15555550100",
        "sip:%2B15555550100@Carrier.example;user=phone",
    ],
)
def test_a_number_is_dialled_in_one_form_however_it_is_given(plan, to):
    invitation = plan.invitation(to)
    assert invitation.uri == "sip:+15555550100@carrier.example;transport=tls"
    assert invitation.caller == "sip:+15555550199@carrier.example"


def test_a_number_is_not_parsed_for_every_trunk_that_may_dial_it(trunks, monkeypatch):
    parses, parse = [], phonenumbers.parse
    monkeypatch.setattr(phonenumbers, "parse", lambda *given: parses.append(1) or parse(*given))
    tables = {f"t{n}": {"host": "a.example", "country": "US"} for n in range(100)}
    invitation = DialPlan(trunks(**tables), PUBLIC).invitation("5555550100", named=True)
    assert invitation.profile.trunk == "t0" and len(parses) == 2


def test_each_trunk_dials_only_what_its_patterns_allow(plan):
    invitation = plan.invitation("*9#")
    assert (invitation.uri, invitation.target.host) == ("sip:*9%23@pbx.example:5080", "sbc.example")
    forbidden = [
        "+19005550100",
        "011 44 20 7946 0000",
        "2000",
        "sip:1@closed.example",
        "sip:200@elsewhere.example",
        "sip:200@127.0.0.1",
        "sips:200@pbx.example",
    ]
    for to in forbidden:
        with pytest.raises(ForbiddenError):
            plan.invitation(to)
    with pytest.raises(ForbiddenError, match=r"trunks\.carrier\.dial"):
        plan.invitation("200", trunk="carrier")
    assert plan.invitation("sip:1@closed.example", named=True).profile.trunk == "closed"


@pytest.mark.parametrize(
    "to",
    [
        "",
        "200\r\nX-A: b",
        "sip:200@pbx.example?Route=x",
        "sip:2%0d%0a@pbx.example",
        "200@x",
        "<sip:a@b>",
        "sip:a@b:99999",
    ],
)
def test_anything_but_a_number_or_a_plain_address_is_refused(plan, to):
    with pytest.raises(BadAddressError):
        plan.invitation(to)
    with pytest.raises(BadAddressError):
        plan.invitation("200", caller_id=to or "sip:a@b")


def test_a_trunk_that_is_full_or_down_is_passed_over(trunks):
    made = trunks(**{name: {"host": name, "dial": ["*"], "max_calls": 1} for name in "abc"})
    plan = DialPlan(made, PUBLIC)
    assert plan.invitation("1").profile.trunk == "a"
    made["a"].calls, made["b"].reachable = 1, False
    assert plan.invitation("1").profile.trunk == "c"


def test_a_refer_is_held_to_the_limits_of_the_callers_trunk(plan, peer):
    peer.agent.admit = lambda request, hop: Profile("carrier")
    peer.confirmed()
    assert plan.refer_target("555-555-0100", peer.calls[0]) == "sip:+15555550100@carrier.example"
    with pytest.raises(ForbiddenError):
        plan.refer_target("+19005550100", peer.calls[0])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "[agents.a]\ntransfers = {x = 'the front desk'}",
            "transfers.x: 'the front desk' is neither",
        ),
        ("[agents.a.transfers.x]\nto = '200'\nwarm = true", "no trunk has a host"),
        ("[agents.a.transfers.x]\nto = '200'\ntrunk = 'pbx'", "there is no trunk 'pbx'"),
        ("[agents.a.transfers.x]\nto = '200'\nheaders = {Via = 'x'}", "'Via' is not User-to-User"),
        ('[agents.a.transfers.x]\nto = "200"\nheaders = {X-A = "a\\r\\nB: c"}', "one line of text"),
        ("[agents.a.intents.b]\nexamples = ['x']\ntransfer = 'x'", "needs 'x' in transfers"),
        ("[trunks.t]\nhost = 'h'\nusername = 'u'\npassword_env = 'UNSET'", "UNSET is not set"),
        ("[trunks.t]\nhost = 'h'\nusername = 'u'", "go together"),
        ("[trunks.t]\nhost = 'h'\npassword = 'p'", "Did you mean 'password_env'"),
        ("[trunks.t]\nhost = 'h'\nregistr = true", "Did you mean 'register'"),
        ("[trunks.t]\nhost = 'sip:h'", "is not HOST or HOST:PORT"),
        ("[trunks.t]\nhost = 'h'\ncountry = 'UK'", "such as US or GB"),
        ("[trunks.t]\nhost = 'h'\ndial = '+1*'", r'must be a list, such as \["\+1\*"\]'),
        ("[trunks.t]\nallow = ['carrier.example']", "such as 192.0.2.7"),
        ("[trunks.t]\nmax_calls = 1", "needs a host, an allow list or challenge"),
        ("[sip]\nadvertise = 'example.com'", "is not an IP address"),
    ],
)
def test_a_mistake_in_the_config_is_named_at_the_start(tmp_path, text, message):
    (path := tmp_path / "app.toml").write_text(text)
    with pytest.raises(TrunklineError, match=message):
        plan_for(load_settings(path, environ={}), PUBLIC)


@pytest.mark.parametrize(
    "to", ["sip:+1-900-555-0100@pbx", "sip:+1.9005550100@pbx", "+1-900-555-0100#"]
)
def test_separators_get_no_number_past_a_pattern(trunks, to):
    with pytest.raises(ForbiddenError):
        DialPlan(trunks(pbx={"host": "pbx", "dial": ["+1[!9]*"]}), PUBLIC).invitation(to)
