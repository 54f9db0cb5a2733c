"""`trunkline call`: says its lines in turn, and reports each answer."""

import contextlib
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from trunkline.common.errors import TrunklineError
from trunkline.common.text import in_ms
from trunkline.media.audio import wav
from trunkline.media.audio.g711 import RATE_HZ
from trunkline.sim.phones import HeardReply, Phone
from trunkline.sim.phones.dialler import CallFailedError, parse_target
from trunkline.sim.phones.sip_phone import dial
from trunkline.sim.speech import own_speech

_GREETING_S = 3


async def call(
    target: str,
    texts: Sequence[str],
    files: Sequence[Path],
    record: Path | None,
    show: Callable[[str], None],
) -> None:
    """Places the call. Answers are transcribed only with `texts`, which need the models anyway."""
    parse_target(target)
    lines = [(str(path), wav.read(path, RATE_HZ)) for path in files]
    if record and not record.parent.is_dir():
        raise TrunklineError(f"Cannot write {record}: there is no folder {record.parent}.")
    async with contextlib.AsyncExitStack() as stack:
        speech = await stack.enter_async_context(own_speech()) if texts else None
        if speech:
            lines += [(text, await speech.say(text)) for text in texts]

        async def describe(reply: HeardReply) -> str:
            if speech:
                return await speech.hear(reply.pcm)
            return f"({len(reply.pcm) / RATE_HZ:.1f} s of audio)"

        phone, delays_s = await stack.enter_async_context(dial(target)), []
        if record:
            stack.callback(lambda: wav.write(record, phone.recording, RATE_HZ))
        if greeting := await phone.next_reply(_GREETING_S):
            show(f"agent:  {await describe(greeting)}")
        for name, pcm in lines:
            if phone.ended:
                raise CallFailedError(f"The far end hung up before {name!r}.")
            show(f"caller: {name}")
            await phone.say(pcm)
            if not (reply := await phone.next_reply()):
                raise CallFailedError(f"No reply came to {name!r}.")
            delays_s.append(reply.start_s - phone.spoke_until_s)
            show(f"agent:  {await describe(reply)}  [after {in_ms(delays_s[-1])}]")
        if delays_s:
            show(f"End of speech to audible reply: median {in_ms(statistics.median(delays_s))}")
        show(_pacing(phone))


def _pacing(phone: Phone) -> str:
    if len(phone.heard) < 2:
        raise CallFailedError("The call was answered, but no RTP came. Check the firewall or NAT.")
    gaps_ms = np.diff([heard.at_s for heard in phone.heard]) * 1000
    usual, high, most = np.percentile(gaps_ms, [50, 99, 100])
    spread = f"p99 {high:.1f}, most {most:.1f}"
    return f"RTP: {len(phone.heard)} packets, {usual:.1f} ms apart ({spread})"
