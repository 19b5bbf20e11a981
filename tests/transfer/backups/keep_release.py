"""Writes the database that later releases must migrate: `pytest tests/transfer/backups/keep_release.py`.

Run it last before a release. Once a version is released, its two files are never written again.
"""

import json
import os
from datetime import UTC, datetime, timedelta
from unittest.mock import patch
from uuid import UUID

import time_machine
from axes.models import AccessAttempt, AccessAttemptExpiration, AccessFailureLog, AccessLog
from django.contrib.admin.models import ADDITION, LogEntry
from django.contrib.auth.models import Group, Permission
from django.test import Client, override_settings
from django.utils import timezone
from django_otp.oath import totp
from django_q.models import Task
from django_q.tasks import async_task

from audit.ledger import seal
from console.models import IdentityProvider, Invitation
from console.signin import second_factor
from feedback.models import QueryVector
from harness.chat import running_chat
from recall.indexing.ann import maintenance
from recall.indexing.serving import archive
from recall.models import Passage, Receipt
from recalld_core.db.isolation import in_tenant
from tenants.members import add_member
from tenants.models import Member
from tenants.roles import Actor
from tenants.system import create_system_key
from tenants.tenants import create_tenant, delete_tenant
from tests.distil.asking import distil, distilled, fact
from tests.fixtures import Api, run_jobs
from tests.integrations.outside import add_delivery, add_feed
from tests.memory_project.cli.running import recalld, recalld_json
from tests.recall.parsers.samples import pdf
from tests.transfer import memories
from tests.transfer.backups.databases import RELEASES, VERSION, everything

LONG_AGO = datetime(2025, 6, 2, tzinfo=UTC)  # so that no clock that runs the tests is behind the data
PENDING = "The canteen serves soup on Fridays."


@time_machine.travel(LONG_AGO)
def test_keep_this_release():
    recalld("migrate")
    owner = Api(create_tenant(name="example"))
    recalld("tenant", "storage", "example", "--limit-mb", 100)
    before = memories.build(owner)
    add_a_large_scope(Api(create_tenant(name="neighbour")))
    delete_tenant(create_tenant(name="departed"))
    create_system_key(name="sign-up")
    member, password = add_member(actor=Actor.system(owner.tenant), username="admin", role="owner")
    add_rarer_rows(owner, member)
    add_distilled_rows(Api(create_tenant(name="distilled")))
    add_the_frameworks_rows(member)
    owner.post("/v1/sources", files={"file": ("menu.pdf", pdf(PENDING))}, data={"wait": "false"})
    owner.add("The lift is out of order.", wait=False)
    facts = {
        "authorization": owner.headers["Authorization"],
        "password": password,
        "checkpoint": recalld_json("verify", "--tenant", "example")["head"],
        "recalls": [
            {"request": {"query": "how long does a refund take?"}, "finds": memories.NEW},
            {"request": {"query": "how long does a refund take?", "as_of": before}, "finds": memories.OLD},
            {"request": {"query": "where do guests leave their cars?"}, "finds": memories.PARKING},
            {"request": {"query": "which nuts must I avoid?", "user_id": "bo"}, "finds": "walnuts"},
            {"request": {"query": "what is there for lunch on Friday?"}, "finds": PENDING},
            {"request": {"query": "broken elevator"}, "finds": "lift"},
        ],
    }

    empty = [table for table, (rows, _) in everything().items() if not rows]
    assert not empty, "Give these tables a row above."
    path = RELEASES / f"{VERSION}.backup"
    recalld("backup", path, "--replace")
    (RELEASES / f"{path.stem}.json").write_text(json.dumps(facts, indent=2) + "\n")
    assert path.stat().st_size < 300_000


def add_a_large_scope(api):
    api.add_all([{"text": f"The neighbour's refunds take {years} years."} for years in (2, 3, 4)])
    with override_settings(LARGE_SCOPE_VECTORS=2), patch("recall.indexing.ann.stats.COMMON_FROM", 2):
        maintenance.update_stats({api.tenant.id})


