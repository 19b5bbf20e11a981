"""Random histories of several users, held against a simple model of who may see what.

Every text carries a number of its own. After each step, a recall gives exactly what the model allows, an
export gives no more, and every source that the model has kept still exists.
"""

import hashlib
import itertools
import json
import random
import re
from dataclasses import dataclass, field

import pytest

from tests.memory_project.cli.running import recalld_json
from tests.transfer.test_export import tables_of

USERS, CASES, AUDIENCES = ("ana", "bob", "cy"), ("c1", "c2"), ("staff", "legal")
STEPS = 70


@dataclass(eq=False)
class Item:
    """What the model knows of a source."""

    id: str
    text: str
    user: str | None
    case: str | None
    audiences: frozenset = frozenset()
    role: str | None = None
    """None for a document."""
    name: tuple | None = None
    """Its external id, with its session if it has one."""
    in_use: bool = True
    earlier_texts: set = field(default_factory=set)


def given(**fields):
    return {name: value for name, value in fields.items() if value}


class World:
    def __init__(self, api, seed, folder):
        self.api, self.random, self.file = api, random.Random(seed), folder / "chats.jsonl"
        self.items, self.imported, self.numbers = [], [], itertools.count()

    def new_text(self):
        return f"Note w{next(self.numbers)}w."

    def pick(self, *choices):
        return self.random.choice(choices)

    def some(self, wanted=lambda item: item.in_use):
        return self.random.choice([item for item in self.items if wanted(item)] or [None])

    def store(self, written, **fields):
        """The same name under the same user and case is a new version. Anything else is a new source."""
        new = Item(id=written["id"], **fields)
        place = (new.name, new.user, new.case)
        known = next((it for it in self.items if new.name and (it.name, it.user, it.case) == place), None)
        assert written["id"] == known.id if known else written["version"] == 1
        if known:
            known.earlier_texts.add(known.text)
            known.text, known.in_use = new.text, True
        else:
            self.items.append(new)

    def visible(self, user, case, audiences):
        speakers = {item.user for item in self.items if case and item.case == case and item.role == "user"}
        is_shared_case = bool(speakers - {user, None})
        return [
            item
            for item in self.items
            if item.in_use
            and item.audiences <= set(audiences)
            and (
                (item.user, item.case) == (None, None)
                or (case and item.case == case)
                or (user and item.user == user and not (is_shared_case and item.case))
            )
        ]

    def recall(self, user, case, audiences):
        asked = given(user_id=user, case_id=case, audiences=audiences)
        answer = self.api.recall("anything", threshold=-1, top_k=100, **asked)
        return answer["recall_id"], {result["source_id"]: result["text"] for result in answer["results"]}

    def write_document(self):
        user = self.pick(None, *USERS)
        case, text = user and self.pick(None, *CASES), self.new_text()
        name = self.pick("a.md", "b.md") if user else self.pick("faq.md", "terms.md")
        known = self.some(lambda item: (item.name, item.user, item.case) == ((name,), user, case))
        audience = None if known else self.pick(None, None, *AUDIENCES)
        written = self.api.add(text, external_id=name, **given(user_id=user, case_id=case, audience=audience))
        audiences = frozenset([audience] if audience else [])
        self.store(written, text=text, user=user, case=case, audiences=audiences, name=(name,))

    def say(self):
        user, case, text = self.pick(*USERS), self.pick(None, *CASES), self.new_text()
        name, session = self.pick("m1", "m2"), self.pick("monday", "tuesday")
        turn = {"role": "user", "content": text, "external_id": name}
        [written] = self.api.say(turn, user_id=user, session_id=session, **given(case_id=case))
        self.store(written, text=text, user=user, case=case, role="user", name=(name, session))

    def answer(self):
        user, case, text = self.pick(*USERS), self.pick(None, *CASES), self.new_text()
        recall_id, found = self.recall(user, case, self.random.sample(AUDIENCES, self.pick(0, 1, 2)))
        inherited = frozenset().union(*(item.audiences for item in self.items if item.id in found))
        turn = {"role": "assistant", "content": text, "recall_ids": [recall_id]}
        [written] = self.api.say(turn, user_id=user, **given(case_id=case))
        self.store(written, text=text, user=user, case=case, audiences=inherited, role="assistant")

    def move(self):
        if item := self.some(lambda item: item.in_use and item.role == "user"):
            user, name = self.pick(*USERS), f"moved-{next(self.numbers)}"
            self.api.ok("PATCH", f"/v1/sources/{item.id}", {"user_id": user, "external_id": name})
            item.user, item.name = user, None

    def change_audience(self):
        if item := self.some(lambda item: item.in_use and not item.role):
            audience, widen = self.pick(None, *AUDIENCES), self.pick(False, True)
            wanted = frozenset([audience] if audience else [])
            answer = self.api.patch(f"/v1/sources/{item.id}", json={"audience": audience, "widen": widen})
            assert answer.status_code == (200 if widen or item.audiences <= wanted else 409), answer.text
            if answer.is_success:
                item.audiences = wanted

    def withdraw(self):
        if item := self.some():
            self.api.ok("DELETE", f"/v1/sources/{item.id}")
            item.in_use = False

    def sync(self):
        if kept := self.some(lambda item: item.in_use and not item.role):
            manifest = {kept.name[0]: hashlib.sha256(kept.text.encode()).hexdigest()}
            body = {"collection": "default", "manifest": manifest, "prune": True}
            self.api.ok("POST", "/v1/sources/sync", body | given(user_id=kept.user, case_id=kept.case))
            for item in self.items:
                if not item.role and (item.user, item.case) == (kept.user, kept.case) and item is not kept:
                    item.in_use = False

    def import_conversations(self):
        """The file grows by a row, and keeps those whose turns were since withdrawn or moved."""
        user, case, text = self.pick(*USERS), self.pick(*CASES), self.new_text()
        self.imported.append({"user": user, "case": case, "role": "user", "content": text})
        self.file.write_text("".join(f"{json.dumps(row)}\n" for row in self.imported))
        recalld_json("import", self.file, "--tenant", self.api.tenant.name)
        [new] = {each["id"] for each in self.api.listed("/v1/sources")} - {item.id for item in self.items}
        self.items.append(Item(id=new, text=text, user=user, case=case, role="user"))

    def erase(self):
        if not (item := self.some(lambda item: item.user)):
            return
        subject = self.pick(*given(user_id=item.user, case_id=item.case, source_id=item.id).items())
        self.api.ok("POST", "/v1/erasures", dict([subject]))
        self.items = [it for it in self.items if subject[1] not in (it.user, it.case, it.id)]
        texts = {it.text for it in self.items}
        self.imported = [
            row for row in self.imported if row["content"] in texts and row["user"] != subject[1]
        ]

    def check(self):
        assert {each["id"] for each in self.api.listed("/v1/sources")} == {item.id for item in self.items}
        for _ in range(2):
            user, case = self.pick(None, *USERS), self.pick(None, *CASES)
            audiences = self.random.sample(AUDIENCES, self.pick(0, 0, 1, 2))
            found = self.recall(user, case, audiences)[1]
            allowed = self.visible(user, case, audiences)
            assert found.items() <= {item.id: item.text for item in allowed}.items()
            # An answer is rightly left out once what it drew on has changed.
            assert {item.id for item in allowed if item.role != "assistant"} <= found.keys()

    def check_export(self, user):
        theirs = [item for item in self.items if item.user == user and not item.audiences]
        export = self.api.get("/v1/export", params={"user_id": user})
        if export.status_code == 404:
            assert not theirs
            return
        texts = set(re.findall(r"Note w\d+w\.", str(tables_of(export.raise_for_status().content))))
        assert {item.text for item in theirs} <= texts
        assert texts <= {text for item in theirs for text in (item.text, *item.earlier_texts)}


@pytest.mark.parametrize("seed", range(3))
def test_no_recall_or_export_shows_more_and_no_erasure_takes_more(owner, tmp_path, seed):
    world = World(owner, seed, tmp_path)
    weights = {
        world.write_document: 5,
        world.say: 5,
        world.answer: 3,
        world.move: 2,
        world.change_audience: 2,
        world.withdraw: 1,
        world.sync: 1,
        world.import_conversations: 1,
        world.erase: 1.5,
    }
    for number, step in enumerate(world.random.choices(list(weights), list(weights.values()), k=STEPS)):
        step()
        world.check()
        if number % 7 == 0:
            world.check_export(world.pick(*USERS))
    assert owner.ok("POST", "/v1/ledger/verify", {})["ok"]
