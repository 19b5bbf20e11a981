"""These routes show scoring runs, knowledge gaps and the passages that expire next."""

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
    """A run is checked by repeating recent recalls.

    A recall agrees with its feedback if its first result was liked or, where nothing was liked, was not
    disliked.
    """

    recalls = serializers.IntegerField()
    before = serializers.FloatField(
        allow_null=True, help_text="This share of the recalls agrees under the run in force."
    )
    after = serializers.FloatField(
        allow_null=True, help_text="This share agrees under this run, without what those recalls taught it."
    )
    won = serializers.IntegerField(help_text="This many recalls agree only under this run.")
    lost = serializers.IntegerField(help_text="This many recalls agree only under the run in force.")


class RunSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField()
    number = serializers.IntegerField()
    cutoff = serializers.DateTimeField(help_text="The run covers what was recorded up to this time.")
    finished_at = serializers.DateTimeField()
    in_force = serializers.BooleanField()
    rolled_back = serializers.BooleanField(
        help_text="Later runs leave out the feedback that it learned from."
    )
    kept = serializers.BooleanField(help_text="This is true if the run can still be activated.")
    counts = serializers.DictField(child=serializers.IntegerField())
    replay = ReplaySerializer()
    refusal = BlankAsNull(help_text="This says why the run was not put in force when it finished.")


class MoveSerializer(serializers.Serializer[Any]):
    passage = PassageSerializer()
    change = serializers.FloatField(
        help_text="This is the change in the usage score, with each user counted once a week."
    )


class RunDetailSerializer(RunSerializer):
    rose = MoveSerializer(many=True)
    sank = MoveSerializer(many=True)


class GapQuerySerializer(PageQuery):
    closed = serializers.BooleanField(
        default=False, help_text="If true, list the gaps that memory now answers."
    )


class GapSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField()
    count = serializers.IntegerField(help_text="This many recalls found nothing or went badly.")
    unanswered = serializers.IntegerField(help_text="This many of the recalls found nothing.")
    users = serializers.IntegerField()
    queries = serializers.ListField(
        child=serializers.CharField(), help_text="These are the earliest few queries."
    )
    first_at = serializers.DateTimeField()
    last_at = serializers.DateTimeField()
    closed_at = serializers.DateTimeField(allow_null=True)
    archived_match = PassageSerializer(allow_null=True, help_text="Restoring its source may close the gap.")
    archived_similarity = serializers.FloatField(allow_null=True)


class ExpiringQuerySerializer(PageQuery):
    within_days = serializers.IntegerField(min_value=0, max_value=A_CENTURY, default=30)


class ExpiringSerializer(PassageSerializer):
    score = serializers.FloatField(help_text="The passage will have this usage score by then.")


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
        """Return a run, with the passages whose usage scores it changed most."""
        with self.reading():
            run = get_run(actor=self.actor, run_id=id)
            return Response(RunDetailSerializer(vars(run) | vars(moves_of(actor=self.actor, run=run))).data)


class ActivateView(TenantView):
    needs = {"POST": Permission.MANAGE}

    @extend_schema("activate_run", request=None, responses=RunSerializer)
    def post(self, request: Request, id: UUID) -> Response:
        """Put this run in force. It may be an earlier run, or a run that failed its own check."""
        self.body(StrictSerializer)
        return Response(
            RunSerializer(activate(actor=self.actor, run_id=id, idempotency=self.idempotency)).data
        )


class RollbackView(TenantView):
    needs = {"POST": Permission.MANAGE}

    @extend_schema("roll_back_run", request=None, responses=RunSerializer)
    def post(self, request: Request, id: UUID) -> Response:
        """Roll back the run that is in force. The run before it takes its place, if there is one."""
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
