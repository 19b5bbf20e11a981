"""Which tenant tables an export holds, and under what names. docs/export.md describes each."""

from audit.models import Derivation, Erasure, ErasureKey, Relay, Review, ReviewItem
from feedback.models import Credit, Gap, GapQuery, QueryVector, Signal
from recall.models import (
    ArchivePeriod,
    Case,
    Chunk,
    Citation,
    CommonTerm,
    Confirmation,
    EmbedderUse,
    EndUser,
    Hit,
    Hold,
    Label,
    LargeScopeStats,
    Lesson,
    Passage,
    Posting,
    Receipt,
    Run,
    Scope,
    Session,
    Source,
    Upload,
    Vector,
    Version,
)
from recalld_core.db.models import TenantTable
from recalld_core.models import IdempotencyRecord, LedgerEntry, LedgerHead

EXPORTED: dict[str, type[TenantTable]] = {
    "users": EndUser,
    "cases": Case,
    "sessions": Session,
    "scopes": Scope,
    "sources": Source,
    "versions": Version,
    "uploads": Upload,
    "citations": Citation,
    "passages": Passage,
    "chunks": Chunk,
    "vectors": Vector,
    "archive_periods": ArchivePeriod,
    "holds": Hold,
    "confirmations": Confirmation,
    "receipts": Receipt,
    "hits": Hit,
    "relays": Relay,
    "derivations": Derivation,
    "signals": Signal,
    "runs": Run,
    "lessons": Lesson,
    "credits": Credit,
    "query_vectors": QueryVector,
    "gaps": Gap,
    "gap_queries": GapQuery,
    "reviews": Review,
    "review_items": ReviewItem,
    "erasures": Erasure,
    "erasure_keys": ErasureKey,
    "ledger": LedgerEntry,
    "ledger_head": LedgerHead,
}
"""Each comes after those that it refers to, which is the order of an import."""

EXPORTED_AS: dict[type[TenantTable], dict[str, str]] = {
    Lesson: {"capped_score": "standing", "query_sum": "pull", "query_centroid": "gist"}
}
"""The columns that have another name in an export than in the database."""

LEFT_OUT: dict[type[TenantTable], str] = {
    Posting: "Made again from the passages. It would be the largest table by far.",
    **dict.fromkeys((LargeScopeStats, CommonTerm, Label), "The worker makes these again for a large scope."),
    IdempotencyRecord: "It belongs to API keys, which stay behind.",
    EmbedderUse: "What this installation's account with a provider has used.",
}
