"""Storing many files, so that one bad file costs only itself."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from uuid import UUID

import click
from django.conf import settings

from memory_project.cli.folders import File
from memory_project.cli.options import validated
from memory_project.cli.output import printable
from recall.actions import indexing
from recall.actions.storing import Written
from recall.actions.writing import write
from recall.api.source_shapes import NewSourceSerializer
from recall.drafts import OMITTED, Draft
from recall.embedders import EmbedderError
from recall.models import Source, Version
from recall.parsers.text import SUFFIXES, UnreadableFile, read_text
from tenants.errors import Problem
from tenants.isolation import in_tenant
from tenants.roles import Actor

BATCH_FILES = 100


def is_supported(file: File) -> bool:
    return file.path.suffix.lower() in SUFFIXES


@dataclass
class Ingestion:
    """Files are written in batches that are small enough to be indexed here, with no worker running."""

    actor: Actor
    collection: str
    pin: bool
    outcomes: Counter[str] = field(default_factory=Counter)
    embedder_error: EmbedderError | None = None
    _paths: dict[str, Path] = field(default_factory=dict)
    _batch: list[tuple[File, Draft]] = field(default_factory=list)
    _batch_chars: int = 0

    def add(self, file: File) -> None:
        if (first := self._paths.setdefault(file.external_id, file.path)) is not file.path:
            if first.resolve() != file.path.resolve():
                self.fail(file.path, f"{first} has the same id. Give the folder that holds them both.")
            return
        try:
            content = _read(file)
            self._queue(file, text=read_text(content), sha256=hashlib.sha256(content).hexdigest())
        except OSError as error:
            self.fail(file.path, f"{error.strerror}.")
        except (UnreadableFile, Problem) as fault:
            self.fail(file.path, str(fault))

    def flush(self) -> None:
        batch, self._batch, self._batch_chars = self._batch, [], 0
        if batch:
            self._write(batch)

    def fail(self, path: Path, cause: str) -> None:
        self._note("failed", path, cause)

    def _queue(self, file: File, *, text: str, sha256: str) -> None:
        if not text.strip():
            self._note("empty", file.path, "It holds no text, so it was skipped.")
            return
        validated(NewSourceSerializer, text=text, external_id=file.external_id)
        if len(self._batch) == BATCH_FILES or self._batch_chars + len(text) > settings.LIMITS.inline_chars:
            self.flush()
        draft = Draft(
            collection=self.collection,
            external_id=file.external_id,
            text=text,
            sha256=sha256,
            pinned=self.pin or OMITTED,
        )
        self._batch.append((file, draft))
        self._batch_chars += len(text)

    def _write(self, batch: Sequence[tuple[File, Draft]]) -> None:
        drafts = [draft for _, draft in batch]
        try:
            results = write(actor=self.actor, drafts=drafts, wait=self.embedder_error is None)
        except Problem as problem:  # a batch is refused whole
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
        """Finish what is pending: a long text, or what an interrupted run left."""
        tenant_id = self.actor.tenant.id
        if self.embedder_error is None:
            try:
                indexing.finish(tenant_id=tenant_id, version_ids=version_ids)
            except EmbedderError as error:
                self.embedder_error = error
        with in_tenant(tenant_id):
            return Version.objects.only("status", "error").in_bulk(version_ids)

    def _count(self, file: File, result: Written, version: Version) -> None:
        if version.status == Version.Status.FAILED:
            self.fail(file.path, version.error)
        elif result.state == Source.State.BLOCKED:
            self._note("blocked", file.path, "A member withdrew this text, so it stays out of use.")
        elif version.status == Version.Status.PENDING:
            self.outcomes["pending"] += 1
        else:
            self.outcomes["added" if result.created else "changed" if result.changed else "unchanged"] += 1

    def _note(self, outcome: str, path: Path, sentence: str) -> None:
        self.outcomes[outcome] += 1
        click.echo(printable(f"{path}: {sentence}"), err=True)


def _read(file: File) -> bytes:
    if not is_supported(file):
        raise UnreadableFile(f"This kind of file cannot be read. These can: {' '.join(sorted(SUFFIXES))}")
    size, limit = file.path.stat().st_size, settings.LIMITS.file_bytes
    if not file.path.is_file():
        raise UnreadableFile("It is not a regular file.")
    if size > limit:
        raise UnreadableFile(f"It has {size:,} bytes, and the limit is {limit:,}.")
    return file.path.read_bytes()
