"""Generate the source of the Python client's types from the OpenAPI description."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from clients.contract.description import Schema, body_of, name_of, operations

HEAD = '''"""The API's answers and options as types. Written by `make openapi`: do not edit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, NotRequired, TypedDict
from uuid import UUID
'''
SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
SENT_AS_STRING = {"date-time": "datetime | str", "uuid": "UUID | str"}


def source_of(description: Schema) -> str:
    return "\n\n".join([HEAD, *_components(description), *_options(description)])


def _components(description: Schema) -> Iterator[str]:
    schemas = description["components"]["schemas"]
    nested = json.dumps(schemas)
    for name, schema in schemas.items():
        sent = name.endswith("Request")
        # Pages need no type, because iterators hide them. Nor do request bodies, which become parameters.
        if not name.startswith("Paginated") and (not sent or f'/{name}"' in nested):
            required = schema.get("required", ())
            fields = {
                field: (
                    _type(each, sent=sent) if field in required else f"NotRequired[{_type(each, sent=sent)}]",
                    each,
                )
                for field, each in schema.get("properties", {}).items()
            }
            yield _class(f"{name}(TypedDict)", fields)


def _options(description: Schema) -> Iterator[str]:
    for method, _, operation in operations(description):
        body = body_of(operation, description)
        optional = {
            name: schema
            for name, schema in body.get("properties", {}).items()
            if name not in body.get("required", ())
        } | {
            parameter["name"]: {**parameter["schema"], "description": parameter.get("description")}
            for parameter in operation.get("parameters", ())
            # An iterator reads JSON, so only `download_csv` needs the `format` parameter.
            if parameter["in"] == "query" and not parameter.get("required") and parameter["name"] != "format"
        }
        if method == "POST":
            optional["idempotency_key"] = {"type": "string"}
        if optional:
            name = operation["operationId"].title().replace("_", "")
            fields = {field: (_type(schema, sent=True), schema) for field, schema in optional.items()}
            yield _class(f"{name}Options(TypedDict, total=False)", fields)


def _class(heading: str, fields: Mapping[str, tuple[str, Schema]]) -> str:
    lines = [f"class {heading}:"]
    for name, (annotation, schema) in fields.items():
        lines.append(f"    {name}: {annotation}")
        if note := schema.get("description"):
            lines.append(f'    """{" ".join(note.split())} """')
    return "\n".join(lines) + "\n"


def _type(schema: Schema, *, sent: bool) -> str:
    if "$ref" in schema:
        return name_of(schema)
    if choices := schema.get("oneOf") or schema.get("anyOf") or schema.get("allOf"):
        return " | ".join(_type(choice, sent=sent) for choice in choices)
    if "enum" in schema:
        values = [json.dumps(value) for value in schema["enum"] if value is not None]
        return f"Literal[{', '.join(values)}]" + (" | None" if None in schema["enum"] else "")
    kinds: Any = schema.get("type", ())
    kinds = [kinds] if isinstance(kinds, str) else kinds
    return " | ".join(_of_kind(kind, schema, sent=sent) for kind in kinds) or "Any"


def _of_kind(kind: str, schema: Schema, *, sent: bool) -> str:
    if kind == "array":
        return f"{'Sequence' if sent else 'list'}[{_type(schema.get('items', {}), sent=sent)}]"
    if kind == "object":
        values = _type(schema.get("additionalProperties") or {}, sent=sent)
        return f"{'Mapping' if sent else 'dict'}[str, {values}]"
    if kind == "string" and sent:
        return SENT_AS_STRING.get(schema.get("format", ""), "str")
    return SCALARS[kind]
