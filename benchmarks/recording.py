"""Recording in the background while the service is killed: `python -m benchmarks.recording`.

Turns come at a steady pace. Once some are stored, every process of the service gets SIGKILL, Postgres's
too, and the service starts again on the same port. The run fails unless each turn is there once, in order.
"""

import random
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import click
import psutil

from benchmarks.prose import paragraphs
from benchmarks.speed.timing import report, seconds
from harness.service import Service, start_service
from recalld_client import Conversation, Recalld, Unrecorded

PACE_SECONDS = 0.03
SETTINGS = {"RECALLD_WORKERS": "1"}


def record_all(chat: Conversation, texts: list[str]) -> list[float]:
    timings = []
    for text in texts:
        timings.append(seconds(partial(chat.record, {"role": "user", "content": text})))
        time.sleep(PACE_SECONDS)
    return timings


def kill(service: Service) -> None:
    processes = service.processes()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(processes, timeout=2)


@click.command(help=__doc__)
@click.option("--turns", default=1000, type=click.IntRange(min=100))
def main(turns: int) -> None:
    chance = random.Random(1)
    texts = [f"Turn {number}. {paragraphs(chance, 1)[:120]}" for number in range(turns)]
    failures: list[Unrecorded] = []
    with tempfile.TemporaryDirectory(prefix="recalld-") as folder, ThreadPoolExecutor(1) as caller:
        with start_service(data_dir=Path(folder), env=SETTINGS) as service:
            memory = Recalld(service.url, api_key=service.new_tenant().api_key, on_error=failures.append)
            chat = memory.conversation(user_id="u1", background=True)
            recording = caller.submit(record_all, chat, texts)
            while (stored := memory.get_stats()["turns"]) < turns // 5 and not failures:
                time.sleep(0.1)
            kill(service)
        killed_at = time.monotonic()
        with start_service(data_dir=Path(folder), env=SETTINGS, port=urlsplit(service.url).port or 0), memory:
            outage = time.monotonic() - killed_at
            timings = recording.result()
            chat.flush()
            arrived = [each["text"] for each in memory.list_sources(user_id="u1", session_id=chat.session_id)]
    cuts = statistics.quantiles(timings, n=100, method="inclusive")
    report("Killed", f"with {stored:,} turns stored, and down for {outage:.0f} s")
    report("Arrived", f"{len(arrived):,} of {turns:,}; {len(failures)} batches given up on")
    report("Added to the caller", f"median {cuts[49] * 1000:.3f} ms, p99 {cuts[98] * 1000:.3f} ms")
    if arrived != texts or stored == turns:
        raise click.ClickException("The turns did not all arrive once and in order, across an outage.")


if __name__ == "__main__":
    main()
