"""Register this app's tables for export."""

from django.db.models import Q

from audit.models import Derivation, Erasure, ErasureKey, Relay, Review, ReviewItem
from recalld_core.exports import ExportTable, SubjectRows, register


def _review_items(rows: SubjectRows) -> Q:
    """Select the reviewed chunks of a case. A user gets none, because the items hold the notes of staff."""
    return Q(id__in=[]) if rows.is_user else Q(chunk__version__in=rows.versions)


register(
    ExportTable(170, "relays", Relay),
    ExportTable(180, "derivations", Derivation),
    ExportTable(260, "reviews", Review),
    ExportTable(270, "review_items", ReviewItem, _review_items),
    ExportTable(280, "erasures", Erasure),
    ExportTable(290, "erasure_keys", ErasureKey),
)
