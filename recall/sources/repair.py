"""The job that holds older turns to the present rules, and gives a new version to each that breaks one.

It restricts an answer that drew on restricted text, takes reasoning out of what is recalled, reads a message
whose role was not understood, and takes a former owner's ids off a turn that was moved. An upgrade and an
import queue it.
"""

from collections.abc import Sequence
from dataclasses import replace
from uuid import UUID

from django.db.models import QuerySet
from django.utils import timezone

from recall.models import Source, Version
from recall.models.sources import USER
from recall.sources import reasoning, turns
from recall.sources.accept import accept
from recall.sources.drafts import Draft
from recall.sources.inheritance import inherited_audiences, read_recalls
from recall.sources.locks import lock_with_content
from recall.sources.revise import LockedSource
from recalld_core import jobs
from recalld_core.db.isolation import in_tenant
from recalld_core.models import Job
from tenants.roles import Actor

TURNS_A_SLICE = 200


def queue_turn_repair(*, actor: Actor) -> None:
    if _older_turns().exists():
        jobs.enqueue(actor=actor, kind="mend_turns", priority=Job.Priority.BULK)


def run_slice(job: Job) -> jobs.Again | None:
    actor = Actor.system(job.tenant)
    with in_tenant(job.tenant_id):
        remaining = _older_turns().filter(id__gt=job.params.get("after", UUID(int=0))).order_by("id")
        source_ids = list(remaining.values_list("id", flat=True)[:TURNS_A_SLICE])
    if not source_ids:
        return None

    with in_tenant(job.tenant_id):
        now, locked_sources = timezone.now(), list(lock_with_content(source_ids).values())
        _note_moves(locked_sources)
        # A turn that is out of use is repaired when it is restored.
        drafts = [
            (each, repairs_for(each)) for each in locked_sources if each.source.state not in Source.OUT_OF_USE
        ]
        revisions = [each.revise(draft, actor=actor, now=now) for each, draft in drafts if draft != Draft()]
        accept(revisions, actor=actor, now=now, wait=False)
    # After a turn is restricted the same turns are read again, since one answer may have drawn on another.
    if not any(revision.moved for revision in revisions):
        job.params["after"] = str(source_ids[-1])
    return jobs.Again()


def repairs_for(locked: LockedSource) -> Draft:
    """Return the changes that a source needs, which are usually none."""
    draft, content = Draft(), locked.content
    if locked.source.namespace or content is None or content.turn is None:
        return draft
    has_reasoning = reasoning.removed_from_text(content.text) != content.text
    if has_reasoning or content.role in ("", *turns.OTHER_ROLE_NAMES):
        read = turns.draft_of_turn(content.turn)
        if read.role and (read.role, read.text) != (content.role, content.text):
            draft = replace(read, expires_at=content.expires_at)
    named = content.turn.get("user_id")
    if locked.source.in_former_session or (named is not None and str(named) != content.address.user_id):
        draft = replace(draft, turn=turns.without_place(content.turn))
    if turns.role_of(content.turn) != USER:
        recalls = read_recalls(turns.cited_recalls(content.turn))
        draft = replace(draft, inherited=inherited_audiences(recalls.values(), answer=content.address))
    return draft


def _older_turns() -> QuerySet[Source]:
    """Return the turns that an earlier release stored. They are the turns without a namespace."""
    return Source.objects.filter(kind=Source.Kind.TURN, namespace="")


def _note_moves(locked_sources: Sequence[LockedSource]) -> None:
    revised = [each.source.id for each in locked_sources if each.source.latest > 1 and each.source.session_id]
    firsts = Version.objects.filter(source_id__in=revised, number=1)
    first_users = dict(firsts.values_list("source_id", "scope__user__external_id"))
    for each in locked_sources:
        if each.content and first_users.get(each.source.id) not in (None, each.content.address.user_id):
            each.source.in_former_session = True
            each.source.save(update_fields=["in_former_session"])
