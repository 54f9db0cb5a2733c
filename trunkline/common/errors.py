"""The one exception that reaches an operator as a message instead of a traceback."""


class TrunklineError(Exception):
    """Something the operator can mend. The text names the thing, the cause and the mend."""
