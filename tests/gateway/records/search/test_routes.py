import csv
import io
from urllib.parse import parse_qsl

import msgspec
import pytest

from tests.gateway.records.search.parts import api, call, ids, stored
from trunkline.gateway.api.routes import search as routes
from trunkline.gateway.fleet import call_finder
from trunkline.gateway.fleet.peers import Peers
from trunkline.gateway.records.call_record import TransferAttempt
from trunkline.gateway.records.call_store import CallStore
from trunkline.gateway.records.search import index


async def all_pages(client, query, cursor=()):
    found = []
    while True:
        page = (await client.get("/calls", params=[*query, *cursor])).raise_for_status().json()
        found += ids(page["calls"])
        if not page["next"]:
            return found
        cursor = [("cursor", page["next"])]


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("sinse=1", "Did you mean 'since'?"),
        ("caller=1", "no parameter 'caller'"),
        ("from=", "at least 1 character"),
        ("agent=a&agent=b", "only once"),
        ("since=yesterday", "a date such as"),
        ("since=01/02/2026", "a date such as"),
        ("since=1767012345", "a date such as"),  # a Unix time, and no day of 1767
        ("since=1767012312345", "a date such as"),
        ("since=2026-03-01-05:00", "a date such as"),
        ("since=2026-01-02&until=2026-01-01", "before since"),
        ("until=9999-12-31", "a date such as"),
        ("since=2026-01-03&until=2026-01-01", "before since"),
        ("tz=../etc", "IANA"),
        ("tz=Europe", "IANA"),
        ("min_delay_s=-1", "greater than"),
        ("q=" + "a" * 201, "at most 200"),
    ],
)
async def test_a_parameter_is_never_ignored(tmp_path, query, words):
    async with api(CallStore(stored(tmp_path))) as client:
        for path in ("/calls", "/overview"):
            response = await client.get(f"{path}?{query}")
            assert response.status_code == 422 and words in response.text


@pytest.mark.parametrize(
    ("query", "hours"),
    [
        ("since=2026-01-02&until=2026-01-02", [47, 39, 24]),
        ("since=2026-01-02&until=2026-01-02&tz=Asia/Tokyo", [24, 15]),
        ("since=2026-01-02T00:00:00+09:00&until=2026-01-02T00:00Z", [15]),
        ("since=2026-01-01 10:00&until=2026-01-02T10:00&tz=America/New_York", [24, 15]),
        ("since=2026-01-02T23:00:00.000001Z", [48]),
        ("until=2026-01-01T14:00:00.000001Z", [14]),
        ("until=1969-01-01", []),
    ],
)
async def test_days_and_times_are_in_the_zone_that_is_named(keep, query, hours):
    calls = {hour: call(hour) for hour in (14, 15, 24, 39, 47, 48)}
    async with api(await keep(*calls.values())) as client:
        assert ids((await client.get(f"/calls?{query}")).json()["calls"]) == ids(
            calls[hour] for hour in hours
        )


