"""`trunkline serve` is killed and started again, and then replaced, on the same ports."""

import asyncio
import contextlib

import pytest

from tests.fleet.moves.parts import (
    BACK,
    CODE,
    CONFIG,
    ask,
    own_ports,
    received,
    record_when,
    said,
    traced,
)
from tests.fleet.parts import ENGINES, options_status
from tests.support import servers
from tests.support.servers import eventually_async
from trunkline.sim.phones.sip_phone import dial

pytestmark = pytest.mark.heavy
RETIRED = '[agents.retired]\nnumbers = ["200"]\ngreeting = "Hello."\nsilence_s = 0\n'


async def test_a_restart_and_a_replacement_resume_what_they_can_and_hang_up_on_the_rest(tmp_path):
    (tmp_path / "desk.py").write_text(CODE)
    (config := tmp_path / "app.toml").write_text(ENGINES + CONFIG + RETIRED)
    options = "--config", config, *own_ports(), "--data", (data := tmp_path / "data")

    def start(name):
        serve = servers.gateway(tmp_path / name, *options, env={"TRUNKLINE_WORKER_MAX_CALLS": "4"})
        return asyncio.to_thread(stack.enter_context, serve)

    def journalled(text):
        with contextlib.suppress(FileNotFoundError):
            return sum(text in path.read_text() for path in data.glob("live/*/2*.json"))

    with contextlib.ExitStack() as stack:
        killed = await start("killed")
        place = "{}:{}".format(*killed.sip)
        async with dial(f"sip:desk@{place}") as phone, dial(f"sip:200@{place}") as other:
            await ask(killed, phone, 4, "Noted.")
            await eventually_async(lambda: journalled("Noted.") and journalled('"agents":') == 2)
            killed.process.kill()
            config.write_text(ENGINES + CONFIG)

            restarted = await start("restarted")
            await record_when(restarted, phone, lambda record: BACK in " ".join(said(record)))
            await ask(restarted, phone, 5, "Green.")
            lost = await record_when(restarted, other, servers.ended)
            assert (lost["end_reason"], lost["gateway_moves"]) == ("gateway_lost", 0)
            assert "no agent retired" in lost["end_detail"]
            await eventually_async(lambda: received(other, "BYE"))

            assert (restarted.get("/readyz").status_code, options_status(restarted)) == (200, 200)
            restarted.process.terminate()
            await eventually_async(lambda: restarted.get("/readyz").json()["status"] == "stopping")
            assert (restarted.get("/readyz").status_code, options_status(restarted)) == (503, 503)
            await ask(restarted, phone, 1, "Open.")  # it drains, as there is no other yet
            replacement = await start("replacement")
            assert await asyncio.to_thread(restarted.process.wait, 60) == 0
            record = await ask(replacement, phone, 5, "Green.")
            assert (record["gateway_moves"], " ".join(said(record)).count(BACK)) == (2, 1)
            assert not phone.ended and "checkpoint" not in record
        record = await record_when(replacement, phone, servers.ended)
        await eventually_async(lambda: traced(tmp_path, record) == ["start", "end"])
    assert record["end_reason"] == "caller_hangup"
    assert {path.name for path in data.glob("live/*/*")} == {"reserve"}
    assert not any("checkpoint" in path.read_text() for path in data.glob("calls/*/*.json"))
