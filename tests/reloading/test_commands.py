"""`trunkline serve --reload`, and `trunkline doctor` on a file."""

import pytest

from tests.reloading.parts import agents, logged, write
from tests.support import servers

pytestmark = pytest.mark.realtime

AGENT = '[agents.desk]\npython = "desk.py:agent"\n'
DESK = "from trunkline import Agent\nagent = Agent()\n"


def test_serve_reloads_at_each_save_and_gets_over_a_mistake(tmp_path):
    write(config := tmp_path / "app.toml", AGENT)
    (python := tmp_path / "desk.py").write_text(DESK)
    with servers.gateway(tmp_path, "--config", config, "--reload") as gateway:
        python.write_text("agent = (")
        logged(gateway, "SyntaxError")
        write(config, f"{AGENT}[agents.more]\n")
        logged(gateway, "SyntaxError", times=2)
        assert agents(gateway) == ["desk"]
        python.write_text(DESK)
        servers.eventually(lambda: agents(gateway) == ["desk", "more"], 90)


@pytest.mark.parametrize(
    ("options", "python", "status", "words"),
    [
        (["--check"], DESK, 0, "It loads: agents 1, trunks 0, webhooks 0.\n  note  voices"),
        ([], "import os; os._exit(0)", 1, "freezes its process.\nChecks that failed: 1."),
    ],
)
def test_the_doctor_loads_a_file_and_leaves_no_data(tmp_path, options, python, status, words):
    write(tmp_path / "trunkline.toml", f'{AGENT}voice = "zoe"\n')
    (tmp_path / "desk.py").write_text(python)
    done = servers.run("doctor", *options, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (status, "") and words in done.stdout
    assert not (tmp_path / "trunkline-data").exists()
