"""What a caller hears while a transfer is being answered."""

import asyncio
from collections.abc import Awaitable, Callable

from trunkline.gateway.media_pool.media_line import MediaLine
from trunkline.media import control

_MUSIC_S = 12
_PAUSE_S = 0.4  # on either side of the words


async def reassure(line: MediaLine, music: bytes, words: Callable[[], Awaitable[bytes]]) -> None:
    """Breaks into music that has just begun to loop, now and then, until it is cancelled."""
    pause, at = bytes(2 * round(_PAUSE_S * line.rate_hz)), 0
    while True:
        await asyncio.sleep(_MUSIC_S)
        at = (at + 2 * _MUSIC_S * line.rate_hz) % len(music)
        if pcm := await words():
            line.send(control.Loop(pause + pcm + pause))
            await asyncio.sleep(len(pcm) / 2 / line.rate_hz + 2 * _PAUSE_S)
            line.send(control.Loop(music[at:] + music[:at]))
