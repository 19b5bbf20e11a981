"""Add to the OpenAPI description what all routes share: error responses and the idempotency header."""

from http import HTTPStatus
from typing import Any

from drf_spectacular.openapi import AutoSchema
from drf_spectacular.utils import OpenApiParameter
from rest_framework import serializers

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
        # The field is declared here because `errors` is also a property of every serializer.
        causes = serializers.ListField(child=serializers.CharField())
        return {**super().get_fields(), "errors": serializers.DictField(child=causes, help_text="By field.")}


class Schema(AutoSchema):
    def get_override_parameters(self) -> list[Any]:
        return [IDEMPOTENCY_KEY] if self.method == "POST" else []

    def get_summary(self) -> str:
        return self.get_operation_id().replace("_", " ").capitalize()

    def get_operation(self, *args: Any, **kwargs: Any) -> Any:
        operation = super().get_operation(*args, **kwargs)
        if operation is not None:
            self.resolve_serializer(ProblemSerializer, "response")
            for status, response in operation["responses"].items():
                response["description"] = response["description"] or HTTPStatus(int(status)).phrase
            for status in self._error_statuses(operation):
                operation["responses"].setdefault(str(status), error_reference(status))
        return operation

    def _error_statuses(self, operation: dict[str, Any]) -> list[int]:
        statuses = {400, 401, 403, 406, 429, 500, 503}
        names_an_id = any(each["name"].endswith("id") for each in operation.get("parameters", ()))
        if names_an_id or self.method == "POST":  # A POST's body can name an id too.
            statuses.add(404)
        if self.method != "GET":
            statuses.add(409)
        if self.method in ("POST", "PUT", "PATCH"):
            statuses |= {413, 415}
        return sorted(statuses)


def error_reference(status: int) -> dict[str, str]:
    return {"$ref": f"#/components/responses/Error{status}"}
