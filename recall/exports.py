"""Register this app's tables for export."""

from django.db.models import Q

from recall import models
from recalld_core.exports import ExportTable, SubjectRows, leave_out, register


def _sessions(rows: SubjectRows) -> Q:
    # A turn that was moved here still points to its former owner's session, whose id may name that owner.
    first_written_here = rows.versions.filter(number=1).values("source__session_id")
    return Q(id__in=first_written_here) | Q(id__in=rows.receipts.values("session_id"))


def _uploads(rows: SubjectRows) -> Q:
    return Q(source__in=rows.sources, sha256__in=rows.versions.values("sha256"))


register(
    ExportTable(10, "users", models.EndUser, lambda rows: Q(id__in=rows.users)),
    ExportTable(20, "cases", models.Case, lambda rows: Q(id__in=rows.cases)),
    ExportTable(30, "sessions", models.Session, _sessions),
    ExportTable(40, "scopes", models.Scope, lambda rows: Q(id__in=rows.scopes)),
    ExportTable(50, "sources", models.Source, lambda rows: Q(id__in=rows.sources)),
    ExportTable(
        60, "versions", models.Version, lambda rows: Q(scope__in=rows.scopes, source__in=rows.sources)
    ),
    ExportTable(62, "inputs", models.Input, lambda rows: Q(derived__in=rows.sources, turn__in=rows.sources)),
    ExportTable(
        64, "replacements", models.Replacement, lambda rows: Q(older__in=rows.sources, newer__in=rows.sources)
    ),
    ExportTable(70, "uploads", models.Upload, _uploads),
    ExportTable(80, "citations", models.Citation, lambda rows: Q(version__in=rows.versions)),
    ExportTable(
        90, "passages", models.Passage, lambda rows: Q(scope__in=rows.scopes, source__in=rows.sources)
    ),
    ExportTable(100, "chunks", models.Chunk, lambda rows: Q(passage__in=rows.passages)),
    ExportTable(110, "vectors", models.Vector, lambda rows: Q(passage__in=rows.passages)),
    ExportTable(120, "archive_periods", models.ArchivePeriod),
    ExportTable(130, "holds", models.Hold),
    ExportTable(140, "confirmations", models.Confirmation),
    ExportTable(150, "receipts", models.Receipt, lambda rows: Q(id__in=rows.receipts)),
    ExportTable(160, "hits", models.Hit, lambda rows: Q(receipt__in=rows.receipts)),
    ExportTable(200, "runs", models.Run),
    ExportTable(
        210,
        "lessons",
        models.Lesson,
        column_names={"capped_score": "standing", "query_sum": "pull", "query_centroid": "gist"},
    ),
)
leave_out(models.Posting, reason="An import rebuilds postings, which would be by far the largest table.")
leave_out(models.LargeScopeStats, models.CommonTerm, models.Label, reason="The worker rebuilds these tables.")
leave_out(models.EmbedderUse, reason="This usage belongs to the installation's account with a provider.")
