"""Other sites' pages get nothing from a gateway on loopback, and callers' text stays text."""

import pytest
from playwright.sync_api import expect

from tests.browser.markup_agent import MARKUP
from tests.support.browser import POST, button, call, card, fetch, link, site

# A browser sends this without asking the gateway first.
DIAL = """(action) => document.body.appendChild(
  Object.assign(document.createElement("form"), { method: "post", action })).submit()"""
PLAYS = """(url) => new Promise((done) => Object.assign(new Audio(url), {
  onloadedmetadata: () => done(true), onerror: () => done(false) }))"""


@pytest.fixture(scope="module")
def recording(shared_gateway, chromium):
    """The path of one that the gateway's own page can play."""
    with chromium.page() as page:
        call(page, shared_gateway.http)
        expect(page.locator("li.agent").first).to_be_visible()
        button(page, "Hang up").click()
        path = f"/v1/calls/{shared_gateway.finished_call()['id']}/recording"
        page.goto(f"{shared_gateway.http}/healthz")
        assert page.evaluate(PLAYS, path)
    return path


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"], ids=["other site", "other port"])
def test_a_page_of_another_origin_neither_calls_nor_reads(gateway, network, recording, page, host):
    newest, calls = gateway.calls()[0]["id"], f"{gateway.http}/v1/calls"
    tag = f'<script src="{gateway.http}/softphone.js" data-token="x"></script>'
    with site(network, tag) as url:
        page.goto(url.replace("localhost", host))
    button(page, "Call").click()
    expect(page.get_by_role("alert")).to_contain_text("needs a token")
    offer = '{"type": "offer", "sdp": ""}'
    assert fetch(page, f"{gateway.http}/v1/webrtc/offer", **POST, body=offer) == 403
    assert fetch(page, calls) is None
    assert not page.evaluate(PLAYS, gateway.http + recording)
    with page.expect_response(lambda r: r.url == calls and r.request.method == "POST") as dialled:
        page.evaluate(DIAL, calls)
    assert dialled.value.status == 403
    page.wait_for_url(calls)  # Chromium may never close a tab that is between two pages
    assert gateway.calls()[0]["id"] == newest


def test_a_page_under_another_host_name_neither_calls_nor_reads(gateway, recording, page):
    page.goto(gateway.http.replace("127.0.0.1", "rebound.test") + "/#/calls")
    expect(page.get_by_role("alert")).to_contain_text("needs a token")
    for path in ("/v1/calls", "/v1/webrtc/offer", "/v1/webrtc/tokens"):
        assert fetch(page, path, **POST, body="{}") == 403
    for path in ("/v1/calls", recording):
        assert fetch(page, path) == 403


def test_markup_in_names_transcripts_and_tool_results_is_shown_as_text(gateway, page):
    def shown(place):
        expect(place).to_contain_text(MARKUP)
        expect(page.locator("img[src=x]")).to_have_count(0)

    token = gateway.request("POST", "/v1/webrtc/tokens", {"from": MARKUP, "agent": "markup"})[
        "token"
    ]
    page.goto(gateway.http)
    page.locator("trunkline-phone").evaluate("(p, token) => void (p.getToken = () => token)", token)
    page.get_by_role("combobox", name="Agent").select_option("markup")
    call(page)
    shown(page.get_by_role("list", name="Transcript"))
    link(page, "Live").click()
    button(page, "Hang up").click()
    shown(page.get_by_role("dialog"))
    button(page.get_by_role("dialog"), "Hang up").click()
    link(page, "Calls").click()
    link(page, MARKUP).first.click()  # a rerun finds two
    shown(page.locator(".title"))
    shown(page.locator(".tool pre").nth(1))
    shown(page.locator(".transcript .agent:has(.tool) p").first)
    shown(card(page, "Delay before each reply"))
