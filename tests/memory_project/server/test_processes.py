import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
from django.db import connections, transaction

from harness.service import CHECKOUT, RECALLD
from tests.service import eventually

TOKEN = "a-token-that-only-prometheus-has"


def refuses_connections(url):
    try:
        httpx.get(f"{url}/healthz")
    except httpx.TransportError:
        return True
    return False


def test_a_web_process_finishes_its_request_when_stopped_and_the_next_still_counts_it(owner, tmp_path):
    settings = {"RECALLD_METRICS_TOKEN": TOKEN, "PROMETHEUS_MULTIPROC_DIR": str(tmp_path)}
    options = {"env": {**os.environ, **settings}, "cwd": CHECKOUT, "stdout": subprocess.PIPE, "text": True}
    with ExitStack() as stack:
        webs = [
            stack.enter_context(subprocess.Popen([*RECALLD, "web", "--port", "0"], **options)) for _ in "ab"
        ]
        for web in webs:
            stack.callback(web.kill)
        stopping, staying = (web.stdout.readline().split()[-1] for web in webs)
        pool = stack.enter_context(ThreadPoolExecutor())

        with transaction.atomic(using="owner"), connections["owner"].cursor() as cursor:
            cursor.execute("LOCK TABLE recall_version")
            in_flight = pool.submit(httpx.get, f"{stopping}/v1/stats", headers=owner.headers, timeout=60)
            eventually(lambda: cursor.execute("SELECT FROM pg_locks WHERE NOT granted").rowcount)
            webs[0].terminate()
            eventually(lambda: refuses_connections(stopping))

        assert in_flight.result().status_code == 200
        assert webs[0].wait() == 0
        metrics = httpx.get(f"{staying}/metrics", headers={"Authorization": f"Bearer {TOKEN}"}).text
        assert 'recalld_requests_total{method="GET",route="/v1/stats",status="200"} 1.0' in metrics
