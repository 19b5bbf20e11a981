"""These routes manage a tenant's API keys, and issue user tokens."""

from http import HTTPStatus
from typing import Any
from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from recalld_core.api.fields import Batch, Identifier, StrictSerializer, Time
from recalld_core.api.pagination import PageQuery
from tenants import tokens
from tenants.api import TenantView
from tenants.keys import create_key, get_key, list_keys, revoke_key
from tenants.models import KEY_ROLES, ApiKey, Role
from tenants.roles import Permission

ROLES = [role.value for role in KEY_ROLES]
MAX_AUDIENCES = 100


class NewKeySerializer(StrictSerializer):
    name = Identifier(help_text="What will use it.")
    role = serializers.ChoiceField(ROLES, default=Role.APP.value)
    audiences = Batch(child=Identifier(), max_length=MAX_AUDIENCES, required=False)
    tenant_scope = serializers.BooleanField(default=False, help_text="An app key may see every user at once.")
    erasure = serializers.BooleanField(default=False, help_text="An app key may erase.")


class KeySerializer(serializers.Serializer[ApiKey]):
    id = serializers.UUIDField()
    name = serializers.CharField()
    prefix = serializers.CharField(help_text="The first characters of the secret.")
    role = serializers.ChoiceField(ROLES)
    audiences = serializers.ListField(child=serializers.CharField())
    tenant_scope = serializers.BooleanField()
    erasure = serializers.BooleanField()
    created_at = Time()
    created_by = serializers.CharField(help_text="The actor who made it, as the ledger names them.")
    last_used_at = Time(allow_null=True, help_text="This is right to within five minutes.")
    revoked_at = Time(allow_null=True)


class CreatedKeySerializer(KeySerializer):
    api_key = serializers.CharField(
        allow_null=True, help_text="The secret. It is shown once, so a repeated request gets null."
    )


class KeysView(TenantView):
    needs = {"GET": Permission.MANAGE, "POST": Permission.MANAGE}

    @extend_schema("list_keys", parameters=[PageQuery], responses=KeySerializer(many=True))
    def get(self, request: Request) -> Response:
        """List the tenant's keys, oldest first, with those that are revoked."""
        self.query(PageQuery)
        return self.page(list_keys(actor=self.actor), KeySerializer)

    @extend_schema("create_key", request=NewKeySerializer, responses={201: CreatedKeySerializer})
    def post(self, request: Request) -> Response:
        fields = self.body(NewKeySerializer)
        key_id, secret = self.once_with_secret(lambda: create_key(actor=self.actor, **fields))
        shown = KeySerializer(get_key(actor=self.actor, key_id=key_id)).data
        return Response({**shown, "api_key": secret}, status=HTTPStatus.CREATED)


class KeyView(TenantView):
    needs = {"GET": Permission.MANAGE, "DELETE": Permission.MANAGE}

    @extend_schema("get_key", responses=KeySerializer)
    def get(self, request: Request, id: UUID) -> Response:
        return Response(KeySerializer(get_key(actor=self.actor, key_id=id)).data)

    @extend_schema("revoke_key", responses={204: None})
    def delete(self, request: Request, id: UUID) -> Response:
        """Revoke a key at once, with the user tokens and the open invitations that it made."""
        revoke_key(actor=self.actor, key=get_key(actor=self.actor, key_id=id))
        return Response(status=HTTPStatus.NO_CONTENT)


class NewUserTokenSerializer(StrictSerializer):
    user_id = Identifier()
    expires_in = serializers.IntegerField(
        default=tokens.DEFAULT_SECONDS, min_value=1, max_value=tokens.MAX_SECONDS, help_text="In seconds."
    )


class UserTokenSerializer(serializers.Serializer[Any]):
    token = serializers.CharField(help_text="A browser sends this in place of an API key.")
    user_id = serializers.CharField()
    expires_at = Time()


class TokensView(TenantView):
    needs = {"POST": Permission.WRITE}

    @extend_schema("create_user_token", request=NewUserTokenSerializer, responses={201: UserTokenSerializer})
    def post(self, request: Request) -> Response:
        """Issue a short-lived token with which a browser reads, corrects and forgets one user's memory."""
        fields = self.body(NewUserTokenSerializer)
        token = tokens.issue_token(actor=self.actor, idempotency=self.idempotency, **fields)
        return Response(UserTokenSerializer(token).data, status=HTTPStatus.CREATED)
