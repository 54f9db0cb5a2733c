"""What `trunkline serve` keeps when it is killed, or its disk is full or tampered with."""

import shutil

import psutil

from tests.fleet.parts import SECRET, Receiver, metric
from tests.fleet.test_operation import converse, serve
from tests.support import servers
from tests.support.disk import fill, open_to_others, small_disk
from tests.support.servers import eventually
from trunkline.sim.phones.sip_phone import dial


def names(receiver, record):
    return [id_.removeprefix(f"{record['id']}-") for id_ in list(receiver.events)]


async def test_a_killed_serve_delivers_its_events_in_order_when_it_starts_again(tmp_path):
    with Receiver() as receiver:
        receiver.status = 503
        with serve(tmp_path, receiver.table, env={"HOOK": SECRET}) as gateway:
            shutil.rmtree(gateway.data)
            for child in psutil.Process(gateway.process.pid).children():
                if child.name() == "redis-server":
                    child.kill()
            async with dial(gateway.uri) as phone:
                await converse(phone)
            record = gateway.finished_call()
            eventually(lambda: list(gateway.data.glob("calls/*/*.json")))
            gateway.process.kill()
        assert open_to_others(gateway.data) == []
        receiver.status = 200
        with serve(tmp_path, receiver.table, env={"HOOK": SECRET}) as gateway:
            eventually(lambda: receiver.of("call.ended"))
            eventually(lambda: not metric(gateway, "trunkline_webhook_backlog_calls"))

            route = f"/v1/calls/{record['id']}/recording"
            (file,) = gateway.data.glob("calls/*/*.wav")
            file.write_bytes(part := gateway.get(route).content[:-1000])
            assert gateway.get(route).status_code == 410
            assert gateway.get(route, partial=True).content == part
        turns = [f"turn-{number}" for number in range(len(record["turns"]))]
        assert names(receiver, record) == ["started", *turns, "ended"]
        assert [path.name for path in gateway.data.glob("live/*/*")] == ["reserve"]


async def test_a_stop_on_a_full_disk_fails_and_the_next_start_has_everything(tmp_path):
    with Receiver() as receiver, small_disk(tmp_path / "data") as disk:
        receiver.status = 503
        options = {"program": [*disk.enter, *servers.TRUNKLINE], "env": {"HOOK": SECRET}}
        with serve(tmp_path, receiver.table, **options) as gateway:
            filler = fill(disk.path)
            async with dial(gateway.uri) as phone:
                await converse(phone)
            record = gateway.finished_call()
            recording = gateway.get(f"/v1/calls/{record['id']}/recording").status_code
            eventually(lambda: gateway.get("/healthz").json()["down"] == ["disk"])
            assert gateway.get("/healthz").status_code == 200
        assert not record["recorded"] and "has no recording" in gateway.log.read_text()
        assert (gateway.process.returncode, recording) == (1, 404)
        assert record["id"] in gateway.log.read_text().splitlines()[-2]
        assert "We are open" not in gateway.log.read_text()

        receiver.status = 200
        fill(disk.path)
        with serve(tmp_path, receiver.table, **options) as gateway:
            assert gateway.calls() == [record]
            eventually(lambda: receiver.of("call.ended"))
            filler.unlink()
        assert gateway.process.returncode == 0
        assert [path.stem for path in disk.path.glob("calls/*/*.json")] == [record["id"]]
