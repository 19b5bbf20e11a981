"""List, add, correct and remove the facts about a user."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from uuid import UUID

from django.db.models import F, QuerySet

from recall.embedders import EmbedderError, get_embedder
from recall.indexing.facts import classifier_for, embed_texts
from recall.masking import mask
from recall.models import Source, Version
from recall.models.sources import FACT, latest_versions
from recall.noticing.classifier import evident_category
from recall.noticing.repeats import wording
from recall.sources.derived import in_force
from recall.sources.drafts import OMITTED, Draft
from recall.sources.lifecycle import withdraw
from recall.sources.queries import shown
from recall.sources.visibility import listed_scopes
from recall.sources.write import INLINE_REPLY_SECONDS, Written, amend, write
from recalld_core.db.isolation import in_tenant
from recalld_core.errors import NotFound
from recalld_core.idempotency import Idempotency
from tenants.roles import Actor, Permission


def list_facts(*, actor: Actor, user_id: str, category: str | None = None) -> QuerySet[Version]:
    """Return the user's facts that are in use, oldest first, without repeats. Call it inside `in_tenant`."""
    actor.require(Permission.READ)
    in_use = in_force(_facts().filter(scope__in=listed_scopes(actor, user_id=user_id)))
    listed: dict[str, UUID] = {}
    for key, text, turn_id in in_use.order_by("source_id").values_list("id", "text", "source__noticed_in"):
        # Among repeats the first is shown, unless a product added a later one itself.
        if wording(text) not in listed or turn_id is None:
            listed[wording(text)] = key
    facts = _facts().filter(id__in=listed.values()).order_by("source_id")
    return facts.filter(source__category=category) if category else facts


def get_fact(*, actor: Actor, fact_id: UUID) -> Version:
    actor.require(Permission.READ)
    with in_tenant(actor.tenant.id):
        fact = shown(_facts(), actor).filter(source_id=fact_id).first()
    if fact is None:
        raise NotFound("There is no such fact.")
    return fact


def add_fact(*, actor: Actor, draft: Draft, idempotency: Idempotency | None = None) -> Written:
    """Add a fact that belongs to no turn. If the draft has no category, the likeliest is chosen."""
    actor.require(Permission.WRITE)
    category = likeliest_category(str(draft.text), actor) if draft.category is OMITTED else draft.category
    draft = replace(draft, kind=Source.Kind.FACT, role=FACT, category=category)
    return write(actor=actor, drafts=[draft], idempotency=idempotency)[0]


def correct_fact(*, actor: Actor, fact_id: UUID, draft: Draft) -> Written:
    get_fact(actor=actor, fact_id=fact_id)
    return amend(actor=actor, source_id=fact_id, draft=draft)


def remove_fact(*, actor: Actor, fact_id: UUID) -> None:
    get_fact(actor=actor, fact_id=fact_id)
    withdraw(actor=actor, source_id=fact_id)


def _facts() -> QuerySet[Version]:
    facts = latest_versions().filter(role=FACT, source__kind=Source.Kind.FACT)
    return facts.annotate(turn_external_id=F("source__noticed_in__external_id"))


def likeliest_category(text: str, actor: Actor) -> str:
    return likeliest_categories([text], actor)[text]


def likeliest_categories(texts: Iterable[str], actor: Actor) -> dict[str, str]:
    """Choose each text's category. During an outage of the embedder, only the wording can decide."""
    masked, tenant = {text: mask(text) for text in texts}, actor.tenant
    chosen = {text: evident_category(text) for text in masked.values()}
    if unclear := [text for text, category in chosen.items() if not category]:
        with suppress(EmbedderError):
            embedder, seconds = get_embedder(tenant.embedder), INLINE_REPLY_SECONDS
            vectors = embed_texts(unclear, tenant_id=tenant.id, embedder=embedder, seconds=seconds)
            if vectors and (classifier := classifier_for(embedder, tenant_id=tenant.id, seconds=seconds)):
                chosen |= {text: classifier.likeliest(text, windows[0]) for text, windows in vectors.items()}
    return {text: chosen[masked[text]] or Source.Category.PERSONAL for text in masked}
