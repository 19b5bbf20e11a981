"""The URLs of this app's API."""

from django.urls import path

from recall.api import cases, profile, recall, settings, sources, turns

urlpatterns = [
    path("recall", recall.RecallView.as_view()),
    path("sources", sources.SourcesView.as_view()),
    path("sources/batch", sources.SourceBatchView.as_view()),
    path("sources/sync", sources.SyncView.as_view()),
    path("sources/<uuid:id>", sources.SourceView.as_view()),
    path("sources/<uuid:id>/versions", sources.VersionsView.as_view()),
    path("sources/<uuid:id>/restore", sources.RestoreView.as_view()),
    path("turns", turns.TurnsView.as_view()),
    path("profile", profile.ProfileView.as_view()),
    path("profile/time-zone", profile.TimeZoneView.as_view()),
    path("profile/<uuid:id>", profile.FactView.as_view()),
    path("cases", cases.CasesView.as_view()),
    path("cases/batch", cases.CaseBatchView.as_view()),
    path("cases/<uuid:id>", cases.CaseView.as_view()),
    path("stats", settings.StatsView.as_view()),
    path("settings", settings.SettingsView.as_view()),
]
