"""Every route of the API, and the status that each role of key, a system key and a user token get.

A name in braces, in a path or as a value in a body, stands for something that `THINGS` makes afresh.
"""

import uuid
from typing import Any, NamedTuple

from tests.feedback.scoring_runs import score
from tests.fixtures import Api, new_member, new_tenant
from tests.integrations.outside import add_delivery, add_feed

ROLES = ("owner", "app", "reader", "auditor")
OPEN_TO_ALL = ("/healthz", "/readyz", "/v1/openapi.json", "/v1/docs")

FACT = {"user_id": "u1", "text": "I live in Lyon."}
NOWHERE = {"url": "https://shop.example/recalld"}
REEMBED = {"kind": "reembed", "embedder": "local/all-MiniLM-L6-v2"}


def review(owner):
    """The tenant's one review, of one note."""
    if not owner.listed("/v1/reviews"):
        owner.add("A note.", external_id="reviewed")
        owner.ok("POST", "/v1/reviews", {})
    return owner.listed("/v1/reviews")[0]["id"]


def reviewed(owner):
    return owner.listed(f"/v1/reviews/{review(owner)}/items")[0]


def forgetting(owner):
    [said] = owner.say("I keep bees.", user_id="keeper")
    return owner.ok("POST", "/v1/forget", {"user_id": "keeper", "source_id": said["id"]})["id"]


def delivery(owner):
    """The one delivery of the tenant's oldest webhook."""
    if not owner.listed("/v1/webhooks"):
        add_delivery(owner)
    webhook = owner.listed("/v1/webhooks")[-1]["id"]
    return {**owner.listed(f"/v1/webhooks/{webhook}/deliveries")[0], "webhook": webhook}


THINGS = {
    "source": lambda owner: owner.add("A note.")["id"],
    "fact": lambda owner: owner.ok("POST", "/v1/profile", FACT)["id"],
    "case": lambda owner: owner.ok("POST", "/v1/cases", {"case_id": "known"})["id"],
    "recall": lambda owner: owner.recall("a note")["recall_id"],
    "run": lambda owner: score(owner)["id"],
    "job": lambda owner: owner.ok("POST", "/v1/jobs", REEMBED)["id"],
    "erasure": lambda owner: owner.ok("POST", "/v1/erasures", {"user_id": "gone"})["id"],
    "hold": lambda owner: owner.ok("POST", "/v1/holds", {"source_id": THINGS["source"](owner)})["id"],
    "name": lambda owner: uuid.uuid4().hex,
    "tenant": lambda owner: new_tenant().id,
    "key": lambda owner: Api(owner.tenant, "reader").key.id,
    "member": lambda owner: new_member(owner.tenant, "operator").id,
    "forgetting": forgetting,
    "feed": lambda owner: add_feed(owner)["id"],
    "webhook": lambda owner: owner.ok("POST", "/v1/webhooks", NOWHERE)["id"],
    "used_webhook": lambda owner: delivery(owner)["webhook"],
    "delivery": lambda owner: delivery(owner)["id"],
    "review": review,
    "item": lambda owner: reviewed(owner)["id"],
    "reviewed": lambda owner: reviewed(owner)["source_id"],
}


class Route(NamedTuple):
    method: str
    path: str
    statuses: tuple[int, int, int, int]
    body: Any = None
    system: int = 403
    token: int = 403
    """The token is that of the user `u1`."""


