"""What a visitor to a site sees when a call goes wrong, or is given up."""

import contextlib
import signal
from pathlib import Path

import psutil
import pytest
from playwright.sync_api import expect

from tests.support import servers
from tests.support.browser import IN_BOTH, button, call, fetch, replies, site

CONFIG = f"""
[agents.bank]
python = "{Path(__file__).with_name("pin_agent.py")}:agent"
silence_s = 0

[agents.ringing]
greeting = "Hello {{{{name}}}}."
variables.name = "there"
lookup.timeout_s = 10
"""
# Keeps the page's microphones and connections, and holds a call at `window.stage` until `go()`.
WATCH = """
window.tracks = [];
const hold = (name) => window.stage !== name ? null : new Promise((done) => {
  window.go = () => { window.stage = null; done(); };
});
const around = (owner, name, wrap) => {
  const real = owner[name];
  owner[name] = function (...given) { return wrap(() => real.apply(this, given), given, this); };
};
around(MediaDevices.prototype, "getUserMedia", async (real) => {
  const stream = await real();
  tracks.push(...stream.getTracks());
  return await hold("microphone"), stream;
});
around(RTCPeerConnection.prototype, "setLocalDescription", async (real, _, peer) => {
  await real();
  window.peer = peer;
  await hold("gathering");
});
around(RTCPeerConnection.prototype, "setRemoteDescription", async (real) => {
  return await hold("ice"), real();
});
around(window, "fetch", async (real, [url, options]) => {
  const route = String(url).split("/").pop();
  if (window.stage === route) delete options.signal; // it is on the wire, beyond recall
  await hold(route);
  const response = await real();
  if (route === "offer") window.offered = response.status;
  return await hold(`${route} answered`), response;
});
"""


@pytest.fixture(scope="module")
def shared_gateway(serve, network):
    with network.listen() as silent:
        lookup = f'lookup.url = "http://127.0.0.1:{silent.getsockname()[1]}"'
        with serve(CONFIG + lookup) as gateway:
            yield gateway


@pytest.fixture
def visit(gateway, network, page):
    """Opens another site's page, which embeds the phone with these attributes."""

    def visit(attributes, back_end=None):
        tag = f'<script src="{gateway.http}/softphone.js" {attributes}></script>'
        page.goto(sites.enter_context(site(network, f"<script>{WATCH}</script>{tag}", back_end)))

    with contextlib.ExitStack() as sites:
        yield visit


def token(gateway, agent="loadtest", ttl_s=600):
    return gateway.request("POST", "/v1/webrtc/tokens", {"agent": agent, "ttl_s": ttl_s})["token"]


def until(page, condition):
    servers.eventually(lambda: page.evaluate(f"Boolean({condition})"), 60)


def is_free(gateway):
    live = gateway.request("GET", "/v1/calls?state=live")["calls"]
    return not live and gateway.request("GET", "/v1/workers")["workers"][0]["load"] == 0


def told(page, words):
    """The alert's own words, without the details that are folded away."""
    expect(page.get_by_role("alert")).to_contain_text(words)
    shown = page.get_by_role("alert").inner_text()
    assert not any(word in shown for word in ("gateway", "token", "ICE", "Error", "_")), shown


def outwait(page):
    servers.eventually(lambda: page.clock.fast_forward(5000) or page.get_by_role("alert").count())


@contextlib.contextmanager
def frozen(gateway):
    children = psutil.Process().children()
    [process] = [child for child in children if str(gateway.data) in child.cmdline()]
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


@IN_BOTH
def test_a_double_click_a_double_tap_or_a_held_key_acts_once(gateway, page, visit):
    def double_click(name):
        page.clock.pause_at(page.evaluate("Date.now() / 1000") + 60)  # however busy the machine is
        button(page, name).dblclick()
        page.clock.resume()

    def double_tap(name):  # which a browser may count as two first clicks
        button(page, name).evaluate("button => (button.click(), button.click())")

    def hold_enter(name):
        button(page, name).focus()
        page.keyboard.down("Enter")
        expect(page.locator(".call")).to_be_enabled()
        page.keyboard.down("Enter")
        page.keyboard.up("Enter")

    page.clock.install()
    visit(f'data-token="{token(gateway)}"')
    for calls, press in enumerate((double_click, double_tap, hold_enter), 1):
        expect(button(page, "Call")).to_be_enabled()
        press("Call")
        expect(page.get_by_role("status")).to_have_text("Connected")
        expect(button(page, "Hang up")).to_be_enabled()
        press("Hang up")
        assert gateway.finished_call()["end_reason"] == "caller_hangup"
        assert page.get_by_role("status").inner_text() == "Call ended", press
        assert page.evaluate("tracks.length") == calls


