import random
from collections import Counter, defaultdict

import numpy as np
import pytest

from tests.support.signals import snr_db, tone
from trunkline.media.audio.g711 import LAWS
from trunkline.media.audio.jitter_buffer import JitterBuffer
from trunkline.media.audio.pcm import to_pcm
from trunkline.media.rtp.rtp_packet import Packet

LAW = LAWS["PCMU"]
LOUD = np.random.default_rng(0).integers(-8000, 8000, 8000 * 60).astype(np.int16)


def packets(pcm, size=160, sequence=65500, timestamp=2**32 - 8000, ssrc=1):
    """Both counters wrap within the first two seconds."""
    return [
        Packet(0, (sequence + n) % 2**16, (timestamp + n * size) % 2**32, ssrc, LAW.encode(part))
        for n, part in enumerate(pcm.reshape(-1, size))
    ]


class Line:
    def __init__(self, arrivals, extra_ticks=30):
        """`arrivals` are (tick, packet)."""
        self.counts = Counter()
        buffer = JitterBuffer(8000, lambda kind: LAW, self.counts)
        due = defaultdict(list)
        for tick, packet in arrivals:
            due[int(tick)].append(packet)
        self.frames, self.delays_s, self.reported_s = [], [], []
        for tick in range(max(due) + 1 + extra_ticks):
            for packet in due[tick]:
                buffer.push(packet)
            self.frames.append(buffer.pull())
            self.delays_s.append((buffer._target - buffer._least) / 8000)
            self.reported_s.append(buffer.delay_s)
        assert {len(frame) for frame in self.frames} == {160}
        self.pcm = np.concatenate(self.frames)
        self._bytes = self.pcm.tobytes()

    def tick_of(self, packet):
        """When it was played, or None. Its start may have been blended with PLC."""
        at = self._bytes.find(LAW.decode(packet.payload)[40:].tobytes())
        return None if at < 0 else at // 320


def test_a_clean_line_is_passed_through_with_no_delay():
    sent = packets(LOUD[:32000])
    line = Line(enumerate(sent))
    assert np.array_equal(line.pcm[:32000], LAW.decode(LAW.encode(LOUD[:32000])))
    assert not line.counts


@pytest.mark.parametrize("gap", [0, 3, 40])
@pytest.mark.parametrize("restart", [{"ssrc": 2}, {"sequence": 14, "timestamp": 900_000}])
def test_a_gap_before_a_restart_is_not_reported_as_delay(gap, restart):
    before, after = packets(LOUD[:8000]), packets(LOUD[8000:16000], **restart)
    line = Line([*enumerate(before), *enumerate(after, 50 + gap)])
    assert line.tick_of(after[-1]) == 99 + gap and set(line.reported_s) == {0}


@pytest.mark.parametrize("size", [80, 240, 320, 480])
def test_any_packet_size_plays_whole(size):
    sent = packets(LOUD[:28800], size)
    line = Line(((n + 1) * size / 160, packet) for n, packet in enumerate(sent))
    assert LAW.decode(LAW.encode(LOUD[2000:28800])).tobytes() in line.pcm.tobytes()


def test_the_delay_grows_to_cover_jitter_and_reordering():
    rng, sent = random.Random(0), packets(LOUD[:160000])
    line = Line((n + rng.uniform(0, 5), packet) for n, packet in enumerate(sent))
    played = [line.tick_of(packet) for packet in sent[50:]]
    assert None not in played and set(np.diff(played)) == {1}
    assert max(line.delays_s) == pytest.approx(0.08)


def test_the_delay_shrinks_again_in_a_pause_without_losing_speech():
    pcm = LOUD[:160000].copy()
    pcm[96000:104000] = 0
    sent = packets(pcm)
    line = Line((max(n, 108) if n >= 100 else n, packet) for n, packet in enumerate(sent))
    waits = [line.tick_of(packet) - n for n, packet in enumerate(sent) if not 600 <= n < 650]
    assert (waits[50], waits[200], waits[599], waits[600]) == (0, 8, 8, 0)


def test_a_lost_packet_is_filled_by_plc_and_moves_nothing():
    voice = to_pcm(tone(130, 2, level=0.3) + tone(390, 2, level=0.2))
    line = Line((n, packet) for n, packet in enumerate(packets(voice)) if n != 50)
    assert snr_db(line.frames[50], voice[8000:8160]) > 12
    assert snr_db(line.pcm[8160:16000], voice[8160:]) > 30
    assert line.counts == {"rtp_lost": 1}


def test_a_long_gap_fades_to_silence_and_the_senders_silence_is_not_loss():
    sent = packets(LOUD[:32000])
    later = [packet._replace(sequence=(packet.sequence - 100) % 2**16) for packet in sent[150:]]
    line = Line([*enumerate(sent[:50]), *enumerate(later, 150)])
    assert line.frames[50].any() and not np.any(line.frames[53:150])
    assert line.tick_of(later[0]) == 150 and not line.counts


def test_duplicates_and_latecomers_are_counted_and_not_played():
    sent = packets(LOUD[:16000])
    line = Line([*enumerate(sent), (10, sent[10]), (30, sent[20])])
    assert [line.tick_of(packet) for packet in sent] == list(range(100))
    assert line.counts == {"rtp_duplicate": 1, "rtp_late": 1}


@pytest.mark.parametrize(
    "change",
    [
        {"ssrc": 2, "sequence": 7},
        {"timestamp": 5_000_000},
        {"timestamp": 2**31},
        {"timestamp": 6400},
    ],
)
def test_a_stream_that_starts_afresh_is_followed_at_once(change):
    sent = packets(LOUD[:16000]) + packets(
        LOUD[16000:32000], **{"sequence": 64, "timestamp": 8000} | change
    )
    line = Line(enumerate(sent))
    assert [line.tick_of(packet) for packet in sent] == list(range(200))


@pytest.mark.parametrize("drift", [0.99, 1.01])
def test_a_drifting_clock_does_not_build_up_delay(drift):
    sent = packets(LOUD)
    line = Line((n * drift, packet) for n, packet in enumerate(sent))
    waits = [tick - n * drift for n in range(0, 3000, 10) if (tick := line.tick_of(sent[n]))]
    assert len(waits) > 290 and max(waits) < 16


def test_a_flood_is_bounded():
    line = Line((0, packet) for packet in packets(LOUD[:160000]))
    assert line.counts["rtp_overflow"] == 800
