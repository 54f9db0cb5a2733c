"""What an operator sees and does."""

import json
import re
from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from tests.support.browser import button, call, card, fact, link
from tests.support.namespace import QUESTION
from tests.support.pjsua import pjsua
from tests.support.softphone import AGENT_HZ
from trunkline.gateway.records import call_record
from trunkline.gateway.records.archive import Archive


def test_an_operator_watches_a_call_and_hangs_it_up(gateway, page, chromium):
    page.goto(f"{gateway.http}/#/live")
    worker, calls = card(page, "Workers").locator("tbody tr"), card(page, "Calls")
    expect(worker).to_contain_text("Connected0 of 2000")
    expect(card(page, "Trunks").locator("tbody tr")).to_contain_text("carrierUnreachable0 of 7")
    with chromium.page() as caller:
        call(caller, gateway.http)
        expect(calls.locator("tbody tr")).to_contain_text("browserloadtestBrowserActive")
        expect(worker).to_contain_text("1 of 2000")
        link(page, "browser").click()
        expect(card(page, "Conversation")).to_contain_text(QUESTION)
        link(page, "Live").click()
        button(page, "Hang up").click()
        button(page.get_by_role("dialog"), "Hang up").click()
        expect(caller.get_by_role("status")).to_have_text("An operator ended the call")
    expect(calls.get_by_text("No call is under way.")).to_be_visible()
    expect(worker).to_contain_text("0 of 2000")


def test_an_operator_transfers_a_browser_to_a_phone(gateway, network, page, tmp_path):
    with pjsua(tmp_path, network, "127.0.0.3", "PCMU") as human:
        page.goto(gateway.http)
        page.get_by_role("combobox", name="Agent").select_option("desk")
        call(page)
        link(page, "Open this call in the console").click()
        button(page, "Transfer").click()
        dialog = page.get_by_role("dialog")
        expect(dialog.get_by_label("To", exact=True)).to_have_value("human")
        button(dialog, "Transfer").click()
        human.wait_for(stage="EARLY")
        human.answer(486)
        expect(dialog.get_by_role("alert")).to_contain_text("busy", ignore_case=True)
        dialog.get_by_label("Tell them first").fill("It is about an order.")
        button(dialog, "Transfer").click()
        human.wait_for(stage="EARLY")
        human.answer()
        human.hears(AGENT_HZ)
        expect(dialog).to_have_count(0)
        expect(fact(page, "Transfer to human")).to_contain_text(["Busy", "Answered"])
        human.hang_up()
        expect(page.locator(".title")).to_contain_text("Transferred")
    link(page, "Phone").click()
    expect(page.get_by_role("status")).to_have_text("Call ended")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_sip_call_has_its_ladder(gateway, network, page, tmp_path):
    with pjsua(tmp_path, network, "127.0.0.2", "PCMU") as phone:
        phone.dial(gateway.uri("desk"))
        phone.hears(AGENT_HZ)
        record = gateway.request("DELETE", f"/v1/calls/{gateway.calls()[0]['id']}")
    page.set_viewport_size({"width": 360, "height": 640})
    page.goto(f"{gateway.http}/#/calls/{record['id']}")
    ladder = card(page, "SIP")
    expect(ladder.locator(".arrow.right")).to_contain_text(["INVITE", "ACK"])
    expect(ladder.locator(".arrow.left")).to_contain_text(["200 OK", "BYE"])
    ladder.locator("summary").first.click()
    expect(ladder.locator("pre:visible")).to_contain_text(f"Call-ID: {record['sip_call_id']}")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_an_opened_tool_call_stays_open_and_focused_while_the_call_goes_on(gateway, page):
    at, parties = datetime.now(UTC), {"caller": "Ann", "callee": "shop", "agent": "desk"}
    record = call_record.Record(id=call_record.new_id(at), started_at=at, state="active", **parties)
    tool = {"name": "look_up", "arguments": "{}", "result": "Found", "ok": True}
    turns = [{"role": "agent", "text": "One moment.", "tools": [tool]}]
    live = json.loads(call_record.encode(record)) | {"turns": turns}
    page.route(f"**/v1/calls/{record.id}", lambda route: route.fulfill(json=live))
    page.goto(f"{gateway.http}/#/calls/{record.id}")
    page.locator(".tool summary").press("Enter")
    turns.append({"role": "caller", "text": "Thank you.", "tools": []})
    expect(page.get_by_text("Thank you.")).to_be_visible()
    assert page.get_by_text("Found").is_visible()
    expect(page.locator(".tool summary")).to_be_focused()


