"""Chromium, always inside a namespace, with a file as its microphone."""

import contextlib
import os
import shlex
import signal
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from playwright.sync_api import expect

from tests.support import requirements
from trunkline.media.audio import wav

POST = {"method": "POST", "headers": {"Content-Type": "application/json"}}
WAIT_MS = 60_000
expect.set_options(timeout=WAIT_MS)


class Chromium:
    """`microphone` is at 8 kHz. It starts anew with each call, and repeats."""

    def __init__(self, playwright, folder, network, microphone):
        program = requirements.program("chromium")
        wav.write(sound := folder / "microphone.wav", microphone, 8000)
        self._pid, wrapper = folder / "chromium.pid", folder / "chromium"
        inside = shlex.join([*network.enter, program])
        wrapper.write_text(f'#!/bin/sh\necho $$ >{shlex.quote(str(self._pid))}\nexec {inside} "$@"')
        wrapper.chmod(0o755)
        flags = [
            "--use-fake-device-for-media-stream",
            f"--use-file-for-fake-audio-capture={sound}",
            "--disable-gpu",  # or it emulates one, which takes a core
            "--deny-permission-prompts",
            "--no-proxy-server",
            "--host-resolver-rules=MAP *.test 127.0.0.1",
        ]
        self._browser = playwright.chromium.launch(executable_path=wrapper, args=flags)
        self.close, self._killed = self._browser.close, False

    @contextlib.contextmanager
    def page(self):
        """A tab that may use the microphone, and whose scripts must not throw."""
        errors = []
        options = {"permissions": ["microphone"], "locale": "en-US", "timezone_id": "Asia/Tokyo"}
        context = self._browser.new_context(**options, reduced_motion="reduce")
        context.set_default_timeout(WAIT_MS)
        context.on("weberror", lambda event: errors.append(event.error))
        try:
            yield context.new_page()
        finally:
            if not self._killed:
                context.close()
        assert not errors

    def kill(self):
        """All of its processes, which Playwright has made a group."""
        self._killed = True
        os.killpg(int(self._pid.read_text()), signal.SIGKILL)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def link(within, name):
    return within.get_by_role("link", name=name, exact=True)


def card(page, title):
    return page.locator(".card", has=page.get_by_role("heading", name=title, exact=True))


def fact(page, name):
    return page.locator(f'dt:text-is("{name}") + dd')


def call(page, url=None):
    """Presses Call, and returns the gateway's response to the offer once they are connected."""
    if url:
        page.goto(url)
    with page.expect_response(lambda r: r.url.endswith("/offer") and r.request.post_data) as offer:
        button(page, "Call").click()
    expect(page.get_by_role("status")).to_have_text("Connected")
    return offer.value


def fetch(page, url, **options):
    """The status as the page's own script sees it, or None if the browser keeps it away."""
    script = "([url, options]) => fetch(url, options).then((answer) => answer.status, () => null)"
    return page.evaluate(script, [url, options])


def level(page, who):
    """What the softphone's meter shows, from 0 to 1."""
    bar = page.locator(".meter", has_text=who).locator("i")
    return bar.evaluate("bar => new DOMMatrix(bar.style.transform).a")


def replies(page):
    return page.get_by_role("list", name="Transcript").locator("li", has_text="replied in")


@contextlib.contextmanager
def site(network, html, token=None):
    """Another site, with one page. Its back end answers a POST with `token()`. Yields its URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer("text/html", f"<!doctype html><title>A site</title><body>{html}")

        def do_POST(self):
            self.answer("application/json", f'{{"token": "{token()}"}}')

        def answer(self, kind, body):
            self.send_response(200)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body.encode())

    with ThreadingHTTPServer(None, Handler, False) as server, ThreadPoolExecutor() as threads:
        server.socket.close()
        server.socket = network.listen()
        threads.submit(server.serve_forever, 0.05)
        try:
            yield f"http://localhost:{server.socket.getsockname()[1]}/"
        finally:
            server.shutdown()
