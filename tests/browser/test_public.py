"""A gateway that other machines can reach: its token, its address, and sites that embed it."""

import re

import pytest
from playwright.sync_api import expect

from tests.support import servers
from tests.support.browser import IN_BOTH, POST, button, call, fetch, link, replies, site
from tests.support.namespace import LAN

TOKEN = "the-operators-own-token"
CONFIG = f"""
[agents.sales]
greeting = "This is sales."

[webrtc]
advertise = "{LAN}"
ice_servers = ["stun:{LAN}"]  # nothing answers there, which must not stop a call

[media]
first_port = 31000
last_port = 31019
"""


@pytest.fixture(scope="module")
def public(serve):
    with serve(CONFIG, token=TOKEN, http="0.0.0.0:0") as gateway:
        yield gateway


def call_token(gateway, **order):
    return gateway.request("POST", "/v1/webrtc/tokens", {"agent": "sales", **order})["token"]


def sign_in(page, token):
    expect(page.get_by_label("Token")).to_be_focused()
    page.keyboard.insert_text(token)
    page.keyboard.press("Enter")


def test_a_gateway_that_others_can_reach_does_not_start_without_a_token(network, tmp_path):
    command = [*network.enter, *servers.TRUNKLINE, "serve", "--config", servers.LOADTEST]
    command += ["--http", f"{LAN}:0", "--sip", "127.0.0.1:0"]
    with servers.process(command, log := tmp_path / "serve.log", cwd=tmp_path) as child:
        assert child.wait(120) != 0
    assert "a token is needed" in log.read_text()


@pytest.mark.parametrize("host", ["127.0.0.1", LAN])
def test_without_the_token_its_own_page_neither_calls_nor_reads(public, page, host):
    page.goto(public.http.replace("127.0.0.1", host))
    expect(page.get_by_label("Token")).to_be_visible()
    for path in ("calls", "workers", "trunks", "agents", "webrtc/config"):
        assert fetch(page, f"/v1/{path}") == 401
    for path in ("calls", "webrtc/offer", "webrtc/tokens"):
        assert fetch(page, f"/v1/{path}", **POST, body="{}") == 401


@IN_BOTH
def test_an_operator_signs_in_calls_the_advertised_address_and_signs_out(public, page):
    page.goto(public.http)
    sign_in(page, "a-guess")
    expect(page.get_by_role("alert")).to_have_text("That is not this gateway's token.")
    sign_in(page, TOKEN)
    places = set(re.findall(r"(\S+) (\d+) typ ", call(page).json()["sdp"]))
    assert [(host, 31000 <= int(port) <= 31019) for host, port in places] == [(LAN, True)]
    link(page, "Live").click()
    expect(link(page, "browser")).to_be_visible()
    button(page, "Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()


def test_a_page_without_https_says_that_it_needs_it(public, page):
    page.goto(public.http.replace("127.0.0.1", LAN))
    sign_in(page, TOKEN)
    expect(page.get_by_role("alert")).to_contain_text("only over HTTPS")
    button(page, "Call").click()
    expect(page.get_by_role("status")).to_have_text("Call failed")
    expect(page.get_by_role("alert")).to_contain_text("only over HTTPS")


@IN_BOTH
def test_a_site_embeds_the_phone_with_one_tag_and_its_own_back_end(public, network, page):
    tag = f'<script src="{public.http}/softphone.js" data-token-url="/token"></script>'
    with site(network, tag, lambda: call_token(public, **{"from": "Ann"})) as url:
        call(page, url)
    expect(replies(page).first).to_be_visible()
    expect(page.locator("section")).to_have_css("border-radius", "14px")
    button(page, "Hang up").click()
    record = public.finished_call()
    assert (record["from"], record["agent"]) == ("Ann", "sales")


def test_an_expired_token_places_no_call(public, network, page):
    token, before = call_token(public, ttl_s=1), len(public.calls())
    tag = f'<script src="{public.http}/softphone.js" data-token="{token}"></script>'
    with site(network, tag) as url:
        page.goto(url)
        config, headers = f"{public.http}/v1/webrtc/config", {"Authorization": f"Bearer {token}"}
        servers.eventually(lambda: fetch(page, config, headers=headers) == 401)
        button(page, "Call").click()
    expect(page.get_by_role("alert")).to_contain_text("The call token has expired")
    assert len(public.calls()) == before


def test_a_call_token_does_not_open_the_console(public, page):
    page.goto(f"{public.http}/#/calls")
    sign_in(page, call_token(public))
    expect(page.get_by_role("alert")).to_have_text("That is not this gateway's token.")
