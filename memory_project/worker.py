"""The worker's processes: several run jobs, and one each runs schedules, sends webhooks and maintains scopes.

The processes share nothing but the database, so any of them can be killed and replaced without the others.
"""

import faulthandler
import logging
import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing.process import BaseProcess

from django.conf import settings
from django.db import InterfaceError, OperationalError, close_old_connections, connections
from django.utils import timezone
from django.utils.module_loading import import_string
from django_q.brokers import get_broker
from django_q.models import OrmQ
from django_q.monitor import save_task
from django_q.scheduler import scheduler

from integrations.webhooks.dispatcher import Dispatcher
from recall.indexing.ann import maintenance
from recalld_core import jobs

POLL_SECONDS = 0.2
"""How often an idle process looks for a job. It polls because LISTEN does not work through PgBouncer."""
SCHEDULE_SECONDS = 10
PAUSE_AFTER_ERROR_SECONDS = 1
SLICES_PER_PROCESS = 50_000
"""A job process is replaced after this many slices, which frees any memory that it has leaked."""

logger = logging.getLogger(__name__)


class Worker:
    """Runs the processes until SIGTERM or Ctrl-C, and then lets each finish the work that it has in hand."""

    def __init__(self) -> None:
        self._first_pid = os.getpid()
        self._stopping = False

    def run(self) -> None:
        # Each fork inherits this handler, which then sets the fork's own copy of the flag.
        for stop in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop, self._stop)
        loops = [self._maintain_large_scopes, self._run_schedules, self._send_webhooks]
        loops += [self._run_jobs] * settings.WORKERS
        processes = [_fork(loop) for loop in loops]
        try:
            while self._sleep(POLL_SECONDS):
                for index, process in enumerate(processes):
                    if process.exitcode:
                        logger.warning("A process of the worker ended (%s). Replacing it.", process.exitcode)
                    if not process.is_alive():
                        processes[index] = _fork(loops[index])
        finally:
            for process in processes:
                process.terminate()
            for process in processes:
                process.join()

    def _run_jobs(self) -> None:
        slices = 0
        while slices < SLICES_PER_PROCESS and self._should_go_on():
            with _surviving_errors():
                if jobs.due().exists() and run_next_job():
                    slices += 1
                else:
                    time.sleep(POLL_SECONDS)

    def _run_schedules(self) -> None:
        while self._sleep(SCHEDULE_SECONDS):
            with _surviving_errors():
                run_due_schedules()

    def _send_webhooks(self) -> None:
        dispatcher = Dispatcher()
        while self._should_go_on():
            with _surviving_errors():
                if not dispatcher.step():
                    time.sleep(POLL_SECONDS)
        with _surviving_errors():
            dispatcher.finish()

    def _maintain_large_scopes(self) -> None:
        """Run the maintenance threads, in their own process because forking beside threads is unsafe."""
        maintenance.start()
        while self._sleep(POLL_SECONDS):
            pass

    def _stop(self, *_: object) -> None:
        self._stopping = True

    def _should_go_on(self) -> bool:
        """Return False once this process was told to stop, or the worker's first process has died."""
        return not self._stopping and self._first_pid in (os.getpid(), os.getppid())

    def _sleep(self, seconds: float) -> bool:
        """Sleep for this long and return True, or return False as soon as the process should stop."""
        end = time.monotonic() + seconds
        while self._should_go_on() and time.monotonic() < end:
            time.sleep(POLL_SECONDS)
        return self._should_go_on()


def run_next_job() -> bool:
    """Run one slice of the next job within its kind's time limit, and return False if no job was due."""
    close_old_connections()
    job = jobs.claim()
    if job is not None:
        with _exit_if_hung(jobs.KINDS[job.kind].hung_after.total_seconds()):
            jobs.run_claimed(job)
    return job is not None


def run_due_schedules() -> None:
    """Have django-q2 queue a task for each schedule that is due, and run every task in its queue."""
    broker = get_broker()
    scheduler(broker)
    while leased := broker.dequeue():
        for queue_id, payload in leased:
            task = OrmQ(payload=payload).task
            try:
                with _exit_if_hung(settings.Q_CLUSTER["timeout"]):
                    function = task["func"] if callable(task["func"]) else import_string(task["func"])
                    function(*task["args"], **task["kwargs"])
            except Exception as error:
                logger.exception("Failed '%s'", task.get("func", "a task signed with another SECRET_KEY"))
                if "func" in task:  # Only the error's type is stored, since its message may quote a tenant.
                    outcome = {"success": False, "result": type(error).__name__, "stopped": timezone.now()}
                    save_task(task | outcome, broker)
            broker.acknowledge(queue_id)


def _fork(loop: Callable[[], None]) -> BaseProcess:
    connections.close_all()  # A database connection cannot be shared with a fork.
    process = multiprocessing.get_context("fork").Process(target=loop)
    process.start()
    return process


@contextmanager
def _exit_if_hung(seconds: float) -> Iterator[None]:
    """End the process, printing its stack, if the block takes this long. This works in native code too."""
    faulthandler.dump_traceback_later(seconds, exit=True)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()


@contextmanager
def _surviving_errors() -> Iterator[None]:
    """Pause and reconnect after an error. A database outage is not logged, since it repeats each second."""
    try:
        yield
    except Exception as error:
        if not isinstance(error, InterfaceError | OperationalError):
            logger.exception("The worker met an unexpected error.")
        connections.close_all()
        time.sleep(PAUSE_AFTER_ERROR_SECONDS)
