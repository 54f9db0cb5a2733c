"""Which calls are wanted: a plain value, and its meaning, which every store must keep."""

from collections.abc import Callable
from datetime import datetime

import msgspec

from trunkline.gateway.records.call_record import Record
from trunkline.gateway.records.search import words
from trunkline.gateway.records.search.parties import terms_of_party, wanted_for_party
from trunkline.gateway.records.search.summary import CallSummary, value_text
from trunkline.gateway.records.search.words import Choice

_EQUAL = ("agent", "end_reason", "direction", "answered", "transferred")


class CallQuery(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Filters that must all hold. `until` is the first moment that is left out."""

    caller: str | None = msgspec.field(name="from", default=None)
    callee: str | None = msgspec.field(name="to", default=None)
    agent: str | None = None
    end_reason: str | None = None
    direction: str | None = None
    answered: bool | None = None
    transferred: bool | None = None
    min_delay_s: float | None = None
    analysis: tuple[str, ...] = ()  # each is FIELD:VALUE, or FIELD for any value
    q: str = ""
    since: datetime | None = None
    until: datetime | None = None
    state: str | None = None

    @property
    def is_listing(self) -> bool:
        """Whether it leaves out no call but by its state."""
        return self == CallQuery(state=self.state)

    def parameters(self) -> list[tuple[str, str]]:
        """The same query, as the API takes it."""
        return [
            (name, each if isinstance(each, str) else value_text(each))
            for name, value in msgspec.to_builtins(self).items()
            for each in (value if name == "analysis" else [value])
        ]

    def choices(self) -> list[Choice]:
        """What a call's `terms_of` must meet. That covers all but times, delay and state."""
        terms = [f"{name}:{v}" for name in _EQUAL if (v := getattr(self, name)) is not None]
        for name, colon, value in (each.partition(":") for each in self.analysis):
            terms.append(f"analysis:{name}{colon}{value_text(value)}")
        choices = [[[term]] for term in terms] + words.choices_for(self.q)
        for side, address in (("from", self.caller), ("to", self.callee)):
            if address is not None:
                choices.append([[f"{side}:{term}"] for term in wanted_for_party(address)])
        return choices

    def matcher(self) -> Callable[[Record], bool]:
        """The test of a record that is in no index."""
        choices, least_s = self.choices(), self.min_delay_s

        def matches(record: Record) -> bool:
            at = record.started_at
            return (
                record.is_in(self.state)
                and not (self.since and at < self.since)
                and not (self.until and at >= self.until)
                and (least_s is None or any(s >= least_s for s in CallSummary.of(record).delays_s))
                and (not choices or _count_met(choices, terms_of(record)) == len(choices))
            )

        return matches

    def best_turn(self, record: Record) -> int:
        """The index of the first turn with the most of `q`'s words, or else of the last turn."""
        if not (choices := words.choices_for(self.q)):
            return len(record.turns) - 1
        counts = [_count_met(choices, words.terms_in(turn.text)) for turn in record.turns]
        return counts.index(max(counts)) if counts else -1


EVERY_CALL = CallQuery()


def terms_of(record: Record) -> set[str]:
    """All by which a call can be found. Only the terms that are not words have a colon.

    They come from the record alone, in which cards and secure entries are already hidden.
    """
    summary = CallSummary.of(record)
    terms = words.terms_in("\n".join(turn.text for turn in record.turns))
    terms.add(f"direction:{record.direction}")
    terms.update(f"{name}:{getattr(summary, name)}" for name in _EQUAL if name != "direction")
    for name, value in summary.analysis.items():
        terms.add(f"analysis:{name}:{value_text(value)}")
        if value is not None:
            terms.add(f"analysis:{name}")
    far_end = "from" if record.direction == "inbound" else "to"
    parties = [("from", record.caller), ("from", record.asserted_from), ("to", record.callee)]
    for side, address in (*parties, (far_end, record.connected_to)):
        if address:
            terms.update(f"{side}:{term}" for term in terms_of_party(address))
    return terms


def _count_met(choices: list[Choice], terms: set[str]) -> int:
    return sum(any(map(terms.issuperset, choice)) for choice in choices)
