"""Choose the pending versions for the next slice of indexing, and cut them into chunks."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from uuid import UUID

from django.db.models import F

from recall.chunking import Tokenizer, cut
from recall.embedders import EmbedderError, PassageText, TextRejected, Vectors
from recall.indexing.embeddable import Embeddable
from recall.models import Chunk, Version
from recall.models.sources import KINDS
from recall.parsers import Section
from recalld_core.digests import sha256
from tenants.policy import Policy

MIN_CHARS = 200
"""However short a version is, storing its rows costs about as much as indexing this much text."""
OPENING = 24


@dataclass(frozen=True)
class Piece:
    """A chunk that has been cut but not yet stored."""

    start: int
    end: int
    passage: PassageText
    page: int | None = None
    heading: str = ""

    @cached_property
    def digest(self) -> str:
        return sha256(f"{self.passage.speaker}\0{self.passage.text}")


@dataclass(kw_only=True)
class PendingVersion:
    """A version on its way through one slice of indexing, which fills in its chunks and then its vectors."""

    version: Version
    masked: bool
    earlier_texts: Sequence[str]
    """The chunks of the last version that was cut. Keeping them saves their vectors and their feedback."""
    pieces: Sequence[Piece]
    """The chunks. They are empty until this slice or an earlier one has cut the text."""
    vectors: Mapping[str, Vectors] = field(default_factory=dict)
    """The new vectors, by passage digest."""
    next_vectors: Mapping[str, Vectors] = field(default_factory=dict)
    """The new vectors from the embedder that the tenant is moving to."""
    whole: bool = False
    """Whether every chunk now has a vector, so that the version can be published."""
    error: EmbedderError | None = None

    @property
    def is_worth_storing(self) -> bool:
        """A short text that met an outage is cheaper to cut again than to store now and update later."""
        return self.whole or len(self.pieces) > 1 or isinstance(self.error, TextRejected)

    def key(self, digest: str) -> tuple[UUID, UUID, str]:
        return self.version.source_id, self.version.scope_id, digest

    def to_embed(self, piece: Piece) -> PassageText:
        """Return a chunk as the embedder may see it."""
        if not self.masked:
            return piece.passage
        return PassageText(self._embeddable.chunk(piece.start, piece.end), piece.passage.speaker)

    @cached_property
    def _embeddable(self) -> Embeddable:
        return Embeddable(self.version.text, role=self.version.role)

    def cut(self, *, tokenizer: Tokenizer, policy: Policy) -> None:
        """Fill in `pieces`, unless an earlier slice has cut the text or it is not to be indexed."""
        if self.version.chunk_count is not None or not self.version.indexed:
            return
        keep = _kept_by_section(self.earlier_texts) if self.version.outline else lambda _: self.earlier_texts
        self.pieces = [
            _piece(self.version, start + span.start, start + span.end, page, heading)
            for (start, page, heading), text in _sections(self.version)
            for span in cut(
                text,
                tokenizer=tokenizer,
                size=policy.chunk_tokens,
                overlap=policy.chunk_overlap,
                keep=keep(text),
            )
        ]


def work_in(length: int) -> int:
    """Return the cost of indexing a version of this length, in characters."""
    return max(length, MIN_CHARS)


def next_pending(version_ids: Collection[UUID], *, max_chars: int) -> list[PendingVersion]:
    """Return the oldest pending versions, up to about `max_chars` of text and at most one for each source.

    Call it in a snapshot.
    """
    waiting = Version.objects.filter(id__in=version_ids, status=Version.Status.PENDING).order_by("id")
    waiting = waiting.exclude(Version.UNREAD)
    chosen: dict[UUID, UUID] = {}
    for version_id, source_id, length in waiting.values_list("id", "source_id", "length"):
        if max_chars <= 0:
            break
        chosen[source_id] = version_id
        max_chars -= work_in(length)
    rows = Version.objects.filter(id__in=chosen.values()).order_by("id").defer("turn", "metadata")
    versions = list(rows.annotate(kind=F("source__kind")))
    spans, earlier_texts = _stored_spans(versions), _earlier_texts(versions)
    return [
        PendingVersion(
            version=version,
            pieces=[_piece(version, *span) for span in spans[version.id]],
            masked=KINDS[version.kind].masked,
            earlier_texts=earlier_texts[version.source_id],
        )
        for version in versions
    ]


def _stored_spans(versions: Sequence[Version]) -> dict[UUID, list[tuple[int, int]]]:
    spans: dict[UUID, list[tuple[int, int]]] = defaultdict(list)
    if not (were_cut := [version for version in versions if version.chunk_count]):
        return spans
    chunks = Chunk.objects.filter(version__in=were_cut)
    for version_id, start, end in chunks.order_by("start").values_list("version_id", "start", "end"):
        spans[version_id].append((start, end))
    return spans


def _earlier_texts(versions: Sequence[Version]) -> dict[UUID, list[str]]:
    updated = [
        version.source_id for version in versions if version.number > 1 and version.chunk_count is None
    ]
    texts: dict[UUID, list[str]] = defaultdict(list)
    if not updated:
        return texts
    were_cut = Version.objects.filter(source_id__in=updated, chunk_count__gt=0)
    last_cut = were_cut.order_by("source_id", "-number").distinct("source_id").values("id")
    chunks = Chunk.objects.filter(version__in=last_cut).order_by("start")
    for source_id, text in chunks.values_list("passage__source_id", "passage__text"):
        texts[source_id].append(text)
    return texts


def _kept_by_section(earlier_texts: Sequence[str]) -> Callable[[str], Sequence[str]]:
    """Return a function that lists the earlier chunks that a section might hold.

    Trying every earlier chunk on every section would take quadratic time.
    """
    by_opening: dict[str, list[str]] = defaultdict(list)
    for text in earlier_texts:
        by_opening[text[:OPENING]].append(text)

    def kept(section: str) -> list[str]:
        section = section.rstrip()  # A chunk shorter than OPENING can only be the last of its section.
        places = range(len(section) if by_opening else 0)
        openings = {opening for at in places if (opening := section[at : at + OPENING]) in by_opening}
        return [text for opening in openings for text in by_opening[opening]]

    return kept


def _sections(version: Version) -> Iterator[tuple[Section, str]]:
    outline = [Section(0), *(Section(*section) for section in version.outline), Section(len(version.text))]
    return ((section, version.text[section.start : after.start]) for section, after in pairwise(outline))


def _piece(version: Version, start: int, end: int, page: int | None = None, heading: str = "") -> Piece:
    return Piece(start, end, PassageText(version.text[start:end], version.speaker), page, heading)
