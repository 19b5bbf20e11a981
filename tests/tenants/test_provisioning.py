import json
import uuid
import zipfile
from io import BytesIO

import pytest
from django.db import connections

from console import invitations
from recalld_core.db.isolation import in_tenant
from recalld_core.db.roles import OWNER_ALIAS, owner_connection, tenant_tables
from recalld_core.errors import NotFound
from recalld_core.models import IdempotencyRecord, LedgerEntry
from tenants import tenants
from tenants.keys import create_key
from tenants.models import Member, Tenant
from tenants.tasks import tidy
from tests.fixtures import Api, at_once, new_member, problem
from tests.memory_project.cli.running import recalld


def sign_up(system, **fields):
    made = system.ok("POST", "/v1/tenants", {"name": uuid.uuid4().hex, **fields})
    return Api(Tenant.objects.get(id=made["id"]), secret=made["api_key"])


def secret_in(invitation):
    return invitation["link"].rstrip("/").rpartition("/")[2]


def tables_with_rows_of(tenant):
    with owner_connection().cursor() as cursor:
        for model in tenant_tables():
            cursor.execute(f"SELECT FROM {model._meta.db_table} WHERE tenant_id = %s LIMIT 1", [tenant.id])
            if cursor.fetchall():
                yield model


def test_the_command_makes_lists_and_revokes_a_system_key(owner, outsider):
    made = json.loads(recalld("key", "create", "--system", "--json").stdout)
    system = Api(None, secret=made["api_key"])

    assert [each["id"] for each in system.listed("/v1/tenants", name=owner.tenant.name)] == [
        str(owner.tenant.id)
    ]
    assert made["id"] in recalld("key", "list", "--system", "--json").stdout
    recalld("key", "create", "--system", "--role", "owner", status=2)
    recalld("key", "create", "--tenant", owner.tenant.name, "--system", status=2)
    recalld("key", "revoke", made["id"], "--system")
    problem(system.get("/v1/tenants"), 401)


def test_a_system_key_creates_limits_and_counts_a_tenant(system):
    owner = sign_up(system, storage_limit=100)
    path = f"/v1/tenants/{owner.tenant.id}"
    assert problem(owner.post("/v1/sources", json={"text": "A note."}), 413)["code"] == "storage_limit"

    assert system.ok("PATCH", path, {"storage_limit": None})["storage_limit"] == 0
    owner.add("A note.")
    owner.recall("note", user_id="ann")

    counts = {"users": 1, "documents": 1, "turns": 0, "chunks": 1, "recalls_in_30_days": 1}
    assert counts.items() <= system.read(f"{path}/usage").items()
    [key], entries = owner.listed("/v1/keys"), owner.listed("/v1/ledger")[:4]
    assert key["created_by"].startswith("system:")
    assert [(entry["action"], entry["actor"]) for entry in entries] == [
        (action, key["created_by"])
        for action in ("tenant.created", "tenant.limited", "key.created", "tenant.limited")
    ]


def test_a_system_key_gets_no_key_to_a_tenant_that_exists(system):
    def create(name, key="sign-up"):
        return system.post("/v1/tenants", json={"name": name}, headers={"Idempotency-Key": key})

    name = uuid.uuid4().hex
    answers = [response.json() for response in at_once(3, lambda _: create(name))]

    assert len({answer["id"] for answer in answers}) == 1
    assert sum(answer["api_key"] is not None for answer in answers) == 1
    assert "already" in problem(create(name, key="another"), 409)["detail"]
    assert problem(create("other"), 409)["code"] == "idempotency_key_reused"
    assert "name" in problem(create("not a name", key="third"), 400)["errors"]


