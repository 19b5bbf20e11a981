"""Runs, gaps, and what expires next."""

from typing import Any
from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from feedback.expiry import expiring
from feedback.gaps import describe, list_gaps
from feedback.runs import get_run, list_runs, moves_of
from feedback.scoring.activate import activate, roll_back
from recall.api.settings import A_CENTURY
from recalld_core.api.fields import BlankAsNull, StrictSerializer
from recalld_core.api.pagination import PageQuery
from tenants.api import TenantView
from tenants.roles import Permission


class PassageSerializer(serializers.Serializer[Any]):
    passage_id = serializers.UUIDField(source="id")
    source_id = serializers.UUIDField()
    text = serializers.CharField()


class ReplaySerializer(serializers.Serializer[Any]):
    """Recent recalls, asked again. A first result agrees if it was liked, or is not one that was disliked."""

    recalls = serializers.IntegerField()
    before = serializers.FloatField(allow_null=True, help_text="The share that agree, with the run in force.")
    after = serializers.FloatField(
        allow_null=True, help_text="With this run, less what those recalls taught."
    )
    won = serializers.IntegerField(help_text="Those that agree only after.")
    lost = serializers.IntegerField(help_text="Those that agree only before.")


class RunSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField()
    number = serializers.IntegerField()
    cutoff = serializers.DateTimeField(help_text="It covers what was recorded up to this time.")
    finished_at = serializers.DateTimeField()
    in_force = serializers.BooleanField()
    rolled_back = serializers.BooleanField(
        help_text="Later runs leave out the feedback that it learned from."
    )
    kept = serializers.BooleanField(help_text="Whether it can still be activated.")
    counts = serializers.DictField(child=serializers.IntegerField())
    replay = ReplaySerializer()
    refusal = BlankAsNull(help_text="Why it was not put in force when it finished.")


class MoveSerializer(serializers.Serializer[Any]):
    passage = PassageSerializer()
    change = serializers.FloatField(help_text="In its usage score, with each user counted once a week.")


class RunDetailSerializer(RunSerializer):
    rose = MoveSerializer(many=True)
    sank = MoveSerializer(many=True)


class GapQuerySerializer(PageQuery):
    closed = serializers.BooleanField(default=False, help_text="Those that memory now answers.")


class GapSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField()
    count = serializers.IntegerField(help_text="Recalls that found nothing or went badly.")
    unanswered = serializers.IntegerField(help_text="Those that found nothing.")
    users = serializers.IntegerField()
    queries = serializers.ListField(child=serializers.CharField(), help_text="The earliest few.")
    first_at = serializers.DateTimeField()
    last_at = serializers.DateTimeField()
    closed_at = serializers.DateTimeField(allow_null=True)
    archived_match = PassageSerializer(allow_null=True, help_text="Restoring its source may close the gap.")
    archived_similarity = serializers.FloatField(allow_null=True)


class ExpiringQuerySerializer(PageQuery):
    within_days = serializers.IntegerField(min_value=0, max_value=A_CENTURY, default=30)


class ExpiringSerializer(PassageSerializer):
    score = serializers.FloatField(help_text="Its usage score by then.")


class RunsView(TenantView):
    needs = {"GET": Permission.READ_LEARNING}

    @extend_schema("list_runs", parameters=[PageQuery], responses=RunSerializer(many=True))
    def get(self, request: Request) -> Response:
        """List scoring runs, newest first."""
        self.query(PageQuery)
        with self.reading():
            return self.page(list_runs(actor=self.actor), RunSerializer)


class RunView(TenantView):
    needs = {"GET": Permission.READ_LEARNING}

    @extend_schema("get_run", responses=RunDetailSerializer)
    def get(self, request: Request, id: UUID) -> Response:
        """A run, with the passages that it moved most."""
        with self.reading():
            run = get_run(actor=self.actor, run_id=id)
            return Response(RunDetailSerializer(vars(run) | vars(moves_of(actor=self.actor, run=run))).data)


class ActivateView(TenantView):
    needs = {"POST": Permission.MANAGE}

    @extend_schema("activate_run", request=None, responses=RunSerializer)
    def post(self, request: Request, id: UUID) -> Response:
        """Put this run in force: an earlier one, or one that refused itself."""
        self.body(StrictSerializer)
        return Response(
            RunSerializer(activate(actor=self.actor, run_id=id, idempotency=self.idempotency)).data
        )


class RollbackView(TenantView):
    needs = {"POST": Permission.MANAGE}

    @extend_schema("roll_back_run", request=None, responses=RunSerializer)
    def post(self, request: Request, id: UUID) -> Response:
        """Take the run in force out of force. The run before it takes its place, if there is one."""
        self.body(StrictSerializer)
        return Response(
            RunSerializer(roll_back(actor=self.actor, run_id=id, idempotency=self.idempotency)).data
        )


class GapsView(TenantView):
    needs = {"GET": Permission.READ_LEARNING}

    @extend_schema("list_gaps", parameters=[GapQuerySerializer], responses=GapSerializer(many=True))
    def get(self, request: Request) -> Response:
        """List what memory fails to answer, the most asked first, as of the last scoring run."""
        wanted, paginator = self.query(GapQuerySerializer), self.pagination_class()
        with self.reading():
            gaps = describe(paginator.paginate_queryset(list_gaps(actor=self.actor, **wanted), request))
        return paginator.get_paginated_response(GapSerializer(gaps, many=True).data)


class ExpiringView(TenantView):
    needs = {"GET": Permission.READ_LEARNING}

    @extend_schema(
        "list_expiring", parameters=[ExpiringQuerySerializer], responses=ExpiringSerializer(many=True)
    )
    def get(self, request: Request) -> Response:
        """List the passages that will be archived within some days, unless they are recalled first."""
        wanted = self.query(ExpiringQuerySerializer)
        with self.reading():
            return self.page(expiring(actor=self.actor, **wanted), ExpiringSerializer)
