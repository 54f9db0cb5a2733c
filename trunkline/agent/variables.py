"""One call's variables, and the filling of them into an agent's own texts. It does no I/O."""

import re
from collections.abc import Callable, Iterator, Mapping, MutableMapping

from trunkline.agent.privacy.card_masker import CardMasker
from trunkline.agent.privacy.redaction import Redactor
from trunkline.common.call_variables import NAME, as_text, as_texts

_PLACEHOLDER = re.compile(rf"\{{\{{ *({NAME.pattern}) *\}}\}}")


def names_in(template: str) -> list[str]:
    """The name in each `{{name}}`, declared or not."""
    return _PLACEHOLDER.findall(template)


class Variables(MutableMapping[str, str]):
    """The values that a call has been given, over the defaults of the agents that have had it.

    A name is declared by having a default. Deleting a value, or setting None, brings that back.
    """

    def __init__(
        self, defaults: Mapping[str, str] | None = None, given: Mapping[str, object] | None = None
    ) -> None:
        self.redactor = Redactor()
        """A conversation puts its own here, which knows the call's secrets."""
        self._cards = CardMasker()
        self._defaults, self._values = dict(defaults or {}), as_texts(given or {})

    def __getitem__(self, name: str) -> str:
        return self._all()[name]

    def __setitem__(self, name: str, value: object) -> None:
        if value is None:
            self._values.pop(name, None)
        else:
            self._values[name] = as_text(name, value)

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        self[name] = None

    def __iter__(self) -> Iterator[str]:
        return iter(self._all())

    def __len__(self) -> int:
        return len(self._all())

    def __repr__(self) -> str:
        return repr(self._all())

    def clear(self) -> None:
        self._values.clear()

    def declare(self, defaults: Mapping[str, str]) -> None:
        """Takes the defaults of an agent that gets the call."""
        self._defaults |= defaults

    def add_looked_up(self, found: Mapping[str, str]) -> None:
        """These replace defaults, but not what the call was placed with."""
        self._values = {**found, **self._values}

    def held_by(self, template: str) -> bool:
        """Whether a text has a declared variable, and so may differ from call to call."""
        return any(name in self._defaults for name in names_in(template))

    def for_speech(self, template: str, rest: Callable[[str], str] = str) -> str:
        """Fills a text in. `rest` fills other placeholders, in the text between the variables."""
        return self._fill(template, self.redactor.redact, rest)

    def for_model(self, template: str) -> str:
        """Fills a text in, with card numbers masked too."""
        return self._fill(template, self.redactor.for_others, str)

    def for_record(self) -> dict[str, str]:
        """Masks cards apart from the call's masker, whose stars would confirm a caller's guess."""
        return {
            name: self.redactor.cards.text(self._cards.text(self.redactor.redact(value)))
            for name, value in self._all().items()
        }

    def given(self) -> dict[str, str]:
        """Those of `for_record` that are no defaults."""
        return {name: value for name, value in self.for_record().items() if name in self._values}

    def restore(self, given: Mapping[str, str]) -> None:
        self._values = dict(given)

    def _fill(self, template: str, hide: Callable[[str], str], rest: Callable[[str], str]) -> str:
        """Reads only the template, so nothing that is put in can be taken for a placeholder."""
        parts, at = [], 0
        for place in _PLACEHOLDER.finditer(template):
            if place[1] in self._defaults:
                parts += [rest(template[at : place.start()]), hide(self[place[1]])]
                at = place.end()
        return "".join([*parts, rest(template[at:])])

    def _all(self) -> dict[str, str]:
        """A copy, since a plain tool sets variables from its own thread."""
        return self._defaults | self._values
