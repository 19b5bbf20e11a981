"""Map the provisioning routes to their views."""

from django.urls import path

from memory_project.provisioning import keys, members, tenants

urlpatterns = [
    path("tenants", tenants.TenantsView.as_view()),
    path("tenants/<uuid:id>", tenants.OneTenantView.as_view()),
    path("tenants/<uuid:id>/usage", tenants.UsageView.as_view()),
    path("keys", keys.KeysView.as_view()),
    path("keys/<uuid:id>", keys.KeyView.as_view()),
    path("user-tokens", keys.TokensView.as_view()),
    path("members", members.MembersView.as_view()),
    path("members/<uuid:id>", members.MemberView.as_view()),
]
