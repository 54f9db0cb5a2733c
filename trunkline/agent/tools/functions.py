"""Tools, and Python functions as tools: their schema, and running them on checked arguments."""

import asyncio
import contextlib
import contextvars
import functools
import inspect
import logging
import threading
import time
import traceback
import typing
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

import pydantic
import pydantic_core

from trunkline.agent.privacy.redaction import Redactor
from trunkline.agent.tools.blocking import watched
from trunkline.agent.transcript import ToolUse
from trunkline.common.text import printable

log = logging.getLogger(__name__)

TIME_LIMIT_S = 30
_MOST_THREADS = 512
_MOST_CHARS = 20_000
_limit: contextvars.ContextVar[asyncio.Timeout] = contextvars.ContextVar("limit")


class ToolError(Exception):
    """A tool's failure whose text is meant for the brain."""


@contextlib.contextmanager
def untimed() -> Iterator[None]:
    """Suspends the running tool's time limit, which starts afresh afterwards."""

    def reschedule(when_s: float | None) -> None:
        with contextlib.suppress(LookupError, RuntimeError):  # not in a tool, or not any more
            _limit.get().reschedule(when_s)

    reschedule(None)
    try:
        yield
    finally:
        reschedule(asyncio.get_running_loop().time() + TIME_LIMIT_S)


def json_arguments(text: str) -> dict[str, Any]:
    """Reads a brain's arguments, or raises `ToolError`."""
    try:
        values = pydantic_core.from_json(text, allow_inf_nan=False)
    except ValueError:
        values = None
    if not isinstance(values, dict):
        raise ToolError("Wrong arguments. They must be a JSON object.")
    return values


def call_facts(call: object) -> dict[str, str]:
    """What a tool in another program is told of its `Call`, out of the LLM's reach."""
    attributes = {"call_id": "id", "caller": "caller", "callee": "callee"}
    facts = {name: getattr(call, each, "") for name, each in attributes.items()}
    asserted = None if getattr(call, "private", False) else getattr(call, "asserted_caller", None)
    facts["asserted_caller"] = asserted or ""
    return {name: printable(value) for name, value in facts.items()}


class Tool:
    """Something that a brain can call, with a JSON schema for its arguments."""

    def __init__(self, name: str, description: str, schema: dict[str, Any], filler: str) -> None:
        self.name, self.description, self.schema, self.filler = name, description, schema, filler
        self.repeatable = False
        """Whether it is run again when it is asked for again after an interruption."""

    @property
    def parameters(self) -> list[str]:
        return list(self.schema.get("properties", ()))

    async def run(self, use: ToolUse, call: object, redactor: Redactor | None = None) -> None:
        """Runs the tool, and writes the result and its duration into `use`. It never raises."""
        redactor, started_s = redactor or Redactor(), time.monotonic()
        try:
            async with asyncio.timeout(TIME_LIMIT_S) as limit:
                _limit.set(limit)
                result = await self._result(redactor.cards.revealed(use.arguments or "{}"), call)
            if not isinstance(result, str):
                result = (
                    "" if result is None else pydantic_core.to_json(result, fallback=str).decode()
                )
            text, use.ok = result, True
        except ToolError as error:
            text = str(error)
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if (task := asyncio.current_task()) and task.cancelling():
                raise  # the call has ended
            log.error(
                "The tool %s failed\n%s", self.name, redactor.for_others(traceback.format_exc())
            )
            text = f"The tool failed with {type(error).__name__}."  # its text may hold secrets
        finally:
            use.duration_s = round(time.monotonic() - started_s, 3)
        use.result = redactor.redact(printable(text[: 2 * _MOST_CHARS]))[:_MOST_CHARS]

    async def _result(self, arguments: str, call: object) -> object:
        raise NotImplementedError


class FunctionTool(Tool):
    """A Python function as a tool. A parameter of `call_type` gets the call."""

    def __init__(self, function: Callable[..., Any], filler: str, call_type: type) -> None:
        title, signature = function.__name__, inspect.signature(function).parameters
        self._function = UserFunction(function)
        hints = typing.get_type_hints(function, include_extras=True)
        if "call" in signature:
            hints.setdefault("call", call_type)
        self._call_names = [name for name, hint in hints.items() if hint is call_type]
        fields: dict[str, Any] = {}
        for name, parameter in signature.items():
            by_name = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
            if name not in hints or not by_name:
                raise TypeError(
                    f"the parameter {name!r} of the tool {title} needs a name and a type"
                )
            if name not in self._call_names:
                default = ... if parameter.default is parameter.empty else parameter.default
                fields[name] = (hints[name], default)
        config = pydantic.ConfigDict(extra="forbid", coerce_numbers_to_str=True)
        self._arguments = pydantic.create_model(title, __config__=config, **fields)
        super().__init__(
            title, inspect.getdoc(function) or "", self._arguments.model_json_schema(), filler
        )

    async def _result(self, arguments: str, call: object) -> object:
        try:
            values = dict(iter(self._arguments.model_validate_json(arguments)))
        except pydantic.ValidationError as invalid:
            problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in invalid.errors())
            raise ToolError(f"Wrong arguments. {'; '.join(problems)}") from None
        values |= dict.fromkeys(self._call_names, call)
        return await self._function(**values)


class UserFunction:
    """Calls a user's function, plain or async, without blocking the event loop."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._name = (
            function,
            getattr(function, "__name__", type(function).__name__),
        )
        self._threads = threading.Semaphore(_MOST_THREADS)

    async def __call__(self, *arguments: object, **keywords: object) -> object:
        call = functools.partial(self._function, *arguments, **keywords)
        result = call() if inspect.iscoroutinefunction(call) else await self._in_thread(call)
        return await watched(result, self._name) if inspect.isawaitable(result) else result

    async def _in_thread(self, call: Callable[[], object]) -> object:
        """Uses a thread of its own: in the loop's pool, a few stuck tools would stop every call."""
        if not self._threads.acquire(blocking=False):
            raise RuntimeError(f"{_MOST_THREADS} earlier uses of this tool have not returned")
        outcome: Future[object] = Future()
        outcome.set_running_or_notify_cancel()

        def work() -> None:
            try:
                outcome.set_result(call())
            except BaseException as error:
                outcome.set_exception(error)
            finally:
                self._threads.release()

        threading.Thread(target=work, name=self._name, daemon=True).start()
        return await asyncio.wrap_future(outcome)
