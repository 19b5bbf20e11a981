"""These routes list users and merge them."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from audit.users.merge import merge_users
from audit.users.queries import list_users
from recalld_core.api.fields import Identifier, StrictSerializer, Time
from recalld_core.api.pagination import PageQuery
from tenants.api import TenantView
from tenants.roles import Permission


class UserQuerySerializer(PageQuery):
    user_id = Identifier(required=False, help_text="An app key without the tenant scope must give this.")
    q = Identifier(required=False, help_text="Find the users whose id contains this.")


class UserCountsSerializer(serializers.Serializer[Any]):
    """Sources that are withdrawn or blocked are not counted."""

    turns = serializers.IntegerField()
    documents = serializers.IntegerField()
    facts = serializers.IntegerField()
    cases = serializers.IntegerField()
    sessions = serializers.IntegerField()
    recalls = serializers.IntegerField()


class UserSerializer(serializers.Serializer[Any]):
    user_id = serializers.CharField()
    time_zone = serializers.CharField(allow_null=True)
    counts = UserCountsSerializer()
    last_active_at = Time(allow_null=True, help_text="The time of the latest turn, document or recall.")


class MergeSerializer(StrictSerializer):
    def get_fields(self) -> dict[str, Any]:
        # The fields are declared here because `from` is a keyword of Python.
        return {
            "from": Identifier(help_text="This user ceases to exist."),
            "into": Identifier(help_text="This user is created if it is new."),
        }


class MergedSerializer(serializers.Serializer[Any]):
    user_id = serializers.CharField(help_text="The user who now has everything.")
    moved = UserCountsSerializer()


class UsersView(TenantView):
    needs = {"GET": Permission.READ}

    @extend_schema("list_users", parameters=[UserQuerySerializer], responses=UserSerializer(many=True))
    def get(self, request: Request) -> Response:
        """List the users, newest first, with their counts and last activity."""
        wanted = self.query(UserQuerySerializer)
        with self.reading():
            return self.page(list_users(actor=self.actor, **wanted), UserSerializer)


class MergeView(TenantView):
    needs = {"POST": Permission.WRITE}

    @extend_schema("merge_users", request=MergeSerializer, responses=MergedSerializer)
    def post(self, request: Request) -> Response:
        """Move everything of one user to another in one step. This cannot be undone."""
        named = self.body(MergeSerializer)
        moved = merge_users(
            actor=self.actor, from_id=named["from"], into_id=named["into"], idempotency=self.idempotency
        )
        return Response(MergedSerializer({"user_id": named["into"], "moved": moved}).data)
