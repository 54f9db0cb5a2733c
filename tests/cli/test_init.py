"""What `trunkline init` writes, prints and leaves alone. test_starter_line.py calls the line."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from typer.testing import CliRunner

from tests.docs.test_blocks import faults
from trunkline.cli import app
from trunkline.common.errors import TrunklineError
from trunkline.settings.loading import load_settings

WRITTEN = {
    "trunkline.toml",
    "tools.py",
    "faq/questions.md",
    "scenarios/order.yaml",
    "scenarios/returns.yaml",
}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def files(folder="."):
    return {str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "name",
    ["line", "a/b/c", "-", "-P", "~", 'it\'s "$(exit)" {{name}}: \\', "two\nlines", "é\udcff"],
    ids=ascii,
)
def test_any_name_gets_a_config_that_loads_and_a_command_that_leads_there(name):
    printed = run("init", "--", name).stdout_bytes
    assert files(name) == WRITTEN
    cd = re.search(rb"    (cd .*?) && \S+ serve\n", printed, re.S)[1]
    there = subprocess.run([b"sh", b"-c", cd + b" && pwd"], capture_output=True, check=True).stdout
    assert os.fsdecode(there) == f"{Path(name).absolute()}\n"
    assert list(faults(load_settings(Path(name, "trunkline.toml"), environ={}))) == []


def test_the_present_folder_keeps_its_other_files():
    Path("notes.txt").write_text("mine")
    assert "cd " not in run("init", ".").stdout
    assert files() == WRITTEN | {"notes.txt"}


@pytest.mark.parametrize("name", ["trunkline.toml", "tools.py", "faq", "scenarios"])
@pytest.mark.parametrize("make", [Path.touch, Path.mkdir, lambda path: path.symlink_to("gone")])
def test_nothing_is_written_if_one_name_is_taken(name, make):
    make(Path(name))
    with pytest.raises(TrunklineError, match=f"already has {name}, so nothing"):
        run("init", ".")
    assert [path.name for path in Path().iterdir()] == [name]


@pytest.mark.parametrize("name", ["file", "file/line"])
def test_a_file_in_the_way_is_kept(name):
    Path("file").write_text("mine")
    with pytest.raises(TrunklineError, match="Not a directory"):
        run("init", name)
    assert Path("file").read_text() == "mine"


def test_a_failure_half_way_removes_all_that_was_made_and_no_more():
    """Linux takes paths of up to 4095 bytes, which leaves room for all files but the scenarios."""
    Path("mine").mkdir()
    with pytest.raises(TrunklineError, match=r"scenarios/\w+\.yaml: File name too long"):
        run("init", ("mine" + f"/{'x' * 200}" * 21)[:4078])
    assert list(Path().rglob("*")) == [Path("mine")]


def test_the_next_steps_in_the_comments_are_a_whole_config():
    run("init", ".")
    config = Path("trunkline.toml")
    config.write_text(re.sub(r"(?m)^# (?=\[|\w+ = )", "", config.read_text()))
    settings = load_settings(config, environ={})
    agent = settings.agents["support"]
    assert list(faults(settings)) == []
    assert settings.llm and settings.trunks and agent.lookup and agent.analysis
    assert agent.transfers["people"].hours


@pytest.mark.parametrize("command", ["serve", "doctor"])
def test_the_folders_config_is_read_unless_another_is_named(command):
    for name in ("trunkline.toml", "other.toml"):
        Path(name).write_text("no_such_key = 1")
    with pytest.raises(TrunklineError, match=r"^trunkline\.toml, line 1"):
        run(command)
    with pytest.raises(TrunklineError, match=r"^other\.toml, line 1"):
        run(command, "--config", "other.toml")
