"""Summarise the results of an evaluation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from recall.evaluation.trials import Trial

FLOOR_STEP = 0.05
STEPS_EACH_WAY = 4


@dataclass(frozen=True, kw_only=True)
class AtFloor:
    floor: float
    hits: int
    silenced_answerable: int
    silenced_unanswerable: int


@dataclass(frozen=True, kw_only=True)
class Missed:
    line: int
    question: str
    reason: str
    expected: list[str]
    found: list[str]


@dataclass(frozen=True, kw_only=True)
class Report:
    answerable: int
    unanswerable: int
    floor: float
    hits: int
    hit_rate: float | None
    misses: list[Missed]
    floors: list[AtFloor]

    @classmethod
    def of(cls, trials: Sequence[Trial]) -> Self:
        floor = trials[0].rules.floor
        answerable = sum(bool(trial.question.sources) for trial in trials)
        hits = _at_floor(trials, floor).hits
        others = (round(floor + FLOOR_STEP * step, 4) for step in range(-STEPS_EACH_WAY, STEPS_EACH_WAY + 1))
        return cls(
            answerable=answerable,
            unanswerable=len(trials) - answerable,
            floor=floor,
            hits=hits,
            hit_rate=hits / answerable if answerable else None,
            misses=[_missed(trial, reason) for trial in trials if (reason := _fault(trial))],
            floors=[_at_floor(trials, other) for other in others if -1 <= other <= 1],
        )


def _at_floor(trials: Sequence[Trial], floor: float) -> AtFloor:
    silenced = [trial.question for trial in trials if trial.is_silenced(floor)]
    return AtFloor(
        floor=floor,
        hits=sum(trial.is_hit(floor) for trial in trials),
        silenced_answerable=sum(bool(question.sources) for question in silenced),
        silenced_unanswerable=sum(not question.sources for question in silenced),
    )


def _fault(trial: Trial) -> str | None:
    if not trial.question.sources:
        return None if trial.is_silenced(trial.rules.floor) else "should_be_silent"
    if trial.is_hit(trial.rules.floor):
        return None
    return "below_floor" if trial.is_hit(floor=None) else "not_found"


def _missed(trial: Trial, reason: str) -> Missed:
    question = trial.question
    return Missed(
        line=question.line,
        question=question.text,
        reason=reason,
        expected=list(question.sources),
        found=list(dict.fromkeys(trial.found(floor=None))),
    )
