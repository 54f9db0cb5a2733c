"""How a route declares what it answers. FastAPI reads only pydantic's types, not Structs."""

from typing import Any

import msgspec

Json = dict[str, Any]
Responses = dict[int | str, Json]
REFERENCE = "#/components/schemas/{name}"
referred_to: set[type[msgspec.Struct]] = set()
"""The Structs whose schemas the document needs."""


class Problem(msgspec.Struct):
    """The body of every error. `detail` says in words what went wrong."""

    detail: str


def json_of(body: type[msgspec.Struct]) -> Json:
    referred_to.add(body)
    return {"application/json": {"schema": {"$ref": REFERENCE.format(name=body.__name__)}}}


def bytes_of(media_type: str) -> Json:
    return {media_type: {"schema": {"type": "string", "format": "binary"}}}


def text_of(media_type: str) -> Json:
    return {media_type: {"schema": {"type": "string"}}}


def header(description: str, required: bool = True) -> Json:
    return {"description": description, "required": required, "schema": {"type": "string"}}


def answer(description: str, body: type[msgspec.Struct], **more: Json) -> Json:
    return {"description": description, "content": json_of(body), **more}


def refusal(description: str) -> Json:
    return answer(description, Problem)