# fmt: off
ROUTES = [
    #                                                owner app reader auditor
    Route("POST",   "/v1/recall",                    (200, 200, 200, 200), {"query": "a note"}),
    Route("GET",    "/v1/sources",                   (200, 200, 403, 200), token=200),
    Route("POST",   "/v1/sources",                   (201, 201, 403, 403), {"text": "A note."}),
    Route("POST",   "/v1/sources/batch",             (201, 201, 403, 403), {"sources": [{"text": "Note"}]}),
    Route("POST",   "/v1/sources/sync",              (200, 200, 403, 403),
          {"collection": "c", "manifest": {}}),
    Route("GET",    "/v1/sources/{source}",          (200, 200, 403, 200), token=404),
    Route("PATCH",  "/v1/sources/{source}",          (200, 200, 403, 403), {"title": "A title"}, token=404),
    Route("DELETE", "/v1/sources/{source}",          (204, 204, 403, 403), token=404),
    Route("GET",    "/v1/sources/{source}/versions", (200, 200, 403, 200)),
    Route("POST",   "/v1/sources/{source}/restore",  (200, 200, 403, 403)),
    Route("POST",   "/v1/turns",                     (201, 201, 403, 403),
          {"user_id": "u1", "turns": [{"role": "user", "content": "Hello"}]}),
    Route("GET",    "/v1/profile?user_id=u1",        (200, 200, 403, 200), token=200),
    Route("POST",   "/v1/profile",                   (201, 201, 403, 403), FACT),
    Route("GET",    "/v1/profile/{fact}",            (200, 200, 403, 200), token=200),
    Route("PATCH",  "/v1/profile/{fact}",            (200, 200, 403, 403), {"text": "I live in Nice."},
          token=200),
    Route("DELETE", "/v1/profile/{fact}",            (204, 204, 403, 403), token=204),
    Route("GET",    "/v1/profile/time-zone?user_id=u1", (200, 200, 403, 200)),
    Route("PUT",    "/v1/profile/time-zone",         (200, 200, 403, 403),
          {"user_id": "u1", "time_zone": "Europe/Lisbon"}),
    Route("GET",    "/v1/users",                     (200, 403, 403, 200)),
    Route("POST",   "/v1/users/merge",               (200, 200, 403, 403), {"from": "v1", "into": "u1"}),
    Route("GET",    "/v1/summary?user_id=u1",        (200, 200, 403, 200)),
    Route("GET",    "/v1/sources/{source}/inputs",   (200, 200, 403, 200)),
    Route("GET",    "/v1/distilling",                (200, 403, 403, 200)),
    Route("GET",    "/v1/cases",                     (200, 200, 403, 200)),
    Route("POST",   "/v1/cases",                     (201, 200, 403, 403), {"case_id": "new"}),
    Route("POST",   "/v1/cases/batch",               (201, 200, 403, 403), {"cases": [{"case_id": "new"}]}),
    Route("GET",    "/v1/cases/{case}",              (200, 200, 403, 200)),
    Route("PATCH",  "/v1/cases/{case}",              (200, 200, 403, 403), {"title": "A title"}),
    Route("GET",    "/v1/stats",                     (200, 200, 403, 200)),
    Route("GET",    "/v1/export",                    (200, 403, 403, 403)),
    Route("GET",    "/v1/settings",                  (200, 403, 403, 200)),
    Route("PATCH",  "/v1/settings",                  (200, 403, 403, 403), {"top_k": 8}),
    Route("GET",    "/v1/tenants",                   (403, 403, 403, 403), system=200),
    Route("POST",   "/v1/tenants",                   (403, 403, 403, 403), {"name": "{name}"}, system=201),
    Route("GET",    "/v1/tenants/{tenant}",          (403, 403, 403, 403), system=200),
    Route("PATCH",  "/v1/tenants/{tenant}",          (403, 403, 403, 403), {"storage_limit": 9}, system=200),
    Route("DELETE", "/v1/tenants/{tenant}",          (403, 403, 403, 403), system=204),
    Route("GET",    "/v1/tenants/{tenant}/usage",    (403, 403, 403, 403), system=200),
    Route("GET",    "/v1/keys",                      (200, 403, 403, 403)),
    Route("POST",   "/v1/keys",                      (201, 403, 403, 403), {"name": "chat"}),
    Route("GET",    "/v1/keys/{key}",                (200, 403, 403, 403)),
    Route("DELETE", "/v1/keys/{key}",                (204, 403, 403, 403)),
    Route("POST",   "/v1/user-tokens",               (201, 201, 403, 403), {"user_id": "u1"}),
    Route("GET",    "/v1/members",                   (200, 403, 403, 403)),
    Route("POST",   "/v1/members",                   (201, 403, 403, 403), {"name": "Bo", "role": "auditor"}),
    Route("PATCH",  "/v1/members/{member}",          (200, 403, 403, 403), {"role": "auditor"}),
    Route("DELETE", "/v1/members/{member}",          (204, 403, 403, 403)),
    Route("POST",   "/v1/feedback",                  (201, 201, 201, 403),
          {"recall_id": "{recall}", "signal": "helpful"}),
    Route("GET",    "/v1/jobs",                      (200, 403, 403, 403)),
    Route("POST",   "/v1/jobs",                      (202, 403, 403, 403), REEMBED),
    Route("GET",    "/v1/jobs/{job}",                (200, 403, 403, 403)),
    Route("POST",   "/v1/jobs/{job}/cancel",         (409, 403, 403, 403)),
    Route("GET",    "/v1/runs",                      (200, 403, 403, 200)),
    Route("GET",    "/v1/runs/{run}",                (200, 403, 403, 200)),
    Route("POST",   "/v1/runs/{run}/activate",       (200, 403, 403, 403)),
    Route("POST",   "/v1/runs/{run}/rollback",       (200, 403, 403, 403)),
    Route("GET",    "/v1/gaps",                      (200, 403, 403, 200)),
    Route("GET",    "/v1/expiring",                  (200, 403, 403, 200)),
    Route("GET",    "/v1/recalls",                   (200, 403, 403, 200)),
    Route("GET",    "/v1/recalls/{recall}",          (200, 403, 403, 200)),
    Route("GET",    "/v1/answers",                   (200, 403, 403, 200)),
    Route("GET",    "/v1/history",                   (200, 403, 403, 200)),
    Route("GET",    "/v1/history/changes",           (200, 403, 403, 200)),
    Route("GET",    "/v1/sources/{source}/exposure", (200, 403, 403, 200)),
    Route("GET",    "/v1/ledger",                    (200, 403, 403, 200)),
    Route("GET",    "/v1/ledger/checkpoint",         (200, 403, 403, 200)),
    Route("POST",   "/v1/ledger/verify",             (200, 403, 403, 200), {}),
    Route("GET",    "/v1/cases/{case}/timeline",     (200, 200, 403, 200)),
    Route("GET",    "/v1/erasures",                  (200, 403, 403, 200)),
    Route("POST",   "/v1/erasures",                  (201, 403, 403, 403), {"user_id": "u1"}),
    Route("GET",    "/v1/erasures/{erasure}",        (200, 403, 403, 200)),
    Route("POST",   "/v1/forget",                    (200, 200, 403, 403), {"user_id": "u1", "about": "tea"},
          token=200),
    Route("GET",    "/v1/forgettings",               (200, 403, 403, 200)),
    Route("POST",   "/v1/forgettings/{forgetting}/undo", (200, 403, 403, 403)),
    Route("GET",    "/v1/holds",                     (200, 403, 403, 200)),
    Route("POST",   "/v1/holds",                     (201, 403, 403, 403), {"source_id": "{source}"}),
    Route("GET",    "/v1/holds/{hold}",              (200, 403, 403, 200)),
    Route("DELETE", "/v1/holds/{hold}",              (204, 403, 403, 403)),
    Route("GET",    "/v1/feeds",                     (200, 403, 403, 200)),
    Route("POST",   "/v1/feeds",                     (201, 403, 403, 403), NOWHERE),
    Route("GET",    "/v1/feeds/{feed}",              (200, 403, 403, 200)),
    Route("PATCH",  "/v1/feeds/{feed}",              (200, 403, 403, 403), {"paused": True}),
    Route("DELETE", "/v1/feeds/{feed}",              (204, 403, 403, 403)),
    Route("POST",   "/v1/feeds/{feed}/fetch",        (202, 403, 403, 403)),
    Route("GET",    "/v1/feeds/{feed}/pages",        (200, 403, 403, 200)),
    Route("GET",    "/v1/webhooks",                  (200, 403, 403, 403)),
    Route("POST",   "/v1/webhooks",                  (201, 403, 403, 403), NOWHERE),
    Route("GET",    "/v1/webhooks/{webhook}",        (200, 403, 403, 403)),
    Route("PATCH",  "/v1/webhooks/{webhook}",        (200, 403, 403, 403), {"paused": True}),
    Route("DELETE", "/v1/webhooks/{webhook}",        (204, 403, 403, 403)),
    Route("POST",   "/v1/webhooks/{webhook}/secret", (200, 403, 403, 403)),
    Route("GET",    "/v1/webhooks/{webhook}/deliveries", (200, 403, 403, 403)),
    Route("POST",   "/v1/webhooks/{used_webhook}/deliveries/{delivery}/replay", (202, 403, 403, 403)),
    Route("GET",    "/v1/reviews",                   (200, 403, 403, 200)),
    Route("POST",   "/v1/reviews",                   (201, 403, 403, 403), {}),
    Route("GET",    "/v1/reviews/{review}",          (200, 403, 403, 200)),
    Route("GET",    "/v1/reviews/{review}/items",    (200, 403, 403, 200)),
    Route("POST",   "/v1/reviews/{review}/items/{item}/verdict", (200, 403, 403, 403),
          {"verdict": "right"}),
    Route("DELETE", "/v1/reviews/{review}/items/{item}/verdict", (200, 403, 403, 403)),
    Route("POST",   "/v1/reviews/{review}/compare",  (200, 403, 403, 403),
          {"source_id": "{reviewed}", "text": "A note."}),
    Route("POST",   "/v1/reviews/{review}/sign-off", (409, 403, 403, 403)),
]
# fmt: on
