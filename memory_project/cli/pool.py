"""django-q2's pool of processes, kept at work when one of them, or Postgres, is killed."""

import logging
import multiprocessing
import signal
import sys
import time
import uuid
from datetime import timedelta
from typing import Any

import click
from django.db import InterfaceError, OperationalError, connections
from django_q.brokers.orm import ORM
from django_q.cluster import Sentinel

from tenants import jobs

WATCH_SECONDS = 1.0
START_AFRESH = 75  # the guard's exit status

logger = logging.getLogger(__name__)


def run_pool() -> None:
    """Until SIGTERM or Ctrl-C, which let the tasks in hand finish."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    while (status := _run_guard()) == START_AFRESH:
        logger.warning("A process of the worker was killed. Starting the pool afresh.")
    if status:
        raise click.ClickException("The job cluster failed.")


def _run_guard() -> int | None:
    forking = multiprocessing.get_context("fork")
    stop, started = forking.Event(), forking.Event()
    guard = forking.Process(target=_Guard, args=(stop, started, uuid.uuid4(), _PatientBroker()))
    connections.close_all()  # one cannot be shared with a fork
    guard.start()
    try:
        while guard.is_alive():
            _wake_if_due()
            guard.join(WATCH_SECONDS)
    except KeyboardInterrupt:
        stop.set()
        guard.join()
        return 0
    return guard.exitcode


def _wake_if_due() -> None:
    """Nothing else announces a job whose worker was killed, or that stood by for a web process that was."""
    try:
        if jobs.due_within(timedelta(0)).exists():
            jobs.wake_a_worker()
    except (InterfaceError, OperationalError):
        connections.close_all()


class _Guard(Sentinel):  # type: ignore[misc]
    def reincarnate(self, process: Any) -> None:
        """A process that waits on one of the pool's queues holds its lock. Killed, it holds it for ever."""
        was_busy = process in self.pool and process.timer.value > 0
        if process.exitcode is not None and process.exitcode < 0 and not was_busy:
            for each in multiprocessing.active_children():
                each.kill()
            sys.exit(START_AFRESH)
        super().reincarnate(process)


class _PatientBroker(ORM):  # type: ignore[misc]
    def dequeue(self) -> Any:
        """Left to itself, django-q2 answers even a moment's outage by taking no task for ten seconds."""
        try:
            return super().dequeue()
        except (InterfaceError, OperationalError):
            connections.close_all()
            time.sleep(WATCH_SECONDS)
            return None
