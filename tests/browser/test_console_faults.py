"""The console of a gateway with a token, when things go wrong or are large."""

import re
import signal
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser.console_parts import sign_in, sticking_out, store
from tests.support import servers
from tests.support.browser import button, card, fetch, link
from trunkline.gateway.console.recording_keys import RecordingKeys

TOKEN = "the-supervisors-own-token"
VOICE_AT = "127.0.0.7:8081"


@pytest.fixture(scope="module")
def voice(network, tmp_path_factory):
    """A real worker, as the server of the gateway's voice."""
    log = tmp_path_factory.mktemp("voice") / "worker.log"
    command = [*network.enter, *servers.TRUNKLINE, "worker", "--config", servers.LOADTEST]
    with servers.process([*command, "--http", VOICE_AT], log, stop=signal.SIGINT) as child:
        servers.printed(child, log, "ready at")
        yield child


@pytest.fixture(scope="module")
def guarded(serve, voice):
    engine = {"ENGINE": "openai", "URL": f"http://{VOICE_AT}/v1", "MODEL": "tts-1", "NAME": "alloy"}
    env = {f"TRUNKLINE_VOICE_{key}": value for key, value in engine.items()}
    with serve("", token=TOKEN, env=env) as gateway:
        yield gateway


def visit(page, gateway, place):
    page.goto(f"{gateway.http}/#/{place}")
    sign_in(page, TOKEN)


def bytes_read(gateway):
    return int(re.search(r"rchar: (\d+)", Path(f"/proc/{gateway.process.pid}/io").read_text())[1])


def test_a_hung_gateway_is_reported_until_it_answers_again(guarded, page):
    visit(page, guarded, "live")
    expect(card(page, "Workers")).to_contain_text("0 of ")
    guarded.process.send_signal(signal.SIGSTOP)
    try:
        expect(page.get_by_role("alert")).to_contain_text("The gateway is not answering")
        expect(page.get_by_role("alert")).to_contain_text("What you see is from")
    finally:
        guarded.process.send_signal(signal.SIGCONT)
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_long_recording_plays_without_being_downloaded_or_showing_the_token(guarded, page):
    turns = [{"role": "caller", "text": "Goodbye.", "start_s": 3500, "end_s": 3501}]
    call_id = store(guarded, length_s=3600, recording_s=3600, turns=turns)
    urls, before = [], bytes_read(guarded)
    page.on("request", lambda request: urls.append(request.url))
    visit(page, guarded, f"calls/{call_id}")
    button(page, "Play from 58:20").click()
    servers.eventually(lambda: page.locator("audio").evaluate("audio => audio.currentTime > 3500"))
    assert bytes_read(guarded) - before < 3600 * 32000 / 2
    assert not [url for url in urls if TOKEN in url]


def test_a_recording_plays_on_with_a_new_key_after_the_computer_has_slept(guarded, page):
    turns = [{"role": "caller", "text": "Goodbye.", "start_s": 3500, "end_s": 3501}]
    call_id, audio = store(guarded, recording_s=3600, turns=turns), page.locator("audio")
    expired, state = RecordingKeys(TOKEN).issue(call_id, lasts_s=-1).key, {"expired": False}

    def age_key(route):
        url = route.request.url
        route.continue_(url=re.sub("key=.*", f"key={expired}", url) if state["expired"] else url)

    page.route(re.compile(r"/recording\?"), age_key)
    page.route("**/key", lambda route: (state.update(expired=False), route.continue_()))
    visit(page, guarded, f"calls/{call_id}")
    servers.eventually(lambda: audio.evaluate("audio => audio.readyState"))
    state["expired"] = True
    page.clock.set_system_time(datetime.now(UTC) + timedelta(hours=2))
    button(page, "Play from 58:20").click()
    servers.eventually(lambda: audio.evaluate("audio => audio.currentTime > 3500"))
    assert not state["expired"]
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_recordings_key_is_asked_for_again_after_a_failure_and_before_it_expires(guarded, page):
    page.clock.install()
    page.route("**/key", lambda route: route.abort())
    visit(page, guarded, f"calls/{store(guarded, recording_s=1)}")
    expect(page.get_by_text("The recording cannot be played.")).to_be_visible()
    page.unroute("**/key")
    page.clock.fast_forward("00:05")
    expect(link(page, "Download")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)
    with page.expect_response("**/key"):
        page.clock.fast_forward("31:00")


def test_a_recordings_key_opens_only_that_recording_and_only_for_a_time(guarded, page):
    ours, other = (f"/v1/calls/{store(guarded, recording_s=1)}" for _ in range(2))
    key = guarded.request("POST", f"{ours}/recording/key")["key"]
    expired = RecordingKeys(TOKEN).issue(ours.rpartition("/")[2], lasts_s=-1).key
    page.goto(guarded.http)
    assert fetch(page, f"{ours}/recording?key={key}") == 200
    for url in (f"{other}/recording?key={key}", f"{ours}?key={key}", f"/v1/calls?key={key}"):
        assert fetch(page, url) == 401
    for wrong in (expired, key[:-4], "", "é"):
        assert fetch(page, f"{ours}/recording?key={wrong}") == 401
    assert fetch(page, f"{ours}/recording/key?key={key}", method="POST") == 401


def test_an_export_needs_no_token_in_its_address(guarded, page):
    store(guarded, **{"from": "Exported"})
    visit(page, guarded, "calls")
    expect(link(page, "Exported")).to_be_visible()
    with page.expect_download() as download:
        button(page, "Export CSV").click()
    assert "Exported" in download.value.path().read_text()
    assert TOKEN not in download.value.url


def test_an_action_that_gets_no_answer_says_that_its_outcome_is_unknown(guarded, page):
    visit(page, guarded, f"calls/{store(guarded)}")
    button(page, "Erase").click()
    page.context.set_offline(True)
    button(page, "Erase for good").click()
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text(
        "It is not known whether the call was erased. The gateway is not answering. Check"
    )


def test_the_header_fits_a_phone_when_signed_in_and_in_a_call(guarded, page):
    page.set_viewport_size({"width": 360, "height": 640})
    visit(page, guarded, "")
    expect(button(page, "Sign out")).to_be_visible()
    page.locator("trunkline-phone").evaluate("phone => phone.toggleAttribute('data-in-call', true)")
    expect(page.get_by_role("link", name="in a call")).to_be_visible()
    assert sticking_out(page) == []
    for each in page.locator("header a, header button").all():
        assert each.bounding_box()["height"] < 45, f"{each.inner_text()} takes two lines"


def test_a_worker_whose_voice_fails_is_shown_as_failing_with_the_cause(guarded, voice, page):
    """Last, since the voice does not come back."""
    visit(page, guarded, "live")
    worker = card(page, "Workers").locator("tbody tr")
    expect(worker.locator(".badge.good")).to_be_visible()
    voice.kill()
    expect(worker.locator(".badge.bad")).to_have_text("Failing")
    expect(worker).to_contain_text(VOICE_AT)
