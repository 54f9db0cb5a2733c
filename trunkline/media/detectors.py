"""Listens to all of a process's calls at once, for speech, DTMF tones and beeps."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from trunkline.media import control
from trunkline.media.audio import g711, resample
from trunkline.media.audio.pcm import FRAME_S, Pcm, Samples, to_float, to_pcm
from trunkline.media.channel import Channel
from trunkline.media.detect import dtmf_tones, vad
from trunkline.media.detect.beeps import BeepDetector
from trunkline.media.detect.segmenter import Segmenter
from trunkline.media.events import Sound, SpeechEnded

_WIDE = round(FRAME_S * vad.RATE_HZ)
_SUSPECT_CHANCE = 0.3
_NO_TONES = [-1, -1]


class DetectorState:
    """One call's detector state, apart from its rows in `Detectors`."""

    def __init__(self, channel: Channel) -> None:
        self.channel, self.tones, self.segmenter = channel, dtmf_tones.ToneTracker(), Segmenter()
        self.beeps: BeepDetector | None = None

    def resume(self) -> None:
        """Starts afresh at the line's time, after a bridge during which nothing was detected."""
        before, self.segmenter = self.segmenter, Segmenter(self.channel.now_s)
        self.segmenter.faintest_db, self.tones = before.faintest_db, dtmf_tones.ToneTracker()

    def detect_beeps(self, wanted: bool) -> None:
        """Starts or stops the `Beeped` events."""
        self.beeps = (self.beeps or BeepDetector()) if wanted else None


class Detectors:
    """Runs the DTMF and speech detectors over one batch, in which each call is a row."""

    def __init__(self, vad_model: Path) -> None:
        self._vad = vad.Vad(vad_model)
        self._upsampler = resample.design(g711.RATE_HZ, vad.RATE_HZ, g711.FRAME).matrix
        self._states: list[DetectorState] = []
        self._tapped: set[Channel] = set()
        self._narrow = np.zeros((0, len(self._upsampler)), np.float32)
        self._wide = np.zeros((0, dtmf_tones.SPAN), np.float32)
        self._silence = np.zeros(g711.FRAME, np.int16)

    def tap(self, channel: Channel, tapped: bool) -> None:
        (self._tapped.add if tapped else self._tapped.discard)(channel)

    def listen(self, calls: Sequence[tuple[DetectorState, control.Route]]) -> None:
        states, narrow, already_wide = list[DetectorState](), list[Pcm](), dict[int, Pcm]()
        for state, route in calls:
            frame = state.channel.inbound(route)
            if state.channel.bridged:
                continue
            if not (route.sending or route.early):
                frame = self._silence  # music on hold is not the caller
            if len(frame) == _WIDE:
                already_wide[len(states)], frame = frame, self._silence
            states.append(state)
            narrow.append(frame)
        if states != self._states:
            self._rearrange(states)
        if not states:
            return
        fresh = to_float(np.concatenate(narrow)).reshape(-1, g711.FRAME)
        self._narrow = np.hstack([self._narrow[:, g711.FRAME :], fresh])
        wide = self._narrow @ self._upsampler
        for row, frame in already_wide.items():
            wide[row] = to_float(frame)
        self._find_beeps(wide)
        self._find_dtmf(wide)
        self._find_speech(wide)
        for state, samples in zip(states, wide, strict=True) if self._tapped else ():
            if (channel := state.channel) in self._tapped and channel.now_s:
                channel.reports.append(Sound(channel.now_s, to_pcm(samples).tobytes()))

    def _rearrange(self, states: list[DetectorState]) -> None:
        rows = {state: row for row, state in enumerate(self._states)}
        self._states, sources = states, [rows.get(state, -1) for state in states]
        self._narrow = vad.rearranged(self._narrow, sources)
        self._wide = vad.rearranged(self._wide, sources)
        self._vad.rearrange(sources)

    def _find_beeps(self, wide: Samples) -> None:
        for row, state in enumerate(self._states):
            if not (state.beeps and state.channel.now_s):  # which is zero until the answer
                continue
            if beep := state.beeps.feed(wide[row], state.channel.now_s):
                state.channel.reports.append(beep)

    def _find_dtmf(self, wide: Samples) -> None:
        """Reports DTMF digits, and silences their tones in `wide`."""
        self._wide = np.hstack([self._wide[:, _WIDE:], wide])
        detected = dtmf_tones.detect(self._wide)
        for row, (state, found) in enumerate(zip(self._states, detected, strict=True)):
            if found == _NO_TONES and state.tones.idle:
                continue
            if (digit := state.tones.feed(found)) and not state.channel.transmitter.pending_dtmf:
                state.channel.receive_dtmf(digit, "tone")  # and not the echo of our own
            if found[1] >= 0:
                wide[row] = 0
                state.channel.hide_tone()

    def _find_speech(self, wide: Samples) -> None:
        for row, window, chance, skipped in self._vad.feed(wide):
            channel = (state := self._states[row]).channel
            echo = channel.echo.explains(chance > _SUSPECT_CHANCE)
            if event := state.segmenter.feed(window, chance, channel.now_s, echo, skipped):
                if not (channel.route and channel.route.early):
                    channel.reports.append(event)
                elif isinstance(event, SpeechEnded) and event.pcm:
                    channel.reports.append(control.EarlySpeech(event.pcm))