@IN_BOTH
def test_a_lost_microphone_is_reported_and_the_call_goes_on_with_another(
    gateway, browser, page, visit
):
    def packets():
        sent = "[...stats.values()].find((each) => each.type === 'outbound-rtp').packetsSent"
        return page.evaluate(f"peer.getStats().then((stats) => {sent})")

    visit(f'data-token="{token(gateway)}"')
    call(page)
    with browser.without_microphone(page):
        told(page, "The microphone has stopped")
        before = packets()
        servers.eventually(lambda: packets() > before + 25)  # or the gateway would hang up
        button(page, "5").click()
        gateway.call_when(lambda record: record["dtmf"] == "5")
    button(page, "Reconnect").click()
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(button(page, "Reconnect")).to_have_count(0)
    expect(replies(page).nth(replies(page).count() + 1)).to_be_visible()


@pytest.mark.parametrize(
    ("attributes", "script"),
    [
        ('data-token-url="/token"', ""),
        ("", "addEventListener('token-expired', (e) => e.detail.renew(Promise.resolve(fresh)))"),
        ("", "document.querySelector('[data-token]').dataset.token = fresh"),
    ],
    ids=["back end", "event", "attribute"],
)
def test_the_page_replaces_an_expired_token(gateway, page, visit, attributes, script):
    stale, fresh = token(gateway, ttl_s=1), token(gateway)
    visit(f'data-token="{stale}" {attributes}', lambda: fresh)
    config, headers = f"{gateway.http}/v1/webrtc/config", {"Authorization": f"Bearer {stale}"}
    servers.eventually(lambda: fetch(page, config, headers=headers) == 401)
    if script:
        button(page, "Call").click()
        told(page, "Reload it, and call again")
        page.evaluate(f"(fresh) => {{ {script} }}", fresh)
    button(page, "Call").click()
    expect(page.get_by_role("status")).to_have_text("Connected")


def test_a_token_that_expires_while_the_call_connects_is_replaced(gateway, page, visit):
    issued = []

    def back_end():
        issued.append(token(gateway, ttl_s=600 if issued else 4))
        return issued[-1]

    visit('data-token-url="/token"', back_end)
    page.evaluate("stage = 'gathering'")
    button(page, "Call").click()
    until(page, "window.go")
    headers = {"Authorization": f"Bearer {issued[0]}"}
    config = f"{gateway.http}/v1/webrtc/config"
    servers.eventually(lambda: fetch(page, config, headers=headers) == 401)
    page.evaluate("go()")
    expect(page.get_by_role("status")).to_have_text("Connected")


@IN_BOTH
@pytest.mark.parametrize("stage", ["config", "offer"])
def test_a_gateway_that_hangs_is_given_up_on_and_keeps_no_line(gateway, page, visit, stage):
    page.clock.install()
    visit(f'data-token="{token(gateway)}"')
    page.evaluate(f"stage = '{stage}'")
    button(page, "Call").click()
    until(page, "window.go")
    with frozen(gateway):
        page.evaluate("go()")
        outwait(page)
    told(page, "does not answer. Please try again")
    if stage == "offer":
        until(page, "window.offered")
    servers.eventually(lambda: is_free(gateway))
    assert all(record["end_reason"] != "ice_failed" for record in gateway.calls())


def test_a_gateway_that_hangs_in_mid_call_is_reported_until_it_is_back(gateway, page, visit):
    page.clock.install()
    visit(f'data-token="{token(gateway)}"')
    call(page)
    expect(replies(page).first).to_be_visible()
    with frozen(gateway):
        servers.eventually(lambda: page.clock.run_for(4000) or page.get_by_role("alert").count())
        told(page, "has stopped answering")
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(page.get_by_role("status")).to_have_text("Connected")


@pytest.mark.parametrize(
    ("agent", "held", "words"),
    [
        ("loadtest", "window.go", "could not set up the call"),
        ("ringing", "window.peer?.connectionState === 'connected'", "does not answer"),
    ],
    ids=["the site's back end", "the agent"],
)
def test_every_other_wait_has_a_limit(gateway, page, visit, agent, held, words):
    page.clock.install()
    visit('data-token-url="/token"', lambda: token(gateway, agent))
    page.evaluate("stage = 'token'" if agent == "loadtest" else "")
    button(page, "Call").click()
    until(page, held)
    page.clock.fast_forward(60_000)
    told(page, words)


