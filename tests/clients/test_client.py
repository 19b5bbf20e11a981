import asyncio
import pickle
import zipfile
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from uuid import uuid4

import pytest

import recalld_client
from recalld_client import AsyncRecalld, Recalld
from tests.clients.loopback import LOSE_THE_ANSWER, secret_of
from tests.fixtures import limited


@pytest.fixture
def pauses(monkeypatch):
    """What the client would have slept for."""
    taken = []
    monkeypatch.setattr("recalld_client.flows.time", type("Clock", (), {"sleep": taken.append}))
    return taken


def test_a_document_is_written_changed_recalled_and_withdrawn(memory):
    when = datetime(2026, 3, 1, 9, 30, tzinfo=UTC)
    written = memory.add_source("Refunds are paid in 14 days.", external_id="a/b.md", occurred_at=when)
    memory.change_source(written["id"], title="Refunds")

    [result] = memory.recall("When do I get my money back?")["results"]

    assert (result["title"], result["occurred_at"]) == ("Refunds", "2026-03-01T09:30:00Z")
    assert [version["version"] for version in memory.list_versions(written["id"])] == [1, 2]
    assert memory.withdraw_source(written["id"]) is None
    assert memory.recall("When do I get my money back?")["context"] is None


def test_a_list_fetches_each_page_when_it_gets_there_and_from_its_own_address(gate, app):
    app.ok("POST", "/v1/cases/batch", {"cases": [{"case_id": f"c{n}"} for n in range(5)]})
    with Recalld(gate.url, api_key=secret_of(app)) as memory:
        cases = memory.list_cases(limit=2)

        first = next(cases)
        assert len(gate.requests) == 1
        assert sorted(case["case_id"] for case in [first, *cases]) == [f"c{n}" for n in range(5)]
        assert len(gate.requests) == 3


def test_the_async_client_has_the_same_methods(url, app):
    async def use():
        async with AsyncRecalld(url, api_key=secret_of(app)) as memory:
            await memory.add_sources({"text": f"Note {n}"} for n in range(3))
            with pytest.raises(recalld_client.NotFound):
                await memory.get_source(uuid4())
            return [source["text"] async for source in memory.list_sources(limit=2)]

    assert sorted(asyncio.run(use())) == ["Note 0", "Note 1", "Note 2"]


def test_an_error_has_its_type_and_the_servers_words(memory):
    with pytest.raises(recalld_client.Invalid, match="query: It may not be blank") as refused:
        memory.recall(" ")
    assert (refused.value.status, refused.value.code) == (400, "invalid")
    assert pickle.loads(pickle.dumps(refused.value)).errors == {"query": ["It may not be blank."]}

    with pytest.raises(recalld_client.Forbidden, match="app role may not"):
        memory.get_settings()
    with pytest.raises(recalld_client.Conflict, match="latest version is 0"):
        memory.add_source("A note.", expected_version=3)
    with limited(batch_items=1), pytest.raises(recalld_client.TooLarge):
        memory.add_sources([{"text": "One"}, {"text": "Two"}])


def test_a_write_whose_answer_was_lost_is_stored_once(gate, app, pauses):
    gate.faults += [LOSE_THE_ANSWER, (502, {}, b"<html>Bad gateway</html>")]
    with Recalld(gate.url, api_key=secret_of(app)) as memory:
        written = memory.add_source("A note with no id of its own.")

    assert len(gate.requests) == 3
    assert [source["id"] for source in app.listed("/v1/sources")] == [written["id"]]


def test_the_callers_own_idempotency_key_holds_across_calls(memory):
    first, second = (memory.add_source("A note.", idempotency_key="bestellung-ü") for _ in range(2))

    assert first["id"] == second["id"]


def test_retries_wait_as_long_as_they_are_told(gate, app, pauses):
    in_half_a_minute = format_datetime(datetime.now(UTC) + timedelta(seconds=30), usegmt=True)
    gate.faults += [(429, {"Retry-After": "7"}, b""), (503, {"Retry-After": in_half_a_minute}, b"")]
    with Recalld(gate.url, api_key=secret_of(app)) as memory:
        assert memory.get_stats()["sources"] == 0
        assert pauses == [7, pytest.approx(25, abs=5)]

        gate.faults.append((429, {"Retry-After": "3600"}, b""))
        with pytest.raises(recalld_client.RateLimited) as refused:
            memory.get_stats()
    assert refused.value.retry_after == 3600


def test_a_server_that_is_down_is_one_sentence_after_the_retries(dead_url, pauses):
    with Recalld(dead_url, api_key="rcd_key") as memory, pytest.raises(recalld_client.Unreachable) as down:
        memory.get_stats()

    assert str(down.value).startswith(f"Could not reach recalld at {dead_url} (")
    assert len(pauses) == 3


