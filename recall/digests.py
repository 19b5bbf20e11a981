"""Compute the digests that the ledger records. docs/ledger.md describes the same fields for auditors."""

from collections.abc import Iterable, Mapping
from typing import Any

from recall.models import Chunk, Hit, Receipt, Version
from recalld_core.digests import digest, sha256

# The fields are listed by name. Adding one here would change the digest of every stored row, and no
# existing ledger would verify.
VERSION_FIELDS = (
    *("id", "salt", "source_id", "number", "actor", "accepted_at"),
    *("collection", "external_id", "outline", "sha256", "title", "origin", "metadata"),
    *("occurred_at", "expires_at", "turn", "role", "speaker", "indexed"),
)
SCOPE_FIELDS = ("user_id", "case_id", "audience")
SOURCE_FIELDS = ("kind", "session_id", "position")
RECEIPT_FIELDS = (
    *("id", "salt", "at", "actor", "purpose", "exchange_id", "query", "request", "learn"),
    *("embedder", "run_id", "policy", "empty_reason", "degraded", "renderer"),
)
HIT_FIELDS = ("rank", "chunk_id", "version_id", "source_id", "similarity", "score", "parts", "basis")


def version_digest(version: Version) -> str:
    return digest(
        {
            **_pick(version, VERSION_FIELDS),
            **_pick(version.scope.address, SCOPE_FIELDS),
            **_pick(version.source, SOURCE_FIELDS),
            "text": sha256(version.text),
        }
    )


def chunks_digest(version: Version, chunks: Iterable[Chunk]) -> str:
    in_order = sorted(chunks, key=lambda chunk: (chunk.start, chunk.end))
    covered = [_pick(chunk, ("id", "passage_id", "start", "end", "page", "heading")) for chunk in in_order]
    return digest({"salt": version.salt, "chunks": covered})


def receipt_digest(receipt: Receipt, hits: Iterable[Hit]) -> str:
    owners = {"user_id": receipt.user, "case_id": receipt.case, "session_id": receipt.session}
    named = {name: owner.external_id if owner else None for name, owner in owners.items()}
    in_order = sorted(hits, key=lambda hit: hit.rank)
    return digest_of_receipt(
        {**_pick(receipt, RECEIPT_FIELDS), **named}, [_pick(hit, HIT_FIELDS) for hit in in_order]
    )


def digest_of_receipt(fields: Mapping[str, object], hits: list[dict[str, Any]]) -> str:
    """`fields` names the owners by the caller's ids. Each hit has exactly the `HIT_FIELDS`."""
    covered = (*RECEIPT_FIELDS, "user_id", "case_id", "session_id")
    return digest({**{name: fields[name] for name in covered}, "hits": hits})


def _pick(row: object, names: Iterable[str]) -> dict[str, object]:
    return {name: getattr(row, name) for name in names}
