"""Check each version's content, chunks and period of validity against the ledger."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db.models import Count, F

from audit.verification.faults import SourceCheck, all_named, named, recomputed
from recall.digests import chunks_digest, version_digest
from recall.models import Chunk, Citation, Source, Version
from recall.models.sources import versions_in_full
from recall.sources.turns import cited_recalls
from recalld_core.ledger import Action
from recalld_core.models import LedgerEntry

CHARS_AT_ONCE = 2_000_000

_REWRITING = (Action.VERSION_REDACTED, Action.VERSION_MERGED)
_VOUCHING = (Action.VERSION_ACCEPTED, Action.VERSION_READ, *_REWRITING, Action.VERSION_PUBLISHED)
_ENDING = (Action.VERSION_PUBLISHED, Action.VERSION_RETIRED, Action.SOURCE_WITHDRAWN, Action.SOURCE_BLOCKED)


@dataclass(frozen=True, kw_only=True)
class _Stored:
    """This summarises a stored version.

    A digest is None if a second copy of the data that it covers differs.
    """

    digest: str | None
    chunks: str | None
    valid_from: datetime | None
    valid_until: datetime | None


class VersionCheck(SourceCheck):
    noun = "version"

    def __init__(self) -> None:
        super().__init__()
        self.accepted = self.published = 0
        self.differing: dict[UUID, LedgerEntry] = {}
        """These versions differ from their recorded digests.

        A later entry that parses, redacts or merges one may explain it.
        """
        self.ending: dict[UUID, tuple[datetime, int]] = {}
        """This maps a source to the stored end of its valid version, and the entry that published it."""

    def read(self, entries: Sequence[LedgerEntry]) -> None:
        stored = _stored({named(entry, "version") for entry in entries if entry.action in _VOUCHING})
        ended = {named(entry, "source") for entry in entries if entry.action in _ENDING}
        current = Version.objects.filter(Version.CURRENT, source_id__in=ended).order_by("-valid_from")
        current_since = dict(current.values_list("source_id", "valid_from"))
        erased = [named(entry, "source") for entry in entries if entry.action == Action.SOURCE_ERASED]
        still_stored = set(Source.objects.filter(id__in=erased).values_list("id", flat=True))
        for entry in entries:
            if entry.action in _ENDING:
                self._end(entry, current_since.get(named(entry, "source")))
            if entry.action in _VOUCHING:
                self._vouch(entry, stored.get(named(entry, "version")))
            elif entry.action == Action.SOURCE_ERASED:
                if named(entry, "source") in still_stored:
                    self.report(entry.sequence, "The source that it erased is stored.")
            elif entry.action == Action.VERSIONS_ERASED and _names_a_stored_version(entry):
                self.report(entry.sequence, "A version that it erased is stored.")
            self.note_removal(entry, detail="versions")

    def finish(self, *, next_entry: int) -> None:
        for version_id, entry in self.differing.items():
            self.report(entry.sequence, f"Version {version_id} is not as it was sent.")
        for _, sequence in self.ending.values():
            self.report(sequence, "The version that it published has an end that no entry gave it.")
        super().finish(next_entry=next_entry)

    def has_unrecorded_rows(self) -> bool:
        counts = Version.objects.aggregate(accepted=Count("id"), published=Count("valid_from"))
        return bool(counts["accepted"] > self.accepted or counts["published"] > self.published)

    def unrecorded_source(self) -> UUID | None:
        for action, versions in (
            (Action.VERSION_ACCEPTED, Version.objects.all()),
            (Action.VERSION_PUBLISHED, Version.objects.exclude(valid_from=None)),
        ):
            recorded = set(
                LedgerEntry.objects.filter(action=action).values_list("details__version", flat=True)
            )
            for version_id, source_id in versions.values_list("id", "source_id"):
                if str(version_id) not in recorded:
                    return source_id
        return None

    def _vouch(self, entry: LedgerEntry, version: _Stored | None) -> None:
        version_id = named(entry, "version")
        if version is None:
            self.note_missing(version_id, entry)
        elif entry.action == Action.VERSION_PUBLISHED:
            self._publish(entry, version)
        else:
            self.accepted += entry.action == Action.VERSION_ACCEPTED
            earlier = self.differing.pop(version_id, None)
            rewritten = entry.action in _REWRITING
            if earlier and rewritten and entry.details.get("before") != earlier.details.get("digest"):
                how = entry.action.removeprefix("version.")
                self.report(earlier.sequence, f"Version {version_id} was changed before it was {how}.")
            if version.digest is None or version.digest != entry.details.get("digest"):
                self.differing[version_id] = entry

    def _publish(self, entry: LedgerEntry, version: _Stored) -> None:
        self.published += 1
        if version.chunks is None or version.chunks != entry.details.get("chunks"):
            self.report(entry.sequence, f"The chunks of version {entry.details['version']} have changed.")
        if version.valid_from != entry.at:
            self.report(entry.sequence, "The version that it published is valid from another time.")
        if version.valid_until:
            self.ending[named(entry, "source")] = (version.valid_until, entry.sequence)

    def _end(self, entry: LedgerEntry, current_since: datetime | None) -> None:
        end, _ = self.ending.pop(named(entry, "source"), (entry.at, None))
        if end != entry.at or (current_since and current_since < entry.at):
            self.report(entry.sequence, "The version that it took out of use is valid until another time.")


def _names_a_stored_version(entry: LedgerEntry) -> bool:
    return Version.objects.filter(id__in=all_named(entry, "versions")).exists()


def _stored(version_ids: Collection[UUID]) -> dict[UUID, _Stored]:
    stored = {}
    for some in _batches(version_ids):
        chunks, cited = defaultdict(list), defaultdict(set)
        copies = {name: F(f"passage__{name}") for name in ("text", "speaker", "scope_id", "source_id")}
        for chunk in Chunk.objects.filter(version_id__in=some).annotate(**copies):
            chunks[chunk.version_id].append(chunk)
        for citation in Citation.objects.filter(version_id__in=some):
            cited[citation.version_id].add(citation.receipt_id)
        for version in versions_in_full().filter(id__in=some):
            true_copies = all(_is_copy(chunk, version) for chunk in chunks[version.id])
            stored[version.id] = _Stored(
                digest=recomputed(version_digest, version) if _cites(version, cited[version.id]) else None,
                chunks=chunks_digest(version, chunks[version.id]) if true_copies else None,
                valid_from=version.valid_from,
                valid_until=version.valid_until,
            )
    return stored


def _batches(version_ids: Collection[UUID]) -> Iterator[list[UUID]]:
    """Yield the ids in batches whose versions hold a few megabytes of text in all."""
    batch, chars = [], 0
    for version_id, length in Version.objects.filter(id__in=version_ids).values_list("id", "length"):
        batch.append(version_id)
        chars += length
        if chars >= CHARS_AT_ONCE:
            yield batch
            batch, chars = [], 0
    yield batch


def _is_copy(chunk: Any, version: Version) -> bool:
    """Return whether a passage still agrees with its version. Recalls use the passage's text and scope."""
    original = (version.text[chunk.start : chunk.end], version.speaker, version.scope_id, version.source_id)
    return (chunk.text, chunk.speaker, chunk.scope_id, chunk.source_id) == original


def _cites(version: Version, receipt_ids: set[UUID]) -> bool:
    try:
        return cited_recalls(version.turn) == receipt_ids
    except (AttributeError, TypeError, ValueError):  # No write would have stored a turn of this shape.
        return False
