"""How far the agent's side of a call has come, from ringing to its end."""

import asyncio
import contextlib
from collections.abc import Iterator

from trunkline.agent.api import TransferError


class Lifecycle:
    """The stages of a conversation. Each but a transfer is reached once, and never left."""

    def __init__(self) -> None:
        self.ready = asyncio.Event()
        """The call may be answered, since the agent has something to say or is waiting."""
        self.answered = asyncio.Event()
        self._hang_up = asyncio.Event()
        self._end_reason = "agent_hangup"
        self._transferring = self._transferred = self._over = self._left = False

    @property
    def hanging_up(self) -> bool:
        """Whether the agent has asked to end the call. Its goodbye may still be playing."""
        return self._hang_up.is_set()

    @property
    def end_reason(self) -> str:
        """The reason of the first request to hang up."""
        return self._end_reason

    @property
    def transferred(self) -> bool:
        return self._transferred

    @property
    def over(self) -> bool:
        """Whether the conversation has stopped, for whatever reason."""
        return self._over

    @property
    def left(self) -> bool:
        """Whether it has stopped because the call is now another gateway's."""
        return self._left

    @property
    def caller_gone(self) -> bool:
        return self._over or self._transferred

    def hang_up(self, reason: str = "agent_hangup") -> None:
        if not self.hanging_up:
            self._end_reason = reason
            self._hang_up.set()

    def refuse_second_transfer(self) -> None:
        """Raises `TransferError` while a transfer is under way."""
        if self._transferring:
            raise TransferError.in_progress()

    @contextlib.contextmanager
    def transferring(self) -> Iterator[None]:
        """Spans a transfer from the request on. Another one meanwhile raises `TransferError`."""
        self.refuse_second_transfer()
        self._transferring = True
        try:
            yield
        finally:
            self._transferring = False

    def note_transfer(self) -> None:
        self._transferred = True
        self.hang_up()

    def end(self) -> None:
        self._over = True

    def leave(self) -> None:
        self._over = self._left = True

    async def until_hang_up(self) -> None:
        await self._hang_up.wait()
