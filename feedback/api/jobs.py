"""The routes under `/v1/jobs`."""

from typing import Any
from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from feedback.jobs import cancel_job, get_job, list_jobs, request_job, requestable_kinds
from recalld_core.api.fields import LABEL_CHARS, BlankAsNull, StrictSerializer, Text
from recalld_core.api.pagination import PageQuery
from recalld_core.jobs import KINDS
from recalld_core.models import Job
from tenants.api import TenantView
from tenants.roles import Permission


class NewJobSerializer(StrictSerializer):
    kind = serializers.ChoiceField(sorted(requestable_kinds()))
    embedder = Text(most=LABEL_CHARS, blank=False, required=False, help_text="For `reembed`.")
    allow_missing = serializers.BooleanField(
        required=False, help_text="For `reembed`: switch even if the new embedder rejects some passages."
    )

    def validate(self, attrs: dict[str, Any]) -> dict[str, Any]:
        if attrs["kind"] != "reembed" and (stray := attrs.keys() - {"kind"}):
            raise serializers.ValidationError({name: ["Only a reembed job takes it."] for name in stray})
        if attrs["kind"] == "reembed" and "embedder" not in attrs:
            raise serializers.ValidationError({"embedder": ["Name the embedder to move to."]})
        return attrs


class JobQuerySerializer(PageQuery):
    kind = serializers.ChoiceField(sorted(KINDS), required=False)
    status = serializers.ChoiceField(Job.Status.values, required=False)


class JobSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField()
    kind = serializers.CharField()
    status = serializers.ChoiceField(Job.Status.values)
    progress = serializers.FloatField(help_text="From 0 to 1.")
    counts = serializers.DictField(child=serializers.IntegerField())
    error = BlankAsNull(help_text="Why it failed, or what it is waiting on.")
    actor = serializers.CharField()
    created_at = serializers.DateTimeField()
    finished_at = serializers.DateTimeField(allow_null=True)


class JobsView(TenantView):
    needs = {"GET": Permission.MANAGE, "POST": Permission.MANAGE}

    @extend_schema("list_jobs", parameters=[JobQuerySerializer], responses=JobSerializer(many=True))
    def get(self, request: Request) -> Response:
        """List jobs, newest first."""
        return self.page(list_jobs(actor=self.actor, **self.query(JobQuerySerializer)), JobSerializer)

    @extend_schema("start_job", request=NewJobSerializer, responses={202: JobSerializer})
    def post(self, request: Request) -> Response:
        """Queue a job. Scoring covers all that was recorded before it was asked for."""
        options = self.body(NewJobSerializer)
        kind = options.pop("kind")
        job = request_job(actor=self.actor, kind=kind, options=options, idempotency=self.idempotency)
        return Response(JobSerializer(job).data, status=202)


class JobView(TenantView):
    needs = {"GET": Permission.MANAGE}

    @extend_schema("get_job", responses=JobSerializer)
    def get(self, request: Request, id: UUID) -> Response:
        return Response(JobSerializer(get_job(actor=self.actor, job_id=id)).data)


class CancelView(TenantView):
    needs = {"POST": Permission.MANAGE}

    @extend_schema("cancel_job", request=None, responses=JobSerializer)
    def post(self, request: Request, id: UUID) -> Response:
        """Stop a re-embedding. The tenant stays with the embedder that it has."""
        self.body(StrictSerializer)
        job = cancel_job(actor=self.actor, job_id=id, idempotency=self.idempotency)
        return Response(JobSerializer(job).data)
