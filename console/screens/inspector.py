"""The inspector explains why a recall returns some passages and not others.

Its recalls never feed learning.
"""

import json
import shlex
from typing import Any

from django import forms
from rest_framework.exceptions import ValidationError

from console.forms import Checked, Form, callers_id, choice, json_object, line, moment, search, words
from console.screen import Context, Screen
from console.searching import candidates, trace
from recall.api.recall import AnswerSerializer, RecallSerializer
from recall.models import Source
from recall.request import Reach, RecallRequest
from recall.retrieval.recall import recall
from recalld_core.api.problems import validation_problem
from recalld_core.digests import as_json
from tenants.roles import Permission

RULES = RecallSerializer().fields
TABS = {"candidates": "Candidates", "context": "Context", "json": "JSON", "curl": "curl"}
MISSES_UNFOLDED = 5


class RecallForm(Form):
    query = search("Query", "What would a user ask?")
    user_id = callers_id("User")
    case_id = callers_id("Case")
    scope = choice("Scope", [Reach.CASE, Reach.OWN, Reach.TENANT], blank="Default")
    as_of = moment("As of")
    audiences = line("Audiences", required=False)
    collections = line("Collections", required=False)
    kind = choice("Kind", Source.Kind.values, blank="Any")
    top_k = Checked(RULES["top_k"], label="Results", required=False)
    threshold = Checked(RULES["threshold"], label="Threshold", required=False)
    filters = json_object("Metadata filter", hint='{"lang": "en"}')
    include_archived = forms.BooleanField(label="Include archived", required=False)
    source = line(
        "Why not this source?", required=False, widget=forms.TextInput({"placeholder": "Its title or id"})
    )

    RARER = ("as_of", "audiences", "collections", "kind", "top_k", "threshold", "filters", "include_archived")

    def rarer(self) -> list[forms.BoundField]:
        return [self[name] for name in self.RARER]

    def uses_rarer(self) -> bool:
        return any(field.data for field in self.rarer())

    def body(self) -> dict[str, Any]:
        """Return the form's values as the body of a request to the recall API."""
        given = {name: value for name, value in self.given.items() if name != "source" and value is not False}
        listed = {name: words(given[name]) for name in ("audiences", "collections") if name in given}
        return dict(as_json({**given, **listed, "explain": True, "learn": False}))


class Inspector(Screen):
    template = "console/inspector.html"
    section = "inspector"
    needs = Permission.RECALL

    def prepare(self) -> None:
        self.form, self.answer = self.asked(RecallForm), None
        if self.form.errors or "query" not in self.form.given:
            return
        shape = RecallSerializer(data=self.form.body())
        try:
            shape.is_valid(raise_exception=True)
        except ValidationError as error:
            self.form.refuse(validation_problem(error))
            return
        request = RecallRequest(**shape.validated_data)
        self.answer = recall(actor=self.actor, request=request)
        self.search, self.found = candidates(actor=self.actor, request=request)

    def read(self) -> Context:
        if self.answer is None:
            return {"form": self.form}
        misses, named = [each for each in self.found if each.miss], self.form.given.get("source")
        tab = self.request.GET.get("tab")
        return {
            "form": self.form,
            "answer": self.answer,
            "rules": self.search.rules,
            "line": self.search.rules.floor if self.search.rules.threshold is None else None,
            "misses": misses[:MISSES_UNFOLDED],
            "further_misses": misses[MISSES_UNFOLDED:],
            "traces": trace(named, search=self.search, found=self.found) if named else None,
            "tabs": TABS,
            "tab": tab if tab in TABS else "candidates",
            "json": AnswerSerializer(self.answer).data,
            "curl": self._curl(),
        }

    def _curl(self) -> str:
        url = shlex.quote(self.request.build_absolute_uri("/v1/recall"))
        body = shlex.quote(json.dumps(self.form.body()))
        headers = "-H \"Authorization: Bearer $RECALLD_API_KEY\" -H 'Content-Type: application/json'"
        return f"curl {url} \\\n  {headers} \\\n  -d {body}"
