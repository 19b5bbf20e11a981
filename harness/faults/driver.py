"""Send random operations to the service, and record what it acknowledged.

A driver acts for one user at a time, and shares no user or source with another driver. So it knows exactly
what should be stored, however the drivers' requests interleave.
"""

import random
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

from harness.faults.caller import Caller, Unanswered, WrongAnswer
from harness.faults.record import MARKER, Recall, Record, Source

THINGS = ("parcel", "invoice", "boiler", "passport", "bicycle", "laptop", "ticket", "sofa", "kettle", "tent")
EVENTS = ("arrived late", "was refunded", "broke again", "went missing", "was replaced", "costs too much")
MAX_SOURCES = 40  # This limit is for each user, so that one recall can return all their sources.


class Driver:
    def __init__(self, caller: Caller, *, number: int, seed: int, give_up: float = 0) -> None:
        """Create a driver.

        `give_up` is the share of new sources whose write is not retried after a failure.
        """
        self.caller, self.record = caller, Record()
        self._random, self._give_up = random.Random(f"{seed} {number}"), give_up
        self._markers = (f"mk{number:02}{serial:07}" for serial in count())
        self._shared: list[Source] = []
        # This is `record.erased` without the markers that a queued erasure may not have reached yet.
        self._gone: set[str] = set()
        self._next_user()
        self._mix: dict[Callable[[], bool], float] = {
            self.add: 14,
            self.add_shared: 2,
            self.add_batch: 4,
            self.add_turns: 8,
            self.upload: 0.5,
            self.update: 14,
            self.withdraw: 2,
            self.recall: 28,
            self.read_back: 2,
            self.give_feedback: 20,
            self.erase_source: 2,
            self.erase_user: 2,
            self.score: 0.5,
            self.keep_checkpoint: 1,
        }

    def step(self) -> None:
        """Run one random operation. An operation returns False if it had nothing to act on."""
        [operation] = self._random.choices(list(self._mix), list(self._mix.values()))
        try:
            self.record.operations[operation.__name__] += operation()
        except Unanswered:
            self._next_user()  # It is no longer known what this user has stored.
        except WrongAnswer as wrong:
            self.record.wrong_answers.append(str(wrong))
            self._next_user()
        if len(self._own) >= MAX_SOURCES:
            self._next_user()

    def add(self) -> bool:
        text, external_id = self._text(), self._random.choice([None, next(self._markers)])
        named = {"external_id": external_id} if external_id else {}
        return self._create("/v1/sources", [text], json={"text": text, **named, **self._placing()})

    def add_shared(self) -> bool:
        text = self._text()
        written = self.caller.post("/v1/sources", text=text, external_id=next(self._markers))
        self._shared.append(self._note(written, text=text, user=None))
        return True

    def add_batch(self) -> bool:
        texts = [self._text() for _ in range(self._random.randint(2, 6))]
        sources = [{"text": text, "user_id": self._user} for text in texts]
        return self._create("/v1/sources/batch", texts, json={"sources": sources, "wait": self._waits()})

    def add_turns(self) -> bool:
        texts = [self._text(), self._text()]
        turns = [{"role": "user", "content": texts[0]}, {"role": "assistant", "content": texts[1]}]
        place = {"case_id": f"case {self._user}", "session_id": self._user, **self._placing()}
        return self._create("/v1/turns", texts, json={"turns": turns, **place})

    def upload(self) -> bool:
        text = self._text()
        form = {"user_id": self._user, "wait": "false"}
        return self._create("/v1/sources", [text], files={"file": ("note.txt", text.encode())}, data=form)

    def update(self) -> bool:
        named = [source for source in (*self._own, *self._shared[-3:]) if source.external_id]
        if not named:
            return False
        source, text = self._random.choice(named), self._text()
        written = self.caller.post(
            "/v1/sources",
            text=text,
            external_id=source.external_id,
            wait=self._waits(),
            # A write that expects a version is refused for a withdrawn source. A plain write restores it.
            **({} if source.withdrawn else {"expected_version": len(source.texts)}),
            **({"user_id": source.user} if source.user else {}),
        )
        source.texts.append(text)
        source.withdrawn, source.ready = False, written["status"] == "ready"
        if (written["id"], written["version"], written["changed"]) != (source.id, len(source.texts), True):
            raise WrongAnswer(f"Version {len(source.texts)} of {source.id} was answered with {written}.")
        return True

    def withdraw(self) -> bool:
        # A file that is withdrawn unread never gets its text.
        if not (choice := [source for source in self._own if source.ready or source.external_id]):
            return False
        source = self._random.choice(choice)
        self.caller.send("DELETE", f"/v1/sources/{source.id}")
        source.withdrawn = True
        return True

    def recall(self) -> bool:
        reach = {"scope": "tenant"} if self._random.random() < 0.05 else {"session_id": self._user}
        self._recall(**reach)
        return True

    def read_back(self) -> bool:
        """Check that a source reported as ready is recalled at once, and a withdrawn source never."""
        found = self._recall(scope="own", top_k=100, threshold=-1)
        for source in self._own:
            texts = [result["text"] for result in found if result["source_id"] == source.id]
            if (source.ready or source.withdrawn) and texts != (
                [] if source.withdrawn else source.texts[-1:]
            ):
                raise WrongAnswer(f"A recall returned {texts} of {source}.")
        return True

    def give_feedback(self) -> bool:
        if not (choice := [recall for recall in self._recalls if not recall.signals]):
            return False
        recall, signal = self._random.choice(choice), self._random.choice(["helpful", "helpful", "unhelpful"])
        comment = f"{self._user} says {signal}"
        self.caller.post("/v1/feedback", recall_id=recall.id, signal=signal, comment=comment)
        recall.signals[signal] = comment
        return True

    def erase_source(self) -> bool:
        if not self._own:
            return False
        source = self._own.pop(place := self._random.randrange(len(self._own)))
        self._erase([source], source_id=source.id)
        # Erasing a turn blocks the reply to it and its echoes. Nothing else may be taken out of use.
        for later in self._own[place:]:
            if source.is_turn and later.is_turn:
                later.withdrawn |= self.caller.send("GET", f"/v1/sources/{later.id}")["state"] == "blocked"
        return True

    def erase_user(self) -> bool:
        self._erase(self._own, user_id=self._user, wait=self._waits())
        self.record.erased.add(self._user)
        self.record.recalls = [recall for recall in self.record.recalls if recall.user != self._user]
        self._next_user()
        return True

    def score(self) -> bool:
        self.record.scoring_ids.append(self.caller.post("/v1/jobs", kind="scoring")["id"])
        return True

    def keep_checkpoint(self) -> bool:
        self.record.checkpoints.append(self.caller.send("GET", "/v1/ledger/checkpoint"))
        return True

    def _next_user(self) -> None:
        self._user = next(self._markers)
        self._own: list[Source] = []
        self._recalls: list[Recall] = []

    def _text(self) -> str:
        return f"The {self._random.choice(THINGS)} {self._random.choice(EVENTS)}, {next(self._markers)}"

    def _waits(self) -> bool:
        return self._random.random() < 0.6

    def _placing(self) -> dict[str, Any]:
        return {"user_id": self._user, "wait": self._waits()}

    def _create(self, path: str, texts: Sequence[str], **content: Any) -> bool:
        try:
            answer = self.caller.send(
                "POST", path, only_once=self._random.random() < self._give_up, **content
            )
        except Unanswered:
            self.record.in_doubt.append(set(texts))
            raise
        for text, written in zip(texts, answer.get("results", [answer]), strict=True):
            self._own.append(source := self._note(written, text=text, user=self._user))
            source.is_turn = path == "/v1/turns"
        return True

    def _note(self, written: dict[str, Any], *, text: str, user: str | None) -> Source:
        ready = written["status"] == "ready"
        source = Source(
            id=written["id"], user=user, external_id=written["external_id"], texts=[text], ready=ready
        )
        self.record.sources.append(source)
        return source

    def _recall(self, **options: Any) -> list[dict[str, Any]]:
        query = f"what happened to the {self._random.choice(THINGS)} of {self._user}?"
        answer = self.caller.post("/v1/recall", query=query, user_id=self._user, **options)
        results: list[dict[str, Any]] = answer["results"]
        chunk_ids = [each["chunk_id"] for each in (*results, *answer["quotes"])]
        recall = Recall(id=answer["recall_id"], user=self._user, chunk_ids=chunk_ids)
        self.record.recalls.append(recall)
        self._recalls.append(recall)
        for result in results:
            if options.get("scope") != "tenant" and result["user_id"] not in (None, self._user):
                raise WrongAnswer(f"{self._user} was given {result}.")
        for given in (*results, *answer["quotes"], *answer["profile"]):
            if self._gone.intersection(MARKER.findall(given["text"] or "")):
                raise WrongAnswer(f"A recall returned what was erased: {given}.")
        return results

    def _erase(self, sources: Sequence[Source], **subject: Any) -> None:
        receipt = self.caller.post("/v1/erasures", **subject)
        self.record.erasure_ids.append(receipt["id"])
        ids = {source.id for source in sources}
        self.record.sources = [source for source in self.record.sources if source.id not in ids]
        markers = set(MARKER.findall(" ".join(f"{source.external_id} {source.texts}" for source in sources)))
        self.record.erased |= markers
        if receipt["status"] == "done":
            self._gone |= markers
