import hashlib
import io
import json
import zipfile
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from django.conf import settings

from recall.models import Posting
from recalld_core.db.isolation import in_tenant
from recalld_core.db.roles import tenant_tables
from recalld_core.exports import exported_tables, left_out_tables
from recalld_core.models import LedgerEntry
from tenants.models import Tenant
from tests.fixtures import Api, at_once, new_tenant, problem, run_jobs
from tests.memory_project.cli.running import recalld, recalld_json
from tests.recall.parsers.samples import pdf, zip_of_zeros
from tests.transfer import memories
from tests.transfer.memories import NEW, NOTES, OLD, PARKING, answers
from transfer.exports import write
from transfer.exports.file import VERSION
from transfer.exports.parquet import fields_of

KEPT_EXPORTS = sorted((Path(__file__).parent / "exports").glob("*.zip"))
QUERIES = ["when do I get my money back?", "can I get out of the plan?", "walnuts", "Leiden", "guest parking"]


@pytest.fixture(scope="module")
def original(database, tmp_path_factory):
    owner = Api(new_tenant())
    owner.before = memories.build(owner)
    owner.export = tmp_path_factory.mktemp("export") / "memory.zip"
    recalld("export", owner.export, "--tenant", owner.tenant.name)
    return owner


def imported(path, name=None):
    name = name or f"t{uuid4().hex}"
    recalld("import", path, "--tenant", name)
    return Api(Tenant.objects.get(name=name))


def tables_of(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        names = json.loads(archive.read("manifest.json"))["tables"]
        return {
            name: pq.read_table(pa.BufferReader(archive.read(f"{name}.parquet"))).to_pylist()
            for name in names
        }


def verifies(api):
    verdict = api.ok("POST", "/v1/ledger/verify", {})
    assert verdict["ok"], verdict
    return True


@contextmanager
def edited(source, target):
    """Yield a zip's parsed manifest and its files, and then write them to a new zip."""
    with zipfile.ZipFile(source) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members.pop("manifest.json"))
    yield manifest, members
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in {**members, "manifest.json": json.dumps(manifest)}.items():
            archive.writestr(name, content)


def rewrite(manifest, members, name, change):
    """One table, with a digest to match."""
    pq.write_table(
        change(pq.read_table(pa.BufferReader(members[f"{name}.parquet"]))), content := io.BytesIO()
    )
    members[f"{name}.parquet"] = content.getvalue()
    manifest["tables"][name]["sha256"] = hashlib.sha256(content.getvalue()).hexdigest()


def test_every_tenant_table_is_exported_or_listed_as_left_out():
    listed = [*(table.model for table in exported_tables().values()), *left_out_tables()]
    assert sorted(map(str, tenant_tables())) == sorted(map(str, listed))


def test_each_table_follows_those_that_it_refers_to_and_is_documented():
    page, earlier = (Path(__file__).parents[2] / "docs" / "export.md").read_text(), set()
    for name, table in exported_tables().items():
        model = table.model
        earlier.add(model)  # A fact refers to its turn, which has an earlier id in the same table.
        assert {field.related_model for field in fields_of(model).values() if field.is_relation} <= earlier
        assert f"`{name}`" in page


def test_an_imported_memory_has_every_row_and_gives_the_same_answers(original):
    copy = imported(original.export)

    before, after = tables_of(original.export.read_bytes()), tables_of(copy.get("/v1/export").content)
    assert all(
        before[name]
        for name in ("lessons", "credits", "gaps", "relays", "derivations", "review_items", "erasures")
    )
    assert any(lesson["cues"] for lesson in before["lessons"])
    assert after.pop("ledger")[: len(before["ledger"])] == before.pop("ledger")
    assert {**after, "ledger_head": None} == {**before, "ledger_head": None}
    assert postings(copy) == postings(original)
    assert answers(copy, QUERIES) == answers(original, QUERIES)
    then = answers(copy, QUERIES, as_of=original.before)
    assert then == answers(original, QUERIES, as_of=original.before)
    assert OLD in [result["text"] for result in then[0]]
    assert copy.read("/v1/settings") == original.read("/v1/settings")
    assert len(copy.listed("/v1/erasures", user_id="gone")) == 1
    copy.add("Life goes on.")
    assert verifies(copy)