def add_rarer_rows(owner, member):
    actor = Actor.system(owner.tenant)
    fax = owner.ok("POST", "/v1/sources", {"text": "The fax is in the cellar."})
    with in_tenant(owner.tenant.id):
        archive(list(Passage.objects.filter(source=UUID(fax["id"]))), actor=actor)
        asked = Receipt.objects.earliest("at")
        QueryVector.objects.create(
            receipt=asked, embedder="openai/text-embedding-3-small", embedding=[0.6, 0.8]
        )
    hours = owner.add("The office opens at nine.", collection="help", external_id="hours")
    owner.ok("POST", "/v1/sources/sync", {"collection": "help", "manifest": {"hours": hours["sha256"]}})
    owner.post("/v1/sources", json={"text": "Lockers are free."}, headers={"Idempotency-Key": "lockers"})
    owner.recall("your refund takes 30 days", user_id="ana", case_id="c1")  # passes an answer's basis on
    owner.say("I keep bees.", "Forget what I told you about bees.", user_id="cy")
    owner.say("I prefer aisle seats.", user_id="bo")
    owner.ok("POST", "/v1/profile", {"user_id": "bo", "text": "Always answer in French."})
    owner.ok("PUT", "/v1/profile/time-zone", {"user_id": "bo", "time_zone": "Europe/Paris"})
    feed, webhook = add_feed(owner)["id"], add_delivery(owner)["webhook"]
    run_jobs(owner.tenant)
    for path in (f"/v1/feeds/{feed}", f"/v1/webhooks/{webhook}"):
        owner.ok("PATCH", path, {"paused": True})
    seal(owner.tenant.id)
    provider = IdentityProvider.objects.create(
        tenant=owner.tenant, issuer="https://login.example", client_id="recalld", client_secret="secret"
    )
    provider.identities.create(member_id=member.id, subject="1")
    account, key = Member.objects.get(id=member.id), "00" * 20
    second_factor.turn_on(account, key=key, code=f"{totp(bytes.fromhex(key)):06}")
    second_factor.new_recovery_codes(account)
    Invitation.objects.create(
        tenant=owner.tenant,
        name="An auditor",
        role="auditor",
        digest="0" * 64,
        invited_by=member.id,
        expires_at=timezone.now() + timedelta(days=7),
    )


def add_distilled_rows(api):
    """The tenant ends with no model named, so that a later release needs no endpoint to finish its jobs."""
    with running_chat() as model, patch.dict(os.environ, model.environment):
        api.ok("PATCH", "/v1/settings", {"chat_model": "scripted"})
        model.write = lambda data: {"facts": [fact("The user lives in Leeds.", "I live in Leeds")]}
        api.say("I live in Leeds.", user_id="di")
        distil(api)
        moved = fact("The user moved to Bristol.", "We moved to Bristol", replaces=["F1", "F2"])
        model.write = lambda data: {"facts": [moved, fact("The user has a van.", "with my van")]}
        api.say("We moved to Bristol with my van.", user_id="di")
        distil(api)
        api.ok("DELETE", f"/v1/profile/{distilled(api, 'di')['The user has a van.']['id']}")
        api.say("The boxes are unpacked.", user_id="di")
        api.ok("PATCH", "/v1/settings", {"chat_model": None})


def add_the_frameworks_rows(member):
    group, permission = Group.objects.create(name="Staff"), Permission.objects.get(codename="view_job")
    group.permissions.add(permission)
    member.groups.add(group)
    member.user_permissions.add(permission)
    Client().force_login(member, backend="django.contrib.auth.backends.ModelBackend")
    LogEntry.objects.log_actions(member.id, [group], ADDITION)
    caller = {"username": "stranger", "ip_address": "127.0.0.1"}
    attempt = AccessAttempt.objects.create(failures_since_start=1, **caller)
    AccessAttemptExpiration.objects.create(access_attempt=attempt, expires_at=timezone.now())
    AccessFailureLog.objects.create(**caller)
    AccessLog.objects.create(**caller)
    now = timezone.now()
    Task.objects.create(id="0" * 32, name="failed", func="tenants.tasks.work", started=now, stopped=now)
    async_task("tenants.tasks.tidy")
