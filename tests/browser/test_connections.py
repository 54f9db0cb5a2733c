"""How a browser's audio finds the gateway, and what happens when it does not or stops."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.support import coturn, servers
from tests.support.browser import IN_BOTH, button, call, fact, level, replies
from tests.support.namespace import LAN

RELAYED = f"""
[webrtc]
ice_servers = ["{coturn.URL}"]
relay_only = true
turn_secret_env = "TURN_SECRET"
"""
KEEP_OFFER = """
const send = fetch;
window.fetch = (url, options) => {
  if (String(url).endsWith("/offer")) window.offer = options.body;
  return send(url, options);
};
const describe = RTCPeerConnection.prototype.setLocalDescription;
RTCPeerConnection.prototype.setLocalDescription = function () {
  window.gathering = true;
  return describe.call(this);
};
"""


@pytest.fixture(scope="module")
def relayed(serve):
    with serve(RELAYED, env={"TURN_SECRET": "sesame"}) as gateway:
        yield gateway


def ending_within_10_s(gateway):
    """By the gateway's own clock, so that a slow test run does not count against it."""
    gone_at = datetime.now(UTC)
    record = gateway.finished_call()
    assert datetime.fromisoformat(record["ended_at"]) - gone_at < timedelta(seconds=10)
    servers.eventually(lambda: gateway.request("GET", "/v1/workers")["workers"][0]["load"] == 0)
    return record["end_reason"]


@IN_BOTH
def test_a_closed_tab_frees_its_call_within_10_s(gateway, page):
    call(page, gateway.http)
    page.close()
    assert ending_within_10_s(gateway) in ("caller_hangup", "connection_lost")


def test_a_killed_browser_frees_its_call_within_10_s(gateway, launch):
    with launch() as chromium, chromium.page() as page:
        call(page, gateway.http)
        chromium.kill()
        assert ending_within_10_s(gateway) == "connection_lost"


def test_an_offer_with_only_local_names_connects(gateway, page):
    hidden = []

    def hide(route):
        offer, name = route.request.post_data_json, "1f4712db-ea17-4bcf-a596-105139dfd8bf.local"
        sdp, count = re.subn(r"(a=candidate:(?:\S+ ){4})\S+", rf"\g<1>{name}", offer["sdp"])
        hidden.append(count)
        route.continue_(post_data=offer | {"sdp": sdp.replace(LAN, "0.0.0.0")})

    page.route("**/offer", hide)
    call(page, gateway.http)
    expect(replies(page).first).to_be_visible()
    assert hidden[0] > 0


@IN_BOTH
def test_a_call_passes_through_a_relay(relayed, network, page, tmp_path):
    page.add_init_script(KEEP_OFFER)
    with coturn.coturn(tmp_path, network, "sesame") as log:
        call(page, relayed.http)
        expect(replies(page).first).to_be_visible()
        servers.eventually(lambda: level(page, "Agent") > 0.3)
        button(page, "Hang up").click()
        assert relayed.finished_call()["ice"] == "relay"
        servers.eventually(lambda: coturn.packets_each_way(log) > 50)  # a second of audio
    assert set(re.findall(r" typ (\w+)", page.evaluate("offer"))) == {"relay"}


def test_a_failure_of_ice_is_explained_in_the_page_the_console_and_the_log(relayed, page):
    """The page's clock jumps only while no request is under way, or that would time out."""
    page.clock.install()
    page.add_init_script(KEEP_OFFER)
    page.goto(relayed.http)  # whose relay is not running
    button(page, "Call").click()
    servers.eventually(lambda: page.evaluate("window.gathering"))
    with page.expect_response("**/offer"):
        servers.eventually(lambda: page.evaluate("window.offer") or page.clock.fast_forward(5000))
    record = relayed.finished_call()
    assert record["end_reason"] == "ice_failed"
    page.clock.fast_forward(15_000)
    expect(page.get_by_role("alert")).to_contain_text("ICE failed")
    page.goto(f"{relayed.http}/#/calls/{record['id']}")
    expect(fact(page, "Ending")).to_contain_text(f"no UDP got through to {LAN}:")
    expect(fact(page, "Ending")).to_contain_text(f"the TURN server {LAN}")
    assert "set webrtc.advertise" in relayed.log.read_text()
