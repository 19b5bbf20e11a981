"""What a scope's size does to a recall. The two scopes are in one tenant, and are asked in turn."""

import random
import time
from collections.abc import Mapping, Sequence
from itertools import count, islice
from pathlib import Path

from benchmarks.quality.datasets import locomo
from benchmarks.quality.suites import Turn
from benchmarks.speed.loading import Item, load
from benchmarks.speed.timing import Line, Spread, report
from harness.service import start_service

SETTLE_SECONDS = 15
"""For what follows a bulk load in the background."""


def small_against_large(data: Path, *, sizes: tuple[int, int], questions: int) -> None:
    suite, chance = locomo(data), random.Random(0)
    large = _turns(suite.turns, sizes[1])
    asked = [question.text for question in chance.sample(suite.questions, 2 * questions)]
    with start_service() as service:
        client = service.new_tenant()
        for size in sizes:
            load(client, [{**turn, "user_id": str(size)} for turn in chance.sample(large, size)])
        time.sleep(SETTLE_SECONDS)
        with Line(client) as line:
            for size in sizes:
                first = line.recall("What happened?", user_id=str(size))
                report(f"The first recall in {size} chunks", f"{first.milliseconds:.1f} ms")
            _show("At rest", _ask(line, asked[:questions], sizes=sizes, writing=False))
            _show("After each new turn", _ask(line, asked[questions:], sizes=sizes, writing=True))


def _turns(turns: Sequence[Turn], size: int) -> list[Item]:
    """LoCoMo's turns; when they run out, each joined with the next, and so on."""
    joined = (
        {
            "role": "user",
            "speaker": turn.speaker or "",
            "content": " ".join(t.text for t in turns[at : at + run]),
        }
        for run in count(1)
        for at, turn in enumerate(turns)
    )
    return list(islice(joined, size))


def _ask(line: Line, queries: Sequence[str], *, sizes: Sequence[int], writing: bool) -> dict[int, Spread]:
    recalls: dict[int, list[float]] = {size: [] for size in sizes}
    writes = []
    for query in queries:
        for size in sizes:
            if writing:
                turn = {
                    "user_id": str(size),
                    "session_id": "s",
                    "turns": [{"role": "user", "content": query}],
                }
                writes.append(line.post("/v1/turns", turn).milliseconds)
            recalls[size].append(line.recall(query, user_id=str(size)).milliseconds)
    if writes:
        report("Writing one turn, until it can be recalled", Spread.of(writes))
    return {size: Spread.of(timings) for size, timings in recalls.items()}


def _show(when: str, spreads: Mapping[int, Spread]) -> None:
    for size, spread in spreads.items():
        report(f"{when}, {size} chunks", spread)
    small, large = spreads.values()
    report(
        "  large over small", f"median {large.median / small.median:.2f}x, p95 {large.p95 / small.p95:.2f}x"
    )
