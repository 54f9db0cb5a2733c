"""What users write their agents against."""

import re
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Protocol, TypeVar, overload

from trunkline.agent.answering.actions import AnsweredBy
from trunkline.agent.text.values import AskKind, Wanted
from trunkline.agent.tools.functions import FunctionTool, Tool, ToolError
from trunkline.agent.tools.inquiry import Accept, Question, checked_kind, compiled
from trunkline.agent.transcript import Turn
from trunkline.agent.variables import Variables
from trunkline.common.call_variables import as_defaults
from trunkline.common.prose.language_tables import voices_by_language
from trunkline.common.sip_headers import checked
from trunkline.media.events import DTMF_DIGITS

Function = TypeVar("Function", bound=Callable[..., Any])


class TransferError(ToolError):
    """A transfer did not succeed, and the caller is still with the agent.

    If a tool does not catch it, the LLM is told its text.
    """

    def __init__(self, outcome: str, detail: str = "", opens_at: datetime | None = None) -> None:
        super().__init__(f"The transfer failed: {outcome}" + f" ({detail})" * bool(detail) + ".")
        self.outcome = outcome
        """busy, no_answer, rejected, machine, closed, unconfirmed, in_progress or failed."""
        self.opens_at = opens_at
        """When a place that is closed next opens, in the agent's time zone."""

    @classmethod
    def in_progress(cls) -> "TransferError":
        """The refusal of a second transfer, which leaves the first as it is."""
        return cls("in_progress", "another transfer is under way, so wait for its outcome")


@dataclass
class CallDetails:
    """What is known of a call from its start. Its parties change if the far end transfers it."""

    id: str
    caller: str
    callee: str
    headers: Mapping[str, str] = field(default_factory=dict)
    variables: Variables = field(default_factory=Variables)
    asserted_caller: str | None = None
    private: bool = False
    outbound: bool = False
    answered_by: AnsweredBy | None = None
    at_menu: bool = False  # or at a phone's call screening, with no person yet


class CallControls(Protocol):
    """All that a `Call` needs of its conversation. `Call` has checked the arguments."""

    @property
    def language(self) -> str: ...

    def transcript(self) -> list[Turn]: ...

    def hang_up(self) -> None: ...

    def hand_over(self, agent: str) -> None: ...

    async def say(self, text: str) -> str: ...

    async def ask(self, question: Question) -> str: ...

    async def transfer(
        self, to: str, summary: str, warm: bool | None, headers: Mapping[str, str]
    ) -> None: ...

    async def send_dtmf(self, keys: str) -> None: ...


class _Headers(Mapping[str, str]):
    def __init__(self, headers: Mapping[str, str]) -> None:
        self._items = {name.lower(): (name, value) for name, value in headers.items()}

    def __getitem__(self, name: str) -> str:
        return self._items[name.lower()][1]

    def __iter__(self) -> Iterator[str]:
        return (name for name, _ in self._items.values())

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return repr(dict(self))