def test_a_web_process_deletes_a_tenant_and_leaves_only_its_ledger_to_the_worker(
    system, outsider, monkeypatch
):
    owner = sign_up(system)
    path = f"/v1/tenants/{owner.tenant.id}"
    owner.say("I am allergic to walnuts.", user_id="ann")
    hold = owner.ok("POST", "/v1/holds", {"user_id": "ann", "reason": "Ann's claim"})
    assert "Ann" not in str(problem(system.delete(path), 409))
    owner.ok("DELETE", f"/v1/holds/{hold['id']}")

    with monkeypatch.context() as web:
        web.setattr(tenants, "connections", set(connections) - {OWNER_ALIAS})
        system.ok("DELETE", path)

    problem(owner.get("/v1/stats"), 401)
    problem(system.get(path), 404)
    assert list(tables_with_rows_of(owner.tenant)) == [LedgerEntry]
    tidy()
    assert list(tables_with_rows_of(owner.tenant)) == []
    assert outsider.ok("POST", "/v1/ledger/verify", {})["ok"]


def test_a_key_is_replaced_with_itself_but_the_last_owner_stays(owner, clock):
    assert problem(owner.delete(f"/v1/keys/{owner.key.id}"), 409)["code"] == "last_owner"
    made = owner.ok("POST", "/v1/keys", {"name": "next", "role": "owner"})

    owner.ok("DELETE", f"/v1/keys/{owner.key.id}")

    problem(owner.get("/v1/keys"), 401)
    shown = Api(owner.tenant, secret=made["api_key"]).read(f"/v1/keys/{made['id']}")
    assert (shown["created_by"], shown["created_at"]) == (f"key:{owner.key.id}", "2030-01-07T09:00:00Z")
    assert "api_key" not in shown


def test_an_invitation_by_a_key_makes_a_member_unless_it_or_the_key_is_withdrawn(owner):
    deputy = Api(owner.tenant)
    used, withdrawn, lapsed = (
        api.ok("POST", "/v1/members", {"name": "Bo", "role": "operator"}) for api in (owner, owner, deputy)
    )
    newcomer = Member(username=uuid.uuid4().hex, password="!")

    invitations.accept(invitations.find_invitation(secret_in(used)), member=newcomer)
    owner.ok("DELETE", f"/v1/members/{withdrawn['id']}")
    assert [each["status"] for each in owner.listed("/v1/members", limit=1)] == ["invited", "active"]
    owner.ok("DELETE", f"/v1/keys/{deputy.key.id}")

    for invitation in (used, withdrawn, lapsed):
        with pytest.raises(NotFound):
            invitations.find_invitation(secret_in(invitation))
    owner.ok("PATCH", f"/v1/members/{newcomer.id}", {"role": "auditor"})
    assert [(each["name"], each["role"]) for each in owner.listed("/v1/members")] == [
        (newcomer.username, "auditor")
    ]


def test_an_owner_who_leaves_cannot_keep_access_through_a_key_made_with_their_key(owner):
    leaver = new_member(owner.tenant, "owner")
    theirs = Api(owner.tenant, secret=create_key(actor=leaver, name="theirs", role="owner")[1])
    spare = Api(
        owner.tenant, secret=theirs.ok("POST", "/v1/keys", {"name": "spare", "role": "owner"})["api_key"]
    )
    link = spare.ok("POST", "/v1/members", {"name": "a friend", "role": "owner"})

    owner.ok("DELETE", f"/v1/members/{leaver.id}")

    problem(spare.get("/v1/keys"), 401)
    with pytest.raises(NotFound):
        invitations.find_invitation(secret_in(link))


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        ("/v1/keys", {"name": "chat"}, "api_key"),
        ("/v1/members", {"name": "Bo", "role": "auditor"}, "link"),
        ("/v1/user-tokens", {"user_id": "ann"}, "token"),
    ],
)
def test_no_idempotency_record_or_export_holds_a_secret(owner, path, body, field):
    first, again = (owner.post(path, json=body, headers={"Idempotency-Key": "once"}).json() for _ in range(2))

    # A token is not stored either, but it can be signed again.
    assert again == (first if field == "token" else first | {field: None})
    with in_tenant(owner.tenant.id):
        stored = str([*IdempotencyRecord.objects.values(), *LedgerEntry.objects.values()]).encode()
    with zipfile.ZipFile(BytesIO(owner.get("/v1/export").content)) as export:
        stored += b"".join(export.read(name) for name in export.namelist())
    assert first[field].rstrip("/")[-30:].encode() not in stored
