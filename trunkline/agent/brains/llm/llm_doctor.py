"""Makes one call's requests to each LLM server, and says what failed and how to mend it."""

import dataclasses
import re
import time
from collections.abc import AsyncIterator, Mapping

from trunkline.agent.brains.llm.brain import LlmBrain
from trunkline.agent.brains.llm.errors import CutOffError, StatusError
from trunkline.agent.brains.llm.exchange import Exchange
from trunkline.agent.brains.llm.failover import LlmServers
from trunkline.agent.brains.llm.server import LlmServer
from trunkline.agent.interfaces import CUT_OFF, BrainContext, BrainError
from trunkline.agent.tools.functions import FunctionTool
from trunkline.agent.transcript import ToolUse, Turn
from trunkline.agent.variables import Variables
from trunkline.common.text import in_ms

Finding = tuple[str, str, str]
"""A verdict, its subject, and the words."""
AgentToCheck = tuple[LlmBrain, Mapping[str, str]]
"""An agent's brain, and the defaults of its variables."""

_INSTRUCTIONS = "You answer for a shop. Look orders up with order_status, and never guess."
_GREETING = "Hello, this is the shop. How can I help?"
_SLOW_S = 1.0
_NO_REASONING = 'Turn its reasoning off in {key}.extra_body, as with reasoning_effort = "none".'
_PARSER = (
    "Have the server parse tool calls: vLLM with --enable-auto-tool-choice and "
    "--tool-call-parser, llama.cpp with --jinja. Or use a model that is made for tools."
)
_MENDS = [
    (r"status 40[13]|api.?key", "Check the key, and that {key}.api_key_env names its variable."),
    (r"status 402|quota|credit|balance", "The account has run out. Top it up."),
    (r"status 429|asked for a pause", "Raise the account's rate limit, or add a fallback."),
    (
        r"does not support thinking|is mandatory",
        "Take the reasoning field out of {key}.extra_body.",
    ),
    (r"reason(ed|ing)|thinking", _NO_REASONING),
    (r"tool.choice|tool.call.parser|jinja|support tools|call as text", _PARSER),
    (r"temperature", "Leave {key}.temperature out."),
    (r"status 404.*(model|deployment)|model.*not (exist|found)", "Check {key}.model."),
    (r"status (3..|40[45])|content type", "Check {key}.url. It usually ends in /v1."),
    (r"said nothing", "The model is loading or slow. Try again, or raise {key}.timeout_s."),
    (r"status 4", "Take the field that it names out of {key}.extra_body, or mend the tool."),
    (r"status 5|cut off|empty", "See the server's log."),
    (r"certificate", "Set SSL_CERT_FILE to the certificate of the authority that signed it."),
    (r"wanted tools", "Use a model that is better with tools."),
    (r"", "Check {key}.url, and that the server is running."),
]


def order_status(order_id: str) -> str:
    """Look up an order by its number."""
    return f"Order {order_id} has shipped, and arrives on Friday."


async def examine(
    servers: LlmServers, agents: Mapping[str, AgentToCheck]
) -> AsyncIterator[tuple[str, Finding]]:
    """Checks each of `servers` by itself, and that it takes the tools of its `agents`."""
    for server in servers.all:
        title = f"{server.key}: {server.settings.model} at {server.name}"
        async for finding in _examine(server, servers.only(server), agents):
            yield title, finding


async def _examine(
    server: LlmServer, alone: LlmServers, agents: Mapping[str, AgentToCheck]
) -> AsyncIterator[Finding]:
    tools = {"order_status": FunctionTool(order_status, "", BrainContext)}
    call, subject = _Call(LlmBrain(alone, _INSTRUCTIONS, dict(tools)), runs_tools=True), "reply"
    try:
        yield "ok", subject, repr((await call.say("Hello, is that the shop?")).text[:100])
        subject = "tool"
        yield _tool_finding(await call.say("What is the status of order 4521?"), call.exchanges)
        subject = "history"
        call.turns[-1].text, call.turns[-1].interrupted = "", True
        await call.say("Sorry, when does it arrive?")
        await call.say("Thank you.")
        yield "ok", subject, "It takes a greeting, an interruption and an earlier tool call."
        yield _delay_finding(call.delays_s)
        if any(exchange.reasoned for exchange in call.exchanges):
            mend = _NO_REASONING.format(key=server.key)
            yield "note", "delay", f"The model reasons before it answers. {mend}"
        subject = "agent"
        for name, (brain, defaults) in agents.items():
            own = dataclasses.replace(brain, servers=alone)
            call = _Call(own, runs_tools=False, name=name, defaults=defaults)
            await call.say("Hello, who am I speaking to?")
            yield "ok", subject, f"{name}: its instructions and tools are taken."
    except BrainError as error:
        yield "FAIL", subject, f"{call.name}{_sentence(str(error))} {_mend(error, server)}"


