"""A talker's server that sends what a test tells it to, and a voice to go with it."""

import contextlib
import json
import queue
import threading
import time
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import torch

from trunkline.inference.voices.interfaces import Due, Sentence
from trunkline.settings.engines import VoiceSettings
from trunkline.settings.sections import WorkerSettings

STOP = 128_258


def ids_of(*frames):
    return [128_266 + 4096 * slot + 100 * frame + slot for frame in frames for slot in range(7)]


class Handler(BaseHTTPRequestHandler):
    """A script is a status, or texts to send and seconds to wait. None waits for a hang-up."""

    def do_GET(self):
        pages = {"/v1/models": [json.dumps({"data": self.server.models})]} | self.server.pages
        self._send(pages.get(self.path, 404))

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request | {"key": self.headers["Authorization"]})
        script = self.server.scripts.get(request.get("seed", self.path))
        self._send(self.server.answer(self.path, request) if script is None else script)

    def _send(self, script):
        status, parts = (script, ["out of order"]) if isinstance(script, int) else (200, script)
        self.send_response(status)
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            for part in parts:
                if isinstance(part, float):
                    time.sleep(part)
                else:
                    self.rfile.read() if part is None else self.wfile.write(part.encode())
        if None in parts:
            self.server.hang_ups.put(True)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(answer, pages=(), **model):
    """`answer(path, request)` gives the script where `scripts` has none for the seed or path."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        server.answer, server.pages, server.models = answer, dict(pages), [{"id": "talker"} | model]
        server.scripts, server.requests, server.hang_ups = {}, [], queue.Queue()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextlib.contextmanager
def loading(loader, talker, server, codec):
    def load(**changes):
        settings = {"engine": "orpheus", "talker": talker, "url": server.url, "device": "cpu"}
        settings |= {"codec": str(codec)} | changes
        voice = loader(VoiceSettings(**settings), WorkerSettings(max_calls=3))
        return stack.enter_context(contextlib.closing(voice))

    with contextlib.ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(1)  # on a busy machine, its threads mostly wait for each other
        yield load


def speak(voice, server, *scripts, text="Yes.", length=None):
    """Says one sentence for each script, all at once. Returns the audio and last chunk of each."""
    for key, script in enumerate(scripts):
        server.scripts[100 + key] = script
        assert voice.start(key, Sentence(text, 100 + key, length))
    return finish(voice, range(len(scripts)))


def finish(voice, keys):
    parts, last = defaultdict(list), {}

    def hear(chunks):
        for chunk in chunks:
            parts[chunk.key].append(chunk.samples.copy())
            if chunk.last:
                last[chunk.key] = chunk

    while len(last) < len(keys):
        assert voice.advance([Due(0, key) for key in keys if key not in last], hear)
    return [(np.concatenate(parts[key]), last[key]) for key in keys]
