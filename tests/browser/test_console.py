"""What a supervisor sees of a live call, and does to it."""

import re
from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from tests.browser.console_parts import sticking_out
from tests.support import servers
from tests.support.browser import button, call, card, fact, link
from tests.support.namespace import QUESTION
from tests.support.pjsua import pjsua
from tests.support.softphone import AGENT_HZ


def test_an_operator_watches_a_call_and_hangs_it_up(gateway, page, chromium):
    page.goto(f"{gateway.http}/#/live")
    worker, calls = card(page, "Workers").locator("tbody tr"), card(page, "Calls")
    expect(worker).to_contain_text("Ready0 of 2000")
    expect(card(page, "Trunks").locator("tbody tr")).to_contain_text("carrierUnreachable0 of 7")
    with chromium.page() as caller:
        call(caller, gateway.http)
        expect(calls.locator("tbody tr")).to_contain_text("browserloadtestBrowserActive")
        expect(worker).to_contain_text("1 of 2000")
        expect(caller.get_by_role("link", name="in a call")).to_be_visible()
        link(page, "browser").click()
        expect(card(page, "Conversation")).to_contain_text(QUESTION)
        link(page, "Live").click()
        button(page, "Hang up").click()
        button(page.get_by_role("dialog"), "Hang up").click()
        expect(caller.get_by_role("status")).to_have_text("An operator ended the call")
    expect(calls.get_by_text("No call is under way.")).to_be_visible()
    expect(worker).to_contain_text("0 of 2000")


def test_a_transfer_shows_its_progress_and_outcome_and_a_second_is_refused(
    gateway, network, page, tmp_path
):
    def refused(dialog, to, words):
        dialog.get_by_label("To", exact=True).fill(to)
        button(dialog, "Transfer").click()
        expect(dialog.get_by_role("alert")).to_contain_text(f"browser was not transferred. {words}")

    with pjsua(tmp_path, network, "127.0.0.3", "PCMU") as human:
        page.goto(gateway.http)
        page.get_by_role("combobox", name="Agent").select_option("desk")
        call(page)
        button(page, "Mute").click()  # or the agent gives up on understanding
        link(page, "Open this call in the console").click()
        (colleague := page.context.new_page()).goto(f"{gateway.http}/#/live")
        row, theirs = card(colleague, "Calls").locator("tbody tr"), colleague.get_by_role("dialog")
        button(row, "Transfer").click()
        expect(theirs.get_by_label("To", exact=True)).to_have_value("human")
        refused(theirs, "who?", "That is not a place, a phone number or a SIP address. Check")
        refused(theirs, "+15550100", "That number may not be dialled from here. Choose another")

        button(page, "Transfer").click()
        dialog = page.get_by_role("dialog")
        expect(dialog.get_by_label("To", exact=True)).to_have_value("human")
        button(dialog, "Transfer").click()
        human.wait_for(stage="EARLY")
        expect(row).to_contain_text("TransferringTransfer to human: Ringing")
        expect(button(row, "Transfer")).to_be_disabled()
        refused(theirs, "human", "A transfer is under way. Wait for its outcome")
        human.answer(486)
        expect(dialog.get_by_role("alert")).to_contain_text("Their line is busy. Try again later")
        expect(row).to_contain_text("ActiveTransfer to human: Busy")

        dialog.get_by_label("Tell them first").fill("It is about an order.")
        button(dialog, "Transfer").click()
        human.wait_for(stage="EARLY")
        human.answer()
        human.hears(AGENT_HZ)
        expect(dialog).to_have_count(0)
        expect(row).to_contain_text("TransferredTransfer to human: Answered")
        expect(fact(page, "Transfer to human")).to_contain_text(["Busy", "Answered"])
        human.hang_up()
        expect(fact(page, "Ended by")).to_have_text("human, after the transfer")
        refused(theirs, "human", "The call has ended")
    link(page, "Phone").click()
    expect(page.get_by_role("status")).to_have_text("Call ended")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_supervisor_listens_takes_over_hands_back_and_has_words_said(
    gateway, network, page, tmp_path
):
    events, words = page.locator(".transcript .event"), page.get_by_label("Words to say")
    with pjsua(tmp_path, network, "127.0.0.2", "PCMU") as phone:
        phone.dial(gateway.uri("desk"))
        phone.hears(AGENT_HZ)
        page.set_viewport_size({"width": 360, "height": 640})
        page.clock.set_system_time(datetime.now(UTC) + timedelta(days=5))
        page.goto(f"{gateway.http}/#/calls/{gateway.calls()[0]['id']}")
        expect(fact(page, "Length")).to_have_text(re.compile(r"^\d+:\d\d$"))  # and not 120 hours
        button(page, "Listen").press("Enter")
        expect(page.get_by_text("You are listening.")).to_be_visible()
        expect(button(page, "Stop listening")).to_be_focused()
        button(page, "Take over").press("Enter")
        expect(page.locator("#page h1")).to_contain_text("Taken over")
        expect(words).to_be_hidden()
        assert sticking_out(page) == []
        button(page, "Mute").click()
        expect(page.get_by_text("but you are muted")).to_be_visible()
        button(page, "Hand back").click()
        words.fill("   ")
        words.press("Enter")
        expect(page.locator(".step-in").get_by_role("alert")).to_contain_text(
            "Your words were not said. There is no word in them"
        )
        words.fill("Hold on.")
        page.route("**/say", lambda route: route.abort(), times=1)
        words.press("Enter")
        expect(page.get_by_text("It is not known whether your words were said.")).to_be_visible()
        words.press("Enter")
        expect(words).to_have_value("")
        expect(page.locator(".transcript li", has_text="Operator")).to_contain_text("Hold on.")
        link(page, "Live").click()
        record = gateway.call_when(lambda call: all(s["ended_at"] for s in call["steps_in"]))
        assert (record["state"], record["steps_in"][0]["outcome"]) == ("active", "left")
    page.go_back()
    expect(events).to_contain_text(["listened for ", "took over for ", "handed the call back"])


