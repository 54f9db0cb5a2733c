"""A browser's call outlives its gateway, and only that browser can go on with it."""

import contextlib
import itertools
import signal
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from tests.support import namespace, requirements, servers
from tests.support.browser import button, call, replies
from trunkline.media.detect import vad

BACK = "Sorry, I lost you for a moment."
REDIS_PORT = 16379  # in the namespace
# Each of the page's tries follows one with another secret. Its limits allow for a busy machine.
STRANGER = """
window.strangers = [];
const [send, wait] = [fetch, setTimeout];
window.setTimeout = (act, ms, ...given) => wait(act, ms >= 10000 ? 300000 : ms, ...given);
window.fetch = async (url, options) => {
  if (String(url).endsWith("/rejoin")) {
    const body = JSON.stringify({ ...JSON.parse(options.body), rejoin_secret: "x".repeat(36) });
    strangers.push((await send(url, { ...options, body })).status);
  }
  return send(url, options);
};
"""


@pytest.fixture
def serve(network, tmp_path):
    """Starts gateways on one data folder. They share a worker, which is what is slow to start."""
    vad.fetch_model()  # nothing can be downloaded inside
    program, numbers = [*network.enter, *servers.TRUNKLINE], itertools.count()
    env = {"TRUNKLINE_REDIS_URL": f"redis://127.0.0.1:{REDIS_PORT}"}
    redis = [*network.enter, requirements.program("redis-server"), "--bind", "127.0.0.1"]
    redis += ["--port", REDIS_PORT, "--save", ""]
    worker = [*program, "worker", "--config", servers.LOADTEST, "--http", "127.0.0.1:0"]

    def start(http="127.0.0.1:0"):
        given = "--config", servers.LOADTEST, "--http", http, "--data", tmp_path / "data"
        folder = tmp_path / f"gateway-{next(numbers)}"
        served = servers.gateway(folder, *given, command="gateway", program=program, env=env)
        return namespace.Gateway(network, stack.enter_context(served))

    with contextlib.ExitStack() as stack:
        server = stack.enter_context(servers.process(redis, log := tmp_path / "redis.log"))
        servers.printed(server, log, "Ready to accept")
        stack.enter_context(servers.process(worker, tmp_path / "worker.log", env, signal.SIGINT))
        yield start


def test_the_phone_rejoins_its_call_after_a_kill_and_after_a_stop(serve, page):
    def goes_on_at(gateway, moves):
        gateway.call_when(lambda record: record["gateway_moves"] == moves, 60)
        expect(page.get_by_role("alert")).to_have_count(0)
        expect(page.get_by_role("status")).to_have_text("Connected")

    def converse():
        """The caller is otherwise muted, since their chatter would interrupt the apology."""
        before = replies(page).count()
        button(page, "Mute").click()
        expect(replies(page).nth(before)).to_be_visible()
        button(page, "Mute").click()

    page.add_init_script(STRANGER)
    transcript = page.get_by_role("list", name="Transcript")
    first = serve()
    servers.printed(first.process, first.log, "has room for")
    place = call(page, first.http).headers["location"]
    button(page, "Mute").click()
    converse()
    first.process.kill()
    first.process.wait()
    goes_on_at(second := serve(address := urlsplit(first.http).netloc), 1)
    expect(transcript).to_contain_text(BACK)
    converse()
    second.process.send_signal(signal.SIGTERM)
    goes_on_at(third := serve(address), 2)
    converse()
    assert transcript.inner_text().count(BACK) == 1
    assert 200 not in (strangers := page.evaluate("strangers")) and 404 in strangers

    button(page, "Hang up").click()
    record = third.finished_call()
    assert (record["end_reason"], len(third.calls())) == ("caller_hangup", 1)
    assert place == f"/v1/calls/{record['id']}"
    page.goto(f"{third.http}/#/calls/{record['id']}")
    expect(page.get_by_text("2 times")).to_be_visible()
