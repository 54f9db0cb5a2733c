"""What was said on a call. It is both the brain's history and the heart of the call's record."""

from typing import Literal

import msgspec


class ToolUse(msgspec.Struct):
    """One call of a tool, and its result."""

    name: str
    arguments: str  # JSON, as the brain wrote it
    result: str = ""
    ok: bool = False
    duration_s: float | None = None  # None while it runs, and if it was not run


class LlmRequest(msgspec.Struct):
    """One request to an LLM's server. Its tokens are as the server counted them, or None."""

    model: str
    server: str
    turn: int | None = None  # the caller's turn that it answers, as an index of the transcript
    start_s: float | None = None
    first_token_s: float | None = None  # this and the duration count from its start
    duration_s: float | None = None
    outcome: Literal["done", "failed", "cancelled"] | None = None
    error: str = ""
    discarded: bool = False  # it was speculative, and the caller's turn went on
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None  # among the input
    reasoning_tokens: int | None = None


class Delay(msgspec.Struct):
    """What a reply's delay was spent on. The parts add up to it."""

    wait_s: float
    recognition_s: float
    brain_s: float
    voice_s: float
    playout_s: float


class Turn(msgspec.Struct):
    """What one side said in one go. An agent's `text` is only what was played.

    Times are seconds since the call was answered.
    """

    role: Literal["caller", "agent"]
    text: str = ""
    start_s: float | None = None
    end_s: float | None = None
    delay_s: float | None = None  # from the end of the caller's turn to this reply's first audio
    interrupted: bool = False
    tools: list[ToolUse] = []
    delay: Delay | None = None
    agent: str | None = None
    cut_off: bool = False  # the brain's reply broke off, or reached its limit
    provisional: bool = False  # its digits are masked, until it is known if they start a card's
    passages: list[str] = []  # of the agent's knowledge, which this reply was made from
    language: str | None = None  # its code, without a region
    answer_delay_s: float | None = None  # as `delay_s`, but past any fillers and tools
    source: Literal["api"] | None = None  # of words that are not the agent's own
