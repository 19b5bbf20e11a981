"""An index after half of its scope was replaced and vacuumed. The running worker does all the upkeep."""

import random
import time
from collections.abc import Sequence

from django.conf import settings

from benchmarks.large.agreement import compare
from benchmarks.large.corpus import Bench, questions, sentences_of
from benchmarks.speed.timing import report, seconds
from harness.service import Client, start_service
from recall.indexing.ann.owner import run
from tenants.models import Tenant

BATCH = 500


def measure(bench: Bench, *, queries: int) -> None:
    size = settings.LARGE_SCOPE_VECTORS
    texts = random.Random(0).sample(list(sentences_of(bench.data)), size + size // 2)
    asked = [{"query": query} for query in questions(bench.data, queries)]
    with start_service(data_dir=bench.folder) as service:
        client = service.new_tenant()
        tenant = Tenant.objects.get(name=client.tenant)
        _write(client, texts[:size])
        while not run("SELECT 1 FROM recall_largescopestats WHERE vectors_indexed AND labelled"):
            time.sleep(1)
        compare(f"{size:,} sentences", tenant, asked, exact={})
        _write(client, texts[size:])
        compare("Half replaced", tenant, asked, exact={})
        report("Vacuum", f"{seconds(lambda: run('VACUUM (INDEX_CLEANUP ON) recall_vector')):.0f} s")
        compare("Half replaced and vacuumed", tenant, asked, exact={})


def _write(client: Client, texts: Sequence[str]) -> None:
    sources = [{"text": text, "external_id": str(number)} for number, text in enumerate(texts)]
    for start in range(0, len(sources), BATCH):
        client.post("/v1/sources/batch", {"sources": sources[start : start + BATCH], "wait": False})
    client.wait_until_indexed()
