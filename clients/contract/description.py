"""Look up operations and schemas in an OpenAPI description."""

from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

Schema: TypeAlias = Mapping[str, Any]


def operations(description: Schema) -> Iterator[tuple[str, str, Schema]]:
    """Yield the method, the path and the definition of each operation."""
    for path, methods in description["paths"].items():
        for method, operation in methods.items():
            yield method.upper(), path, operation


def name_of(reference: Schema) -> str:
    return str(reference["$ref"]).rpartition("/")[2]


def resolved(schema: Schema, description: Schema) -> Schema:
    """Return the schema that a reference points to, or the schema itself if it is not a reference."""
    if "$ref" not in schema:
        return schema
    target: Schema = description
    for step in schema["$ref"].split("/")[1:]:
        target = target[step]
    return target


def body_of(operation: Schema, description: Schema) -> Schema:
    """Return the schema of an operation's JSON body, which is empty if the operation takes none."""
    content = operation.get("requestBody", {}).get("content", {})
    return resolved(content.get("application/json", {}).get("schema", {}), description)
