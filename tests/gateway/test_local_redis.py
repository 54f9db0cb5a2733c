"""The private Redis, both the real one and fakeredis."""

import asyncio
import shutil
import signal
import sys
from pathlib import Path

import psutil
import pytest

from tests.support import requirements
from tests.support.servers import eventually_async
from trunkline.common.errors import TrunklineError
from trunkline.contracts import registry
from trunkline.gateway import local_redis as module
from trunkline.gateway import supervisor
from trunkline.gateway.local_redis import local_redis
from trunkline.gateway.private_folder import private_folder

pytestmark = pytest.mark.realtime

SLOW_TO_LISTEN = """
import os, socket, sys, time
socket.socket(socket.AF_UNIX).bind(sys.argv[sys.argv.index("--unixsocket") + 1])
time.sleep(0.3)
os.execv(REAL, [REAL, *sys.argv[1:]])
"""


@pytest.fixture(params=["redis", "fakeredis"])
def either(request, monkeypatch):
    path = Path(requirements.program("redis-server")).parent if request.param == "redis" else ""
    monkeypatch.setenv("PATH", str(path))


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Puts a Python script on PATH as redis-server."""

    def install(code):
        real, path = requirements.program("redis-server"), tmp_path / "redis-server"
        path.write_text(f"#!{sys.executable}\nREAL = {real!r}\n{code}")
        path.chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))

    return install


def folder_of(redis):
    return Path(redis.url.removeprefix("unix://")).parent


def process_of(redis):
    children = psutil.Process().children()
    return next(each for each in children if str(folder_of(redis)) in " ".join(each.cmdline()))


async def test_it_has_no_port_and_its_folder_is_private_and_short(either, tmp_path, monkeypatch):
    (long := tmp_path / ("x" * 120)).mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(long))
    async with local_redis() as redis:
        process = process_of(redis)
        assert process.net_connections("inet") == []
        assert folder_of(redis).stat().st_mode & 0o777 == 0o700
    assert not folder_of(redis).exists() and not process.is_running()


async def test_many_clients_at_once_each_get_their_own_long_reply(either):
    async def echo(key):
        await client.set(key, value := key * 500_000)
        return await client.mget(key) == [value]

    async with local_redis() as redis, await registry.connect(redis.url) as client:
        assert all(await asyncio.gather(*(echo(b"%d" % n) for n in range(8))))


@pytest.mark.parametrize(
    ("either", "fault"),
    [("redis", "killed"), ("redis", "hung"), ("redis", "folder deleted"), ("fakeredis", "killed")],
    indirect=["either"],
)
async def test_it_is_replaced_at_the_same_url(either, fault, monkeypatch, caplog):
    monkeypatch.setattr(supervisor, "_CHECK_S", 0.01)
    monkeypatch.setattr(supervisor, "_HUNG_CHECKS", 2)
    async with local_redis() as redis:
        first = process_of(redis)
        if fault == "folder deleted":
            shutil.rmtree(folder_of(redis))
        else:
            first.send_signal(signal.SIGKILL if fault == "killed" else signal.SIGSTOP)
        await eventually_async(lambda: not first.is_running())
        await eventually_async(lambda: "Starting it again" in caplog.text and redis.supervisor.up)
        with private_folder(folder_of(redis).parent):  # another start's sweep
            await (await registry.connect(redis.url)).aclose()
        assert folder_of(redis).stat().st_mode & 0o777 == 0o700


async def test_it_starts_on_a_python_that_was_built_without_memfd_create(either, monkeypatch):
    monkeypatch.delattr("os.memfd_create", raising=False)
    async with local_redis() as redis, await registry.connect(redis.url) as client:
        assert await client.ping()


async def test_the_start_waits_for_an_answer_and_not_for_the_sockets_file(program):
    program(SLOW_TO_LISTEN)
    async with local_redis() as redis:
        await (await registry.connect(redis.url)).aclose()


@pytest.mark.parametrize(
    ("code", "cause"), [("exit('Bad directive')", "Bad directive"), (SLOW_TO_LISTEN, "no answer")]
)
async def test_a_first_start_that_fails_says_why(program, monkeypatch, code, cause):
    program(code.replace("0.3", "600"))
    monkeypatch.setattr(module, "_START_S", 0.2 if cause == "no answer" else 600)
    with pytest.raises(TrunklineError, match=f"(?s)redis-server could not.*{cause}.*--redis"):
        async with local_redis():
            pass
