"""Follows Dockerfiles and the Compose file without an engine.

A container's paths move into a folder, and its commands run on this machine's Debian as a user
who is not root. What needs root in an image, which is apt-get and useradd, is left out.
"""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
from pathlib import Path
from string import Template

from tests.support import requirements, servers

DOCKER = servers.ROOT / "docker"
TOOLS = servers.ROOT / ".venv-deploy" / "bin"
SECRETS = {
    name: f"{name.lower()}-of-a-test"
    for name in (
        *("API_TOKEN", "WORKER_TOKEN", "REDIS_PASSWORD", "GRAFANA_PASSWORD"),
        *("POSTGRES_PASSWORD", "S3_SECRET_KEY"),
    )
}

_NOBODY = 65534
_AS_ROOT = os.geteuid() == 0
_PATH = "/usr/sbin:/usr/bin:/sbin:/bin"  # root's own Python may be where nobody else can read it
_MOVED = r"(?<![\w/.])/(src|prometheus|(opt|etc|var/lib)/(trunkline|kamailio|prometheus))\b"


def output(command, **options):
    command = list(map(str, command))
    done = subprocess.run(command, capture_output=True, text=True, timeout=580, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
    return done.stdout


def tool(name):
    if not (TOOLS / name).exists():
        requirements.missing("the tools of `make deploy-tools`, which needs micromamba")
    return TOOLS / name


def compose(**variables):
    """The services, as Compose itself resolves them."""
    command = [tool("docker-compose"), "--env-file", os.devnull, "-f", DOCKER / "compose.yaml"]
    return json.loads(output([*command, "config", "--format", "json"], env=variables))["services"]


class Dockerfile:
    def __init__(self, name):
        text = re.sub(r"(?m)^#.*\n", "", (DOCKER / f"{name}.Dockerfile").read_text())
        lines = filter(None, text.replace("\\\n", "").splitlines())
        self.steps = [tuple(line.split(" ", 1)) for line in lines]
        start = max(at for at, (word, _) in enumerate(self.steps) if word == "FROM")
        self.last_stage = dict(self.steps[start:])
        self.env = dict(pair.split("=", 1) for pair in shlex.split(self.last_stage.get("ENV", "")))
        self.entrypoint = json.loads(self.last_stage["ENTRYPOINT"])
        self.command = json.loads(self.last_stage.get("CMD", "[]"))
        self.health_check = json.loads(self.last_stage["HEALTHCHECK"].partition("CMD")[2])

    def copies(self):
        """Each file or folder that comes from the repository, and where it goes."""
        for word, rest in self.steps:
            if word == "COPY" and not rest.startswith("--from"):
                *sources, to = rest.split()
                yield from ((each, to + Path(each).name * to.endswith("/")) for each in sources)


class Container:
    """`folder` must be one that every user can reach. `installed` stands for /opt/trunkline."""

    def __init__(self, folder, dockerfile=None, installed=None):
        self.folder, self._dockerfile, self._installed = folder, dockerfile, installed
        self.home = Path(self.moved("/var/lib/trunkline"))
        self.home.mkdir(parents=True)
        self._env = {"PATH": _PATH}
        if installed:  # beside the install, where the user who built it may still write
            self._env["PYTHONPYCACHEPREFIX"] = str(installed.with_name("bytecode"))
        for name, value in (dockerfile.env if dockerfile else {}).items():
            self._env[name] = self.moved(Template(value).substitute(self._env))
        for source, to in dockerfile.copies() if dockerfile else ():
            if not (installed and to.startswith(("/src", "/opt"))):
                self.put(servers.ROOT / source, to)

    def moved(self, text):
        def move(found):
            shared = self._installed and found[0] == "/opt/trunkline"
            return str(self._installed) if shared else f"{self.folder}{found[0]}"

        return re.sub(_MOVED, move, text)

    def put(self, source, to):
        (path := Path(self.moved(to))).parent.mkdir(parents=True, exist_ok=True)
        assert path.is_relative_to(self.folder)
        (shutil.copytree if source.is_dir() else shutil.copy)(source, path)
        return path

    def build(self, **arguments):
        """Runs the RUN steps of the build stage, and leaves what the last stage copies."""
        self._hand_over()
        # Compiling every module would be half of the install's time.
        env = os.environ | {"PATH": _PATH, "HOME": self.moved("/src"), "PIP_COMPILE": "0"}
        env = {k: v for k, v in env.items() if not k.startswith(("PYTHON", "XDG_", "TMPDIR"))}
        for word, rest in self._dockerfile.steps[1:]:
            if word == "FROM":
                break
            if word == "ARG":
                name, default = rest.split("=")
                env[name] = arguments.get(name, default)
            if word == "RUN":
                output([*_unprivileged(), "sh", "-c", self.moved(rest)], env=env, cwd=self.home)
        shutil.rmtree(self.moved("/src"))
        installed = Path(self.moved("/opt/trunkline"))
        if _AS_ROOT:
            output(["chown", "-R", "0:0", installed])  # as COPY --from does
        return installed

    @contextlib.contextmanager
    def running(self, network, command, env):
        self._hand_over()
        self._before, self.log = _unprivileged(network), self.folder / "log"
        self._env |= {name: self.moved(value) for name, value in env.items()}
        with servers.process(self._command(command), self.log, start_new_session=True) as child:
            self.process = child
            try:
                yield self
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)

    def execute(self, command):
        return subprocess.run(self._command(command), capture_output=True, text=True, timeout=120)

    def _command(self, command):
        env = [f"{name}={value}" for name, value in self._env.items()]
        return [*self._before, "env", "-i", "-C", str(self.home), *env, *map(self.moved, command)]

    def _hand_over(self):
        if _AS_ROOT:
            output(["chown", "-R", f"{_NOBODY}:{_NOBODY}", self.folder])


def _unprivileged(network=None):
    if not _AS_ROOT:
        return network.enter if network else []
    enter = [*network.enter[:2], "--net"] if network else []
    return [*enter, "setpriv", f"--reuid={_NOBODY}", f"--regid={_NOBODY}", "--clear-groups"]
