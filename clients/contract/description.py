"""Finding one's way in an OpenAPI description."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

Schema: TypeAlias = Mapping[str, Any]


def operations(description: Schema) -> Iterator[tuple[str, str, Schema]]:
    """Each one's method, path and definition."""
    for path, methods in description["paths"].items():
        for method, operation in methods.items():
            yield method.upper(), path, operation


def name_of(reference: Schema) -> str:
    return str(reference["$ref"]).rpartition("/")[2]


def resolved(schema: Schema, description: Schema) -> Schema:
    """What a reference stands for. Anything else is itself."""
    if "$ref" not in schema:
        return schema
    target: Schema = description
    for step in schema["$ref"].split("/")[1:]:
        target = target[step]
    return target


def body_of(operation: Schema, description: Schema) -> Schema:
    """The schema of the JSON that an operation takes, which is empty if it takes none."""
    content = operation.get("requestBody", {}).get("content", {})
    return resolved(content.get("application/json", {}).get("schema", {}), description)
