"""What the page of one call makes of its record."""

from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from tests.browser.console_parts import show, sticking_out, store
from tests.support.browser import button, card, fact, fetch, link
from trunkline.gateway.records.archive import Archive

AT = datetime(2021, 6, 1, 12, tzinfo=UTC)
DELAY = {"wait_s": 0.3, "recognition_s": 0.1, "brain_s": 0.2, "voice_s": 0.1, "playout_s": 0.1}
LOOK_UP = {"name": "look_up", "arguments": "{}", "result": "Found", "ok": True}


def after(seconds):
    return AT + timedelta(seconds=seconds)


def test_an_opened_tool_call_stays_open_and_focused_while_the_record_changes(gateway, page):
    turns = [{"role": "agent", "text": "One moment.", "tools": [LOOK_UP]}]
    call_id = show(page, gateway, turns=turns, analysis_state="pending")
    page.locator(".tool summary").press("Enter")
    turns[0]["text"] += " Here it is."
    store(gateway, id=call_id, turns=[*turns, {"role": "caller", "text": "Thank you."}])
    expect(page.get_by_text("Thank you.")).to_be_visible()
    assert page.get_by_text("Found").is_visible()
    expect(page.locator(".tool summary")).to_be_focused()


def test_an_analysis_appears_when_it_is_done_and_stays_text(gateway, page):
    call_id = show(page, gateway, analysis_state="pending")
    expect(card(page, "Analysis")).to_contain_text("not been written yet")
    found = {"summary": "<b>Late</b>", "resolved": False, "topic": None}
    store(gateway, id=call_id, analysis_state="done", analysis=found)
    expect(card(page, "Analysis")).to_have_text("Analysis<b>Late</b>resolvedNotopicNot known")


def test_who_answered_and_variables_are_shown_as_text(gateway, page):
    show(page, gateway, answered_by="machine", variables={"name": "<b>Ann</b>", "plan": ""})
    expect(fact(page, "Answered by")).to_have_text("machine")
    expect(card(page, "Variables")).to_have_text("Variablesname<b>Ann</b>")


def test_each_turn_shows_its_language_once_a_call_is_not_all_english(gateway, page):
    turns = [{"role": "agent", "text": "Hi.", "language": each} for each in (None, "en")]
    show(page, gateway, turns=turns)
    expect(page.locator(".transcript p")).to_have_text(["Hi.", "Hi."])
    show(page, gateway, turns=[*turns, {"role": "caller", "text": "Hola.", "language": "es"}])
    expect(page.locator(".transcript p")).to_have_text(["Hi.", "Hi. en", "Hola. es"])
    expect(page.locator(".transcript [lang=es]")).to_have_count(1)


def test_a_slow_tool_behind_a_filler_is_a_slow_reply(gateway, page):
    asked, reply = {"role": "caller", "text": "Where is it?"}, {"role": "agent", "delay": DELAY}
    reply |= {"text": "One moment.", "delay_s": 0.8, "tools": [LOOK_UP | {"duration_s": 8.0}]}
    request = {"model": "small", "server": "llm", "turn": 0, "start_s": 5, "first_token_s": 0.15}
    used = {"input_tokens": 1200, "cached_tokens": 1000, "output_tokens": 17}
    requests = [
        request | {"duration_s": 0.1, "outcome": "cancelled", "discarded": True},
        request | {"duration_s": 0.42, "outcome": "done"} | used,
    ]
    turns = [asked, reply | {"answer_delay_s": 9.1}, asked, reply]
    page.set_viewport_size({"width": 360, "height": 640})
    show(page, gateway, turns=turns, llm_requests=requests, alive_at=AT)
    rows = card(page, "Delay before each reply").locator("li")
    expect(rows.locator("b")).to_have_text(["9100 ms", "\N{EN DASH}"])
    expect(rows.locator(".note")).to_have_text(
        [
            "First sound after 800 ms · LLM 420 ms · look_up 8.0 s",
            "First sound after 800 ms · No answer was heard · look_up 8.0 s",
        ]
    )
    expect(page.locator(".transcript li").nth(1)).to_contain_text("Kept them waiting 9.1 s")
    discarded, done = card(page, "LLM requests").locator("tbody tr").all()
    expect(discarded).to_contain_text("100 ms\N{EN DASH}\N{EN DASH}Not used")
    expect(done.locator("td")).to_have_text(
        ["0:05", "Where is it?", "small", "150 ms", "420 ms", "1,2001,000 cached", "17", "Done"]
    )
    assert sticking_out(page) == []


