"""What each of the four reports shows."""

import html
import io
import json

import junitparser
import numpy as np
import pytest
from msgspec.structs import replace
from rich.console import Console

from trunkline.agent.transcript import Turn
from trunkline.sim.scenarios.reporting import reports, terminal
from trunkline.sim.scenarios.reporting.comparison import ScenarioChange
from trunkline.sim.scenarios.reporting.details import side_by_side
from trunkline.sim.scenarios.results import (
    HeardTurn,
    Judgement,
    Result,
    ScenarioRun,
    SkippedStep,
)
from trunkline.sim.scenarios.targets import CallTarget

ODD = "<b>[/red]{{ 7 * 7 }}&"
TARGET = CallTarget.of(None, None)
FAILED = Result(
    name=f"name{ODD}",
    file="a.yaml",
    outcome="failed",
    seed=0,
    line={},
    run=1,
    turns=[HeardTurn("caller", "Bye.", 1, 2), HeardTurn("agent", f"But die{ODD}", 3, 4, 1)],
    record_turns=[Turn("agent", f"Goodbye{ODD}\x1b[2J", 3.1, 4.1)],
    skipped_steps=[SkippedStep(4, f"needs audio{ODD}")],
)
JUDGEMENT = Judgement(5, f"claim{ODD}", True, f"reason{ODD}", "small-model")
PASSED = replace(FAILED, outcome="passed", run=2, skipped_steps=[], judgements=[JUDGEMENT])
RUN = [ScenarioRun(FAILED, np.zeros((40_000, 2), np.int16)), ScenarioRun(PASSED)]
CHANGES = [ScenarioChange("worse", f"changed{ODD}", "passed, and now failed")]


def on_the_terminal():
    terminal.summarise(Console(file=(out := io.StringIO())), [FAILED, PASSED], CHANGES)
    assert "\x1b" not in out.getvalue()
    return out.getvalue()


def in_junit():
    text = reports.as_junit(RUN, TARGET, CHANGES)
    scenarios, compared = whole = junitparser.JUnitXml.fromstring(text.encode())
    assert (whole.tests, whole.failures, compared.failures) == (3, 2, 1)
    assert [case.name[-7:] for case in scenarios] == [", run 1", ", run 2"]
    return html.unescape(text)


def in_html():
    page = reports.as_html(RUN, TARGET, CHANGES)
    assert "<b>" not in page
    return html.unescape(page)


@pytest.mark.parametrize("report", [on_the_terminal, in_junit, in_html])
def test_a_report_shows_everything_and_its_text_stays_text(report):
    text = report()
    for words in "name", "But die", "Goodbye", "skipped: needs audio", "claim", "reason", "changed":
        assert words + ODD in text
    assert "a model's judgement (small-model)" in text
    assert "1 of 2 passed: 50% (95% interval 9% to 91%)" in text


def test_a_pass_by_the_benefit_of_the_doubt_says_so():
    turn = HeardTurn("agent", "Your water number?", 3, 4, also_fits=["Your order number?"])
    assert "“Your water number?” was taken for “Your order number?”" in reports.as_html(
        [ScenarioRun(replace(PASSED, turns=[turn]))], TARGET, []
    )


def test_a_pass_never_stands_for_the_checks_that_were_skipped():
    run = [ScenarioRun(replace(PASSED, skipped_steps=[SkippedStep(4, "it needs audio", True)]))]
    (suite,) = junitparser.JUnitXml.fromstring(reports.as_junit(run, TARGET).encode())
    assert [case.is_skipped for case in suite] == [False, True]
    assert (suite.tests, suite.skipped) == (2, 1)
    terminal.summarise(Console(file=(out := io.StringIO())), [run[0].result])
    for text in out.getvalue(), reports.as_html(run, TARGET):
        assert "1 passed (without 1 check that needs audio)" in text
        assert "line 4, skipped: it needs audio" in text


def test_the_json_has_it_all_as_fields():
    body = json.loads(reports.as_json(RUN, TARGET, CHANGES))
    first, second = body["scenarios"]
    assert (first["skipped_steps"][0]["line"], second["judgements"][0]["holds"]) == (4, True)
    assert (body["pass_rates"][0]["rate"], body["changes"][0]["verdict"]) == (0.5, "worse")


def test_the_record_is_set_beside_what_was_heard_at_that_time():
    heard = [("agent", "Hi.", 0, 2), ("caller", "Hours?", 2.2, 3), ("agent", "Nine to six", 4, 8)]
    recorded = [
        ("agent", "Hello.", 0.1, 2.1),
        ("caller", "Ours?", 2.3, 3.1),
        ("agent", "Nine", 4, 5),
        ("agent", "to six.", 5.5, 8),
        ("agent", "Lost on the way.", 12, 13),
    ]
    turns = [HeardTurn(*each) for each in heard]
    rows = side_by_side(replace(FAILED, turns=turns, record_turns=[Turn(*t) for t in recorded]))
    assert [(row.heard and row.heard.text, row.recorded) for row in rows] == [
        ("Hi.", ["Hello."]),
        ("Hours?", ["Ours?"]),
        ("Nine to six", ["Nine", "to six."]),
        (None, ["Lost on the way."]),
    ]
