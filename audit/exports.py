"""Register this app's tables for export."""

from django.db.models import Q

from audit.models import (
    Derivation,
    Erasure,
    ErasureKey,
    Forgetting,
    ForgottenSource,
    Relay,
    Review,
    ReviewItem,
)
from recalld_core.exports import ExportTable, SubjectRows, register


def _review_items(rows: SubjectRows) -> Q:
    """Select the reviewed chunks of a case. A user gets none, because the items hold the notes of staff."""
    return Q(id__in=[]) if rows.is_user else Q(chunk__version__in=rows.versions)


def _forgettings(rows: SubjectRows) -> Q:
    return Q(user__in=rows.users) if rows.is_user else Q(case__in=rows.cases)


def _forgotten_sources(rows: SubjectRows) -> Q:
    return Q(forgetting__in=Forgetting.objects.filter(_forgettings(rows)), source__in=rows.sources)


register(
    ExportTable(170, "relays", Relay),
    ExportTable(180, "derivations", Derivation),
    ExportTable(260, "reviews", Review),
    ExportTable(270, "review_items", ReviewItem, _review_items),
    ExportTable(280, "erasures", Erasure),
    ExportTable(290, "erasure_keys", ErasureKey),
    ExportTable(292, "forgettings", Forgetting, _forgettings),
    ExportTable(294, "forgotten_sources", ForgottenSource, _forgotten_sources),
)
