"""Build the screens' form fields. They validate with the API's own fields, so that the two never disagree."""

import json
from datetime import datetime, tzinfo
from typing import Any

from django import forms
from django.conf import settings
from django.utils import timezone
from django.utils.functional import lazy
from django.utils.text import format_lazy
from rest_framework import serializers
from rest_framework.exceptions import ValidationError as ApiError

from console.wording import causes_of
from recall.parsers import SUFFIXES
from recalld_core.api import fields as api
from recalld_core.api.problems import validation_problem
from recalld_core.errors import Problem

JSON_DEPTH = 32


class Form(forms.Form):
    def refuse(self, problem: Problem) -> None:
        """Show each cause of a problem beside the field that it names, or else above the form."""
        for name, cause in causes_of(problem, {field.name: str(field.label) for field in self}):
            self.add_error(name, cause)

    def loose_errors(self) -> list[str]:
        """Return the errors that have no visible field to appear beside."""
        hidden = [str(error) for field in self.hidden_fields() for error in field.errors]
        return [*map(str, self.non_field_errors()), *hidden]

    @property
    def given(self) -> dict[str, Any]:
        """Return the values of the fields that were filled in and are valid."""
        return {name: value for name, value in self.cleaned_data.items() if value not in (None, "", [])}


class Checked(forms.CharField):
    """This text field is validated by a field of the API. Its value is None when it is left blank."""

    def __init__(self, rule: serializers.Field[Any, Any, Any, Any], **options: Any) -> None:
        self.rule = rule
        super().__init__(**options)

    def clean(self, value: Any) -> Any:
        try:
            # A browser sends each line end as CRLF.
            return self.read(super().clean(value).replace("\r\n", "\n"))
        except ApiError as error:
            causes = validation_problem(error).errors.values()
            raise forms.ValidationError([cause for each in causes for cause in each]) from None

    def read(self, text: str) -> Any:
        return self.rule.run_validation(text) if text else None


class LocalTime(api.Time):
    def assumed_zone(self) -> tzinfo:
        return timezone.get_current_timezone()


class PastTime(LocalTime):
    def to_internal_value(self, value: Any) -> datetime:
        if (given := super().to_internal_value(value)) > timezone.now():
            raise ApiError("That is in the future. Pick an earlier time, or leave it blank.")
        return given


class JsonObject(forms.CharField):
    def clean(self, value: Any) -> Any:
        if not (text := super().clean(value)):
            return None
        try:
            parsed = api.storable_json(json.loads(text), depth=JSON_DEPTH)
        except (ValueError, RecursionError, ApiError):
            parsed = None
        if not isinstance(parsed, dict):
            raise forms.ValidationError("Give a JSON object, with its names in double quotes.")
        return parsed


class Upload(forms.FileField):
    widget = forms.FileInput({"accept": ",".join(sorted(SUFFIXES))})

    def validate(self, value: Any) -> None:
        super().validate(value)
        if value and value.size > (limit := settings.LIMITS.file_bytes):
            raise forms.ValidationError(f"It has {value.size:,} bytes, and the limit is {limit:,}.")


def json_object(label: str, *, hint: str, rows: int = 0) -> JsonObject:
    widget = (
        forms.Textarea({"placeholder": hint, "rows": rows})
        if rows
        else forms.TextInput({"placeholder": hint})
    )
    return JsonObject(label=label, widget=widget, required=False, max_length=settings.LIMITS.metadata_bytes)


def hidden_choice(values: Any) -> forms.ChoiceField:
    """Return a hidden field that takes the value of the button that was pressed."""
    return forms.ChoiceField(choices=[(str(value), str(value)) for value in values], widget=forms.HiddenInput)


def our_id(*, required: bool = True) -> forms.UUIDField:
    return forms.UUIDField(widget=forms.HiddenInput, required=required)


def callers_id(label: str, **options: Any) -> Checked:
    """Return a field for a caller's id. It keeps spaces, because the trimmed id could be someone else's."""
    return Checked(api.Identifier(), label=label, **{"required": False, "strip": False, **options})


def line(label: str, **options: Any) -> Checked:
    return Checked(api.Text(most=api.LABEL_CHARS), label=label, **options)


def prose(label: str, *, rows: int, most: int | None = None, hint: str = "", **options: Any) -> Checked:
    widget = forms.Textarea({"rows": rows, "placeholder": hint})
    return Checked(api.Text(most=most or settings.LIMITS.text_chars), label=label, widget=widget, **options)


def search(label: str, hint: str) -> Checked:
    widget = forms.SearchInput({"placeholder": hint, "data-key": "/"})
    return Checked(api.Text(most=settings.LIMITS.query_chars), label=label, widget=widget, required=False)


def moment(label: str, *, past: bool = False) -> Checked:
    widget = forms.TextInput({"type": "datetime-local", "step": "any"})
    zone = lazy(timezone.get_current_timezone_name, str)()
    rule = PastTime() if past else LocalTime()
    return Checked(rule, label=format_lazy("{} ({})", label, zone), widget=widget, required=False)


def choice(label: str, values: Any, *, blank: str | None = None, **options: Any) -> forms.ChoiceField:
    choices = [(str(value), str(value).capitalize()) for value in values]
    if blank is None:
        return forms.ChoiceField(label=label, choices=choices, **options)
    return forms.ChoiceField(label=label, choices=[("", blank), *choices], required=False, **options)


def words(text: str | None) -> list[str]:
    """Split a list that was typed with commas."""
    return [word.strip() for word in (text or "").split(",") if word.strip()]
