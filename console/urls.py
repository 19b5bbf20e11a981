"""Map the console's addresses to its screens."""

from django.contrib.auth.views import LogoutView
from django.urls import include, path, re_path

from console.screen import Screen
from console.screens import (
    access,
    accounts,
    cases,
    erasure,
    feeds,
    forgettings,
    history,
    inspector,
    learning,
    ledger,
    overview,
    policy,
    receipts,
    review,
    source,
    sources,
    timeline,
    upkeep,
    webhooks,
)

SCREENS: dict[str, tuple[str, type[Screen]]] = {
    "overview": ("", overview.Overview),
    "cases": ("cases/", cases.Cases),
    "case": ("cases/<uuid:id>/", timeline.Timeline),
    "related": ("cases/<uuid:id>/related/", timeline.Related),
    "inspector": ("inspector/", inspector.Inspector),
    "sources": ("sources/", sources.Sources),
    "source": ("sources/<uuid:id>/", source.SourceScreen),
    "exposure": ("sources/<uuid:id>/exposure/", source.ExposureScreen),
    "feeds": ("feeds/", feeds.Feeds),
    "feed": ("feeds/<uuid:id>/", feeds.FeedScreen),
    "reviews": ("reviews/", review.Reviews),
    "review": ("reviews/<uuid:id>/", review.ReviewScreen),
    "learning": ("learning/", learning.Runs),
    "gaps": ("learning/gaps/", learning.Gaps),
    "expiring": ("learning/expiring/", learning.Expiring),
    "history": ("history/", history.Held),
    "recall-then": ("history/recall/", history.RecallThen),
    "changes": ("history/changes/", history.Changes),
    "answers": ("answers/", receipts.Answers),
    "receipts": ("receipts/", receipts.Receipts),
    "receipt": ("receipts/<uuid:id>/", receipts.ReceiptScreen),
    "forgettings": ("forgotten/", forgettings.Forgettings),
    "ledger": ("ledger/", ledger.Ledger),
    "erasure": ("erasure/", erasure.Erasures),
    "erasure-receipt": ("erasure/<uuid:id>/", erasure.ErasureReceipt),
    "holds": ("erasure/holds/", erasure.Holds),
    "policy": ("settings/", policy.PolicyScreen),
    "keys": ("settings/keys/", access.Keys),
    "members": ("settings/members/", access.Members),
    "webhooks": ("settings/webhooks/", webhooks.Webhooks),
    "webhook": ("settings/webhooks/<uuid:id>/", webhooks.WebhookScreen),
    "embedder": ("settings/embedder/", upkeep.Embedder),
    "jobs": ("settings/jobs/", upkeep.Jobs),
    "export": ("settings/export/", upkeep.Export),
}

app_name = "console"
urlpatterns = [
    path("", accounts.home, name="home"),
    path("sign-in/", accounts.SignIn.as_view(), name="sign-in"),
    path("sign-out/", LogoutView.as_view(next_page="console:sign-in"), name="sign-out"),
    path("password/", accounts.ChangePassword.as_view(), name="password"),
    path("join/<slug:secret>/", accounts.join, name="join"),
    path(
        "t/<slug:tenant>/",
        include([path(route, screen.as_view(), name=name) for name, (route, screen) in SCREENS.items()]),
    ),
    re_path("", accounts.nothing_here),
]
