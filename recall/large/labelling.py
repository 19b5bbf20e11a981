"""Giving labels to what a large scope has published since last time.

`valid_from` is stamped under the ledger's lock, so it follows the order of commits: nothing can appear behind
the mark. A recall reads what lies past the mark directly, so labels that lag cost time and never a result.
"""

import json
from collections.abc import Mapping
from datetime import datetime
from uuid import UUID

from recall.large.labels import labels_of
from recall.large.owner import IN_SCOPE, ScopeKey, giving_way
from recall.large.sketches import sketch

VERSIONS_AT_ONCE = 1_000


def catch_up(scope: ScopeKey) -> None:
    while _label_some(scope):
        pass
    scope.run(f"UPDATE recall_survey SET labelled = true WHERE {IN_SCOPE} AND NOT labelled")


def _label_some(scope: ScopeKey) -> bool:
    """False when nothing is left."""
    with giving_way():
        for after, dimensions in scope.run(
            f"SELECT labelled_until, dimensions FROM recall_survey WHERE {IN_SCOPE}"
        ):
            [(until,)] = scope.run(
                f"""SELECT max(valid_from) FROM (
                        SELECT valid_from FROM recall_version
                        WHERE {IN_SCOPE} AND valid_from > %(after)s
                        ORDER BY valid_from LIMIT {VERSIONS_AT_ONCE}
                    ) next""",
                after=after,
            )
            if until:
                _label(scope, after=after, until=until, dimensions=dimensions)
                return True
    return False


def _label(scope: ScopeKey, *, after: datetime, until: datetime, dimensions: int) -> None:
    # Here and below, OFFSET 0 fixes the order of the joins: statistics lag behind a scope that grows quickly.
    versions = scope.run(
        f"""SELECT version.id, version.source_id, version.number, version.chunk_count,
               source.kind, version.collection, version.occurred_at, version.metadata::text
           FROM (
               SELECT * FROM recall_version
               WHERE {IN_SCOPE} AND valid_from > %(after)s AND valid_from <= %(until)s OFFSET 0
           ) version, LATERAL (
               SELECT kind FROM recall_source WHERE tenant_id = %(tenant)s AND id = version.source_id OFFSET 0
           ) source
           WHERE version.valid_until IS NULL""",
        after=after,
        until=until,
    )
    if revised := [source_id for _, source_id, number, *_ in versions if number > 1]:
        _remove_labels(scope, source_ids=revised)
    labels = {
        str(version_id): sorted(
            labels_of(kind=kind, collection=collection, occurred_at=at, metadata=json.loads(metadata))
        )
        for version_id, *_, kind, collection, at, metadata in versions
    }
    _add_labels(scope, labels, dimensions=dimensions)
    scope.run(
        f"""UPDATE recall_survey
            SET labelled_until = %(until)s, written = written + labelled::int * %(chunks)s
            WHERE {IN_SCOPE}""",
        until=until,
        chunks=sum(chunk_count or 0 for _, _, _, chunk_count, *_ in versions),
    )


def _remove_labels(scope: ScopeKey, *, source_ids: list[UUID]) -> None:
    passages = scope.run(
        f"SELECT id FROM recall_passage WHERE {IN_SCOPE} AND source_id = ANY(%(sources)s::uuid[])",
        sources=source_ids,
    )
    scope.run(
        "DELETE FROM recall_label WHERE tenant_id = %(tenant)s AND passage_id = ANY(%(passages)s::uuid[])",
        passages=[passage_id for (passage_id,) in passages],
    )


def _add_labels(scope: ScopeKey, by_version: Mapping[str, list[str]], *, dimensions: int) -> None:
    scope.run(
        f"""INSERT INTO recall_label (tenant_id, scope_id, passage_id, label, "window", sketch)
            SELECT %(tenant)s, %(scope)s, chunk.passage_id, label, coalesce(vector.window, 0), vector.sketch
            FROM jsonb_each(%(labels)s::jsonb) version
            CROSS JOIN LATERAL (
                SELECT DISTINCT passage_id FROM recall_chunk
                WHERE tenant_id = %(tenant)s AND version_id = version.key::uuid
            ) chunk
            LEFT JOIN LATERAL (
                SELECT "window", {sketch("embedding", dimensions=dimensions)} AS sketch
                FROM recall_vector
                WHERE tenant_id = %(tenant)s AND passage_id = chunk.passage_id AND embedder = %(embedder)s
                OFFSET 0
            ) vector ON true
            CROSS JOIN jsonb_array_elements_text(version.value) label
            ON CONFLICT DO NOTHING""",
        labels=json.dumps(by_version),
    )
