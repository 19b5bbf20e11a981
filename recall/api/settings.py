"""The API's routes for a tenant's settings and statistics."""

from dataclasses import asdict
from typing import Any

from django.conf import settings
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from recall.indexing.language import change_settings
from recall.keywords import LANGUAGES
from recall.ranking import Step
from recall.sources.stats import stats
from recalld_core.api.fields import Batch, Identifier, Number, StrictSerializer, TimeZone
from tenants import origins
from tenants.api import TenantView
from tenants.models import Tenant
from tenants.roles import Permission

A_CENTURY = 36_500


class Origin(serializers.CharField):
    def to_internal_value(self, data: Any) -> str:
        if (origin := origins.normalised(super().to_internal_value(data))) is None:
            raise serializers.ValidationError(
                "Give an origin such as https://shop.example, with no path or *."
            )
        return origin


class PolicySerializer(StrictSerializer):
    chunk_tokens = serializers.IntegerField(
        min_value=32, max_value=4096, help_text="For text cut from now on."
    )
    chunk_overlap = serializers.IntegerField(min_value=0, help_text="At most half of `chunk_tokens`.")
    language = serializers.ChoiceField(sorted(LANGUAGES), help_text="The stemmer for keywords.")
    time_zone = TimeZone(help_text="Contexts use this time zone unless the user or the recall names one.")
    person_tokens = serializers.IntegerField(
        min_value=0, max_value=100_000, help_text="A context spends this many tokens on facts and turns."
    )
    top_k = serializers.IntegerField(min_value=1, max_value=settings.LIMITS.top_k)
    threshold = Number(min_value=-1, max_value=1, allow_null=True, help_text="For recalls that give none.")
    floor = Number(min_value=-1, max_value=1, allow_null=True, help_text="Null leaves it to the embedder.")
    recency_days = serializers.IntegerField(min_value=1, max_value=A_CENTURY)
    recency_penalty = Number(
        min_value=0, max_value=1, help_text="The share of its score that an older chunk loses."
    )
    ranking_steps_off = Batch(
        child=serializers.ChoiceField([step.value for step in Step]),
        max_length=len(Step),
        help_text="Steps of ranking to leave out.",
    )
    often_recalled = serializers.IntegerField(
        min_value=1, max_value=100, help_text="Recalls within `recency_days` that spare a chunk that loss."
    )
    rephrase_seconds = Number(min_value=0, max_value=3600, help_text="Asking again this soon is a rephrase.")
    usage_gain = Number(min_value=0, max_value=100, help_text="Added to the usage score by a good recall.")
    usage_loss = Number(min_value=0, max_value=100, help_text="Taken from it by a bad one.")
    usage_half_life_days = serializers.IntegerField(min_value=1, max_value=A_CENTURY)
    usage_boost = Number(
        min_value=0, max_value=1, help_text="The most that usage adds to a score, as a share."
    )
    usage_sink = Number(min_value=0, max_value=1, help_text="The most that it takes away.")
    expiry_enabled = serializers.BooleanField(help_text="Whether text that nobody uses is archived.")
    expiry_days = serializers.IntegerField(
        min_value=1, max_value=A_CENTURY, help_text="What is not recalled for this long is archived."
    )
    expiry_score = Number(help_text="A usage score of this much or more spares it.")
    chat_model = Identifier(
        allow_null=True, help_text="The language model that distils facts and summaries. Null uses none."
    )
    chat_monthly_tokens = serializers.IntegerField(
        min_value=0, max_value=10**12, help_text="Distilling pauses at this many tokens in a calendar month."
    )
    chat_quiet_minutes = Number(
        min_value=0,
        max_value=10_080,
        help_text="A session is distilled once it has been quiet for this long.",
    )
    review_sample = serializers.IntegerField(
        min_value=1, max_value=1000, help_text="Chunks in a coherence review."
    )
    receipt_retention_days = serializers.IntegerField(
        min_value=1, max_value=A_CENTURY, allow_null=True, help_text="Null keeps receipts for ever."
    )
    allowed_origins = Batch(
        child=Origin(),
        max_length=origins.MAX_ORIGINS,
        help_text="Pages of these origins, such as https://shop.example, may call with a user token.",
    )


class SettingsView(TenantView):
    needs = {"GET": Permission.READ_SETTINGS, "PATCH": Permission.MANAGE}

    @extend_schema("get_settings", responses=PolicySerializer)
    def get(self, request: Request) -> Response:
        return _policy_of(self.actor.tenant)

    @extend_schema("change_settings", request=PolicySerializer, responses=PolicySerializer)
    def patch(self, request: Request) -> Response:
        """Change the tenant's settings. Settings that are left out keep their values."""
        return _policy_of(
            change_settings(actor=self.actor, changes=self.body(PolicySerializer, partial=True))
        )


def _policy_of(tenant: Tenant) -> Response:
    return Response(PolicySerializer(asdict(tenant.policy)).data)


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
        """Count the stored memory of the whole tenant, or of one user or case."""
        wanted = self.query(StatsQuerySerializer)
        with self.reading():
            return Response(StatsSerializer(stats(actor=self.actor, **wanted)).data)
