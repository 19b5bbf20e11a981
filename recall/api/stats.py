from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from recall.queries.stats import stats
from recalld_core.api.fields import Identifier, StrictSerializer
from tenants.api import TenantView
from tenants.roles import Permission


class StatsQuerySerializer(StrictSerializer):
    user_id = Identifier(required=False)
    case_id = Identifier(required=False)


class StatsSerializer(serializers.Serializer[Any]):
    sources = serializers.IntegerField(help_text="Not counting the withdrawn and the blocked.")
    documents = serializers.IntegerField()
    turns = serializers.IntegerField()
    archived = serializers.IntegerField()
    withdrawn = serializers.IntegerField()
    blocked = serializers.IntegerField()
    chunks = serializers.IntegerField(help_text="In the active search.")
    pending = serializers.IntegerField(help_text="Sources that are stored, and not yet indexed.")
    failed = serializers.IntegerField()
    embedder = serializers.CharField()
    next_embedder = serializers.CharField(allow_null=True, help_text="The one that the tenant is moving to.")
    embedding_tokens = serializers.DictField(
        child=serializers.IntegerField(),
        help_text="By hosted embedder, for all the tenant's writes and recalls.",
    )


class StatsView(TenantView):
    needs = {"GET": Permission.READ}

    @extend_schema("get_stats", parameters=[StatsQuerySerializer], responses=StatsSerializer)
    def get(self, request: Request) -> Response:
        """Count what the tenant holds, or one user or case."""
        wanted = self.query(StatsQuerySerializer)
        with self.reading():
            return Response(StatsSerializer(stats(actor=self.actor, **wanted)).data)
