from datetime import datetime

import pytest

from tests.support import servers, sipp

pytestmark = pytest.mark.heavy

CALLS = 300
MANY = ["-m", CALLS, "-l", CALLS, "-r", 50]


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    """One of its own, because calls that lose their last messages stay up for a while."""
    with servers.gateway(tmp_path_factory.mktemp("load"), "--config", servers.LOADTEST) as running:
        yield running


def calls_to(gateway, number):
    return [call for call in gateway.calls() if call["to"].startswith(f"sip:{number}@")]


@pytest.mark.parametrize(("transport", "mode"), [("udp", "u1"), ("tcp", "t1")])
def test_300_calls_are_up_at_once_and_none_fails(gateway, tmp_path, transport, mode):
    options = ["-t", mode, "-s", transport, "-set", "together", CALLS, "-d", 2000, "-rtp_echo"]
    with sipp.caller(tmp_path, gateway, "caller_hangs_up", *MANY, *options) as phones:
        assert phones.totals() == (CALLS, 0)
    servers.eventually(lambda: all(map(servers.ended, calls_to(gateway, transport))), 120)
    calls = calls_to(gateway, transport)
    assert [call["end_reason"] for call in calls] == ["caller_hangup"] * CALLS
    last_answer = max(datetime.fromisoformat(call["answered_at"]) for call in calls)
    first_end = min(datetime.fromisoformat(call["ended_at"]) for call in calls)
    assert last_answer < first_end
    assert {step["peer"][:3] for call in calls for step in call["sip"]} == {transport}
    echoed = [call for call in calls if call["media"].get("rtp_received")]
    assert len(echoed) > CALLS / 2  # on a busy machine the last may end before their first echo


def test_at_a_tenth_of_signalling_lost_no_more_calls_fail_than_at_sipps_own_server(
    gateway, tmp_path
):
    """The counts need no margin for chance.

    SIPp gives up on an INVITE after 6 tries and on a BYE after 8. At a server that answers every
    repeat, that takes 0.1^6 + 0.19^8 of the calls: one in 1200 runs has a failure at all, and
    SIPp's own server, which fails about one call in 150, most often has one to match it.
    """
    lossy = [*MANY, "-s", "lossy", "-d", 1000, "-lost", 10]
    with (
        sipp.callee(tmp_path, "uas", "-m", 10 * CALLS) as server,
        sipp.caller(tmp_path, server, "uac", *lossy) as to_sipp,
        sipp.caller(tmp_path, gateway, "uac", *lossy) as to_gateway,
    ):
        ours, theirs = to_gateway.totals(), to_sipp.totals()
    print(f"Calls that succeeded and failed: {ours} here, {theirs} at SIPp's server")
    assert sum(ours) == sum(theirs) == CALLS
    assert theirs[1] < CALLS / 10, "SIPp's server is no measure"
    assert ours[1] <= theirs[1]
    calls = calls_to(gateway, "lossy")
    assert ours[0] <= len(calls) <= CALLS  # no repeated INVITE became a second call
    assert sum(any(step["repeats"] for step in call["sip"]) for call in calls) > CALLS / 10
