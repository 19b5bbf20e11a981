"""Whatever a filter keeps, as Postgres judges it, has a label in each of the filter's covers."""

import json
from datetime import UTC, datetime

from hypothesis import given
from hypothesis import strategies as st

from recall import filters
from recall.indexing.ann.filter_keys import KEPT_CHARS, MAX_METADATA_LABELS, covers, labels_of
from recall.request import RecallRequest
from recall.retrieval.conditions import filter_sql
from recalld_core.db.isolation import in_tenant
from recalld_core.db.models import new_id
from recalld_core.db.sql import Bindings

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
LONG = "x" * KEPT_CHARS
ORDERED = [-(10**400), -2.5, -0.0, 0, 1, 1.0, 2**53, 2**53 + 1, "", "a", "é", LONG, f"{LONG}a", f"{LONG}é"]
VALUES = [*ORDERED, True, False, None, [], [1, "a"], [[1]], [f"{LONG}a"]]
CROWDED = {f"key{number}": number for number in range(MAX_METADATA_LABELS)}
STORED = [
    {},
    *({"a": value} for value in VALUES),
    *({"a": {"b": value}} for value in VALUES),
    *({"a.b": value, "a": 1} for value in VALUES),
    {**CROWDED, "a": 1},
]

tests = st.one_of(
    st.dictionaries(
        st.sampled_from(["eq", "ne", "contains"]), st.sampled_from(VALUES), min_size=1, max_size=1
    ),
    st.dictionaries(st.sampled_from(filters.ORDERINGS), st.sampled_from(ORDERED), min_size=1, max_size=2),
    st.fixed_dictionaries({"in": st.lists(st.sampled_from(VALUES), max_size=3)}),
    st.fixed_dictionaries({"exists": st.booleans()}),
)
specs = st.recursive(
    st.dictionaries(st.sampled_from(["a", "a.b", "a.0"]), tests, min_size=1, max_size=1),
    lambda inner: st.builds(
        lambda joiner, members: {joiner: members},
        st.sampled_from(filters.JOINERS),
        st.lists(inner, min_size=1, max_size=2),
    ),
    max_leaves=3,
)


def is_covered(metadata=None, *, kind="document", collection="default", **asked):
    tree = filters.parse(asked["filters"], max_conditions=64) if "filters" in asked else None
    labels = labels_of(kind=kind, collection=collection, occurred_at=NOON, metadata=metadata or {})
    return all(
        any(span.first <= label <= span.last for span in cover for label in labels)
        for cover in covers(RecallRequest(query="?", **asked), tree)
    )


@given(spec=specs)
def test_no_cover_leaves_out_what_its_filter_keeps(database, spec):
    with in_tenant(new_id()):
        bind = Bindings()
        kept = filter_sql(filters.parse(spec, max_conditions=64), column="metadata", bind=bind)
        stored = (
            f"jsonb_array_elements({bind(json.dumps(STORED))}::jsonb) WITH ORDINALITY stored (metadata, n)"
        )
        rows = bind.fetch(f"SELECT n - 1 FROM {stored} WHERE {kept}")

    assert [STORED[n] for (n,) in rows if not is_covered(STORED[n], filters=spec)] == []


def test_a_cover_leaves_out_what_plainly_does_not_match():
    assert not is_covered({"a": 1}, filters={"a": 2})
    assert not is_covered({"a": 1}, filters={"b": 1})
    assert not is_covered({"a": f"{LONG}a"}, filters={"a": f"{LONG}b"})
    assert not is_covered({"a": -3}, filters={"a": {"gte": -2, "lt": 5}})
    assert not is_covered({"a": ["x"]}, filters={"a": {"contains": "y"}})
    assert not is_covered(collections=("other",))


def test_times_are_covered_for_both_kinds():
    before, after = NOON.replace(hour=11), NOON.replace(hour=13)

    for kind in ("document", "turn"):
        assert is_covered(kind=kind, since=NOON, until=after)
        assert not is_covered(kind=kind, since=after)
        assert not is_covered(kind=kind, until=before)
