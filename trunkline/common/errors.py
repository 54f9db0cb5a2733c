"""The one exception that reaches an operator as a message instead of a traceback."""


class TrunklineError(Exception):
    """An error that the operator can mend. Its text names the thing, the cause and the mend."""