def postings(api):
    with in_tenant(api.tenant.id):
        return set(Posting.objects.values_list("scope_id", "term", "passage_id", "count", "length", "live"))


def test_a_new_name_gets_a_key_and_importing_again_adds_nothing(original):
    name = f"t{uuid4().hex}"
    first = recalld_json("import", original.export, "--tenant", name)
    headers = {"Authorization": f"Bearer {first['api_key']}"}
    head = original.get("/v1/ledger/checkpoint", headers=headers).json()

    again = recalld_json("import", original.export, "--tenant", name)

    assert again == {"tenant_id": first["tenant_id"], "api_key": None, "rows": {}}
    assert original.get("/v1/ledger/checkpoint", headers=headers).json() == head
    assert recalld_json("import", original.export, "--tenant", original.tenant.name)["rows"] == {}


def test_an_unused_tenant_takes_an_export_and_keeps_its_keys(original, owner):
    for kind in ("scoring", "expiry", "review"):
        owner.ok("POST", "/v1/jobs", {"kind": kind})
    run_jobs(owner.tenant)

    recalld("import", original.export, "--tenant", owner.tenant.name)

    assert NEW in owner.everything()
    assert verifies(owner)


def test_a_tenant_with_a_memory_of_its_own_refuses_an_export(original, owner):
    owner.add("Mine.")

    result = recalld("import", original.export, "--tenant", owner.tenant.name, status=1)

    assert "Import under a new name" in result.stderr
    assert owner.everything() == {"Mine."}


def test_what_was_pending_is_finished_after_the_import(owner, tmp_path):
    owner.add(NEW, wait=False)
    owner.post("/v1/sources", files={"file": ("site.pdf", pdf(PARKING))}, data={"wait": "false"})
    (tmp_path / "export").write_bytes(owner.get("/v1/export").content)

    copy = imported(tmp_path / "export")
    run_jobs(copy.tenant)

    assert copy.everything() == {NEW, PARKING}
    assert verifies(copy)


def test_an_export_is_one_snapshot_whatever_is_written_meanwhile(owner, tmp_path, monkeypatch):
    owner.add(OLD, external_id="refunds")
    write_table = write.write_table

    def write_then_meddle(rows, file, **options):
        if rows.model is exported_tables()["versions"].model:
            at_once(1, lambda _: owner.add(NEW, external_id="refunds"))
        return write_table(rows, file, **options)

    monkeypatch.setattr(write, "write_table", write_then_meddle)
    recalld("export", tmp_path / "memory.zip", "--tenant", owner.tenant.name)

    copy = imported(tmp_path / "memory.zip")
    assert (owner.everything(), copy.everything()) == ({NEW}, {OLD})
    assert verifies(copy)


def test_duckdb_opens_the_tables_and_finds_no_secret_in_them(original, tmp_path):
    with zipfile.ZipFile(original.export) as archive:
        archive.extractall(tmp_path)

    found = duckdb.sql(f"""
        SELECT passages.text, len(embedding), embedder
        FROM '{tmp_path}/passages.parquet' passages JOIN '{tmp_path}/vectors.parquet' ON passage_id = id
    """).fetchall()

    assert (NEW, 384, "local/all-MiniLM-L6-v2") in found
    everything = str(tables_of(original.export.read_bytes())) + (tmp_path / "manifest.json").read_text()
    for secret in (original.headers["Authorization"].split()[1], original.key.digest, settings.SECRET_KEY):
        assert secret not in everything
    assert "forget me" not in everything


def test_one_users_export_holds_all_of_theirs_and_nothing_of_anyone_else(original, tmp_path):
    response = original.get("/v1/export", params={"user_id": "bo"}, headers={"Accept": "application/zip"})

    tables = tables_of(response.content)
    assert [(version["role"], version["text"]) for version in tables["versions"]] == [
        ("user", "I am allergic to walnuts."),
        ("fact", "I am allergic to walnuts."),
    ]
    assert "what is the boiling point of tungsten?" in [receipt["query"] for receipt in tables["receipts"]]
    assert [signal["comment"] for signal in tables["signals"] if signal["comment"]] == ["From bo"]
    assert not any(other in str(tables) for other in ("'ana'", "refund", NOTES["cancelling"]))
    (tmp_path / "bo.zip").write_bytes(response.content)
    assert "Only a whole tenant" in recalld("import", tmp_path / "bo.zip", "--tenant", "bo", status=1).stderr


