"""This route downloads an export."""

from contextlib import ExitStack
from tempfile import TemporaryFile
from typing import Any

from django.http import FileResponse
from django.urls import path
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request

from recalld_core.api.fields import Identifier, StrictSerializer
from tenants.api import TenantView
from tenants.roles import Actor, Permission
from transfer.exports.write import export

ZIP = "application/zip"


class ExportQuerySerializer(StrictSerializer):
    user_id = Identifier(required=False, help_text="Export only this user's data, for an access request.")
    case_id = Identifier(required=False, help_text="Export only this case's data.")


class ExportView(TenantView):
    needs = {"GET": Permission.MANAGE}

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        """Accept any `Accept` header, because the response is always a zip file."""
        return super().perform_content_negotiation(request, force=True)

    @extend_schema("export", parameters=[ExportQuerySerializer], responses={(200, ZIP): OpenApiTypes.BINARY})
    def get(self, request: Request) -> FileResponse:
        """Download the tenant's memory, as a zip of Parquet tables."""
        return download(actor=self.actor, **self.query(ExportQuerySerializer))


def download(*, actor: Actor, user_id: str | None = None, case_id: str | None = None) -> FileResponse:
    """Write an export to a temporary file, and return a response that sends it.

    A slow client therefore holds no snapshot open. The file has no name, so nothing stays on the server.
    """
    with ExitStack() as unless_sent:
        file = unless_sent.enter_context(TemporaryFile())
        manifest = export(actor=actor, file=file, user_id=user_id, case_id=case_id)
        unless_sent.pop_all()
    file.seek(0)
    part = "" if manifest.covers == "tenant" else f"-{manifest.covers}"
    name = f"{manifest.tenant}{part}-{manifest.exported_at[:10]}.zip"
    return FileResponse(file, as_attachment=True, filename=name, content_type=ZIP)


urlpatterns = [path("export", ExportView.as_view())]
