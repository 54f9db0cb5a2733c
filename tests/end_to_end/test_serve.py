from pathlib import Path

import pytest

from tests.support import servers
from tests.support.sipp import sipp
from trunkline.sim.phones.dialler import CallFailedError
from trunkline.sim.phones.sip_phone import dial


def test_calls_are_listed_newest_first_in_pages(loadtest, tmp_path):
    sipp(tmp_path, loadtest, "uac", "-m", "5", "-r", "20")
    first = loadtest.get("/v1/calls", limit=2).json()
    rest = loadtest.get("/v1/calls", limit=500, cursor=first["next"]).json()
    calls = first["calls"] + rest["calls"]
    assert (len(first["calls"]), rest["next"]) == (2, None)
    assert [call["id"] for call in calls] == [call["id"] for call in loadtest.calls()]
    assert [call["started_at"] for call in calls] == sorted(
        (c["started_at"] for c in calls), reverse=True
    )


def test_the_phone_rings_until_the_greeting_is_ready_and_can_be_cancelled(tmp_path):
    (config := tmp_path / "app.toml").write_text(f'[agents.a]\ngreeting = "{"a long one " * 19}"')
    with servers.gateway(tmp_path, "--config", config) as gateway:
        sipp(tmp_path, gateway, "cancel")
        record = gateway.finished_call()
        servers.eventually(lambda: gateway.get("/v1/workers").json()["workers"][0]["load"] == 0)
    assert (record["end_reason"], record["answered_at"], record["turns"]) == ("cancelled", None, [])


async def test_without_a_redis_server_and_with_two_media_processes(tmp_path):
    (config := tmp_path / "app.toml").write_text(
        '[voice]\nengine = "replay"\n[recognizer]\nengine = "replay"\n[media]\nprocesses = 2\n'
        '[agents.a]\ngreeting = "Hello."\nnumbers = ["+15555550199"]'
    )
    with servers.gateway(tmp_path, "--config", config, env={"PATH": ""}) as gateway:
        place = "{}:{}".format(*gateway.sip)
        async with dial(f"15555550199@{place}") as one, dial(gateway.uri) as two:
            assert await one.next_reply(quiet_s=0.1) and await two.next_reply(quiet_s=0.1)
            low, high = sorted([one.route.port, two.route.port])  # either process may start first
            assert low < 25000 <= high
        with pytest.raises(CallFailedError, match="404"):
            async with dial(f"42@{place}"):
                pass
    assert "fakeredis" in gateway.log.read_text()


def test_no_child_outlives_a_killed_serve(tmp_path):
    def alive(pid):
        status = Path(f"/proc/{pid}/stat")
        return status.exists() and status.read_text().rpartition(")")[2].split()[0] != "Z"

    with servers.gateway(tmp_path, "--config", servers.LOADTEST) as gateway:
        pid = gateway.process.pid
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        assert len(children) == 3
        gateway.process.kill()
        servers.eventually(lambda: not any(map(alive, children)))
