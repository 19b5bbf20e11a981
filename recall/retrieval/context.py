"""Render a context: the documents as blocks, then the person's profile, then their words in order of time.

A receipt's context is rendered again from its hits. To change the output, add a row to `results.RENDERERS`
and keep this rendering for the old receipts.
"""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import cache
from itertools import groupby
from uuid import UUID

from recall.models.sources import PAIR
from recall.ranking.scoring import Section
from recall.retrieval import blocks
from recall.retrieval.answers import Basis, Result

PROFILE_NOTE = "What the user has said about themselves, and about how they want to be answered."
SUMMARY_NOTE = "A language model wrote this summary of the conversations."
CHANGED = " [may have changed since]"
# The names are spelled out, because `strftime` follows the server's locale.
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
# A recall's id is random. If it were counted itself, the same request could get a result more or less.
_COSTLIEST_ID = UUID("f7" * 16)  # Each of its characters is a token.


def render(given: Sequence[Result], *, recall_id: UUID, now: datetime) -> str | None:
    """Return the text for a prompt. Dates are given in the time zone of `now`."""
    return "".join(_pieces(given, recall_id, now)) if any(each.quote for each in given) else None


def fit(
    given: Sequence[Result], *, now: datetime, max_tokens: int, count: Callable[[str], int]
) -> list[Result]:
    """Return as much as fits in the token budget, in order. What is too long is skipped for the next."""
    cost = cache(count)
    kept: list[Result] = []
    for result in given:
        if sum(map(cost, _pieces([*kept, result], _COSTLIEST_ID, now))) <= max_tokens:
            kept.append(result)
    return kept


def _pieces(given: Sequence[Result], recall_id: UUID, now: datetime) -> Iterator[str]:
    turns = [each for each in given if each.kind == "turn" and each.quote]
    documents = [each for each in given if each.section is Section.RESULT and each.kind != "turn"]
    today = f"Today is {_WEEKDAYS[now.weekday()]}, {now.date()} ({now.tzinfo})."
    yield f'<recalled id="{recall_id}">\n{blocks.PREFACE} {today}\n'
    for document in blocks.in_reading_order(documents):
        yield blocks.block(document, day=_local(document, now).date(), origin=document.origin)
    for section, note in ((Section.PROFILE, PROFILE_NOTE), (Section.SUMMARY, SUMMARY_NOTE)):
        if lines := [each for each in given if each.section is section]:
            yield f'<memory source="{section}" note="{note}">\n'
            for line in sorted(lines, key=_order):
                yield f"{_local(line, now).date()}: {_words(line)}\n"
            yield "</memory>\n"
    if turns:
        yield '<memory source="conversations">\n'
        yield from _conversations(sorted(turns, key=_order), now)
        yield "</memory>\n"
    yield "</recalled>"


def _conversations(turns: Sequence[Result], now: datetime) -> Iterator[str]:
    """Give one line to each quote, under its date. A time is added where the order within a day matters."""
    for day, group in groupby(turns, key=lambda each: _local(each, now).date()):
        quotes = list(group)
        is_timed = len({(each.occurred_at.hour, each.occurred_at.minute) for each in quotes}) > 1 and (
            day == now.date() or any(each.changed for each in quotes)
        )
        yield f"{day}\n"
        for each in quotes:
            time = f"{_local(each, now):%H:%M} " if is_timed else ""
            yield f"{time}{_speaker(each)}: {_words(each)}\n"


def _speaker(result: Result) -> str:
    role = "user and assistant" if result.role == PAIR else result.role or "note"
    name = role if result.speaker in ("", role) else f"{result.speaker} ({role})"
    return _one_line(name) + (" [stale]" if result.basis is Basis.STALE else "")


def _words(result: Result) -> str:
    return _one_line(result.quote) + (CHANGED if result.changed else "")


def _one_line(text: str) -> str:
    """Keep stored text on one line and free of our tags, so that it cannot pass for another speaker's."""
    return blocks.escaped(" ".join(text.split()))


def _local(result: Result, now: datetime) -> datetime:
    try:
        return result.occurred_at.astimezone(now.tzinfo)
    except OverflowError:  # The first and the last day of the calendar do not exist in every time zone.
        return result.occurred_at


def _order(result: Result) -> tuple[object, ...]:
    return result.occurred_at, result.source_id, result.start
