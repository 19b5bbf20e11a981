"""Storing a file's turns in batches, and embedding them here so that no worker need be running."""

from collections import Counter
from collections.abc import Iterator, Mapping

from django.conf import settings

from recall.actions import indexing
from recall.actions.writing import write
from recall.drafts import Draft
from recall.embedders import EmbedderError
from recall.models import Version
from tenants.errors import Problem
from tenants.isolation import in_tenant
from tenants.roles import Actor

BATCH_TURNS = 200


def record_turns(*, actor: Actor, drafts: Mapping[int, Draft]) -> Iterator[Counter[str]]:
    """Gives each batch's outcomes. If the embedder fails, the rest are stored for a worker to index."""
    embedding = True
    for batch in _batches(drafts):
        try:
            results = write(actor=actor, drafts=list(batch.values()), wait=embedding)
        except Problem as problem:
            raise type(problem)(
                f"Rows {min(batch)} to {max(batch)}: {problem} The rows before are stored."
            ) from None
        ids = [result.version_id for result in results]
        try:
            if embedding:
                indexing.finish(tenant_id=actor.tenant.id, version_ids=ids)
        except EmbedderError:
            embedding = False
        with in_tenant(actor.tenant.id):
            unready = Version.objects.filter(id__in=ids).exclude(status=Version.Status.READY)
            statuses = dict(unready.values_list("id", "status"))
        yield Counter(
            statuses.get(each.version_id)
            or ("added" if each.created else "changed" if each.changed else "unchanged")
            for each in results
        )


def _batches(drafts: Mapping[int, Draft]) -> Iterator[dict[int, Draft]]:
    batch: dict[int, Draft] = {}
    chars = 0
    for row, draft in drafts.items():
        chars += len(str(draft.text))
        if batch and (len(batch) == BATCH_TURNS or chars > settings.LIMITS.inline_chars):
            yield batch
            batch, chars = {}, len(str(draft.text))
        batch[row] = draft
    if batch:
        yield batch
