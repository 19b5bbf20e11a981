"""Metadata filters as SQL. Nothing is cast: a value of another JSON type simply does not match."""

import json

from recall.filters import Condition, Filter
from recalld_core.db.sql import Bindings

_COMPARISONS = {"gt": ">", "gte": ">=", "lt": "<", "lte": "<="}


def filter_sql(node: Filter, *, column: str, bind: Bindings) -> str:
    """Always true or false, never null, so that NOT means what it says."""
    if isinstance(node, Condition):
        return _condition(node, column=column, bind=bind)
    members = [filter_sql(member, column=column, bind=bind) for member in node.members]
    joined = f"({(' AND ' if node.joiner == 'AND' else ' OR ').join(members)})"
    return f"(NOT {joined})" if node.joiner == "NOT" else joined


def _condition(condition: Condition, *, column: str, bind: Bindings) -> str:
    # "a.b" is a key of that name, or else b inside a.
    stored = (
        f"COALESCE({column} -> {bind(condition.key)}::text, {column} #> {bind(condition.key.split('.'))})"
    )
    value, operator = condition.value, condition.operator
    given = f"{bind(json.dumps(value))}::jsonb"
    as_text = f"({stored} #>> '{{}}') COLLATE \"C\""
    match operator:
        case "exists":
            return f"({stored} IS {'NOT NULL' if value else 'NULL'})"
        case "eq" | "ne":
            test = f"{stored} = {given}"
        case "in" | "nin":  # a subquery is hashed, where ANY would walk the list for each row
            test = f"{stored} IN (SELECT jsonb_array_elements({given}))"
        case "contains":
            test = f"{stored} @> {bind(json.dumps([value]))}::jsonb"
            if isinstance(value, str):
                test += f" OR jsonb_typeof({stored}) = 'string' AND strpos({as_text}, {bind(value)}) > 0"
        case _ if isinstance(value, str):
            test = f"jsonb_typeof({stored}) = 'string' AND {as_text} {_COMPARISONS[operator]} {bind(value)}"
        case _:
            test = f"jsonb_typeof({stored}) = 'number' AND {stored} {_COMPARISONS[operator]} {given}"
    return f"(({test}) IS {'NOT TRUE' if operator in ('ne', 'nin') else 'TRUE'})"
