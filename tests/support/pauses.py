"""Retries a real-time test that has failed, but only if the whole machine paused while it ran.

A virtual machine's host can hold it still for longer than a call's buffers last. A small process
that only sleeps notices that, since a machine that is merely busy still wakes it on time.
"""

import gc
import subprocess
import sys
import tempfile
import time

import pytest

PAUSE_S = 0.1
_WATCHER = f"""
import select, sys, time
last = time.monotonic()
print(last, 0, flush=True)
while not select.select([sys.stdin], [], [], 0.02)[0]:
    last, before = time.monotonic(), last
    if last - before > {PAUSE_S}:
        print(last, last - before, flush=True)
"""


class PauseWatcher:
    def __init__(self):
        self._log = tempfile.NamedTemporaryFile("a+")  # noqa: SIM115 - closed by `close`
        command = [sys.executable, "-ISc", _WATCHER]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=self._log)
        while not self._pauses():
            time.sleep(0.01)

    def longest_since(self, start_s):
        time.sleep(0.05)  # for one that has only just ended
        return max((length for end, length in self._pauses() if end > start_s), default=0)

    def close(self):
        self.process.communicate()
        self._log.close()

    def _pauses(self):
        self._log.seek(0)
        return [tuple(map(float, line.split())) for line in self._log]


_WATCHER_KEY = pytest.StashKey[PauseWatcher]()
_STARTED_KEY = pytest.StashKey[float]()
_PAUSE_KEY = pytest.StashKey[float]()


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("realtime"):
            item.add_marker(
                pytest.mark.flaky(reruns=2, condition=lambda *_, i=item: i.stash[_PAUSE_KEY] > 0)
            )


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if item.get_closest_marker("realtime"):
        if _WATCHER_KEY not in item.config.stash:
            item.config.stash[_WATCHER_KEY] = watcher = PauseWatcher()
            item.config.add_cleanup(watcher.close)
        # With torch loaded, a full collection stops this process's callers for half a second.
        gc.freeze()
        item.stash[_STARTED_KEY], item.stash[_PAUSE_KEY] = time.monotonic(), 0


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and _STARTED_KEY in item.stash:
        pause_s = item.config.stash[_WATCHER_KEY].longest_since(item.stash[_STARTED_KEY])
        item.stash[_PAUSE_KEY] = pause_s
        found = f"It paused for {pause_s:.2f} s." if pause_s else "It did not pause."
        report.sections.append(("the machine", found))
    return report
