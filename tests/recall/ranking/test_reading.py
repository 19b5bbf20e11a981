from datetime import date
from functools import partial

import pytest

from recall import ranking

TODAY = date(2026, 12, 29)  # a Tuesday
read = partial(ranking.read, today=TODAY)


def covered(query, day):
    return any(named.favours(day) for named in read(query, speakers=[]).periods)


@pytest.mark.parametrize("query", ["on 7 May", "the 7th of may", "May 7th, 2024", "7 May 2024", "2024-05-07"])
def test_a_named_day_covers_itself_and_the_week_after(query):
    assert [day for day in range(1, 32) if covered(query, date(2024, 5, day))] == list(range(7, 15))


def test_a_month_without_a_year_is_that_month_of_any_year_and_reaches_into_the_next():
    assert covered("in December", date(2019, 12, 1))
    assert covered("in December", date(2024, 1, 7))
    assert not covered("in December", date(2024, 1, 8))
    assert not covered("in December 2022", date(2023, 12, 5))


@pytest.mark.parametrize(
    ("phrase", "first", "last"),
    [
        ("yesterday", "2026-12-28", "2026-12-28"),
        ("last week", "2026-12-21", "2026-12-28"),
        ("last month", "2026-11-01", "2026-11-30"),
        ("in March", "2026-03-01", "2026-03-31"),
        ("on 18 December", "2026-12-18", "2026-12-18"),
        ("in the last ten days", "2026-12-19", "2026-12-29"),
        ("three days ago", "2026-12-26", "2026-12-26"),
        ("last Friday", "2026-12-25", "2026-12-25"),
    ],
)
def test_a_time_in_everyday_words_is_a_period(phrase, first, last):
    reading = read(f"What did we talk about {phrase}?", speakers=[])
    assert [(str(each.first), str(each.last)) for each in reading.periods] == [(first, last)]
    assert reading.is_about_periods


def test_a_tenants_own_language_is_read_too():
    reading = read("¿De qué hablamos ayer?", speakers=[], language="spanish")
    assert ([each.first for each in reading.periods], reading.is_about_periods) == (
        [date(2026, 12, 28)],
        True,
    )


@pytest.mark.parametrize("query", ["May I cancel?", "it may work", "did they march on?"])
def test_a_verb_is_not_a_month(query):
    assert not read(query, speakers=[]).periods


@pytest.mark.parametrize("query", ["31 February 2024", "0 March", "March 0000", "2024-13-45", "99 March"])
def test_an_impossible_date_covers_nothing(query):
    assert not covered(query, date(2024, 3, 2))


@pytest.mark.parametrize("query", ["what is Ana Ruiz's job?", "what is ana\u2019s job?", "what is ÁNA job?"])
def test_a_speaker_is_known_by_full_name_or_first_name_and_taken_out_of_the_query(query):
    reading = read(query, speakers=["Ana Ruiz", "Ben"])
    assert (reading.subject, reading.speakers) == ("what is job?", {"Ana Ruiz"})


@pytest.mark.parametrize("query", ["Will it rain?", "when will support call?", "is the banana ripe?", "a (b"])
def test_an_everyday_word_is_not_taken_for_a_speaker(query):
    reading = read(query, speakers=["Will", "Support", "The Bank", "Ana", "(", " "])
    assert (reading.subject, reading.speakers) == (query, set())


def test_a_name_that_is_also_a_word_counts_when_written_as_a_name():
    assert read("what did Will buy?", speakers=["Will"]).speakers == {"Will"}


def test_a_query_of_just_a_name_is_kept_whole():
    assert read("Ana?", speakers=["Ana"]).subject == "Ana?"
