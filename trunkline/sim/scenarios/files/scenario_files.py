"""Turns scenario files into scenarios, or into errors that name the file, line and cause."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from trunkline.common import sip_headers
from trunkline.common.call_variables import as_texts
from trunkline.common.errors import TrunklineError
from trunkline.common.prose.languages import base_language, language_tag
from trunkline.media.audio import wav
from trunkline.media.audio.g711 import RATE_HZ
from trunkline.media.events import DTMF_DIGITS
from trunkline.settings.value_types import seconds
from trunkline.sim.phones.impairments import CLEAN, PRESETS, Impairments
from trunkline.sim.scenarios import steps
from trunkline.sim.scenarios.files import answer_steps, check_steps, document
from trunkline.sim.scenarios.files.document import ScenarioError, Value
from trunkline.sim.speech import VOICES

_SUFFIXES = (".yaml", ".yml")
_OF_A_PERSONA = ("persona", "goal", "max_turns", "checks")
_TOP = (
    *("steps", "name", "line", "seed", "voice", "language", "from", "headers", "variables"),
    *("answer", *_OF_A_PERSONA),
)
_OPTIONS = {
    "say": ("voice", "interrupt_after"),
    "play": ("interrupt_after",),
    "press": ("interrupt_after",),
    "pause": (),
    "stay_silent": (),
    "hold": (),
    "hang_up": (),
    "expect": ("within", "answer_within"),
    "expect_not": (),
    "expect_heard": (),
    "expect_tool": ("with",),
    "expect_silence": (),
    "expect_transfer": ("within",),
    "expect_hang_up": ("within",),
    "expect_ending": (),
    "expect_analysis": (),
    "judge": (),
}
_STEP_KEYS = (*_OPTIONS, "voice", "interrupt_after", "within", "answer_within", "with")
_WAITS = {"pause": steps.PauseStep, "stay_silent": steps.StaySilentStep, "hold": steps.HoldStep}
_BARE: dict[str, type[steps.Step]] = {
    "hang_up": steps.HangUpStep,
    "expect_hang_up": steps.ExpectHangUp,
    "expect_transfer": steps.ExpectTransfer,
}
_CLOSING = steps.HangUpStep | steps.ExpectEnding | steps.ExpectAnalysis
_ENDING = _CLOSING | steps.ExpectHangUp | steps.ExpectTransfer
_AFTER_THE_CALL = steps.SpanCheck | steps.ExpectEnding | steps.ExpectAnalysis | steps.JudgeStep
_MOST_BARE_S, _MOST_PLAYED_S = 60, 300
_USUAL_TURNS, _MOST_TURNS = 10, 100


def load_all(paths: Sequence[Path]) -> list[steps.Scenario]:
    """Loads files, and those in folders. Its error has the first fault of every bad one."""
    files, scenarios, faults = list[Path](), [], []
    for path in paths:
        found = sorted(filter(_is_scenario, path.rglob("*"))) if path.is_dir() else [path]
        if not found:
            faults.append(f"There is no .yaml file in {path}.")
        files += found
    for file in dict.fromkeys(files):
        try:
            scenarios.append(load(file))
        except TrunklineError as error:
            faults.append(str(error))
    if faults:
        raise ScenarioError("\n".join(faults))
    return scenarios


def _is_scenario(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES and not path.name.startswith(".") and path.is_file()


def keys_of(path: Path) -> dict[str, Value]:
    root = document.read(path)
    top = {"steps": root} if root.is_list else root.table(_TOP)
    if "steps" in top:
        for key in filter(top.__contains__, _OF_A_PERSONA):
            raise top[key].error("this does not go with steps. A persona has 'checks' instead.")
    elif not ("persona" in top and "goal" in top):
        raise root.error("the key 'steps' is required, or else both 'persona' and 'goal'.")
    return top


def load(path: Path) -> steps.Scenario:
    top = keys_of(path)
    voice = top["voice"].parsed(_voice) if "voice" in top else VOICES["john"]
    made = answer_steps.opening(top["answer"], voice) if "answer" in top else []
    if "persona" in top:
        made += _improvised(top, voice)
    for item in top["steps"].items() if "steps" in top else ():
        made.append(_in_order(item, _step(item, voice), made))
    return steps.Scenario(
        path,
        top["name"].text() if "name" in top else path.stem,
        tuple(made),
        _line(top["line"]) if "line" in top else CLEAN,
        int(top["seed"].parsed(_number(0, 2**32, whole=True))) if "seed" in top else 0,
        top["language"].parsed(_language) if "language" in top else "en",
        top["from"].parsed(_caller) if "from" in top else None,
        _texts(top["headers"], sip_headers.checked) if "headers" in top else {},
        _texts(top["variables"], as_texts) if "variables" in top else {},
        top["line"].line if "line" in top else 1,
        "answer" in top,
    )


def _improvised(top: dict[str, Value], voice: str) -> list[steps.Step]:
    """The call, the verdict on its goal, and then checks that cover all of it."""
    persona, goal = (top[key].parsed(check_steps.words) for key in ("persona", "goal"))
    limit, line = _number(1, _MOST_TURNS, whole=True), top["persona"].line
    turns = int(top["max_turns"].parsed(limit)) if "max_turns" in top else _USUAL_TURNS
    made = [
        steps.ImproviseStep(line=line, persona=persona, goal=goal, max_turns=turns, voice=voice),
        steps.JudgeStep(line=top["goal"].line, claim=steps.goal_as_claim(goal)),
    ]
    for item in top["checks"].items() if "checks" in top else ():
        if not isinstance(step := _step(item, voice), _AFTER_THE_CALL):
            raise item.error(
                "checks cover the whole call: expect_not, expect_heard, expect_tool, "
                "expect_ending, expect_analysis or judge."
            )
        if isinstance(step, steps.SpanCheck):
            step = dataclasses.replace(step, whole_call=True)
        made.append(step)
    return made


def _step(item: Value, voice: str) -> steps.Step:
    if not item.is_table:
        if (verb := item.choice(_OPTIONS, "step")) not in _BARE:
            raise item.error(f"{verb} needs a colon and a value.")
        return _BARE[verb](line=item.line)
    keys = item.table(_STEP_KEYS)
    if len(verbs := [key for key in keys if key in _OPTIONS]) > 1:
        raise keys[verbs[1]].error("a new step starts with '- '.")
    if not verbs:
        raise item.error(f"{min(keys, default='this')} belongs under a step, without the '- '.")
    value = keys.pop(verb := verbs[0])
    for key in keys.keys() - _OPTIONS[verb]:
        raise keys[key].error(f"this does not go with {verb}.")
    if verb == "expect_tool":
        return check_steps.tool(value, keys.get("with"), item.line)
    voice = keys.pop("voice").parsed(_voice) if "voice" in keys else voice
    common: dict[str, Any] = {f"{key}_s": each.parsed(_time) for key, each in keys.items()}
    return _build(verb, value, voice, common | {"line": item.line})


def _build(verb: str, value: Value, voice: str, common: dict[str, Any]) -> steps.Step:
    match verb:
        case "say":
            return steps.SayStep(text=value.parsed(check_steps.words), voice=voice, **common)
        case "play":
            file = value.path.parent / value.text().replace("\\", "/")
            try:
                pcm = wav.read(file, RATE_HZ, _MOST_PLAYED_S)
            except TrunklineError as error:
                raise value.error(str(error)) from None
            return steps.PlayStep(text=file.name, pcm=pcm, **common)
        case "press":
            return steps.PressStep(text=value.parsed(_digits), **common)
        case "expect":
            if not value.is_list and not value.text(required=False):
                return steps.Expect(phrases=(), **common)
            return steps.Expect(phrases=check_steps.phrases(value), **common)
        case "expect_not":
            return steps.ExpectNot(phrases=check_steps.forbidden_phrases(value), **common)
        case "expect_heard":
            return steps.ExpectHeard(phrases=check_steps.phrases(value), **common)
        case "expect_ending":
            return check_steps.ending(value, **common)
        case "expect_analysis":
            return check_steps.analysis(value, **common)
        case "judge":
            return steps.JudgeStep(claim=value.parsed(check_steps.words), **common)
        case "expect_silence":
            return steps.ExpectSilence(within_s=value.parsed(_time), **common)
        case "expect_transfer":
            return steps.ExpectTransfer(to=_unless_yes(value), **common)
        case "hang_up" | "expect_hang_up":
            if _unless_yes(value):
                raise value.error("this takes no value.")
            return _BARE[verb](**common)
    return _WAITS[verb](length_s=value.parsed(_time), **common)


def _in_order(item: Value, step: steps.Step, made: list[steps.Step]) -> steps.Step:
    """Checks that the step can follow those, and tells it whether the call is over by then."""
    before = made[-1] if made else None
    if any(isinstance(each, _CLOSING) for each in made) and not isinstance(step, _AFTER_THE_CALL):
        raise item.error(
            "nothing can follow hang_up, expect_ending or expect_analysis but checks of the whole "
            "call."
        )
    interrupted = isinstance(before, steps.SpeakStep) and before.interrupt_after_s is not None
    if isinstance(step, steps.ExpectSilence) and not interrupted:
        raise item.error("expect_silence must follow a step that has interrupt_after.")
    if isinstance(step, steps.SpanCheck) and any(isinstance(each, _ENDING) for each in made):
        return dataclasses.replace(step, whole_call=True)
    spoken = any(isinstance(each, steps.SpeakStep) for each in made)
    timed = isinstance(step, steps.Expect) and step.answer_within_s is not None
    if (timed or isinstance(step, steps.ExpectHeard)) and not spoken:
        raise item.error("this must follow something that the caller says or presses.")
    return step


def _caller(text: str) -> str:
    if re.fullmatch(r"[+(]*\d[\d ().\u2010-\u2015-]*", text):
        text = re.sub(r"[^\d+]", "", text)
    if not re.fullmatch(r"\+?[\w.-]{1,64}", text, re.A):
        raise ValueError(f"{text!r} is not a number or a SIP user, such as +15555550100")
    return text


def _texts(value: Value, check: Callable[[dict[str, str]], dict[str, str]]) -> dict[str, str]:
    texts = {name: each.text(required=not each.is_quoted) for name, each in value.entries().items()}
    try:
        return check(texts)
    except ValueError as error:
        raise value.error(f"{error}.") from None


def _line(value: Value) -> Impairments:
    if not value.is_table:
        return PRESETS[value.choice(PRESETS, "line")]
    keys = value.table(("preset", *_FAULTS))
    line = PRESETS[keys.pop("preset").choice(PRESETS, "line")] if "preset" in keys else CLEAN
    for key, each in keys.items():
        field, parse = _FAULTS[key]
        line = dataclasses.replace(line, **{field: each.parsed(parse)})
    if "talkers" in keys and line.talk_db is None:
        raise keys["talkers"].error("this needs a level too, such as 'talk: -35dB'.")
    if line.burst > 1 and line.loss > line.burst / (line.burst + 1):
        raise value.error(f"so much loss needs longer bursts than {line.burst:g}.")
    return line


def _unless_yes(value: Value) -> str:
    if (text := value.text(required=False)).lower() in ("no", "false"):
        raise value.error("this takes no value that turns it off. Remove the step.")
    return "" if text.lower() in ("yes", "true") else text


def _time(text: str) -> float:
    if (length_s := seconds(text)) > _MOST_BARE_S and not text[-1].isalpha():
        raise ValueError(f"a bare number is seconds. Write {text}ms or {text}s")
    return length_s


def _delay(text: str) -> float:
    if (length_s := seconds(text)) > 2:
        raise ValueError(f"{text} is over 2 s. Milliseconds are written as in 40ms")
    return length_s


def _share(text: str) -> float:
    percent = text.endswith("%")
    if (share := _number(0, 100, "%")(text) / (100 if percent else 1)) >= 1 and not percent:
        raise ValueError(f"write {text}%, or a share such as 0.05")
    return share


def _number(least: int, most: int, unit: str = "", whole: bool = False) -> Callable[[str], float]:
    def parse(text: str) -> float:
        digits = text.lower().removesuffix(unit.lower()).replace("\u2212", "-").strip()
        pattern = r"\d+" if whole else r"[+-]?(\d++\.?\d*|\.\d+)"
        if not (re.fullmatch(pattern, digits) and least <= float(digits) <= most):
            raise ValueError(f"{text!r} is not a number from {least}{unit} to {most}{unit}")
        return float(digits)

    return parse


def _digits(text: str) -> str:
    if set(digits := re.sub(r"[ -]", "", text.upper())) - set(DTMF_DIGITS) or not digits:
        raise ValueError(f"{text!r} is not keys, which are 0 to 9, *, # and A to D")
    return digits


def _voice(text: str) -> str:
    if not (text.lower() in VOICES or re.fullmatch(r"[a-z]+_[A-Z]+-\w+-\w+(:[\w.-]+)?", text)):
        raise ValueError(f"{text!r} is not {', '.join(VOICES)} or a Piper voice's full name")
    return VOICES.get(text.lower(), text)


def _language(text: str) -> str:
    return base_language(language_tag(text))


_FAULTS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "loss": ("loss", _share),
    "burst": ("burst", _number(1, 500)),
    "jitter": ("jitter_s", _delay),
    "reorder": ("reorder", _share),
    "duplicate": ("duplicate", _share),
    "drift": ("drift_ppm", _number(-50_000, 50_000, "ppm")),
    "noise": ("noise_db", _number(-96, 0, "dB")),
    "talk": ("talk_db", _number(-96, 0, "dB")),
    "talkers": ("talkers", lambda text: int(_number(1, 20, whole=True)(text))),
    "clatter": ("clatter_db", _number(-96, 0, "dB")),
    "road": ("road_db", _number(-96, 0, "dB")),
    "echo": ("echo_db", _number(-96, 0, "dB")),
    "echo_delay": ("echo_delay_s", _delay),
}
