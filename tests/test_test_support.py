"""The rules of the test run itself: what is retried, and what may be skipped."""

import pytest

from tests.support.servers import ROOT

pytestmark = pytest.mark.slow
PAUSE = """
watcher = request.config.stash[pauses._WATCHER_KEY].process
watcher.send_signal(signal.SIGSTOP); time.sleep(0.3); watcher.send_signal(signal.SIGCONT)
"""


@pytest.fixture
def run(pytester, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.delenv("CI", raising=False)

    def run(marker, body):
        lines = "".join(f"    {line}\n" for line in body.strip().splitlines())
        pytester.makepyfile(
            "import signal, time, pytest\nfrom tests.support import pauses, requirements\n"
            f"tries = []\n@pytest.mark.{marker}\ndef test_it(request):\n{lines}"
        )
        plugins = "-p", "tests.support.pauses", "-p", "tests.support.requirements"
        return pytester.runpytest_subprocess(*plugins)

    return run


def test_a_failure_is_retried_after_a_pause_of_the_machine(run):
    result = run("realtime", f"tries.append(1)\nif len(tries) > 1: return{PAUSE}assert False")
    assert result.parseoutcomes().items() >= {"passed": 1, "rerun": 1}.items()


def test_any_other_failure_stands(run):
    body = "pauses.PauseWatcher.longest_since = lambda *_: 0\ntries.append(1)\nassert tries[1:]"
    result = run("realtime", body)
    result.assert_outcomes(failed=1)
    assert "It did not pause." in result.stdout.str()


def test_a_missing_program_is_named_and_skipped_but_fails_in_ci(run, monkeypatch):
    result = run("slow", "requirements.program('no-such-peer')")
    result.assert_outcomes(skipped=1)
    assert "Not installed: Debian's no-such-peer" in result.outlines[-2]
    monkeypatch.setenv("CI", "true")
    run("slow", "requirements.program('no-such-peer')").assert_outcomes(failed=1)


def test_a_quick_test_may_not_need_a_program(run):
    run("filterwarnings('default')", "requirements.program('sh')").assert_outcomes(failed=1)
