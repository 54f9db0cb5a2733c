import contextlib
import functools

import pytest

from tests.fleet.parts import SECRET, Receiver
from tests.gateway.records.search.parts import kept
from tests.gateway.records.stores.parts import with_stores
from trunkline.gateway.records import journal, rescue, webhooks
from trunkline.gateway.records.stores import spool
from trunkline.settings.data import DataSettings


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


@pytest.fixture(scope="package")
def postgres(tmp_path_factory):
    from tests.support.stores import Postgres

    with Postgres(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture(scope="package")
def seaweedfs(tmp_path_factory):
    """Its clients share one parse of S3's description, and try again without boto3's pause."""
    from botocore import session
    from botocore.retries.standard import ExponentialBackoff

    from tests.support.stores import SeaweedFs

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(session, "create_loader", functools.cache(session.create_loader))
        patch.setattr(ExponentialBackoff, "delay_amount", lambda *_: 0)
        with SeaweedFs(tmp_path_factory.mktemp("seaweedfs")) as server:
            yield server


@pytest.fixture
def stores(postgres, seaweedfs, tmp_path, monkeypatch):
    """The settings for an empty database and an empty bucket, and a folder that is their spool."""
    for name, value in seaweedfs.env.items():
        monkeypatch.setenv(name, value)
    for name in ("_PASS_S", "_RETRY_S", "_CLAIM_S", "_QUIET_S"):
        monkeypatch.setattr(spool, name, 0.05)
    urls = {"url": postgres.new_url(), "recordings": seaweedfs.new_url()}
    return with_stores(DataSettings(dir=tmp_path / "data", **urls))


@pytest.fixture(params=["folder", pytest.param("stores", marks=pytest.mark.slow)])
def data(request, tmp_path):
    """A test that takes this runs against the data folder, and against the shared stores."""
    if request.param == "stores":
        return request.getfixturevalue("stores")
    return DataSettings(dir=tmp_path / "data")


@pytest.fixture
async def keep(data):
    """Gives the `CallStore` of a gateway on `data`, once it has those calls where they stay."""
    async with contextlib.AsyncExitStack() as stack:
        yield lambda *calls: stack.enter_async_context(kept(data, *calls))
