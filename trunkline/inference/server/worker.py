"""A worker process: loads its models, serves gateways, and advertises itself in Redis."""

import asyncio
import contextlib
import gc
import logging
import platform
import secrets
import socket
import ssl
import sys
import threading
from collections.abc import AsyncIterator, Sequence
from concurrent.futures import Future

from fastapi import FastAPI, WebSocket
from redis.asyncio import Redis
from redis.exceptions import RedisError

from trunkline.common.errors import TrunklineError
from trunkline.common.http import bears, reachable_at, serve_http
from trunkline.common.network import listen
from trunkline.common.tasks import background, still_wanted
from trunkline.common.tls import ServerTls, server_context, warn_if_in_the_clear
from trunkline.contracts import registry, wire
from trunkline.inference.duplex.server_pool import ServerPool
from trunkline.inference.gpu import devices, prerequisites
from trunkline.inference.recognizers.interfaces import Recognizer, Utterance
from trunkline.inference.recognizers.loader import load_recognizer
from trunkline.inference.scheduling import capacity
from trunkline.inference.scheduling.live_capacity import REVIEW_S, LiveCapacity
from trunkline.inference.scheduling.recognizer_loop import RecognizerLoop
from trunkline.inference.scheduling.scheduler import Scheduler
from trunkline.inference.scheduling.voice_loop import Peer, VoiceLoop
from trunkline.inference.server.gateway_connection import GatewayConnection
from trunkline.inference.server.openai_api import openai_routes
from trunkline.inference.server.services import WorkerServices
from trunkline.inference.server.status_routes import status_routes
from trunkline.inference.voices.audition import Listen
from trunkline.inference.voices.health_check import CheckedVoice
from trunkline.inference.voices.loader import load_voice
from trunkline.media.audio.pcm import Samples
from trunkline.media.audio.resample import design
from trunkline.settings.loading import token
from trunkline.settings.sections import Settings

log = logging.getLogger(__name__)

_GPU_PASS_S, _GPU_BATCH_S = 0.5, 3.0  # any longer, and the card has hung
_LAST_PASS_S = 4
_KEEP_ALIVE_S = 130  # a client's next sentence may be a caller's whole turn away


