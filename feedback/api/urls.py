"""Map the routes for feedback, jobs and learning to their views."""

from django.urls import path

from feedback.api import jobs, learning, signals

urlpatterns = [
    path("feedback", signals.FeedbackView.as_view()),
    path("jobs", jobs.JobsView.as_view()),
    path("jobs/<uuid:id>", jobs.JobView.as_view()),
    path("jobs/<uuid:id>/cancel", jobs.CancelView.as_view()),
    path("runs", learning.RunsView.as_view()),
    path("runs/<uuid:id>", learning.RunView.as_view()),
    path("runs/<uuid:id>/activate", learning.ActivateView.as_view()),
    path("runs/<uuid:id>/rollback", learning.RollbackView.as_view()),
    path("gaps", learning.GapsView.as_view()),
    path("expiring", learning.ExpiringView.as_view()),
]
