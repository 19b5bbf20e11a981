"""Check that a program which was written against a release still works.

The interface is flattened to one line for each route, field and choice, with what is promised of it:

    POST /v1/recall body.query: string, required
    POST /v1/recall 200.results[].title: null|string, always
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from clients.contract.description import Schema, operations, resolved

ANY = frozenset({"any"})


@dataclass(frozen=True)
class Promise:
    types: frozenset[str]
    presence: str
    """A request's field is `required` or `optional`. A response's field is given `always` or `sometimes`."""

    @property
    def is_sent(self) -> bool:
        return self.presence in ("required", "optional")


def promises_of(description: Schema) -> dict[str, Promise]:
    found: dict[str, Promise] = {}
    for method, path, operation in operations(description):
        for place, promise in _of_operation(operation, description):
            found[f"{method} {path} {place}"] = promise
    return found


def as_text(promises: Mapping[str, Promise]) -> str:
    lines = (
        f"{place}: {'|'.join(sorted(each.types))}, {each.presence}\n" for place, each in promises.items()
    )
    return "".join(sorted(lines))


def from_text(text: str) -> dict[str, Promise]:
    promises = {}
    for line in text.splitlines():
        place, _, promise = line.rpartition(": ")
        types, presence = promise.split(", ")
        promises[place] = Promise(frozenset(types.split("|")), presence)
    return promises


def breaks(released: Mapping[str, Promise], now: Mapping[str, Promise]) -> list[str]:
    faults = []
    for place, was in released.items():
        if (promise := now.get(place)) is None:
            faults.append(f"{place} was removed.")
        elif (was.presence, promise.presence) == ("always", "sometimes"):
            faults.append(f"{place} is no longer always given.")
        elif was.is_sent and promise.types != ANY and (lost := was.types - promise.types):
            faults.append(f"{place} no longer takes {', '.join(sorted(lost))}.")
        elif not was.is_sent and was.types != ANY and (gained := promise.types - was.types):
            faults.append(f"{place} can now be {', '.join(sorted(gained))}.")
    for place, promise in now.items():
        was_required = place in released and released[place].presence == "required"
        # Inside a new route or a new object, anything may be required.
        if promise.presence == "required" and not was_required and _holder(place) in released:
            faults.append(f"{place} is newly required.")
    return sorted(faults)


def _holder(place: str) -> str:
    route, _, field = place.rpartition(" ")
    holder = field.rpartition(".")[0]
    return f"{route} {holder if holder not in ('', 'query', 'header', 'path', 'body') else 'route'}"


def _of_operation(operation: Schema, description: Schema) -> Iterator[tuple[str, Promise]]:
    yield "route", Promise(frozenset({operation["operationId"]}), "always")
    for parameter in operation.get("parameters", ()):
        place = f"{parameter['in']}.{parameter['name']}"
        presence = "required" if parameter.get("required") else "optional"
        yield from _of_schema(place, parameter["schema"], presence, description)
    for media, content in operation.get("requestBody", {}).get("content", {}).items():
        place = "body" if media == "application/json" else media
        yield from _of_schema(place, content["schema"], "optional", description)
    for status, response in operation["responses"].items():
        if status.startswith("2"):
            for content in response.get("content", {"": {"schema": {"type": "null"}}}).values():
                yield from _of_schema(status, content["schema"], "always", description)


def _of_schema(
    place: str, schema: Schema, presence: str, description: Schema
) -> Iterator[tuple[str, Promise]]:
    schema = resolved(schema, description)
    choices = schema.get("oneOf") or schema.get("anyOf") or schema.get("allOf") or [schema]
    choices = [resolved(choice, description) for choice in choices]
    promise = Promise(frozenset().union(*map(_types, choices)), presence)
    yield place, promise
    needed, spare = ("required", "optional") if promise.is_sent else ("always", "sometimes")
    for choice in choices:
        for value in choice.get("enum", ()) if promise.is_sent else ():
            yield f"{place}={value}", Promise(ANY, spare)
        for name, field in choice.get("properties", {}).items():
            inner = needed if name in choice.get("required", ()) else spare
            yield from _of_schema(f"{place}.{name}", field, inner, description)
        if choice.get("items"):
            yield from _of_schema(f"{place}[]", choice["items"], spare, description)


def _types(schema: Schema) -> frozenset[str]:
    kinds = schema.get("type", ANY)
    return frozenset([kinds] if isinstance(kinds, str) else kinds)
