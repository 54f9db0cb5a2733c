import contextlib
import os
import shutil
import subprocess
import sys
import tempfile

import pytest

from tests.support.disk import fill, small_disk, use_up_inodes
from trunkline.common.errors import TrunklineError
from trunkline.gateway.private_folder import PrivateFolder, private_folder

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


@pytest.mark.parametrize("kind", ["link", "another user's", "another name", "a namesake", "a copy"])
def test_what_is_not_ours_is_left_alone(tmp_path, monkeypatch, kind):
    name = "trunkline-other" if kind in ("link", "another name") else "trunkline-run-20260101"
    (other := tmp_path / name).mkdir()
    (other / "file").touch()
    if kind != "a namesake":
        mark = {"link": "trunkline-run-link", "a copy": "trunkline-run-original"}.get(kind, name)
        (other / ".trunkline-run").write_text(mark)
    if kind == "link":
        (tmp_path / "trunkline-run-link").symlink_to(other)
    if kind == "another user's":
        users = iter([os.geteuid() + 1, os.geteuid()])  # for the sweep, and for the new folder
        monkeypatch.setattr(os, "geteuid", lambda: next(users))
    with private_folder(tmp_path):
        monkeypatch.undo()
        assert (other / "file").exists()


def test_a_new_folder_outlasts_another_starts_sweep(tmp_path, monkeypatch):
    def swept_at_once(**options):
        monkeypatch.undo()
        made = tempfile.mkdtemp(**options)
        with private_folder(tmp_path):
            return made

    monkeypatch.setattr(tempfile, "mkdtemp", swept_at_once)
    with private_folder(tmp_path) as folder:
        assert folder.is_dir()


def test_a_removed_folder_is_locked_again_when_it_is_renewed(tmp_path):
    with contextlib.closing(PrivateFolder([tmp_path])) as folder:
        shutil.rmtree(folder.path)
        folder.renew()
        with private_folder(tmp_path):
            assert (folder.path / ".trunkline-run").exists()
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
@pytest.mark.parametrize("use_up", [fill, use_up_inodes])
def test_a_full_parent_is_passed_over_or_named(tmp_path, use_up):
    with small_disk(tmp_path / "disk", "64k", inodes=9) as disk:
        use_up(disk.path)
        with contextlib.closing(PrivateFolder([disk.path, tmp_path])) as folder:
            assert folder.path.parent == tmp_path
        with pytest.raises(TrunklineError, match=r"disk \(No space left.*Make room"):
            PrivateFolder([disk.path])
        assert list(disk.path.glob("trunkline-*")) == []
