"""Reads a search from a request's query string, and refuses what it does not know."""

import contextlib
import re
from datetime import UTC, date, datetime, timedelta
from typing import Annotated, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import pydantic
from fastapi import HTTPException, Request
from pydantic import AfterValidator, Field

from trunkline.gateway.records.call_record import ID
from trunkline.gateway.records.search.overview import start_of
from trunkline.gateway.records.search.query import CallQuery
from trunkline.settings.formats.files import nearest

_MOMENT = "a date such as 2026-03-01, or a time such as 2026-03-01T09:30:00Z"
_SHAPE = re.compile(r"\d{4}-?\d\d-?\d\d([T ].+)?")  # Python reads a Unix time as a date too


def _zone_name(name: str) -> str:
    with contextlib.suppress(ZoneInfoNotFoundError, ValueError, OSError):
        return ZoneInfo(name).key
    raise ValueError("give the IANA name of a time zone, such as America/Chicago")


def _parse(text: str) -> date | datetime:
    # An offset's plus arrives as a space, unless it was escaped.
    text = re.sub(r"(:\d\d(?:[.,]\d+)?) (\d\d(?::?\d\d)?)$", r"\1+\2", text.strip()).upper()
    for kind in (date, datetime) if _SHAPE.fullmatch(text) else ():
        with contextlib.suppress(ValueError):
            if 1 < (moment := kind.fromisoformat(text)).year < 9999:
                return moment
    raise ValueError(f"give {_MOMENT}")


def _moment(text: str) -> str:
    _parse(text)
    return text


_Text = Annotated[str, Field(min_length=1, max_length=400)]
_Moment = Annotated[str, Field(max_length=50), AfterValidator(_moment)]


class CallFilters(pydantic.BaseModel):
    """The parameters that choose calls. All that are given must hold."""

    caller: _Text | None = Field(None, alias="from", description="A number, a URI or its user.")
    to: _Text | None = Field(None, description="A number, a URI or its user.")
    agent: _Text | None = None
    end_reason: _Text | None = None
    direction: Literal["inbound", "outbound"] | None = None
    answered: bool | None = None
    transferred: bool | None = None
    min_delay_s: float | None = Field(
        None, ge=0, allow_inf_nan=False, description="Some reply took at least so long."
    )
    analysis: list[_Text] = Field([], max_length=10, description="FIELD:VALUE, or FIELD for any.")
    q: str = Field("", max_length=200, description="Words that are all in the transcript.")
    since: _Moment | None = Field(None, description=f"The first day or moment: {_MOMENT}.")
    until: _Moment | None = Field(None, description="The last day, or the first moment left out.")
    tz: Annotated[str, Field(max_length=64), AfterValidator(_zone_name)] = "UTC"

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.tz)

    def query(self, request: Request, state: str | None) -> CallQuery:
        """Raises HTTPException for a parameter that would otherwise be ignored."""
        self._check_names(request)
        since, until = self._instant(self.since, 0), self._instant(self.until, 1)
        to_a_day = self.until and not isinstance(_parse(self.until), datetime)
        if since and until and (until <= since if to_a_day else until < since):
            raise HTTPException(422, "until is before since.")
        same = self.model_dump(include=set(CallQuery.__struct_fields__))
        same |= {"callee": self.to, "analysis": tuple(self.analysis), "q": self.q.strip()}
        return CallQuery(**same | {"since": since, "until": until, "state": state})

    def _check_names(self, request: Request) -> None:
        known = [field.alias or name for name, field in type(self).model_fields.items()]
        for name in request.query_params:
            if name not in known:
                near = nearest(name[:50], known)
                hint = f"Did you mean {near!r}?" if near else f"There are: {', '.join(known)}."
                raise HTTPException(422, f"There is no parameter {name[:50]!r}. {hint}")
            if name != "analysis" and len(set(request.query_params.getlist(name))) > 1:
                raise HTTPException(422, f"Give {name} only once.")

    def _instant(self, text: str | None, days_later: int) -> datetime | None:
        if text is None:
            return None
        if isinstance(moment := _parse(text), datetime):
            return moment.replace(tzinfo=moment.tzinfo or self.zone).astimezone(UTC)
        return start_of(moment + timedelta(days_later), self.zone)


class ListingParameters(CallFilters):
    """The parameters of GET /v1/calls."""

    state: Literal["live", "ended"] | None = None
    cursor: str | None = Field(None, pattern=f"^{ID.pattern}$")
    limit: int = Field(50, ge=1, le=500, description="An export has none, unless it is given.")
    brief: bool = False
    format: Literal["json", "csv"] = "json"
    partial: bool = Field(False, description="Export even if some calls cannot be searched now.")


class SummaryParameters(ListingParameters):
    """What a gateway sends for another's share of an overview, whose pages have one size."""

    limit: int = 0
