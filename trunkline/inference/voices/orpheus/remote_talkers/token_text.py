"""Turns `<custom_token_N>` text, which may be split anywhere, back into token ids. No I/O."""

import re

from trunkline.inference.voices.orpheus.token_layout import FIRST_CUSTOM

NOT_AUDIO = 0
"""Stands for a word of any other text, so that a model which answers in prose is noticed."""

_OPENING = "<custom_token_"
_PIECE = re.compile(rf"{_OPENING}([0-9]{{1,6}})>|<?[^<\s]+|<")
_OPEN_NUMBER = re.compile(rf"{_OPENING}[0-9]{{1,6}}")


class TokenText:
    """An incremental parser of one answer's text."""

    def __init__(self) -> None:
        self._held = ""  # what may yet become a token

    def feed(self, text: str) -> list[int]:
        text, self._held = self._held + text, ""
        before, bracket, after = text.rpartition("<")
        if bracket and (_OPENING.startswith(tail := "<" + after) or _OPEN_NUMBER.fullmatch(tail)):
            text, self._held = before, tail
        return [FIRST_CUSTOM + int(n) if n else NOT_AUDIO for n in _PIECE.findall(text)]
