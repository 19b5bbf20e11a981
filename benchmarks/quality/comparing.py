"""Keeping a run, and telling a real difference between two runs from noise."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.quality.asking import Outcome

RESAMPLES = 2000


def save(outcomes: Sequence[Outcome], path: Path) -> None:
    path.write_text("".join(f"{json.dumps(asdict(outcome))}\n" for outcome in outcomes))


def load(path: Path) -> list[Outcome]:
    return [Outcome(**json.loads(line)) for line in path.read_text().splitlines()]


def summary(outcomes: Sequence[Outcome]) -> str:
    values = [outcome.value for outcome in outcomes]
    low, high = _interval(values)
    silenced = fmean(outcome.silenced for outcome in outcomes)
    return (
        f"{fmean(values):.3f} ({low:.3f} to {high:.3f}) on {len(values)}; the floor silenced {silenced:.1%}"
    )


def difference(before: Sequence[Outcome], after: Sequence[Outcome]) -> str:
    """Pair by pair, on the questions that both runs asked."""
    earlier = {outcome.question: outcome.value for outcome in before}
    gains = [outcome.value - earlier[outcome.question] for outcome in after if outcome.question in earlier]
    if not gains:
        return "no question in common"
    low, high = _interval(gains)
    verdict = "within noise" if low <= 0 <= high else "beyond noise"
    better, worse = sum(gain > 0 for gain in gains), sum(gain < 0 for gain in gains)
    return f"{fmean(gains):+.3f} ({low:+.3f} to {high:+.3f}), {verdict}: {better} better, {worse} worse"


def _interval(values: Sequence[float]) -> tuple[float, float]:
    """The mean's 95% bootstrap interval."""
    means = np.random.default_rng(0).choice(values, size=(RESAMPLES, len(values))).mean(axis=1)
    low, high = np.quantile(means, [0.025, 0.975])
    return float(low), float(high)
