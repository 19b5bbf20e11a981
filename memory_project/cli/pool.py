"""django-q2's pool of processes, kept at work when one of them, or Postgres, is killed."""

import logging
import multiprocessing
import signal
import sys
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from multiprocessing.process import BaseProcess
from multiprocessing.synchronize import Event
from typing import Any

import click
from django.db import InterfaceError, OperationalError, connections
from django_q.brokers.orm import ORM
from django_q.cluster import Sentinel

from recall.indexing.ann import maintenance
from recalld_core import jobs

WATCH_SECONDS = 1.0
START_AFRESH = 75  # the guard's exit status
_FORKING = multiprocessing.get_context("fork")

logger = logging.getLogger(__name__)


def run_pool() -> None:
    """Until SIGTERM or Ctrl-C, which let the tasks in hand finish."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    keeper = _fork(_keep_up)
    guard, stop = _start_guard()
    try:
        while guard.exitcode in (None, START_AFRESH):
            if guard.exitcode == START_AFRESH:
                logger.warning("A process of the worker was killed. Starting the pool afresh.")
                guard, stop = _start_guard()
            if not keeper.is_alive():
                keeper = _fork(_keep_up)
            _wake_if_due()
            guard.join(WATCH_SECONDS)
        raise click.ClickException("The job cluster failed.")
    except KeyboardInterrupt:
        stop.set()
        guard.join()
    finally:
        keeper.kill()


def _fork(target: Callable[..., object], *arguments: object) -> BaseProcess:
    connections.close_all()  # one cannot be shared with a fork
    process = _FORKING.Process(target=target, args=arguments)
    process.start()
    return process


def _start_guard() -> tuple[BaseProcess, Event]:
    """With the event that stops it."""
    stop, started = _FORKING.Event(), _FORKING.Event()
    return _fork(_Guard, stop, started, uuid.uuid4(), _PatientBroker()), stop


def _keep_up() -> None:
    """Its threads get a process of their own, since it is not safe to fork beside them."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    maintenance.start()
    threading.Event().wait()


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

    def acknowledge(self, task_id: int) -> None:
        """A task that is not struck off runs again, which is harmless. Raising would end the monitor."""
        with suppress(InterfaceError, OperationalError):
            super().acknowledge(task_id)
