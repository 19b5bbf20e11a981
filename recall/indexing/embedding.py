"""Embed text for a tenant, count the tokens used, and check that the vectors keep their size."""

from collections.abc import Iterable
from functools import lru_cache
from uuid import UUID

from recall.embedders import Embedded, Embedder, EmbedderError, EmbedderMisconfigured, PassageText, Vectors
from recall.masking import mask
from recalld_core.db import sql
from recalld_core.db.isolation import autocommit_in_tenant

_ADD_USE = """
    INSERT INTO recall_embedderuse AS use (tenant_id, embedder, dimensions, tokens) VALUES ($1, $2, $3, $4)
    ON CONFLICT (tenant_id, embedder) DO UPDATE SET tokens = use.tokens + excluded.tokens
    RETURNING dimensions
"""


def embed_query(text: str, *, tenant_id: UUID, embedder: Embedder) -> Vectors:
    result = embedder.attempt_query(mask(text))
    return _accounted(result, tenant_id=tenant_id, embedder_id=embedder.id).vectors()[0]


def embed_query_on_credit(
    text: str, *, tenant_id: UUID, embedder: Embedder, begun: Embedded | None = None
) -> tuple[Vectors, list[sql.Statement]]:
    """Embed a query, and return with its vector what the caller must run to count its tokens.

    A recall runs that with its receipt, which saves a commit. `begun` is the answer of a head start.
    """
    result = begun or embedder.attempt_query(mask(text))
    uncounted = Embedded(result.outcomes, tokens=0)
    [vector] = _accounted(uncounted, tenant_id=tenant_id, embedder_id=embedder.id).vectors()
    return vector, [(_ADD_USE, [tenant_id, embedder.id, len(vector), result.tokens])] if result.tokens else []


def embed_round(
    passages: Iterable[PassageText], *, tenant_id: UUID, embedder: Embedder, seconds: float
) -> dict[PassageText, Vectors | EmbedderError]:
    """Embed as many of the leading passages as fit in one round. A repeated text is embedded once."""
    chosen: dict[PassageText, None] = {}
    # A slice's chunks are longer than its text, because they overlap and the last version overshoots.
    room = 2 * embedder.round_chars
    for passage in passages:
        if room <= 0:
            break
        chosen[passage] = None
        room -= len(passage.text)
    result = embedder.attempt_passages(list(chosen), seconds=seconds)
    return dict(
        zip(chosen, _accounted(result, tenant_id=tenant_id, embedder_id=embedder.id).outcomes, strict=True)
    )


def _accounted(result: Embedded, *, tenant_id: UUID, embedder_id: str) -> Embedded:
    sizes = [outcome.shape[-1] for outcome in result.outcomes if not isinstance(outcome, EmbedderError)]
    if not sizes:
        return result
    if result.tokens:
        expected = _add_use(tenant_id, embedder_id, sizes[0], result.tokens)
    else:
        expected = _recorded_size(tenant_id, embedder_id, sizes[0])
    if wrong := set(sizes) - {expected}:
        error = EmbedderMisconfigured(
            f"The embedder now gives {min(wrong)} dimensions, and gave {expected} before. Put back the model "
            "that RECALLD_EMBEDDER named, or move to the new one under another id with `recalld reembed`."
        )
        return Embedded([error] * len(result.outcomes), result.tokens)
    return result


def _add_use(tenant_id: UUID, embedder_id: str, dimensions: int, tokens: int) -> int:
    with autocommit_in_tenant(tenant_id):
        [[(recorded,)]] = sql.run([(_ADD_USE, [tenant_id, embedder_id, dimensions, tokens])], writes=True)
    return int(recorded)


@lru_cache(maxsize=10_000)
def _recorded_size(tenant_id: UUID, embedder_id: str, dimensions: int) -> int:
    """Return the embedder's recorded dimensions. They never change, so they are cached."""
    return _add_use(tenant_id, embedder_id, dimensions, 0)