def test_a_wrong_key_is_one_sentence_and_is_not_retried(url, pauses):
    with Recalld(url, api_key="rcd_wrong") as memory, pytest.raises(recalld_client.Unauthorized) as refused:
        memory.get_stats()

    assert str(refused.value) == "This API key is unknown or revoked."
    assert pauses == []


@pytest.mark.parametrize(
    ("answer", "sentence"),
    [
        ((200, {"Content-Type": "text/html"}, b"<html>A shop</html>"), "is not recalld"),
        ((404, {"Content-Type": "application/json"}, b'{"error": "no"}'), "is not recalld"),
        ((404, {"Content-Type": "application/problem+json"}, b"[]"), "is not recalld"),
        ((301, {"Location": "/moved"}, b""), "redirects to /moved"),
    ],
)
def test_an_address_where_something_else_answers_is_one_sentence(gate, answer, sentence):
    gate.faults.append(answer)
    with (
        Recalld(gate.url, api_key="rcd_key") as memory,
        pytest.raises(recalld_client.Misconfigured, match=sentence),
    ):
        memory.get_stats()


@pytest.mark.parametrize(
    "address", ["localhost:8000", "", "ftp://127.0.0.1", "http://", "http://a:b@127.0.0.1"]
)
def test_what_is_not_an_address_is_refused_at_once(address):
    with pytest.raises(recalld_client.Misconfigured, match="must look like http://"):
        Recalld(address, api_key="rcd_key")


def test_the_address_and_key_come_from_the_environment_as_people_paste_them(url, app, monkeypatch):
    monkeypatch.setenv("RECALLD_URL", f"{url}/v1/")
    monkeypatch.delenv("RECALLD_API_KEY", raising=False)
    with pytest.raises(recalld_client.Misconfigured, match="set RECALLD_API_KEY"):
        Recalld()

    monkeypatch.setenv("RECALLD_API_KEY", f"{secret_of(app)}\n")
    with Recalld() as memory:
        assert memory.get_stats()["sources"] == 0
        assert secret_of(app) not in repr(memory) + repr(vars(memory))


def test_a_missing_id_never_widens_a_call(memory):
    with pytest.raises(ValueError, match="user_id is None"):
        list(memory.list_sources(user_id=None))
    with pytest.raises(ValueError, match="UUID"):
        memory.get_source("")
    with pytest.raises(recalld_client.Invalid, match="share this text with every user"):
        memory.add_source("A private note.", user_id=None)


def test_a_file_is_uploaded_once_with_its_fields_though_the_answer_is_lost(gate, app, pauses, tmp_path):
    (tmp_path / "Übersicht.md").write_text("# Refunds\n\nThey take 14 days.")
    gate.faults.append(LOSE_THE_ANSWER)
    with Recalld(gate.url, api_key=secret_of(app)) as memory:
        memory.upload_source(tmp_path / "Übersicht.md", user_id=7, metadata={"year": 2026}, pinned=True)
        memory.upload_source("a.txt", content="Да".encode("cp866"), encoding="cp866", user_id=8)
        with pytest.raises(ValueError, match="user_id is None"):
            memory.upload_source("private.txt", content=b"Private.", user_id=None)

    [source] = app.listed("/v1/sources", user_id="7")
    assert (source["metadata"], source["pinned"]) == ({"year": 2026}, True)
    assert "14 days" in source["text"]
    assert app.listed("/v1/sources", user_id="8")[0]["text"] == "Да"


def test_a_download_appears_whole_or_not_at_all(gate, owner, app, pauses, tmp_path):
    owner.recall("Where is my parcel?", user_id="u1")

    async def download(api, name):
        async with AsyncRecalld(gate.url, api_key=secret_of(api)) as memory:
            return await memory.download_csv("/v1/recalls", tmp_path / name, user_id="u1")

    assert "Where is my parcel?" in asyncio.run(download(owner, "async.csv")).read_text()
    with pytest.raises(recalld_client.Forbidden):
        asyncio.run(download(app, "forbidden.csv"))
    with Recalld(gate.url, api_key=secret_of(owner)) as memory:
        gate.faults.append((200, {"Content-Type": "text/csv", "Content-Length": "99999"}, b"cut short" * 999))
        assert (
            memory.download_csv("/v1/recalls", tmp_path / "sync.csv").read_text()
            == (tmp_path / "async.csv").read_text()
        )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["async.csv", "sync.csv"]


def test_an_export_is_saved_as_a_zip(url, owner, tmp_path):
    owner.add("A note.", user_id="u1")
    with Recalld(url, api_key=secret_of(owner)) as memory:
        saved = memory.export(tmp_path / "u1.zip", user_id="u1")

    with zipfile.ZipFile(saved) as archive:
        assert any(name.endswith(".parquet") for name in archive.namelist())
