"""What holds for each screen, whatever it shows."""

import traceback

import pytest
from django.db import OperationalError, connection

from console.paging import ListScreen
from console.urls import SCREENS
from tests.console.members import MARKUP, Furnished, Seat, words

# With the session, the member, the memberships and the transaction's own statements.
MOST_QUERIES = {
    "overview": 16,
    "cases": 8,
    "case": 18,
    "related": 32,
    "people": 7,
    "person": 18,
    "conversations": 10,
    "inspector": 32,
    "sources": 5,
    "source": 12,
    "exposure": 14,
    "feeds": 6,
    "feed": 9,
    "reviews": 7,
    "review": 8,
    "learning": 6,
    "gaps": 7,
    "expiring": 6,
    "history": 5,
    "recall-then": 26,
    "changes": 9,
    "answers": 12,
    "receipts": 11,
    "receipt": 12,
    "forgettings": 9,
    "ledger": 8,
    "erasure": 7,
    "erasure-receipt": 7,
    "holds": 7,
    "policy": 4,
    "keys": 7,
    "members": 6,
    "sign-in-settings": 5,
    "webhooks": 6,
    "webhook": 9,
    "embedder": 6,
    "jobs": 7,
    "export": 4,
}

LISTS = [name for name, (_, screen) in SCREENS.items() if issubclass(screen, ListScreen)]
PARAMETERS = (
    *("q", "query", "at", "since", "until", "as_of", "version", "item", "run", "turn", "kind", "name"),
    *("user_id", "filters", "top_k", "threshold", "chunk_id", "source", "tab", "contains", "action"),
    *("recall", "session", "about", "correct", "max_tokens", "time_zone", "audiences", "entry", "state"),
)


def queries_of(furnished, screen):
    """Less those of ranking, which takes more steps or fewer by what it finds."""
    made = []

    def count(execute, sql, *rest):
        callers = {frame.f_code.co_qualname for frame, _ in traceback.walk_stack(None)}
        if not callers & {"cached_backend", "Search.gather", "Search.rank", "results_of"}:
            made.append(sql)
        return execute(sql, *rest)

    with connection.execute_wrapper(count):
        assert furnished.owner.get(furnished.url(screen)).status_code == 200
    return len(made)


def test_no_screen_makes_more_queries_for_more_rows(database):
    furnished = Furnished.anew()
    furnished.grow()
    few = {screen: queries_of(furnished, screen) for screen in SCREENS}
    furnished.grow()
    many = {screen: queries_of(furnished, screen) for screen in SCREENS}
    assert many == few
    assert {screen: count for screen, count in many.items() if count > MOST_QUERIES[screen]} == {}


@pytest.mark.parametrize("screen", SCREENS)
def test_stored_markup_stays_text_under_a_policy_that_bars_inline_script(screen, furnished):
    response = furnished.owner.get(furnished.url(screen))
    assert "<script>" not in response.text
    assert "<img src=x" not in response.text
    assert 'href="javascript:' not in response.text
    assert "script-src 'self';" in response["Content-Security-Policy"]
    assert "unsafe" not in response["Content-Security-Policy"]
    assert "no-store" in response["Cache-Control"]


def test_the_markup_is_shown_as_it_was_stored(furnished):
    for screen in (
        "cases",
        "case",
        "people",
        "person",
        "conversations",
        "source",
        "review",
        "receipt",
        "changes",
        "answers",
        "gaps",
        "keys",
        "holds",
        "feeds",
    ):
        assert MARKUP in words(furnished.owner.get(furnished.url(screen))), screen


def test_an_empty_list_says_what_to_do_next(tenant):
    seat = Seat(tenant, "owner")
    assert "try these three commands" in seat.read("overview")
    for screen in [name for name, (route, _) in SCREENS.items() if "<" not in route]:
        has_rows = screen in (
            "overview",
            "ledger",
            "policy",
            "members",
            "embedder",
            "export",
            "sign-in-settings",
        )
        assert ('class="empty"' in seat.open(screen).text) != has_rows, screen


@pytest.mark.parametrize("value", ["\0", "9" * 30, "0001-01-01T00:00:00+14:00"])
def test_nonsense_in_the_address_is_never_a_crash(value, furnished):
    for screen in SCREENS:
        path = furnished.url(screen).partition("?")[0]
        assert furnished.owner.get(path, dict.fromkeys(PARAMETERS, value)).status_code in (200, 404), screen


def test_a_cursor_that_was_tampered_with_is_refused(furnished):
    response = furnished.owner.get(furnished.owner.url("receipts"), {"cursor": "x"})
    assert response.status_code == 400
    assert "Open the list again" in words(response)


@pytest.mark.parametrize("screen", LISTS)
def test_a_list_downloads_as_csv(screen, furnished):
    response = furnished.owner.get(furnished.url(screen).partition("?")[0], {"download": "csv"})
    assert response["Content-Disposition"].startswith("attachment")
    heading, *rows = b"".join(response.streaming_content).decode("utf-8-sig").splitlines()
    assert heading == ",".join(f'"{name}"' for name in SCREENS[screen][1].columns)
    assert rows


def test_a_formula_stays_text_in_a_download(owner, auditor):
    owner.recall("=1+1")
    response = auditor.open("receipts", download="csv")
    assert '"\'=1+1"' in b"".join(response.streaming_content).decode()


def test_a_faulty_filter_gives_no_download_that_ignores_it(auditor):
    response = auditor.get(auditor.url("receipts"), {"download": "csv", "since": "last week"})
    assert response.status_code == 400
    assert "Give an ISO 8601 time" in words(response)
    assert 'value="last week"' in response.text


def test_the_api_is_spared_the_policy_and_its_reference_is_not(owner):
    assert "Content-Security-Policy" not in owner.get("/v1/stats").headers
    assert "script-src 'self';" in owner.get("/v1/docs").headers["Content-Security-Policy"]


def test_a_screen_says_when_the_database_is_away_and_when_to_come_back(auditor):
    def away(*statement):
        raise OperationalError

    with connection.execute_wrapper(away):
        response = auditor.get(auditor.url("overview"))

    assert (response.status_code, response["Retry-After"]) == (503, "2")
    assert "The database is not available" in words(response)
