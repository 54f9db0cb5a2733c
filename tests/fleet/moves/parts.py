"""An agent whose code leaves a trace, callers who talk to it, and links that can be cut."""

import asyncio
import contextlib
import socket
import threading
import time

from tests.support import servers
from tests.support.servers import eventually_async
from trunkline.common.tasks import in_time

BACK = "Sorry, I lost you for a moment."
CONFIG = """
[agents.desk]
python = "desk.py:agent"
silence_s = 0
record = true
greeting = "Hello."
phrases.recording_notice = ""
intents.hours = { examples = ["1"], reply = "Open." }
intents.pay = { examples = ["2"], tool = "pay" }
intents.remember = { examples = ["4"], tool = "remember" }
intents.recall = { examples = ["5"], tool = "recall" }
"""
CODE = """
import asyncio
import os
from pathlib import Path
from trunkline import Agent, Call

agent = Agent()

def trace(call, what):
    with Path(__file__).with_name("trace").open("a") as file:
        print(call.id, what, file=file)

@agent.on_start
async def start(call: Call) -> None:
    trace(call, "start")

@agent.on_end
async def end(call: Call) -> None:
    trace(call, "end")
    if Path(__file__).with_name(f"{call.id}.fatal").exists():
        os._exit(1)

@agent.tool
async def pay(call: Call) -> str:
    "Pays."
    trace(call, "pay")
    await asyncio.Future()

@agent.tool
async def remember(call: Call) -> str:
    "Remembers."
    call.variables["colour"] = "Green."
    return "Noted."

@agent.tool
async def recall(call: Call) -> str:
    "Recalls."
    return call.variables["colour"]
"""


def traced(folder, call):
    path = folder / "trace"
    lines = map(str.split, path.read_text().splitlines() if path.exists() else [])
    return [what for call_id, what in lines if call_id == call["id"]]


def said(record):
    return [turn["text"] for turn in record["turns"] if turn["role"] == "agent"]


async def record_when(gateway, phone, check):
    def look():
        calls = (c for c in gateway.calls() if c["sip_call_id"] == phone.session.dialog.call_id)
        return next(filter(check, calls), None)

    return await eventually_async(look, 60)


async def hears_speech(phone, since_s):
    async def listen():
        while not any(frame.audible and frame.at_s > since_s for frame in phone.heard[-500:]):
            await asyncio.sleep(0.05)

    await in_time(listen(), 60)


async def ask(gateway, phone, key, answer):
    """Presses a key, and returns the record once the answer has been heard and is its last turn."""
    before = await record_when(gateway, phone, said)
    began_s = time.monotonic()
    await phone.press(f"{key}#")

    def answered(record):
        return len(record["turns"]) > len(before["turns"]) and said(record)[-1] == answer

    await hears_speech(phone, began_s)
    return await record_when(gateway, phone, answered)


def received(phone, method):
    steps = phone.session.ladder.steps
    return [s for s in steps if s.direction == "in" and s.message.startswith(f"{method} ")]


class Link(contextlib.AbstractContextManager):
    """Relays TCP to a port on loopback, unless it is cut."""

    def __init__(self, to_port):
        self._listener, self._to = socket.create_server(("127.0.0.1", 0)), ("127.0.0.1", to_port)
        self.port, self.cut = self._listener.getsockname()[1], False
        threading.Thread(target=self._accept, daemon=True).start()

    def __exit__(self, *error):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[near], daemon=True).start()

    def _serve(self, near):
        with near, contextlib.suppress(OSError), socket.create_connection(self._to) as far:
            (back := threading.Thread(target=self._copy, args=[far, near], daemon=True)).start()
            self._copy(near, far)
            back.join()

    def _copy(self, source, sink):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while (data := source.recv(65536)) and not self.cut:
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


def own_ports():
    return (
        "--sip",
        f"127.0.0.1:{servers.free_sip_port()}",
        "--http",
        f"127.0.0.1:{servers.free_port()}",
    )
