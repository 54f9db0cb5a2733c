"""baresip, kept to loopback."""

import contextlib
import json
import socket
from pathlib import Path

from tests.support import requirements, servers
from tests.support.softphone import RATE_HZ, WAV_HEADER, Softphone
from trunkline.media.audio import wav


class Baresip(Softphone):
    def __init__(self, folder, child, control):
        super().__init__(folder)
        self._child, self._control = child, control

    def command(self, name, parameters=""):
        body = json.dumps({"command": name, "params": parameters})
        self._control.sendall(f"{len(body)}:{body},".encode())

    def wait_for(self, text):
        servers.printed(self._child, self._folder / "baresip.log", text)

    def play(self, path):
        self.command("ausrc", f"aufile,{path}")

    def received(self):
        return wav.read(next(self._folder.glob("*-dec.wav")), 8000)

    def _recording(self):
        path = max(self._folder.glob("*-dec.wav"), default=None)
        header = path.read_bytes()[:WAV_HEADER] if path else b""
        return (path, int.from_bytes(header[24:28], "little")) if header else (None, RATE_HZ)


@contextlib.contextmanager
def baresip(folder, microphone, codec, network=None, account="", sip_port=5060, certificate=None):
    """`microphone` is at 8 kHz. In a namespace, the phone is sip:baresip@127.0.0.1:`sip_port`."""
    folder.mkdir(exist_ok=True)
    wav.write(first := folder / "microphone.wav", microphone, 8000)
    wav.write(first, wav.read(first, RATE_HZ), RATE_HZ)
    port = servers.free_port()
    program = Path(requirements.program("baresip")).resolve()
    modules = ["g711", "g722", "opus", "srtp", "aufile", "aubridge", "sndfile"]
    config = [
        f"module_path {program.parents[1] / 'lib/baresip/modules'}",
        f"sip_listen 127.0.0.1:{sip_port if network else servers.free_port()}",
        *[f"sip_certificate {certificate}"] * bool(certificate),
        "net_interface 127.0.0.1",
        "dns_server 127.0.0.1:53",
        f"ctrl_tcp_listen 127.0.0.1:{port}",
        f"audio_source aufile,{first}",
        f"ausrc_srate {RATE_HZ}",
        "audio_player aubridge,nowhere",
        "audio_alert aubridge,nowhere",
        "opus_stereo no",
        "opus_sprop_stereo no",
        f"snd_path {folder}",
        *(f"module {name}.so" for name in modules),
        "module_tmp account.so",
        "module_app menu.so",
        "module_app ctrl_tcp.so",
    ]
    (folder / "config").write_text("\n".join([*config, ""]))
    (folder / "accounts").write_text(
        f"<sip:baresip@127.0.0.1>;regint=0;audio_codecs={codec}{account}\n"
    )
    command = [*(network.enter if network else []), program, "-4", "-f", folder]
    with servers.process(command, log := folder / "baresip.log", cwd=folder) as child:
        servers.printed(child, log, "baresip is ready")
        with (
            network.connect(port) if network else socket.create_connection(("127.0.0.1", port))
        ) as control:
            yield Baresip(folder, child, control)
