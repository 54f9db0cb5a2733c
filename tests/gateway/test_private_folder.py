import os
import subprocess
import sys
import tempfile

import pytest

from trunkline.gateway.private_folder import private_folder

KILLED = """
import os, pathlib, sys
from trunkline.gateway.private_folder import private_folder
with private_folder(pathlib.Path(sys.argv[1])) as folder:
    (folder / "calls").mkdir()
    os.kill(os.getpid(), 9)
"""


def test_the_next_start_clears_a_killed_processs_folder_but_none_in_use(tmp_path):
    with private_folder(tmp_path) as in_use:
        subprocess.run([sys.executable, "-c", KILLED, tmp_path])
        assert len(list(tmp_path.iterdir())) == 2
        with private_folder(tmp_path) as new:
            assert set(tmp_path.iterdir()) == {in_use, new}
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("kind", ["link", "another user's", "another name"])
def test_what_is_not_ours_is_left_alone(tmp_path, monkeypatch, kind):
    name = "trunkline-run-other" if kind == "another user's" else "trunkline-other"
    (other := tmp_path / name).mkdir()
    (other / "file").touch()
    if kind == "link":
        (tmp_path / "trunkline-run-link").symlink_to(other)
    if kind == "another user's":
        users = iter([os.geteuid() + 1, os.geteuid()])  # for the sweep, and for the new folder
        monkeypatch.setattr(os, "geteuid", lambda: next(users))
    with private_folder(tmp_path):
        monkeypatch.undo()
        assert (other / "file").exists()


def test_a_new_folder_that_another_start_sweeps_away_is_made_again(tmp_path, monkeypatch):
    def swept_at_once(**options):
        monkeypatch.undo()
        made = tempfile.mkdtemp(**options)
        with private_folder(tmp_path):
            return made

    monkeypatch.setattr(tempfile, "mkdtemp", swept_at_once)
    with private_folder(tmp_path) as folder:
        assert folder.is_dir()
