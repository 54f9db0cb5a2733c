"""How a conversation feels, measured on a caller's RTP against a running `trunkline serve`.

    python benchmarks/speech/conversation.py sip:demo@127.0.0.1 delay interruption
    python benchmarks/speech/conversation.py sip:demo@127.0.0.1 words numbers --speech FOLDER

recordings.py describes FOLDER. The agent must be the demo, but for `numbers`: the demo knows that
its orders have four digits, so serve interview.toml for that.
"""

import argparse
import asyncio
import contextlib
import itertools
import random
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

import httpx
import numpy as np
from noises import noises
from recordings import asterisk_prompts, words_and_digits

from trunkline.agent.text.digits import find_number
from trunkline.media.audio.g711 import RATE_HZ
from trunkline.media.audio.pcm import Pcm
from trunkline.sim.phones.impairments import CLEAN, Impairments
from trunkline.sim.phones.sip_phone import SipPhone, dial
from trunkline.sim.speech import own_speech

T = TypeVar("T")
QUESTIONS = [
    "When are you open?",
    "Where is my order?",
    "Can I get a refund?",
    "Tell me about elephants.",
    "Is the shop open on Saturday?",
    "Has order 1234 shipped?",
    "How do I return something?",
    "I would like to send this item back.",
    "What time do you close?",
    "It arrived broken, can I exchange it?",
]
BACKCHANNELS = [
    "Mm-hmm.",
    "Uh huh.",
    "Okay.",
    "Right.",
    "Yeah.",
    "I see.",
    "Hmm.",
    "Sure.",
    "Got it.",
]
INTERRUPTIONS = ["Wait, stop.", "Sorry, when are you open?", "No, that is not it.", "Hold on."]
RETURNS, ORDER = QUESTIONS[6], QUESTIONS[1]
WHOLE_REPLY = "we will refund you."


