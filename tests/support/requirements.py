"""What a test needs beyond Python packages, and what happens when the machine lacks it.

The test is skipped, and the run ends with a list of what to install. In CI it fails instead.
"""

import functools
import os
import shutil
import subprocess
from pathlib import Path

import pytest

_MISSING = "Not installed: "
_DEBIAN = {
    "baresip": "baresip-core",
    "dnsmasq": "dnsmasq-base",
    "ip": "iproute2",
    "kamcmd": "kamailio",
    "nsenter": "util-linux",
    "pactl": "pulseaudio-utils",
    "paplay": "pulseaudio-utils",
    "sipp": "sip-tester",
    "turnserver": "coturn",
    "unshare": "util-linux",
}
_skips: set[str] = set()
_running_quick = False


def missing(what):
    if os.environ.get("CI"):
        pytest.fail(_MISSING + what, pytrace=False)
    pytest.skip(_MISSING + what)


def not_quick(what):
    """Keeps `make quick` free of servers, models and system packages."""
    assert not _running_quick, f"a test that needs {what} must be marked slow or realtime"


def program(name):
    """Its path. Debian keeps daemons out of an ordinary user's PATH."""
    not_quick(name)
    found = shutil.which(name) or shutil.which(name, path="/usr/sbin:/sbin")
    return found or missing(f"Debian's {_DEBIAN.get(name, name)}")


def debian_file(path, package):
    not_quick(package)
    return Path(path) if Path(path).exists() else missing(f"Debian's {package}")


def namespaces():
    if not _may_unshare(program("unshare")):
        missing("user namespaces, which this system does not allow an ordinary user")


@functools.cache
def _may_unshare(unshare):
    command = [unshare, "--map-root-user", "--net", "--mount", "true"]
    return subprocess.run(command, capture_output=True).returncode == 0


def _is_quick(item):
    return not any(map(item.get_closest_marker, ("slow", "realtime")))


def pytest_collection_modifyitems(items, config):
    if config.getoption("quick"):
        items[:] = filter(_is_quick, items)


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="leave out slow and real-time tests")
    parser.addoption("--missing", type=Path, help="a file to which what is not installed is added")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    global _running_quick
    _running_quick = _is_quick(item)


def pytest_runtest_logreport(report):
    if report.skipped and _MISSING in (reason := str(report.longrepr[-1])):
        _skips.add(reason[reason.index(_MISSING) :])


def pytest_terminal_summary(terminalreporter, config):
    if path := config.getoption("missing"):
        with path.open("a") as file:
            file.writelines(f"{line}\n" for line in _skips)
    else:
        for line in sorted(_skips):
            terminalreporter.write_line(line, yellow=True)
