import json
import signal
import zipfile
from uuid import UUID

import pytest
from django.contrib.auth.models import Group

from tenants.keys import revoke_key
from tenants.members import add_member, remove_member
from tenants.models import Tenant
from tenants.roles import Actor
from tenants.system import create_system_key, revoke_system_key
from tenants.tenants import clear_tenant, delete_tenant
from tests.fixtures import Api, new_tenant, problem
from tests.memory_project.cli.running import recalld
from tests.transfer.backups.databases import KEPT, BusyFile, elsewhere, everything, restored, sql, stopped_for
from transfer.backups.dump import take_backup
from transfer.backups.file import Backup, read_removals


@pytest.fixture
def example():
    """The owner of a tenant with every kind of row, in a database of the test's own."""
    with elsewhere(copy_of=restored(KEPT[-1])):
        yield Api(Tenant.objects.get(name="example"))


def rewritten(source, target, change):
    """Copy a backup, with `change(name, content)` in place of each file in its zip."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))
    return target


def with_manifest(tmp_path, change):
    def change_manifest(name, content):
        return json.dumps(change(json.loads(content))) if name == "manifest.json" else content

    return rewritten(KEPT[-1], tmp_path / "changed", change_manifest)


def test_a_backup_under_load_restores_elsewhere_with_every_table_as_it_was(example, tmp_path):
    before, file = everything(), BusyFile(example)

    manifest = take_backup(file)

    assert {table.name for table in manifest.tables} == before.keys()
    assert everything()["recall_receipt"] != before["recall_receipt"]
    (tmp_path / "backup").write_bytes(file.getvalue())
    with elsewhere():
        said = stopped_for("restore", tmp_path / "backup")
        assert everything() == before
        assert "whatever was erased after the backup is back" in said.stderr
        assert example.texts("which nuts?", user_id="bo")[0] == "I am allergic to walnuts."
        assert Group.objects.create(name="Later").id == 2  # sequences go on from the rows


def test_what_was_removed_after_the_backup_stays_removed(example, tmp_path):
    actor, leaked = Actor.system(example.tenant), Api(example.tenant, "app")
    cleared, deleted = Api(Tenant.objects.get(name="neighbour")), Api(new_tenant())
    moved = example.add("A letter that turns out to be Bo's.")
    wrong = example.add("A wrong price list.")
    example.say("I am back, and like figs.", user_id="gone")
    add_member(actor=actor, username="deputy", role="owner")
    [old_hold] = example.listed("/v1/holds")
    deleted.ok("POST", "/v1/holds", {"source_id": deleted.add("Evidence.")["id"]})
    system_key, system_secret = create_system_key(name="leaked")
    recalld("backup", tmp_path / "backup")

    revoke_system_key(system_key.id)
    example.ok("PATCH", f"/v1/sources/{moved['id']}", {"user_id": "bo"})
    receipt = example.ok("POST", "/v1/erasures", {"user_id": "bo"})
    example.ok("POST", "/v1/erasures", {"source_id": wrong["id"]})
    example.ok("DELETE", f"/v1/holds/{old_hold['id']}")
    example.ok("POST", "/v1/erasures", {"case_id": "c1"})
    revoke_key(actor=actor, key=leaked.key)
    remove_member(actor=actor, username="admin")
    add_member(actor=actor, username="deputy", role="auditor")
    example.ok("POST", "/v1/holds", {"user_id": "gone", "reason": "A claim"})
    example.ok("DELETE", f"/v1/holds/{example.ok('POST', '/v1/holds', {'user_id': 'cy'})['id']}")
    clear_tenant(cleared.tenant)
    recalld("backup", tmp_path / "erasures", "--erasures-only")
    deleted.ok("DELETE", f"/v1/holds/{deleted.listed('/v1/holds')[0]['id']}")
    delete_tenant(deleted.tenant)
    kept = example.everything(scope="tenant")
    example.add("Written after the backup.")

    said = stopped_for("restore", tmp_path / "backup", "--replace", "-y", "--erasures", tmp_path / "erasures")

    assert (
        "erasures 3, tenants cleared 1, tenants deleted 1, keys revoked 2, members changed 2" in said.stdout
    )
    assert [hold["user_id"] for hold in example.listed("/v1/holds")] == ["gone"]
    assert [*example.tenant.memberships.values_list("member__username", "role")] == [("deputy", "auditor")]
    assert sql("SELECT session_key FROM django_session") == []
    assert example.everything(scope="tenant") == kept
    assert "I am back, and like figs." in kept  # that user's erasure was before the backup
    problem(example.get(f"/v1/sources/{moved['id']}"), 404)
    assert [each["id"] for each in example.listed("/v1/erasures", user_id="bo")] == [receipt["id"]]
    assert cleared.listed("/v1/sources") == []
    problem(leaked.get("/v1/stats"), 401)
    problem(Api(None, secret=system_secret).get("/v1/tenants"), 401)
    problem(deleted.get("/v1/stats"), 401)
    for name in ("example", "neighbour"):
        recalld("verify", "--tenant", name)


def test_an_erasure_that_a_hold_in_the_backup_stops_is_named(example, tmp_path):
    [hold] = example.listed("/v1/holds")
    recalld("backup", tmp_path / "backup")
    sql(f"DELETE FROM recall_hold WHERE id = '{UUID(hold['id'])}'")  # so that no ledger tells of its release
    erasure = example.ok("POST", "/v1/erasures", {"case_id": "c1"})
    sql("INSERT INTO django_migrations (app, name, applied) VALUES ('later', '0001_initial', now())")
    sql("CREATE TABLE later_things (); CREATE TABLE somebody_elses ()")

    said = stopped_for("restore", tmp_path / "backup", "--replace", typed="y\n", status=1)

    assert f"kept these from being erased: erasure {erasure['id']} of example" in said.stderr
    assert example.read(f"/v1/erasures/{erasure['id']}")["status"] == "refused"
    assert {"later_things", "somebody_elses"} & everything().keys() == {"somebody_elses"}


def test_nothing_is_overwritten_unasked_or_by_a_damaged_backup(example, tmp_path):
    def without_first_vector(name, content):
        return content.partition(b"\n")[2] if "recall_vector." in name else content

    damaged, before = rewritten(KEPT[-1], tmp_path / "damaged", without_first_vector), everything()

    assert "exists. To overwrite it" in recalld("backup", damaged, status=1).stderr
    example.read("/v1/settings")
    assert "still connected" in recalld("restore", KEPT[-1], "--replace", "--yes", status=1).stderr
    assert "add --replace" in stopped_for("restore", KEPT[-1], status=1).stderr
    assert "Aborted" in stopped_for("restore", KEPT[-1], "--replace", typed="n\n", status=1).stderr
    assert "recall_vector has" in stopped_for("restore", damaged, "--replace", "--yes", status=1).stderr
    assert {**everything(), "tenants_apikey": 0} == {**before, "tenants_apikey": 0}  # less its last use


def test_another_django_projects_database_is_never_restored_over():
    with elsewhere():
        sql("CREATE TABLE django_migrations AS SELECT 'shop' AS app, '0001_initial' AS name")
        sql("CREATE TABLE shop_order AS SELECT 1 AS id")

        said = stopped_for("restore", KEPT[-1], "--replace", "--yes", status=1)

        assert "another Django project" in said.stderr
        assert sql("SELECT id FROM shop_order") == [(1,)]


def test_a_new_installation_neither_empties_the_list_of_erasures_nor_passes_for_one(example, tmp_path):
    backup, erasures = tmp_path / "backup", tmp_path / "erasures"
    recalld("backup", backup)
    example.ok("POST", "/v1/erasures", {"user_id": "bo"})
    recalld("backup", erasures, "--erasures-only")
    listed = read_removals(erasures)
    recalld("backup", erasures, "--erasures-only", "--replace")
    assert read_removals(erasures) == listed

    with elsewhere():
        recalld("migrate")
        new_tenant()
        recalld("backup", erasures, "--erasures-only", "--replace")
        assert "is back" in stopped_for("restore", backup, "--replace", "--yes").stderr
        said = stopped_for("restore", backup, "--replace", "--yes", "--erasures", erasures)
        assert "erasures 1," in said.stdout


def test_a_list_that_turns_up_after_a_restore_revokes_its_keys_and_names_its_erasures(example, tmp_path):
    leaked, backup, erasures = Api(example.tenant, "app"), tmp_path / "backup", tmp_path / "erasures"
    recalld("backup", backup)
    erasure = example.ok("POST", "/v1/erasures", {"user_id": "bo"})
    revoke_key(actor=Actor.system(example.tenant), key=leaked.key)
    recalld("backup", erasures, "--erasures-only")
    stopped_for("restore", backup, "--replace", "--yes", "--no-own-erasures")
    example.add("Written after the restore.")
    recalld("backup", backup, "--replace")

    said = stopped_for("restore", backup, "--replace", "--yes", "--erasures", erasures)

    [warning] = said.stderr.splitlines()
    assert f"lacks erasure {erasure['id']} of example" in warning
    problem(leaked.get("/v1/stats"), 401)


def test_a_backup_that_is_told_to_stop_leaves_nothing_behind(database, tmp_path, monkeypatch):
    monkeypatch.setattr("transfer.backups.dump.list_removals", lambda: signal.raise_signal(signal.SIGTERM))

    assert "Aborted" in recalld("backup", tmp_path / "backup", status=1).stderr
    assert not list(tmp_path.iterdir())


def test_a_file_that_cannot_be_restored_is_refused_with_the_reason(tmp_path):
    (cut := tmp_path / "cut").write_bytes(KEPT[-1].read_bytes()[:-100])
    changes = {
        "holds only erasures": lambda given: {**given, "tables": []},
        "not those of its release": lambda given: {**given, "tables": given["tables"][1:]},
        "recall.0999_later": lambda given: {**given, "migrations": [["recall", "0999_later"]]},
        "from a newer release": lambda given: {**given, "format_version": 2},
        "read by `recalld import`": lambda given: {**given, "format": "recalld-export"},
        "is not as it was written": lambda given: {**given, "tables": 1},
    }

    with elsewhere():
        assert "This database is empty" in recalld("backup", tmp_path / "nothing", status=1).stderr
        assert "cut short" in stopped_for("restore", cut, status=1).stderr
        for reason, change in changes.items():
            assert reason in stopped_for("restore", with_manifest(tmp_path, change), status=1).stderr
        assert everything() == {}
    assert not (tmp_path / "nothing").exists()


def test_the_list_of_erasures_names_nobody():
    with Backup(KEPT[-1]) as backup:
        listed = " ".join(removal.as_json() for removal in backup.removals())

    assert "erasure.done" in listed
    assert "gone" not in listed
    assert "departed" not in listed


def test_a_restore_follows_the_merges_that_its_backup_missed(example, tmp_path):
    for visitor in ("v-erased", "v-kept", "v-held"):
        example.say("Where is my parcel?", user_id=visitor)
        example.recall("parcel", user_id=visitor)
    recalld("backup", tmp_path / "backup")

    for visitor, account in (("v-erased", "a"), ("a", "b"), ("v-kept", "c"), ("v-held", "d")):
        example.ok("POST", "/v1/users/merge", {"from": visitor, "into": account})
    example.ok("POST", "/v1/erasures", {"user_id": "b"})
    example.ok("POST", "/v1/erasures", {"user_id": "v-kept"})
    example.ok("POST", "/v1/holds", {"user_id": "d"})
    stopped_for("restore", tmp_path / "backup", "--replace", "-y")

    turns = {user["user_id"]: user["counts"]["turns"] for user in example.listed("/v1/users", q="v-")}
    assert turns == {"v-kept": 1, "v-held": 1}
    assert "v-held" in [hold["user_id"] for hold in example.listed("/v1/holds")]
    assert example.ok("POST", "/v1/ledger/verify", {})["ok"]
