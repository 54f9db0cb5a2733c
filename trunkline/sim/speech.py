"""A simulated caller's voice and recognisers, on workers of its own."""

import asyncio
import contextlib
import tempfile
from collections.abc import AsyncIterator, Collection, Mapping, Sequence

from cachetools import LRUCache

from trunkline.common.errors import TrunklineError
from trunkline.common.tasks import background
from trunkline.common.text import printable
from trunkline.contracts import wire
from trunkline.gateway.private_folder import private_folder
from trunkline.gateway.subprocesses import local_worker, private_token
from trunkline.gateway.workers.lease import WorkerLease
from trunkline.gateway.workers.worker_link import link_to
from trunkline.media.audio.g711 import RATE_HZ
from trunkline.media.audio.pcm import Pcm, from_bytes, to_float, to_pcm
from trunkline.media.audio.resample import resample

VOICES = {"john": "en_US-john-medium", "linda": "en_US-ljspeech-medium", "cori": "en_GB-cori-high"}
EAR, CAREFUL_EAR = "openai/whisper-base", "openai/whisper-small"  # both know any agent's language
_REMEMBERED_SAMPLES = 1800 * RATE_HZ
_CPU_MODELS = {
    "voice.engine": "piper",
    "recognizer.engine": "whisper",
    "recognizer.device": "cpu",
    "worker.max_calls": 1,
}


class CallerSpeech:
    """Synthesises and transcribes for simulated callers, at a phone line's 8 kHz."""

    def __init__(self, lease: WorkerLease, careful: WorkerLease | None = None) -> None:
        self._lease, self._careful = lease, careful or lease
        self._said = LRUCache[tuple[str, str | None, int], Pcm](_REMEMBERED_SAMPLES, len)
        self.others: dict[str, CallerSpeech] = {}
        """Who speaks in each voice that was wanted only after this worker had started."""

    async def say(self, text: str, voice: str | None = None, seed: int = 0) -> Pcm:
        """Synthesises `text`. The same text and seed give the same audio every time."""
        if voice in self.others:
            return await self.others[voice].say(text, voice, seed)
        if (known := self._said.get(key := (text := printable(text), voice, seed))) is not None:
            return known
        with self._lease.speak(text, RATE_HZ, 2**31, due_s=0, seed=seed, speaker=voice) as stream:
            spoken = from_bytes(b"".join([pcm async for pcm in stream]))
        if len(spoken) <= _REMEMBERED_SAMPLES:
            self._said[key] = spoken
        return spoken

    async def hear(self, pcm: Pcm, language: str | None = None) -> str:
        return await _transcribe(self._lease, pcm, language)

    async def hear_carefully(self, pcm: Pcm, language: str | None = None) -> str:
        """Uses the larger model. It takes no hint, since Whisper hears what it is prompted with."""
        return await _transcribe(self._careful, pcm, language)

    async def fitting(self, texts: Sequence[str], pcm: Pcm, language: str) -> str | None:
        """One of `texts` that fits up to 30 s of sound nearly as well as the careful hearing."""
        if not texts or len(parts := _utterances(pcm)) != 1:
            return None
        heard = await self._careful.transcribe(parts[0], language, wire.Hint(rivals=tuple(texts)))
        return next((each for each in heard.alternatives if each in texts), None)


async def _transcribe(lease: WorkerLease, pcm: Pcm, language: str | None) -> str:
    texts = [(await lease.transcribe(part, language)).text for part in _utterances(pcm)]
    return " ".join(texts).strip()


def _utterances(pcm: Pcm) -> list[bytes]:
    wide = to_pcm(resample(to_float(pcm), RATE_HZ, wire.RECOGNIZER_RATE_HZ))
    most = wire.MAX_UTTERANCE_S * wire.RECOGNIZER_RATE_HZ
    return [wide[start : start + most].tobytes() for start in range(0, len(wide), most)]


@contextlib.asynccontextmanager
async def own_speech(
    voices: Collection[str] = (), hears: bool = True, careful: bool = False
) -> AsyncIterator[CallerSpeech]:
    """Starts a worker with Piper's `voices`, and if `careful` another with the larger recogniser.

    That one is loaded now, since an agent would not wait for it in the middle of a call.
    """
    first, *others = sorted(voices) or [VOICES["linda"]]
    models = _CPU_MODELS | {"voice.name": first}
    if not hears:
        models["recognizer.engine"] = "replay"
    # A worker loads the voices that its config's agents name.
    agents = [f'[agents.caller{n}]\nvoice = "{voice}"\n' for n, voice in enumerate(others)]
    workers = [_leased(EAR, "".join(agents), models)]
    if careful:
        workers.append(_leased(CAREFUL_EAR, "", _CPU_MODELS | {"voice.engine": "none"}))
    leases = [asyncio.Future[WorkerLease]() for _ in workers]
    async with background(*map(_hold, workers, leases)):
        yield CallerSpeech(*[await lease for lease in leases])


async def _hold(
    worker: contextlib.AbstractAsyncContextManager[WorkerLease], ready: asyncio.Future[WorkerLease]
) -> None:
    """Keeps a worker until it is cancelled. In tasks of their own, workers load side by side."""
    async with worker as lease:
        ready.set_result(lease)
        await asyncio.Event().wait()


@contextlib.asynccontextmanager
async def _leased(
    ear: str, agents: str, models: Mapping[str, object]
) -> AsyncIterator[WorkerLease]:
    with private_folder() as folder, tempfile.TemporaryFile("w+") as log:
        (config := folder / "callers.toml").write_text(f'recognizer.model = "{ear}"\n{agents}')
        async with (
            local_worker(config, models, log) as worker,
            link_to(worker.url, private_token()) as link,
        ):
            if not (lease := await WorkerLease.on(link)):
                raise TrunklineError(f"The worker at {worker.url} has no room.")
            yield lease
