import pytest

from tests.fleet.parts import SECRET, Receiver
from trunkline.gateway.records import journal, rescue, webhooks


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setenv("HOOK", SECRET)
    monkeypatch.setattr(webhooks, "_FIRST_PAUSE_S", 0.05)
    monkeypatch.setattr(journal, "_WRITE_S", 0.02)
    monkeypatch.setattr(journal, "_RETRY_S", 0.02)
    monkeypatch.setattr(journal, "_RECOVER_S", 0.02)
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(autouse=True)
def spare(tmp_path_factory, monkeypatch):
    """The only folder besides the data folder that a rescue may use."""
    folder = tmp_path_factory.mktemp("spare")
    monkeypatch.setattr(rescue, "_spare_folders", lambda: [folder])
    return folder
