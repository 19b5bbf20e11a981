"""Add an uploaded file.

A child process parses it, at once if it is small and the caller waits, or in a job.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

from django.conf import settings

from recall.parsers.child import Reader, check_file
from recall.parsers.document import Document, OversizedFile, UnreadableFile
from recall.sources.drafts import OMITTED, Draft, File
from recall.sources.revise import TextNeeded
from recall.sources.write import Written, write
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

    def store(complete: Draft) -> Written:
        return write(actor=actor, drafts=[complete], wait=wait, idempotency=idempotency)[0]

    if not wait or len(content) > settings.LIMITS.inline_file_bytes:
        with _refusing(name), suppress(TextNeeded):
            check_file(name=name, size=len(content), limits=settings.LIMITS)
            return store(replace(draft, text="", sha256=file.sha256, file=file))
    document = _read(name=name, content=content)
    return store(replace(draft, text=document.text, outline=document.outline, sha256=file.sha256))


def text_of(*, name: str, content: bytes) -> str:
    """Parse a file and return its text, without storing anything."""
    return _read(name=name, content=content).text


def _read(*, name: str, content: bytes) -> Document:
    with _refusing(name), Reader(settings.LIMITS) as reader:
        return reader.read(content, name=name)


@contextmanager
def _refusing(name: str) -> Iterator[None]:
    try:
        yield
    except OversizedFile as fault:
        raise TooLarge.of_field("file", f"{name}: {fault}") from None
    except UnreadableFile as fault:
        raise Invalid.of_field("file", f"{name}: {fault}", code="unreadable_file") from None
