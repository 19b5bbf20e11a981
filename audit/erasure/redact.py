"""Erase a former owner from the sources that have since moved to someone else."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from django.db.models import Exists, OuterRef

from audit.erasure.footprint import Footprint
from recall import keywords
from recall.digests import version_digest
from recall.embedders import PassageText
from recall.indexing.chunks import Piece
from recall.indexing.publish import add_postings
from recall.models import Case, EndUser, Passage, Posting, Session, Source, Upload, Version
from recall.models.sources import versions_in_full
from recalld_core.ledger import Action

Entry = tuple[Action, dict[str, Any]]


@dataclass
class _Erased:
    versions: list[UUID] = field(default_factory=list)
    passages: list[UUID] = field(default_factory=list)


def erase_from_moved_sources(footprint: Footprint, *, language: str) -> list[Entry]:
    """Delete the former owner's versions, and take their ids out of the versions that stay.

    The caller holds the sources' locks, and appends the entries that this returns to the ledger.
    """
    if not footprint.moved_sources:
        return []
    return [*_delete_versions(footprint), *_redact(footprint, language=language)]


def _delete_versions(footprint: Footprint) -> list[Entry]:
    theirs = {"source_id__in": footprint.moved_sources, "scope_id__in": footprint.scopes}
    versions, passages = Version.objects.filter(**theirs), Passage.objects.filter(**theirs)
    erased: defaultdict[UUID, _Erased] = defaultdict(_Erased)
    for source_id, version_id in versions.order_by("source_id", "number").values_list("source_id", "id"):
        erased[source_id].versions.append(version_id)
    for source_id, passage_id in passages.order_by("id").values_list("source_id", "id"):
        erased[source_id].passages.append(passage_id)
    versions.delete()
    passages.delete()
    awaited = Version.objects.filter(source=OuterRef("source"), sha256=OuterRef("sha256"))
    Upload.objects.filter(~Exists(awaited), source_id__in=footprint.moved_sources).delete()
    return [(Action.VERSIONS_ERASED, {"source": key, **vars(each)}) for key, each in erased.items()]


def _redact(footprint: Footprint, *, language: str) -> list[Entry]:
    """Remove the former owner's ids from the versions that stay, and return the ledger entries for that.

    Each entry also holds the version's previous digest, so that a redaction cannot hide earlier tampering.
    """
    users, cases, sessions = (
        list(model.objects.filter(id__in=ids).values_list("external_id", flat=True))
        for model, ids in ((EndUser, footprint.users), (Case, footprint.cases), (Session, footprint.sessions))
    )
    names = {"user_id": users, "speaker": users, "name": users, "case_id": cases, "session_id": sessions}
    of_turns = versions_in_full().filter(source_id__in=footprint.moved_sources, source__kind=Source.Kind.TURN)
    before = {version.id: version_digest(version) for version in of_turns.all()}

    for version in of_turns.all():
        turn = {key: value for key, value in version.turn.items() if value not in names.get(key, ())}
        speaker = "" if version.speaker in users else version.speaker
        Version.objects.filter(id=version.id).update(turn=turn, speaker=speaker)
    for passage in Passage.objects.filter(source_id__in=footprint.moved_sources, speaker__in=users):
        forget_speaker(passage, language=language)
    left_behind = Source.objects.filter(id__in=footprint.moved_sources, session_id__in=footprint.sessions)
    left_behind.update(session=None, position=None)

    return [
        (
            Action.VERSION_REDACTED,
            {"source": version.source_id, "version": version.id, "before": old, "digest": new},
        )
        for version in of_turns.order_by("source_id", "number")
        if (old := before[version.id]) != (new := version_digest(version))
    ]


def forget_speaker(passage: Passage, *, language: str) -> None:
    """Remove the speaker's name from a passage, and from the passage's keywords."""
    piece = Piece(0, len(passage.text), PassageText(passage.text, ""))
    terms = keywords.terms(piece.passage.spoken, language=language)
    twin = Passage.objects.filter(source_id=passage.source_id, scope_id=passage.scope_id, digest=piece.digest)
    # A digest must be unique within its source.
    passage.digest = passage.id.hex if twin.exists() else piece.digest
    passage.speaker, passage.length = "", terms.total()
    passage.save(update_fields=["digest", "speaker", "length"])
    Posting.objects.filter(passage=passage).delete()
    add_postings({passage: terms})
