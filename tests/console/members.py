"""A member at the screens, and a tenant with something on each of them."""

import html
import re
import uuid
from dataclasses import dataclass
from datetime import timedelta

import time_machine
from django.conf import settings
from django.test import Client
from django.urls import reverse
from django.utils import timezone
from django.utils.html import strip_tags

from console import invitations
from console.urls import SCREENS
from recall.models import EndUser
from recalld_core.db.isolation import in_tenant
from tenants.keys import create_key
from tenants.models import Member
from tests.fixtures import Api, new_member, new_tenant, run_jobs
from tests.integrations.outside import add_delivery, add_feed

MARKUP = "\"'></textarea></title><script>window.ran=1</script><img src=x onerror=window.ran=1>{{7*7}}"


class Seat(Client):
    def __init__(self, tenant, role):
        super().__init__()
        self.tenant, self.actor = tenant, new_member(tenant, role)
        self.member = Member.objects.get(id=self.actor.id)
        self.force_login(self.member, backend=settings.AUTHENTICATION_BACKENDS[-1])

    def url(self, screen, *ids):
        return reverse(f"console:{screen}", args=[self.tenant.name, *ids])

    def open(self, screen, *ids, **query):
        response = self.get(self.url(screen, *ids), query)
        assert response.status_code == 200, words(response)
        return response

    def read(self, screen, *ids, **query):
        return words(self.open(screen, *ids, **query))

    def do(self, command, url, /, **fields):
        """Send a form, and follow it to the screen that comes next."""
        return self.post(url, {"do": command, "once": uuid.uuid4().hex, **fields}, follow=True)


def words(response):
    """What a page says."""
    return " ".join(html.unescape(strip_tags(response.text)).split())


def person_id(api, user_id):
    """The id in the address of a person's page."""
    with in_tenant(api.tenant.id):
        return str(EndUser.objects.get(external_id=user_id).id)


def secret_in(response):
    return html.unescape(re.search(r'<pre id="secret">(.*?)</pre>', response.text, re.DOTALL)[1])


@dataclass
class Furnished:
    """Every stored field holds `MARKUP`, and each call of `grow` adds rows to every list."""

    owner: Seat
    api: Api
    rounds: int = 0

    @classmethod
    def anew(cls):
        with time_machine.travel(timezone.now() - timedelta(days=170)):
            api = Api(new_tenant())
            api.add_all(
                [{"text": f"Violins have {n} strings. {MARKUP}", "user_id": "idle"} for n in range(3)]
            )
        furnished = cls(Seat(api.tenant, "owner"), api)
        furnished.grow()
        return furnished

    def grow(self):
        self.rounds += 1
        api, n, whose = self.api, self.rounds, {"user_id": MARKUP, "case_id": MARKUP, "session_id": MARKUP}
        details = {"title": MARKUP, "origin": "javascript:window.ran=1", "metadata": {MARKUP: MARKUP}}
        policy = {"external_id": MARKUP, "collection": MARKUP, **details}
        self.source = api.add(f"Refunds take {n} days. {MARKUP}", **policy)["id"]
        api.add(f"Staff may refund {n} pounds. {MARKUP}", audience=MARKUP, case_id=MARKUP, **details)
        cases = [{"case_id": name, "title": MARKUP, "status": MARKUP} for name in (MARKUP, f"c{n}")]
        self.case = api.ok("POST", "/v1/cases/batch", {"cases": cases})["results"][0]["id"]
        api.say(
            {"role": "user", "speaker": MARKUP, "content": f"My refund is {n} days late {MARKUP}"}, **whose
        )
        self.recall = api.recall(f"How long do refunds take? {MARKUP}", **whose)["recall_id"]
        answer = {"role": "assistant", "content": f"{n} days. {MARKUP}", "recall_ids": [self.recall]}
        api.say(answer, {"role": MARKUP, "content": MARKUP}, **whose)
        api.ok("POST", "/v1/feedback", {"recall_id": self.recall, "signal": "helpful", "comment": MARKUP})
        api.recall(f"Zebras, number {n} {MARKUP}", threshold=0.99, user_id=f"u{n}")
        api.say(f"I'm allergic to {n} nuts. My refund is late. {MARKUP}", user_id=MARKUP, session_id=MARKUP)
        api.say(f"My refund is late too. {MARKUP}", {**answer, "recall_ids": []}, case_id=f"c{n}")
        self.fact = api.ok("POST", "/v1/profile", {"user_id": MARKUP, "text": f"{n} {MARKUP}"})["id"]
        self.person = person_id(api, MARKUP)
        api.add(f"Refunds take {n} weeks. {MARKUP}", **policy)
        self.feed = add_feed(api, collection=MARKUP, audience=MARKUP)["id"]
        api.ok("POST", "/v1/jobs", {"kind": "scoring"})
        run_jobs(api.tenant)
        self.review = api.ok("POST", "/v1/reviews", {})["id"]
        self.erasure = api.ok("POST", "/v1/erasures", {"user_id": f"gone{n}"})["id"]
        api.ok("POST", "/v1/holds", {"user_id": f"u{n}", "reason": MARKUP})
        [secret] = api.say(f"I keep {n} bees. {MARKUP}", user_id=f"keeper {MARKUP}")
        api.ok("POST", "/v1/forget", {"user_id": f"keeper {MARKUP}", "source_id": secret["id"]})
        self.webhook = add_delivery(api, query=MARKUP)["webhook"]
        create_key(actor=self.owner.actor, name=MARKUP, role="app", audiences=[MARKUP])
        invitations.invite(actor=self.owner.actor, name=MARKUP, role="auditor")
        new_member(api.tenant, "operator")
        api.read("/v1/ledger/checkpoint")  # which seals the receipts

    def url(self, screen):
        """Of the screen, with its id and a query that makes it show all that it can."""
        ids = {
            **dict.fromkeys(("case", "related"), self.case),
            **dict.fromkeys(("source", "exposure"), self.source),
            **dict.fromkeys(("person", "conversations"), self.person),
            "feed": self.feed,
            "webhook": self.webhook,
            "review": self.review,
            "receipt": self.recall,
            "erasure-receipt": self.erasure,
        }
        asked = f"refunds {MARKUP}"
        query = {
            "inspector": {"query": asked, "case_id": MARKUP, "source": self.source},
            "recall-then": {"query": asked, "at": timezone.now().isoformat()},
            "answers": {"q": MARKUP},
            "sources": {"kind": "all"},
        }
        named = [ids[screen]] if "<" in SCREENS[screen][0] else []
        return reverse(f"console:{screen}", args=[self.api.tenant.name, *named], query=query.get(screen))
