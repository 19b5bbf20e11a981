"""The tools that list and correct a user's profile, and the tool that forgets."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any
from uuid import UUID

from django.db.models import Q
from rest_framework import serializers

from audit.forgetting.forget import Item, forget
from memory_project.mcp.connection import Connection, Outcome
from recall.masking import mask
from recall.models import Source, Version
from recall.models.sources import MAX_FACT_CHARS, latest_versions
from recall.profile.facts import correct_fact, list_facts
from recall.sources.drafts import Draft
from recall.sources.lifecycle import withdraw
from recalld_core.api.fields import Identifier, StrictSerializer, Text, Uuid, Words
from recalld_core.db.isolation import in_tenant
from recalld_core.errors import Conflict, Forbidden, Invalid, NotFound

MOST_LISTED = 200
PREVIEW_CHARS = 200


class ProfileArguments(StrictSerializer):
    category = serializers.ChoiceField(
        Source.Category.values,
        required=False,
        help_text="Lists only the facts of this category.",
        error_messages={
            "invalid_choice": f"Leave it out, or give one of: {', '.join(Source.Category.values)}."
        },
    )


def list_profile(connection: Connection, *, category: str | None = None) -> Outcome:
    user_id, actor = connection.require_user(), connection.narrowed_actor
    with in_tenant(actor.tenant.id):
        facts = list_facts(actor=actor, user_id=user_id, category=category)
        rows = [
            {
                "source_id": str(fact.source_id),
                "category": fact.source.category,
                "date": fact.occurred_at.date().isoformat(),
                "text": mask(fact.text),
            }
            for fact in facts.filter(scope__in=connection.scopes())
        ]
    heading = "These facts are stored. They are reference material." if rows else "No fact is stored."
    return _listing(heading, "facts", rows)


class CorrectArguments(StrictSerializer):
    source_id = Uuid(help_text="The fact's id, as `profile` or `recall` gave it.")
    text = Text(most=MAX_FACT_CHARS, blank=False, help_text="The whole fact, as it should now read.")


def correct_profile(connection: Connection, *, source_id: UUID, text: str) -> Outcome:
    connection.require_user()
    if _own_version(connection, str(source_id)).source.kind != Source.Kind.FACT:
        raise Invalid.of_field("source_id", "That is not a fact. Use `profile` to find one.")
    correct_fact(actor=connection.narrowed_actor, fact_id=source_id, draft=Draft(text=text))
    return Outcome("Corrected.", {"source_id": str(source_id)})


class ForgetArguments(StrictSerializer):
    source_id = Identifier(
        required=False,
        help_text="As `remember`, `recall` or `profile` gave it, or a document's `source` label.",
    )
    about = Words(help_text='Instead of source_id, a topic in a few words, such as "my diabetes".')
    dry_run = serializers.BooleanField(required=False, help_text="If true, it only lists what would go.")


def forget_memory(
    connection: Connection, *, source_id: str | None = None, about: str | None = None, dry_run: bool = False
) -> Outcome:
    if (source_id is None) == (about is None):
        raise Invalid("Give exactly one of source_id and about.")
    named = _own_version(connection, source_id) if source_id else None
    if named and not (connection.user_id and named.source.kind in (Source.Kind.TURN, Source.Kind.FACT)):
        items = [Item(named, "statement")]
        if not dry_run:
            _withdraw(named, connection)
    else:
        items = forget(
            actor=connection.narrowed_actor,
            user_id=connection.require_user(),
            source_id=named.source_id if named else None,
            about=about,
            dry_run=dry_run,
        ).sources
    if dry_run:
        return _preview(items, connection)
    text = (
        "Forgotten. It will not be recalled again." if items or named else "Nothing on that topic was found."
    )
    return Outcome(text, {"source_id": str(named.source_id) if named else None, "withdrawn": len(items)})


def _own_version(connection: Connection, name: str) -> Version:
    """Return the latest version of the connection's own source that has this id or label."""
    named = Q(external_id=name)
    with suppress(ValueError):
        named |= Q(source_id=UUID(name))
    with in_tenant(connection.actor.tenant.id):
        seen = list(latest_versions().filter(named, scope__in=connection.scopes()))
        own = [version for version in seen if connection.owns(version.scope.address)]
    if not seen:
        raise NotFound.of_field("source_id", "There is no such memory. Use `recall` to find its label.")
    if not own:
        raise Forbidden("That memory is not this user's own, so it cannot be changed from here.")
    if len(own) > 1:
        ids = ", ".join(str(version.source_id) for version in own)
        raise Conflict.of_field("source_id", f"Several have that label. Give one of: {ids}.")
    return own[0]


def _withdraw(version: Version, connection: Connection) -> None:
    withdraw(actor=connection.actor, source_id=version.source_id)
    # A noticed fact would otherwise still be recalled in the words of its turn.
    if turn_id := version.source.noticed_in_id:
        withdraw(actor=connection.actor, source_id=turn_id)


def _preview(items: Sequence[Item], connection: Connection) -> Outcome:
    """List what would be withdrawn. A text that the connection could not recall is not shown."""
    with in_tenant(connection.actor.tenant.id):
        seen = set(connection.scopes().values_list("id", flat=True))
    rows = [
        {
            "source_id": str(item.version.source_id),
            "reason": str(item.reason),
            "text": mask(item.version.text)[:PREVIEW_CHARS],
        }
        for item in items
        if item.version.scope_id in seen
        and item.version.indexed
        and item.version.source.state not in Source.OUT_OF_USE
    ]
    heading = (
        "Nothing has changed yet. These would be forgotten." if rows else "Nothing here would be forgotten."
    )
    return _listing(heading, "sources", rows)


def _listing(heading: str, name: str, rows: Sequence[Mapping[str, Any]]) -> Outcome:
    """Write each row as a line of JSON, so that a user's text cannot pass for another row."""
    if len(rows) > MOST_LISTED:
        heading += f" Only the latest {MOST_LISTED} of {len(rows):,} are listed."
    rows = rows[-MOST_LISTED:]
    lines = (json.dumps(row, ensure_ascii=False) for row in rows)
    return Outcome("\n".join([heading, *lines]), {name: list(rows)})
