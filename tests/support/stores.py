"""A real PostgreSQL and a real S3 server, on loopback, which a test may stop and start again."""

import contextlib
import itertools
import os
import selectors
import signal
import socket
import socketserver
import subprocess
import threading
from pathlib import Path
from urllib.parse import quote

import boto3
import psutil
import psycopg
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.support import requirements, servers

PROGRAMS = servers.ROOT / ".venv-stores" / "bin"
PASSWORD = "p@ss/of a#test"
AS_NOBODY = ["unshare", "--user", "--map-user=65534", "--map-group=65534"]
_numbers = itertools.count()


def program(name):
    requirements.not_quick(name)
    if not (PROGRAMS / name).exists():
        requirements.missing("the servers of `make stores`, which needs micromamba")
    return PROGRAMS / name


def not_as_root():
    """PostgreSQL refuses root. So it passes for another user, who can still read root's files."""
    if os.geteuid():
        return []
    requirements.namespaces()
    return AS_NOBODY


def init_database(folder, user, password):
    (secret := folder / "password").write_text(password)
    command = [*not_as_root(), program("initdb"), folder / "postgres", "--no-sync", "-U", user]
    command += ["--auth=scram-sha-256", f"--pwfile={secret}", "--encoding=UTF8", "--locale=C"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return folder / "postgres"


class _Server(contextlib.ExitStack):
    def __enter__(self):
        self.start()
        return self


class Postgres(_Server):
    def __init__(self, folder):
        super().__init__()
        self._folder, self._port = folder, servers.free_port()
        self._data = init_database(folder, "trunkline", PASSWORD)

    def start(self):
        command = [*not_as_root(), program("postgres"), "-D", self._data, "-p", self._port]
        command += ["-h", "127.0.0.1", "-k", "", "-F"]
        log = self._folder / "postgres.log"
        self.process = self.enter_context(servers.process(command, log, stop=signal.SIGINT))
        servers.printed(self.process, log, "ready to accept connections")

    @contextlib.contextmanager
    def away(self):
        self.close()
        try:
            yield
        finally:
            self.start()

    @contextlib.contextmanager
    def frozen(self):
        """It keeps its connections, and answers nothing."""
        family = [parent := psutil.Process(self.process.pid)]
        parent.suspend()
        try:
            for child in parent.children(recursive=True):
                with contextlib.suppress(psutil.NoSuchProcess):
                    child.suspend()
                    family.append(child)
            yield
        finally:
            for each in family:
                with contextlib.suppress(psutil.NoSuchProcess):
                    each.resume()

    def url(self, database):
        password = quote(PASSWORD, safe="")
        return f"postgresql://trunkline:{password}@127.0.0.1:{self._port}/{database}"

    def new_url(self):
        """It leads to a schema of its own, which is made much sooner than a database."""
        sql(self.url("postgres"), f"CREATE SCHEMA {(name := f'test{next(_numbers)}')}")
        return f"{self.url('postgres')}?options=-csearch_path%3D{name}"


def sql(url, statement, *values):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement, values or None)
        return cursor.fetchall() if cursor.description else None


def remove_sockets(ports):
    """SeaweedFS leaves one in /tmp for each of its gRPC ports."""
    for path in (each for port in ports for each in Path("/tmp").glob(f"seaweedfs-*-{port}.sock")):
        path.unlink(missing_ok=True)


class _Cable(socketserver.ThreadingTCPServer):
    """Passes connections on to a port, and breaks each that is used while it is `cut`."""

    daemon_threads, request_queue_size, cut = True, 64, False

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), None)
        self._port = port
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def finish_request(self, near, _):
        with (
            contextlib.suppress(OSError),
            socket.create_connection(("127.0.0.1", self._port)) as far,
            selectors.DefaultSelector() as ends,
        ):
            for source, sink in ((near, far), (far, near)):
                source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                ends.register(source, selectors.EVENT_READ, sink)
            while (data := (end := ends.select()[0][0]).fileobj.recv(2**16)) and not self.cut:
                end.data.sendall(data)

    def __exit__(self, *error):
        self.shutdown()
        super().__exit__(*error)


class SeaweedFs(_Server):
    """`env` is what a client needs. It leaves boto3 no other place to look for credentials."""

    def __init__(self, folder):
        super().__init__()
        self._folder, ports = folder, set()
        while len(ports) < 8:
            ports.add(servers.free_port())
        parts = itertools.product(("master", "volume", "filer", "s3"), ("port", "port.grpc"))
        self._ports = {".".join(part): port for part, port in zip(parts, ports, strict=True)}
        self._cable = _Cable(self._ports["s3.port"])
        self.env = {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self._cable.server_address[1]}",
            "AWS_ACCESS_KEY_ID": "trunkline",
            "AWS_SECRET_ACCESS_KEY": "secret-of-a-test",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }
        self.client = boto3.client(
            "s3",
            endpoint_url=f"http://127.0.0.1:{self._ports['s3.port']}",
            aws_access_key_id=self.env["AWS_ACCESS_KEY_ID"],
            aws_secret_access_key=self.env["AWS_SECRET_ACCESS_KEY"],
            config=Config(retries={"total_max_attempts": 1}, proxies={}),
        )

    def start(self):
        command = [program("weed"), "server", "-s3", "-dir=.", "-master.telemetry=false"]
        command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.port.iceberg=0"]
        command += ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
        command += ["-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.minFreeSpace=0"]
        command += ["-master.peers=none", *(f"-{k}={port}" for k, port in self._ports.items())]
        log = self._folder / "weed.log"
        self.enter_context(self._cable)
        self.callback(remove_sockets, self._ports.values())
        running = servers.process(command, log, self.env, signal.SIGKILL, cwd=self._folder)
        self.process = self.enter_context(running)
        servers.eventually(self._takes_objects, 120)

    @contextlib.contextmanager
    def away(self):
        """Only for the clients of `env`. The server itself would take 15 s to start again."""
        self._cable.cut = True
        try:
            yield
        finally:
            self._cable.cut = False

    def new_url(self):
        return f"s3://recordings/test {next(_numbers)}/é"

    def objects(self, url):
        """The bytes under each key, without its prefix."""
        prefix = url.removeprefix("s3://recordings/") + "/"
        listed = self.client.list_objects_v2(Bucket="recordings", Prefix=prefix)
        found = {}
        for key in (each["Key"] for each in listed.get("Contents", [])):
            with contextlib.suppress(self.client.exceptions.NoSuchKey):
                body = self.client.get_object(Bucket="recordings", Key=key)["Body"]
                found[key.removeprefix(prefix)] = body.read()
        return found

    def _takes_objects(self):
        assert self.process.poll() is None, "SeaweedFS has ended"
        with contextlib.suppress(BotoCoreError, ClientError):
            self.client.create_bucket(Bucket="recordings")
        with contextlib.suppress(BotoCoreError, ClientError):
            return self.client.put_object(Bucket="recordings", Key="ready", Body=b"yes")
        return False
