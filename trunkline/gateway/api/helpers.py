"""What several routes need."""

from collections.abc import Mapping
from typing import Annotated

import msgspec
from fastapi import HTTPException, Response
from pydantic import AfterValidator

from trunkline.agent.directory import AgentDirectory
from trunkline.agent.persona import Persona
from trunkline.common.sip_headers import checked

Headers = Annotated[dict[str, str], AfterValidator(checked)]


def as_json(body: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(body), status, headers, "application/json")


def persona_named(directory: AgentDirectory, name: str | None) -> Persona:
    """The agent of that name, or the first if there is no name."""
    personas = directory.personas
    if not (persona := personas.get(name or next(iter(personas)))):
        raise HTTPException(422, f"There is no such agent. There are: {', '.join(personas)}.")
    return persona
