"""What every report tells of one run: what was heard, beside the agent's own record of it."""

from dataclasses import dataclass, field

from trunkline.agent.transcript import Turn
from trunkline.common.text import printable
from trunkline.sim.scenarios.results import HeardTurn, Judgement, Result

_APART_S = 0.5  # the two clocks start at each end's idea of the answer
_ENDINGS = {
    "caller": "it hung up",
    "agent": "the agent ended the call",
    "transfer": "the agent transferred the call",
    "max_turns": "max_turns was reached",
}


@dataclass
class TranscriptRow:
    """A turn as it was heard, with the record's texts for it. Either may be missing."""

    role: str
    start_s: float
    heard: HeardTurn | None
    recorded: list[str] = field(default_factory=list)


def side_by_side(result: Result) -> list[TranscriptRow]:
    rows = [TranscriptRow(turn.role, turn.start_s, turn) for turn in result.turns]
    for turn in (each for each in result.record_turns or () if each.text):
        row = max(rows, key=lambda each: _overlap_s(each, turn), default=None)
        if row is None or _overlap_s(row, turn) <= -_APART_S:
            rows.append(row := TranscriptRow(turn.role, turn.start_s or 0, None))
        row.recorded.append(turn.text)
    return sorted(rows, key=lambda row: row.start_s)


def _overlap_s(row: TranscriptRow, turn: Turn) -> float:
    """Negative for a gap."""
    if not row.heard or row.role != turn.role or turn.start_s is None:
        return -_APART_S
    if row.heard.text == turn.text and row.start_s == turn.start_s:
        return float("inf")  # in text, where a turn may take no time
    return min(row.heard.end_s, turn.end_s or turn.start_s) - max(row.start_s, turn.start_s)


def _opinion(judgement: Judgement) -> str:
    verdict = "true" if judgement.holds else "not true"
    return (
        f"line {judgement.line}, a model's judgement ({judgement.model}): "
        f"“{judgement.claim}” is {verdict}. {judgement.reason}"
    )


def remarks(result: Result) -> list[str]:
    lines = [f"line {step.line}, skipped: {step.reason}" for step in result.skipped_steps]
    lines += [
        f"“{turn.text}” was taken for “{text}”, which fits its sound nearly as well."
        for turn in result.turns
        for text in turn.also_fits
    ]
    if (log := result.improvisation) and log.ended_by:
        turns = f"{len(log.moves)} turn{'s' * (len(log.moves) != 1)}"
        lines.append(f"{log.model} played the caller for {turns}, until {_ENDINGS[log.ended_by]}.")
    return [printable(line) for line in [*lines, *map(_opinion, result.judgements)]]


def details(result: Result) -> str:
    """The remarks and the transcript as plain text. The record is shown where it differs."""
    lines = remarks(result)
    for row in side_by_side(result):
        heard = row.heard.text if row.heard else "(not heard)"
        lines.append(f"{row.start_s:6.1f} s  {row.role + ':':<8}{heard}")
        if row.recorded and (recorded := " ".join(row.recorded)) != heard:
            lines.append(f"{'record:':>17} {recorded}")
    return printable("\n".join(lines))
