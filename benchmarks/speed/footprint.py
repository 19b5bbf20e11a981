"""The service's memory as recalls go by, and the time that it takes to start. Linux only."""

import random
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import psutil

from benchmarks.quality.asking import as_sent
from benchmarks.quality.datasets import locomo
from benchmarks.speed.loading import load
from benchmarks.speed.timing import Line, report
from harness.service import Client, Service, start_service

READINGS = 20
IDLE_SECONDS = 5


def over_many_recalls(data: Path, *, recalls: int, clients: int) -> None:
    suite = locomo(data)
    users = sorted({turn.user for turn in suite.turns})
    words = sorted({word for question in suite.questions for word in question.text.split()})

    def ask(client: Client, seed: int) -> None:
        """Next to no query is asked twice, so that a cache of them would show."""
        chance = random.Random(seed)
        with Line(client) as line:
            for _ in range(share):
                line.recall(
                    " ".join(chance.sample(words, chance.randint(2, 4))), user_id=chance.choice(users)
                )

    share = recalls // READINGS // clients
    unlimited = {"RECALLD_MAX_REQUESTS_PER_MINUTE": str(10**9)}
    with start_service(env=unlimited) as service, ThreadPoolExecutor(clients) as pool:
        client = service.new_tenant()
        [web] = [process for process in service.processes() if "web" in process.cmdline()]
        report("The web process, resident, at its start", _resident(web))
        load(client, [as_sent(turn) for turn in suite.turns])
        report(f"  after {len(suite.turns)} turns", _resident(web))
        for reading in range(1, READINGS + 1):
            list(pool.map(partial(ask, client), range(reading * clients, (reading + 1) * clients)))
            report(f"  after {reading * share * clients} recalls", _resident(web))
        _show_whole(service, "Everything, idle after that")


def after_a_start() -> None:
    with tempfile.TemporaryDirectory(prefix="recalld-") as data_dir:
        with start_service(data_dir=Path(data_dir)):
            pass
        began = time.perf_counter()
        with start_service(data_dir=Path(data_dir)) as service:
            report("Second start, until ready", f"{time.perf_counter() - began:.1f} s")
            _show_whole(service, "Everything, idle after a start")


def _resident(process: psutil.Process) -> str:
    return f"{process.memory_info().rss / 1e6:.1f} MB"


def _show_whole(service: Service, what: str) -> None:
    """By proportional set size, which counts a shared page once."""
    time.sleep(IDLE_SECONDS)
    processes = service.processes()
    megabytes = sum(process.memory_full_info().pss for process in processes) / 1e6
    report(what, f"{megabytes:.0f} MB in {len(processes)} processes")