class _Call:
    """A call in writing. Without `runs_tools`, each tool is said to be unavailable."""

    def __init__(
        self,
        brain: LlmBrain,
        runs_tools: bool,
        name: str = "",
        defaults: Mapping[str, str] | None = None,
    ) -> None:
        self.name = f"{name}: " if name else ""
        self.turns = [Turn("agent", _GREETING)]
        self.exchanges: list[Exchange] = []
        self.delays_s: list[float] = []
        self._brain = dataclasses.replace(brain, observe=self.exchanges.append)
        self._context = BrainContext("doctor", variables=Variables(defaults))
        self._runs_tools = runs_tools

    async def say(self, words: str) -> Turn:
        history, started_s = [*self.turns, Turn("caller", words)], time.monotonic()
        self.turns = [*history, reply := Turn("agent")]
        async for text in self._brain.reply(history, self._context, self._use_tool):
            if not reply.text and not reply.tools:
                self.delays_s.append(time.monotonic() - started_s)
            reply.text, reply.cut_off = f"{reply.text} {text}".strip(), text is CUT_OFF
        if reply.cut_off:
            raise CutOffError("it reached its limit of tokens", at_limit=True)
        return reply

    async def _use_tool(self, name: str, arguments: str) -> ToolUse:
        self.turns[-1].tools.append(use := ToolUse(name, arguments, "That is not available now."))
        if self._runs_tools and name in self._brain.tools:
            await self._brain.tools[name].run(use, None)
        return use


def _tool_finding(reply: Turn, exchanges: list[Exchange]) -> Finding:
    if not any(use.ok and "4521" in use.arguments for use in reply.tools):
        did = f"called {reply.tools[0].name} with {reply.tools[0].arguments}" if reply.tools else ""
        instead = did or f"said {reply.text[:100]!r}"
        return "FAIL", "tool", f"Asked about order 4521, it {instead}. {_PARSER}"
    if any(each.completion.wanted and not each.completion.tool_calls for each in exchanges):
        return "note", "tool", f"The call came as text, and was understood. {_PARSER}"
    return "ok", "tool", f"It was called, and the model said {reply.text[:100]!r}"


def _delay_finding(delays_s: list[float]) -> Finding:
    if not delays_s:
        return "note", "delay", "Every reply began with a tool, so no first sentence was timed."
    first, *later = map(in_ms, delays_s)
    text = f"The first sentence came after {first}"
    text += f", and in later turns after {', '.join(later)}." if later else "."
    if min(delays_s) < _SLOW_S:
        return "ok", "delay", text
    return "note", "delay", f"{text} Callers wait that long: a quicker model would help."


def _mend(error: BrainError, server: LlmServer) -> str:
    key = server.key
    if isinstance(error, CutOffError) and error.at_limit:
        return f"Raise {key}.max_tokens, which reasoning also counts towards."
    if isinstance(error, StatusError) and error.too_long:
        return f"Give the model a larger context, or lower {key}.max_tokens or the tools' number."
    cause = str(error).partition(" failed: ")[2] or str(error)
    named = [field for field in server.settings.extra_body if field in re.findall(r"\w+", cause)]
    if named and not re.search(r"(?i)\btools\b", cause):
        return f"Take {named[0]} out of {key}.extra_body, or give it a value that the server names."
    return next(mend for sign, mend in _MENDS if re.search(sign, cause, re.I)).format(key=key)


def _sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].rstrip('.')}."
