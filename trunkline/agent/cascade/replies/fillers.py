"""Says something like "One moment" while a reply is slow to come."""

import asyncio
import itertools
from collections.abc import Callable, Sequence

from trunkline.agent.cascade.speaker import Speaker
from trunkline.agent.interfaces import Fixed
from trunkline.agent.lifecycle import Lifecycle

FILLER_S = (1.2, 3.0, 6.0)
"""The silence before a filler: at the start of a reply, after its first words, and later."""


class Fillers:
    """Fills dead air. While `occupied`, the caller is talking or a tool is dealing with them."""

    def __init__(
        self, speaker: Speaker, lifecycle: Lifecycle, occupied: Callable[[], bool]
    ) -> None:
        self._speaker, self._lifecycle, self._occupied = speaker, lifecycle, occupied

    async def run(self, phrases: Callable[[], Sequence[str]], start: asyncio.Event) -> None:
        """Says the phrases in turn, from `start` until it is cancelled or the agent hangs up.

        They are looked up each time, since a hand-over may change their language.
        """
        speaker, first = self._speaker, self._speaker.added
        await start.wait()
        for fillers in itertools.count():
            while True:
                await speaker.quiet()
                added = speaker.added
                await asyncio.sleep(FILLER_S[2 if fillers > 1 else added > first])
                if self._lifecycle.hanging_up:
                    return
                if added == speaker.added and not self._occupied():
                    break
            if choice := phrases():
                speaker.say(Fixed(choice[fillers % len(choice)]), filler=True)