@IN_BOTH
def test_a_call_is_cancelled_at_any_stage_and_frees_its_line_and_token(gateway, page, visit):
    only = token(gateway)
    visit('data-token-url="/token"', lambda: only)
    early = ("microphone", "token", "config", "gathering", "offer")
    for stage in (*early, "offer answered", "ice"):
        before = len(gateway.calls())
        page.evaluate("(name) => { stage = name; window.go = window.offered = null }", stage)
        button(page, "Call").click()
        until(page, "go")
        button(page, "Hang up").click()
        assert page.get_by_role("status").inner_text() == "Call cancelled", stage
        if stage == "offer":  # which its hang-up overtakes
            until(page, "peer.signalingState === 'closed'")
        if stage not in early:
            assert gateway.finished_call()["end_reason"] == "cancelled", stage
        page.evaluate("go()")
        until(page, "tracks.every((track) => track.readyState === 'ended')")
        if stage == "offer":
            until(page, "offered")
        servers.eventually(lambda: is_free(gateway))
        made = gateway.calls()[: len(gateway.calls()) - before]
        assert {record["end_reason"] for record in made} <= {"cancelled"}, stage
        assert page.get_by_role("alert").count() == 0, stage
    call(page)


@IN_BOTH
@pytest.mark.parametrize("leaves", [False, True], ids=["hang up", "leave the page"])
def test_a_call_that_is_given_up_while_it_rings_is_cancelled(gateway, page, visit, leaves):
    visit(f'data-token="{token(gateway, "ringing")}"')
    button(page, "Call").click()
    until(page, "window.peer?.connectionState === 'connected'")
    page.goto("about:blank") if leaves else button(page, "Hang up").click()
    assert gateway.finished_call()["end_reason"] == "cancelled"


@IN_BOTH
def test_pressed_keys_show_but_never_those_of_a_secure_entry(gateway, page, visit):
    visit(f'data-token="{token(gateway, "bank")}"')
    call(page)
    button(page, "Mute").click()
    digits, transcript = page.get_by_role("log"), page.get_by_role("list", name="Transcript")
    page.locator("section").evaluate("""(phone) => {
      window.seen = "";
      const note = () => (seen += phone.querySelector(".digits").textContent);
      new MutationObserver(note).observe(phone, { subtree: true, childList: true });
    }""")
    page.keyboard.type("12#")
    expect(digits).to_have_text("12#")
    expect(transcript).to_contain_text("Your PIN?")
    page.keyboard.type("9753#")
    expect(transcript).to_contain_text("That is right.")
    page.keyboard.type("0#")
    expect(digits).to_contain_text("0#")
    assert set(page.evaluate("seen")) == set("120#")


def test_each_refusal_says_what_to_do_and_keeps_its_cause_for_the_sites_owner(gateway, page, visit):
    visit(f'data-token="{token(gateway)}"')
    for status, words in (
        (403, "tell the site's owner"),
        (409, "End that one"),
        (502, "try again in a few minutes"),
        (503, "try again in a few minutes"),
    ):
        cause = {"status": status, "json": {"detail": f"<b>The gateway's {status}"}}
        page.route("**/config", lambda route, _, cause=cause: route.fulfill(**cause))
        button(page, "Call").click()
        expect(page.locator("details")).to_contain_text(cause["json"]["detail"])
        told(page, words)
    page.route("**/config", lambda route: route.abort())
    button(page, "Call").click()
    told(page, "Check your connection")
    page.route("**/softphone-connection.js", lambda route: route.abort())
    page.reload()
    told(page, "reload the page")


@IN_BOTH
def test_the_phone_fits_360_px_with_a_long_number_and_a_message(gateway, browser, page, visit):
    page.set_viewport_size({"width": 360, "height": 740})
    visit(f'data-token="{token(gateway)}"')
    call(page)
    page.get_by_role("log").evaluate("(digits) => (digits.textContent = '1234567890'.repeat(5))")
    with browser.without_microphone(page):
        expect(button(page, "Reconnect")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.locator("section").evaluate("(phone) => phone.scrollWidth <= phone.clientWidth")
