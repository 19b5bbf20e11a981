"""How every write of sources answers."""

from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from rest_framework import serializers
from rest_framework.response import Response

from recall.actions.storing import Written
from recall.models import Source, Version


class WrittenSerializer(serializers.Serializer[Any]):
    id = serializers.UUIDField()
    external_id = serializers.CharField(allow_null=True)
    version = serializers.IntegerField()
    changed = serializers.BooleanField()
    status = serializers.ChoiceField(Version.Status.values)
    error = serializers.CharField(allow_null=True)
    state = serializers.ChoiceField(Source.State.values)
    chunks = serializers.IntegerField()
    sha256 = serializers.CharField()


class WrittenBatchSerializer(serializers.Serializer[Any]):
    results = WrittenSerializer(many=True)


WRITTEN = dict.fromkeys((200, 201, 202), WrittenSerializer)
WRITTEN_BATCH = dict.fromkeys((200, 201, 202), WrittenBatchSerializer)


def one(written: Written) -> Response:
    return Response(WrittenSerializer(written).data, status=_status([written]))


def many(written: Sequence[Written]) -> Response:
    return Response(WrittenBatchSerializer({"results": written}).data, status=_status(written))


def _status(written: Sequence[Written]) -> HTTPStatus:
    if any(each.status == Version.Status.PENDING for each in written):
        return HTTPStatus.ACCEPTED
    return HTTPStatus.CREATED if any(each.created for each in written) else HTTPStatus.OK
