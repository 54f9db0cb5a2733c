"""Log lines, as text or JSON. They carry the id of their call, and never a known secret."""

import json
import logging
from contextvars import ContextVar
from datetime import UTC, datetime

call_id: ContextVar[str | None] = ContextVar("call_id", default=None)
"""Set in a call's task, and so in every task and timer that it starts."""

_SHORTEST_SECRET = 6  # a shorter one would blot out ordinary words
_secrets: set[str] = set()


def redact(secret: str) -> None:
    if len(secret := secret.strip()) >= _SHORTEST_SECRET:
        _secrets.add(secret)


def without_secrets(text: str) -> str:
    for secret in sorted(_secrets, key=len, reverse=True):
        text = text.replace(secret, "[secret]")
    return text


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return without_secrets(super().format(record))


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": without_secrets(record.getMessage()),
        }
        if call := getattr(record, "call_id", None) or call_id.get():
            line["call_id"] = str(call)
        if record.exc_info:
            line["traceback"] = without_secrets(self.formatException(record.exc_info))
        return json.dumps(line)


def set_up(log_format: str = "text") -> None:
    handler = logging.StreamHandler()
    text = _Text("%(asctime)s %(levelname)s %(message)s", "%H:%M:%S")
    handler.setFormatter(_Json() if log_format == "json" else text)
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(log_format == "json")
    logging.getLogger("trunkline").setLevel(logging.INFO)
