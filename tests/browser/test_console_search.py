"""Finding past calls, and the overview. The browser is in Tokyo."""

import csv
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from playwright.sync_api import expect

from tests.browser.console_parts import sticking_out, store
from tests.browser.markup_agent import MARKUP
from tests.support.browser import button, card, link
from trunkline.gateway.fleet.call_finder import Page
from trunkline.gateway.records import call_record
from trunkline.gateway.records.search.export import CsvExport
from trunkline.gateway.records.search.parts import IndexParts, span_of

MIDNIGHT_IN_TOKYO = datetime(2020, 2, 29, 15, tzinfo=UTC)  # as March 1 begins
JUNE = "since=2020-06-01&until=2020-06-02"


@pytest.fixture(scope="module")
def past(shared_gateway):
    """A call each hour for four days of March, and four that differ in June."""
    for hour in range(96):
        at = MIDNIGHT_IN_TOKYO + timedelta(hours=hour)
        store(shared_gateway, at, **{"from": f"caller-{hour}"})

    def june(day, hour, name, said, delay_s, **fields):
        at = datetime(2020, 6, day, hour, tzinfo=UTC)
        reply = {"role": "agent", "text": "I see.", "delay_s": 0.5, "answer_delay_s": delay_s}
        turns = [{"role": "caller", "text": said}, reply]
        store(shared_gateway, at, turns=turns, alive_at=at, **{"from": name}, **fields)

    def analysed(**found):
        return {"analysis_state": "done", "analysis": found}

    june(1, 1, "sip:+15550100@x", "I want a refund.", 0.5, **analysed(resolved=True, topic=MARKUP))
    june(1, 2, "Bea", "=1+1, my refund is late.", 9.0, **analysed(resolved=False, topic="a:b&c"))
    june(1, 16, "Cy", "A person, please.", 0.7, end_reason="transferred", to="sip:201@x")
    june(2, 3, "Di", "Hello.", 0.6, agent="retired", end_reason="worker_lost")
    return shared_gateway


def callers(newest, oldest):
    return [f"caller-{hour}" for hour in range(newest, oldest - 1, -1)]


def test_a_day_is_the_supervisors_own_and_shows_only_its_calls(past, page):
    page.goto(f"{past.http}/#/calls")
    shown = page.locator("a.who")
    page.get_by_label("Day").focus()
    page.keyboard.type("03032020")
    for key in ("ArrowLeft", "ArrowDown", "Enter"):  # a slip in the day is mended first
        page.keyboard.press(key)
    expect(shown).to_have_text(callers(47, 24))
    expect(page.get_by_label("Day")).to_be_focused()
    page.get_by_label("Through").fill("2020-03-04")
    button(page, "Search").click()
    expect(shown).to_have_text(callers(95, 46))
    link(page, "Older").click()
    expect(shown).to_have_text(callers(45, 24))
    expect(link(page, "Older")).to_have_count(0)
    link(page, "Newest").click()
    expect(shown).to_have_text(callers(95, 46))


def test_a_link_from_another_time_zone_gives_the_senders_calls(past, page):
    page.goto(f"{past.http}/#/calls?since=2020-03-02&until=2020-03-02&tz=UTC")
    expect(page.locator("a.who")).to_have_text(callers(56, 33))
    link(page, "Remove the filter Days are those of UTC").click()
    expect(page.locator("a.who")).to_have_text(callers(47, 24))


def test_each_filter_narrows_the_list_and_survives_a_reload_and_going_back(past, page):
    page.goto(f"{past.http}/#/calls?{JUNE}")
    shown = page.locator("a.who")
    for label, value, found in (
        ("Words said", "refund", ["Bea", "+15550100"]),
        ("From", "+1 (555) 0100", ["+15550100"]),
        ("To", "201", ["Cy"]),
        ("Agent", "desk", ["Cy", "Bea", "+15550100"]),
        ("Ending", "worker_lost", ["Di"]),
    ):
        expect(shown).to_have_count(4)
        field = page.get_by_role("search").get_by_label(label, exact=True)
        field.select_option(value) if label in ("Agent", "Ending") else field.fill(value)
        button(page, "Search").click()
        expect(shown).to_have_text(found)
        page.reload()
        expect(shown).to_have_text(found)
        expect(field).to_have_value(value)
        page.go_back()
        expect(field).to_have_value("")


def test_a_search_shows_the_words_found_and_is_exported(past, page):
    page.goto(f"{past.http}/#/calls?{JUNE}&q=late")
    expect(page.locator("tbody tr")).to_contain_text("my refund is late")
    with page.expect_download() as download:
        button(page, "Export CSV").click()
    with download.value.path().open(encoding="utf-8-sig", newline="") as file:
        assert [row["from"] for row in csv.DictReader(file)] == ["Bea"]


def test_a_mistaken_link_says_how_to_go_on(past, page):
    page.goto(f"{past.http}/#/calls?since=yesterweek")
    expect(page.get_by_role("alert")).to_contain_text("filters is not understood. Correct it")
    link(page, "Clear").click()
    expect(page.locator("a.who")).to_have_count(50)
    expect(page.get_by_role("alert")).to_have_count(0)


