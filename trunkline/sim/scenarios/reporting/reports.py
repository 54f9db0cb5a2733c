"""Writes a run's results as JSON, JUnit XML or one HTML page."""

import base64
import dataclasses
import io
import re
from collections.abc import Sequence
from datetime import datetime
from xml.etree import ElementTree

import jinja2
import msgspec
import numpy as np
import soundfile

from trunkline.common.text import in_ms
from trunkline.media.audio.g711 import RATE_HZ
from trunkline.media.audio.pcm import Pcm
from trunkline.sim.phones.impairments import CLEAN
from trunkline.sim.scenarios.reporting.comparison import ScenarioChange
from trunkline.sim.scenarios.reporting.details import details, remarks, side_by_side
from trunkline.sim.scenarios.reporting.pass_rates import pass_rates
from trunkline.sim.scenarios.reporting.terminal import headline, tally
from trunkline.sim.scenarios.results import ScenarioRun
from trunkline.sim.scenarios.targets import CallTarget

_ELEMENTS = {"failed": "failure", "error": "error", "skipped": "skipped"}
_NOT_XML = re.compile("[^\t\n\r -\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_COLUMNS = 1000
_UNITS = {
    "s": (1000, "ms"),
    "db": (1, "dB"),
    "ppm": (1, "ppm"),
    "burst": (1, ""),
    "talkers": (1, ""),
}

_Changes = Sequence[ScenarioChange] | None


def as_json(run: Sequence[ScenarioRun], target: CallTarget, changes: _Changes = None) -> str:
    results = [played.result for played in run]
    body = {
        "target": target.address,
        "phone": target.phone,
        "scenarios": results,
        "pass_rates": pass_rates(results),
        "changes": changes,
    }
    return msgspec.json.format(msgspec.json.encode(body)).decode() + "\n"


def as_junit(run: Sequence[ScenarioRun], target: CallTarget, changes: _Changes = None) -> str:
    results = [played.result for played in run]
    counts = {
        name: str(sum(result.outcome == outcome for result in results))
        for name, outcome in (("failures", "failed"), ("errors", "error"), ("skipped", "skipped"))
    }
    left_out = [(r, step) for r in results if r.outcome == "passed" for step in r.skipped_steps]
    counts["skipped"] = str(int(counts["skipped"]) + len(left_out))
    counts |= {
        "tests": str(len(run) + len(left_out)),
        "time": f"{sum(r.length_s for r in results):.3f}",
    }
    root = ElementTree.Element("testsuites", counts)
    suite = ElementTree.SubElement(root, "testsuite", counts, name=target.address)
    if rates := pass_rates(results):
        properties = ElementTree.SubElement(suite, "properties")
        for rate in rates:
            ElementTree.SubElement(properties, "property", name=rate.name, value=str(rate))
    for result in results:
        about = {"name": result.title, "classname": result.file, "time": f"{result.length_s:.3f}"}
        case = ElementTree.SubElement(suite, "testcase", about)
        if kind := _ELEMENTS.get(result.outcome):
            ElementTree.SubElement(case, kind, message=result.message).text = result.message
        ElementTree.SubElement(case, "system-out").text = details(result)
    for result, step in left_out:  # or a green test would stand for them
        about = {"name": f"{result.title}, line {step.line}", "classname": result.file}
        case = ElementTree.SubElement(suite, "testcase", about)
        ElementTree.SubElement(case, "skipped", message=step.reason)
    if changes is not None:
        _add_comparison(root, changes)
    ElementTree.indent(root)
    text = ElementTree.tostring(root, "unicode")
    return f'<?xml version="1.0" encoding="utf-8"?>\n{_NOT_XML.sub("?", text)}\n'


def _add_comparison(root: ElementTree.Element, changes: Sequence[ScenarioChange]) -> None:
    """One more test, so that a run that is slower, though it passes, does not look green."""
    worse = any(change.verdict == "worse" for change in changes)
    counts = {"tests": "1", "failures": str(int(worse))}
    for name, count in counts.items():
        root.set(name, str(int(root.attrib[name]) + int(count)))
    suite = ElementTree.SubElement(root, "testsuite", counts, name="--compare")
    case = ElementTree.SubElement(suite, "testcase", name="Nothing is worse", classname="compare")
    text = "\n".join(f"{each.verdict}: {each.name}: {each.detail}" for each in changes)
    if worse:
        ElementTree.SubElement(case, "failure", message=headline(changes)).text = text
    ElementTree.SubElement(case, "system-out").text = text


def as_html(run: Sequence[ScenarioRun], target: CallTarget, changes: _Changes = None) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"flac": _flac, "outline": _outline, "faults": _faults, "ms": in_ms}
    templates.filters |= {"side_by_side": side_by_side, "remarks": remarks, "headline": headline}
    delays_s = [delay_s for played in run for delay_s in played.result.delays_s]
    return templates.get_template("report.html").render(
        run=run,
        target=target,
        tally=tally([played.result for played in run]),
        rates=pass_rates([played.result for played in run]),
        changes=changes,
        made_at=datetime.now().astimezone(),
        rate_hz=RATE_HZ,
        delays_s=sorted(delays_s),
        spread_s=np.percentile(delays_s, [50, 95]).tolist() if delays_s else [],
        axis_s=np.ceil(max(delays_s, default=0) * 2.1 + 0.01) / 2,
    )


def _flac(audio: Pcm) -> str:
    file = io.BytesIO()
    soundfile.write(file, audio, RATE_HZ, format="FLAC")
    return base64.b64encode(file.getvalue()).decode()


def _outline(audio: Pcm, side: int) -> str:
    """An SVG polygon's points, 1000 wide and from -20 to 20."""
    samples = np.abs(audio[:, side].astype(np.int32))
    peaks = np.maximum.reduceat(samples, np.arange(_COLUMNS) * len(samples) // _COLUMNS)
    heights = np.maximum(20 * np.sqrt(peaks / 32768), 0.3)
    top = [f"{x},{-height:.1f}" for x, height in enumerate(heights)]
    return " ".join(top + [point.replace("-", "") for point in reversed(top)])


def _faults(line: dict[str, float | None]) -> str:
    clean = dataclasses.asdict(CLEAN)
    faults = [_fault(k, v) for k, v in line.items() if v is not None and v != clean[k]]
    return ", ".join(faults) or "clean"


def _fault(field: str, value: float) -> str:
    """Writes one of a line's faults as a scenario would."""
    key, _, suffix = field.rpartition("_")
    scale, unit = _UNITS.get(suffix, (100, "%"))
    return f"{key or field} {value * scale:g}{unit}"
