"""What the tests of a running gateway's reloads, events and TLS share."""

import contextlib
import json
import socket
import threading

import httpx
import httpx2

from tests.fleet.parts import ENGINES
from tests.support import servers


def write(config, text):
    """As an editor does that saves by rename."""
    (draft := config.with_name(".draft")).write_text(ENGINES + text)
    draft.rename(config)


def reload(gateway, status=200, **options):
    answer = httpx.post(f"{gateway.http}/v1/reload", timeout=120, trust_env=False, **options)
    assert answer.status_code == status, answer.text
    return answer.json()


def agents(gateway):
    return [each["name"] for each in gateway.get("/v1/agents").json()["agents"]]


def logged(gateway, words, times=1):
    servers.eventually(lambda: gateway.log.read_text().count(words) >= times, 90)


@contextlib.contextmanager
def following(url, **options):
    """Yields a list that gets the bodies of the stream's events, and None when it has ended."""
    bodies = []

    def read():
        with contextlib.suppress(httpx2.HTTPError):
            for event in source:
                if event.data:
                    body = json.loads(event.data)
                    assert (event.id, event.event) == (body["id"], body["type"])
                    bodies.append(body)
            bodies.append(None)

    with (
        httpx2.Client(timeout=60, trust_env=False, **options) as client,
        client.sse(f"{url}/v1/events") as source,
    ):
        source.response.raise_for_status()
        sock = source.response.extensions["network_stream"].get_extra_info("socket")
        (reader := threading.Thread(target=read, daemon=True)).start()
        try:
            yield bodies
        finally:
            with contextlib.suppress(OSError):  # beneath any TLS, which the thread is still using
                socket.socket.shutdown(sock, socket.SHUT_RDWR)
            reader.join()  # or it might read from the next socket that gets this descriptor
