"""The kinds of value that several tables have."""

import ipaddress
import re
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import pydantic
from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, ValidationInfo

from trunkline.common.network import Address, Network

_DURATION = re.compile(r"(\d++\.?\d*|\.\d+) ?([a-z]*)", re.A | re.I)
_UNITS_S = {
    **dict.fromkeys(("ms", "msec", "millisecond", "milliseconds"), 0.001),
    **dict.fromkeys(("", "s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hour", "hours"), 3600),
}


def seconds(text: str) -> float:
    parts = _DURATION.fullmatch(" ".join(text.split()))
    if not parts or parts[2].lower() not in _UNITS_S:
        raise ValueError(f"{text!r} is not a length of time, such as 500ms, 2s or 0.5")
    return round(float(parts[1]) * _UNITS_S[parts[2].lower()], 9)


def checked_url(text: str, scheme: str, mistake: str, query: bool = True) -> str:
    """Returns a URL of `scheme` or its secure twin, or else raises ValueError with `mistake`."""
    parts = urlsplit(text := text.strip())
    usable = parts.scheme in (scheme, f"{scheme}s") and parts.hostname and parts.port != 0
    if not usable or (parts.query and not query):
        raise ValueError(mistake)
    return text


def _seconds(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError('this must be a length of time, such as 10 or "500ms"')
    return seconds(value) if isinstance(value, str) else value


def _beside_file(value: str | Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    try:
        return folder / Path(value).expanduser()
    except RuntimeError:
        raise ValueError(f"{str(value)!r} starts with no user's home. Yours is ~/") from None


def _hub_id_or_folder(value: str, info: ValidationInfo) -> str:
    path = _beside_file(value, info)
    return str(path) if value.startswith((".", "/", "~")) or path.is_dir() else value


def _python_target(value: str, info: ValidationInfo) -> str:
    file, _, name = value.rpartition(":")
    if not file or not name.isidentifier():
        raise ValueError(f"{value!r} is not FILE:NAME, such as support.py:agent")
    return f"{_beside_file(file, info)}:{name}"


def _address(value: object) -> object:
    return value if isinstance(value, Address) else Address.parse(str(value))


def _networks(value: object) -> object:
    texts = value.split(",") if isinstance(value, str) else value  # as a variable gives them
    if not isinstance(texts, list):
        return value
    try:
        return [ipaddress.ip_network(str(text).strip(), strict=False) for text in texts]
    except ValueError as error:
        raise ValueError(f"{error}, such as 192.0.2.7 or 192.0.2.0/24") from None


Networks = Annotated[list[Network], BeforeValidator(_networks)]
PythonTarget = Annotated[str, AfterValidator(_python_target)]
HostPort = Annotated[Address, BeforeValidator(_address), PlainSerializer(str)]
HostPortOrNone = Annotated[
    HostPort | None, BeforeValidator(lambda text: None if text == "" else text)
]
FilePath = Annotated[Path, AfterValidator(_beside_file)]
FilePathOrNone = Annotated[
    FilePath | None, BeforeValidator(lambda text: None if text == "" else text)
]
Model = Annotated[str, Field(min_length=1), AfterValidator(_hub_id_or_folder)]
Port = Annotated[int, Field(ge=1024, le=65535)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Seconds = Annotated[float, BeforeValidator(_seconds)]
PositiveSeconds = Annotated[Positive, BeforeValidator(_seconds)]


class Section(pydantic.BaseModel):
    """A table of the config file. It is frozen, and unknown keys are errors."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True)
