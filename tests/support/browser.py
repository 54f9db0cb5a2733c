"""A browser, always inside a namespace, and what tests do on its pages."""

import contextlib
import os
import shlex
import signal
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.support import requirements
from trunkline.media.audio import wav

POST = {"method": "POST", "headers": {"Content-Type": "application/json"}}
WAIT_MS = 60_000
expect.set_options(timeout=WAIT_MS)
IN_BOTH = pytest.mark.parametrize("browser", ["chromium", "firefox"], indirect=True)


class Browser:
    """A subclass launches `_browser` with the program from `_wrapper`, and has `_new_context`."""

    _killed = False

    def _wrapper(self, folder, network, name):
        """A script that runs the program inside the namespace."""
        self._pid, path = folder / f"{name}.pid", folder / name
        inside = shlex.join([*network.enter, requirements.program(name)])
        note_pid = f"echo $$ >{shlex.quote(str(self._pid))}"
        path.write_text(f'#!/bin/sh\n{note_pid}\nexec {inside} "$@"')
        path.chmod(0o755)
        return path

    def close(self):
        self._browser.close()

    @contextlib.contextmanager
    def page(self):
        """A tab that may use the microphone, and whose scripts must not throw."""
        errors = []
        context = self._new_context(locale="en-US", timezone_id="Asia/Tokyo")
        context.set_default_timeout(WAIT_MS)
        context.on("weberror", lambda event: errors.append(event.error))
        try:
            yield context.new_page()
        finally:
            if not self._killed:
                context.close()
        assert not errors, [error.message for error in errors]

    def kill(self):
        """All of its processes, which Playwright has made a group."""
        self._killed = True
        os.killpg(int(self._pid.read_text()), signal.SIGKILL)


class Chromium(Browser):
    """`microphone` is at 8 kHz. It starts anew with each call, and repeats."""

    def __init__(self, playwright, folder, network, microphone):
        wrapper = self._wrapper(folder, network, "chromium")
        wav.write(sound := folder / "microphone.wav", microphone, 8000)
        flags = [
            "--use-fake-device-for-media-stream",
            f"--use-file-for-fake-audio-capture={sound}",
            "--disable-gpu",  # or it emulates one, which takes a core
            "--deny-permission-prompts",
            "--no-proxy-server",
            "--host-resolver-rules=MAP *.test 127.0.0.1",
        ]
        self._browser = playwright.chromium.launch(executable_path=wrapper, args=flags)

    @contextlib.contextmanager
    def without_microphone(self, page):
        """Takes the permission away, which ends the page's track."""
        page.context.clear_permissions()
        yield
        page.context.grant_permissions(["microphone"])

    def _new_context(self, **options):
        return self._browser.new_context(
            **options, permissions=["microphone"], reduced_motion="reduce"
        )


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
    with page.expect_response(_is_the_answer) as offer:
        button(page, "Call").click()
    expect(page.get_by_role("status")).to_have_text("Connected")
    return offer.value


def _is_the_answer(response):
    return response.url.endswith("/offer") and response.request.method == "POST"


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
