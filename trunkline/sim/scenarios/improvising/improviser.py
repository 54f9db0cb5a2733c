"""Has an LLM play a persona, a move at a time. Whether it met its goal is for the judge."""

import json
import re
from collections.abc import Sequence

import msgspec

from trunkline.agent.brains.llm.completion import Json
from trunkline.common.errors import TrunklineError
from trunkline.common.prose.language_tables import language_name
from trunkline.common.text import printable
from trunkline.sim.scenarios import steps
from trunkline.sim.scenarios.callers.base import Caller, UnmetError
from trunkline.sim.scenarios.llm import SimulatorLlm
from trunkline.sim.scenarios.results import CallerMove, HeardTurn, Improvisation

WAIT_S = 4
_TASK = """\
You play a customer on a phone call with a company's agent. You are never the agent.

Who you are: {persona}
What you want: {goal}

Each of the user's messages is what the agent has just said, perhaps a little misheard. Speak \
{language}, one or two short sentences at a time, as people do on the phone. Make up no number or \
name that you were not given.

Answer with one JSON object, which has an "action" and a "text":
- "say": speak the text.
- "press": press the keys in the text, if the agent asks for that.
- "wait": stay quiet, if the agent has asked you to hold on.
- "hang_up": end the call, once you have what you want or it is clear that you will not get it."""
_SCHEMA = {
    "type": "object",
    "properties": {
        "action": {"type": "string", "enum": ["say", "press", "wait", "hang_up"]},
        "text": {"type": "string"},
    },
    "required": ["action", "text"],
    "additionalProperties": False,
}
_KEYS = r"[0-9*#A-D]{1,40}"
_ASKS, _MOST_CHARS = 3, 500
_BYE_S = 5  # for the gateway to end a call that it has transferred


async def improvise(
    step: steps.ImproviseStep, caller: Caller, llm: SimulatorLlm, language: str, log: Improvisation
) -> None:
    """Plays the whole call, and ends it. Raises `TrunklineError` if the LLM cannot play."""
    about = {"persona": step.persona, "goal": step.goal, "language": language_name(language)}
    task = {"role": "system", "content": _TASK.format(**about)}
    log.model, log.opening = llm.model, await caller.reply()
    while not caller.ended and len(log.moves) < step.max_turns:
        messages = [task, *_history(await caller.turns(), log.moves)]
        move = await _next_move(llm, messages, may_hang_up=bool(log.moves))
        if move.action == "hang_up":
            log.ended_by = "caller"
            break
        try:
            await caller.take(_as_step(move, step))
        except UnmetError:  # the agent has hung up while the LLM was thinking
            break
        log.moves.append(move)
        move.reply = await caller.reply()
    if not (caller.ended or log.ended_by):
        await caller.hear_out()  # the last turn's answer counts, and may follow a filler
        log.ended_by = "max_turns"
    if caller.ended:
        log.ended_by = "transfer" if caller.transferred else "agent"
        await caller.wait(_BYE_S)
    await caller.hang_up()


def _history(turns: Sequence[HeardTurn], moves: Sequence[CallerMove]) -> list[Json]:
    """The call as the caller has heard it, with roles that alternate, as chat templates want."""
    messages, heard = list[Json](), list[str]()
    for turn in turns:
        if turn.role == "agent":
            heard.append(turn.text)
            continue
        keys = re.fullmatch(rf"\[({_KEYS})\]", turn.text)
        own = {"action": "press" if keys else "say", "text": keys[1] if keys else turn.text}
        messages.append({"role": "user", "content": _told(heard)})
        messages.append({"role": "assistant", "content": json.dumps(own, ensure_ascii=False)})
        heard = []
    waited = " (You have waited.)" if moves and moves[-1].action == "wait" else ""
    return [*messages, {"role": "user", "content": _told(heard) + waited}]


def _told(heard: Sequence[str]) -> str:
    """Given the bare words, a small model says them back."""
    text = " ".join(heard).strip()
    return f"The agent says: “{text}”\nWhat do you, the customer, do?" if text else "(Silence.)"


async def _next_move(llm: SimulatorLlm, messages: list[Json], may_hang_up: bool) -> CallerMove:
    """A caller who hangs up without a word would put the blame for that on the agent."""
    for _ in range(_ASKS):
        answer = printable(await llm.ask(messages, _SCHEMA))
        if (move := _read(answer)) and (may_hang_up or move.action != "hang_up"):
            return move
    shown = " ".join(answer.split())[:200]
    raise TrunklineError(
        f"{llm.model} did not play the caller in {_ASKS} tries. It wrote “{shown}”."
    )


def _read(answer: str) -> CallerMove | None:
    answer = answer.rpartition("</think>")[2]
    try:
        move = msgspec.json.decode(
            answer[answer.find("{") : answer.rfind("}") + 1], type=CallerMove
        )
    except (msgspec.DecodeError, RecursionError):
        return None
    if move.action == "press":
        keys = re.sub(r"[\s,-]", "", move.text)
        return CallerMove("press", keys) if re.fullmatch(_KEYS, keys) else None
    if move.action == "say":
        text = " ".join(printable(move.text).split())
        speakable = any(map(str.isalnum, text)) and len(text) <= _MOST_CHARS
        return CallerMove("say", text) if speakable else None
    return CallerMove(move.action)


def _as_step(move: CallerMove, step: steps.ImproviseStep) -> steps.Step:
    if move.action == "wait":
        return steps.PauseStep(line=step.line, length_s=WAIT_S)
    if move.action == "press":
        return steps.PressStep(line=step.line, text=move.text)
    return steps.SayStep(line=step.line, text=move.text, voice=step.voice)
