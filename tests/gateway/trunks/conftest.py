import pytest

from trunkline.gateway.trunks.trunk import Trunk
from trunkline.settings.telephony import TrunkSettings


@pytest.fixture
def trunks(monkeypatch):
    """Makes trunks by name. The variable PASSWORD holds "secret"."""
    monkeypatch.setenv("PASSWORD", "secret")
    return lambda **tables: {
        name: Trunk(name, TrunkSettings(**keys)) for name, keys in tables.items()
    }
