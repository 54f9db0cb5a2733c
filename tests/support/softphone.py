"""The mouth and ear that every softphone in the tests has."""

import numpy as np

from tests.support import servers
from tests.support.signals import tone
from trunkline.media.audio import wav
from trunkline.media.audio.pcm import to_float, to_pcm

RATE_HZ = 16_000
AGENT_HZ = 375  # the replay voice's hum
WAV_HEADER = 44
_WINDOW_S = 0.2
_LONGEST_CALL_S = 120


class Softphone:
    """A subclass has `play(path)`, and a `_recording()` that gives a growing file and its rate."""

    def __init__(self, folder):
        self._folder, self._files, self._ear = folder, 0, (None, 0)

    def say(self, pcm):
        self._files += 1
        path = self._folder / f"microphone-{self._files}.wav"
        silence = np.zeros(_LONGEST_CALL_S * RATE_HZ, np.int16)
        wav.write(path, np.concatenate([np.asarray(pcm, np.int16), silence]), RATE_HZ)
        self.play(str(path))

    def whistle(self, hertz):
        self.say(to_pcm(tone(hertz, _LONGEST_CALL_S, RATE_HZ, level=0.2)))

    def hears(self, hertz):
        """Waits for a tone that comes after the last one that was waited for."""
        servers.eventually(lambda: self._listen(hertz))

    def forget(self):
        """What has been heard so far no longer counts."""
        self._listen(None)

    def _listen(self, hertz):
        path, rate_hz = self._recording()
        start = self._ear[1] if self._ear[0] == path else WAV_HEADER
        data, size = path.read_bytes() if path else b"", 2 * round(_WINDOW_S * rate_hz)
        for at in range(start, len(data) - size, size // 4):
            self._ear = (path, at + size // 4)
            if hertz and _is_mostly(hertz, np.frombuffer(data[at : at + size], np.int16)):
                return True
        return False


def _is_mostly(hertz, pcm):
    power = np.abs(np.fft.rfft(to_float(pcm) * np.hanning(len(pcm)))) ** 2
    near = np.abs(np.arange(len(power)) / _WINDOW_S - hertz) <= 20
    return pcm.std() > 300 and power[near].sum() > 0.6 * power.sum()
