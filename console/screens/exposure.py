from typing import Any

from django import forms

from audit import spreadsheet
from audit.exposure import exposure
from console.forms import Form, our_id
from console.paging import ListScreen
from console.screen import Context
from console.screens.source import MOST_NUMBERS
from recall.sources.queries import get_source
from recalld_core.listing import Listing
from tenants.roles import Permission


class ExposureFilters(Form):
    version = forms.IntegerField(
        label="Version",
        required=False,
        min_value=1,
        max_value=MOST_NUMBERS,
        widget=forms.NumberInput({"placeholder": "Any"}),
    )
    chunk_id = our_id(required=False)


class Exposure(ListScreen):
    """Who was given a source."""

    template = "console/exposure.html"
    section = "sources"
    needs = Permission.HISTORY
    filters_class = ExposureFilters
    columns = spreadsheet.EXPOSURE

    def listing(self, **wanted: Any) -> Listing[Any]:
        return exposure(actor=self.actor, source_id=self.kwargs["id"], **wanted).reversed()

    def read(self) -> Context:
        return {"latest": get_source(actor=self.actor, source_id=self.kwargs["id"]), **super().read()}
