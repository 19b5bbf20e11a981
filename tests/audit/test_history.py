from datetime import UTC, datetime, timedelta

import time_machine

from audit import diffs
from tests.audit.histories import NEW, OLD, QUESTION, erase, now, sheet
from tests.fixtures import problem


def texts(api, **params):
    return [version["text"] for version in api.listed("/v1/history", **params)]


def test_history_and_recall_show_what_was_held_at_a_time(owner):
    before = now()
    source = owner.add(OLD, external_id="refunds")
    then = now()
    owner.add(NEW, external_id="refunds")
    later = now()
    owner.ok("DELETE", f"/v1/sources/{source['id']}")

    assert [texts(owner, at=at) for at in (before, then, later, now())] == [[], [OLD], [NEW], []]
    assert [owner.texts(QUESTION, as_of=at) for at in (before, then, later, now())] == [[], [OLD], [NEW], []]


def test_validity_includes_its_start_and_not_its_end(owner):
    source = owner.add(OLD, external_id="refunds")
    owner.add(NEW, external_id="refunds")
    change = datetime.fromisoformat(owner.listed(f"/v1/sources/{source['id']}/versions")[1]["valid_from"])

    assert texts(owner, at=(change - timedelta(microseconds=1)).isoformat()) == [OLD]
    assert texts(owner, at=change.isoformat()) == [NEW]


def test_an_instant_is_the_same_in_any_offset_and_is_utc_with_none(owner):
    with time_machine.travel(datetime(2099, 3, 3, 0, 29, 59, 999_999, tzinfo=UTC), tick=False):
        # Accepted in this microsecond, and valid from the next.
        owner.add(OLD)

    for at in ("2099-03-03T00:30:00Z", "2099-03-02T16:30:00-08:00", "2099-03-03T00:30:00"):
        assert texts(owner, at=at) == [OLD]
        assert [c["at"] for c in owner.listed("/v1/history/changes", since=at)] == ["2099-03-03T00:30:00Z"]
        assert owner.listed("/v1/history/changes", until=at) == []
    assert texts(owner, at="2099-03-03T00:30:00+01:00") == []
    assert "2099-03-04T00:00:00Z" in problem(owner.get("/v1/history?at=2099-03-03"), 400)["detail"]


def test_every_version_that_held_a_text_is_found_and_the_text_is_no_pattern(owner):
    owner.add(OLD, external_id="refunds")
    owner.add(NEW, external_id="refunds")
    owner.say("You said within 30 DAYS, 100% sure.", user_id="ana")

    found = owner.listed("/v1/history", contains="within 30 days")

    assert [(each["kind"], each["state"]) for each in found] == [
        ("document", "deprecated"),
        ("turn", "active"),
    ]
    assert len(texts(owner, contains="within 30 days", at=now())) == 1
    assert len(texts(owner, contains="%")) == 1
    assert texts(owner, contains="within __ days") == []


def test_changes_name_their_actor_and_show_a_diff(owner, app):
    source = app.add(f"Title\n{OLD}", external_id="refunds")
    since = now()
    owner.add(f"Title\n{NEW}", external_id="refunds")
    app.ok("DELETE", f"/v1/sources/{source['id']}")
    app.ok("POST", f"/v1/sources/{source['id']}/restore")
    owner.ok("PATCH", f"/v1/sources/{source['id']}", {"title": "Refunds"})

    changes = owner.listed("/v1/history/changes", since=since, limit=3)

    assert [(c["change"], c["actor"], c["from_version"], c["to_version"]) for c in changes] == [
        ("replaced", f"key:{owner.key.id}", 1, 2),
        ("withdrawn", f"key:{app.key.id}", 2, None),
        ("restored", f"key:{app.key.id}", 2, 3),
        ("replaced", f"key:{owner.key.id}", 3, 4),
    ]
    assert changes[0]["diff"] == f" Title\n-{OLD}\n+{NEW}"
    assert (changes[3]["diff"], changes[3]["changed_fields"]) == ("", ["title"])
    assert [row["change"] for row in sheet(owner, "/v1/history/changes")] == ["added"] + [
        c["change"] for c in changes
    ]


def test_the_changes_of_an_erased_source_stay_without_its_words(owner):
    erase(owner, source_id=owner.add(OLD, external_id="refunds")["id"])

    changes = owner.listed("/v1/history/changes")

    assert [(c["change"], c["external_id"], c["diff"]) for c in changes] == [
        ("added", None, ""),
        ("erased", None, ""),
    ]


def test_a_diff_of_long_texts_shows_just_what_changed():
    lines = [f"line {n}" for n in range(50_000)]
    edited = [*lines[:25_000], "new", *lines[25_001:]]

    marked = diffs.by_line("\n".join(lines), "\n".join(edited)).splitlines()

    assert marked[3:5] == ["-line 25000", "+new"]
    assert len(marked) == 8
    assert len(diffs.by_line("\n".join(lines), "\n".join(reversed(lines))).splitlines()) == 100_000


def test_pages_lead_forwards_and_back_through_rows_that_share_a_time(owner):
    notes = [f"Note {n}." for n in range(5)]
    owner.add_all([{"text": note} for note in notes])

    first = owner.read("/v1/history", limit=2)
    second = owner.read(first["next"])

    assert texts(owner, limit=2) == notes
    assert first["previous"] is None
    assert owner.read(second["previous"])["results"] == first["results"]
    assert owner.read(second["previous"])["previous"] is None


def test_a_faulty_query_names_its_cause(owner):
    owner.add_all([{"text": "One."}, {"text": "Two."}])
    foreign_cursor = owner.read("/v1/ledger", limit=1)["next"].split("cursor=")[1]
    faults = {
        "history?cursor=nonsense": "cursor",
        f"history?cursor={foreign_cursor}": "cursor",
        "history?contain=x": "contain",
        "history?contains=%20": "contains",
        "history?format=xlsx": "format",
        "history/changes?since=2026-02-01&until=2026-01-01": "until",
        "recalls?user_id=": "user_id",
        "answers?q=x&threshold=nan": "threshold",
    }

    for path, field in faults.items():
        assert list(problem(owner.get(f"/v1/{path}"), 400)["errors"]) == [field]


def test_text_that_looks_like_a_formula_stays_text_in_a_spreadsheet(owner):
    risky = ["=1+1", "+49 30 1234", "-2+3", "@SUM(A1)", "\t=1+1"]
    plain = 'Café, "quoted"\nand a second line = fine'
    owner.add_all([{"text": text, "title": text} for text in [*risky, plain]])
    owner.recall("=2+2", user_id="@ana")

    rows = sheet(owner, "/v1/history")

    assert (
        [row["text"] for row in rows] == [row["title"] for row in rows] == [f"'{t}" for t in risky] + [plain]
    )
    assert [(row["query"], row["user_id"]) for row in sheet(owner, "/v1/recalls")] == [("'=2+2", "'@ana")]


def test_a_spreadsheet_holds_the_whole_list(owner):
    owner.ok("POST", "/v1/cases/batch", {"cases": [{"case_id": n} for n in range(450)]})

    rows = sheet(owner, "/v1/ledger", action="case.saved", limit=5)

    assert [int(row["sequence"]) for row in rows] == list(range(3, 453))
