"""Holds what the gateway sends to its OpenAPI document."""

import copy
import inspect
from unittest import mock

import jsonschema

from trunkline.gateway.api.app import build_app
from trunkline.gateway.api.auth import Access


def app_without_parts():
    parts = [mock.MagicMock()] * (len(inspect.signature(build_app).parameters) - 1)
    return build_app(Access(None), *parts)


def operations(document):
    """The method, path and description of each, by its id."""
    return {
        operation["operationId"]: (method.upper(), path, operation)
        for path, methods in document["paths"].items()
        for method, operation in methods.items()
    }


def closed(document):
    """A copy that refuses unknown fields in answers, which the real one allows for later ones."""
    document = copy.deepcopy(document)
    for name, schema in document["components"]["schemas"].items():
        if name != "TicketRequest":
            schema.setdefault("additionalProperties", False)
    return document


def event_schema(document, kind):
    content = document["webhooks"][kind]["post"]["requestBody"]["content"]
    return content["application/json"]["schema"]


def validate(document, schema, value):
    jsonschema.Draft202012Validator(schema | {"components": document["components"]}).validate(value)
