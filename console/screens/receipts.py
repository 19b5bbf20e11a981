from typing import Any

from audit import spreadsheet
from audit.receipts import get_receipt, list_receipts
from console.forms import Form, callers_id, choice, moment
from console.paging import ListScreen
from console.screen import Context
from console.screens.thumbs import WithThumbs
from recall.models import Receipt, Run
from recalld_core.listing import Listing
from tenants.roles import Permission


class ReceiptFilters(Form):
    user_id = callers_id("User")
    case_id = callers_id("Case")
    purpose = choice("Purpose", Receipt.Purpose.values, blank="Any")
    since = moment("From")
    until = moment("Until")


class Receipts(ListScreen):
    template = "console/receipts.html"
    section = "receipts"
    needs = Permission.HISTORY
    filters_class = ReceiptFilters
    columns = spreadsheet.RECEIPTS

    def listing(self, **wanted: Any) -> Listing[Any]:
        return list_receipts(actor=self.actor, **wanted)


class ReceiptScreen(WithThumbs):
    template = "console/receipt.html"
    section = "receipts"
    needs = Permission.HISTORY

    def read(self) -> Context:
        told = get_receipt(actor=self.actor, recall_id=self.kwargs["id"])
        run = Run.objects.filter(id=told.receipt.run_id).first() if told.receipt.run_id else None
        return {"told": told, "receipt": told.receipt, "run": run}