async def test_pages_have_each_match_once_with_live_calls_and_equal_times(keep):
    calls = [call(n // 5, "refund" if n % 3 else "thanks") for n in range(30)]
    store = await keep(*calls[::2])
    for each in calls[1::2]:
        store.update(msgspec.structs.replace(each, state="active", end_reason=None))
    wanted = sorted((each.id for n, each in enumerate(calls) if n % 3), reverse=True)
    async with api(store) as client:
        query = [("q", "refund"), ("limit", 3)]
        assert await all_pages(client, query) == wanted
        live = await all_pages(client, [*query, ("state", "live")])
        assert live == [each for each in wanted if each in store.live]
        first = (await client.get("/calls", params=query)).json()
        for each in (*calls[1::2], call(99, "refund")):
            await store.finish(each)
        assert await all_pages(client, query, [("cursor", first["next"])]) == wanted[3:]


async def test_a_brief_call_keeps_the_turn_that_matches(keep):
    async with api(await keep(call(0, "A refund.", [1]))) as client:
        for query, text in (("q=refund", "A refund."), ("q=", "Yes.")):
            (found,) = (await client.get(f"/calls?brief=true&{query}")).json()["calls"]
            assert [turn["text"] for turn in found["turns"]] == [text]


async def test_each_figure_is_right_and_leads_to_exactly_its_calls(keep, monkeypatch):
    monkeypatch.setattr(call_finder, "_SUMMARIES_AT_ONCE", 2)
    failed = [TransferAttempt("sales", "1", True, call(0).started_at, "busy")]
    spring = 24 * 66  # 8 March, which has 23 hours in New York
    calls = [
        call(spring + 4, delays_s=[9], agent="a", analysis={"ok": True, "score": 2.0}),
        call(spring + 5, delays_s=[1, 2], agent="a", end_reason="transferred"),
        call(spring + 6, delays_s=[3], agent="b", transfers=failed, analysis={"ok": None}),
        call(spring + 27, agent="b", analysis={"ok": False, "score": 5, "topic": "a:b & c" * 99}),
        call(spring + 28, agent="b", answered_at=None, turns=[], end_reason="busy"),
    ]
    (store := await keep(*calls)).update(call(spring + 7, state="active"))
    async with api(store) as client:
        overview = (await client.get("/overview?tz=America/New_York")).json()
        total = overview["total"]
        assert (total["calls"], total["handled"], total["handled_share"]) == (5, 3, 0.75)
        assert total["endings"] == {"caller_hangup": 3, "transferred": 1, "busy": 1}
        assert total["delay"] == {"replies": 4, "p50_s": 2, "p95_s": 9}
        assert total["analysis"]["ok"]["values"] == {"true": 1, "false": 1, "null": 1}
        assert total["analysis"]["score"]["mean"] == 3.5
        assert [(row["day"][5:], row["agent"], row["calls"]) for row in overview["rows"]] == [
            ("03-09", "b", 1),
            ("03-08", "a", 1),
            ("03-08", "b", 2),
            ("03-07", "a", 1),
        ]
        for row in (total, *overview["days"], *overview["agents"], *overview["rows"]):
            figures = [
                ({}, row["calls"]),
                ({"answered": True}, row["answered"]),
                ({"transferred": True}, row["transferred"]),
                ({"answered": True, "transferred": False}, row["handled"]),
                *(({"end_reason": reason}, n) for reason, n in row["endings"].items()),
            ]
            for name, field in row["analysis"].items():
                figures.append(({"analysis": name}, field["calls"]))
                figures += [({"analysis": f"{name}:{v}"}, n) for v, n in field["values"].items()]
            for more, count in figures:
                query = [*parse_qsl(row["filter"]), *more.items()]
                assert len(await all_pages(client, query)) == count, query
        for few in (1, 99):
            monkeypatch.setattr(index, "_FEW", few)
            for slow in ([("min_delay_s", 3)], [("min_delay_s", 3), ("q", "yes")]):
                assert await all_pages(client, slow) == ids([calls[2], calls[0]])
        part = (await client.get("/overview?since=2026-03-08T05:30:00Z")).json()["days"][-1]
        assert await all_pages(client, parse_qsl(part["filter"])) == [calls[2].id]


async def exported(keep, calls, query=""):
    async with api(await keep(*calls)) as client:
        response = await client.get(f"/calls?format=csv&{query}")
    assert response.headers["content-type"] == "text/csv; charset=utf-8"
    assert response.text.startswith("\ufeffid,")
    return response.text[1:]


async def test_an_export_has_every_match_and_a_column_for_each_field(keep, monkeypatch):
    monkeypatch.setattr(routes, "_EXPORTED_AT_ONCE", 7)
    calls = [call(n, 'Ça "va",\nnon?', [1.5], analysis={"n": -n}) for n in range(60)]
    calls[0].analysis["old"], calls[0].caller, calls[0].callee = 1, "+15551234567", "020794601"
    text = await exported(keep, [*calls, call(99)], "q=va&tz=Asia/Tokyo")
    rows = list(csv.DictReader(io.StringIO(text, newline="")))
    assert ids(rows) == ids(calls[::-1]) and rows[0]["analysis.n"] == "-59"
    assert {
        "started_at": "2026-01-01 09:00:00",
        "duration_s": "60",
        "from": "'+15551234567",
        "to": "'020794601",
        "transferred": "false",
        "slowest_reply_s": "1.5",
        "analysis": '{"old":1}',
        "transcript": 'agent: Hello.\ncaller: Ça "va",\nnon?\nagent: Yes.',
    }.items() <= rows[-1].items()
    assert (await exported(keep, [], "q=va&limit=2")).count("\r\n") == 3


async def test_an_export_that_loses_a_gateway_says_so_in_its_last_row(keep, monkeypatch):
    monkeypatch.setattr(routes, "_EXPORTED_AT_ONCE", 2)
    names = iter([[], []])  # for the first page's two questions, and then one that has no address
    monkeypatch.setattr(Peers, "names", property(lambda _: next(names, ["away"])))
    lines = (await exported(keep, map(call, range(5)))).split("\r\n")
    assert len(lines) == 5 and lines[3].startswith("INCOMPLETE") and "away" in lines[3]


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
async def test_no_cell_can_become_a_formula(keep, delimiter):
    texts = ["=1+1", "+1", "-1+2", "@SUM(1)", " =1", "\t=1", "\r=1", "\0=1", "\u200b=1", "\uff1d1"]
    texts += ["a;=1", 'a";"=1', "a\n=1", 'a",=1', "a" * 40_000 + ",=1"]
    calls = [
        call(n, t, caller=t, agent=t, variables={t: t}, analysis={"summary": t, "f": t, t[:9]: t})
        for n, t in enumerate(texts)
    ]
    csv.field_size_limit(2**20)
    rows = csv.reader(io.StringIO(await exported(keep, calls), newline=""), delimiter=delimiter)
    cells = [cell for row in rows for cell in row]
    assert not [c for c in cells if c.lstrip(" \t\r\n\u200b\0").startswith(tuple("=+-@\uff1d"))]
    assert delimiter != "," or max(map(len, cells)) < 32_767
