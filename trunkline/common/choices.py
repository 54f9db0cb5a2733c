"""Lists the names that could have been given, for the error about one that is unknown."""

import difflib
from collections.abc import Collection

_MOST = 12


def listed(known: Collection[str], given: str) -> str:
    """All of `known`, or if they are many, those that are nearest to `given`."""
    if len(known) <= _MOST:
        return ", ".join(sorted(known))
    nearest = difflib.get_close_matches(given, list(known), _MOST // 2, cutoff=0)
    return f"{', '.join(nearest)} and {len(known) - len(nearest)} more"
