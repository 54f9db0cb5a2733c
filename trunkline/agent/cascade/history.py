"""What is kept of a conversation: its turns and the caller's DTMF, without secure entries."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from trunkline.agent.cascade.turns.open_turn import Said
from trunkline.agent.privacy.redaction import HIDDEN, Redactor
from trunkline.agent.transcript import LlmRequest, ToolUse, Turn
from trunkline.common.prose.languages import base_language

_SAME_TURN_S = 3.0


class History:
    """The turns of one call. Speech fills in an agent's turn as it is played."""

    def __init__(
        self,
        keep_dtmf: Callable[[float, str], None] = lambda at_s, digit: None,
        forget_dtmf: Callable[[int], None] = lambda count: None,
    ) -> None:
        self.redactor = Redactor(self._withdraw_dtmf)
        self.llm_requests: list[LlmRequest] = []
        self._keep, self._forget = keep_dtmf, forget_dtmf
        self._kept_of_open_turn = 0  # DTMF digits
        self._agent: str | None = None
        self._language: str | None = None
        self._turns: list[Turn] = []
        self._reprompts: list[Turn] = []
        self._new_dtmf: list[tuple[float, str]] = []

    @property
    def turns(self) -> Sequence[Turn]:
        """Every turn, with those of the agent of which nothing has been heard yet."""
        return self._turns

    @property
    def transcript(self) -> list[Turn]:
        return [turn for turn in self._turns if turn.text or turn.tools]

    @property
    def tool_uses(self) -> list[ToolUse]:
        return [use for turn in self._turns for use in turn.tools]

    @property
    def reprompts_in_a_row(self) -> int:
        """How many of the agent's last turns have said that it had not understood."""
        reprompts = set(map(id, self._reprompts))
        again = [id(turn) in reprompts for turn in self.transcript if turn.role == "agent"]
        return [*reversed(again), False].index(False)

    def restore(self, turns: Sequence[Turn], reprompts_in_a_row: int) -> None:
        """Takes the masked turns of a call that has moved. No digits will be unmasked in them."""
        self._turns = [replace(turn, provisional=False) for turn in turns]
        own = [turn for turn in reversed(self._turns) if turn.role == "agent"]
        self._reprompts = own[:reprompts_in_a_row]

    def agent_changed(self, name: str, language: str) -> None:
        self._agent, self._language = name, base_language(language)

    def add(self, turn: Turn) -> None:
        self._turns.append(turn)

    def new_agent_turn(self) -> Turn:
        self._turns.append(turn := Turn("agent", agent=self._agent))
        return turn

    def agent_turn(self) -> Turn:
        """Returns the agent's turn that is under way, and starts one if none is."""
        last = self._turns[-1] if self._turns else None
        under_way = last and last.role == "agent" and last.agent == self._agent and not last.source
        return last if last and under_way and not last.interrupted else self.new_agent_turn()

    def note_reprompt(self, turn: Turn) -> None:
        self._reprompts.append(turn)

    def note_interruption(self, among_last: int) -> None:
        """Marks the agent's latest turn, if it is among so many of the last."""
        if own := [turn for turn in self._turns[-among_last:] if turn.role == "agent"]:
            own[-1].interrupted = True

    def add_caller_turn(self, said: Said) -> None:
        self._keep_dtmf()
        if self.redactor.secure_entry:
            self.add(self._caller_turn(said, HIDDEN))
        else:
            self._turns = self.with_caller_turn(said)
        self._kept_of_open_turn = 0

    def with_caller_turn(self, said: Said) -> list[Turn]:
        """Returns the transcript as it would be. A turn that had no answer yet is joined to it."""
        turns, redact = self.transcript, self._redact
        new = self._caller_turn(said, redact(said.text))
        last = turns[-1] if turns and turns[-1].role == "caller" else None
        if last and last.text[-1] not in "#]" and said.start_s - (last.end_s or 0) < _SAME_TURN_S:
            turns.pop()
            new.language = max(new, last, key=lambda turn: len(turn.text)).language
            new.text, new.start_s = redact(f"{last.text} {new.text}"), last.start_s
        return [*turns, new]

    def add_dtmf(self, at_s: float, digit: str) -> None:
        """After a secure entry, digits may be the secret again: they wait for their turn's end."""
        if not self.redactor.secure_entry:
            self._new_dtmf.append((at_s, digit))
            if not self.redactor.used:
                self._keep_dtmf()

    def has_secret(self, callers_text: str) -> bool:
        """For words that are not yet in a turn."""
        return self._redact(callers_text) != callers_text

    def _redact(self, callers_text: str) -> str:
        return self.redactor.redact_answer(callers_text, self._turns)

    def _caller_turn(self, said: Said, text: str) -> Turn:
        times_s = round(said.start_s, 3), round(said.end_s, 3)
        return Turn("caller", text, *times_s, language=said.language.code or self._language)

    def _keep_dtmf(self) -> None:
        pressed, self._new_dtmf = self._new_dtmf, []
        if not self.has_secret("".join(digit for _, digit in pressed)):
            for at_s, digit in pressed:
                self._keep(at_s, digit)
                self._kept_of_open_turn += 1

    def _withdraw_dtmf(self) -> None:
        """Digits of a turn that is open when secure entry begins are the start of the secret."""
        self._forget(self._kept_of_open_turn)
        self._new_dtmf, self._kept_of_open_turn = [], 0
