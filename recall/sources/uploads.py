"""Add an uploaded file.

A child process parses it, at once if it is small and the caller waits, or in a job.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from uuid import UUID

from django.conf import settings

from recall.models import Source, Version
from recall.models.sources import DEFAULT_COLLECTION
from recall.parsers import is_outdated, parser_id
from recall.parsers.child import Reader, check_file
from recall.parsers.document import Document, OversizedFile, UnreadableFile
from recall.sources.drafts import OMITTED, Draft, File
from recall.sources.queries import get_source
from recall.sources.revise import TextNeeded
from recall.sources.sync import named_documents
from recall.sources.write import Written, amend, write
from recalld_core.db.isolation import in_tenant
from recalld_core.errors import Invalid, TooLarge
from recalld_core.idempotency import Idempotency
from tenants.roles import Actor, Permission


def upload(
    *,
    actor: Actor,
    name: str,
    content: bytes,
    draft: Draft,
    wait: bool = True,
    idempotency: Idempotency | None = None,
) -> Written:
    """Store a file as a source.

    A file refused here leaves no trace, and a failed job leaves a failed version.
    """
    actor.require(Permission.WRITE)
    file = File(name=name, content=content)
    if draft.title is OMITTED and draft.external_id in (OMITTED, None):
        # Without a title or an id, nothing would tell a reader what the file is.
        draft = replace(draft, title=name)

    stored = _stored_copy(draft, sha256=file.sha256, actor=actor)
    named = draft.encoding if isinstance(draft.encoding, str) else None
    encoding = named or (stored.encoding if stored else "")

    def store(complete: Draft) -> Written:
        return write(actor=actor, drafts=[complete], wait=wait, idempotency=idempotency)[0]

    with _refusing(name):
        check_file(name=name, size=len(content), limits=settings.LIMITS)
    draft = replace(draft, sha256=file.sha256, parser=parser_id(name), encoding=encoding)
    if not wait or len(content) > settings.LIMITS.inline_file_bytes:
        with suppress(TextNeeded):
            return store(replace(draft, text="", file=file))
    with _refusing(name), Reader(settings.LIMITS) as reader:
        document = read_file(content, name=name, reader=reader, encoding=encoding, stored=stored, actor=actor)
    return store(draft.with_document(document))


def upload_version(
    *, actor: Actor, source_id: UUID, name: str, content: bytes, encoding: str = ""
) -> Written:
    """Store a file of any name as a document's next version. The document keeps its other fields."""
    actor.require(Permission.WRITE)
    with in_tenant(actor.tenant.id):
        if get_source(actor=actor, source_id=source_id).source.kind != Source.Kind.DOCUMENT:
            raise Invalid("Only a document takes a file as its next version.")
    with _refusing(name), Reader(settings.LIMITS) as reader:
        document = reader.read(content, name=name, encoding=encoding)
    draft = Draft(sha256=File(name=name, content=content).sha256, parser=parser_id(name), encoding=encoding)
    return amend(actor=actor, source_id=source_id, draft=draft.with_document(document))


def read_file(
    content: bytes, *, name: str, reader: Reader, encoding: str, stored: Version | None, actor: Actor
) -> Document:
    """Parse a file. `stored` is the version that already holds the same bytes, if there is one.

    If an older parser read those bytes and this one refuses them, the stored text stays and gets a warning.
    A sync then stops asking for the file.
    """
    try:
        return reader.read(content, name=name, encoding=encoding)
    except UnreadableFile as fault:
        if (
            stored
            and stored.length
            and stored.encoding == encoding
            and is_outdated(stored.parser, stored.warnings)
        ):
            warnings = [f"This text is from an older parser. The file could not be read again: {fault}"]
            with in_tenant(actor.tenant.id):
                Version.objects.filter(id=stored.id).update(parser=parser_id(name), warnings=warnings)
        raise


def text_of(*, name: str, content: bytes) -> str:
    """Parse a file and return its text, without storing anything."""
    with _refusing(name), Reader(settings.LIMITS) as reader:
        return reader.read(content, name=name).text


def _stored_copy(draft: Draft, *, sha256: str, actor: Actor) -> Version | None:
    """Return the latest version of the document that the draft names, if it holds these same bytes."""
    if not isinstance(draft.external_id, str):
        return None
    with in_tenant(actor.tenant.id):
        documents = named_documents(
            actor,
            collection=draft.collection if isinstance(draft.collection, str) else DEFAULT_COLLECTION,
            user_id=draft.user_id if isinstance(draft.user_id, str) else None,
            case_id=draft.case_id if isinstance(draft.case_id, str) else None,
        )
        copies = documents.filter(source__external_id=draft.external_id, sha256=sha256)
        return copies.exclude(status=Version.Status.FAILED).defer("text", "outline").first()


@contextmanager
def _refusing(name: str) -> Iterator[None]:
    try:
        yield
    except OversizedFile as fault:
        raise TooLarge.of_field("file", f"{name}: {fault}") from None
    except UnreadableFile as fault:
        raise Invalid.of_field("file", f"{name}: {fault}", code="unreadable_file") from None
