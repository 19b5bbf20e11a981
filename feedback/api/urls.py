from django.urls import path

from feedback.api import jobs, signals

urlpatterns = [
    path("feedback", signals.FeedbackView.as_view()),
    path("jobs", jobs.JobsView.as_view()),
    path("jobs/<uuid:id>", jobs.JobView.as_view()),
    path("jobs/<uuid:id>/cancel", jobs.CancelView.as_view()),
]
