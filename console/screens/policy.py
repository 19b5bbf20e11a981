"""This screen edits the tenant's policy."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from django import forms
from django.http import HttpResponse
from rest_framework import serializers

from console.consequences import consequences
from console.forms import Checked, Form, words
from console.screen import Context, Screen, command
from recall.api.settings import PolicySerializer
from recall.indexing.language import change_settings
from recalld_core.db.isolation import in_tenant
from recalld_core.digests import sha256
from tenants.policy import Policy
from tenants.roles import Permission

SHOWN = "shown_"
GROUPS = {
    "Recall": ("top_k", "person", "time", "threshold", "floor", "recency", "often", "ranking"),
    "Chunks and keywords": ("chunk", "language"),
    "Learning": ("rephrase", "usage"),
    "Browsers": ("allowed",),
    "Language model": ("chat",),
    "Expiry, review and retention": ("",),
}
"""Each setting goes under the first heading that has the start of its name."""
EXPLAINED = {
    "person_tokens": "The most tokens that a context spends on a user's profile and conversations.",
    "time_zone": "The time zone of a context's dates, such as Europe/Lisbon, unless the user has their own.",
    "top_k": "Results of a recall that asks for no number.",
    "threshold": "The least similarity of each result, for recalls that give none. It overrides the floor.",
    "floor": (
        "An answer is empty when its best match is under this. Blank leaves it to the embedder. "
        "A threshold overrides it, and a change of embedder clears it."
    ),
    "receipt_retention_days": "Older receipts are deleted for good. Blank keeps them for ever.",
    "recency_days": "A chunk older than this loses some of its score.",
    "usage_half_life_days": "In this time a usage score fades by half.",
}
"""These texts replace the API's descriptions where those assume that the reader knows the API."""


class PolicyForm(Form):
    """This form has a field for each setting, and a hidden field with the value that the page showed."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        for name, rule in PolicySerializer().fields.items():
            self.fields[name] = _field(name, rule)
            self.fields[SHOWN + name] = forms.CharField(required=False, widget=forms.HiddenInput)

    def groups(self) -> dict[str, list[forms.BoundField]]:
        grouped: dict[str, list[forms.BoundField]] = {heading: [] for heading in GROUPS}
        for field in self.visible_fields():
            grouped[next(each for each in GROUPS if field.name.startswith(GROUPS[each]))].append(field)
        return grouped

    def clean(self) -> dict[str, Any]:
        """Return only the edited settings, so that saving never undoes someone else's recent change."""
        return {
            name: value
            for name, value in self.cleaned_data.items()
            if not name.startswith(SHOWN) and self.data.get(name, "") != self.data.get(SHOWN + name, "")
        }


class Listed(Checked):
    def read(self, text: str) -> Any:
        return self.rule.run_validation(words(text))


class PolicyScreen(Screen):
    template = "console/settings/policy.html"
    section = "policy"
    needs = Permission.READ_SETTINGS

    warnings: Sequence[str] = ()
    agreement = ""
    """This names the changes that the warnings are about, so that agreeing to them covers no others."""

    def read(self) -> Context:
        values = {name: _typed(value) for name, value in asdict(self.actor.tenant.policy).items()}
        form = PolicyForm(initial=values | {SHOWN + name: value for name, value in values.items()})
        return {"forms": {"save": form}, "warnings": self.warnings, "agreement": self.agreement}

    @command(PolicyForm, Permission.MANAGE)
    def save(self, **changes: Any) -> HttpResponse:
        policy, self.agreement = self.actor.tenant.policy, sha256(repr(sorted(changes.items())))
        if self.request.POST.get("agreed") != self.agreement:
            with in_tenant(self.actor.tenant.id):
                self.warnings = list(consequences(policy, replace(policy, **changes)))
            if self.warnings:
                return self.show(refused={"save": PolicyForm(self.request.POST)})
        change_settings(actor=self.actor, changes=changes)
        return self.done("The policy is saved." if changes else "Nothing was changed.")


def _field(name: str, rule: serializers.Field[Any, Any, Any, Any]) -> Checked:
    about = str(EXPLAINED.get(name, rule.help_text or "")).replace("`", "").replace("Null", "Blank")
    label = name.replace("_", " ").capitalize()
    if isinstance(rule, serializers.ListField):
        offered = ", ".join(getattr(rule.child, "choices", ()))
        about += f" Any of: {offered}." if offered else " Separate them with commas."
        return Listed(rule, label=label, help_text=about, required=False)
    widget: forms.Widget = forms.TextInput()
    if isinstance(rule, serializers.ChoiceField):
        widget = forms.Select(choices=[(value, value) for value in rule.choices])
    if isinstance(rule, serializers.BooleanField):
        widget = forms.Select(choices=[(_typed(value), _typed(value)) for value in (True, False)])
    about = f"{about} Default: {_typed(getattr(Policy(), name)) or 'blank'}.".strip()
    return Checked(rule, label=label, help_text=about, required=not rule.allow_null, widget=widget)


def _typed(value: object) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(value)
    if isinstance(value, bool):
        return "on" if value else "off"
    return "" if value is None else str(value)
