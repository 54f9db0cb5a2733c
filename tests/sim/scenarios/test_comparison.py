"""Pass rates, and what counts as worse."""

import random
from pathlib import Path

import msgspec
import pytest
from scipy import stats

from trunkline.agent.transcript import Turn
from trunkline.common.errors import TrunklineError
from trunkline.sim.phones.impairments import CLEAN
from trunkline.sim.scenarios.reporting import comparison
from trunkline.sim.scenarios.reporting.comparison import EarlierRun, compare, read_earlier
from trunkline.sim.scenarios.reporting.pass_rates import pass_rates
from trunkline.sim.scenarios.results import HeardTurn, Improvisation, Result
from trunkline.sim.scenarios.steps import Scenario

SCENARIO = Scenario(Path("a.yaml"), "a", (), CLEAN, 0, "en")
PLAYED = Improvisation("a goal")


def run(outcome="passed", delay_s=0.6, name="a", **fields):
    turns = [HeardTurn("agent", "Yes.", 1, 2, delay_s)]
    fields = {"file": f"{name}.yaml", **fields}
    return Result(name=name, outcome=outcome, turns=turns, seed=0, line={}, **fields)


def runs(passed, failed, **fields):
    return [run(outcome, **fields) for outcome in ["passed"] * passed + ["failed"] * failed]


def verdicts(before, now, phone="sip"):
    return [(each.verdict, each.name) for each in compare(EarlierRun("sip", before), now, phone)]


@pytest.mark.parametrize(("passed", "failed"), [(20, 0), (0, 5), (7, 3), (1, 1)])
def test_a_pass_rate_has_wilsons_interval(passed, failed):
    (rate,) = pass_rates([*runs(passed, failed), run(name="once")])
    wanted = stats.binomtest(passed, passed + failed).proportion_ci(method="wilson")
    assert (rate.low, rate.high) == pytest.approx(wanted, abs=1e-4)


def test_an_error_or_a_skip_is_no_pass():
    (rate,) = pass_rates([run(), run("error"), run("skipped"), run()])
    assert str(rate) == "2 of 4 passed, 1 skipped: 50% (95% interval 15% to 85%)"
    (rate,) = pass_rates([run("failed"), run("skipped"), run("skipped")])
    assert str(rate) == "1 of 3 failed, and the rest were skipped"


def test_the_tests_agree_with_scipys():
    before, now = [0.5, 0.9, 0.6, 0.7, 0.4], [0.8, 1.1, 0.65, 1.3]
    ranked = stats.mannwhitneyu(now, before, alternative="greater", method="asymptotic")
    assert comparison._rank_sum(before, now) == pytest.approx(ranked.pvalue)
    exact = stats.fisher_exact([[9, 6], [2, 18]], "greater")
    assert comparison._fisher((2, 20), (9, 15)) == pytest.approx(exact.pvalue)
    signs = stats.binomtest(8, 10, alternative="greater")
    assert comparison._sign_test(8, 10) == pytest.approx(signs.pvalue)


@pytest.mark.parametrize(
    ("before", "now", "verdict"),
    [
        ([run()], [run("failed")], "worse"),
        ([run()], [run("error")], "worse"),
        ([run("failed")], [run()], "better"),
        ([run("failed")], [run("failed")], None),
        ([run()], [run("skipped")], "note"),
        ([run(improvisation=PLAYED)], [run("failed", improvisation=PLAYED)], "unsure"),
        (runs(19, 1), runs(17, 3), "unsure"),
        (runs(19, 1), runs(9, 11), "worse"),
        (runs(9, 11), runs(19, 1), "better"),
        ([run()], [run(delay_s=0.69)], None),
        ([run()], [run(delay_s=0.9)], "unsure"),
        ([run()], [run(delay_s=1.7)], "worse"),
        (runs(8, 0), runs(8, 0, delay_s=0.8), "worse"),
        (runs(50, 0), runs(50, 0, delay_s=0.62), None),  # sure, but nobody would notice
        (runs(8, 0), runs(8, 0, delay_s=0.4), "better"),
    ],
)
def test_a_change_is_told_from_chance(before, now, verdict):
    assert verdicts(before, now) == ([(verdict, "a")] if verdict else [])


def test_a_filler_does_not_hide_a_slower_answer():
    before, now = ([run(record_turns=[Turn("agent", answer_delay_s=s)])] for s in (1, 6))
    (change,) = compare(EarlierRun("sip", before), now, "sip")
    assert change.verdict == "worse" and change.detail.startswith("answered after 1000 ms")
    now[0].turns[0].delay_s = 6  # with no filler it is one change, and not two
    assert verdicts(before, now) == [("worse", "a")]


def test_one_run_of_many_scenarios_shows_that_all_are_slower():
    before, now = ([run(delay_s=s, name=name) for name in "abcdefghij"] for s in (0.6, 0.85))
    assert verdicts(before, now)[0] == ("worse", "All scenarios")
    assert verdicts(before, now, "webrtc") == [("note", "Delays")]


@pytest.mark.parametrize("repeat", [1, 10])
def test_an_unchanged_agent_with_noisy_results_is_seldom_called_worse(repeat):
    dice = random.Random(0)

    def suite():
        return [
            run(
                "passed" if dice.random() < 0.8 else "failed",
                dice.gauss(0.8, 0.15),
                n,
                improvisation=PLAYED,
            )
            for n in "abcdefghij" * repeat
        ]

    alarms = sum("worse" in dict(verdicts(suite(), suite())) for _ in range(200))
    assert alarms <= 10


def test_scenarios_are_matched_when_their_folder_has_moved_and_the_rest_are_named():
    now = [run("failed", file="ci/a.yaml"), run(name="new")]
    wanted = [("worse", "a"), ("note", "new"), ("note", "gone")]
    assert verdicts([run(), run(name="gone")], now) == wanted


def test_results_from_before_repeats_and_judgements_are_read(tmp_path):
    old = {"name": "a", "file": "a.yaml", "outcome": "passed", "seed": 0, "line": {"loss": 0}}
    data = msgspec.json.encode({"target": "sip:a@b", "phone": "sip", "scenarios": [old]})
    (path := tmp_path / "r.json").write_bytes(b"\xef\xbb\xbf" + data)
    (change,) = compare(read_earlier(path, [SCENARIO]), [run("failed")], "sip")
    assert change.detail == "passed, and now failed"


@pytest.mark.parametrize(
    "data",
    [b"", b"<testsuites/>", b'{"levels": []}', b"[]", b"\xff\xfe{", b'{"phone": "sip", "scen', None,
     msgspec.json.encode(EarlierRun("sip", [run(name="another")]))],
)  # fmt: skip
def test_a_wrong_file_is_named(tmp_path, data):
    if data is not None:
        (tmp_path / "r.json").write_bytes(data)
    with pytest.raises(TrunklineError, match=r"--compare: .*r\.json"):
        read_earlier(tmp_path / "r.json", [SCENARIO])
