"""Store a file's turns or facts in batches, and embed them in this process so that no worker is needed."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple
from uuid import UUID

from django.conf import settings
from django.db.models import Q
from django.utils import timezone

from recall.embedders import EmbedderError
from recall.indexing import pipeline
from recall.models import Case, EndUser, Scope, Source, Version
from recall.models.scopes import ScopeKey
from recall.models.sources import DEFAULT_COLLECTION, KINDS, versions_in_full
from recall.profile.facts import likeliest_categories
from recall.sources.drafts import OMITTED, Draft
from recall.sources.lifecycle import take_out_of_use
from recall.sources.locks import lock_visible
from recall.sources.write import Written, amend, write
from recalld_core.db.isolation import in_tenant
from recalld_core.errors import Problem
from tenants.roles import Actor

BATCH_TURNS = 200
SAME = "unchanged"


class _Step(NamedTuple):
    """What importing one draft does."""

    draft: Draft
    outcome: str
    replaces: UUID | None = None
    """The source that holds the same memory as a document instead of a fact, or the other way round."""


def preview(*, actor: Actor, drafts: Mapping[int, Draft]) -> Iterator[Counter[str]]:
    """Yield each batch's outcomes as `record` would, and store nothing."""
    for batch in _batches(drafts):
        with in_tenant(actor.tenant.id):
            steps = _steps(batch.values(), actor=actor)
        yield Counter(step.outcome for step in steps)


def record(*, actor: Actor, drafts: Mapping[int, Draft]) -> Iterator[Counter[str]]:
    """Store the drafts, and yield each batch's outcomes. If the embedder fails, a worker indexes the rest."""
    embedding = True
    for batch in _batches(drafts):
        with in_tenant(actor.tenant.id):
            to_write = [step for step in _steps(batch.values(), actor=actor) if step.outcome != SAME]
        try:
            results = _write(to_write, actor=actor, wait=embedding)
        except Problem as problem:
            raise type(problem)(
                f"Rows {min(batch)} to {max(batch)}: {problem} The rows before are stored."
            ) from None
        ids = [result.version_id for result in results]
        try:
            if embedding:
                pipeline.finish(tenant_id=actor.tenant.id, version_ids=ids)
        except EmbedderError:
            embedding = False
        with in_tenant(actor.tenant.id):
            unready = Version.objects.filter(id__in=ids).exclude(status=Version.Status.READY)
            statuses = dict(unready.values_list("id", "status"))
        yield Counter(unchanged=len(batch) - len(to_write)) + Counter(
            statuses.get(each.version_id)
            or ("added" if each.created and not step.replaces else "changed" if each.changed else SAME)
            for step, each in zip(to_write, results, strict=True)
        )


def _write(steps: Collection[_Step], *, actor: Actor, wait: bool) -> list[Written]:
    """Store the drafts. A source cannot change its kind, so it hands its external id to a new source."""
    replaced = sorted({step.replaces for step in steps if step.replaces})
    for source_id in replaced:
        amend(actor=actor, source_id=source_id, draft=Draft(external_id=None), wait=wait)
    drafts = _with_categories([step.draft for step in steps], actor=actor)
    results = write(actor=actor, drafts=drafts, wait=wait)
    # This comes last, because a withdrawn memory with no successor would count as removed for good.
    for source_id in replaced:
        with in_tenant(actor.tenant.id):
            take_out_of_use([lock_visible(actor=actor, source_id=source_id)], actor=actor, block=False)
    return results


def _with_categories(drafts: Collection[Draft], *, actor: Actor) -> list[Draft]:
    facts = [str(draft.text) for draft in drafts if draft.kind == Source.Kind.FACT]
    categories = likeliest_categories(facts, actor)
    return [
        replace(draft, category=categories[str(draft.text)]) if draft.kind == Source.Kind.FACT else draft
        for draft in drafts
    ]


def _steps(drafts: Collection[Draft], *, actor: Actor) -> list[_Step]:
    """Say what importing each draft does. One that was withdrawn, corrected or moved since stays as it is."""
    addresses = [draft.address_over(ScopeKey()) for draft in drafts]
    users = EndUser.objects.filter(external_id__in={address.user_id for address in addresses})
    cases = Case.objects.filter(external_id__in={address.case_id for address in addresses})
    scopes = Scope.objects.filter(
        Q(user_id__in=list(users.values_list("id", flat=True)))
        | Q(case_id__in=list(cases.values_list("id", flat=True)))
    )
    versions = versions_in_full().filter(
        scope_id__in=list(scopes.values_list("id", flat=True)),
        external_id__in={draft.external_id for draft in drafts},
    )
    stored = defaultdict[tuple[object, ...], list[Version]](list)
    for version in versions.order_by("source_id", "number"):
        at = version.scope.address
        stored[version.collection, version.external_id, at.user_id, at.case_id].append(version)

    def step(draft: Draft, at: ScopeKey) -> _Step:
        collection = DEFAULT_COLLECTION if draft.collection is OMITTED else draft.collection
        same_id = stored[collection, draft.external_id, at.user_id, at.case_id]
        own = [version for version in same_id if _was_in_session(version, draft.session_id)]
        if not own:
            return _Step(draft, "added")
        if draft.kind == Source.Kind.TURN:
            return _Step(draft, _outcome(draft, own, actor=actor))
        return _memory_step(draft, [each for each in own if each.source_id == own[-1].source_id], actor=actor)

    return [step(draft, at) for draft, at in zip(drafts, addresses, strict=True)]


def _memory_step(draft: Draft, own: Sequence[Version], *, actor: Actor) -> _Step:
    """Let the dates decide for a memory, whose file may be an old one and whose text may change back."""
    latest, undated = own[-1], {version.accepted_at for version in own}
    dated = max((each.occurred_at for each in own if each.occurred_at not in undated), default=None)
    if dated and draft.occurred_at is not OMITTED:
        if draft.occurred_at < dated:
            return _Step(draft, SAME)
        if (
            draft.occurred_at > dated
            and latest.actor == actor.label
            and latest.number == latest.source.latest
        ):
            own = [latest]
    outcome = _outcome(draft, own, actor=actor)
    was_imported = own[0].actor == actor.label and latest.source.kind != Source.Kind.TURN
    is_replaced = outcome != SAME and was_imported and latest.source.kind != draft.kind
    return _Step(draft, outcome, latest.source_id if is_replaced else None)


def _outcome(draft: Draft, own: Sequence[Version], *, actor: Actor) -> str:
    if any(version.source.state in Source.OUT_OF_USE for version in own):
        return SAME
    same = [version for version in own if version.text == draft.text or version.turn == draft.turn]
    if not same:
        return "changed"
    last = same[-1]
    if last.number != last.source.latest or last.actor != actor.label:
        return SAME
    is_whole = last.status == Version.Status.READY and not _differs(draft, last)
    return SAME if is_whole else "changed"


def _differs(draft: Draft, version: Version) -> bool:
    earlier = version.content
    return draft.over(earlier, rules=KINDS[draft.kind], now=timezone.now()) != earlier


def _was_in_session(version: Version, session_id: str | None) -> bool:
    session = version.source.session
    return session_id is None or (session is not None and session.external_id == session_id)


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
