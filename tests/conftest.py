import importlib.util
import os
import re
import shutil
from pathlib import Path

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
for _store in ("TRUNKLINE_DATA_URL", "TRUNKLINE_DATA_RECORDINGS"):
    os.environ.pop(_store, None)  # or tests would fill and purge their developer's own stores
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # spinning threads crawl on a busy machine
if importlib.util.find_spec("triton") and not shutil.which("nvidia-smi"):
    os.environ["TRITON_INTERPRET"] = "1"  # so that the kernels are tested without a GPU too

pytest.register_assert_rewrite("tests.support")
pytest_plugins = [
    "pytester",
    "tests.support.checkpoints",
    "tests.support.pauses",
    "tests.support.requirements",
]

_TESTS = Path(__file__).parent
_FOLDER_MARKERS = {
    "browser": "realtime",
    "end_to_end": "realtime",
    "fleet": "realtime",
    "lines": "realtime",
    "deploy": "slow",
    "engines": "slow",
    "gpu": "slow",
}
_MARKED_WHOLE = re.compile(r"^pytestmark = .*mark\.(slow|realtime)", re.M)


def pytest_ignore_collect(collection_path, config):
    """Their files are not even imported, since torch and transformers take many seconds."""
    if config.getoption("quick") and collection_path.match("test_*.py"):
        whole = _folder_marker(collection_path) or _MARKED_WHOLE.search(collection_path.read_text())
        return True if whole else None
    return None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if marker := _folder_marker(item.path):
            item.add_marker(marker)
        if "demo" in item.fixturenames:  # real models, which must keep up with the call
            item.add_marker("heavy")


def _folder_marker(path):
    return path.is_relative_to(_TESTS) and _FOLDER_MARKERS.get(path.relative_to(_TESTS).parts[0])
