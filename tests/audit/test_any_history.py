"""Random histories, against a model that keeps a plain list of what could be recalled after each step."""

import random
from dataclasses import dataclass
from datetime import timedelta

import pytest
import time_machine
from django.utils import timezone

from recalld_core.db.roles import owner_connection
from tests.audit.histories import assert_sound, erase, now, run_job
from tests.audit.independent_checker import first_bad_entry
from tests.fixtures import Api, new_tenant, run_jobs

TEXTS = ("Apples are red.", "Boats can float.", "Cats sleep a lot.")
USERS = ("ana", "bo")
# Dealt in a random order: every history has every kind of step, and erasures do not crowd out the rest.
STEPS = {"write": 3, "update": 9, "withdraw": 3, "restore": 5, "work": 2, "archive": 3, "recall": 2}
STEPS |= {"erase_a_source": 1, "erase_a_user": 1}


@dataclass
class Known:
    id: str
    user: str | None
    latest: str
    served: tuple[str, str | None] | None
    """The text that is valid, and whose it is."""
    withdrawn: bool = False
    archived: bool = False

    def accept(self, *, text, user, wait):
        if (text, user) != (self.latest, self.user) or self.withdrawn:
            if user != self.user:
                self.served = None  # never in a scope that it has left
            self.latest, self.user, self.withdrawn, self.archived = text, user, False, False
        if wait:
            self.index()

    def index(self):
        if not self.withdrawn:
            self.served = (self.latest, self.user)


class History:
    def __init__(self, *, chance, clock):
        self.api, self.chance, self.clock = Api(new_tenant()), chance, clock
        self.sources, self.moments = [], []

    def remember(self):
        held = {(s.id, *s.served, "archived" if s.archived else "active") for s in self.sources if s.served}
        self.moments.append((now(), held))

    def pick(self):
        if not self.sources:
            self.write()
        return self.chance.choice(self.sources)

    def forget(self, gone):
        ids = {source.id for source in gone}
        self.sources = [source for source in self.sources if source.id not in ids]
        self.moments = [(at, {each for each in held if each[0] not in ids}) for at, held in self.moments]
        self.remember()

    def write(self):
        text, user = self.chance.choice(TEXTS), self.chance.choice([None, *USERS])
        text = f"{text} ({len(self.moments)})"  # a recall gives a text that two sources share only once
        source_id = self.api.add(text, **({"user_id": user} if user else {}))["id"]
        self.sources.append(Known(source_id, user, text, (text, user)))
        self.remember()

    def update(self):
        text, user, wait = map(self.chance.choice, (TEXTS, [None, None, *USERS], [True, False]))
        source = self.pick()
        text, moved = f"{text} ({source.id[-6:]})", {"user_id": user} if user else {}
        self.api.ok("PATCH", f"/v1/sources/{source.id}", {"text": text, "wait": wait, **moved})
        source.accept(text=text, user=user or source.user, wait=wait)
        self.remember()

    def withdraw(self):
        source = self.pick()
        self.api.ok("DELETE", f"/v1/sources/{source.id}")
        source.served, source.withdrawn = None, True
        self.remember()

    def restore(self):
        source = self.pick()
        self.api.ok("POST", f"/v1/sources/{source.id}/restore")
        source.accept(text=source.latest, user=source.user, wait=True)
        source.archived = False
        self.remember()

    def work(self):
        run_jobs(self.api.tenant)
        for source in self.sources:
            source.index()
        self.remember()

    def archive(self):
        self.work()
        self.clock.shift(timedelta(days=200))
        run_job(self.api, "expiry")
        for source in self.sources:
            source.archived = not source.withdrawn
        self.remember()

    def recall(self):
        user = self.chance.choice(USERS)
        visible = {s.id for s in self.sources if s.served and not s.archived and s.user in (None, user)}
        found = self.api.recall("note", user_id=user, threshold=-1, top_k=100)["results"]
        assert {result["source_id"] for result in found} == visible
        self.api.read("/v1/ledger/checkpoint")

    def erase_a_source(self):
        source = self.pick()
        erase(self.api, source_id=source.id)
        self.forget([source])

    def erase_a_user(self):
        user = self.chance.choice(USERS)
        theirs = [source for source in self.sources if source.user == user]
        assert erase(self.api, user_id=user)["counts"]["sources"] == len(theirs)
        self.moments = [(at, {each for each in held if each[2] != user}) for at, held in self.moments]
        self.forget(theirs)

    def check_every_moment(self):
        for at, held in self.moments:
            found = self.api.recall("note", as_of=at, scope="tenant", threshold=-1, top_k=100)["results"]
            recalled = {(r["source_id"], r["text"], r["user_id"], "active") for r in found}
            listed = self.api.listed("/v1/history", at=at)
            assert recalled == {each for each in held if each[3] == "active"}
            assert {(v["source_id"], v["text"], v["user_id"], v["state"]) for v in listed} == held


@pytest.mark.parametrize("seed", range(3))
def test_as_of_agrees_with_a_model_at_every_moment_and_the_ledger_verifies(database, seed):
    chance = random.Random(seed)
    steps = [step for step, times in STEPS.items() for _ in range(times)]
    chance.shuffle(steps)

    with time_machine.travel(timezone.now()) as clock:
        history = History(chance=chance, clock=clock)
        for step in ["write", "write", *steps]:
            getattr(history, step)()

    history.check_every_moment()
    assert_sound(history.api)
    with owner_connection().cursor() as cursor:
        assert first_bad_entry(cursor, history.api.tenant.id) is None
