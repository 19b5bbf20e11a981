"""Obey the requests to forget that users make in their turns."""

from collections.abc import Sequence
from uuid import UUID

from audit.forgetting import matching, phrases
from audit.forgetting.conversations import Person, Said, read_conversations
from audit.forgetting.forget import withdraw
from audit.forgetting.matching import Reason, Taken, Topic
from audit.models import Forgetting
from recall.models import Source, Version
from recall.models.sources import ASKING_ROLES, ASSISTANT, latest_versions, versions_in_full
from recall.sources import turns
from recall.sources.accept import WriteRecord
from recall.sources.drafts import Draft
from recalld_core.db.isolation import in_tenant
from recalld_core.db.races import take_merge_lock
from tenants.roles import Actor


def obey_requests(drafts: Sequence[Draft], record: WriteRecord, actor: Actor) -> None:
    """Carry out the requests among a write's turns, and bring the states in its record up to date.

    A turn that matches no pattern costs no statement. A write that is sent again finishes a request that was
    interrupted, and does not repeat one that was carried out.
    """
    changed, asked = False, False
    for draft, item in zip(drafts, record["items"], strict=True):
        if not isinstance(draft.turn, dict) or item["state"] in Source.OUT_OF_USE:
            continue
        if draft.role in ASKING_ROLES:
            asked = True
            if requests := phrases.requests_in(turns.as_query(draft.turn)):
                changed |= _obey(requests, UUID(item["version"]), actor=actor)
        elif draft.role == ASSISTANT and not asked and phrases.may_acknowledge(str(draft.text)):
            changed |= _take_late_reply(UUID(item["version"]), actor=actor)
    if changed:
        with in_tenant(actor.tenant.id):
            versions = Version.objects.filter(id__in=[item["version"] for item in record["items"]])
            states = {str(key): state for key, state in versions.values_list("id", "source__state")}
        for item in record["items"]:
            item["state"] = states.get(item["version"], item["state"])


def _obey(requests: Sequence[phrases.Request], version_id: UUID, *, actor: Actor) -> bool:
    topics = [Topic.embedded(request.topic, tenant=actor.tenant) for request in requests]
    with in_tenant(actor.tenant.id):
        take_merge_lock(shared=True)
        version = versions_in_full().filter(id=version_id).first()
        if version is None or Forgetting.objects.filter(request_id=version.source_id).exists():
            return False
        person = Person.of(version.scope)
        history = read_conversations(person, actor=actor)
        asking = next((said for said in history if said.id == version.source_id), None)
        if asking is None:
            return False
        earlier_turns = {said.id for said in history if said.order < asking.order}
        earlier = [
            said for said in history if (said.version.source.noticed_in_id or said.id) in earlier_turns
        ]
        taken: Taken = {}
        for topic in topics:
            found = matching.about(topic, earlier, tenant=actor.tenant)
            taken |= matching.with_consequences(found, earlier, topic=topic)
        forgotten = " ".join(said.own_words for said in taken)
        if any(request.corrects(forgotten) for request in requests):
            taken = {said: reason for said, reason in taken.items() if said not in asking.replies}
        else:
            subject = asking.vocabulary.terms(" ".join(request.topic for request in requests))
            taken |= matching.with_facts({asking: Reason.REQUEST}, subject=subject)
            taken |= _replies_on_topic(asking, requests)
        return bool(
            withdraw(person, taken, origin=Forgetting.Origin.SPOKEN, actor=actor, request_id=asking.id)
        )


def _take_late_reply(version_id: UUID, *, actor: Actor) -> bool:
    """Withdraw a reply that names a forgotten topic, where the request came in an earlier write."""
    with in_tenant(actor.tenant.id):
        take_merge_lock(shared=True)
        reply = versions_in_full().filter(id=version_id).first()
        if reply is None:
            return False
        scope, source = reply.scope, reply.source
        thread = latest_versions().filter(source__session=source.session_id, scope__case=scope.case_id)
        if not scope.case_id:
            thread = thread.filter(scope__user=scope.user_id)
        request = thread.filter(role__in=ASKING_ROLES, source_id__lt=source.id).order_by("source_id").last()
        if request is None or request.source.state != Source.State.BLOCKED:
            return False
        forgetting = Forgetting.objects.filter(request_id=request.source_id, undone_at=None).first()
        if forgetting is None:
            return False
        person, taken = Person.of(request.scope), Taken()
        for said in read_conversations(person, actor=actor):
            if said.id == request.source_id:
                taken = _replies_on_topic(said, phrases.requests_in(said.own_words))
        return bool(
            withdraw(person, taken, origin=Forgetting.Origin.SPOKEN, actor=actor, continuing=forgetting)
        )


def _replies_on_topic(asking: Said, requests: Sequence[phrases.Request]) -> Taken:
    return {
        reply: Reason.REPLY
        for reply in asking.replies
        if any(matching.mentions(reply, request.topic) for request in requests)
    }
