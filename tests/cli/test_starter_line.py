"""Calls the line that `trunkline init` writes, on the real CPU models."""

import pytest

from tests.support import servers

pytestmark = pytest.mark.realtime


@pytest.mark.heavy
def test_plain_serve_answers_and_both_scenarios_pass(tmp_path):
    folder = tmp_path / 'Bob\'s "line": é'
    assert servers.run("init", folder).returncode == 0
    with servers.gateway(folder, env=servers.REAL_MODELS) as gateway:
        anyone = gateway.uri.replace("support", "demo")  # whom simulate calls with no --target
        done = servers.run("simulate", "scenarios", "--target", anyone, "--jobs", 2, cwd=folder)
        assert done.returncode == 0, done.stdout + done.stderr
        turns = [turn for call in gateway.calls() for turn in call["turns"]]
    assert "Hello there, this is Acme. How can I help?" in [turn["text"] for turn in turns]
    assert [use["name"] for turn in turns for use in turn["tools"]] == ["order_status"]
    assert any(turn["passages"] for turn in turns)
    assert "WARNING" not in gateway.log.read_text()
