"""The word error rate of a gateway's transcripts on a clean line, and with loss and jitter.

    python benchmarks/speech/lossy_line.py

Real speech goes over SIP to the default recogniser: Asterisk's prompts, as the tests use them.
"""

import asyncio
import tempfile
from pathlib import Path

import jiwer
from recordings import asterisk_prompts
from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

from trunkline.media.audio.pcm import Pcm
from trunkline.sim.bench.harness import GatewayUnderTest, own_gateway
from trunkline.sim.phones.gateway_api import ask
from trunkline.sim.phones.impairments import CLEAN, Impairments
from trunkline.sim.phones.sip_phone import dial

LINES = {
    "clean": CLEAN,
    "5% loss, 40 ms jitter": Impairments(loss=0.05, jitter_s=0.04),
    "5% loss in bursts of 2, 80 ms jitter": Impairments(loss=0.05, burst=2, jitter_s=0.08),
}
CONFIG = """
voice.engine = "replay"
agents.listener = { greeting = "Hi.", fallback = "Ok.", silence_s = 0 }
"""
AT_ONCE = 3


async def heard(server: GatewayUnderTest, pcm: Pcm, line: Impairments, seed: int) -> str:
    async with dial(server.uri, line, seed) as phone:
        await phone.next_reply(quiet_s=0.5)
        await phone.say(pcm)
        await phone.next_reply(most_s=0.3)
    calls = (await ask(f"{server.http}/v1/calls")).json()["calls"]
    turns = next(call for call in calls if call["sip_call_id"] == phone.session.key[0])["turns"]
    return " ".join(turn["text"] for turn in turns if turn["role"] == "caller")


async def main() -> None:
    prompts = asterisk_prompts()
    plain, room = EnglishTextNormalizer({}), asyncio.Semaphore(AT_ONCE)
    wanted = [plain(each.text) for each in prompts]
    print(f"{len(wanted)} prompts, {sum(len(text.split()) for text in wanted)} words", flush=True)

    async def limited(server: GatewayUnderTest, pcm: Pcm, line: Impairments, seed: int) -> str:
        async with room:
            return str(plain(await heard(server, pcm, line, seed)))

    with tempfile.TemporaryDirectory() as folder:
        (config := Path(folder, "listener.toml")).write_text(CONFIG)
        async with own_gateway(config) as server:
            for title, line in LINES.items():
                got = await asyncio.gather(
                    *(limited(server, each.pcm, line, n) for n, each in enumerate(prompts))
                )
                print(f"{title}: {jiwer.wer(wanted, got):.1%}", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
