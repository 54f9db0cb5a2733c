"""Makes the document that /openapi.json serves."""

import importlib.metadata

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi

from trunkline.gateway.api.openapi.responses import Json, referred_to, refusal
from trunkline.gateway.api.openapi.schemas import schemas_of
from trunkline.gateway.api.openapi.webhooks import WEBHOOKS

_ABOUT = (
    "The HTTP API of a Trunkline gateway. The routes for calls cover every gateway of its fleet. "
    "A later release may add fields to an answer, so ignore those that you do not know."
)
_SCHEMES = {
    "apiToken": {
        "type": "http",
        "scheme": "bearer",
        "description": "The token that `http.token_env` names. A gateway that has none serves "
        "its own user on loopback.",
    },
    "callToken": {
        "type": "http",
        "scheme": "bearer",
        "description": "From `POST /v1/webrtc/tokens`. It lets a visitor call one agent.",
    },
    "recordingKey": {
        "type": "apiKey",
        "in": "query",
        "name": "key",
        "description": "From `POST /v1/calls/{call_id}/recording/key`. It opens one recording.",
    },
}
_FASTAPIS_OWN_ERRORS = ("HTTPValidationError", "ValidationError")


def also_opened_by(scheme: str) -> Json:
    """The `openapi_extra` of a route that takes something else in place of the API's token."""
    return {"security": [{"apiToken": []}, {scheme: []}]}


def describe(app: FastAPI) -> Json:
    version = importlib.metadata.version("trunkline")
    made = get_openapi(title="Trunkline", version=version, description=_ABOUT, routes=app.routes)
    for path in made["paths"].values():
        for operation in path.values():
            _correct(operation)
    models = {
        name: schema
        for name, schema in made["components"]["schemas"].items()
        if name not in _FASTAPIS_OWN_ERRORS
    }
    schemas = dict(sorted((models | schemas_of(referred_to)).items()))
    components = {"schemas": schemas, "securitySchemes": _SCHEMES}
    return made | {"webhooks": WEBHOOKS, "components": components}


def _correct(operation: Json) -> None:
    """Replaces what FastAPI assumes of a route with what this API does."""
    responses = operation["responses"]
    if responses.get("422", {}).get("description") == "Validation Error":
        del responses["422"]  # it is assumed even for a parameter that may be any text
    if "requestBody" in operation:
        responses["400"] = refusal("The body cannot be read in its encoding.")
        responses.setdefault("422", refusal("The body is not valid."))
    operation["responses"] = dict(sorted(responses.items()))
    operation.setdefault("security", [{"apiToken": []}] if "401" in responses else [])
    for parameter in operation.get("parameters", ()):
        schema = parameter["schema"]
        if {"type": "null"} in schema.get("anyOf", ()):  # it can be left out, but not be null
            schema |= schema.pop("anyOf")[0]
