"""Work out what one recall teaches each of the passages that it returned."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntFlag
from typing import NamedTuple
from uuid import UUID

WENT_WELL = ("helpful", "follow_up")

# Weights are whole thousandths, so that a credit can be taken back exactly. They were chosen on Banking77.
NAMED = 3_000
FIRST_TRY = 500
REPHRASED = 2_000
TEMPERATURE = 0.05
ALREADY_SHOWN = 0.1


class Cue(IntFlag):
    """These flags say which queries become cues, the past queries by which search can also find a passage."""

    NONE = 0
    OWN = 1
    FAILED = 2


class Returned(NamedTuple):
    chunk_id: UUID
    passage_id: UUID
    score: float


class Heard(NamedTuple):
    """This holds the fields of a signal that decide a credit.

    Stored credits hold a checksum of its repr, so renaming the class or a field has them all judged again.
    """

    kind: str
    inferred: bool
    named: bool
    chunk_ids: Sequence[UUID]
    strength: float


@dataclass(frozen=True, kw_only=True)
class FailedTry:
    """This describes the failed recall that a successful recall rephrased."""

    shown: Collection[UUID] = ()
    """The failed recall returned these passages."""
    cosines: Mapping[UUID, float] = field(default_factory=dict)
    """This maps each passage that the rephrase returned to its cosine with the failed query."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Share:
    """A share is one passage's part of a credit."""

    passage_id: UUID
    mark: int
    """The mark is 1 if the recall went well for the passage, -1 if it went badly, and otherwise 0."""
    vote: int
    """The vote equals the mark, or is 0 if the same person has already voted on the passage that week."""
    weight: int = 0
    cues: int = Cue.NONE


def decisive(signals: Sequence[Heard]) -> list[Heard]:
    """Return the signals that count, given a recall's signals oldest first. Later ones in the result win.

    Inferred signals count only if no signal was given, and thumbs outrank the other kinds.
    """
    given = [signal for signal in signals if not signal.inferred]
    return sorted(given or signals, key=lambda signal: signal.kind in ("helpful", "unhelpful"))


def went_well(signals: Sequence[Heard]) -> bool:
    return any(signal.kind in WENT_WELL for signal in _last_words(signals).values())


def shares_of(
    hits: Sequence[Returned], signals: Sequence[Heard], *, failed: FailedTry | None = None
) -> list[Share]:
    """Divide a recall's credit among its hits.

    A chunk that the feedback named gets full credit. Otherwise a smaller credit is spread over the hits.
    """
    last_words = _last_words(signals)
    liked = {chunk_id: signal for chunk_id, signal in last_words.items() if signal.kind in WENT_WELL}
    is_rephrase = failed is not None
    if named := [hit for hit in hits if hit.chunk_id in liked and liked[hit.chunk_id].named]:
        taught = dict.fromkeys(named, (NAMED, Cue.OWN | (Cue.FAILED if is_rephrase else Cue.NONE)))
    else:
        odds = _odds([hit for hit in hits if hit.chunk_id in liked], failed or FailedTry())
        likeliest = max(odds, key=odds.__getitem__, default=None)
        taught = {
            hit: (
                round(share * (REPHRASED if is_rephrase else FIRST_TRY) * liked[hit.chunk_id].strength),
                Cue.FAILED if is_rephrase and hit is likeliest else Cue.NONE,
            )
            for hit, share in odds.items()
        }
    shares = []
    for hit in hits:
        mark = 1 if hit.chunk_id in liked else -(hit.chunk_id in last_words)
        weight, cues = taught.get(hit, (0, Cue.NONE))
        shares.append(Share(passage_id=hit.passage_id, mark=mark, vote=mark, weight=weight, cues=int(cues)))
    return shares


@dataclass
class Allowance:
    """An allowance limits a person to one vote, and one credit's weight, per passage in each week."""

    voted: set[UUID] = field(default_factory=set)
    weights: dict[UUID, int] = field(default_factory=dict)

    def spend(self, share: Share) -> Share:
        """Return as much of the share as is still allowed, and count it as spent."""
        weight = max(0, share.weight - self.weights.get(share.passage_id, 0))
        vote = 0 if share.passage_id in self.voted else share.vote
        if (weight, vote) != (share.weight, share.vote):
            share = replace(share, vote=vote, weight=weight, cues=share.cues if weight else 0)
        self.note(share)
        return share

    def note(self, spent: Share) -> None:
        self.weights[spent.passage_id] = self.weights.get(spent.passage_id, 0) + spent.weight
        if spent.vote:
            self.voted.add(spent.passage_id)


def _last_words(signals: Sequence[Heard]) -> dict[UUID, Heard]:
    return {chunk_id: signal for signal in decisive(signals) for chunk_id in signal.chunk_ids}


def _odds(hits: Sequence[Returned], failed: FailedTry) -> dict[Returned, float]:
    """Estimate how likely each hit is to be the one that helped.

    A hit is likelier if it suits both queries, and if the failed recall had not already returned it.
    """
    fits = {hit: hit.score + failed.cosines.get(hit.passage_id, 0.0) for hit in hits}
    best = max(fits.values(), default=0.0)
    odds = {
        hit: math.exp((fit - best) / TEMPERATURE) * (ALREADY_SHOWN if hit.passage_id in failed.shown else 1)
        for hit, fit in fits.items()
    }
    total = math.fsum(odds.values())
    return {hit: each / total for hit, each in odds.items()}
