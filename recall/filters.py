"""Parse a metadata filter into a tree. `recall.retrieval.conditions` turns the tree into SQL."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

ORDERINGS = ("gt", "gte", "lt", "lte")
OPERATORS = ("eq", "ne", *ORDERINGS, "in", "nin", "contains", "exists")
JOINERS = ("AND", "OR", "NOT")


class BadFilter(ValueError):
    pass


@dataclass(frozen=True)
class Condition:
    key: str
    operator: str
    value: Any


@dataclass(frozen=True)
class Group:
    joiner: str
    """A NOT group is true when none of the filters in it is true."""
    members: tuple["Filter", ...]


Filter = Condition | Group


def parse(given: Any, *, max_conditions: int) -> Filter:
    conditions = 0

    def group(spec: Any) -> Group:
        if not isinstance(spec, dict) or not spec:
            raise BadFilter("A filter is an object with at least one key.")
        return Group("AND", tuple(member for key, value in spec.items() for member in members(key, value)))

    def members(key: str, value: Any) -> Iterator[Filter]:
        nonlocal conditions
        if key in JOINERS:
            listed = [value] if key == "NOT" and isinstance(value, dict) else value
            if not isinstance(listed, list) or not listed:
                raise BadFilter(f"{key} takes a list of at least one filter.")
            yield Group(key, tuple(map(group, listed)))
            return
        tests = value if isinstance(value, dict) else {"eq": value}
        if not tests:
            raise BadFilter(f"{key!r} has no operator.")
        for operator, operand in tests.items():
            if (conditions := conditions + 1) > max_conditions:
                raise BadFilter(f"A filter can have at most {max_conditions} conditions.")
            yield _condition(key, operator, operand)

    return group(given)


def _condition(key: str, operator: str, operand: Any) -> Condition:
    if operator not in OPERATORS:
        raise BadFilter(f"{operator!r}, on {key!r}, is not an operator. Use one of {', '.join(OPERATORS)}.")
    if operator in ORDERINGS and type(operand) not in (int, float, str):
        raise BadFilter(f"{operator}, on {key!r}, takes a number or a string.")
    if operator in ("in", "nin") and not isinstance(operand, list):
        raise BadFilter(f"{operator}, on {key!r}, takes a list.")
    if operator == "exists" and not isinstance(operand, bool):
        raise BadFilter(f"exists, on {key!r}, takes true or false.")
    return Condition(key, operator, operand)
