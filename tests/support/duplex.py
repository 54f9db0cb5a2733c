"""A config with a duplex agent, and a scripted WebSocket server for it."""

import asyncio
import contextlib
import json

from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

from tests.support import servers

PEERS = servers.ROOT / ".venv-peers"
"""Other projects' packages, without the dependencies that would clash with ours."""
SHOP = '''
from trunkline import Agent, Call

agent = Agent("You answer for the shop.", greeting="Hello.")

@agent.tool
async def order_status(order_id: str) -> str:
    """Look up an order."""
    return f"Order {order_id} ships tomorrow."
'''


def config(folder, engine, *urls, duplex="", agent=""):
    (folder / "shop.py").write_text(SHOP)
    (file := folder / "duplex.toml").write_text(
        '[voice]\nengine = "replay"\n[recognizer]\nengine = "replay"\n'
        f'[duplex]\nengine = "{engine}"\nurls = {json.dumps(urls)}\n{duplex}\n'
        f'[agents.shop]\nduplex = true\npython = "shop.py:agent"\n{agent}\n'
    )
    return file


@contextlib.asynccontextmanager
async def scripted(script, path="/v1/realtime"):
    """Yields its URL. What `script(socket)` raises fails the test."""
    faults = []

    async def handle(socket):
        try:
            await script(socket)
        except ConnectionClosed:
            pass
        except Exception as error:
            faults.append(error)

    async with serve(handle, "127.0.0.1", 0, max_size=None) as server:
        try:
            yield f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}{path}"
        finally:
            if faults:
                raise faults[0]


@contextlib.asynccontextmanager
async def serving(folder, file):
    """`trunkline serve`, started and stopped without holding up a scripted server."""
    stack = contextlib.ExitStack()
    try:
        yield await asyncio.to_thread(
            stack.enter_context, servers.gateway(folder, "--config", file)
        )
    finally:
        await asyncio.to_thread(stack.close)
