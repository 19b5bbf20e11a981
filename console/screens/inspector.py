"""The inspector explains why a recall returns some passages and not others.

Its recalls never feed learning.
"""

import json
import shlex
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any
from uuid import UUID

from django import forms
from django.utils import timezone
from rest_framework.exceptions import ValidationError

from audit.receipts import receipts_in_full
from console.explaining import MAX_TRACED, left_out, sources_named, trace
from console.forms import (
    Checked,
    Form,
    callers_id,
    choice,
    json_object,
    line,
    moment,
    our_id,
    search,
    words,
)
from console.screen import Context, Screen
from recall.api.recall import RecallSerializer, answer_as_json
from recall.models import Receipt, Source
from recall.request import Reach, RecallRequest
from recall.retrieval.answers import Answer
from recall.retrieval.recall import Recalled, recall_in_full
from recalld_core.api.problems import validation_problem
from recalld_core.db.isolation import in_tenant
from recalld_core.digests import as_json
from recalld_core.errors import NotFound
from tenants.roles import Permission

RULES = RecallSerializer().fields
TABS = {"candidates": "Candidates", "context": "Context", "json": "JSON", "curl": "curl"}
MISSES_UNFOLDED = 5
LISTS, TIMES = ("audiences", "collections"), ("as_of", "since", "until")


class Opening(Form):
    """These query parameters name a past recall, and say whether to ask it of today's memory."""

    recall = our_id(required=False)
    today = forms.BooleanField(required=False)


class RecallForm(Form):
    query = search("Query", "What would a user ask?")
    user_id = callers_id("User")
    case_id = callers_id("Case")
    scope = choice("Scope", [Reach.CASE, Reach.OWN, Reach.TENANT], blank="Default")
    session_id = callers_id("Session")
    skip_recent = Checked(RULES["skip_recent"], label="Latest turns to skip", required=False)
    as_of = moment("As of", past=True)
    since = moment("Dated from")
    until = moment("Dated before")
    time_zone = Checked(RULES["time_zone"], label="The user's time zone", required=False)
    max_tokens = Checked(RULES["max_tokens"], label="Most tokens", required=False)
    audiences = line("Audiences", required=False)
    collections = line("Collections", required=False)
    kind = choice("Kind", Source.Kind.values, blank="Any")
    top_k = Checked(RULES["top_k"], label="Results", required=False)
    threshold = Checked(RULES["threshold"], label="Threshold", required=False)
    filters = json_object("Metadata filter", hint='{"lang": "en"}')
    include_archived = forms.BooleanField(label="Include archived", required=False)
    source = line(
        "Why not this source?", required=False, widget=forms.TextInput({"placeholder": "Part of its title"})
    )

    RARER = (
        *("session_id", "skip_recent", "as_of", "since", "until", "time_zone", "audiences", "collections"),
        *("kind", "top_k", "max_tokens", "threshold", "filters", "include_archived"),
    )

    def rarer(self) -> list[forms.BoundField]:
        return [self[name] for name in self.RARER]

    def uses_rarer(self) -> bool:
        return any(field.data for field in self.rarer())

    def body(self) -> dict[str, Any]:
        """Return the form's values as the body of a request to the recall API."""
        given = {name: value for name, value in self.given.items() if name != "source" and value is not False}
        listed = {name: _names(given[name]) for name in LISTS if name in given}
        return dict(as_json({**given, **listed}))


