"""Keeps a long call within a model's context.

The oldest turns give way to notes. Much of the room is freed at once, so that the requests that
follow start alike, and a server's prefix cache goes on hitting.
"""

import re
from collections.abc import Sequence

from trunkline.agent.brains.llm.history.memory import Window
from trunkline.agent.brains.llm.history.messages import tool_note
from trunkline.agent.text.digits import find_number
from trunkline.agent.text.questions import asked_for
from trunkline.agent.transcript import Turn
from trunkline.common.sentences import split_sentences

_HEADING = "[The start of this call is left out. These notes remain of it:]"
_NOTE_CHARS, _QUESTION_CHARS = 300, 80
_MESSAGE_CHARS = 50  # around its text
_NAME_OR_ADDRESS = re.compile(r"@|[^\W\d] [A-ZÀ-Þ](?!')\w|\b[A-Z]\W+[A-Z]\b")


def shorten(window: Window, turns: Sequence[Turn], chars: int) -> None:
    """Moves the window on, whose messages now take `chars`. It keeps the caller's last turn."""
    starts = [n for n, turn in enumerate(turns) if turn.role == "caller" and n > window.first_turn]
    starts = starts or [window.first_turn]
    sizes = [_size(turn) for turn in turns]
    scale = chars / (
        sum(sizes[window.first_turn :]) + len(window.notes) + 1
    )  # for what is attached
    room = window.most_chars / 4 / max(scale, 1)
    window.first_turn = next((n for n in starts if sum(sizes[n:]) <= room), starts[-1])
    if window.first_turn:
        window.notes = _notes(turns[: window.first_turn], window.most_chars / 2)


def _size(turn: Turn) -> int:
    uses = (len(use.arguments) + len(use.result) + 3 * _MESSAGE_CHARS for use in turn.tools)
    return len(turn.text) + _MESSAGE_CHARS + sum(uses)


def _notes(turns: Sequence[Turn], room: float) -> str:
    """Keeps the caller's values first, then what tools did, then the caller's other words."""
    ranks: dict[str, int] = {}
    question, opening = "", True
    for turn in turns:
        if turn.role == "agent":
            ranks |= dict.fromkeys((tool_note(use, _NOTE_CHARS) for use in turn.tools), 1)
            question = split_sentences(turn.text)[-1] if turn.text else ""
            continue
        asked = question and asked_for(question)
        value = asked or len(find_number(turn.text)) > 1 or _NAME_OR_ADDRESS.search(turn.text)
        lead = f"Asked “{question[-_QUESTION_CHARS:]}”" if question.endswith("?") or asked else ""
        note = f"[{lead}, the caller said:" if lead else "[The caller said:"
        ranks[f"{note} {turn.text[:_NOTE_CHARS]}]"] = 0 if asked or opening else 1 if value else 2
        question, opening = "", False
    kept = set()
    for note in sorted(ranks, key=lambda note: (ranks[note], len(note))):
        if len(note) < room:
            kept.add(note)
            room -= len(note) + 1
    return "\n".join([_HEADING, *(note for note in ranks if note in kept), ""])