def test_one_cases_export_holds_its_conversation(original, outsider):
    tables = tables_of(original.get("/v1/export", params={"case_id": "c1"}).content)

    assert [each["text"] for each in tables["versions"]] == [
        "When is my refund paid?",
        "Your refund takes 30 days.",
    ]
    assert [each["title"] for each in tables["cases"]] == ["A refund"]
    problem(outsider.get("/v1/export", params={"case_id": "c1"}), 404)
    problem(original.get("/v1/export", params={"case_id": "c1", "user_id": "bo"}), 400)
    problem(original.get("/v1/export", params={"user_id": ""}), 400)


DAMAGE = {
    "format version 2": lambda manifest, _: manifest.update(format_version=2),
    "hits.parquet is missing": lambda _, members: members.pop("hits.parquet"),
    "not as it was written": lambda _, members: members.update({"hits.parquet": members["gaps.parquet"]}),
    "manifest.json is not valid": lambda manifest, _: manifest.update(tables=[]),
    "table that this release does not know": lambda manifest, _: manifest["tables"].update(
        dreams=manifest["tables"]["hits"]
    ),
    "column that this release does not know": lambda *both: rewrite(
        *both, "holds", lambda table: table.append_column("mood", table["reason"])
    ),
    "violates foreign key": lambda *both: rewrite(*both, "receipts", lambda table: table.slice(0, 0)),
    "expands to": lambda _, members: members.update(padding=bytes(20 * 2**20)),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_a_damaged_or_unknown_export_imports_nothing_and_says_why(original, owner, tmp_path, cause):
    with edited(original.export, tmp_path / "bad.zip") as (manifest, members):
        DAMAGE[cause](manifest, members)
    ledger = entries(owner)

    for name in ("never-made", owner.tenant.name):
        assert cause in recalld("import", tmp_path / "bad.zip", "--tenant", name, status=1).stderr

    assert not Tenant.objects.filter(name="never-made").exists()
    assert (owner.listed("/v1/sources"), entries(owner)) == ([], ledger)
    assert verifies(owner)


def entries(api):
    with in_tenant(api.tenant.id):
        return list(LedgerEntry.objects.order_by("sequence").values())


def test_a_truncated_export_or_another_zip_is_refused(original, tmp_path):
    whole = original.export.read_bytes()
    flipped = whole[:100] + bytes([whole[100] ^ 1]) + whole[101:]

    for content, cause in (
        (whole[:-500], "cut short"),
        (flipped, "damaged"),
        (zip_of_zeros(0), "no manifest"),
    ):
        (tmp_path / "bad.zip").write_bytes(content)
        assert cause in recalld("import", tmp_path / "bad.zip", "--tenant", "never-made", status=1).stderr


def test_a_column_that_an_older_release_lacked_takes_its_default(original, tmp_path):
    with edited(original.export, tmp_path / "old.zip") as both:
        rewrite(*both, "sources", lambda table: table.drop_columns(["pinned", "blocked_digests"]))
        rewrite(*both, "cases", lambda table: table.drop_columns(["metadata", "status", "last_turn_at"]))

    [case] = imported(tmp_path / "old.zip").listed("/v1/cases")

    assert (case["title"], case["status"], case["metadata"]) == ("A refund", "open", {})


@pytest.mark.parametrize("path", KEPT_EXPORTS, ids=lambda path: path.name)
def test_the_export_of_every_release_still_opens(database, path):
    copy = imported(path)

    assert copy.texts("when do I get my money back?")[0] == NEW
    assert [each["metadata"]["tags"] for each in copy.listed("/v1/sources", external_id="refunds")] == [
        ["a", None, {"b": True}]
    ]
    assert verifies(copy)


def test_an_export_of_this_format_is_kept():
    assert f"version-{VERSION}.zip" in [path.name for path in KEPT_EXPORTS]
