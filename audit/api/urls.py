"""Map the audit routes to their views."""

from django.urls import path

from audit.api import erasures, forgetting, history, ledger, receipts, reviews, users

urlpatterns = [
    path("recalls", receipts.ReceiptsView.as_view()),
    path("recalls/<uuid:id>", receipts.ReceiptView.as_view()),
    path("sources/<uuid:id>/exposure", receipts.ExposureView.as_view()),
    path("answers", receipts.AnswersView.as_view()),
    path("history", history.HistoryView.as_view()),
    path("history/changes", history.ChangesView.as_view()),
    path("cases/<uuid:id>/timeline", receipts.TimelineView.as_view()),
    path("ledger", ledger.LedgerView.as_view()),
    path("ledger/checkpoint", ledger.CheckpointView.as_view()),
    path("ledger/verify", ledger.VerifyView.as_view()),
    path("erasures", erasures.ErasuresView.as_view()),
    path("erasures/<uuid:id>", erasures.ErasureView.as_view()),
    path("forget", forgetting.ForgetView.as_view()),
    path("forgettings", forgetting.ForgettingsView.as_view()),
    path("forgettings/<uuid:id>/undo", forgetting.UndoView.as_view()),
    path("users", users.UsersView.as_view()),
    path("users/merge", users.MergeView.as_view()),
    path("holds", erasures.HoldsView.as_view()),
    path("holds/<uuid:id>", erasures.HoldView.as_view()),
    path("reviews", reviews.ReviewsView.as_view()),
    path("reviews/<uuid:id>", reviews.ReviewView.as_view()),
    path("reviews/<uuid:id>/items", reviews.ItemsView.as_view()),
    path("reviews/<uuid:id>/items/<uuid:item_id>/verdict", reviews.VerdictView.as_view()),
    path("reviews/<uuid:id>/compare", reviews.CompareView.as_view()),
    path("reviews/<uuid:id>/sign-off", reviews.SignOffView.as_view()),
]
