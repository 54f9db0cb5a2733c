"""`trunkline scenario`: turns a finished call's record, and its recording, into a scenario."""

import io
import re
from collections import Counter
from pathlib import Path
from typing import Any

import msgspec
import soundfile
import yaml

from trunkline.agent.privacy.card_masker import MASK
from trunkline.agent.privacy.redaction import HIDDEN
from trunkline.agent.transcript import Turn
from trunkline.common.errors import TrunklineError
from trunkline.gateway.records import call_record
from trunkline.media.audio import wav
from trunkline.sim.phones.gateway_api import ask

_LEAD_S, _TAIL_S = 0.3, 0.2
_PHRASE_WORDS = 4
_UNPROMPTED_S = 3
_VOICE_NOTE = "# The caller's voice is English. For this language, add `voice:` and a Piper voice."


async def write_scenario(call: str, path: Path) -> None:
    """Writes the scenario of `call`, a record's file or URL. Its audio goes in a folder too."""
    record, recording = await _fetch(call)
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise TrunklineError(f"A scenario's name ends in .yaml, as in {path.stem or 'call'}.yaml.")
    for place in (path, path.with_suffix("")):
        if place.exists():
            raise TrunklineError(f"{place} exists already. Choose another name.")
    try:
        clips = _Clips(recording, path.with_suffix("")) if recording else None
        scenario: dict[str, Any] = {"name": f"Call {record.id}"}
        if language := _language(record):
            scenario["language"] = language
        scenario["steps"] = _steps(record, clips)
        text = yaml.safe_dump(scenario, allow_unicode=True, sort_keys=False)
        if language not in (None, "en") and "\n- say:" in text:
            text = f"{_VOICE_NOTE}\n{text}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(0o600)  # as private as the record
        path.write_text(text, "utf-8")
    except OSError as error:
        raise TrunklineError(f"Cannot write {path}: {error.strerror}.") from None
    except soundfile.LibsndfileError as error:
        raise TrunklineError(f"Cannot read the recording: {error.error_string}") from None


async def _fetch(call: str) -> tuple[call_record.Record, bytes | None]:
    remote = call.lower().startswith(("http://", "https://"))
    try:
        data = (await ask(call)).content if remote else Path(call).read_bytes()
        record = call_record.decode(data)
        if record.state != "ended" or not record.turns:
            raise TrunklineError("The call must have ended, and something must have been said.")
        if remote:
            return record, (await ask(f"{call}/recording")).content if record.recorded else None
        recording = Path(call).with_suffix(".wav")
        if not recording.exists():
            return record, None
        with soundfile.SoundFile(io.BytesIO(data := recording.read_bytes())) as sound:
            wav.require_whole(sound, str(recording))
        return record, data
    except soundfile.LibsndfileError as error:
        raise TrunklineError(f"Cannot read the recording: {error.error_string}") from None
    except OSError as error:
        raise TrunklineError(f"Cannot read {error.filename}: {error.strerror}.") from None
    except (msgspec.DecodeError, ValueError) as error:
        raise TrunklineError(f"{call} is not a call's record: {error}.") from None


def _language(record: call_record.Record) -> str | None:
    """The one that the agent spoke most, or else the caller. Older records name none."""
    spoken, known = Counter[str](), [turn for turn in record.turns if turn.language]
    for turn in [each for each in known if each.role == "agent"] or known:
        spoken[str(turn.language)] += len(turn.text)
    return max(spoken, key=spoken.__getitem__, default=None)


class _Clips:
    def __init__(self, recording: bytes, folder: Path) -> None:
        both, self._rate_hz = soundfile.read(io.BytesIO(recording), dtype="int16", always_2d=True)
        self._caller, self._folder, self._count = both[:, 0], folder, 0

    def save(self, turn: Turn) -> str | None:
        start_s, end_s = max((turn.start_s or 0) - _LEAD_S, 0), (turn.end_s or 0) + _TAIL_S
        pcm = self._caller[int(start_s * self._rate_hz) : int(end_s * self._rate_hz)]
        if not len(pcm) or len(self._caller) < (turn.end_s or 0) * self._rate_hz:
            return None  # the recording broke off before the turn's end
        self._count += 1
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        wav.write(file := self._folder / f"{self._count}.wav", pcm, self._rate_hz)
        return f"{self._folder.name}/{file.name}"


def _steps(record: call_record.Record, clips: _Clips | None) -> list[Any]:
    steps: list[Any] = []
    turns = [turn for turn in record.turns if turn.text]
    for before, turn in zip([None, *turns], turns, strict=False):
        if turn.role == "caller":
            steps.append(step := _callers_step(turn, record.dtmf, clips))
            if before and before.interrupted and before.start_s is not None and turn.start_s:
                lead_s = _LEAD_S if "play" in step else 0
                after_s = max(turn.start_s - lead_s - before.start_s, 0)
                step["interrupt_after"] = f"{after_s * 1000:.0f}ms"
            continue
        gap_s = (turn.start_s or 0) - (before.end_s or 0) if before else 0
        if before and before.role == "agent" and gap_s > _UNPROMPTED_S:
            steps.append({"stay_silent": f"{gap_s:.0f}s"})
        if not turn.interrupted or turn is turns[-1]:
            steps.append({"expect": _phrase(turn.text)})
    if referred := [t for t in record.transfers if not t.warm and record.line == "sip"]:
        user = re.sub(r"^(sips?|tel):\+?|^\+|[@;].*", "", referred[0].to)
        return [*steps, {"expect_transfer": user}]
    by_agent = record.end_reason in ("agent_hangup", "caller_silent")
    return [*steps, "expect_hang_up" if by_agent else "hang_up"]


def _callers_step(turn: Turn, dtmf: str, clips: _Clips | None) -> dict[str, str]:
    if HIDDEN in turn.text:  # it will not load until someone has chosen test digits
        return {"press": "test digits in place of the secure entry"}
    if MASK.search(turn.text):
        return {"press": "a test card in place of the masked one"}
    if turn.text in dtmf:
        return {"press": turn.text}
    clip = clips and clips.save(turn)
    return {"play": clip} if clip else {"say": turn.text}


def _phrase(text: str) -> str:
    """Picks a few plain words. Numbers and names are the likeliest to change or be misheard."""
    text = text.replace(HIDDEN, ".").replace("\u2019", "'")
    runs = re.findall(r"\b[^\W\d_]+(?:[ '][^\W\d_]+)*\b", text)
    longest: list[str] = max((run.split() for run in runs), key=len, default=[])
    return " ".join(longest[:_PHRASE_WORDS])
