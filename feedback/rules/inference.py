"""Infer from the events of a session how each of its recalls went."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice
from uuid import UUID

from recall.embedders import Vectors

MAX_FOLLOW_UP_DELAY = timedelta(days=1)
"""A user who comes back later than this is not following up."""
LOOK_AHEAD = 50
"""At most this many events may stand between a recall and what the user says next."""
STRENGTH_FOR_EACH_RECALL, MAX_STRENGTH = 0.05, 1.5

# A bare "no" is left out, since it may answer the assistant's own question.
_CONTRADICTION = re.compile(
    r"""^\W* (?: wrong | incorrect | not\ (?:that|quite|true) ) \s* (?: [.,!] | $ )
      | ^\W* (?: no | nope ) \W+ (?: i\ (?:meant|said|asked) | not\ (?:that|this|what) | wrong ) \b
      | \b (?: that | this ) (?: '?s\ not | \ is\ not | \ isn'?t | \ was\ not | \ wasn'?t )
           \ (?: it | right | correct | true | what | the\ (?:one|answer) ) \b
      | \b (?: that'?s | (?:that|this)\ is | you'?re | you\ are ) \ (?: wrong | incorrect | mistaken ) \b
      | \b not\ what\ i\ (?: asked | meant | said | wanted | need | was ) \b
      | \b (?: does | did ) (?: n'?t | \ not ) \ answer\ my \b
      | \b you\ (?: misunderstood | got\ (?:it|that)\ wrong ) \b""",
    re.VERBOSE | re.IGNORECASE,
)


@dataclass(frozen=True, slots=True, kw_only=True)
class SessionEvent:
    """An event is a recall or a turn. A turn that holds a question and its answer both asks and answers."""

    at: datetime
    user_id: UUID | None
    text: str
    vector: Vectors | None
    asks: bool = True
    answers: bool = False
    recall_id: UUID | None = None
    exchange_id: str = ""
    cites: frozenset[UUID] = frozenset()


@dataclass(frozen=True, slots=True, kw_only=True)
class Inferred:
    recall_id: UUID
    kind: str
    at: datetime
    """This is the time of the event from which the signal was inferred."""
    strength: float = 1.0


def infer(events: Sequence[SessionEvent], *, rephrase_within: timedelta, alike: float) -> Iterator[Inferred]:
    """Yield the signals that one session's ordered events imply. A recall that nothing follows gets none."""
    recalls = sum(event.recall_id is not None for event in events)
    strength = min(1 + STRENGTH_FOR_EACH_RECALL * (recalls - 1), MAX_STRENGTH)
    for place, recall in enumerate(events):
        if recall.recall_id is None:
            continue
        later = events[place + 1 : place + 1 + LOOK_AHEAD]
        answered = _answered_after(recall, later)
        since = later[answered - 1].at if answered else recall.at
        asked = (e for e in islice(later, answered, None) if _is_next(e, recall, answered=bool(answered)))
        if (following := next(asked, None)) is None or following.at - since > MAX_FOLLOW_UP_DELAY:
            continue
        at_once = following.at - since <= rephrase_within
        if at_once and _cosine(recall, following) >= alike:
            yield Inferred(recall_id=recall.recall_id, kind="rephrase", at=following.at)
        elif contradicts(following.text):
            yield Inferred(recall_id=recall.recall_id, kind="correction", at=following.at)
        elif not at_once:
            yield Inferred(recall_id=recall.recall_id, kind="follow_up", at=following.at, strength=strength)


def contradicts(text: str) -> bool:
    """Return whether English text opens by objecting to an answer.

    Later matches are more likely quotations.
    """
    return bool(_CONTRADICTION.search(" ".join(text[:200].replace("\u2019", "'").split())))


def _answered_after(recall: SessionEvent, later: Sequence[SessionEvent]) -> int:
    """Count the later events up to and including the recall's answer. Return 0 if no answer was recorded."""
    for count, event in enumerate(later, 1):
        if event.answers and recall.recall_id in event.cites:
            return count
    asked_again_at = None
    for count, event in enumerate(later, 1):
        # A question that is recorded together with the answer is the one that the recall was made for.
        if asked_again_at and event.at > asked_again_at:
            break
        if event.answers and not event.cites:
            return count
        if _is_next(event, recall, answered=False):
            if event.recall_id:
                break
            asked_again_at = event.at
    return 0


def _is_next(event: SessionEvent, recall: SessionEvent, *, answered: bool) -> bool:
    if not event.asks or event.user_id != recall.user_id:
        return False
    if event.recall_id:
        return not recall.exchange_id or event.exchange_id != recall.exchange_id
    return answered or event.text.strip() != recall.text.strip()


def _cosine(one: SessionEvent, other: SessionEvent) -> float:
    return -1.0 if one.vector is None or other.vector is None else float(one.vector @ other.vector)
