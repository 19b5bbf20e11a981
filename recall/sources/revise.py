"""The rules for what one draft does to one source. Nothing here touches the database."""

from dataclasses import dataclass, replace
from datetime import datetime

from recall.models import Source, Version, scopes
from recall.models.sources import MAX_FACT_CHARS, Content
from recall.parsers import is_outdated
from recall.sources import turns
from recall.sources.drafts import OMITTED, Draft, Omitted
from recalld_core.errors import Conflict, Invalid
from tenants.roles import Actor


class TextNeeded(Exception):
    """The file must be parsed before it is accepted, because a block or a new version depends on its text."""


@dataclass(frozen=True, kw_only=True)
class Revision:
    source: Source
    number: int
    """The number of the source's latest version, once the draft has been applied."""
    content: Content | None = None
    """The content of the new version, or None if the draft made no new version."""
    moved: bool = False
    """Whether the new version's scope differs from the previous version's."""
    repinned: bool = False
    reread: Content | None = None
    """If the draft made no new version but read the same file in another way, this has the new reading."""
    draft: Draft


@dataclass
class LockedSource:
    """A locked source with its present content, which is kept up to date as a batch's drafts are applied."""

    source: Source
    content: Content | None
    failed: bool = False
    last_read: Content | None = None
    """If the latest version is an unparsed file, this is the content of the last version that has text."""

    @classmethod
    def of(cls, source: Source, latest: Version | None, last_read: Version | None = None) -> "LockedSource":
        if latest is None:
            return cls(source, None)
        content, behind = latest.content, last_read.content if last_read else None
        # The latest version's file will never be parsed.
        if behind and latest.status != Version.Status.PENDING:
            content = content.with_text_of(behind)
        return cls(source, content, failed=latest.status == Version.Status.FAILED, last_read=behind)

    def text_digests(self) -> set[str]:
        """Return the digests of the latest text, and of the text recalled while a file awaits parsing."""
        return {digest for each in (self.content, self.last_read) if each for digest in each.text_digests()}

    def revise(self, draft: Draft, *, actor: Actor, now: datetime) -> Revision:
        source, earlier = self.source, self.content
        content = self._checked(draft, actor=actor, now=now)
        same_bytes = earlier is not None and content.sha256 == earlier.sha256
        reread = content if earlier and same_bytes and content.reading() != earlier.reading() else None
        if self._is_blocked(draft, content, actor=actor):
            # If only the new reading is blocked, the stored text stays and is not asked for again.
            kept = None if content.sha256 in source.blocked_digests else reread
            return Revision(source=source, number=source.latest, reread=kept, draft=draft)

        if draft.file and content.unread and (source.blocked_digests or (earlier and actor.is_member)):
            raise TextNeeded
        if draft.file and same_bytes and needs_reading_again(content, encoding=draft.encoding):
            raise TextNeeded

        repinned = draft.pinned is not OMITTED and draft.pinned != source.pinned
        source.pinned ^= repinned
        in_use = source.state not in Source.OUT_OF_USE
        category = source.category if draft.category is OMITTED else draft.category
        if (
            earlier
            and in_use
            and not self.failed
            and content.same_as(earlier)
            and category == source.category
        ):
            self.content = content
            return Revision(
                source=source, number=source.latest, repinned=repinned, reread=reread, draft=draft
            )

        if earlier and content.text != earlier.text and not same_bytes:
            blocked = {*source.blocked_digests, *self.text_digests()} if actor.is_member else set()
            source.blocked_digests = sorted(blocked - content.text_digests())
        source.latest, source.state = source.latest + 1, Source.State.ACTIVE
        source.collection, source.external_id = content.collection, content.external_id
        self.content, self.failed, source.category = content, False, category
        if earlier and source.session_id and earlier.address.user_id not in (None, content.address.user_id):
            source.in_former_session = True
        moved = earlier is not None and earlier.address != content.address
        return Revision(
            source=source, number=source.latest, content=content, moved=moved, repinned=repinned, draft=draft
        )

    def _checked(self, draft: Draft, *, actor: Actor, now: datetime) -> Content:
        source, earlier, is_sent = self.source, self.content, draft.turn is not OMITTED
        if earlier and earlier.turn is not None and not is_sent and draft.text is not OMITTED:
            message = turns.draft_of_turn(
                turns.corrected(earlier.turn, draft.over(earlier, rules=source.rules, now=now).text)
            )
            draft = replace(draft, turn=message.turn, text=message.text, indexed=message.indexed)
        content = draft.over(earlier, rules=source.rules, now=now)
        if earlier and not is_sent:
            content = _without_outdated_copies(content, earlier)
        if earlier and content.address.owners != earlier.address.owners:
            content = _moved(content, former_user=earlier.address.user_id)
        _check_audience(draft, earlier, content, actor=actor)
        if source.rules.needs_owner and content.address.is_shared:
            raise Invalid.of_field("user_id", f"A {source.kind} needs a user_id or a case_id.")
        if source.kind == Source.Kind.SUMMARY:
            raise Conflict(
                "A summary follows its turns. Correct those, or withdraw this line.", code="follows_turn"
            )
        if source.kind == Source.Kind.FACT:
            _check_fact(source, earlier, content)
        if draft.expected_version is not None and draft.expected_version != source.latest:
            raise Conflict.of_field(
                "expected_version", f"The latest version is {source.latest}.", code="version_mismatch"
            )
        if draft.expected_version is not None:  # A withdrawal is a change too, though it makes no version.
            self.require_in_use()
        return content

    def require_in_use(self) -> None:
        if self.source.state in Source.OUT_OF_USE:
            raise Conflict.of_field(
                "state", f"This source is {self.source.state}: restore it first.", code="out_of_use"
            )

    def _is_blocked(self, draft: Draft, content: Content, *, actor: Actor) -> bool:
        """Return whether the draft would bring back text that a member withdrew or corrected.

        A member may undo a correction by typing the old text, but only a restore lifts a block.
        """
        blocked = self.source.state == Source.State.BLOCKED
        # Correcting a turn does not overrule the member who withdrew it.
        if blocked and draft.turn is not OMITTED:
            return True
        binds = blocked or not actor.is_member
        return binds and not content.text_digests().isdisjoint(self.source.blocked_digests)


