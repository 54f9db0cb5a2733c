import pytest

from tests.support import servers


@pytest.fixture(scope="package")
def demo(tmp_path_factory):
    """`trunkline serve` with no config: the demo shop on the real CPU models."""
    with servers.gateway(tmp_path_factory.mktemp("demo"), env=servers.REAL_MODELS) as gateway:
        yield gateway


@pytest.fixture(scope="package")
def loadtest(tmp_path_factory):
    with servers.gateway(
        tmp_path_factory.mktemp("loadtest"), "--config", servers.LOADTEST
    ) as gateway:
        yield gateway