def test_the_party_that_spoke_and_that_ended_the_call_is_named(gateway, page):
    turns = [{"role": "caller", "text": "Hello.", "start_s": at_s} for at_s in (1, 20)]
    handed_on = {"far_end_transfers": [{"to": "sip:bob@pbx", "at": after(10)}]}
    handed_on |= {"connected_to": "sip:bob@pbx", "ended_by": "new_party"}
    outbound = {"direction": "outbound", "ended_by": "callee"}
    for fields, ending, by, speakers in (
        ({"ended_by": "caller"}, "Caller hung up", "The caller", ["Caller"] * 2),
        (outbound, "Callee hung up", "The person called", ["Callee"] * 2),
        (outbound | handed_on, "New party hung up", "bob, who", ["Callee", "New party"]),
    ):
        show(page, gateway, at=AT, turns=turns, **fields)
        expect(page.locator("h1 .badge")).to_have_text(ending)
        expect(fact(page, "Ended by")).to_contain_text(by)
        expect(page.locator(".transcript b")).to_have_text(speakers)
    expect(page.locator(".event")).to_have_text("0:10Callee transferred the call to bob")


def test_an_ended_call_neither_rings_nor_grows(gateway, page):
    attempt = {"name": "human", "to": "201", "warm": True, "started_at": after(5)}
    show(page, gateway, at=AT, length_s=3725, end_reason="gateway_lost", transfers=[attempt])
    expect(fact(page, "Length")).to_have_text("1:02:05")
    expect(fact(page, "Transfer to human")).to_have_text("Outcome not known")
    show(page, gateway, at=AT, ended_at=None, end_reason="gateway_lost")
    expect(fact(page, "Length")).to_have_text("\N{EN DASH}")


def test_a_call_is_erased_only_after_a_confirmation(gateway, page):
    call_id = show(page, gateway, recording_s=1)
    button(page, "Erase").press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("It cannot be undone.")
    page.keyboard.press("Enter")  # the focus is on the harmless button
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert fetch(page, f"/v1/calls/{call_id}") == 200
    button(page, "Erase").click()
    button(page, "Erase for good").click()
    expect(link(page, "Go to the other calls")).to_be_focused()
    assert not list(gateway.data.glob(f"calls/*/{call_id}*"))
    page.reload()
    expect(page.get_by_role("alert")).to_contain_text("It may have been erased")


def test_a_page_that_misses_its_call_during_the_erasure_reports_no_fault(gateway, page):
    call_id, held = show(page, gateway, analysis_state="pending"), []
    page.route("**/erase", lambda route: held.append(route))
    button(page, "Erase").click()
    button(page, "Erase for good").click()
    with page.expect_response(lambda response: response.status == 404):
        answer = gateway.request("POST", f"/v1/calls/{call_id}/erase")
    held[0].fulfill(json=answer | {"unreachable": ["east"]})
    expect(card(page, "The call has been erased")).to_contain_text("Any copy on east")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_callers_name_cannot_be_invisible_or_reverse_the_words_around_it(gateway, page):
    for address, name in (("sip:%E2%80%AEdoor%0A@x", "door"), ("sip:%20%E2%80%8B@x", "unknown")):
        show(page, gateway, **{"from": address})
        expect(page.locator("h1 bdi")).to_have_text(name)
        button(page, "Erase").click()
        assert page.locator("dialog h2").text_content() == f"Erase the call with {name}?"


def test_a_recording_that_is_gone_is_reported(gateway, page):
    Archive(gateway.data).recording(call_id := store(gateway, recording_s=1)).unlink()
    page.goto(f"{gateway.http}/#/calls/{call_id}")
    expect(page.get_by_role("alert")).to_contain_text("cannot be played. Its file may have been")
