import pytest

from trunkline.gateway.sip.profile import Profile

NUMBER = "+15555550123"
PAI = f'"Ada, L." <sip:{NUMBER}@carrier.example;user=phone>'
HIDDEN = '"Anonymous" <sip:anonymous@anonymous.invalid>;tag=theirs'


@pytest.fixture
def call(peer):
    def place(profile=None, **headers):
        peer.agent.admit = lambda *_: Profile(**{"owns": lambda host: True} | (profile or {}))
        peer.send("INVITE", body=peer.sdp(), **headers)
        return peer.calls[-1]

    return place


@pytest.mark.parametrize(
    ("headers", "asserted"),
    [
        ({"P_Asserted_Identity": PAI}, NUMBER),
        ({"P_Asserted_Identity": f"<sip:ada@a.example>, <tel:{NUMBER}>"}, NUMBER),
        ({"P_Asserted_Identity": f"<nonsense>, tel:{NUMBER};verstat=No-TN-Validation"}, NUMBER),
        ({"P_Asserted_Identity": "<tel:+1-555-555-0123>"}, NUMBER),
        ({"P_Asserted_Identity": "<sip:+1(555)555.0123@a.example;user=phone>"}, NUMBER),
        ({"P_Asserted_Identity": "<sip:10.1@a.example>"}, "10.1"),
        ({"P_Asserted_Identity": "<sip:ada@a.example>", "Remote_Party_ID": PAI}, "ada"),
        ({"Remote_Party_ID": f"{PAI};party=calling;privacy=off"}, NUMBER),
        ({"Remote_Party_ID": f"{PAI};party=called"}, None),
        ({"P_Preferred_Identity": PAI}, None),
        ({"P_Asserted_Identity": "<sip:anonymous@a.example>"}, None),
    ],
)
def test_the_asserted_identity_is_read_and_is_what_a_transfer_shows(call, headers, asserted):
    identity = call(**headers).far_end
    assert (identity.asserted and identity.asserted.user) == asserted
    assert identity.shown == (asserted or "100")


@pytest.mark.parametrize(
    ("owned", "setting", "believed"),
    [(True, None, True), (False, None, False), (True, False, False), (False, True, True)],
)
def test_only_a_trusted_peer_is_believed(call, owned, setting, believed):
    profile = {"owns": lambda host: owned, "trust_identity": setting}
    assert bool(call(profile, P_Asserted_Identity=PAI).far_end.asserted) == believed


@pytest.mark.parametrize(
    "wish",
    [
        {"Privacy": "id"},
        {"Privacy": "critical; ID"},
        {"Privacy": "user"},
        {"Privacy": "header"},
        {"Remote_Party_ID": f"{PAI};privacy=full"},
        {"From": HIDDEN},
    ],
)
def test_a_private_callers_number_is_in_nothing_that_is_passed_on(call, wish):
    leaks = {"From": f"{PAI};tag=theirs", "Contact": PAI, "X_Ani": "(555) 555-0123"}
    session = call(P_Asserted_Identity=PAI, Identity="eyJ0", X_Ticket="42", **leaks | wish)
    assert session.far_end.asserted.user == NUMBER
    assert (session.caller.user, session.far_end.shown) == ("anonymous", "")
    assert not any(word in str(session.headers) for word in ("0123", "Ada", "eyJ0"))
    assert session.headers["X-Ticket"] == "42"


@pytest.mark.parametrize("wish", [{"Privacy": "session"}, {"Privacy": "none", "From": HIDDEN}])
def test_other_wishes_hide_nothing(call, wish):
    session = call(P_Asserted_Identity=PAI, **wish)
    assert (session.far_end.shown, session.headers["P-Asserted-Identity"]) == (NUMBER, PAI)
