"""When to kill what, and waiting for the jobs afterwards."""

import random
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import psycopg

from harness.faults.parts import Parts, Victim

# Dealt from a shuffled deck, so that even a short run has each kind.
DECK = (*Victim, Victim.WEB, Victim.WORKER, Victim.POSTGRES)
POLL_SECONDS = 0.02
AIM_SECONDS = 2
PATIENCE_SECONDS = 180

_IN_A_SLICE = """
    SELECT id, attempts FROM tenants_job WHERE finished_at IS NULL AND attempts > 0 AND run_after > now()
"""
_UNFINISHED = "SELECT FROM tenants_job WHERE finished_at IS NULL LIMIT 1"


@dataclass(kw_only=True)
class Killer:
    parts: Parts
    chance: random.Random
    operations: Callable[[], int]
    """How many have been acknowledged so far."""
    kills: Counter[Victim] = field(default_factory=Counter)
    cut_short: set[Any] = field(default_factory=set)
    """The slices that were seen to hold a lease while no worker was alive."""

    def run(self, *, kills: int, operations: int) -> None:
        """Return once there have been that many of both. Each kill waits for the service to be back."""
        victims: list[Victim] = []
        for left in range(kills, 0, -1):
            victims = victims or self._deal(left)
            gap = max(operations - self.operations(), operations // kills) / (left + 1)
            self._wait_for_operations(self.operations() + 1 + round(gap * self.chance.uniform(0.2, 1.8)))
            self._require(self.parts.worker_is_up, "The worker did not come back.")
            victim = victims.pop()
            if victim in (Victim.WORKER, Victim.POOL_PROCESS):
                self._wait_for_a_slice()
            self.parts.kill(victim, chance=self.chance)
            self.kills[victim] += 1
            self.parts.ensure_running()
            if victim in (Victim.WORKER, Victim.EVERYTHING):  # the new one takes a second to start
                with self.parts.connect() as database:
                    self.cut_short.update(database.execute(_IN_A_SLICE))
        self._wait_for_operations(max(operations, self.operations() + 1))

    def wait_for_jobs(self) -> None:
        """Nothing prods the service meanwhile. A job that is still not done is for the checks to report."""
        with self.parts.connect() as database:
            self._wait(lambda: not database.execute(_UNFINISHED).rowcount, seconds=PATIENCE_SECONDS)

    def _deal(self, left: int) -> list[Victim]:
        hand = list(DECK[:left])
        self.chance.shuffle(hand)
        return hand

    def _wait_for_operations(self, count: int) -> None:
        while (so_far := self.operations()) < count:
            self._require(lambda: self.operations() > so_far, "The service stopped answering.")

    def _wait_for_a_slice(self) -> None:
        """An idle worker has nothing to lose."""
        deadline = time.monotonic() + AIM_SECONDS
        with suppress(psycopg.OperationalError), self.parts.connect() as database:
            before = set(database.execute(_IN_A_SLICE))
            while set(database.execute(_IN_A_SLICE)) <= before and time.monotonic() < deadline:
                time.sleep(POLL_SECONDS / 4)
        time.sleep(self.chance.uniform(0, POLL_SECONDS))

    def _require(self, condition: Callable[[], bool], complaint: str) -> None:
        if not self._wait(condition, seconds=PATIENCE_SECONDS):
            raise TimeoutError(complaint)

    def _wait(self, condition: Callable[[], bool], *, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            # A web process or a worker that starts while Postgres is down exits, so start it again.
            self.parts.web.ensure_running()
            self.parts.worker.ensure_running()
            if condition():
                return True
            time.sleep(POLL_SECONDS)
        return False
