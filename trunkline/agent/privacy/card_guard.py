"""Keeps card numbers out of one call's record and its recording."""

import asyncio
from collections.abc import Callable, Sequence

from trunkline.agent.privacy.card_masker import CardMasker
from trunkline.agent.transcript import Turn

Silence = Callable[[float, float, bool], None]
"""Erases the caller's side of a recording between two times, and if asked the agent's too."""

_SAME_NUMBER_S = 2.0  # between two DTMF digits
_MARGIN_S = 0.5
_LOOK_AGAIN_S = 2.0  # at what is provisional


class CardGuard:
    """Gives a conversation's masked transcript and DTMF. `changed` must be told of each change."""

    def __init__(
        self,
        masker: CardMasker,
        turns: Callable[[], Sequence[Turn]],
        now_s: Callable[[], float | None],
        silence: Silence,
        changed: Callable[[], None],
    ) -> None:
        """`now_s` gives the line's time, or None once the caller can add nothing."""
        self._masker, self._turns, self._now_s = masker, turns, now_s
        self._silence, self._changed = silence, changed
        self._keyed: list[Turn] = []
        self._silenced_until_s: dict[tuple[str, float], float] = {}  # by role and start
        self._settling: asyncio.TimerHandle | None = None

    @property
    def dtmf(self) -> str:
        return "".join(turn.text for turn in self._shown(self._keyed))

    def transcript(self) -> list[Turn]:
        return self._shown(self._turns())

    def add_dtmf(self, at_s: float, digit: str) -> None:
        last = self._keyed[-1] if self._keyed else None
        if not last or last.text[-1] == "#" or at_s > (last.end_s or 0) + _SAME_NUMBER_S:
            self._keyed.append(last := Turn("caller", start_s=at_s))
        last.text, last.end_s = last.text + digit, at_s

    def changed(self) -> None:
        for turns in (self._keyed, self._turns()):
            self._silence_in(turns)
        self._changed()

    def played(self) -> None:
        """The agent may be reading a card back, and the caller may hang up before it has ended."""
        if self._masker.known:
            self._silence_in(self._turns()[-1:])

    def silence(self, from_s: float, until_s: float, both_sides: bool = False) -> None:
        self._silence(from_s - _MARGIN_S, until_s + _MARGIN_S, both_sides)

    def _shown(self, turns: Sequence[Turn]) -> list[Turn]:
        shown = self._masker.for_record(turns, self._now_s())
        if shown and shown[-1].provisional:
            self._look_again()
        return shown

    def _silence_in(self, turns: Sequence[Turn]) -> None:
        for real, shown in zip(turns, self._masker.for_record(turns, None), strict=True):
            if real.text != shown.text and real.start_s is not None and real.end_s is not None:
                key = real.role, real.start_s
                if (from_s := self._silenced_until_s.get(key, real.start_s)) < real.end_s:
                    self._silenced_until_s[key] = real.end_s
                    self.silence(from_s, real.end_s, both_sides=real.role == "agent")

    def _look_again(self) -> None:
        def tell() -> None:
            if self._now_s() is not None:
                self._changed()

        if self._settling:
            self._settling.cancel()
        self._settling = asyncio.get_running_loop().call_later(_LOOK_AGAIN_S, tell)
