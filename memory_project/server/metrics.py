"""Serve `/metrics` for Prometheus. All label values are written in our code, and none comes from a caller."""

import os
from collections.abc import Iterator
from contextlib import closing

from django.conf import settings
from django.db import Error, connection, transaction
from django.http import HttpRequest, HttpResponse
from django.utils.crypto import constant_time_compare
from prometheus_client import CollectorRegistry, Counter, Histogram, disable_created_metrics, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from integrations import outcomes
from memory_project.environment import METRICS_FOLDER
from memory_project.server import worker_health
from recall.retrieval.answers import Answer, EmptyReason
from recall.retrieval.recall import after_recall
from recalld_core.api.problems import respond
from recalld_core.errors import NotFound, Unauthorized
from recalld_core.jobs import KINDS

SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
JOB_STATES = ("queued", "running", "held_up", "failed")

disable_created_metrics()  # type: ignore[no-untyped-call]
_of_this_process = CollectorRegistry()
requests = Counter(
    "recalld_requests", "Requests answered.", ["method", "route", "status"], registry=_of_this_process
)
request_seconds = Histogram(
    "recalld_request_seconds",
    "From a request's first line to its answer's last byte.",
    ["method", "route"],
    buckets=SECONDS,
    registry=_of_this_process,
)
queued_requests = Counter(
    "recalld_queued_requests", "Requests that found every thread taken.", registry=_of_this_process
)
recalls = Counter("recalld_recalls", "Recalls by applications.", registry=_of_this_process)
empty_recalls = Counter(
    "recalld_empty_recalls", "Recalls with no result.", ["reason"], registry=_of_this_process
)
degraded_recalls = Counter(
    "recalld_degraded_recalls",
    "Recalls by keywords alone, for lack of an embedder.",
    registry=_of_this_process,
)
_empty_by_reason = {reason: empty_recalls.labels(reason.value) for reason in EmptyReason}


def _count_recall(answer: Answer) -> None:
    recalls.inc()
    if answer.empty_reason:
        _empty_by_reason[EmptyReason(answer.empty_reason)].inc()
    if answer.degraded:
        degraded_recalls.inc()


after_recall.append(_count_recall)


def scrape(request: HttpRequest) -> HttpResponse:
    """Return the metrics to a caller that has the token.

    Addresses are no guard, since a proxy makes every caller local.
    """
    if not settings.METRICS_TOKEN:
        return respond(NotFound("Metrics are off. Set RECALLD_METRICS_TOKEN to turn them on."))
    if not constant_time_compare(
        request.headers.get("Authorization", ""), f"Bearer {settings.METRICS_TOKEN}"
    ):
        return respond(
            Unauthorized("Send RECALLD_METRICS_TOKEN in the header `Authorization: Bearer TOKEN`.")
        )
    web = MultiProcessCollector(None) if METRICS_FOLDER in os.environ else _of_this_process  # type: ignore[no-untyped-call]
    text = generate_latest(web) + generate_latest(_Database())
    return HttpResponse(text, content_type=CONTENT_TYPE_PLAIN_0_0_4)


class _Database(Collector):
    def collect(self) -> list[Metric]:
        try:
            with closing(connection), transaction.atomic(), connection.cursor() as cursor:
                cursor.execute("SET LOCAL statement_timeout = '2s'")
                gauges = [*_gauges(), *_worker_counters()]
        except Error:
            gauges = []
        return [GaugeMetricFamily("recalld_database_up", "Whether it answered.", int(bool(gauges))), *gauges]


def _worker_counters() -> Iterator[Metric]:
    for name, meaning, kind in (
        ("recalld_deliveries", "Attempts to deliver an event to a webhook.", outcomes.DeliveryOutcome),
        ("recalld_fetches", "Pages and sitemaps that feeds and reviews asked for.", outcomes.FetchOutcome),
    ):
        counter = CounterMetricFamily(name, meaning, labels=["outcome"])
        for outcome, total in outcomes.totals(kind).items():
            counter.add_metric([outcome], total)
        yield counter


def _gauges() -> Iterator[Metric]:
    jobs = GaugeMetricFamily("recalld_jobs", "Jobs; failed ones, of the last day.", labels=["kind", "state"])
    waits = GaugeMetricFamily("recalld_job_wait_seconds", "How long a job has been due.", labels=["kind"])
    found = {backlog.kind: backlog for backlog in worker_health.backlogs()}
    for kind in KINDS:
        backlog = found.get(kind)
        waits.add_metric([kind], backlog.longest_wait.total_seconds() if backlog else 0)
        for state in JOB_STATES:
            jobs.add_metric([kind, state], getattr(backlog, state) if backlog else 0)
    yield from (jobs, waits)
    delay = worker_health.schedule_delay().total_seconds()
    yield GaugeMetricFamily("recalld_schedule_delay_seconds", "How late the worker's schedules are.", delay)
    yield GaugeMetricFamily(
        "recalld_database_bytes", "The database's size on disk.", worker_health.database_bytes()
    )