def test_each_figure_of_the_overview_leads_to_its_calls(past, page):
    page.goto(f"{past.http}/#/overview?{JUNE}")
    tiles, days, agents = page.locator(".tile"), card(page, "By day"), card(page, "By agent")
    expect(tiles.locator("b")).to_contain_text(["4", "75%", "1", "ms", "s"])
    expect(days.locator("td:nth-child(-n+3)")).to_have_text(
        ["Tue, Jun 2, 2020", "2", "50%", "Mon, Jun 1, 2020", "2", "100%"]
    )
    for figure, found in (
        (tiles.filter(has_text="Without a transfer"), ["Di", "Bea", "+15550100"]),
        (tiles.filter(has_text="Transferred"), ["Cy"]),
        (tiles.filter(has_text="p95"), ["Bea"]),
        (link(days, "50%"), ["Di"]),
        (link(agents, "3"), ["Cy", "Bea", "+15550100"]),
        (link(agents, "Customer hung up: 2"), ["Bea", "+15550100"]),
        (card(page, "Endings").get_by_text("Speech worker failed"), ["Di"]),
        (card(page, "Analysis: resolved").get_by_text("No", exact=True), ["Bea"]),
        (card(page, "Analysis: topic").get_by_text("a:b&c"), ["Bea"]),
        (card(page, "Analysis: topic").get_by_text(MARKUP), ["+15550100"]),
    ):
        figure.click()
        expect(page.locator(".results a.who")).to_have_text(found)
        page.go_back()
    link(agents, "retired").click()
    expect(tiles.first).to_have_text("Calls1")
    expect(page.get_by_role("search").get_by_label("Agent")).to_have_value("retired")


def test_the_overviews_links_keep_its_days_its_time_zone_and_its_filters(past, page):
    page.goto(f"{past.http}/#/overview?{JUNE}&tz=UTC")
    link(card(page, "By day"), "Mon, Jun 1, 2020").click()
    expect(page.locator(".tile").first).to_have_text("Calls3")
    expect(card(page, "By day").locator("tbody tr")).to_have_count(1)  # they are two in Tokyo
    page.locator(".tile").first.click()
    expect(page.locator(".results a.who")).to_have_text(["Cy", "Bea", "+15550100"])
    expect(page.get_by_label("Day", exact=True)).to_have_value("2020-06-01")
    expect(page.locator(".chip")).to_contain_text(["Days are those of UTC"])

    page.goto(f"{past.http}/#/overview?since=2020-06-01T01:30Z&until=2020-06-02&transferred=false")
    expect(page.locator(".tile:not([href])")).to_have_text("Transferred0")
    link(card(page, "By day").locator("tr", has_text="Jun 1"), "1").click()
    expect(page.locator(".results a.who")).to_have_text(["Bea"])


def test_pages_and_exports_say_so_until_the_index_has_been_built(past, page):
    at, days = datetime(2019, 5, 1, tzinfo=UTC), "since=2019-05-01&until=2019-05-01"
    notice = page.get_by_text("the gateway is still reading them")
    parts = IndexParts(past.data / "index")
    with parts.open(span_of("20190501"), 60, create=True) as part, part.writing():  # holds it up
        (folder := past.data / "calls" / "20190501").mkdir()
        for _ in range(201):  # more than a search reads without the index
            fields = {"id": call_record.new_id(at), "from": "Eve", "to": "shop", "agent": "desk"}
            record = call_record.encode(fields | {"state": "ended", "started_at": at})
            (folder / f"{fields['id']}.json").write_bytes(record)
        page.goto(f"{past.http}/#/overview?{days}")
        expect(notice).to_be_visible()
        page.goto(f"{past.http}/#/calls?{days}")
        button(page, "Export CSV").click()
        expect(page.get_by_text("Nothing was exported. Some calls cannot be read")).to_be_visible()
        expect(notice).to_be_visible()
        with page.expect_download():
            button(page, "Export what there is").click()
    expect(notice).to_be_hidden()
    expect(page.locator("a.who")).to_have_count(50)


def test_a_gateway_that_cannot_be_reached_is_named(past, page):
    lacking = msgspec.json.encode(Page([], None, unreachable=["east"]))
    page.route("**/v1/calls?*", lambda route: route.fulfill(body=lacking))
    for place, title in (("live", "Live"), ("calls", "Calls")):
        page.goto(f"{past.http}/#/{place}")
        expect(page).to_have_title(f"{title} · Trunkline")
        expect(page.get_by_text("since east cannot be reached")).to_be_visible()


def test_an_export_outlives_its_page_and_says_if_it_was_cut_short(past, page):
    export, held = CsvExport(UTC, []), []
    page.route("**/*format=csv*", lambda route: held.append(route))
    page.goto(f"{past.http}/#/calls?{JUNE}")
    button(page, "Export CSV").click()
    link(page, "Bea").click()
    expect(card(page, "Details")).to_be_visible()
    with page.expect_download():
        held[0].fulfill(body=export.header() + export.note("INCOMPLETE: east, west are away."))
    expect(page.get_by_text("The file that was saved lacks the older calls")).to_be_visible()


def test_the_search_and_the_overview_fit_a_phone(past, page):
    page.set_viewport_size({"width": 360, "height": 640})
    for place in (f"calls?{JUNE}&q=refund&transferred=false", f"overview?{JUNE}"):
        page.goto(f"{past.http}/#/{place}")
        expect(page).to_have_title(f"{place.partition('?')[0].title()} · Trunkline")
        expect(page.locator("tbody tr").first).to_be_visible()
        assert sticking_out(page) == []
