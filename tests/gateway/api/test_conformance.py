"""Holds a real gateway to its OpenAPI document, with schemathesis and with a tour of successes.

Both run in a network that leads nowhere, since generated requests dial and transfer.
The gateway's callers are the gateway itself.
"""

import contextlib
import copy
import http.client
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import pytest

from tests.gateway.api.contract import closed, event_schema, operations, validate
from tests.gateway.records.parts import RELEASE
from tests.support import namespace
from tests.support.callers import WebRtc
from tests.support.servers import ended, eventually

pytestmark = pytest.mark.slow
TOKEN = "the-api-token"
OLD_CALLS = sorted(file.stem for file in RELEASE.glob("data/calls/*/*.wav"))
CONFIG = """
[audiosocket]
listen = "127.0.0.1:0"
[trunks.pbx]
host = "127.0.0.2"
[agents.desk]
greeting = "Hello."
silence_s = 0
record = true
variables = { customer = "" }
"""


class Api:
    """Each answer that it gets must be one that the document describes."""

    def __init__(self, gateway):
        self.gateway = gateway
        self.document = closed(json.loads(self._send("GET", "/openapi.json")[1]))
        self.operations = operations(self.document)

    def __call__(self, name, status, body=None, query=(), headers=(), **parts):
        method, path, operation = self.operations[name]
        headers = {"Authorization": f"Bearer {TOKEN}", **dict(headers)}
        if isinstance(body, dict):
            body, headers["Content-Type"] = json.dumps(body), "application/json"
        path = f"{path.format(**parts)}?{urlencode(query)}"
        response, content = self._send(method, path, body, headers)
        assert response.status == status, content
        described = operation["responses"][str(status)]
        for header, about in described.get("headers", {}).items():
            assert header in response.headers or not about["required"]
        if status == 204:
            return None
        schema = described["content"][kind := response.headers.get_content_type()]["schema"]
        if kind == "application/json":
            validate(self.document, schema, content := json.loads(content))
        return content

    def dial(self):
        """The id of a call that has been answered."""
        order = {"to": self.gateway.uri("loadtest"), "agent": "desk", "wait": True}
        return self("place_call", 201, order | {"variables": {"customer": 7}})["id"]

    def answering_end(self):
        """The id of a new call's inbound end, once that has been greeted."""
        sip_id = self("get_call", 200, call_id=self.dial())["sip_call_id"]

        def greeted():
            calls = self("list_calls", 200, query={"direction": "inbound"})["calls"]
            return [call["id"] for call in calls if call["sip_call_id"] == sip_id and call["turns"]]

        return eventually(greeted, 60)[0]

    def _send(self, *request):
        with self.opened(*request) as response:
            return response, response.read()

    @contextlib.contextmanager
    def opened(self, method, path, body=None, headers=()):
        port = urlsplit(self.gateway.http).port
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as link:
            link.sock = self.gateway.network.connect(port)
            link.request(method, path, body, dict(headers))
            yield link.getresponse()


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    folder = tmp_path_factory.mktemp("conformance")
    shutil.copytree(RELEASE / "data", folder / "data")
    with namespace.gateway(folder, CONFIG, token=TOKEN) as gateway:
        yield Api(gateway)
        for call in gateway.request("GET", "/v1/calls?state=live&limit=500")["calls"]:
            gateway.request("DELETE", f"/v1/calls/{call['id']}")


@pytest.fixture(scope="module")
def transferred(api):
    call_id = api.answering_end()
    call = api("transfer_call", 200, {"to": api.gateway.uri("loadtest")}, call_id=call_id)
    assert [attempt["outcome"] for attempt in call["transfers"]] == ["answered"]
    assert ended(api("hang_up_call", 200, call_id=call_id))
    return call_id


def schemathesis(api, document, folder, *options):
    (file := folder / "openapi.json").write_text(json.dumps(document))
    command = [*api.gateway.network.enter, sys.executable, "-m", "schemathesis.cli"]
    command += ["--config-file", Path(__file__).with_name("schemathesis.toml"), "run", file]
    command += ["--url", api.gateway.http, "--header", f"Authorization: Bearer {TOKEN}", *options]
    env = os.environ | {"NO_PROXY": "*", "NO_COLOR": "1"}
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


def with_calls(document, ids, **others):
    """A copy whose routes get the ids of real calls: `ids`, or those under the operation's id."""
    document = copy.deepcopy(document)
    for name, (_, _, operation) in operations(document).items():
        for parameter in operation.get("parameters", ()):
            if parameter["name"] == "call_id" and "pattern" not in parameter["schema"]:
                parameter["schema"]["enum"] = others.get(name, ids)
    return document


async def offer():
    made = await (caller := WebRtc(None)).offer()
    await caller.hang_up()
    return {"type": "offer", "sdp": made["sdp"]}


