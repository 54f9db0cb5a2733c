"""What several routes need."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from fastapi import HTTPException, Response
from pydantic import AfterValidator, BeforeValidator, WithJsonSchema

from trunkline.agent.directory import AgentDirectory
from trunkline.agent.persona import Persona
from trunkline.common.call_variables import as_texts
from trunkline.common.sip_headers import checked
from trunkline.settings.formats.files import nearest

_HEADERS = {
    "type": "object",
    "description": "SIP headers: User-to-User, Diversion, and those that begin with X-.",
    "additionalProperties": {"type": "string"},
}
_VARIABLES = {
    "type": "object",
    "description": "Values for variables that an agent declares. A null is left out.",
    "additionalProperties": {"type": ["string", "number", "boolean", "null"]},
}


def _number(value: object) -> object:
    if isinstance(value, bool | str):
        raise ValueError("give a number, without quotes")
    return value


Headers = Annotated[dict[str, str], AfterValidator(checked), WithJsonSchema(_HEADERS)]
VariableValues = Annotated[dict[str, Any], AfterValidator(as_texts), WithJsonSchema(_VARIABLES)]
ONLY_A_NUMBER = BeforeValidator(_number)
"""Left to itself pydantic takes `true` for 1, and its strict mode refuses 60.0 for an int."""


def as_json(body: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(body), status, headers, "application/json")


def persona_named(directory: AgentDirectory, name: str | None) -> Persona:
    """The agent of that name, or the first if there is no name."""
    personas = directory.personas
    if not (persona := personas.get(name or next(iter(personas)))):
        raise HTTPException(422, f"There is no such agent. There are: {', '.join(personas)}.")
    return persona


def check_declared(directory: AgentDirectory, variables: Mapping[str, str]) -> None:
    """Refuses a name that no agent has, since a misspelt one would leave its default to be said."""
    if unknown := variables.keys() - directory.declared:
        name, known = min(unknown), sorted(directory.declared)
        near = nearest(name, known)
        hint = f"Did you mean {near!r}?" if near else "Give it a default in the agent's variables."
        raise HTTPException(422, f"No agent declares the variable {name!r}. {hint}")
