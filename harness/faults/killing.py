"""Decide when to kill which part of the service, and wait for the jobs to finish afterwards."""

import random
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import psycopg

from harness.faults.parts import Parts, Victim

# Victims are dealt from a shuffled deck, so that even a short run kills each kind.
DECK = (*Victim, Victim.WEB, Victim.WORKER, Victim.POSTGRES)
POLL_SECONDS = 0.02
AIM_SECONDS = 2
TIMEOUT_SECONDS = 180

_IN_A_SLICE = """
    SELECT id, attempts FROM tenants_job WHERE finished_at IS NULL AND attempts > 0 AND run_after > now()
"""
_UNFINISHED = "SELECT FROM tenants_job WHERE finished_at IS NULL LIMIT 1"


@dataclass(kw_only=True)
class Killer:
    parts: Parts
    chance: random.Random
    operations: Callable[[], int]
    """Returns how many operations have been acknowledged so far."""
    kills: Counter[Victim] = field(default_factory=Counter)
    cut_short: set[Any] = field(default_factory=set)
    """The slices that were seen to hold a lease while no worker was alive."""

    def run(self, *, kills: int, operations: int) -> None:
        """Kill parts until both counts are reached.

        Each kill waits until the service has recovered from the last.
        """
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
            if victim in (Victim.WORKER, Victim.EVERYTHING):  # The new worker takes a second to start.
                with self.parts.connect() as database:
                    self.cut_short.update(database.execute(_IN_A_SLICE))
        self._wait_for_operations(max(operations, self.operations() + 1))

    def wait_for_jobs(self) -> None:
        """Wait for the jobs to finish, without sending any request.

        The checks report a job that is still unfinished.
        """
        with self.parts.connect() as database:
            self._wait(lambda: not database.execute(_UNFINISHED).rowcount, seconds=TIMEOUT_SECONDS)

    def _deal(self, left: int) -> list[Victim]:
        hand = list(DECK[:left])
        self.chance.shuffle(hand)
        return hand

    def _wait_for_operations(self, count: int) -> None:
        while (so_far := self.operations()) < count:
            self._require(lambda: self.operations() > so_far, "The service stopped answering.")

    def _wait_for_a_slice(self) -> None:
        """Wait until the worker starts a slice, since killing an idle worker would test nothing."""
        deadline = time.monotonic() + AIM_SECONDS
        with suppress(psycopg.OperationalError), self.parts.connect() as database:
            before = set(database.execute(_IN_A_SLICE))
            while set(database.execute(_IN_A_SLICE)) <= before and time.monotonic() < deadline:
                time.sleep(POLL_SECONDS / 4)
        time.sleep(self.chance.uniform(0, POLL_SECONDS))

    def _require(self, condition: Callable[[], bool], complaint: str) -> None:
        if not self._wait(condition, seconds=TIMEOUT_SECONDS):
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
