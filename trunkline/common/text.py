"""Makes text from models, tools and peers safe to store and to send."""

import re


def printable(text: str) -> str:
    """Drops lone surrogates, which no encoder takes, and blanks control characters but newline."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f]", " ", text.encode(errors="ignore").decode())
