"""What the OpenAPI description says of every route alike."""

from typing import Any

from drf_spectacular.openapi import AutoSchema
from drf_spectacular.utils import OpenApiParameter
from rest_framework import serializers

from tenants.api.problems import PROBLEM_JSON

IDEMPOTENCY_KEY = OpenApiParameter(
    "Idempotency-Key",
    location=OpenApiParameter.HEADER,
    description="Sending the same request with the same key again gives the first result and does nothing.",
)


class ProblemSerializer(serializers.Serializer[Any]):
    """An error, as in RFC 9457."""

    type = serializers.CharField()
    title = serializers.CharField()
    status = serializers.IntegerField()
    code = serializers.CharField(help_text="Stable: branch on this.")
    detail = serializers.CharField()

    def get_fields(self) -> dict[str, Any]:
        # Declared here because `errors` is also a property of every serializer.
        causes = serializers.ListField(child=serializers.CharField())
        return {**super().get_fields(), "errors": serializers.DictField(child=causes, help_text="By field.")}


class Schema(AutoSchema):
    def get_override_parameters(self) -> list[Any]:
        return [IDEMPOTENCY_KEY] if self.method == "POST" else []

    def get_operation(self, *args: Any, **kwargs: Any) -> Any:
        operation = super().get_operation(*args, **kwargs)
        if operation is not None:
            problem = {PROBLEM_JSON: {"schema": self.resolve_serializer(ProblemSerializer, "response").ref}}
            operation["responses"]["default"] = {"description": "An error.", "content": problem}
        return operation
