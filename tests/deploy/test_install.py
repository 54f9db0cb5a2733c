"""Installs as a user does: into a new venv, with today's versions of the dependencies."""

import subprocess
import sys
import tempfile

import pytest

from tests.support import servers

STATIC = servers.ROOT / "trunkline/gateway/console/static"
STARTER = servers.ROOT / "trunkline/cli/starter"


def check(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout


@pytest.mark.timeout(1800)
def test_a_wheel_and_a_git_url_both_answer_a_call_outside_the_checkout(tmp_path):
    check(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, servers.ROOT)
    check(sys.executable, "-m", "venv", tmp_path / "venv")
    pip, program = tmp_path / "venv/bin/pip", tmp_path / "venv/bin/trunkline"
    env = {"XDG_CACHE_HOME": str(tmp_path / "cache")} | servers.REAL_MODELS
    for source in (next(tmp_path.glob("*.whl")), f"git+{servers.ROOT.as_uri()}"):
        check(pip, "install", source)
        assert "torch" not in check(pip, "list").split()
        with servers.gateway(tmp_path / "elsewhere", program=[program], env=env) as gateway:
            check(program, "call", gateway.uri, "--say", "Where is my order?")
            assert gateway.finished_call()["turns"][-1]["text"] == "What is your order number?"
            assert gateway.get("/").content == (STATIC / "index.html").read_bytes()
            for file in STATIC.rglob("*.*"):
                served = gateway.get(f"/static/{file.relative_to(STATIC)}")
                assert served.content == file.read_bytes()
        check(program, "init", line := tempfile.mkdtemp(dir=tmp_path))
        check("diff", "--recursive", "--exclude=__*", STARTER, line)
        check(pip, "uninstall", "--yes", "trunkline")
