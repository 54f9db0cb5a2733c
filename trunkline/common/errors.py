"""The one exception that reaches an operator as a message, and words for such messages."""

import difflib
from collections.abc import Collection

_MOST_LISTED = 12


class TrunklineError(Exception):
    """An error that the operator can mend. Its text names the thing, the cause and the mend."""


def listed(known: Collection[str], given: str) -> str:
    """All of `known`, or if they are many, those that are nearest to `given`."""
    if len(known) <= _MOST_LISTED:
        return ", ".join(sorted(known))
    nearest = difflib.get_close_matches(given, list(known), _MOST_LISTED // 2, cutoff=0)
    return f"{', '.join(nearest)} and {len(known) - len(nearest)} more"
