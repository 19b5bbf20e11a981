from datetime import timedelta

import pytest
from django.test import override_settings
from prometheus_client.parser import text_string_to_metric_families

from recall.embedders import EmbedderError
from recalld_core.models import Job
from tests.fixtures import problem

TOKEN = "a-token-that-only-prometheus-has"


@pytest.fixture
def scrape(served):
    def samples():
        text = served.get("/metrics", headers={"Authorization": f"Bearer {TOKEN}"}).raise_for_status().text
        families = text_string_to_metric_families(text)
        return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}

    with override_settings(METRICS_TOKEN=TOKEN):
        yield samples


def test_metrics_are_off_without_a_token_and_closed_to_a_tenants_key(owner):
    problem(owner.get("/metrics", headers={"Authorization": "Bearer "}), 404)
    with override_settings(METRICS_TOKEN=TOKEN):
        problem(owner.get("/metrics"), 401)


def test_requests_are_counted_by_route_whatever_callers_put_in_them(served, owner, scrape):
    sources = [owner.add(f"Note {number}.", wait=False)["id"] for number in range(2)]
    route = ("recalld_requests_total", "GET", "/v1/sources/<uuid:id>", "200")
    before = scrape().get(route, 0)

    for source in sources:
        served.get(f"/v1/sources/{source}")
    served.request("PROPFIND", "/v1/zebrafish?user_id=zebrafish")

    after = scrape()
    assert after[route] == before + 2
    assert after["recalld_requests_total", "OTHER", "other", "404"]
    assert not any(word in str(after) for word in ("zebrafish", sources[0], owner.tenant.name))


def test_the_workers_backlog_shows_in_any_web_process(owner, scrape):
    before = scrape()["recalld_jobs", "index", "queued"]

    owner.add("The lift is out of order.", wait=False)
    waiting = Job.objects.filter(tenant=owner.tenant)
    waiting.update(run_after=waiting.get().run_after - timedelta(days=5000))

    after = scrape()
    assert after["recalld_jobs", "index", "queued"] == before + 1
    assert after["recalld_job_wait_seconds", "index"] >= timedelta(days=5000).total_seconds()
    assert after[("recalld_database_up",)] == 1
    assert {("recalld_deliveries_total", "retried"), ("recalld_fetches_total", "gone")} <= after.keys()
    waiting.delete()


def test_empty_and_degraded_recalls_are_counted(app, scrape, monkeypatch):
    def fail(*_, **__):
        raise EmbedderError("It is out of service.")

    before = scrape()
    reason = app.recall("parking")["empty_reason"]
    app.add("Parking is free.")
    app.recall("parking")
    monkeypatch.setattr("recall.retrieval.search.get_embedder", fail)
    assert app.recall("is parking free?")["degraded"]

    grown = {name: value - before[name] for name, value in scrape().items() if "recalls" in name[0]}
    assert {name: value for name, value in grown.items() if value} == {
        ("recalld_recalls_total",): 3,
        ("recalld_empty_recalls_total", reason): 1,
        ("recalld_degraded_recalls_total",): 1,
    }