def test_an_analysis_appears_when_it_is_done_and_stays_text(gateway, page):
    at, parties = datetime.now(UTC), {"caller": "Ann", "callee": "shop", "agent": "desk"}
    record = call_record.Record(id=call_record.new_id(at), started_at=at, state="ended", **parties)
    shown = json.loads(call_record.encode(record)) | {"analysis_state": "pending"}
    page.route(f"**/v1/calls/{record.id}", lambda route: route.fulfill(json=shown))
    page.goto(f"{gateway.http}/#/calls/{record.id}")
    expect(card(page, "Analysis")).to_contain_text("not been written yet")
    found = {"summary": "<b>Late</b>", "resolved": False, "topic": None}
    shown |= {"analysis_state": "done", "analysis": found}
    expect(card(page, "Analysis")).to_have_text("Analysis<b>Late</b>resolvedNotopicNot known")


def test_who_answered_is_shown(gateway, page):
    at, parties = datetime.now(UTC), {"caller": "shop", "callee": "Ann", "agent": "desk"}
    record = call_record.Record(id=call_record.new_id(at), started_at=at, state="ended", **parties)
    shown = json.loads(call_record.encode(record)) | {"answered_by": "machine"}
    page.route(f"**/v1/calls/{record.id}", lambda route: route.fulfill(json=shown))
    page.goto(f"{gateway.http}/#/calls/{record.id}")
    expect(page.locator("body")).to_contain_text("Answered bymachine")


def test_variables_are_shown_as_text(gateway, page):
    at, parties = datetime.now(UTC), {"caller": "Ann", "callee": "shop", "agent": "desk"}
    record = call_record.Record(id=call_record.new_id(at), started_at=at, state="ended", **parties)
    record.variables = {"name": "<b>Ann</b>", "plan": ""}
    shown = json.loads(call_record.encode(record))
    page.route(f"**/v1/calls/{record.id}", lambda route: route.fulfill(json=shown))
    page.goto(f"{gateway.http}/#/calls/{record.id}")
    expect(card(page, "Variables")).to_have_text("Variablesname<b>Ann</b>")


def test_each_turn_shows_its_language_once_a_call_is_not_all_english(gateway, page):
    at, parties = datetime.now(UTC), {"caller": "Ann", "callee": "shop", "agent": "desk"}
    record = call_record.Record(id=call_record.new_id(at), started_at=at, state="active", **parties)
    turns = [
        {"role": "agent", "text": "Hi.", "tools": [], "language": each} for each in (None, "en")
    ]
    live = json.loads(call_record.encode(record)) | {"turns": turns}
    page.route(f"**/v1/calls/{record.id}", lambda route: route.fulfill(json=live))
    page.goto(f"{gateway.http}/#/calls/{record.id}")
    expect(page.locator(".transcript p")).to_have_text(["Hi.", "Hi."])
    turns.append({"role": "caller", "text": "Hola.", "tools": [], "language": "es"})
    expect(page.locator(".transcript p")).to_have_text(["Hi.", "Hi. en", "Hola. es"])
    expect(page.locator(".transcript [lang=es]")).to_have_count(1)


def test_past_calls_are_paged_and_found_by_their_day_in_the_operators_time_zone(gateway, page):
    archive, noon_in_tokyo = Archive(gateway.data), datetime(2020, 3, 1, 3, tzinfo=UTC)
    for hour in range(120):
        at = noon_in_tokyo + timedelta(hours=hour)
        parties = {"caller": f"caller-{hour}", "callee": "shop", "agent": "desk"}
        record = call_record.Record(
            id=call_record.new_id(at), started_at=at, state="ended", **parties
        )
        archive.save(record.id, call_record.encode(record))

    def callers(newest, oldest):
        return [f"caller-{hour}" for hour in range(newest, oldest - 1, -1)]

    page.goto(f"{gateway.http}/#/calls")
    shown = page.locator("a.who")
    expect(shown).to_have_count(50)
    first = shown.all_inner_texts()
    page.get_by_label("Day").focus()
    page.keyboard.type("03052020", delay=100)
    for key in ("ArrowLeft", "ArrowDown", "Enter"):  # a slip in the day is mended first
        page.keyboard.press(key)
    expect(shown).to_have_text(callers(83, 34))
    link(page, "Older").click()
    expect(shown).to_have_text(callers(33, 0))
    expect(link(page, "Older")).to_have_count(0)
    link(page, "Newest").click()
    expect(shown).to_have_count(50)
    expect(shown.last).to_have_text(re.compile(rf"^{first[-1]}$"))
