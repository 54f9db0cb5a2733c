"""What users write their agents against."""

import asyncio
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol, TypeVar, overload

from trunkline.agent.inquiry import Accept, Question, checked_kind, compiled
from trunkline.agent.text.values import AskKind, Wanted
from trunkline.agent.tools.functions import FunctionTool, Tool, ToolError
from trunkline.agent.transcript import ToolUse, Turn
from trunkline.common.sip_headers import checked
from trunkline.media.events import DTMF_DIGITS

Function = TypeVar("Function", bound=Callable[..., Any])


class TransferError(ToolError):
    """The caller is still with the agent."""

    def __init__(self, outcome: str, detail: str = "") -> None:
        super().__init__(f"The transfer failed: {outcome}" + f" ({detail})" * bool(detail) + ".")
        self.outcome = outcome
        """busy, no_answer, rejected, unconfirmed or failed."""


class _Controls(Protocol):
    def transcript(self) -> list[Turn]: ...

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
    """The call that a tool is serving. A tool gets it by having a parameter of this type."""

    _controls: _Controls

    def __init__(self, id: str, caller: str, callee: str, headers: Mapping[str, str] = {}) -> None:
        self.id = id
        self.caller = caller
        """The number or user name that the call is from."""
        self.callee = callee
        """The number or name that was dialled."""
        self.headers: Mapping[str, str] = _Headers(headers)
        """The SIP headers that the call came with. Names match in any case."""
        self.end_reason: str | None = None
        """Set before the end hook runs."""
        self._hanging_up = asyncio.Event()
        self._notes: list[ToolUse] = []  # what the start hooks have returned

    @property
    def transcript(self) -> list[tuple[str, str]]:
        """Who said what so far: "caller" or "agent", and the words."""
        return [(turn.role, turn.text) for turn in self._controls.transcript() if turn.text]

    async def say(self, text: str) -> str:
        """Speaks, and returns as much of the text as was heard."""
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
        """Asks the caller, and returns their answer, or "" if nothing usable came.

        Args:
            kind: The value to take from the answer: "code" and "spelling" give capitals, "email"
                small letters, "date" YYYY-MM-DD, and "yes_no" one of the two. None gives the words.
            pattern: A regular expression that the whole value must match.
            accept: A function, plain or async, that says whether a value will do. If it refuses
                the likeliest, it is tried on near misses, and one that it takes is read back.
            confirm: Whether every value is read back for the caller to agree to.
            attempts: How often the question is asked at most.
            wait_s: The silence that ends an attempt.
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
        """Returns the digits that the caller says or presses, or "" if nothing usable came.

        Args:
            count: How many there should be. The last attempt may still give more or fewer.
            secure: Whether they are kept out of the record, the recording and the LLM. They are
                confirmed by being given twice, and `accept` is not tried on near misses.

        The other arguments are those of `ask`.
        """
        wanted = Wanted("digits", count, compiled(pattern))
        asking = Question(prompt, wanted, accept, confirm, attempts, wait_s, secure)
        return await self._controls.ask(asking)

    async def hand_over(self, agent: str) -> None:
        """Lets another agent of the config go on with the call, once this tool has returned."""
        self._controls.hand_over(agent)

    async def hang_up(self) -> None:
        """Ends the call, once any reply that is under way has been heard."""
        self._hanging_up.set()

    async def transfer(
        self,
        to: str,
        *,
        summary: str = "",
        warm: bool | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        """Hands the caller to one of the agent's `transfers`, by name, or raises TransferError."""
        await self._controls.transfer(to, summary, warm, checked(headers or {}))

    async def send_dtmf(self, keys: str) -> None:
        """Presses keys toward the far end, and returns when they have gone."""
        if unknown := set(keys.upper()) - set(DTMF_DIGITS):
            raise ValueError(f"{min(unknown)!r} is not one of the keys {DTMF_DIGITS}")
        await self._controls.send_dtmf(keys.upper())


class Agent:
    """What an LLM is told, how the phone is answered, and the tools that may be used."""

    def __init__(self, instructions: str = "", *, greeting: str = "") -> None:
        self.instructions = instructions
        self.greeting = greeting
        self._tools: dict[str, Tool] = {}
        self._hooks: dict[str, Tool] = {}

    def on_start(self, function: Function) -> Function:
        """Runs `function(call)` as the greeting starts. What it returns is told to the LLM."""
        return self._hook("start", function)

    def on_end(self, function: Function) -> Function:
        """Runs `function(call)` once the call's record is saved."""
        return self._hook("end", function)

    def _hook(self, moment: str, function: Function) -> Function:
        if (hook := FunctionTool(function, "", Call)).parameters:
            raise TypeError(f"the hook {hook.name} can take only the call")
        self._hooks[moment] = hook
        return function

    @overload
    def tool(self, function: Function, /) -> Function: ...

    @overload
    def tool(self, /, *, filler: str = "") -> Callable[[Function], Function]: ...

    def tool(self, function: Function | None = None, /, *, filler: str = "") -> object:
        """Offers a function, sync or async, to the agent. `filler` is said as it starts.

        Its name, docstring and typed parameters describe it to an LLM.
        """

        def register(function: Function) -> Function:
            self._tools[function.__name__] = FunctionTool(function, filler, Call)
            return function

        return register(function) if function else register
