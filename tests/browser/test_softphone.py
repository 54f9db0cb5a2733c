"""The page on which one calls."""

import io
import re

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from tests.support import servers
from tests.support.browser import IN_BOTH, button, call, level, replies


def tab_to(page, target, key="Tab"):
    for _ in range(30):
        page.keyboard.press(key)
        if target.evaluate("node => node.matches(':focus-visible')"):
            return
    pytest.fail(f"Tab never reaches {target}")


@IN_BOTH
def test_a_keyboard_alone_chooses_an_agent_calls_dials_mutes_and_hangs_up(gateway, page):
    page.goto(gateway.http)
    tab_to(page, page.get_by_role("combobox", name="Agent"))
    page.keyboard.press("ArrowDown")
    tab_to(page, button(page, "Call"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text("Connected")
    expect(page.get_by_role("link", name="in a call")).to_be_visible()
    page.keyboard.type("11*0#")
    tab_to(page, button(page, "9"))
    page.keyboard.press("Space")
    gateway.call_when(lambda record: record["dtmf"] == "11*0#9")
    tab_to(page, button(page, "Mute"), "Shift+Tab")
    page.keyboard.press("Space")
    expect(button(page, "Mute")).to_have_attribute("aria-pressed", "true")
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    record = gateway.finished_call()
    assert (record["agent"], record["end_reason"]) == ("desk", "caller_hangup")
    expect(button(page, "Call")).to_be_focused()


@IN_BOTH
def test_the_meters_follow_each_voice_and_mute_silences_the_caller_but_keeps_the_call(
    gateway, page
):
    def recorded_silence_s():
        frames, rate_hz = soundfile.read(io.BytesIO(path.read_bytes()), dtype="int16")
        loud = np.flatnonzero(np.abs(frames[:, 0].astype(int)) > 500)
        return (len(frames) - loud[-1]) / rate_hz if len(loud) else 0

    call(page, gateway.http)
    expect(replies(page).first).to_be_visible()
    path = servers.eventually(lambda: list(gateway.data.rglob(f"{gateway.calls()[0]['id']}.wav")))[
        0
    ]
    servers.eventually(lambda: path.stat().st_size > 100)
    servers.eventually(lambda: level(page, "You") > 0.3)
    servers.eventually(lambda: level(page, "Agent") > 0.3)
    button(page, "Mute").click()
    # That is longer than the gateway waits for a browser that sends nothing.
    servers.eventually(lambda: recorded_silence_s() > 8, 60)
    assert level(page, "You") == 0
    before = replies(page).count()
    button(page, "Mute").click()
    expect(replies(page).nth(before)).to_be_visible()


def test_a_refused_microphone_is_explained_and_can_be_allowed_later(gateway, page):
    page.context.clear_permissions()
    page.goto(gateway.http)
    button(page, "Call").click()
    expect(page.get_by_role("alert")).to_contain_text("The microphone is blocked")
    page.context.grant_permissions(["microphone"])
    call(page)
    expect(page.get_by_role("alert")).to_have_count(0)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_the_page_follows_the_colour_scheme_and_fits_the_narrowest_phone(gateway, page, scheme):
    def is_dark(node, name):
        colour = node.evaluate("(node, name) => getComputedStyle(node)[name]", name)
        return max(map(int, re.findall(r"\d+", colour))) < 128

    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": 320, "height": 568})
    page.goto(gateway.http)
    expect(button(page, "Call")).to_be_visible()
    for node in (page.locator("body"), page.get_by_role("region", name="Phone")):
        assert is_dark(node, "backgroundColor") == (scheme == "dark") != is_dark(node, "color")
    assert page.evaluate("document.documentElement.scrollWidth") <= 320


def test_every_page_fits_a_phone_and_loads_only_from_the_gateway(gateway, page):
    def fits():
        assert page.evaluate("document.documentElement.scrollWidth") <= 360

    urls, refusals = [], []
    page.on("request", lambda request: urls.append(request.url.removeprefix("blob:")))
    page.on("console", lambda message: message.type == "error" and refusals.append(message.text))
    page.set_viewport_size({"width": 360, "height": 640})
    call(page, gateway.http)
    expect(replies(page).first).to_be_visible()
    fits()
    page.goto(f"{gateway.http}/#/live")
    button(page, "Transfer").click()
    expect(page.get_by_role("dialog")).to_be_in_viewport(ratio=1)
    fits()
    gateway.request("DELETE", f"/v1/calls/{(call_id := gateway.calls()[0]['id'])}")
    for place, last in (("calls", "Ended by operator"), (f"calls/{call_id}", "Download")):
        page.goto(f"{gateway.http}/#/{place}")
        expect(page.get_by_text(last).first).to_be_visible()
        fits()
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert {re.match(r"\w+://[^/]+", url)[0] for url in urls} == {gateway.http}
    assert not refusals
