"""Keeps a long call within a model's context.

The oldest turns give way to notes. Much of the room is freed at once, so that the requests that
follow start alike, and a server's prefix cache goes on hitting.
"""

import re
from collections.abc import Iterator, Sequence

from trunkline.agent.brains.llm.history.memory import Window
from trunkline.agent.brains.llm.history.messages import tool_note
from trunkline.agent.text.digits import find_number
from trunkline.agent.text.questions import asked_for
from trunkline.agent.transcript import Turn
from trunkline.common.prose.emotion_tags import without_tags
from trunkline.common.prose.sentences import split_sentences

_HEADING = "[The start of this call is left out. These notes remain of it:]"
_NOTE_CHARS = 300
_MESSAGE_CHARS = 50  # around its text
_VALUE = re.compile(r"[@\d]|[^\W\d] [A-ZÀ-Þ](?!')\w|\b[A-Z]\W+[A-Z]\b")  # or a name
_ASKS_WHO_OR_WHEN = re.compile(r"(?i)\b(name|address|which|when|what (day|time)|how (many|much))\b")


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
    """Keeps the notes in their order, since a later one may correct an earlier."""
    notes, kept = list(_ranked_notes(turns)), set()
    for place, (_, note) in sorted(enumerate(notes), key=lambda each: each[1][0]):
        if len(note) < room:
            kept.add(place)
            room -= len(note) + 1
    return "\n".join([_HEADING, *(notes[place][1] for place in sorted(kept)), ""])


def _ranked_notes(turns: Sequence[Turn]) -> Iterator[tuple[int, str]]:
    """First come the caller's values, then the tools' and the agent's, then other words."""
    questions: list[str] = []
    asked = False
    for place, turn in enumerate(turns):
        language = turn.language or "en"
        if turn.role == "caller":
            lead = f"Asked “{' '.join(questions)[-_NOTE_CHARS:]}”, the" if questions else "The"
            first = asked or place < 2 or _has_value(turn.text, language)
            yield 0 if first else 2, f"[{lead} caller said: {turn.text[: 2 * _NOTE_CHARS]}]"
            questions, asked = [], False
            continue
        yield from ((1, tool_note(use, _NOTE_CHARS)) for use in turn.tools)
        sentences = [each.strip() for each in split_sentences(without_tags(turn.text), language)]
        questions = [each for each in sentences if each.endswith("?") or asked_for(each, language)]
        asked = any(asked_for(q, language) or _ASKS_WHO_OR_WHEN.search(q) for q in questions)
        if told := [s for s in sentences if s not in questions and _has_value(s, language)]:
            yield 1, f"[You said: {' '.join(told)[: 2 * _NOTE_CHARS]}]"


def _has_value(text: str, language: str) -> bool:
    return len(find_number(text, None, language)) > 1 or bool(_VALUE.search(text))
