"""The two keys, and what a gateway needs for them."""

import subprocess
import sys

import pytest

from trunkline.common.errors import TrunklineError
from trunkline.gateway.records.stores.shared import SharedStores
from trunkline.settings.data import DataSettings
from trunkline.settings.loading import load_settings


def data_of(**keys):
    return load_settings(environ={f"TRUNKLINE_DATA_{k.upper()}": v for k, v in keys.items()}).data


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("postgresql://u:hunter2%40@db:5433/calls?sslmode=require", "db:5433/calls"),
        (" postgres://u:hunter2@db/calls\n", "db/calls"),
        ("POSTGRESQL://db/calls?password=hunter2", "db/calls"),
        ("postgresql+psycopg://u:hunter2@db/calls", "db/calls"),
        ("postgresql://u:hun#ter2@[::1]/calls", "::1/calls"),
        ("postgresql://a:1,b:2/calls", "a,b:1,2/calls"),
        ("postgresql:///calls?host=/run/postgresql", "/run/postgresql/calls"),
    ],
)
def test_a_databases_url_is_taken_as_people_write_it_and_shown_without_its_password(url, address):
    assert SharedStores(data := data_of(url=url)).database.address == f"postgresql://{address}"
    assert "hunter2" not in repr(data)


@pytest.mark.parametrize(
    "url",
    [
        *("postgresql://u:x@hunter2@db/c", "postgresql://u:hunter2/x@db/c", "u:hunter2@db"),
        *("postgresql://u:hunter2 x@db/c", "postgresql://u:hunter2%zz@db/c", "hunter2"),
        *("postgresql://u:hunter2@[db/c", "postgresql://u:hunter2@db/c?no=1"),
        *("mysql://u:hunter2@db/c", "host=db password=hunter2", "postgresql://u:hunter2/c"),
    ],
)
def test_a_bad_url_is_refused_and_not_repeated(url):
    with pytest.raises(TrunklineError, match=r"data\.url: this must be a URL") as refused:
        SharedStores(data_of(url=url))
    assert "hunter2" not in str(refused.value)


@pytest.mark.parametrize(
    ("given", "url"),
    [("s3://b-1", "s3://b-1"), (" S3://b/ ", "s3://b"), ("s3://b//a/c/", "s3://b/a/c"), ("", None)],
)
def test_a_buckets_url_has_one_form(given, url):
    assert data_of(recordings=given).recordings == url


@pytest.mark.parametrize(
    "url", ["s3://key:hunter2@b", "s3://b?secret=hunter2", "https://b.example", "s3://", "s3:///b"]
)
def test_a_buckets_url_takes_no_server_and_no_credentials(url):
    with pytest.raises(TrunklineError, match="AWS_ENDPOINT_URL") as refused:
        data_of(recordings=url)
    assert "hunter2" not in str(refused.value)


@pytest.mark.parametrize(
    ("keys", "library", "extra"),
    [
        ({"url": "postgresql:///c"}, "psycopg", "postgresql"),
        ({"recordings": "s3://b"}, "boto3", "s3"),
    ],
)
def test_a_missing_extra_is_named(monkeypatch, keys, library, extra):
    package = sys.modules["trunkline.gateway.records.stores"]
    for name in ("database", "connections", "bucket"):
        monkeypatch.delitem(sys.modules, f"{package.__name__}.{name}", raising=False)
        monkeypatch.delattr(package, name, raising=False)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(TrunklineError, match=rf"pip install '\.\[{extra}\]'"):
        SharedStores(DataSettings(**keys))


@pytest.mark.slow
def test_a_gateway_with_neither_store_imports_neither_library():
    script = """
import sys, trunkline.cli, trunkline.gateway.server as server
server.Spool(server.Settings().data)
assert not [name for name in sys.modules if name.startswith(("psycopg", "boto"))]
"""
    subprocess.run([sys.executable, "-c", script], check=True)