class Bench:
    def __init__(self, options: argparse.Namespace, lines: dict[str, Pcm]) -> None:
        self.options, self.lines, self.random = options, lines, random.Random(options.seed)
        self.samples = words_and_digits(options.speech) if options.speech else []

    async def delay(self) -> str:
        delays_s = []
        async with self._call() as phone:
            for text in itertools.islice(itertools.cycle(QUESTIONS), self.options.count):
                await phone.say(self.lines[text])
                reply = await phone.next_reply(quiet_s=0.6)
                delays_s.append(reply.start_s - phone.spoke_until_s if reply else 10)
        parts = [turn["delay"] for turn in await self._turns(phone) if turn["delay"]]
        split = ", ".join(
            f"{k[:-2]} {1000 * np.median([p[k] for p in parts]):.0f}" for k in parts[0]
        )
        return f"{_spread(delays_s)}. Medians at the gateway: {split}"

    async def interruption(self) -> str:
        async def once(n: int) -> float:
            async with self._answering() as phone:
                pool = self._words() or [self.lines[text] for text in INTERRUPTIONS]
                word = pool[n * 7 % len(pool)]  # as loud as the question: it is the same caller
                gain = np.abs(self.lines[RETURNS]).max() / np.abs(word.astype(float)).max()
                await phone.say(_from_onset((word * gain).astype(np.int16)))
                start_s = phone.spoke_from_s
                await asyncio.sleep(0.3)
            # The agent has fallen silent once its packets are all zeros, which a pause in its
            # speech is not. If that never happens, it has not stopped.
            after = [h for h in phone.heard if h.at_s >= start_s]
            mute = [not heard.pcm.any() for heard in after]
            first = next((n for n in range(len(mute) - 4) if all(mute[n : n + 5])), None)
            return 10 if first is None else after[first].at_s - start_s

        return _spread(await self._each(once, range(self.options.count), 1))

    async def words(self) -> str:
        async def once(pcm: Pcm) -> bool:
            async with self._call() as phone:
                await phone.say(pcm)
                return bool(await phone.next_reply(wait_s=5, most_s=0.1))

        return _share(await self._each(once, self._words()), "got a turn")

    async def numbers(self) -> str:
        return await self._numbers(asked=True)

    async def unasked(self) -> str:
        return await self._numbers(asked=False)

    async def backchannels(self) -> str:
        said = [self.lines[text] for text in BACKCHANNELS] + [
            s.pcm for s in self.samples if s.text == "yes"
        ]

        async def once(pcm: Pcm) -> bool:
            async with self._answering() as phone:
                await phone.say(pcm)
                await phone.next_reply(quiet_s=2)
            return await self._lost(phone)

        return _share(
            await self._each(once, itertools.islice(itertools.cycle(said), self.options.count)),
            "lost",
        )

    async def echo(self) -> str:
        async def once(delay_s: float) -> bool:
            async with self._answering(echo_s=delay_s) as phone:
                await phone.next_reply(quiet_s=2)
            return await self._lost(phone)

        delays_s = [self.random.uniform(0.05, 0.4) for _ in range(self.options.count)]
        return _share(await self._each(once, delays_s), "lost")

    async def room(self) -> str:
        """Someone talks on through the whole reply, 25 to 42 dB below the caller."""
        others, question = [each.pcm for each in asterisk_prompts()], self.lines[RETURNS]

        async def once(n: int) -> bool:
            talk = np.concatenate(self.random.choices(others, k=6))[: 12 * RATE_HZ]
            below_db = 25 if n % 2 else self.random.uniform(25, 42)
            line = talk * (question.std() / talk.std() * 10 ** (-below_db / 20))
            line[RATE_HZ // 2 :][: len(question)] += question
            async with self._call() as phone:
                await phone.say(line.astype(np.int16))
            return await self._lost(phone)

        return _share(await self._each(once, range(self.options.count)), "lost")

    async def noises(self) -> str:
        async def once(pcm: Pcm) -> bool:
            async with self._call() as phone:
                await phone.say(pcm)
                await phone.next_reply(wait_s=1.5, most_s=0.1)
            return any(turn["role"] == "caller" for turn in await self._turns(phone))

        sounds = [pcm for _, pcm in noises(self.options.count, self.options.seed)]
        return _share(await self._each(once, sounds), "became words")

    async def _numbers(self, asked: bool) -> str:
        digits = [sample for sample in self.samples if find_number(sample.text)]
        speakers = sorted({sample.label for sample in digits})

        async def once(n: int) -> tuple[bool, bool]:
            own = [sample for sample in digits if sample.label == speakers[n % len(speakers)]]
            number = self.random.choices(own, k=10)
            pauses_s = [self.random.uniform(0.1, 1.2) for _ in range(8)] + [1.2]
            self.random.shuffle(pauses_s)
            pauses = [np.zeros(int(s * RATE_HZ), np.int16) for s in [*pauses_s, 0]]
            async with self._call() as phone:
                if asked:
                    await phone.say(self.lines[ORDER])
                    await phone.next_reply(quiet_s=0.5)
                await phone.say(
                    np.concatenate(
                        [p for s, gap in zip(number, pauses, strict=True) for p in (s.pcm, gap)]
                    )
                )
                await phone.next_reply(most_s=0.1)
            said = [turn["text"] for turn in await self._turns(phone) if turn["role"] == "caller"][
                asked:
            ]
            right = "".join(find_number(sample.text) for sample in number)
            return len(said) == 1, [find_number(text, 10) for text in said] == [right]

        whole, exact = zip(*await self._each(once, range(self.options.count)), strict=True)
        return f"{_share(whole, 'were one turn')}; {_share(exact, 'had every digit right')}"

    def _words(self) -> list[Pcm]:
        return [sample.pcm for sample in self.samples if not find_number(sample.text)]

    @contextlib.asynccontextmanager
    async def _call(self, echo_s: float | None = None) -> AsyncIterator[SipPhone]:
        line = Impairments(echo_db=-15, echo_delay_s=echo_s) if echo_s else CLEAN
        async with dial(self.options.uri, line) as phone:
            await phone.next_reply(quiet_s=0.7)
            yield phone

    @contextlib.asynccontextmanager
    async def _answering(self, echo_s: float | None = None) -> AsyncIterator[SipPhone]:
        """A call on which the agent is some way into a reply of two sentences."""
        async with self._call(echo_s) as phone:
            await phone.say(self.lines[RETURNS])
            await phone.next_reply(most_s=self.random.uniform(0.3, 1.6))
            yield phone

    async def _lost(self, phone: SipPhone) -> bool:
        turns = await self._turns(phone)
        whole = len(turns) == 3 and turns[2]["text"].endswith(WHOLE_REPLY)
        if not whole:
            print("   ", [turn["text"] for turn in turns])
        return not whole or any(turn["interrupted"] for turn in turns)

    async def _turns(self, phone: SipPhone) -> list[dict[str, Any]]:
        async with httpx.AsyncClient(trust_env=False) as client:
            calls = (await client.get(f"{self.options.http}/v1/calls")).json()["calls"]
        return list(
            next(call for call in calls if call["sip_call_id"] == phone.session.key[0])["turns"]
        )

    async def _each(
        self, once: Callable[[Any], Awaitable[T]], cases: Iterable[Any], at_once: int | None = None
    ) -> list[T]:
        room = asyncio.Semaphore(at_once or self.options.calls)

        async def limited(n: int, case: Any) -> T:
            await asyncio.sleep(min(n, self.options.calls) * 1.3)  # so that they are not in step
            async with room:
                return await once(case)

        return await asyncio.gather(*itertools.starmap(limited, enumerate(cases)))


def _from_onset(pcm: Pcm) -> Pcm:
    levels = np.abs(pcm.astype(np.int32))
    return pcm[int(np.argmax(levels > levels.max() / 5)) :]


def _spread(times_s: list[float]) -> str:
    p50, p95, most = np.percentile(times_s, [50, 95, 100]) * 1000
    return f"p50 {p50:.0f} ms, p95 {p95:.0f}, most {most:.0f}, of {len(times_s)}"


def _share(results: Iterable[bool], what: str) -> str:
    results = list(results)
    return f"{sum(results)} of {len(results)} {what}"


async def main() -> None:
    kinds = [
        "delay",
        "interruption",
        "words",
        "numbers",
        "unasked",
        "backchannels",
        "echo",
        "room",
        "noises",
    ]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("uri")
    parser.add_argument("kinds", nargs="+", choices=kinds)
    parser.add_argument("--http", default="http://127.0.0.1:8080")
    parser.add_argument("--speech", type=Path, metavar="FOLDER")
    parser.add_argument("--count", type=int, default=40, help="of each kind of trial")
    parser.add_argument("--calls", type=int, default=3, help="at once, where nothing is timed")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if not options.speech and {"words", "numbers", "unasked"} & set(options.kinds):
        parser.error("words, numbers and unasked need --speech")
    async with own_speech() as speech:
        lines = {text: await speech.say(text) for text in QUESTIONS + BACKCHANNELS + INTERRUPTIONS}
    bench = Bench(options, lines)
    for kind in options.kinds:
        print(f"{kind}: {await getattr(bench, kind)()}", flush=True)


if __name__ == "__main__":
    asyncio.run(main())
