"""How far the agent's side of a call has come, from ringing to its end."""

import asyncio


class Lifecycle:
    """The stages of a conversation. Each is reached once, and never left."""

    def __init__(self) -> None:
        self.ready = asyncio.Event()
        """The call may be answered, since the agent has something to say or is waiting."""
        self.answered = asyncio.Event()
        self._hang_up = asyncio.Event()
        self._end_reason = "agent_hangup"
        self._transferred = self._over = False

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
    def caller_gone(self) -> bool:
        return self._over or self._transferred

    def hang_up(self, reason: str = "agent_hangup") -> None:
        if not self.hanging_up:
            self._end_reason = reason
            self._hang_up.set()

    def note_transfer(self) -> None:
        self._transferred = True
        self.hang_up()

    def end(self) -> None:
        self._over = True

    async def until_hang_up(self) -> None:
        await self._hang_up.wait()
