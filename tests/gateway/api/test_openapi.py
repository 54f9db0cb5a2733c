"""The OpenAPI document itself. test_conformance.py holds a running gateway to it."""

import json
import re
from typing import get_args

import httpx
import jsonschema
import pytest

from tests.gateway.api.contract import app_without_parts, closed, event_schema, operations, validate
from tests.gateway.records.parts import RELEASE, ended_call
from trunkline.gateway.records import call_events, call_record
from trunkline.gateway.records.call_record import TransferAttempt
from trunkline.settings.sections import EventType

APP = app_without_parts()
DOCUMENT = closed(APP.openapi())
RECORD = {"$ref": "#/components/schemas/Record"}


async def ask(method, path):
    transport = httpx.ASGITransport(APP, raise_app_exceptions=False)
    async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
        return await client.request(method, path)


def test_every_schema_is_both_defined_and_used():
    used = set(re.findall(r'"#/components/schemas/(\w+)"', json.dumps(DOCUMENT)))
    assert used == set(DOCUMENT["components"]["schemas"])


def test_every_operation_has_its_own_id_a_description_and_typed_answers():
    listed = operations(DOCUMENT)
    assert len(listed) == sum(map(len, DOCUMENT["paths"].values()))
    for name, (_, _, operation) in listed.items():
        assert operation["description"] and operation["tags"], name
        for status, response in operation["responses"].items():
            schemas = [each["schema"] for each in response.get("content", {}).values()]
            assert all(schemas) and bool(schemas) == (status != "204"), (name, status)
            if status >= "400" and name not in ("get_health", "get_readiness"):
                assert schemas == [{"$ref": "#/components/schemas/Problem"}], (name, status)


def test_only_the_routes_under_v1_ask_for_a_token():
    for _, path, operation in operations(DOCUMENT).values():
        assert ({"apiToken": []} in operation["security"]) == path.startswith("/v1/")


def test_a_record_of_the_last_release_is_served_with_every_field():
    (file,) = RELEASE.glob("data/calls/*/*.json")
    validate(DOCUMENT, RECORD, json.loads(call_record.encode(call_record.decode(file.read_text()))))
    with pytest.raises(jsonschema.ValidationError, match="required"):
        validate(DOCUMENT, RECORD, json.loads(file.read_text()))


@pytest.mark.parametrize("kind", get_args(EventType))
def test_an_event_fits_its_own_webhook_and_no_other(kind):
    call = ended_call(1)
    call.transfers = [TransferAttempt("desk", "100", True, call.started_at, "answered")]
    body = json.loads(call_events.encode(call_events.CallEvent("id", kind, call.started_at, call)))
    validate(DOCUMENT, event_schema(DOCUMENT, kind), body)
    for other in DOCUMENT["webhooks"].keys() - {kind}:
        with pytest.raises(jsonschema.ValidationError):
            validate(DOCUMENT, event_schema(DOCUMENT, other), body)


async def test_the_document_is_served_and_no_page_that_would_load_from_a_cdn():
    assert (await ask("GET", "/openapi.json")).json() == APP.openapi()
    assert [(await ask("GET", path)).status_code for path in ("/docs", "/redoc")] == [404, 404]


async def test_a_wrong_method_is_told_all_that_the_path_takes():
    response = await ask("PUT", "/v1/calls")
    assert (response.status_code, response.headers["allow"]) == (405, "GET, POST")


async def test_a_fault_has_the_shape_of_every_error():
    response = await ask("GET", "/healthz")  # whose parts are missing
    assert response.status_code == 500 and list(response.json()) == ["detail"]
