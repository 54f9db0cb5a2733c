"""An OpenAI-compatible speech server behind real TLS, which counts its connections."""

import contextlib
import http.server
import io
import json
import queue
import socket
import ssl
import threading

import soundfile
import trustme

from tests.support.signals import tone

_EVENTS = [b'data: {"last": false}\n\n', b'data: {"last": true}\n\n', b"data: [DONE]\n\n"]


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError):
            self.connection.do_handshake()
            self.server.connections.append(self.connection)
            super().handle()

    def do_GET(self):
        self.server.requests.append((self.path, self.headers, b""))
        self._send(404, [b"no"])

    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["content-length"]))
        server.requests.append((self.path, self.headers, body))
        if server.drops:  # as one does whose keep-alive ran out with the request on its way
            server.drops -= 1
            self.close_connection = True
        elif server.status != 200:
            self._send(server.status, [b"not now"])
        elif "transcriptions" in self.path:
            self._send(200, [json.dumps(server.transcript).encode()])
        elif "completions" in self.path:
            self._send(200, _EVENTS)
        elif (asked := json.loads(body))["voice"] not in server.voices:
            self._send(400, [f"Supported voices are {', '.join(server.voices)}".encode()])
        else:
            self._send(200, [server.wav[:999], server.wav[999:]], "endless" not in asked["input"])

    def _send(self, status, chunks, ends=True):
        self.send_response(status)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for chunk in chunks + [b""] * ends:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        if not ends:
            with contextlib.suppress(OSError):
                self.rfile.read()
            self.server.hang_ups.put(True)

    def log_message(self, *_):
        pass


class SpeechServer(http.server.ThreadingHTTPServer):
    """Trusted by clients that are made after it, through `SSL_CERT_FILE`."""

    def __init__(self, folder, monkeypatch):
        super().__init__(("127.0.0.1", 0), _Handler)
        authority, self._tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(self._tls)
        authority.cert_pem.write_to_path(folder / "ca.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(folder / "ca.pem"))
        soundfile.write(wav := io.BytesIO(), tone(500, 1, 24_000), 24_000, "PCM_16", format="WAV")
        self.wav, self.url = wav.getvalue(), f"https://127.0.0.1:{self.server_port}/v1"
        self.voices, self.status, self.drops = ["alloy", "nova"], 200, 0
        self.accepted, self.connections, self.requests = 0, [], []
        self.hang_ups, self.transcript = queue.Queue(), {"text": "Hello."}
        self._serve()

    def get_request(self):
        sock, address = super().get_request()
        self.accepted += 1
        return self._tls.wrap_socket(sock, True, do_handshake_on_connect=False), address

    def close_connections(self):
        for connection in self.connections:
            with contextlib.suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def stop(self):
        self.shutdown()
        self.socket.close()
        self.close_connections()

    def start_again(self):
        self.socket = socket.create_server(self.server_address)
        self._serve()

    def _serve(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
