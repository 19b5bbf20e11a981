"""Read chunks as they are stored, with the labels of their versions."""

import json
from collections.abc import Collection, Mapping
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple
from uuid import UUID

from recall.masking import mask, mask_json
from recall.models.sources import MASKED_KINDS
from recall.sources.turns import without_reasoning
from recalld_core.db.sql import Bindings, row_of

_LABELS = {
    "version_id": "version.id",
    **{name: f"version.{name}" for name in ("source_id", "external_id", "collection", "title", "origin")},
    **{name: f"version.{name}" for name in ("occurred_at", "role", "speaker", "metadata", "turn")},
    "version": "version.number",
    "kind": "source.kind",
    "session": "source.session_id",
    "position": "source.position",
    "noticed_in": """(
        SELECT json_build_object('source_id', id, 'external_id', external_id) FROM recall_source turn
        WHERE tenant_id = %(tenant)s AND id = source.noticed_in_id
    )""",
    "cites": "source.provenance -> 'cites'",
    "user_id": "(SELECT external_id FROM recall_enduser WHERE tenant_id = %(tenant)s AND id = scope.user_id)",
    "case_id": "(SELECT external_id FROM recall_case WHERE tenant_id = %(tenant)s AND id = scope.case_id)",
}
PACKED_VERSION = f"""json_build_array(
    {", ".join(_LABELS.values())}, CASE WHEN source.kind = ANY(ARRAY{MASKED_KINDS}) THEN version.text END
)::text"""
"""This is SQL for what `StoredVersion` takes. It needs the rows `version`, `source` and `scope`."""


class Masked(NamedTuple):
    text: str
    turn: Mapping[str, Any] | None
    metadata: Mapping[str, Any]


class StoredVersion:
    """What the chunks of one version share. It is unpacked on first use, since few are ever given."""

    def __init__(self, packed: str) -> None:
        self._packed = packed

    @cached_property
    def _unpacked(self) -> list[Any]:
        return list(json.loads(self._packed))

    @cached_property
    def labels(self) -> Mapping[str, Any]:
        """Return the fields of a `Result` that come from the version."""
        labels = dict(zip(_LABELS, self._unpacked, strict=False))
        ids = {name: labels[name] and UUID(labels[name]) for name in ("version_id", "source_id", "session")}
        return {**labels, **ids, "occurred_at": datetime.fromisoformat(labels["occurred_at"])}

    @property
    def text(self) -> str:
        """Return the whole text. It is read only for the kinds that are masked."""
        return self._unpacked[-1] or ""

    @cached_property
    def masked(self) -> Masked:
        """Hide secrets and reasoning. The whole text is masked at once, as a secret can span two chunks."""
        whole, turn = mask(self.text), self.labels["turn"]
        turn = mask_json(
            turn and without_reasoning(turn), lambda text: whole if text == self.text else mask(text)
        )
        return Masked(whole, turn, mask_json(self.labels["metadata"]))


class StoredChunk(NamedTuple):
    version: StoredVersion
    text: str
    start: int
    end: int
    page: int | None
    heading: str


def read_chunks(chunk_ids: Collection[UUID]) -> dict[UUID, StoredChunk]:
    """Return the chunks that have not been erased."""
    if not chunk_ids:
        return {}
    bind = Bindings()
    rows = bind.fetch(f"""
        SELECT chunk.id, {PACKED_VERSION},
            (SELECT text FROM recall_passage WHERE tenant_id = %(tenant)s AND id = chunk.passage_id),
            chunk.start, chunk."end", chunk.page, chunk.heading
        FROM recall_chunk chunk,
            {row_of("version", "chunk.version_id")},
            {row_of("source", "version.source_id")},
            {row_of("scope", "version.scope_id")}
        WHERE chunk.tenant_id = %(tenant)s AND chunk.id = ANY({bind.ids(chunk_ids)})
    """)
    versions = {packed: StoredVersion(packed) for _, packed, *_ in rows}
    return {chunk_id: StoredChunk(versions[packed], *rest) for chunk_id, packed, *rest in rows}
