"""How many bytes a tenant has given the service to keep."""

from collections.abc import Sequence

from django.db.models import BigIntegerField, Func, Sum
from django.db.models.functions import Coalesce

from recall.models import Upload, Version

BYTES_FOR_EACH_VERSION = 1024
"""Stands for its rows and its ledger entries, so that very short texts are not free."""


def stored_bytes(*, of: Sequence[Version] | None = None) -> int:
    """Of every version and waiting file, or of these. Neither SQL function unpacks a large value."""
    versions, uploads = Version.objects.all(), Upload.objects.all()
    if of is not None:
        versions = versions.filter(id__in=[version.id for version in of])
        uploads = uploads.filter(source__in=[version.source_id for version in of])
    texts = [_size("octet_length", name) for name in ("text", "title", "origin")]
    objects = [_size("pg_column_size", name) for name in ("metadata", "turn")]
    written = versions.aggregate(size=Sum(sum(texts + objects) + BYTES_FOR_EACH_VERSION, default=0))
    waiting = uploads.aggregate(size=Sum(_size("octet_length", "content"), default=0))
    return int(written["size"] + waiting["size"])


def _size(function: str, column: str) -> Func:
    return Coalesce(Func(column, function=function), 0, output_field=BigIntegerField())
