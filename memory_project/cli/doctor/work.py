"""Check the embedders, the schedules, the worker and its jobs."""

from collections.abc import Iterator
from datetime import timedelta

from django.conf import settings
from django_q.models import Schedule

from memory_project.cli.doctor import Finding, error, ok, warning
from memory_project.schedules import ROUTINES
from memory_project.server import worker_health
from recall.embedders import EmbedderError, get_embedder, resolve_embedder_id
from tenants.models import Tenant

WORKER_MISSED_AFTER = timedelta(minutes=2)
LONG_WAIT = timedelta(minutes=15)
JOBS_SCREEN = "Read its error under Settings, Jobs, and in the worker's log."


def embedders() -> Iterator[Finding]:
    """Check each embedder in use by embedding one fixed word. No tenant's text is sent."""
    in_use = {
        name for pair in Tenant.objects.values_list("embedder", "next_embedder").distinct() for name in pair
    }
    for name in sorted({settings.EMBEDDER, *in_use} - {""}):
        try:
            get_embedder(resolve_embedder_id(name)).embed_query("ready")
        except EmbedderError as fault:
            fix = "Check that setting and the network. `recalld model fetch` downloads a local model."
            yield error("embedder", f"{name}: {fault}", fix=fix)
        else:
            yield ok("embedder", f"{name} answers.")


def schedules() -> Iterator[Finding]:
    repeats = dict(Schedule.objects.values_list("func", "repeats"))
    faults = [
        error(
            "schedules",
            f'"{routine.name}" is {"switched off" if routine.task in repeats else "missing"}.',
            fix="Set its repeats to -1 in /admin/system/."
            if routine.task in repeats
            else "Run `recalld migrate`.",
        )
        for routine in ROUTINES
        if not repeats.get(routine.task)
    ]
    yield from faults or [ok("schedules", f"All {len(ROUTINES)} are in place.")]


def worker() -> Finding:
    if (delay := worker_health.schedule_delay()) > WORKER_MISSED_AFTER:
        detail = f"None is running: a schedule is {_minutes(delay)} late."
        return error("worker", detail, fix="Start `recalld serve` or `recalld worker`, and read its log.")
    return ok("worker", f"No schedule is more than {_minutes(WORKER_MISSED_AFTER)} late.")


def jobs() -> Iterator[Finding]:
    faults = [fault for backlog in worker_health.backlogs() for fault in _faults_of(backlog)]
    yield from faults or [ok("jobs", "None has failed in the last day, is held up, or has waited long.")]


def _faults_of(backlog: worker_health.Backlog) -> Iterator[Finding]:
    if backlog.failed:
        fix = f"{JOBS_SCREEN} `recalld retry` queues failed sources again."
        yield warning("jobs", f"{backlog.kind}: {backlog.failed} failed in the last day.", fix=fix)
    if backlog.held_up:
        yield warning("jobs", f"{backlog.kind}: {backlog.held_up} held up by an error.", fix=JOBS_SCREEN)
    if backlog.longest_wait > LONG_WAIT:
        detail = f"{backlog.kind}: one has waited for {_minutes(backlog.longest_wait)}."
        yield warning("jobs", detail, fix="If a worker is running, raise RECALLD_WORKERS or start another.")


def _minutes(span: timedelta) -> str:
    return f"{span // timedelta(minutes=1):,} minutes"
