"""Store many files, in such a way that one bad file does not stop the others."""

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from uuid import UUID

import click
from django.conf import settings

from memory_project.cli.clashes import StoredFolders
from memory_project.cli.folders import File
from memory_project.cli.options import validated
from memory_project.cli.output import printable
from recall.api.source_formats import SourceChangeSerializer
from recall.embedders import EmbedderError
from recall.indexing import pipeline
from recall.models import Confirmation, Source, Version
from recall.parsers import SUFFIXES, Document, parser_id
from recall.parsers.child import Reader, check_file
from recall.parsers.document import EmptyFile, UnreadableFile
from recall.sources.drafts import OMITTED, Draft
from recall.sources.revise import needs_reading_again
from recall.sources.sync import blocked_under_old_names, by_external_id, confirm, synced_documents
from recall.sources.uploads import read_file
from recall.sources.write import Written, write
from recalld_core.db.isolation import in_tenant
from recalld_core.errors import Problem
from tenants.roles import Actor

BATCH_FILES = 100
BLOCKED = "A member withdrew or corrected this text, so it stays out of use."


def is_supported(file: File) -> bool:
    return file.path.suffix.lower() in SUFFIXES


@dataclass
class Ingestion:
    """One run of `recalld ingest`. It writes files in batches small enough to index without a worker."""

    actor: Actor
    collection: str
    manifest: Mapping[str, str]
    """The digest of each file of this run, by its id."""
    pin: bool
    replace: bool
    dry_run: bool
    encoding: str | None
    reader: Reader
    outcomes: Counter[str] = field(default_factory=Counter)
    warnings: dict[str, list[str]] = field(default_factory=dict)
    """The warnings of each file that this run read, by its id."""
    embedder_error: EmbedderError | None = None
    clashed: bool = False
    """Whether a file was refused because its id belongs to another folder's document."""
    _unstored: set[str] = field(default_factory=set)
    _confirmed: set[UUID] = field(default_factory=set)
    _folders: dict[UUID, str] = field(default_factory=dict)
    _paths: dict[str, Path] = field(default_factory=dict)
    _batch: list[tuple[File, Draft]] = field(default_factory=list)
    _batch_chars: int = 0

    def __post_init__(self) -> None:
        with in_tenant(self.actor.tenant.id):
            self._stored = by_external_id(synced_documents(self.actor, collection=self.collection))
            confirmations = Confirmation.objects.filter(source__collection=self.collection)
            folders = dict(confirmations.values_list("source_id", "folder"))
        self._earlier = StoredFolders(self._stored, folders, files=sum(map(bool, self.manifest.values())))
        self._blocked = blocked_under_old_names(self._stored, self.manifest)
        self._unstored = set(self.manifest.values())

    def add(self, file: File) -> None:
        if first := self._paths.get(file.external_id):
            if first.resolve() != file.path.resolve():
                self.fail(file.path, f"{first} has the same id. Give the folder that holds them both.")
            return
        try:
            self._take(file, _read(file))
        except EmptyFile:
            stays = " Its earlier version stays in use." if file.external_id in self._stored else ""
            self.note("empty", file.path, f"It holds no text, so it was skipped.{stays}")
        except OSError as error:
            self.fail(file.path, f"{error.strerror}.")
        except (UnreadableFile, Problem) as fault:
            self.fail(file.path, str(fault))

    def flush(self) -> None:
        batch, self._batch, self._batch_chars = self._batch, [], 0
        if batch:
            self._write(batch)
        if not self.dry_run:
            with in_tenant(self.actor.tenant.id):
                confirm(self._confirmed, actor=self.actor, folders=self._folders)
        self._confirmed, self._folders = set(), {}

    def ids_to_keep(self) -> set[str]:
        """Return the ids that a prune must spare, because their content failed under its new name."""
        return {key for key, version in self._stored.items() if version.sha256 in self._unstored}

    def fail(self, path: Path, cause: str) -> None:
        self.note("failed", path, cause)

    def note(self, outcome: str, path: Path, sentence: str) -> None:
        self.outcomes[outcome] += 1
        click.echo(printable(f"{path}: {sentence}"), err=True)

    def _take(self, file: File, content: bytes) -> None:
        sha256, stored = hashlib.sha256(content).hexdigest(), self._stored.get(file.external_id)
        if stored and sha256 in stored.source.blocked_digests:
            self._paths[file.external_id] = file.path
            self._confirm(file, stored.source_id, sha256)
            self.note("blocked", file.path, BLOCKED)
            return
        if not self.replace and (clash := self._earlier.clash(file, sha256)):
            self.clashed = True
            self.fail(file.path, clash)
            return
        self._paths[file.external_id] = file.path
        if sha256 in self._blocked and (not stored or stored.source.state == Source.State.WITHDRAWN):
            self.note("blocked", file.path, BLOCKED)
            return
        if stored and stored.sha256 == sha256 and self._is_settled(stored):
            self._confirm(file, stored.source_id, sha256)
            self.outcomes["unchanged"] += 1
            return
        validated(SourceChangeSerializer, external_id=file.external_id)
        copy = stored if stored and stored.sha256 == sha256 else None
        encoding = self.encoding or (copy.encoding if copy else "")
        document = read_file(
            content,
            name=file.path.name,
            reader=self.reader,
            encoding=encoding,
            stored=None if self.dry_run else copy,
            actor=self.actor,
        )
        self._warn(file, document)
        if self.dry_run:
            self._unstored.discard(sha256)
            if copy and self._is_in_place(copy) and self._has_text(copy, document):
                self.outcomes["unchanged"] += 1
                return
            outcome = "changed" if stored else "added"
            self.note(outcome, file.path, f"It would be {outcome}.")
            return
        draft = Draft(
            collection=self.collection,
            external_id=file.external_id,
            parser=parser_id(file.path.name),
            encoding=encoding,
            sha256=sha256,
            pinned=self.pin or OMITTED,
        ).with_document(document)
        chars = len(document.text)
        if len(self._batch) == BATCH_FILES or self._batch_chars + chars > settings.LIMITS.inline_chars:
            self.flush()
        self._batch.append((file, draft))
        self._batch_chars += chars

    def _warn(self, file: File, document: Document) -> None:
        for warning in document.warnings:
            self.warnings.setdefault(file.external_id, []).append(warning)
            click.echo(printable(f"{file.path}: {warning}"), err=True)

    def _has_text(self, stored: Version, document: Document) -> bool:
        with in_tenant(self.actor.tenant.id):
            return Version.objects.filter(id=stored.id, text=document.text, outline=document.outline).exists()

    def _confirm(self, file: File, source_id: UUID, sha256: str) -> None:
        """Record that an unchanged file is still there.

        A copy in another folder does not take over its document.
        """
        self._unstored.discard(sha256)
        self._confirmed.add(source_id)
        if self.replace or not self._earlier.is_held_elsewhere(file):
            self._folders[source_id] = file.folder.as_uri()

    def _is_settled(self, stored: Version) -> bool:
        """Return whether sending the same file again would change nothing."""
        return self._is_in_place(stored) and not needs_reading_again(stored, encoding=self.encoding)

    def _is_in_place(self, stored: Version) -> bool:
        """Return whether the document is in use, and is pinned if this run asks for that."""
        in_use = stored.status == Version.Status.READY and stored.source.state not in Source.OUT_OF_USE
        return in_use and (stored.source.pinned or not self.pin)

    def _write(self, batch: Sequence[tuple[File, Draft]]) -> None:
        drafts = [draft for _, draft in batch]
        try:
            results = write(actor=self.actor, drafts=drafts, wait=self.embedder_error is None)
        except Problem as problem:  # One bad file makes the whole batch fail.
            if len(batch) == 1:
                self.fail(batch[0][0].path, str(problem))
            else:
                for item in batch:
                    self._write([item])
            return
        versions = self._indexed([result.version_id for result in results])
        for (file, _), result in zip(batch, results, strict=True):
            self._count(file, result, versions[result.version_id])

    def _indexed(self, version_ids: Sequence[UUID]) -> dict[UUID, Version]:
        """Index the versions that are still pending, such as a long text, and return the versions by id."""
        tenant_id = self.actor.tenant.id
        if self.embedder_error is None:
            try:
                pipeline.finish(tenant_id=tenant_id, version_ids=version_ids)
            except EmbedderError as error:
                self.embedder_error = error
        with in_tenant(tenant_id):
            return Version.objects.only("status", "error").in_bulk(version_ids)

    def _count(self, file: File, result: Written, version: Version) -> None:
        if version.status == Version.Status.FAILED:
            self.fail(file.path, version.error)
            return
        self._confirm(file, result.id, result.sha256)
        if result.state == Source.State.BLOCKED:
            self.note("blocked", file.path, BLOCKED)
        elif version.status == Version.Status.PENDING:
            self.outcomes["pending"] += 1
        else:
            self.outcomes["added" if result.created else "changed" if result.changed else "unchanged"] += 1


def _read(file: File) -> bytes:
    check_file(name=file.path.name, size=file.path.stat().st_size, limits=settings.LIMITS)
    if not file.path.is_file():
        raise UnreadableFile("It is not a regular file.")
    return file.path.read_bytes()