class Inspector(Screen):
    template = "console/inspector.html"
    section = "inspector"
    needs = Permission.RECALL

    def prepare(self) -> None:
        self.recalled: Recalled | None = None
        opening = self.asked(Opening).given
        self.receipt = self._receipt(opening["recall"]) if "recall" in opening else None
        if self.receipt:
            body = _body_of(self.receipt, today=opening["today"])
            typed = {name: _as_typed(name, value) for name, value in body.items()}
            self.form = RecallForm({**typed, "source": self.request.GET.get("source")}, auto_id="ask_%s")
            self.form.full_clean()
        else:
            self.form = self.asked(RecallForm)
            if self.form.errors or "query" not in self.form.given:
                return
            body = self.form.body()
        self.body = {**body, "explain": True, "learn": False}
        shape = RecallSerializer(data=self.body)
        try:
            shape.is_valid(raise_exception=True)
        except ValidationError as error:
            self.form.refuse(validation_problem(error))
            return
        request = RecallRequest(**shape.validated_data)
        if self.receipt:
            request = replace(request, quoted_turns=tuple(self.receipt.request.get("quoted_turns", ())))
        self.recalled = recall_in_full(actor=self.actor, request=request)

    def read(self) -> Context:
        if self.recalled is None:
            return {"form": self.form}
        answer, search = self.recalled.answer, self.recalled.search
        misses, named = left_out(self.recalled), self.form.given.get("source")
        sources = sources_named(named) if named else []
        tab = self.request.GET.get("tab")
        return {
            "form": self.form,
            "answer": answer,
            "as_of": search.conditions.request.as_of,
            "receipt": self.receipt,
            "as_given": self.receipt and _is_as_given(answer, self.receipt),
            "rules": search.rules,
            "line": search.rules.floor if search.rules.threshold is None else None,
            "extras": [*answer.profile, *answer.summary, *answer.quotes],
            "misses": misses[:MISSES_UNFOLDED],
            "further_misses": misses[MISSES_UNFOLDED:],
            "traces": [trace(each, self.recalled, misses) for each in sources[:MAX_TRACED]]
            if named
            else None,
            "more_named": len(sources) > MAX_TRACED,
            "tabs": TABS,
            "tab": tab if tab in TABS else "candidates",
            "json": answer_as_json(answer),
            "curl": self._curl(),
        }

    def _receipt(self, recall_id: UUID) -> Receipt:
        self.actor.require(Permission.HISTORY)
        with in_tenant(self.actor.tenant.id):
            receipt = receipts_in_full().filter(id=recall_id).first()
        if receipt is None:
            raise NotFound("There is no such recall. Its receipt may have been erased.")
        return receipt

    def _curl(self) -> str:
        url = shlex.quote(self.request.build_absolute_uri("/v1/recall"))
        body = shlex.quote(json.dumps(self.body))
        headers = "-H \"Authorization: Bearer $RECALLD_API_KEY\" -H 'Content-Type: application/json'"
        return f"curl {url} \\\n  {headers} \\\n  -d {body}"


def _body_of(receipt: Receipt, *, today: bool) -> dict[str, Any]:
    """Return the request that a receipt records, addressed to memory as it then stood unless `today`."""
    owners = {"user_id": receipt.user, "case_id": receipt.case, "session_id": receipt.session}
    body = {
        "query": receipt.query,
        **{name: owner.external_id for name, owner in owners.items() if owner},
        "as_of": receipt.at.isoformat(),
        **{name: value for name, value in receipt.request.items() if name in RULES},
    }
    if today:
        del body["as_of"]
    return body


def _is_as_given(answer: Answer, receipt: Receipt) -> bool:
    given = receipt.hits.order_by("rank").values_list("chunk_id", flat=True)
    return [each.chunk_id for each in answer.given] == list(given)


def _as_typed(name: str, value: Any) -> Any:
    """Return a value of a request as a member would type it into the form."""
    if name in TIMES:
        with suppress(OverflowError):
            local = timezone.localtime(datetime.fromisoformat(value))
            # A browser empties a time field whose value is finer than a millisecond.
            return local.replace(tzinfo=None).isoformat(timespec="milliseconds")
    if name in LISTS and words(", ".join(value)) == value:
        return ", ".join(value)
    return value if isinstance(value, str | bool) else json.dumps(value, ensure_ascii=False)


def _names(typed: str) -> Any:
    """Read names that have commas between them, or a JSON list, which can hold a name with a comma."""
    with suppress(ValueError):
        if typed.startswith("["):
            return json.loads(typed)
    return words(typed)
