"""A file's warnings and encoding, and reading a file again after its parser has changed."""

import hashlib
from uuid import UUID

import pytest

from recall import parsers
from recall.models import Vector, Version
from recall.parsers.child import Reader
from recall.parsers.document import Document
from recall.sources.drafts import Draft
from recall.sources.lifecycle import withdraw
from recall.sources.uploads import upload
from recall.sources.write import amend
from recalld_core.db.isolation import in_tenant
from tests.fixtures import problem, run_jobs
from tests.memory_project.cli.running import recalld, recalld_json
from tests.recall.sources.test_uploads import send

PAGE = b"<p>Dogs are <s>not</s> allowed.</p>"
MISREAD, READ = "Dogs are not allowed.", "Dogs are allowed."
STRUCK = ["Crossed-out text was left out."]
either_way = pytest.mark.parametrize("wait", ["true", "false"])


def sent(api, content=PAGE, name="a.html", **fields):
    response = send(api, name, content, external_id=name, **fields)
    assert response.is_success, response.text
    run_jobs(api.tenant)
    return api.read(f"/v1/sources/{response.json()['id']}")


def changed(api, content=PAGE, name="a.html"):
    manifest = {name: hashlib.sha256(content).hexdigest()}
    return api.ok("POST", "/v1/sources/sync", {"collection": "default", "manifest": manifest})["changed"]


def forget_parsers(tenant):
    with in_tenant(tenant.id):
        Version.objects.update(parser=None)


@pytest.fixture
def stored_by_first_release(app, monkeypatch):
    def store(text, content=PAGE, **fields):
        with monkeypatch.context() as patch:
            patch.setattr(Reader, "read", lambda *_, **__: Document(text))
            source = sent(app, content, **fields)
        forget_parsers(app.tenant)
        return source

    return store


@either_way
def test_warnings_stay_with_a_source_until_its_text_is_replaced(app, wait):
    source = sent(app, wait=wait)
    path = f"/v1/sources/{source['id']}"

    assert source["warnings"] == STRUCK
    assert changed(app) == []
    assert app.ok("PATCH", path, {"title": "Dogs"})["warnings"] == STRUCK
    assert app.ok("PATCH", path, {"text": "Cats only."})["warnings"] == []


@either_way
def test_a_named_encoding_mends_a_file_and_is_kept_for_the_same_bytes(app, wait):
    content = "Да".encode("cp866")
    sent(app, content, "a.txt", encoding="cp1251", wait=wait)

    assert sent(app, content, "a.txt", encoding="cp866", wait=wait)["text"] == "Да"
    again = sent(app, content, "a.txt", wait=wait)
    assert (again["text"], again["version"]) == ("Да", 2)


@either_way
def test_an_unknown_encoding_is_refused(app, wait):
    assert "encoding" in problem(send(app, "a.txt", b"Hi", encoding="base64", wait=wait), 400)["errors"]


@either_way
def test_a_misread_file_is_listed_once_and_mended_without_a_new_date(app, stored_by_first_release, wait):
    before = stored_by_first_release(MISREAD)
    assert changed(app) == ["a.html"]

    after = sent(app, wait=wait)

    assert (after["text"], after["version"], after["occurred_at"]) == (READ, 2, before["occurred_at"])
    assert changed(app) == []


@either_way
def test_the_same_text_makes_no_version_and_no_vector(app, stored_by_first_release, wait):
    stored_by_first_release(READ)

    after = sent(app, wait=wait)

    assert (after["version"], after["warnings"], changed(app)) == (1, STRUCK, [])
    with in_tenant(app.tenant.id):
        assert Vector.objects.count() == 1


def test_a_file_that_is_now_refused_keeps_its_text_and_is_not_listed_again(app, stored_by_first_release):
    content = b"<p><s>Gone.</s></p>"
    source = stored_by_first_release("Gone.", content)

    problem(send(app, "a.html", content, external_id="a.html"), 400)

    assert changed(app, content) == []
    assert "older parser" in app.read(f"/v1/sources/{source['id']}")["warnings"][0]


def test_sent_text_is_never_outdated(app):
    app.add("Zoë's note.\r\n", external_id="a.html")
    assert changed(app, "Zoë's note.\r\n".encode()) == []
    forget_parsers(app.tenant)
    assert changed(app, "Zoë's note.\r\n".encode()) == []


@either_way
@pytest.mark.parametrize("correction", [None, "Ask first."])
def test_a_block_or_correction_survives_a_new_parser(
    app, operator, stored_by_first_release, wait, correction
):
    source_id = UUID(stored_by_first_release(MISREAD)["id"])
    if correction:
        amend(actor=operator, source_id=source_id, draft=Draft(text=correction))
    else:
        withdraw(actor=operator, source_id=source_id)

    assert changed(app) == []
    sent(app, wait=wait)
    assert app.everything() == {correction} - {None}


def test_rereading_a_members_file_does_not_let_the_file_that_it_replaced_return(app, operator, monkeypatch):
    sent(app, b"<p>No pets.</p>")
    with monkeypatch.context() as patch:
        patch.setattr(Reader, "read", lambda *_, **__: Document(MISREAD))
        upload(actor=operator, name="a.html", content=PAGE, draft=Draft(external_id="a.html"))
    forget_parsers(app.tenant)

    sent(app)
    sent(app, b"<p>No pets.</p>")

    assert app.everything() == {READ}


def test_installing_ocr_outdates_only_files_with_unread_scans(monkeypatch):
    parser, scan = "pdf/2", ["The scan or picture on page 2 was not read."]
    monkeypatch.setattr(parsers, "HAS_OCR", True)

    assert parsers.is_outdated(parser, scan)
    assert not parsers.is_outdated(parser, STRUCK)
    assert not parsers.is_outdated(parsers.parser_id("a.pdf"), scan)


def test_ingest_mends_an_old_reading_once_and_prints_its_warnings(app, stored_by_first_release, tmp_path):
    stored_by_first_release(MISREAD)
    (tmp_path / "a.html").write_bytes(PAGE)
    command = ("ingest", tmp_path, "--tenant", app.tenant.name)

    assert f"a.html: {STRUCK[0]}" in recalld(*command, "--dry-run").stderr
    first, second = recalld_json(*command), recalld_json(*command)

    assert (first["changed"], first["warnings"]) == (1, {"a.html": STRUCK})
    assert (second["unchanged"], second["warnings"]) == (1, {})
    assert app.everything() == {READ}


def test_ingest_takes_an_encoding(app, tmp_path):
    (tmp_path / "a.txt").write_bytes("Да".encode("cp866"))

    recalld("ingest", tmp_path, "--tenant", app.tenant.name, "--encoding", "cp866")

    assert app.everything() == {"Да"}
