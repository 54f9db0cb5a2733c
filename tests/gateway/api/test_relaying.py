"""A call's gateway gives the same refusals through any other gateway of its fleet."""

import shutil

import httpx
import pytest

from tests.fleet.parts import AGENT, Parts, linked
from tests.gateway.records.parts import RELEASE
from tests.gateway.records.search.parts import call, stored
from tests.gateway.records.stores.parts import noise, record_audio, wav
from tests.support.servers import eventually, has_turns
from trunkline.settings.data import DataSettings

pytestmark = pytest.mark.realtime
OLD_CALL = "20261231-084036129-c9879862"


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("relaying")
    shutil.copytree(RELEASE / "data" / "calls", folder / "home" / "data" / "calls")
    with Parts(folder, AGENT) as parts:
        parts.worker()
        gateways = parts.gateway("home"), parts.gateway("other")
        for gateway in gateways:
            linked(gateway, 1)
        eventually(lambda: gateways[1].get(f"/v1/calls/{OLD_CALL}").is_success, 60)
        yield gateways


def ask_each(fleet, method, path, **request):
    options = {"timeout": 60, "trust_env": False, **request}
    return [httpx.request(method, gateway.http + path, **options) for gateway in fleet]


@pytest.mark.parametrize(
    ("wanted", "status", "kind"),
    [
        ("bytes=0-3", 206, "audio/wav"),
        ("bytes=0-3,20-23", 206, "multipart/byteranges"),
        ("bytes=x", 400, "application/json"),
        ("bytes=99999999-", 416, "application/json"),
    ],
)
def test_a_range_of_a_recording(fleet, wanted, status, kind):
    answers = ask_each(fleet, "GET", f"/v1/calls/{OLD_CALL}/recording", headers={"Range": wanted})
    for answer in answers:
        assert (answer.status_code, answer.headers["content-type"].split(";")[0]) == (status, kind)
    assert len({answer.headers.get("content-range") for answer in answers}) == 1


def test_a_forbidden_transfer(fleet):
    home, other = fleet
    home.dial(home.uri, wait=True)
    (live,) = home.get("/v1/calls", direction="inbound", state="live").json()["calls"]
    path, order = f"/v1/calls/{live['id']}", {"to": "+15550199", "warm": True}
    home.call_when(live, has_turns)
    eventually(lambda: other.get(path).is_success, 60)
    answers = ask_each(fleet, "POST", f"{path}/transfer", json=order)
    home.hang_up(live)
    assert [answer.status_code for answer in answers] == [403, 403]


def test_a_recording_with_a_part_on_each_disk_is_joined_by_either(fleet):
    moved, frames = call(0, recorded=True, gateway_moves=1, resumed_s=[1]), [noise(1), noise(1)]
    for number, gateway in enumerate(fleet):
        record_audio(DataSettings(dir=gateway.data), moved, wav(frames[number]), number)
    stored(fleet[1].data, moved)
    eventually(lambda: fleet[0].get(f"/v1/calls/{moved.id}").is_success)
    for answer in ask_each(fleet, "GET", f"/v1/calls/{moved.id}/recording"):
        assert answer.content == wav(b"".join(frames))
