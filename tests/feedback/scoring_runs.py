"""What the learning tests share: a help centre, and ways to use it."""

import uuid

from feedback.runs import usage_of
from recall.models import Chunk, Lesson, Receipt
from recalld_core.db.isolation import in_tenant
from tenants.models import Tenant
from tests.fixtures import run_jobs

CANCELLING = "To end your subscription, open Billing and choose Cancel."
PLANS = "Our plans are Basic, Plus and Team. You can get the Plus plan for a month."
DELIVERY = "Parcels are delivered within three working days."
WAY_OUT = "can I get out of the plan?"


def help_centre(api):
    """The sources' ids, by text."""
    return {
        text: api.add(text, external_id=str(n))["id"] for n, text in enumerate((CANCELLING, PLANS, DELIVERY))
    }


def finish(owner, kind):
    job = owner.ok("POST", "/v1/jobs", {"kind": kind})
    run_jobs(owner.tenant)
    job = owner.read(f"/v1/jobs/{job['id']}")
    assert job["status"] == "done", job
    return job


def score(owner):
    """The new run."""
    return owner.read(f"/v1/runs/{finish(owner, 'scoring')['id']}")


def tell(api, query, signal="helpful", *, naming=None, **fields):
    """A recall with a signal, from a new user unless one is given. `naming` is the text of a chunk."""
    answer = api.recall(query, **{"user_id": uuid.uuid4().hex, "threshold": -1, **fields})
    chunk_ids = [result["chunk_id"] for result in answer["results"] if result["text"] == naming]
    assert bool(chunk_ids) == bool(naming)
    api.ok(
        "POST", "/v1/feedback", {"recall_id": answer["recall_id"], "signal": signal, "chunk_ids": chunk_ids}
    )
    return answer


def ranking(api, query, **fields):
    """Each text's score parts, best first, from a recall that teaches nothing."""
    results = api.recall(query, **{"learn": False, "explain": True, "threshold": -1, **fields})["results"]
    return {result["text"]: {**result["parts"], "score": result["score"]} for result in results}


def usage(api, text):
    with in_tenant(api.tenant.id):
        passage_id = Chunk.objects.filter(passage__text=text).first().passage_id
        return usage_of([passage_id], policy=Tenant.objects.get(id=api.tenant.id).policy)[passage_id]


def lesson(api, text):
    with in_tenant(api.tenant.id):
        return Lesson.in_force().get(passage__text=text)


def repeat(api, answer, *, times):
    """Copy a recall with its signal, which is quicker than making it again."""
    with in_tenant(api.tenant.id):
        receipt = Receipt.objects.get(id=answer["recall_id"])
        copies = [copy_of(receipt) for _ in range(times)]
        Receipt.objects.bulk_create(copies)
        for rows in (receipt.hits.all(), receipt.signals.all()):
            rows.model.objects.bulk_create(
                copy_of(row, receipt_id=copy.id) for row in rows for copy in copies
            )


def copy_of(row, **changes):
    values = {field.attname: getattr(row, field.attname) for field in row._meta.fields if field.name != "id"}
    return type(row)(**values | changes)
