"""Read FFAI's Parquet memory file.

It does not name the model behind its vectors, so its text is embedded again.
"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from django.conf import settings
from rest_framework.exceptions import ValidationError

from recall.api.turns import MESSAGE_DEPTH
from recall.models.sources import ASSISTANT
from recall.sources import reasoning, turns
from recall.sources.drafts import OMITTED, Draft
from recalld_core.api.fields import Metadata, Text, storable_json
from recalld_core.api.problems import validation_problem
from recalld_core.errors import Invalid
from transfer.chats.read import with_stable_ids

VERSION = 1
VERSION_COLUMN = "_schema_version"
COLUMNS = (VERSION_COLUMN, "text", "turn", "metadata")


def read_ffai(path: Path, *, placing: Mapping[str, Any]) -> dict[int, Draft]:
    if not placing.keys() & {"user_id", "case_id"}:
        raise Invalid("FFAI's file does not say whose memory it is. Give --user or --case.")
    drafts = {}
    for number, row in enumerate(_rows(path), 1):
        if row[VERSION_COLUMN] != VERSION:
            raise Invalid(
                f"It has FFAI's schema version {row[VERSION_COLUMN]}, and only {VERSION} can be read.",
                code="unknown_version",
            )
        try:
            drafts[number] = _draft(row, placing)
        except ValidationError as error:
            raise Invalid(f"Row {number}: {validation_problem(error).errors['body'][0]}") from None
        except (ValueError, TypeError, AttributeError, OverflowError, OSError, RecursionError):
            raise Invalid(f"Row {number}: Its turn or its metadata is not as FFAI writes them.") from None
    return {number: _without_reasoning(draft) for number, draft in with_stable_ids(drafts, lambda _: {})}


def _without_reasoning(draft: Draft) -> Draft:
    text = reasoning.removed_from_text(str(draft.text)) if draft.role == ASSISTANT else str(draft.text)
    return replace(draft, text=text, indexed=bool(text.strip()))


def _rows(path: Path) -> Iterator[dict[str, Any]]:
    try:
        with pq.ParquetFile(path) as file:
            if not file.metadata.num_rows:
                return
            names = file.schema_arrow.names
            if missing := [name for name in COLUMNS if name not in names]:
                raise Invalid(
                    f"It has no column {missing[0]}, so it is not version {VERSION} of FFAI's schema."
                )
            for batch in file.iter_batches(1_000, columns=COLUMNS):
                yield from batch.to_pylist()
    except (pa.ArrowException, OSError):
        raise Invalid("It is cut short or damaged, or it is not a Parquet file.") from None


def _draft(row: Mapping[str, Any], placing: Mapping[str, Any]) -> Draft:
    turn = storable_json(_object(row["turn"]), depth=MESSAGE_DEPTH)
    turns.cited_recalls(turn)  # A bad citation is raised here, where the error can name the row.
    text = Text(most=settings.LIMITS.text_chars).to_internal_value(row["text"] or "")
    seconds = turn.get("timestamp")
    return Draft(
        turn=turn,
        text=text,
        role=str(turn.get("role") or "assistant"),
        metadata=Metadata().to_internal_value(_object(row["metadata"])),
        occurred_at=datetime.fromtimestamp(seconds, UTC) if isinstance(seconds, int | float) else OMITTED,
        **placing,
    )


def _object(written: str | None) -> Any:
    """Parse JSON that Python wrote. NaN and Infinity, which JSON does not have, become null."""
    return json.loads(written or "{}", parse_constant=lambda _: None)
