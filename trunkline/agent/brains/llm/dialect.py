"""How one server wants its requests, as learnt from what it has refused."""

import re
from dataclasses import dataclass, replace

from trunkline.agent.brains.llm.completion import Json

_REASONING = "reasoning_content"
_STANDARD = {"role", "content", "tool_calls", "tool_call_id", "id", "type", "function"}
_UNWANTED = re.compile(
    r"unsupported|not (supported|permitted|allowed)|unknown|unrecogni|unexpected|extra|additional",
    re.I,
)


@dataclass(frozen=True)
class Dialect:
    """Changes to a request. Each is one that a server's error message asks for."""

    refused: frozenset[str] = frozenset()
    """Fields that it attaches to messages, but does not take back. Groq has some."""
    always_reasoning: bool = False
    """It wants reasoning on messages that it did not write, such as a greeting. DeepSeek does."""
    limit_field: str = "max_tokens"

    def applied(self, request: Json) -> Json:
        blank = {_REASONING: ""} if self.always_reasoning else {}
        messages = [
            self._kept(blank | message) if message["role"] == "assistant" else message
            for message in request["messages"]
        ]
        renamed = {self.limit_field if k == "max_tokens" else k: v for k, v in request.items()}
        return renamed | {"messages": messages}

    def after_refusal(self, sent: Json, complaint: str) -> "Dialect":
        """Returns itself if the complaint about `sent` suggests no change."""
        named = set(re.findall(r"\w+", complaint))
        own = [message for message in sent["messages"] if message["role"] == "assistant"]
        calls = [call for message in own for call in message.get("tool_calls", ())]
        attached = {key for fields in (*own, *calls) for key in fields} - _STANDARD
        if "max_tokens" in sent and {"max_tokens", "max_completion_tokens"} <= named:
            return replace(self, limit_field="max_completion_tokens")
        if _UNWANTED.search(complaint):
            return replace(self, refused=self.refused | (attached & named))
        return replace(self, always_reasoning=self.always_reasoning or _REASONING in named)

    def _kept(self, fields: Json) -> Json:
        return {
            key: list(map(self._kept, value)) if key == "tool_calls" else value
            for key, value in fields.items()
            if key not in self.refused
        }
