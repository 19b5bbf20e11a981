"""Register this app's tables for export."""

from django.db.models import Q

from feedback.models import Credit, Gap, GapQuery, QueryVector, Signal
from recalld_core.exports import ExportTable, SubjectRows, register
from tenants.roles import ActorKind


def _signals(rows: SubjectRows) -> Q:
    """Select the signals on the subject's recalls. A user is not shown the signals that staff gave."""
    on_their_recalls = Q(receipt__in=rows.receipts)
    by_staff = Q(actor__startswith=f"{ActorKind.MEMBER.value}:")
    return on_their_recalls & ~by_staff if rows.is_user else on_their_recalls


register(
    ExportTable(190, "signals", Signal, _signals),
    ExportTable(220, "credits", Credit),
    ExportTable(230, "query_vectors", QueryVector),
    ExportTable(240, "gaps", Gap),
    ExportTable(250, "gap_queries", GapQuery),
)
