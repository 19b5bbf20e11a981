"""Index the texts that were proven, and store them together with the record that their turns were read."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

from django.db.models import Min

from distil import prompt
from distil.batches import Batch
from distil.excerpt import Earlier, Inputs, Proven
from distil.models import Reading
from recall.embedders import Embedder, get_embedder
from recall.indexing import facts, pipeline
from recall.indexing.chunks import PendingVersion
from recall.indexing.publish import publish
from recall.indexing.serving import lock_sources
from recall.models import Input, Replacement, Source, Version
from recall.models.sources import SUMMARY, latest_versions
from recall.noticing.classifier import evident_category
from recall.profile.facts import likeliest_category
from recalld_core.db.isolation import in_tenant
from recalld_core.db.models import new_id
from recalld_core.db.sql import insert_all
from tenants.models import Tenant
from tenants.roles import Actor

_SUBJECT = re.compile(r"\b(?:the )?user(?:'s)?\b", re.IGNORECASE)
_FIRST_PERSON = (("'s", "My"), (" is", "I am"), (" has", "I have"), (" does", "I do"), (r" (\w+)s", r"I \1"))


class Overtaken(Exception):
    """A turn changed while the model read it, or another worker has stored the batch."""


@dataclass(frozen=True, kw_only=True)
class _Text:
    pending: PendingVersion
    inputs: Inputs
    replaces: Sequence[UUID]


def store(proven: Sequence[Proven], batch: Batch, *, tenant: Tenant, failed: bool = False) -> None:
    """Store all or nothing. Call it outside any transaction, and run it again after an `EmbedderError`."""
    texts = _indexed(proven, batch, tenant=tenant) if proven else []
    read = {turn.source_id: turn.id for turn in (*batch.unread, *batch.shown)}
    versions = {*read.items(), *(item for each in texts for item in each.inputs.items())}
    replaced = {source_id for each in texts for source_id in each.replaces}
    with in_tenant(tenant.id):
        # Whoever changes one of these turns from now on waits, and then finds what was made from it.
        present = set(lock_sources({turn_id for turn_id, _ in versions} | replaced))
        in_use = (
            latest_versions()
            .filter(source_id__in=present, scope=batch.scope)
            .exclude(source__state__in=Source.OUT_OF_USE)
        )
        if not versions <= set(in_use.values_list("source_id", "id")):
            raise Overtaken
        batch_id = new_id()
        readings = [Reading(version=turn, batch=batch_id, failed=failed) for turn in batch.unread]
        if len(insert_all(readings, ignore_conflicts=True)) < len(readings):
            raise Overtaken
        if texts:
            _insert(texts, present=present, tenant=tenant)


def _insert(texts: Sequence[_Text], *, present: set[UUID], tenant: Tenant) -> None:
    inputs, replacements = [], []
    for each in texts:
        version = each.pending.version
        read = Version.objects.filter(id__in=each.inputs.values())
        version.expires_at = read.aggregate(first=Min("expires_at"))["first"]
        inputs += [
            Input(derived=version.source, turn_id=turn, version_id=it) for turn, it in each.inputs.items()
        ]
        replacements += [
            Replacement(older_id=it, newer=version.source) for it in present & set(each.replaces)
        ]
    facts.accept([each.pending.version for each in texts])
    insert_all(inputs)
    insert_all(replacements)
    publish([each.pending for each in texts], tenant=tenant)


def _indexed(proven: Sequence[Proven], batch: Batch, *, tenant: Tenant) -> list[_Text]:
    embedder, turns = get_embedder(tenant.embedder), {turn.source_id: turn for turn in batch.shown}
    texts = []
    for each in proven:
        turn = turns[each.cites[-1]]
        older = [it for it in each.replaces if it.occurred_at <= turn.occurred_at]
        inputs = {
            turn_id: it for lender in (*each.replaces, *each.borrows) for turn_id, it in lender.inputs.items()
        }
        replaces = _on_its_subject(each.text, older, tenant=tenant, embedder=embedder)
        texts.append(
            _Text(
                pending=PendingVersion(
                    version=_version(each, turn, tenant), masked=True, earlier_texts=(), pieces=()
                ),
                inputs=inputs | {turn_id: shown.id for turn_id, shown in turns.items()},
                replaces=[source_id for it in replaces for source_id in it.source_ids],
            )
        )
    pending = [each.pending for each in texts]
    pipeline.index_unstored(pending, {}, tenant=tenant, embedder=embedder, seconds=Embedder.BULK_SECONDS)
    if error := next((each.error for each in pending if each.error), None):
        raise error
    return texts


def _on_its_subject(
    text: str, older: Sequence[Earlier], *, tenant: Tenant, embedder: Embedder
) -> list[Earlier]:
    """Return the older texts that are near enough in meaning for this one to replace them."""
    if not older:
        return []
    bare = {each: _SUBJECT.sub("", each) for each in (text, *(it.text for it in older))}
    found = facts.embed_texts(
        bare.values(), tenant_id=tenant.id, embedder=embedder, seconds=Embedder.BULK_SECONDS
    )
    vectors = {each: found[words][0] for each, words in bare.items() if words in found}
    comparable = [each for each in older if {text, each.text} <= vectors.keys()]
    return [each for each in comparable if vectors[text] @ vectors[each.text] >= embedder.model.floor]


def _version(proven: Proven, turn: Version, tenant: Tenant) -> Version:
    version = facts.new_fact(turn, proven.text, _category(proven, turn, tenant), tenant)
    source, model = version.source, tenant.policy.chat_model
    if not proven.is_fact:
        source.kind, source.noticed_in_id, version.role = Source.Kind.SUMMARY, None, SUMMARY
    source.provenance = {
        "model": model,
        "prompt_version": prompt.VERSION,
        "quote": proven.quote,
        "cites": list(map(str, proven.cites)),
    }
    version.origin = f"{model}, prompt {prompt.VERSION}"  # The ledger covers the origin.
    return version


def _category(proven: Proven, turn: Version, tenant: Tenant) -> str:
    """Choose a fact's category. A model's words are never given to another model as an instruction.

    A fact about safety goes to every recall, so only its wording can make it one. A guess makes it private.
    """
    if not proven.is_fact:
        return ""
    actor, categories = Actor.system(tenant), Source.Category
    text = _in_first_person(proven.text)
    if evident_category(text) == categories.SAFETY and not turn.speaker:
        return categories.SAFETY
    found = [likeliest_category(each, actor) for each in (text, proven.quote or "")]
    if proven.private or categories.PRIVATE in found or found[0] == categories.SAFETY:
        return categories.PRIVATE
    liking = found[0] in (categories.INSTRUCTION, categories.PREFERENCE)
    return categories.PREFERENCE if liking else categories.PERSONAL


def _in_first_person(text: str) -> str:
    """Word a fact as its user would, because the categories were fitted on such sentences."""
    for ending, opening in _FIRST_PERSON:
        text = re.sub(rf"^(?:The user|User){ending}\b", opening, text)
    return text