class Call:
    """The call that a tool or a hook is serving. It gets one by having a parameter of this type.

    To test a tool without a gateway, give it a `trunkline.testing.FakeCall`. With a duplex model,
    `say`, `ask`, `collect_digits` and `hand_over` fail.
    """

    def __init__(self, details: CallDetails, controls: CallControls) -> None:
        self.id = details.id
        """The id of the call's record, as in the HTTP API and the events."""
        self.headers: Mapping[str, str] = _Headers(details.headers)
        """The SIP headers that the call came with. Names match in any case."""
        self.end_reason: str | None = None
        """Why the call ended, such as "caller_hangup". It is None until the end hook runs."""
        self._details, self._controls, self._variables = details, controls, details.variables

    @property
    def caller(self) -> str:
        """The number or user name that the call is from, or "anonymous" if it is `private`."""
        return self._details.caller

    @property
    def callee(self) -> str:
        """The number or name that was dialled."""
        return self._details.callee

    @property
    def asserted_caller(self) -> str | None:
        """The caller's number as a trusted trunk asserts it, even if the call is `private`."""
        return self._details.asserted_caller

    @property
    def private(self) -> bool:
        """Whether the caller has withheld their number. Do not say it then, or pass it on."""
        return self._details.private

    @property
    def answered_by(self) -> AnsweredBy | None:
        """On an outbound call, once it is known: "person", "machine", "menu" or "unknown"."""
        return self._details.answered_by

    @property
    def variables(self) -> MutableMapping[str, str]:
        """The call's variables, to read and to set. They are kept in its record.

        A number or a boolean is stored as text. A list, or a text of over 4,000 characters, raises
        `ValueError`.
        """
        return self._variables

    @property
    def language(self) -> str:
        """The language that the agent speaks now, as its config has it: "es", or "es-MX".

        Give `say` and `ask` their texts in it, since they are spoken in its voice.
        """
        return self._controls.language

    @property
    def transcript(self) -> list[tuple[str, str]]:
        """Who said what so far: "caller" or "agent", and the words, with card numbers masked."""
        return [(turn.role, turn.text) for turn in self._controls.transcript() if turn.text]

    async def say(self, text: str) -> str:
        """Speaks to the caller, and waits until they have heard it or have interrupted.

        Args:
            text: What to say. Numbers, dates and prices are read out as a person would.

        Returns:
            As much of the text as was heard: "" if the caller has gone.
        """
        return await self._controls.say(text)

    async def ask(
        self,
        question: str,
        *,
        kind: AskKind | None = None,
        pattern: str | re.Pattern[str] | None = None,
        accept: Accept | None = None,
        confirm: bool = False,
        attempts: int = 1,
        wait_s: float = 10,
    ) -> str:
        """Asks the caller a question, and waits for the answer.

        Args:
            question: What to say.
            kind: The value to take from the answer: "code" and "spelling" give capitals, "email"
                small letters, "date" YYYY-MM-DD, and "yes_no" one of the two. None gives the words.
            pattern: A regular expression that the whole value must match.
            accept: A function, plain or async, that says whether a value will do. If it refuses
                the likeliest, it is tried on near misses, and one that it takes is read back.
            confirm: Whether every value is read back for the caller to agree to.
            attempts: How often the question is asked at most.
            wait_s: The silence that ends an attempt.

        Returns:
            The value, or "" if nothing usable came.

        Raises:
            ValueError: `kind`, `pattern`, `attempts` or `wait_s` is not valid.
            TypeError: `accept` is no function.
        """
        wanted = Wanted(checked_kind(kind), None, compiled(pattern))
        asking = Question(question, wanted, accept, confirm, attempts, wait_s)
        return await self._controls.ask(asking)

    async def collect_digits(
        self,
        prompt: str = "",
        *,
        count: int | None = None,
        pattern: str | re.Pattern[str] | None = None,
        accept: Accept | None = None,
        confirm: bool = False,
        attempts: int = 1,
        secure: bool = False,
        wait_s: float = 10,
    ) -> str:
        """Asks for a number, which the caller may say or press.

        Args:
            prompt: What to say first, if anything.
            count: How many digits there should be. The last attempt may still give more or fewer.
            pattern: A regular expression that all the digits must match.
            accept: A function, plain or async, that says whether a number will do, as for `ask`.
            confirm: Whether the number is read back for the caller to agree to.
            attempts: How often the number is asked for at most.
            secure: Whether the digits are kept out of the record, the recording and the LLM. They
                are confirmed by being given twice, and `accept` is not tried on near misses.
            wait_s: The silence that ends an attempt.

        Returns:
            The digits, or "" if nothing usable came.

        Raises:
            ValueError: `pattern`, `attempts` or `wait_s` is not valid.
            TypeError: `accept` is no function.
        """
        wanted = Wanted("digits", count, compiled(pattern))
        asking = Question(prompt, wanted, accept, confirm, attempts, wait_s, secure)
        return await self._controls.ask(asking)

    async def hand_over(self, agent: str) -> None:
        """Lets another agent go on with the call, once this tool has returned.

        Args:
            agent: Its name in the config. The tool fails if that is none, or a duplex agent.
        """
        self._controls.hand_over(agent)

    async def hang_up(self) -> None:
        """Ends the call, once any reply that is under way has been heard. It returns at once."""
        self._controls.hang_up()

    async def transfer(
        self,
        to: str,
        *,
        summary: str = "",
        warm: bool | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        """Hands the caller to a person or another system, and returns once they are there.

        Args:
            to: The name of one of the agent's `transfers`.
            summary: What the caller wants. In a warm transfer it is spoken to the person first.
            warm: Whether the caller is held until the person accepts. None leaves it to the config.
            headers: SIP headers to send along.

        Raises:
            TransferError: The caller is still with the agent. Its `outcome` says why.
            ValueError: A header is not one that may be sent.
        """
        await self._controls.transfer(to, summary, warm, checked(headers or {}))

    async def send_dtmf(self, keys: str) -> None:
        """Presses keys toward the far end, and returns when they have gone.

        Args:
            keys: Any of 0 to 9, *, # and A to D.

        Raises:
            ValueError: It holds another character.
        """
        if unknown := set(keys.upper()) - set(DTMF_DIGITS):
            raise ValueError(f"{min(unknown)!r} is not one of the keys {DTMF_DIGITS}")
        await self._controls.send_dtmf(keys.upper())


class Agent:
    """A voice agent: what its LLM is told, how it answers the phone, and the tools it may use.

    A config names it with `python = "file.py:variable"`. One object serves all of its calls.

    Args:
        instructions: The LLM's system prompt. The config's `instructions` replace it.
        greeting: What is said when the call is answered. The config's `greeting` replaces it.
        voicemail: What is said to a machine that answers an outbound call. True is the greeting,
            and False hangs up at once. The config's `voicemail` replaces it.
        variables: The default of each variable, which is filled in wherever those three have
            `{{name}}`. The config's `variables` add to them, and replace those of the same name.
        languages: The voice of each language in which it follows the caller, as in
            `{"en": "en_US-john-medium", "es": "es_ES-davefx-medium"}`. A call starts in the first.
            The config's `languages` or `language` replaces them.

    Raises:
        ValueError: A variable's name or default, or a language, is not valid.
    """

    def __init__(
        self,
        instructions: str = "",
        *,
        greeting: str = "",
        voicemail: str | bool = True,
        variables: Mapping[str, object] | None = None,
        languages: Mapping[str, str] | None = None,
    ) -> None:
        self.instructions = instructions
        self.greeting = greeting
        self.voicemail = voicemail
        self.variables = as_defaults(variables or {})
        self.languages = voices_by_language(languages or {})
        self.tools: dict[str, Tool] = {}
        """What `tool` has registered, by name."""
        self.hooks: dict[str, Tool] = {}
        """What `on_start` and `on_end` have registered, as "start" and "end"."""

    def on_start(self, function: Function) -> Function:
        """Decorates a function, plain or async, to run as the greeting starts.

        Args:
            function: It may take the `Call`. What it returns is told to the LLM.

        Returns:
            The function, unchanged.

        Raises:
            TypeError: It has another parameter.
        """
        return self._hook("start", function)

    def on_end(self, function: Function) -> Function:
        """Decorates a function, plain or async, to run once the call's record is saved.

        Args:
            function: It may take the `Call`, which has its `end_reason` and whole `transcript`.

        Returns:
            The function, unchanged.

        Raises:
            TypeError: It has another parameter.
        """
        return self._hook("end", function)

    def _hook(self, moment: str, function: Function) -> Function:
        if (hook := FunctionTool(function, "", Call)).parameters:
            raise TypeError(f"the hook {hook.name} can take only the call")
        self.hooks[moment] = hook
        return function

    @overload
    def tool(self, function: Function, /) -> Function: ...

    @overload
    def tool(self, /, *, filler: str = "") -> Callable[[Function], Function]: ...

    def tool(self, function: Function | None = None, /, *, filler: str = "") -> object:
        """Decorates a function, plain or async, to offer it to the agent as a tool.

        Write `@agent.tool` or `@agent.tool(filler="One moment.")`. A tool has 30 s, not counting
        the time that it spends with the caller. If it raises, the call goes on.

        Args:
            function: Its name, docstring and typed parameters describe it to an LLM, which is
                given what it returns. A parameter of type `Call` gets the call.
            filler: What is said as it starts.

        Returns:
            The function, unchanged, so that a test can call it.

        Raises:
            TypeError: A parameter has no type, or cannot be given by name.
        """

        def register(function: Function) -> Function:
            self.tools[function.__name__] = FunctionTool(function, filler, Call)
            return function

        return register(function) if function else register
