"""Debian's Firefox, which Playwright drives over WebDriver BiDi, with PulseAudio as its devices."""

import contextlib
import os
import socket
import subprocess
import threading

import numpy as np

from tests.support import requirements, servers
from tests.support.browser import Browser
from trunkline.media.audio import wav

# The namespace leads nowhere. Besides, Playwright turns off updates, telemetry, studies, Safe
# Browsing and the connectivity check, and these are what it leaves.
_PREFERENCES = {
    "network.captive-portal-service.enabled": False,
    "network.trr.mode": 5,  # no DNS over HTTPS
    "network.proxy.type": 0,
    "dom.push.connection.enabled": False,
    "browser.region.network.url": "",
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "extensions.systemAddon.update.enabled": False,
    "toolkit.telemetry.unified": False,
    "media.navigator.permission.disabled": True,  # nobody could answer the prompt
}
_DEVICES = """
load-module module-native-protocol-unix auth-anonymous=1 socket={socket}
load-module module-null-sink sink_name=speaker rate=16000 channels=1 norewinds=1
load-module module-null-sink sink_name=room rate=16000 channels=1 norewinds=1
set-default-sink speaker
"""


class Firefox(Browser):
    """`microphone` is at 8 kHz, and repeats. Firefox's own fake one can only hum."""

    def __init__(self, playwright, folder, network, microphone):
        with contextlib.ExitStack() as stack:
            port = stack.enter_context(_forwarded(network))
            self._env = {"HOME": str(folder), "PULSE_SERVER": f"unix:{folder / 'pulse'}"}
            self._env["MOZ_REMOTE_SETTINGS_DEVTOOLS"] = "1"  # or their server cannot be changed
            self._start_sound(stack, folder, microphone)
            self._browser = playwright.firefox.launch(
                channel="moz-firefox",
                executable_path=self._wrapper(folder, network, "firefox-esr"),
                ignore_default_args=["--remote-debugging-port=0"],
                args=[f"--remote-debugging-port={port}"],
                firefox_user_prefs=_PREFERENCES,
                env=os.environ | self._env,
            )
            stack.callback(self._browser.close)
            self.close = stack.pop_all().close

    @contextlib.contextmanager
    def without_microphone(self, page):
        """Unplugs it."""
        self._pactl("unload-module", "module-remap-source")
        try:
            yield
        finally:
            self._plug_in()

    def _new_context(self, **options):
        return self._browser.new_context(**options)

    def _plug_in(self):
        self._pactl("load-module", "module-remap-source", "master=room.monitor", "source_name=mic")
        self._pactl("set-default-source", "mic")

    def _start_sound(self, stack, folder, microphone):
        (script := folder / "devices.pa").write_text(_DEVICES.format(socket=folder / "pulse"))
        daemon = [requirements.program("pulseaudio"), "-nF", script, "--exit-idle-time=-1"]
        daemon += ["--use-pid-file=no", "--realtime=no", "--high-priority=no", "--disable-shm"]
        stack.enter_context(servers.process(daemon, folder / "pulseaudio.log", self._env))
        servers.eventually((folder / "pulse").exists)
        self._plug_in()
        wav.write(sound := folder / "microphone.wav", np.tile(microphone, 400), 8000)
        player = [requirements.program("paplay"), "--device=room", sound]
        stack.enter_context(servers.process(player, folder / "paplay.log", self._env))

    def _pactl(self, *arguments):
        command = [requirements.program("pactl"), *arguments]
        subprocess.run(command, env=os.environ | self._env, check=True, capture_output=True)


@contextlib.contextmanager
def _forwarded(network):
    """A port on loopback whose first connection goes on to the same port inside the namespace."""

    def copy(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(2**16):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def forward():
        with listener.accept()[0] as ours, network.connect(port) as theirs:
            for end in (ours, theirs):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=copy, args=(theirs, ours), daemon=True).start()
            copy(ours, theirs)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        threading.Thread(target=forward, daemon=True).start()
        yield port
