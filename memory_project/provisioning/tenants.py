"""A system key creates, lists, limits and deletes tenants through these routes."""

from http import HTTPStatus
from typing import Any
from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from recall.sources.stats import usage
from recalld_core.api.fields import Identifier, StrictSerializer, Time
from recalld_core.api.pagination import PageQuery
from recalld_core.db.isolation import in_tenant
from tenants.api import SystemView
from tenants.models import Tenant
from tenants.roles import Actor
from tenants.system import get_tenant, list_tenants, provision_tenant, remove_tenant
from tenants.tenants import limit_storage


class TenantQuerySerializer(PageQuery):
    name = Identifier(required=False)


class TenantChangeSerializer(StrictSerializer):
    storage_limit = serializers.IntegerField(
        required=False,
        allow_null=True,
        min_value=0,
        max_value=2**53 - 1,
        help_text="In bytes. 0 means no limit, and null means the installation's limit.",
    )


class NewTenantSerializer(TenantChangeSerializer):
    name = Identifier(help_text="Up to 63 letters, digits, hyphens and underscores.")


class TenantSerializer(serializers.Serializer[Tenant]):
    id = serializers.UUIDField()
    name = serializers.CharField()
    embedder = serializers.CharField()
    storage_limit = serializers.IntegerField(help_text="The limit in force, in bytes. 0 means no limit.")
    created_at = Time()


class CreatedTenantSerializer(TenantSerializer):
    api_key = serializers.CharField(
        allow_null=True, help_text="The first owner key. It is shown once, so a repeated request gets null."
    )


class TenantUsageSerializer(serializers.Serializer[Any]):
    stored_bytes = serializers.IntegerField(help_text="This is what `storage_limit` limits.")
    users = serializers.IntegerField()
    documents = serializers.IntegerField()
    turns = serializers.IntegerField()
    chunks = serializers.IntegerField()
    recalls_in_30_days = serializers.IntegerField(help_text="Those by applications whose receipts are kept.")
    embedding_tokens = serializers.DictField(
        child=serializers.IntegerField(), help_text="By hosted embedder."
    )


class TenantsView(SystemView):
    @extend_schema("list_tenants", parameters=[TenantQuerySerializer], responses=TenantSerializer(many=True))
    def get(self, request: Request) -> Response:
        """List the tenants, oldest first."""
        return self.page(list_tenants(**self.query(TenantQuerySerializer)), TenantSerializer)

    @extend_schema("create_tenant", request=NewTenantSerializer, responses={201: CreatedTenantSerializer})
    def post(self, request: Request) -> Response:
        """Create a tenant, and answer with its first owner key."""
        fields = self.body(NewTenantSerializer)
        tenant, secret = provision_tenant(key=self.key, idempotency=self.idempotency, **fields)
        return Response({**TenantSerializer(tenant).data, "api_key": secret}, status=HTTPStatus.CREATED)


class OneTenantView(SystemView):
    @extend_schema("get_tenant", responses=TenantSerializer)
    def get(self, request: Request, id: UUID) -> Response:
        return Response(TenantSerializer(get_tenant(id)).data)

    @extend_schema("limit_tenant", request=TenantChangeSerializer, responses=TenantSerializer)
    def patch(self, request: Request, id: UUID) -> Response:
        """Change how much a tenant may store. What is stored already stays."""
        fields, tenant = self.body(TenantChangeSerializer), get_tenant(id)
        if "storage_limit" in fields:
            limit_storage(tenant, to=fields["storage_limit"], actor=Actor.system(tenant, key=self.key.id))
        return Response(TenantSerializer(tenant).data)

    @extend_schema("delete_tenant", responses={204: None})
    def delete(self, request: Request, id: UUID) -> Response:
        """Delete a tenant with its memory and keys, for good. A legal hold prevents this."""
        remove_tenant(id)
        return Response(status=HTTPStatus.NO_CONTENT)


class UsageView(SystemView):
    @extend_schema("get_tenant_usage", responses=TenantUsageSerializer)
    def get(self, request: Request, id: UUID) -> Response:
        """Count what a tenant stores and uses."""
        tenant = get_tenant(id)
        with in_tenant(tenant.id, snapshot=True):
            return Response(TenantUsageSerializer(usage(tenant)).data)
