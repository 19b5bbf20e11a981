"""What the ledger vouches for, field by field. docs/ledger.md states the same for auditors."""

from collections.abc import Iterable

from recall.models import Chunk, Hit, Receipt, Version
from recalld_core.digests import digest

RECEIPT_FIELDS = (
    *("id", "salt", "at", "actor", "purpose", "exchange_id", "query", "request", "learn"),
    *("embedder", "run_id", "policy", "empty_reason", "degraded", "renderer"),
)
HIT_FIELDS = ("rank", "chunk_id", "version_id", "source_id", "similarity", "score", "parts", "basis")


def version_digest(version: Version) -> str:
    own = _pick(version, ("id", "salt", "source_id", "number", "actor", "accepted_at"))
    placing = _pick(version.source, ("kind", "session_id", "position"))
    return digest({**version.content.digest_fields(), **own, **placing})


def chunks_digest(version: Version, chunks: Iterable[Chunk]) -> str:
    in_order = sorted(chunks, key=lambda chunk: (chunk.start, chunk.end))
    covered = [_pick(chunk, ("id", "passage_id", "start", "end", "page", "heading")) for chunk in in_order]
    return digest({"salt": version.salt, "chunks": covered})


def receipt_digest(receipt: Receipt, hits: Iterable[Hit]) -> str:
    parties = {"user_id": receipt.user, "case_id": receipt.case, "session_id": receipt.session}
    return digest(
        {
            **_pick(receipt, RECEIPT_FIELDS),
            **{name: party.external_id if party else None for name, party in parties.items()},
            "hits": [_pick(hit, HIT_FIELDS) for hit in sorted(hits, key=lambda hit: hit.rank)],
        }
    )


def _pick(row: object, names: Iterable[str]) -> dict[str, object]:
    return {name: getattr(row, name) for name in names}
