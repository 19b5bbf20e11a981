from django.urls import path

from transfer.api.export import ExportView

urlpatterns = [path("export", ExportView.as_view())]
