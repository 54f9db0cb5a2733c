import importlib.util
import os
import shutil

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # spinning threads crawl on a busy machine
if importlib.util.find_spec("triton") and not shutil.which("nvidia-smi"):
    os.environ["TRITON_INTERPRET"] = "1"  # so that the kernels are tested without a GPU too

pytest.register_assert_rewrite("tests.support")
pytest_plugins = ["tests.support.checkpoints"]


_IN_REAL_TIME = {"end_to_end", "browser", "fleet", "lines", "load"}


def pytest_collection_modifyitems(items):
    """A virtual machine that is paused for a second can break a real call."""
    for item in items:
        if item.path.parent.name in _IN_REAL_TIME:
            item.add_marker(pytest.mark.flaky(reruns=2))