def test_schemathesis_finds_nothing(api, transferred, tmp_path):
    finished, live = api.dial(), api.answering_end()
    api("hang_up_call", 200, call_id=finished)
    past = [*OLD_CALLS, transferred, "unknown"]
    # Speech and transfers in a live call would take their real time.
    slow = {"say": past, "transfer_call": past}
    own = {"get_recording": [*past, live], "erase_call": [finished, live], "hang_up_call": past}
    document = with_calls(api.document, [live, *past], **slow, **own)
    done = schemathesis(api, document, tmp_path, *os.environ.get("SCHEMATHESIS_ARGS", "").split())
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"Tested: {len(api.operations) - 1}\n" in done.stdout, done.stdout  # but the stream
    api("hang_up_call", 200, call_id=live)


def test_schemathesis_notices_a_document_that_lies(api, tmp_path):
    document = with_calls(api.document, OLD_CALLS, erase_call=["unknown"])
    turn = document["components"]["schemas"]["Turn"]
    del turn["properties"]["role"]
    turn["required"].remove("role")  # or schemathesis puts it back
    del document["paths"]["/v1/calls/{call_id}/erase"]["post"]["responses"]["404"]
    only = ["--include-operation-id-regex", "^(get|erase)_call$", "--phases", "coverage"]
    done = schemathesis(api, document, tmp_path, *only)
    assert done.returncode == 1, done.stdout + done.stderr
    assert "'role' was unexpected" in done.stdout, done.stdout
    assert "Undocumented status code" in done.stdout, done.stdout


def test_a_calls_streamed_events_fit_the_webhooks(api):
    with api.opened("GET", "/v1/events", None, {"Authorization": f"Bearer {TOKEN}"}) as stream:
        described = api.operations["stream_events"][2]["responses"][str(stream.status)]
        assert stream.headers.get_content_type() in described["content"]
        api("hang_up_call", 200, call_id=(call_id := api.answering_end()))
        kinds = []
        while "call.ended" not in kinds:
            if (line := next(stream)).startswith(b"data: "):
                event = json.loads(line.removeprefix(b"data: "))
                validate(api.document, event_schema(api.document, event["type"]), event)
                kinds += [event["type"]] * (event["data"]["call"]["id"] == call_id)
    assert kinds[:2] == ["call.started", "call.turn"]


async def test_stepping_in_answers_as_described(api):
    sdp, call = await offer(), {"call_id": api.answering_end()}
    api("say", 200, {"text": "Yes."}, **call)
    listener = call | {"listener_id": api("add_listener", 201, sdp, **call)["id"]}
    api("take_over", 409, **listener)  # as it has not connected
    api("hand_back", 204, **listener)
    assert api("hang_up_call", 200, **call)["steps_in"]
    api("erase_call", 200, **call)


async def test_a_browsers_call_answers_as_described(api):
    visitor = {"Authorization": f"Bearer {api('create_call_token', 201, {'ttl_s': 600})['token']}"}
    key, sdp = {"key": "k" * 16}, await offer()
    api("get_webrtc_config", 200, headers=visitor)
    api("send_offer", 403, sdp | {"agent": "desk"}, headers=visitor)
    api("send_offer", 200, sdp | key, headers=visitor)
    api("hang_up_offer", 204, key, headers=visitor)
    api("hang_up_offer", 204, early := {"key": "e" * 16})
    api("send_offer", 410, sdp | early)


@pytest.mark.parametrize(
    ("wanted", "status"),
    [("bytes=0-3", 206), ("bytes=0-3,20-23", 206), ("bytes=x", 400), ("bytes=99999999-", 416)],
)
def test_a_range_of_a_recording_is_answered_as_described(api, wanted, status):
    api("get_recording", status, headers={"Range": wanted}, call_id=OLD_CALLS[0])


def test_records_and_figures_are_as_described(api, transferred):
    listed = {call["id"] for call in api("list_calls", 200, query={"limit": 500})["calls"]}
    assert listed >= {*OLD_CALLS, transferred}
    assert api("get_overview", 200)["total"]["transferred"]
    assert transferred.encode() in api("list_calls", 200, query={"format": "csv"})
    key = api("create_recording_key", 200, call_id=OLD_CALLS[0])["key"]
    api("get_recording", 200, None, {"key": key}, {"Authorization": ""}, call_id=OLD_CALLS[0])


@pytest.mark.parametrize("wrong", [{"ring_s": True}, {"ring_s": "5"}, {"wait": 0}, {"wait": "no"}])
def test_a_value_of_the_wrong_type_dials_nobody(api, wrong):
    api("place_call", 422, {"to": api.gateway.uri("loadtest")} | wrong)
