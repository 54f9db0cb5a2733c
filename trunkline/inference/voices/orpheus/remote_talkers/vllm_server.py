"""Runs a vLLM server on loopback: restarted when it dies, and gone when the worker is."""

import contextlib
import logging
import os
import secrets
import shutil
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Sequence

from trunkline.common.errors import TrunklineError
from trunkline.inference.remote.endpoint import Endpoint, UnreachableError
from trunkline.inference.voices.orpheus.remote_talkers.model_list import find_model

log = logging.getLogger(__name__)

_START_S = 3600  # a first start downloads the model
_STOP_S = 5
_POLL_S = 0.2
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 1, 60
_STEADY_S = 600  # a server that lasted this long is not crashing in a loop
_HOST = "127.0.0.1"
_PRIVATE = {"VLLM_NO_USAGE_STATS": "1", "VLLM_HOST_IP": _HOST, "GLOO_SOCKET_IFNAME": "lo"}

# vLLM is several processes, and a parent-death signal would reach only the first. So a subshell
# waits on a pipe from the worker, which closes however the worker ends, and ends the whole group.
_TETHER = f"""
exec 3<&0 </dev/null
(trap '' TERM; read -r _ <&3; kill -s TERM 0; sleep {_STOP_S}; kill -s KILL 0) >/dev/null 2>&1 &
exec "$@" 3<&-
"""


class VllmServer:
    """A supervised vLLM child process. Making one waits until the server answers."""

    def __init__(self, command: Sequence[str], model: str, key: str | None) -> None:
        if shutil.which(command[0]) is None:
            raise TrunklineError(
                f"voice.server_command: {command[0]} is not a program. Give its full path."
            )
        with socket.create_server((_HOST, 0)) as probe:
            port = probe.getsockname()[1]
        key = key or secrets.token_urlsafe()  # keeps this machine's other users off the GPU
        self.endpoint = Endpoint("vLLM", f"http://{_HOST}:{port}/v1", key)
        self._command = [*command, "--model", model, "--host", _HOST, "--port", str(port)]
        self._variables = {**os.environ, **_PRIVATE, "VLLM_API_KEY": key}
        self._model, self._closing = model, threading.Event()
        log.info("Starting %s, which may take minutes", self.endpoint.name)
        self._start()
        self._thread = threading.Thread(target=self._supervise, name="vllm", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def _start(self) -> None:
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _TETHER, "vllm", *self._command],
            stdin=subprocess.PIPE,
            stdout=2,  # the worker's own stdout is read by whoever started it
            env=self._variables,
            start_new_session=True,
        )
        try:
            self._await_answer()
        except BaseException:
            self._stop()
            raise

    def _await_answer(self) -> None:
        deadline_s = time.monotonic() + _START_S
        while not self._closing.wait(_POLL_S):
            if (status := self._process.poll()) is not None:
                raise TrunklineError(
                    f"vLLM ended with status {status} while it was starting. Its output above says "
                    "why; give it other options with voice.server_command."
                )
            try:
                find_model(self.endpoint, self._model)
                return
            except UnreachableError:
                if time.monotonic() > deadline_s:
                    raise

    def _supervise(self) -> None:
        pause_s = _FIRST_PAUSE_S
        while True:
            since_s = time.monotonic()
            while self._process.poll() is None and not self._closing.wait(_POLL_S):
                pass
            self._stop()
            if self._closing.is_set():
                return
            if time.monotonic() - since_s > _STEADY_S:
                pause_s = _FIRST_PAUSE_S
            status = self._process.returncode
            log.warning("vLLM ended with status %d. Starting it again in %g s", status, pause_s)
            if self._closing.wait(pause_s):
                return
            pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
            try:
                self._start()
            except (TrunklineError, OSError) as error:
                log.warning("Cannot restart vLLM: %s", error)

    def _stop(self) -> None:
        """Ends the server, and what a dead one left behind, which would keep the GPU's memory."""
        process = self._process
        assert process.stdin
        if process.stdin.closed:
            return
        process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_STOP_S)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        process.stdin.close()