class Worker:
    """The inference server. Making one loads the models and times them, which may take a minute."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._token = token("worker.token_env", settings.worker.token_env)
        if not (self._token or settings.worker.listen.loopback):
            raise TrunklineError(
                f"worker.listen is {settings.worker.listen}, which other machines can reach, so a "
                "token is needed. Put a long random one in an environment variable, and name that "
                "variable in worker.token_env, here and on the gateways."
            )
        warn_if_in_the_clear("worker", settings.worker.listen, settings.worker.tls_certificate)
        context = self._certificate()
        self._tls = context and ServerTls(context)
        able: dict[str, str] = {
            "speak": settings.voice.engine,
            "transcribe": settings.recognizer.engine,
        }
        able |= {"duplex": settings.duplex.engine} if settings.duplex else {}
        if not (capabilities := frozenset(a for a, engine in able.items() if engine != "none")):
            raise TrunklineError('voice.engine and recognizer.engine are both "none". Choose one.')
        uses = {
            "voice": settings.voice.runs_here and settings.voice.device == "cuda",
            "recognizer": (settings.recognizer.engine, settings.recognizer.device)
            == ("whisper", "cuda"),
        }
        on_gpu = [name for name, used in uses.items() if used]
        triton = uses["recognizer"] or settings.voice.samples_codes
        for name in on_gpu:  # before any long download
            devices.require_torch(name, "cuda", triton)
        duplex = ServerPool(settings.duplex) if settings.duplex else None
        with devices.memory_cap(settings.worker.memory_gb) if on_gpu else contextlib.nullcontext():
            recognizer = load_recognizer(settings)  # first: the voice's cache takes what is left
            self._voice = voice = load_voice(settings, listener_of(recognizer))
        try:
            fits = capacity.of_worker(settings, voice, recognizer, len(on_gpu))
        except BaseException:
            voice.close()
            raise

        about = {**voice.about, **(recognizer.about if recognizer else {})}
        if on_gpu:
            about |= prerequisites.about()
        if duplex:
            about |= duplex.about
            if capabilities == {"duplex"}:
                most = min(duplex.most, settings.worker.max_calls or duplex.most)
                fits = capacity.Capacity(most, 0)
        room = LiveCapacity(fits.calls, fits.streams, adapts=uses["voice"])
        if settings.worker.memory_gb:
            about["memory cap"] = f"{settings.worker.memory_gb:g} GB"
        about |= {
            "capacity": f"{room.calls} calls, {room.streams} sentences at once",
            "python": platform.python_version(),
        }
        name = f"{socket.gethostname()}-{secrets.token_hex(3)}"
        if settings.voice.engine not in ("none", "replay"):
            voice = CheckedVoice(voice, settings.voice.is_remote)
        phrase_bytes = int(settings.voice.phrase_cache_mb * 1e6)
        scheduler: Scheduler[Peer] = Scheduler(voice, room, phrase_bytes, settings.voice.seed)
        voice_loop = VoiceLoop(voice, scheduler)
        watched = room if uses["recognizer"] else None
        recognizer_loop = RecognizerLoop(recognizer, watched) if recognizer else None
        language = settings.recognizer.language
        offers = voice.speakers, voice.languages
        welcome = wire.Welcome(
            wire.VERSION, name, capabilities, about, room.calls, language, *offers
        )
        self._services = WorkerServices(welcome, voice_loop, recognizer_loop, room, duplex=duplex)
        if uses["voice"] and settings.voice.samples_codes:
            self._services.longest_pass_s = _GPU_PASS_S
        if uses["recognizer"]:
            self._services.longest_batch_s = _GPU_BATCH_S
        log.info("The worker can take %d calls", room.calls)
        design(voice.rate_hz, 8000)  # now, and not while the first caller waits
        gc.freeze()  # a full collection over the libraries' objects would stall every stream
        sys.setswitchinterval(0.001)  # the GPU idles while its thread waits for the interpreter

    @contextlib.asynccontextmanager
    async def serving(self, sock: socket.socket) -> AsyncIterator[str]:
        """Serves on `sock` for the length of the block, and yields the URL for gateways."""
        tls = self._tls.context if self._tls else None
        address = self._settings.worker.advertise or reachable_at(sock)
        url = f"{'wss' if tls else 'ws'}://{address}{wire.PATH}"
        threads: list[VoiceLoop | RecognizerLoop] = [self._services.voice_loop]
        if recognizer_loop := self._services.recognizer_loop:
            threads += [recognizer_loop] * capacity.recognizer_threads(self._settings)
        async with contextlib.AsyncExitStack() as stack:
            stack.callback(self._voice.close)
            await stack.enter_async_context(background(*map(_in_a_thread, threads), self._review()))
            if self._services.duplex:
                await stack.enter_async_context(background(self._services.duplex.watch()))
            redis = None
            if self._settings.redis.url:  # first: an answer to /healthz means that it has started
                redis = await registry.connect(self._settings.redis.url)
                stack.push_async_callback(redis.aclose)
            http = serve_http(self._app(), sock, wire.MAX_FRAME_BYTES, _KEEP_ALIVE_S, tls)
            await stack.enter_async_context(http)
            if redis:
                await stack.enter_async_context(background(self._advertise(redis, url)))
            yield url

    async def drain(self) -> None:
        """Grants no more leases, and returns when the last has been given back."""
        self._services.draining = True
        log.info("Stopping once %d calls have moved or ended", self._services.load)
        while self._services.leases:
            await asyncio.sleep(0.1)

    async def reload(self) -> None:
        """Reads its certificate again. All else that a worker has needs a restart."""
        try:
            context = await asyncio.to_thread(self._certificate)
        except TrunklineError as error:
            log.error("The worker keeps the certificate that it has. %s", error)
            return
        if self._tls and context:
            self._tls.latest = context
            log.info("The worker has read its certificate again")
        else:
            log.info("The worker has no certificate to read again. Other changes need a restart.")

    def _certificate(self) -> ssl.SSLContext | None:
        keys = self._settings.worker
        if not keys.tls_certificate:
            return None
        return server_context("worker", keys.tls_certificate, keys.tls_key)

    async def _review(self) -> None:
        while True:
            await asyncio.sleep(REVIEW_S)
            self._services.room.review(self._services.load)

    def _app(self) -> FastAPI:
        app = FastAPI(openapi_url=None)

        @app.websocket(wire.PATH)
        async def gateway(socket: WebSocket) -> None:
            given = socket.headers.get("authorization", "")
            from_a_page = "origin" in socket.headers  # only browsers send it
            if from_a_page or (self._token and not bears(given, self._token)):
                await socket.close()
            else:
                await GatewayConnection(socket, self._services).run()

        app.include_router(status_routes(self._services))
        app.include_router(openai_routes(self._services, self._settings, self._token, self._voice))
        return app

    async def _advertise(self, redis: Redis, url: str) -> None:
        services, welcome, failing = self._services, self._services.welcome, False
        try:
            while still_wanted():
                load, able = services.load, sorted(welcome.capabilities)
                advert = registry.Advert(
                    welcome.worker, url, load, services.capacity, able, welcome.about
                )
                try:
                    await registry.advertise(redis, advert)
                    failing = False
                except RedisError as error:
                    if not failing:
                        log.warning("Cannot advertise this worker in Redis: %s", error)
                    failing = True
                await asyncio.sleep(registry.REFRESH_S)
        finally:
            with contextlib.suppress(RedisError):
                await registry.withdraw(redis, welcome.worker)


def listener_of(recognizer: Recognizer | None) -> Listen | None:
    """Lets a voice hear its own speech."""
    if recognizer is None:
        return None

    def listen(sounds: Sequence[Samples], language: str) -> list[str]:
        utterances, size = [Utterance(sound, language) for sound in sounds], recognizer.max_batch
        batches = (utterances[start : start + size] for start in range(0, len(utterances), size))
        return ["".join(each.texts[:1]) for b in batches for each in recognizer.transcribe(b)]

    return listen


async def _in_a_thread(part: VoiceLoop | RecognizerLoop) -> None:
    """Runs a loop in a daemon thread, so that a hung model cannot keep the process from ending."""
    ended: Future[None] = Future()
    ended.set_running_or_notify_cancel()

    def run() -> None:
        try:
            part.run()
        except BaseException as error:
            ended.set_exception(error)

    (thread := threading.Thread(target=run, daemon=True)).start()
    try:
        await asyncio.wrap_future(ended)
    finally:
        part.stop()
        thread.join(_LAST_PASS_S)


def open_port(settings: Settings, inherited_fd: int | None) -> socket.socket:
    """Listens, or takes the listening socket of the command that started this worker."""
    if inherited_fd is None:
        return listen(settings.worker.listen, socket.SOCK_STREAM, "gateways", "--http")
    sock = socket.socket(fileno=inherited_fd)
    sock.set_inheritable(False)
    return sock
