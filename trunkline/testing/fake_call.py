"""A `Call` with a scripted caller, so that a tool can be tested without a gateway or a model."""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from trunkline.agent.answering.actions import AnsweredBy
from trunkline.agent.api import Call, CallDetails, TransferError
from trunkline.agent.privacy.redaction import HIDDEN, Redactor
from trunkline.agent.text.endpointing import as_an_answer
from trunkline.agent.text.values import Wanted
from trunkline.agent.tools.inquiry import Inquiry, Question
from trunkline.agent.transcript import Turn
from trunkline.agent.variables import Variables
from trunkline.common.prose.languages import base_language, language_tag
from trunkline.settings.agents import AgentSettings


@dataclass(frozen=True)
class Transfer:
    """The arguments of one `Call.transfer`."""

    to: str
    summary: str = ""
    warm: bool | None = None
    headers: Mapping[str, str] = field(default_factory=dict)


class FakeCall(Call):
    """A call whose caller gives the `answers` in turn, and is silent once they have run out.

    Values are taken from the answers as on a real call, with its patterns, read-backs and attempts,
    and the default phrases. It knows no config, so any name will do for a transfer or a hand-over.

    Args:
        answers: What the caller says or presses, as in "four five two one" or "4521#". "" is a
            silence. A list in place of a text holds a recogniser's hypotheses, likeliest first.
        caller: The number that the call is from.
        callee: The number that was dialled.
        asserted_caller: The number that a trunk vouches for.
        private: Whether the caller has withheld their number. `caller` is then "anonymous".
        answered_by: Who has answered, for an outbound call.
        headers: The call's SIP headers.
        variables: The call's variables. It knows no agent, so give their defaults too.
        language: The call's language, which is that of the answers and the phrases too.
        transfer_failure: An outcome such as "busy", with which every transfer fails.
    """

    def __init__(
        self,
        answers: Iterable[str | Sequence[str]] = (),
        *,
        caller: str = "+15555550100",
        callee: str = "+15555550199",
        asserted_caller: str | None = None,
        private: bool = False,
        answered_by: AnsweredBy | None = None,
        headers: Mapping[str, str] | None = None,
        variables: Mapping[str, object] | None = None,
        language: str = "en",
        transfer_failure: str | None = None,
    ) -> None:
        self.said: list[str] = []
        """All that was said to the caller, questions included."""
        self.transfers: list[Transfer] = []
        """The transfers that were tried."""
        self.dtmf_sent = ""
        self.handed_over_to: str | None = None
        self.hung_up = False
        """Whether the agent has hung up, or has transferred the caller."""
        script = [answers] if isinstance(answers, str) else answers
        controls = _ScriptedControls(self, deque(script), language_tag(language), transfer_failure)
        caller = "anonymous" if private else caller
        details = CallDetails("fake", caller, callee, headers or {}, Variables(given=variables))
        details.asserted_caller, details.private = asserted_caller, private
        details.answered_by = answered_by
        super().__init__(details, controls)


class _ScriptedControls:
    def __init__(
        self,
        call: FakeCall,
        answers: deque[str | Sequence[str]],
        language: str,
        transfer_failure: str | None,
    ) -> None:
        self.language, self._phrases = language, AgentSettings().in_language(language).phrases
        self._call, self._answers, self._transfer_failure = call, answers, transfer_failure
        self._turns: list[Turn] = []
        self._redactor = Redactor()
        self._transferred = False

    def transcript(self) -> list[Turn]:
        return self._redactor.cards.for_record(self._turns, None)

    def hang_up(self) -> None:
        self._call.hung_up = True

    def hand_over(self, agent: str) -> None:
        self._call.handed_over_to = agent

    async def say(self, text: str) -> str:
        if self._transferred or not text:
            return ""
        self._call.said.append(text := self._redactor.redact(text))
        self._turns.append(Turn("agent", text))
        return text

    async def ask(self, question: Question) -> str:
        async def listen(texts: Sequence[str], wanted: Wanted) -> Sequence[str]:
            if self._call.hung_up:
                return ()
            for text in texts:
                await self.say(text)
            return self._next_answer(wanted, question.secure)

        question = question.in_language(self.language)
        if question.secure:
            self._redactor.begin_entry()
        try:
            inquiry = Inquiry(
                question, self._phrases, listen, self._redactor, Variables(), self.language
            )
            return await inquiry.run()
        finally:
            self._redactor.end_entry()

    async def transfer(
        self, to: str, summary: str, warm: bool | None, headers: Mapping[str, str]
    ) -> None:
        if self._transferred:
            raise TransferError("failed", "the caller has gone")
        redact = self._redactor.for_others
        headers = {name: redact(value) for name, value in headers.items()}
        self._call.transfers.append(Transfer(to, redact(summary), warm, headers))
        if self._transfer_failure:
            raise TransferError(self._transfer_failure)
        self._transferred = self._call.hung_up = True

    async def send_dtmf(self, keys: str) -> None:
        self._call.dtmf_sent += keys

    def _next_answer(self, wanted: Wanted, secure: bool) -> Sequence[str]:
        """Passes over a request for time, as the wait on a real call does."""
        while self._answers:
            answer = self._answers.popleft()
            given = [answer] if isinstance(answer, str) else answer
            if not any(given):
                break
            worded = (as_an_answer(text, wanted, self.language) for text in given)
            if hypotheses := list(filter(None, worded)):
                text = HIDDEN if secure else self._redactor.redact(hypotheses[0])
                self._turns.append(Turn("caller", text, language=base_language(self.language)))
                return hypotheses
        return ()
