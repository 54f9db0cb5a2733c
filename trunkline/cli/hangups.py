"""SIGHUP, which asks a server to reload, and which none of its children must die of."""

import asyncio
import signal
import threading
from collections.abc import Awaitable, Callable


class Hangups:
    """Hears SIGHUP from when it is made. Those that come while it is busy count as one."""

    def __init__(self) -> None:
        self._heard = asyncio.Event()
        signal.signal(signal.SIGHUP, lambda *_: self._heard.set())
        # A child inherits a blocked signal, though not a handler. So only an idle thread takes it,
        # and `pkill -HUP` spares media processes and MCP servers.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])
        threading.Thread(target=threading.Event().wait, name="SIGHUP", daemon=True).start()
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])

    async def each(self, reload: Callable[[], Awaitable[None]]) -> None:
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, self._heard.set)
        while await self._heard.wait():
            self._heard.clear()
            await reload()
