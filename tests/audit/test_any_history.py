"""Random histories, against a model that keeps a plain list of what could be recalled after each step."""

from dataclasses import dataclass, field
from datetime import timedelta

import time_machine
from django.utils import timezone
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tenants.database_roles import owner_connection
from tests.audit.independent_checker import first_bad_entry
from tests.audit.scenes import assert_sound, erase, now, run_job
from tests.fixtures import Api, new_tenant, run_jobs

TEXTS = st.sampled_from(["Apples are red.", "Boats can float.", "Cats sleep a lot."])
USERS = st.sampled_from(["ana", "bo"])
PICK = st.integers(0, 5)


@dataclass
class Known:
    id: str
    user: str | None
    latest: str
    served: tuple[str, str | None] | None
    """The text that is valid, and whose it is."""
    ever_of: set[str | None] = field(default_factory=set)
    withdrawn: bool = False
    archived: bool = False

    def accept(self, *, text, user, wait):
        if (text, user) != (self.latest, self.user) or self.withdrawn:
            if user != self.user:
                self.served = None  # never in a scope that it has left
            self.latest, self.user, self.withdrawn, self.archived = text, user, False, False
            self.ever_of.add(user)
        if wait:
            self.index()

    def index(self):
        if not self.withdrawn:
            self.served = (self.latest, self.user)


class Histories(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.api, self.sources, self.moments = Api(new_tenant()), [], []
        self.travel = time_machine.travel(timezone.now())
        self.clock = self.travel.start()

    def remember(self):
        held = {(s.id, *s.served, "archived" if s.archived else "active") for s in self.sources if s.served}
        self.moments.append((now(), held))

    def pick(self, n):
        return self.sources[n % len(self.sources)]

    def forget(self, gone):
        ids = {source.id for source in gone}
        self.sources = [source for source in self.sources if source.id not in ids]
        self.moments = [(at, {each for each in held if each[0] not in ids}) for at, held in self.moments]
        self.remember()

    @initialize()
    def begin(self):
        self.write(text="A shared note.", user=None)
        self.write(text="Ana's note.", user="ana")

    @rule(text=TEXTS, user=st.none() | USERS)
    def write(self, text, user):
        text = f"{text} ({len(self.moments)})"  # a recall gives a text that two sources share only once
        source_id = self.api.add(text, **({"user_id": user} if user else {}))["id"]
        self.sources.append(Known(source_id, user, text, (text, user), {user}))
        self.remember()

    @precondition(lambda self: self.sources)
    @rule(n=PICK, text=TEXTS, user=st.none() | USERS, wait=st.booleans())
    def update(self, n, text, user, wait):
        source = self.pick(n)
        text, moved = f"{text} ({source.id[-6:]})", {"user_id": user} if user else {}
        self.api.ok("PATCH", f"/v1/sources/{source.id}", {"text": text, "wait": wait, **moved})
        source.accept(text=text, user=user or source.user, wait=wait)
        self.remember()

    @precondition(lambda self: self.sources)
    @rule(n=PICK)
    def withdraw(self, n):
        source = self.pick(n)
        self.api.ok("DELETE", f"/v1/sources/{source.id}")
        source.served, source.withdrawn = None, True
        self.remember()

    @precondition(lambda self: self.sources)
    @rule(n=PICK)
    def restore(self, n):
        source = self.pick(n)
        self.api.ok("POST", f"/v1/sources/{source.id}/restore")
        source.accept(text=source.latest, user=source.user, wait=True)
        source.archived = False
        self.remember()

    @rule()
    def work(self):
        run_jobs(self.api.tenant)
        for source in self.sources:
            source.index()
        self.remember()

    @rule()
    def archive(self):
        self.work()
        self.clock.shift(timedelta(days=200))
        run_job(self.api, "expiry")
        for source in self.sources:
            source.archived = not source.withdrawn
        self.remember()

    @rule(user=USERS)
    def recall(self, user):
        visible = {s.id for s in self.sources if s.served and not s.archived and s.user in (None, user)}
        found = self.api.recall("note", user_id=user, threshold=-1, top_k=100)["results"]
        assert {result["source_id"] for result in found} == visible
        self.api.read("/v1/ledger/checkpoint")

    @precondition(lambda self: self.sources)
    @rule(n=PICK)
    def erase_a_source(self, n):
        erase(self.api, source_id=self.pick(n).id)
        self.forget([self.pick(n)])

    @rule(user=USERS)
    def erase_a_user(self, user):
        theirs = [source for source in self.sources if user in source.ever_of]
        assert erase(self.api, user_id=user)["counts"]["sources"] == len(theirs)
        self.forget(theirs)

    def teardown(self):
        self.travel.stop()
        for at, held in self.moments:
            found = self.api.recall("note", as_of=at, scope="tenant", threshold=-1, top_k=100)["results"]
            recalled = {(r["source_id"], r["text"], r["user_id"], "active") for r in found}
            listed = self.api.listed("/v1/history", at=at)
            assert recalled == {each for each in held if each[3] == "active"}
            assert {(v["source_id"], v["text"], v["user_id"], v["state"]) for v in listed} == held
        assert_sound(self.api)
        with owner_connection().cursor() as cursor:
            assert first_bad_entry(cursor, self.api.tenant.id) is None


def test_as_of_agrees_with_a_model_at_every_moment_and_the_ledger_verifies(database):
    effort = settings(max_examples=4, stateful_step_count=25, suppress_health_check=list(HealthCheck))
    run_state_machine_as_test(Histories, settings=effort)
