"""Makes text safe to store, to send or to compare, and writes lengths of time for people."""

import re
import unicodedata


def printable(text: str) -> str:
    """Replaces surrogates, which no encoder takes, and blanks control characters but newline."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f]", " ", re.sub(r"[\ud800-\udfff]", "\ufffd", text))


def unaccented(text: str) -> str:
    """In small letters and without accents, for comparing words."""
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.casefold()))


def in_ms(length_s: float) -> str:
    return f"{length_s * 1000:.0f} ms"
