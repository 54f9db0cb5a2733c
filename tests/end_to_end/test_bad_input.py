import asyncio
import random
import socket

import numpy as np
import pytest

from tests.support import servers
from trunkline.media.rtp import rtp_packet
from trunkline.sim.phones.sip_phone import dial


def fails(folder, command, *arguments, config=""):
    (folder / "app.toml").write_text(config)
    ports = ["--sip", "127.0.0.1:0"] * (command != "worker") + ["--http", "127.0.0.1:0"]
    done = servers.run(
        command,
        "--config",
        "app.toml",
        *ports,
        *arguments,
        cwd=folder,
        env={"CUDA_VISIBLE_DEVICES": ""},
    )
    assert done.returncode == 1 and "Traceback" not in done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("[voice]\nengin = 'piper'", "app.toml, line 2: voice.engin: unknown key. Did you mean"),
        ("[recognizer]\nmodel = './gone'\n[agents.a]", "gone is not a folder"),
        (
            "[recognizer]\nmodel = 'not a name'\n[agents.a]",
            "recognizer.model: cannot get config.json",
        ),
        ("[media]\nvad_model = 'app.toml'\n[agents.a]", "is not silero_vad_16k.safetensors"),
        ((servers.ROOT / "config" / "gpu.toml").read_text(), "needs an NVIDIA GPU"),
    ],
    ids=["key", "folder", "hub id", "vad", "gpu"],
)
def test_a_config_that_cannot_work_stops_serve_with_a_message(tmp_path, config, message):
    assert message in fails(tmp_path, "serve", config=config)


@pytest.mark.parametrize(
    ("command", "flag", "kind"),
    [
        ("serve", "--sip", socket.SOCK_DGRAM),
        ("serve", "--http", socket.SOCK_STREAM),
        ("worker", "--http", socket.SOCK_STREAM),
    ],
)
def test_a_port_in_use_is_named_with_its_flag(tmp_path, command, flag, kind):
    with socket.socket(socket.AF_INET, kind) as holder:
        holder.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*holder.getsockname())
        message = fails(tmp_path, command, flag, address)
    assert f"{address}: the port is in use" in message and flag in message


def test_a_missing_redis_is_named_without_its_password(tmp_path):
    url = f"redis://:hunter2@127.0.0.1:{servers.free_port()}"
    message = fails(tmp_path, "gateway", "--redis", url, config="[agents.a]")
    assert "does not answer" in message and "hunter2" not in message


def test_bad_http_requests_get_errors(loadtest):
    assert loadtest.get("/v1/calls/..%2Findex.sqlite").status_code == 404
    assert loadtest.get("/v1/calls", cursor="nonsense").status_code == 422
    assert loadtest.get("/v1/calls", limit=0).status_code == 422


async def test_broken_sip_and_stray_rtp_are_counted_and_the_call_does_not_notice(loadtest):
    rng = random.Random(0)
    before = loadtest.get("/healthz").json()["dropped"].get("sip_malformed", 0)
    async with dial(loadtest.uri) as phone:
        media = (phone.route.host, phone.route.port)
        await phone.next_reply(most_s=0.2)
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as stranger:
            for n in range(50):
                stranger.sendto(
                    b"INVITE sip:a@b SIP/2.0\r\nVia " + rng.randbytes(200), loadtest.sip
                )
                stranger.sendto(
                    bytes(rtp_packet.Packet(101, n, 800 * n, 7, b"\x05\x8a\x01\x00")), media
                )
                stranger.sendto(b"\0" + rng.randbytes(n), media)
                await asyncio.sleep(0.01)
        await phone.next_reply(quiet_s=0.3)

    record = loadtest.finished_call()
    assert loadtest.get("/healthz").json()["dropped"]["sip_malformed"] == before + 50
    assert (record["media"]["rtp_malformed"], record["dtmf"]) == (50, "")
    # The phone's own first packets count too, if they reach a busy media process before the route.
    assert 50 <= record["media"]["rtp_stray"] < 100
    assert [turn["text"] for turn in record["turns"]] == ["Hello, how can I help you today?"]
    assert set(np.diff([heard.packet.sequence for heard in phone.heard])) == {1}
