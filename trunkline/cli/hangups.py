"""SIGHUP, which asks a server to reload."""

import asyncio
import signal
from collections.abc import Awaitable, Callable


class Hangups:
    """Hears SIGHUP from when it is made. Those that come while it is busy count as one."""

    def __init__(self) -> None:
        self._heard = asyncio.Event()
        signal.signal(signal.SIGHUP, lambda *_: self._heard.set())

    async def each(self, reload: Callable[[], Awaitable[None]]) -> None:
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, self._heard.set)
        while await self._heard.wait():
            self._heard.clear()
            await reload()