def test_a_transcript_follows_unless_scrolled_up_and_the_sip_ladder_grows_too(
    gateway, network, page, tmp_path
):
    transcript, lines = page.locator(".transcript"), page.locator(".transcript li")

    def grows(text):
        gateway.request("POST", f"/v1/calls/{call_id}/say", {"text": text})
        expect(lines.last).to_contain_text(text)

    with pjsua(tmp_path, network, "127.0.0.2", "PCMU") as phone:
        phone.dial(gateway.uri("desk"))
        phone.hears(AGENT_HZ)
        page.set_viewport_size({"width": 360, "height": 560})
        page.goto(f"{gateway.http}/#/calls/{(call_id := gateway.calls()[0]['id'])}")
        for text in ("One.", "Two.", "Three."):
            grows(text)
        expect(lines.last).to_be_in_viewport(ratio=0.9)
        expect(lines.first).not_to_be_in_viewport(ratio=0.9)
        transcript.press("Home")
        servers.eventually(lambda: transcript.evaluate("list => list.scrollTop == 0"))
        grows("Four.")
        expect(lines.first).to_be_in_viewport(ratio=0.9)
        button(page, "Jump to the latest").click()
        grows("Five.")
        expect(lines.last).to_be_in_viewport(ratio=0.9)
        record = gateway.request("DELETE", f"/v1/calls/{call_id}")
    ladder = card(page, "SIP")
    expect(ladder.locator(".arrow.right")).to_contain_text(["INVITE", "ACK"])
    expect(ladder.locator(".arrow.left")).to_contain_text(["200 OK", "BYE"])
    ladder.locator("summary").first.click()
    expect(ladder.locator("pre:visible")).to_contain_text(f"Call-ID: {record['sip_call_id']}")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
