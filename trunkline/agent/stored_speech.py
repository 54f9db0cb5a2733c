"""Plays stored speech to a caller whose conversation has broken down."""

import asyncio

from trunkline.agent.cascade.controls import FAR_END_BUFFER_S
from trunkline.agent.interfaces import Line
from trunkline.agent.transcript import Turn

_FIRST_CLIP = 2**30  # beyond any of the conversation's own


async def play_stored(line: Line, pcm: bytes, turn: Turn, turns: list[Turn], now_s: float) -> None:
    """`turn` joins `turns` once it has been played."""
    line.pause(False)
    line.play(_FIRST_CLIP + len(turns), pcm, last=True)
    await asyncio.sleep(length_s := len(pcm) / 2 / line.rate_hz)
    turn.start_s, turn.end_s = round(now_s, 3), round(now_s + length_s, 3)
    turns.append(turn)
    await asyncio.sleep(FAR_END_BUFFER_S)
