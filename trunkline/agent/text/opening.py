"""Whether one of an agent's places is closed, and the words for when it opens."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

from babel.dates import format_date, format_skeleton

from trunkline.common.prose.languages import base_language
from trunkline.settings.agents import AgentSettings

_WHEN = {  # today, tomorrow, another day, and the time
    "en": ("today", "tomorrow", "on {}", "at {}"),
    "de": ("heute", "morgen", "am {}", "um {} Uhr"),
    "es": ("hoy", "mañana", "el {}", "a las {}"),
    "fr": ("aujourd'hui", "demain", "{}", "à {}"),
    "it": ("oggi", "domani", "{}", "alle {}"),
    "pt": ("hoje", "amanhã", "{}", "às {}"),
}
_AT_ONE = {"es": "a la {}", "it": "all'{}", "pt": "à {}"}


@dataclass(frozen=True)
class Closure:
    """A place that is closed at `now`. Both times are in the agent's zone."""

    now: datetime
    opens_at: datetime

    @property
    def detail(self) -> str:
        """For the record, an operator or an LLM."""
        day = format_date(self.opens_at, "full", "en")
        return f"it opens on {day} at {self.opens_at:%H:%M %Z}"

    def in_words(self, language: str) -> str:
        """Such as "tomorrow at 9 AM". A language that has no words here gets only numbers."""
        at, days = self.opens_at, (self.opens_at.date() - self.now.date()).days
        if (language := base_language(language)) not in _WHEN:
            return f"{at:%Y-%m-%d %H:%M}"
        today, tomorrow, on_day, at_time = _WHEN[language]
        named = format_skeleton("MMMMd", at, locale=language) if days > 6 else ""
        day = on_day.format(named or format_date(at, "EEEE", language))
        clock = f"{at.hour}:{at.minute:02}"
        if language == "en":
            clock = f"{at.hour % 12 or 12}:{at.minute:02}".removesuffix(":00")
            clock += " AM" if at.hour < 12 else " PM"
        if at.hour == 1:
            at_time = _AT_ONE.get(language, at_time)
        return f"{(today, tomorrow, day)[min(days, 2)]} {at_time.format(clock)}"


def closure(settings: AgentSettings, name: str | None) -> Closure | None:
    """Returns None unless `name` is one of the agent's places, and outside its hours."""
    place, zone, moment = settings.transfers.get(name or ""), settings.timezone, now()
    if not (place and place.hours) or place.hours.is_open(moment, zone):
        return None
    return Closure(moment.astimezone(zone), place.hours.next_opening(moment, zone))


def failure_phrase(settings: AgentSettings, name: str | None) -> str:
    """What the agent says when it could not put the caller through to a place."""
    if closed := closure(settings, name):
        when = closed.in_words(settings.starting_language("en"))
        return re.sub(r"(?<!\{)\{opens\}", when, settings.phrases.closed)  # not a {{variable}}
    return settings.phrases.transfer_failed


def now() -> datetime:
    return datetime.now(UTC)
