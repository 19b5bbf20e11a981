"""The Django admin pages in which the instance's administrator sees the shared tables.

A change that belongs in a tenant's ledger is made by calling its action, never by saving a model form.
"""

from typing import Any

from django.contrib import admin, messages
from django.contrib.auth.admin import UserAdmin
from django.contrib.auth.models import Group
from django.db.models import QuerySet
from django.http import HttpRequest

from recalld_core.models import Job
from tenants.keys import create_key, revoke_key
from tenants.members import add_member, end_ownership, notice_of_keys, remove_member
from tenants.models import ApiKey, Member, Membership, Role, Tenant
from tenants.roles import Actor, ActorKind
from tenants.tenants import create_tenant

admin.site.site_header = admin.site.site_title = "recalld"
admin.site.index_title = "System administration"
admin.site.site_url = "/admin/"
admin.site.unregister(Group)


def administrator(request: HttpRequest, tenant: Tenant) -> Actor:
    return Actor(tenant=tenant, kind=ActorKind.MEMBER, id=request.user.pk, role=Role.OWNER)


def warn_of_keys(request: HttpRequest, membership: Membership) -> None:
    if notice := notice_of_keys(tenant=membership.tenant, username=membership.member.username):
        messages.warning(request, notice)


class AddOnlyAdmin(admin.ModelAdmin[Any]):
    add_fields: tuple[str, ...] = ()

    def get_fields(self, request: HttpRequest, obj: Any = None) -> Any:
        return super().get_fields(request, obj) if obj else self.add_fields

    def has_add_permission(self, request: HttpRequest) -> bool:
        return bool(self.add_fields) and super().has_add_permission(request)

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


@admin.register(Tenant)
class TenantAdmin(AddOnlyAdmin):
    add_fields = ("name",)
    list_display = ("name", "embedder", "created_at")
    search_fields = ("name",)

    def save_model(self, request: HttpRequest, obj: Tenant, form: Any, change: bool) -> None:
        obj.id = create_tenant(name=obj.name).id


@admin.register(Member)
class MemberAdmin(UserAdmin[Member]):
    def save_model(self, request: HttpRequest, obj: Member, form: Any, change: bool) -> None:
        super().save_model(request, obj, form, change)
        if "is_active" in form.changed_data and not obj.is_active:
            for membership in obj.memberships.all():
                end_ownership(actor=administrator(request, membership.tenant), member=obj)
                warn_of_keys(request, membership)

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """Forbid deleting an account, because ledgers name members by id.

        An account is deactivated instead.
        """
        return False


@admin.register(Membership)
class MembershipAdmin(AddOnlyAdmin):
    add_fields = ("tenant", "member", "role")
    list_display = ("member", "tenant", "role")
    list_filter = ("role",)
    search_fields = ("member__username", "tenant__name")
    actions = ("remove",)

    def save_model(self, request: HttpRequest, obj: Membership, form: Any, change: bool) -> None:
        add_member(actor=administrator(request, obj.tenant), username=obj.member.username, role=obj.role)
        obj.id = Membership.objects.get(tenant=obj.tenant, member=obj.member).id

    @admin.action(description="Remove the selected members from their tenants", permissions=["add"])
    def remove(self, request: HttpRequest, queryset: QuerySet[Membership]) -> None:
        for membership in queryset:
            remove_member(
                actor=administrator(request, membership.tenant), username=membership.member.username
            )
            warn_of_keys(request, membership)


@admin.register(ApiKey)
class ApiKeyAdmin(AddOnlyAdmin):
    add_fields = ("tenant", "name", "role")
    exclude = ("digest",)
    list_display = ("name", "prefix", "tenant", "role", "last_used_at", "revoked_at")
    list_filter = ("role",)
    search_fields = ("name", "prefix", "tenant__name")
    actions = ("revoke",)

    def save_model(self, request: HttpRequest, obj: ApiKey, form: Any, change: bool) -> None:
        key, secret = create_key(actor=administrator(request, obj.tenant), name=obj.name, role=obj.role)
        obj.id, obj.prefix = key.id, key.prefix
        self.message_user(request, f"Copy the key now, as it is not shown again: {secret}", messages.WARNING)

    @admin.action(description="Revoke the selected keys", permissions=["add"])
    def revoke(self, request: HttpRequest, queryset: QuerySet[ApiKey]) -> None:
        for key in queryset:
            revoke_key(actor=administrator(request, key.tenant), key=key)


@admin.register(Job)
class JobAdmin(AddOnlyAdmin):
    list_display = ("kind", "tenant", "status", "progress", "attempts", "error", "created_at")
    list_filter = ("status", "kind")
    ordering = ("-id",)
