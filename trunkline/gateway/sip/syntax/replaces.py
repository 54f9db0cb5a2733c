"""Reads the Replaces header, which names a dialog (RFC 3891 6.1)."""

import re
from typing import NamedTuple

from trunkline.gateway.sip.syntax.fields import parameters

_WORD = re.compile(r"[!-:<-~]{1,512}")  # anything visible but ";"


class Replaces(NamedTuple):
    """A dialog, with its tags as the end that is to replace it sees them."""

    call_id: str
    to_tag: str  # that end's own
    from_tag: str
    early_only: bool

    @classmethod
    def parse(cls, text: str) -> "Replaces":
        call_id = text.partition(";")[0]
        given = parameters(text[len(call_id) :])
        words = call_id.strip(), given.get("to-tag", ""), given.get("from-tag", "")
        if "," in text or not all(map(_WORD.fullmatch, words)):
            raise ValueError("Bad Replaces")
        return cls(*words, "early-only" in given)

    def __str__(self) -> str:
        tags = f";to-tag={self.to_tag};from-tag={self.from_tag}"
        return self.call_id + tags + ";early-only" * self.early_only
