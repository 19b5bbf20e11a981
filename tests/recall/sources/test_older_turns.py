"""Turns that an earlier release stored are brought under the present rules."""

import pytest
from django.utils import timezone

from recall.models import NOBODY, Source
from recall.sources.accept import accept
from recall.sources.drafts import Draft
from recall.sources.locks import lock_with_content
from recall.sources.repair import queue_turn_repair
from recall.sources.revise import LockedSource
from recall.sources.write import index_and_publish, report
from recalld_core.db.isolation import in_tenant
from tenants.roles import Actor
from tests.fixtures import run_jobs
from tests.memory_project.cli.running import recalld


@pytest.fixture
def stored(tenant):
    """Store a turn unread: without a namespace, an inherited audience or any change to its text."""
    actor = Actor.system(tenant)

    def stored(turn, source_id=None, **fields):
        with in_tenant(tenant.id):
            now = timezone.now()
            new = LockedSource(Source(kind="turn", home=NOBODY), None)
            locked = lock_with_content([source_id])[source_id] if source_id else new
            draft = Draft(
                turn=turn, text=turn["content"], role=turn.get("role", ""), indexed="role" in turn, **fields
            )
            record = accept([locked.revise(draft, actor=actor, now=now)], actor=actor, now=now, wait=True)

        index_and_publish(record, actor=actor)
        [written] = report(record, actor=actor)
        with in_tenant(tenant.id):
            Source.objects.filter(id=written.id).update(namespace="", in_former_session=False)
        return written.id

    return stored


def repair(tenant):
    with in_tenant(tenant.id):
        queue_turn_repair(actor=Actor.system(tenant))
    run_jobs(tenant)


def test_an_older_turn_is_corrected_by_its_own_session_and_by_no_other(app, stored):
    stored({"role": "user", "content": "Lyon"}, external_id="m1", user_id="ana", session_id="monday")

    app.say({"role": "user", "content": "A dog", "external_id": "m1"}, user_id="ana", session_id="tuesday")
    app.say({"role": "user", "content": "Lille", "external_id": "m1"}, user_id="ana", session_id="monday")

    assert app.everything(user_id="ana") == {"Lille", "A dog"}


def test_older_turns_are_restricted_stripped_of_reasoning_and_read(owner, stored):
    owner.add("The staff discount is 20%.", audience="staff")
    cited = [owner.recall("staff discount", case_id="c1", audiences=["staff"])["recall_id"]]
    stored({"role": "assistant", "content": "A fifth.", "recall_ids": cited}, case_id="c1")
    relayed = [owner.recall("A fifth.", case_id="c1")["recall_id"]]
    stored({"role": "assistant", "content": "One fifth.", "recall_ids": relayed}, case_id="c1")
    withdrawn = stored({"role": "assistant", "content": "20%.", "recall_ids": cited}, case_id="c1")
    stored({"role": "assistant", "content": "<think>Hm.</think>On Friday."}, case_id="c1")
    stored({"type": "human", "content": "Thank you."}, case_id="c1")
    stored({"role": "user", "content": "What is <think>?"}, case_id="c1")
    owner.ok("DELETE", f"/v1/sources/{withdrawn}")

    repair(owner.tenant)
    owner.ok("POST", f"/v1/sources/{withdrawn}/restore")

    assert owner.everything(case_id="c1") == {"On Friday.", "Thank you.", "What is <think>?"}
    assert owner.everything(case_id="c1", audiences=["staff"]) >= {"A fifth.", "20%."}
    assert [turn["version"] for turn in owner.listed("/v1/sources", case_id="c1")] == [2, 2, 2, 2, 2, 1]
    recalld("verify", "--tenant", owner.tenant.name)


def test_an_older_turn_that_was_moved_stops_naming_its_former_user(owner, stored):
    turn = {"role": "user", "content": "Hello", "user_id": "visitor"}
    source_id = stored(turn, user_id="visitor", session_id="visitor-chat")
    stored(turn, source_id, user_id="ana")
    stored(turn, source_id)
    assert owner.read(f"/v1/sources/{source_id}")["session_id"] == "visitor-chat"

    repair(owner.tenant)

    assert "visitor" not in owner.get(f"/v1/sources/{source_id}").text
