"""Read mem0's memories as facts: what `get_all` returns, or the export of its OpenMemory server."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from django.conf import settings
from rest_framework import serializers
from rest_framework.exceptions import ValidationError

from recall.models import Source
from recall.models.sources import FACT, MAX_FACT_CHARS
from recall.sources.drafts import OMITTED, Draft
from recalld_core.api.fields import Identifier, Metadata, Text
from recalld_core.api.problems import validation_problem
from recalld_core.errors import Invalid
from transfer.chats.read import DateOrder, read_times

LABELS = ("agent_id", "app_id", "run_id", "actor_id", "categories")
"""These fields of a memory have no counterpart here, so they are kept in its metadata."""


class MemorySerializer(serializers.Serializer[Any]):
    id = Identifier()
    memory = Text(most=settings.LIMITS.text_chars, blank=False)
    user_id = Identifier(required=False)
    metadata = Metadata()
    expiration_date = serializers.DateField(required=False)


def memories_in(values: Sequence[Any], *, tell: Callable[[str], None]) -> list[Any] | None:
    """Return the memories among a file's JSON values, or None if mem0 did not write the file."""
    match values:
        case [{"user": {"user_id": user_id}, "memories": [*memories]}]:
            # OpenMemory gives each memory an internal id of its user.
            return [
                {**each, "memory": each.get("content"), "user_id": user_id}
                if isinstance(each, dict)
                else each
                for each in memories
            ]
        case [{"results": [*_]} as first, *_] if not first.keys() & {"role", "content", "prompt"}:
            pages = [page["results"] if _is_page(page) else [page] for page in values]
            found = [memory for page in pages for memory in page]
            # The hosted service answers a page at a time, and each page gives the total.
            if isinstance(total := first.get("count"), int) and total > len(found):
                tell(f"It holds {len(found):,} of mem0's {total:,} memories. Import the other pages too.")
            return found
        case [{"id": _, "memory": _} as first, *_] if not first.keys() & {"content", "prompt"}:
            return list(values)
    return None


def memory_drafts(
    memories: Sequence[Any], *, placing: Mapping[str, Any], date_order: DateOrder | None
) -> dict[int, Draft]:
    """Validate every memory, and return the drafts by number. A paused or deleted memory is left out."""
    drafts, faults, written = {}, {}, {}
    for number, memory in enumerate(memories, 1):
        if not isinstance(memory, dict):
            raise Invalid(f"Memory {number} is not a JSON object.")
        if memory.get("state") not in (None, "active"):
            continue
        try:
            drafts[number] = _draft(memory, placing)
        except ValidationError as error:
            faults[f"Memory {number}"] = [str(validation_problem(error))]
        if moment := memory.get("updated_at") or memory.get("created_at"):
            written[number] = str(moment)
    if faults:
        raise Invalid.of_fields(faults)
    times = read_times(written, order=date_order)
    return {number: replace(each, occurred_at=times.get(number, OMITTED)) for number, each in drafts.items()}


def _is_page(value: object) -> bool:
    return isinstance(value, dict) and isinstance(value.get("results"), list)


def _draft(memory: Mapping[str, Any], placing: Mapping[str, Any]) -> Draft:
    given = {name: value for name, value in memory.items() if value is not None}
    if isinstance(metadata := given.setdefault("metadata", {}), dict):
        given["metadata"] = {name: given[name] for name in LABELS if given.get(name)} | metadata
    fields = MemorySerializer().run_validation(given)
    if not (user_id := fields.get("user_id") or placing.get("user_id")):
        raise ValidationError({"user_id": ["It names no user. Give --user."]})
    draft = Draft(
        **{**placing, "user_id": user_id},
        external_id=fields["id"],
        text=fields["memory"],
        metadata=fields["metadata"],
        expires_at=_end_of(fields.get("expiration_date")),
    )
    is_fact = len(fields["memory"]) <= MAX_FACT_CHARS
    return replace(draft, kind=Source.Kind.FACT, role=FACT) if is_fact else draft


def _end_of(day: date | None) -> datetime | None:
    """Return when a memory expires. mem0 still gives it on its last day."""
    if day is None or day == date.max:
        return None
    return datetime.combine(day + timedelta(days=1), time(), UTC)
