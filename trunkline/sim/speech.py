"""A simulated caller's voice and recogniser, on a worker of its own."""

import contextlib
import tempfile
from collections.abc import AsyncIterator, Collection

from trunkline.common.errors import TrunklineError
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
_RECOGNIZER = 'recognizer.model = "openai/whisper-base"\n'  # which knows any agent's language
_CPU_MODELS = {
    "voice.engine": "piper",
    "recognizer.engine": "whisper",
    "recognizer.device": "cpu",
    "worker.max_calls": 1,
}


class CallerSpeech:
    """Synthesises and transcribes for simulated callers, at a phone line's 8 kHz."""

    def __init__(self, lease: WorkerLease) -> None:
        self._lease = lease

    async def say(self, text: str, voice: str | None = None) -> Pcm:
        """Synthesises `text`. The same text gives the same audio every time."""
        text = printable(text)
        with self._lease.speak(text, RATE_HZ, 2**31, due_s=0, seed=0, speaker=voice) as stream:
            return from_bytes(b"".join([pcm async for pcm in stream]))

    async def hear(self, pcm: Pcm, language: str | None = None) -> str:
        wide = to_pcm(resample(to_float(pcm), RATE_HZ, wire.RECOGNIZER_RATE_HZ))
        most = wire.MAX_UTTERANCE_S * wire.RECOGNIZER_RATE_HZ
        parts = (wide[start : start + most].tobytes() for start in range(0, len(wide), most))
        texts = [(await self._lease.transcribe(part, language=language)).text for part in parts]
        return " ".join(texts).strip()


@contextlib.asynccontextmanager
async def own_speech(
    voices: Collection[str] = (), hears: bool = True
) -> AsyncIterator[CallerSpeech]:
    """Starts a worker with Piper's `voices`. It loads those that its config's agents name."""
    first, *others = sorted(voices) or [VOICES["linda"]]
    models = _CPU_MODELS | {"voice.name": first}
    if not hears:
        models["recognizer.engine"] = "replay"
    agents = [f'[agents.caller{n}]\nvoice = "{voice}"\n' for n, voice in enumerate(others)]
    with private_folder() as folder, tempfile.TemporaryFile("w+") as log:
        (config := folder / "callers.toml").write_text(_RECOGNIZER + "".join(agents))
        async with (
            local_worker(config, models, log) as worker,
            link_to(worker.url, private_token()) as link,
        ):
            if not (lease := await WorkerLease.on(link)):
                raise TrunklineError(f"The worker at {worker.url} has no room.")
            yield CallerSpeech(lease)
