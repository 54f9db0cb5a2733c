"""How late 50 SIP calls' packets are, alone and then beside 10 WebRTC calls on the same core."""

import asyncio
import contextlib
import sys
from asyncio.subprocess import PIPE

from trunkline.gateway.subprocesses import child
from trunkline.media.audio.g711 import LAWS
from trunkline.sim.bench.media_cost import QUESTION, media_bench, script_of
from trunkline.sim.phones import Phone, webrtc_phone

SIP_CALLS, BROWSERS, SECONDS = 50, 10, 30


async def browsers(url: str) -> None:
    """In a process of their own, so that they do not hold up the SIP callers."""
    speech = LAWS["PCMU"].decode(b"".join((await script_of(QUESTION)).speech["PCMU"]))

    async def converse(phone: Phone) -> None:
        while await phone.next_reply(wait_s=20) and not phone.ended:
            await phone.say(speech)
        raise SystemExit("A browser's call broke off.")

    async with contextlib.AsyncExitStack() as stack, asyncio.TaskGroup() as group:
        for _ in range(BROWSERS):
            group.create_task(converse(await stack.enter_async_context(webrtc_phone.dial(url))))
        print("connected", flush=True)


async def main() -> None:
    async with media_bench(None) as bench:
        print("alone ", (await bench.level(SIP_CALLS, SECONDS))[0], flush=True)
        async with child([sys.executable, __file__, bench.server.http], PIPE, {}) as process:
            assert process.stdout and await process.stdout.readline()
            row, _ = await bench.level(SIP_CALLS, SECONDS)
            assert process.returncode is None, "the browsers did not last"
            print("beside", row)


if __name__ == "__main__":
    asyncio.run(browsers(sys.argv[1]) if sys.argv[1:] else main())
