"""Keeps card numbers out of one call's record and its recording."""

import asyncio
import itertools
import re
import string
from collections.abc import Callable, Sequence

from trunkline.agent.privacy.card_masker import MASK, CardMasker, Cut
from trunkline.agent.privacy.dictation import OF_CARDS, PAUSE_S
from trunkline.agent.state import Resumption
from trunkline.agent.transcript import Turn
from trunkline.common.prose.sentences import speakable

Silence = Callable[[float, float, bool], None]
"""Erases the caller's side of a recording between two times, and if asked the agent's too."""

_SAME_NUMBER_S = 2.0  # between two DTMF digits
_MARGIN_S = 0.5
_FEWEST_DIGITS = 5
_LATEST_TURNS = 6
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
        """`now_s` gives the time up to which `turns` is complete, or None after the end."""
        self._masker, self._turns, self._now_s = masker, turns, now_s
        self._silence, self._changed = silence, changed
        self._earlier_dtmf = ""  # from before the call moved here, and masked already
        self._keyed: list[Turn] = []
        self._dtmf_masker = CardMasker(in_place=True)
        self._silenced_until_s: dict[tuple[str, float], float] = {}  # by role and start
        self._settling: asyncio.TimerHandle | None = None

    @property
    def dtmf(self) -> str:
        keyed = self._shown(self._masked_dtmf(self._now_s()))
        return self._earlier_dtmf + "".join(turn.text for turn in keyed)

    def transcript(self) -> list[Turn]:
        return self._shown(self._masker.for_record(self._turns(), self._now_s()))

    def add_dtmf(self, at_s: float, digit: str) -> None:
        last = self._keyed[-1] if self._keyed else None
        if not last or last.text[-1] == "#" or at_s > (last.end_s or 0) + _SAME_NUMBER_S:
            self._keyed.append(last := Turn("caller", start_s=at_s))
        last.text, last.end_s = last.text + digit, at_s

    def restore_dtmf(self, shown: str, now_s: float) -> None:
        """Takes the DTMF of a call that has moved. Its last digits may yet start a card."""
        digits = shown[len(shown.rstrip(string.digits)) :]
        last = Turn("caller", digits, now_s, now_s)
        for turn in [turn for turn in self._turns() if turn.role == "caller"][-1:]:
            if digits.endswith(turn.text):  # or its turn was still open
                last = Turn("caller", turn.text, turn.start_s, turn.end_s)
        self._earlier_dtmf, self._keyed = shown.removesuffix(last.text), [last] * bool(last.text)

    def note_move(self, moved: Resumption) -> None:
        """A loss may have cut a card in two, and so may one that came just before this move."""
        cut_s, turns = moved.state.card_cut_s, moved.turns
        begun = cut_s is not None and moved.at_s < cut_s + PAUSE_S
        if moved.planned and not begun:
            return
        begun |= any(turn.provisional for turn in turns) or moved.dtmf.endswith("***")
        latest = (turn.text for turn in reversed(turns[-_LATEST_TURNS:]))
        since_a_card = itertools.takewhile(lambda text: not MASK.search(text), latest)
        talk = [*since_a_card, *(turn.text for turn in turns if turn.provisional)]
        if (of_cards := any(map(OF_CARDS.search, talk))) or begun:
            self._masker.cut = self._dtmf_masker.cut = Cut(moved.at_s, of_cards)

    def forget_dtmf(self, count: int) -> None:
        """Takes back the last `count` digits, which have turned out to start a secure entry."""
        for _ in range(count):
            last = self._keyed[-1]
            last.text = last.text[:-1]
            if not last.text:
                self._keyed.pop()

    def changed(self) -> None:
        self._silence_in(self._turns(), self._masker.for_record(self._turns(), None))
        self._silence_in(self._keyed, self._masked_dtmf(None))
        self._changed()

    def played(self) -> None:
        """The agent may be reading a card back, and the caller may hang up before it has ended."""
        if self._masker.known and (own := [t for t in self._turns()[-1:] if t.role == "agent"]):
            self._silence_in(own, [Turn("agent", self._masker.text(own[0].text))])

    def silence(self, from_s: float, until_s: float, both_sides: bool = False) -> None:
        self._silence(from_s - _MARGIN_S, until_s + _MARGIN_S, both_sides)

    def _masked_dtmf(self, now_s: float | None) -> list[Turn]:
        """What was said among the digits shows whether they are a card's."""
        if sum(len(turn.text) for turn in self._keyed) < _FEWEST_DIGITS:
            return self._keyed
        said = [Turn("agent", re.sub(r"\d", "", t.text), t.start_s) for t in self._turns()]
        turns = sorted(
            [*(t for t in said if speakable(t.text)), *self._keyed],
            key=lambda turn: turn.start_s or 0,
        )
        return [t for t in self._dtmf_masker.for_record(turns, now_s) if t.role == "caller"]

    def _shown(self, turns: list[Turn]) -> list[Turn]:
        if turns and turns[-1].provisional:
            self._look_again()
        return turns

    def _silence_in(self, turns: Sequence[Turn], masked: Sequence[Turn]) -> None:
        for real, shown in zip(turns, masked, strict=True):
            if real.text != shown.text and real.start_s is not None and real.end_s is not None:
                done_s = self._silenced_until_s.get(key := (real.role, real.start_s))
                if done_s is None or done_s < real.end_s:
                    self._silenced_until_s[key] = real.end_s
                    self.silence(done_s or real.start_s, real.end_s, real.role == "agent")

    def _look_again(self) -> None:
        def tell() -> None:
            if self._now_s() is not None:
                self._changed()

        if self._settling:
            self._settling.cancel()
        self._settling = asyncio.get_running_loop().call_later(_LOOK_AGAIN_S, tell)
