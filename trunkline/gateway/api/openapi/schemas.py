"""The JSON Schemas of Structs as they are sent. msgspec's own say how they would be read."""

from collections.abc import Collection, Iterator

import msgspec
from msgspec import inspect

from trunkline.gateway.api.openapi.responses import REFERENCE, Json


def schemas_of(bodies: Collection[type[msgspec.Struct]]) -> dict[str, Json]:
    """By name, with those of the Structs inside them."""
    _, schemas = msgspec.json.schema_components(bodies, ref_template=REFERENCE)
    for body in inspect.multi_type_info(bodies):
        for struct in _structs_in(body):
            if not struct.cls.__struct_config__.omit_defaults:
                _require_all(schemas[struct.cls.__name__])
    return schemas


def _require_all(schema: Json) -> None:
    schema["required"] = list(schema["properties"])
    for field in schema["properties"].values():
        field.pop("default", None)


def _structs_in(kind: inspect.Type) -> Iterator[inspect.StructType]:
    match kind:
        case inspect.StructType(fields=fields):
            yield kind
            for field in fields:
                yield from _structs_in(field.type)
        case inspect.UnionType(types=choices):
            for choice in choices:
                yield from _structs_in(choice)
        case (
            inspect.CollectionType(item_type=inner)
            | inspect.DictType(value_type=inner)
            | inspect.Metadata(type=inner)
        ):
            yield from _structs_in(inner)
