"""The service's top-level routes."""

from django.conf import settings
from django.contrib import admin
from django.urls import include, path, re_path
from django.views.generic import RedirectView
from drf_spectacular.views import SpectacularJSONAPIView, SpectacularSwaggerSplitView

from memory_project.mcp.view import McpView
from memory_project.server import health, metrics

urlpatterns = [
    path("healthz", health.alive),
    path("readyz", health.ready),
    path("metrics", metrics.scrape),
    re_path(r"^mcp/?$", McpView.as_view()),
    path("v1/openapi.json", SpectacularJSONAPIView.as_view(), name="schema"),
    path("v1/docs", SpectacularSwaggerSplitView.as_view(), name="docs"),
    path("v1/", include("recall.api.urls")),
    path("v1/", include("transfer.api")),
    path("v1/", include("feedback.api.urls")),
    path("v1/", include("distil.api")),
    path("v1/", include("audit.api.urls")),
    path("v1/", include("memory_project.provisioning.urls")),
    path("v1/", include("integrations.api.urls")),
    path("favicon.ico", RedirectView.as_view(url=f"{settings.STATIC_URL}console/icon.svg")),
    path("admin/system/", admin.site.urls),
    path("admin/", include("console.urls")),
    re_path(r"^(?:admin)?$", RedirectView.as_view(pattern_name="console:home")),
]

handler400 = "recalld_core.api.problems.bad_request"
handler404 = "recalld_core.api.problems.not_found"
handler500 = "recalld_core.api.problems.server_error"