def needs_reading_again(stored: Content | Version, *, encoding: str | Omitted | None) -> bool:
    """Return whether the stored bytes could give another text now, by a newer parser or another encoding."""
    return is_outdated(stored.parser, stored.warnings) or encoding not in (OMITTED, None, stored.encoding)


def _without_outdated_copies(content: Content, earlier: Content) -> Content:
    """Return the content without its message's own copy of each field that has just been changed."""
    if content.turn is None:
        return content
    changed = {name for name in turns.COPIED_FIELDS if getattr(content, name) != getattr(earlier, name)}
    if content.address.audience != earlier.address.audience:
        changed.add("audience")
    return replace(content, turn={name: value for name, value in content.turn.items() if name not in changed})


def _moved(content: Content, *, former_user: str | None) -> Content:
    """Return a moved turn's content without the ids of its former user, case and session."""
    if content.turn is None:
        return content
    turn = turns.without_place(content.turn)
    if former_user != content.address.user_id and content.speaker == former_user:
        turn = {name: value for name, value in turn.items() if name not in ("speaker", "name")}
        return replace(content, turn=turn, speaker="")
    return replace(content, turn=turn)


def _check_fact(source: Source, earlier: Content | None, content: Content) -> None:
    if content.address.user_id is None:
        raise Invalid.of_field("user_id", "A fact needs a user_id.")
    if len(content.text) > MAX_FACT_CHARS:
        raise Invalid.of_field("text", f"A fact can have at most {MAX_FACT_CHARS} characters.")
    if not (source.noticed_in_id and earlier):
        return
    # A correction has a date of its own.
    dated = content.occurred_at if content.text == earlier.text else earlier.occurred_at
    if not replace(content.with_text_of(earlier), occurred_at=dated).same_as(earlier):
        raise Conflict(
            f"Only the text and category of this fact can change. Change its turn, {source.noticed_in_id}.",
            code="follows_turn",
        )


def _check_audience(draft: Draft, earlier: Content | None, content: Content, *, actor: Actor) -> None:
    """Refuse a write that needs an audience that the actor lacks, or that widens the audience unconfirmed.

    A key needs no grant for the audiences that its answer inherits, even when it sends that answer again.
    """
    before = earlier.address.audience if earlier else None
    had, has = scopes.names_in(before), scopes.names_in(content.address.audience)
    same_answer = earlier and turns.cited_recalls(earlier.turn) == turns.cited_recalls(content.turn)
    needed = (had | has) - draft.inherited if same_answer else had | (has - draft.inherited)
    actor.require_audiences(needed, field="audience")
    if had - has and not draft.means_to_widen(content.address):
        raise Conflict.of_field(
            "audience",
            f"Only the audience {before!r} sees this source, and this write would show it to others. "
            'Leave the audience out to keep it, or say "widen": true.',
            code="would_widen",
        )
