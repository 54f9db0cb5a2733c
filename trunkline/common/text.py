"""Makes text safe to store and to send, and writes lengths of time for people."""

import re


def printable(text: str) -> str:
    """Replaces surrogates, which no encoder takes, and blanks control characters but newline."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f]", " ", re.sub(r"[\ud800-\udfff]", "\ufffd", text))


def in_ms(length_s: float) -> str:
    return f"{length_s * 1000:.0f} ms"
