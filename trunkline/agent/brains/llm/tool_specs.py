"""An agent's tools, under names and schemas that every server takes."""

import re
import zlib
from collections.abc import Mapping

from trunkline.agent.brains.llm.completion import Json
from trunkline.agent.tools.functions import Tool

_LONGEST = 64


def by_wire_name(tools: Mapping[str, Tool]) -> dict[str, Tool]:
    """MCP's `orders.find` becomes `orders_find`, with a checksum if that is taken or too long."""
    offered = {}
    for name, tool in tools.items():
        plain = re.sub(r"[^\w-]|^(?=[\d-]|$)", "_", name, flags=re.A)
        if len(plain) > _LONGEST or (plain != name and (plain in tools or plain in offered)):
            plain = f"{plain[: _LONGEST - 9]}_{zlib.crc32(name.encode(errors='replace')):08x}"
        offered[plain] = tool
    return offered


def specs(offered: Mapping[str, Tool]) -> list[Json]:
    return [
        {
            "type": "function",
            "function": {
                "name": name,
                "description": tool.description or tool.name,
                "parameters": _parameters(tool.schema),
            },
        }
        for name, tool in offered.items()
    ]


def _parameters(schema: Json) -> Json:
    """OpenAI wants `properties` even if there are none, and Groq then refuses `required`."""
    kept = {key: value for key, value in schema.items() if key not in ("$schema", "$id")}
    if not kept.get("required"):
        kept.pop("required", None)
    return kept | {"type": "object", "properties": kept.get("properties") or {}}
