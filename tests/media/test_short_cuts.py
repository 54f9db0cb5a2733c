"""The usual tick takes short cuts, which must change nothing."""

import random
from unittest import mock

import msgspec
import numpy as np
import pytest

from trunkline.common.network import Address
from trunkline.media.channel import Channel
from trunkline.media.control import Route
from trunkline.media.rtp import dtmf, rtp_packet

PEER, STRANGER = Address("127.0.0.2", 4000), Address("127.0.0.9", 4000)
ROUTE = Route(*PEER, "PCMA", 8, {8: "PCMA", 0: "PCMU"}, (96,), sending=True, receiving=True)
TICKS = 1500


def traffic(rng):
    """For each tick, what arrives: long runs, with every kind of trouble between them."""
    due = [[] for _ in range(TICKS + 20)]
    kind, sequence, timestamp, ssrc, size, delay = 8, 65_000, 2**32 - 50_000, 1, 160, 0
    for tick in range(TICKS):
        trouble, copies, source, late = rng.randrange(400), 1, PEER, 0
        match trouble:
            case 0 | 1:
                copies = 2 * trouble
            case 2:
                late = rng.randrange(12)
            case 3:
                delay = rng.randrange(6)
            case 4:
                source = STRANGER
            case 5:
                kind = 8 - kind
            case 6:
                ssrc += 1
            case 7:
                timestamp += rng.choice([-90_000, 80, 90_000])
            case 8:
                sequence += rng.choice([-500, 5000])
        size = 80 if trouble == 9 else 160
        payload = rng.randbytes(size) if tick % 100 < 60 else b"\xd5" * size
        if trouble == 10:
            payload = dtmf.payload("5", 800, end=True)
        sequence, timestamp = (sequence + 1) % 2**16, (timestamp + 160) % 2**32
        packet = rtp_packet.Packet(
            96 if trouble == 10 else kind, sequence, timestamp, ssrc, payload
        )
        due[tick + delay + late] += [(bytes(packet), source)] * copies
    return due


def command(rng, channel, clip):
    playout = channel.playout
    match rng.randrange(300):
        case n if n < 20:
            playout.add(clip, rng.randbytes(2 * rng.randrange(3000)), n < 3)
        case n if n < 26:
            playout.pause(n == 20)
        case 26:
            channel.report(playout.flush())
        case n if n < 32:
            playout.loop(rng.randbytes(500 * (n == 27)))
        case 32:
            channel.transmitter.press("7")
        case n if n < 36:
            codec = "PCMU" if n == 35 else "PCMA"
            changes = {"sending": n != 33, "receiving": rng.random() > 0.2, "codec": codec}
            channel.connect(msgspec.structs.replace(ROUTE, **changes))


def call(seed, short_cuts):
    rng = random.Random(seed)
    with mock.patch("secrets.randbits", return_value=7):
        channel = Channel(8000, timeout_s=1)
    channel.connect(ROUTE)
    if not short_cuts:
        channel._receiver.run_from = lambda packet, source: None
        channel.playout.pull = lambda: (np.array((got := channel.playout._pull())[0]), got[1])
    ticks = []
    for tick, arrivals in enumerate(traffic(rng)):
        command(rng, channel, tick // 50)
        sent = channel.outbound(channel.route)
        for data, source in arrivals:
            channel.receive(data, source, 0.02 * tick + rng.uniform(0, 0.01))
        ticks.append((sent, channel.inbound(channel.route).tobytes()))
    channel.close()
    return ticks, channel.reports


@pytest.mark.parametrize("seed", range(20))
def test_a_call_sounds_and_counts_the_same_without_them(seed):
    with mock.patch.object(rtp_packet, "parse", wraps=rtp_packet.parse) as parse:
        quick = call(seed, short_cuts=True)
    assert quick == call(seed, short_cuts=False)
    assert parse.call_count < 0.8 * TICKS
