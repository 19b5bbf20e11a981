"""The closed list of actions that the ledger records."""

from typing import TYPE_CHECKING, Self

from django.db import models

_INVALIDATES, _KEEPS = True, False


class Action(models.TextChoices):
    """Each action gives its stored name, its effect on the processes' caches, and a phrase that describes it.

    The caches notice by themselves when a version's validity begins or ends. An action invalidates them
    if it changes what a recall reads in any other way. A new action that
    invalidates them needs a migration, since the index `ledger_invalidations` lists those actions.
    """

    invalidates_caches: bool

    if not TYPE_CHECKING:  # mypy would demand both arguments in a look-up such as `Action(name)`.

        def __new__(cls, value: str, invalidates_caches: bool) -> Self:
            action = str.__new__(cls, value)
            action._value_, action.invalidates_caches = value, invalidates_caches
            return action

    TENANT_CREATED = "tenant.created", _KEEPS, "created the tenant"
    TENANT_CLEARED = "tenant.cleared", _INVALIDATES, "cleared the tenant's memory"
    TENANT_EXPORTED = "tenant.exported", _KEEPS, "exported memory"
    TENANT_IMPORTED = "tenant.imported", _INVALIDATES, "imported an export"
    TENANT_LIMITED = "tenant.limited", _KEEPS, "changed the storage limit"
    SETTINGS_CHANGED = "settings.changed", _INVALIDATES, "changed settings"
    EMBEDDER_CHANGED = "embedder.changed", _INVALIDATES, "changed the embedder"
    KEYWORDS_REBUILT = "keywords.rebuilt", _INVALIDATES, "rebuilt the keywords for a new language"
    KEY_CREATED = "key.created", _KEEPS, "created a key"
    KEY_REVOKED = "key.revoked", _KEEPS, "revoked a key"
    TOKEN_ISSUED = "token.issued", _KEEPS, "issued a user token"
    INVITATION_MADE = "invitation.made", _KEEPS, "invited a member"
    INVITATION_WITHDRAWN = "invitation.withdrawn", _KEEPS, "withdrew an invitation"
    MEMBER_ADDED = "member.added", _KEEPS, "gave a member a role"
    MEMBER_REMOVED = "member.removed", _KEEPS, "removed a member"
    MEMBER_LINKED = "member.linked", _KEEPS, "linked their account to the company's sign-in"
    SIGN_IN_CHANGED = "sign_in.changed", _KEEPS, "changed how members sign in"

    CASE_SAVED = "case.saved", _KEEPS, "saved a case's details"
    VERSION_ACCEPTED = "version.accepted", _KEEPS, "sent a version of a source"
    VERSION_READ = "version.read", _KEEPS, "read the text of an uploaded file"
    VERSION_PUBLISHED = "version.published", _KEEPS, "made a version current, in place of any before it"
    VERSION_FAILED = "version.failed", _KEEPS, "sent a version that could not be read or indexed"
    VERSION_RETIRED = "version.retired", _KEEPS, "took a version out of use by moving its source"
    SOURCE_WITHDRAWN = "source.withdrawn", _KEEPS, "withdrew a source"
    SOURCE_BLOCKED = "source.blocked", _KEEPS, "withdrew a source and blocked its text"
    SOURCE_PINNED = "source.pinned", _KEEPS, "pinned or unpinned a source"
    PASSAGES_ARCHIVED = "passages.archived", _INVALIDATES, "archived passages that nobody used"
    PASSAGES_RESTORED = "passages.restored", _INVALIDATES, "brought archived passages back"
    RUN_ACTIVATED = "run.activated", _KEEPS, "put a scoring run in force"
    RUN_ROLLED_BACK = "run.rolled_back", _KEEPS, "rolled back a scoring run"
    GAP_OPENED = "gap.opened", _KEEPS, "found a new knowledge gap"

    FEED_CREATED = "feed.created", _KEEPS, "added a feed"
    FEED_CHANGED = "feed.changed", _KEEPS, "changed a feed"
    FEED_DELETED = "feed.deleted", _KEEPS, "deleted a feed"
    WEBHOOK_CREATED = "webhook.created", _KEEPS, "added a webhook"
    WEBHOOK_CHANGED = "webhook.changed", _KEEPS, "changed a webhook"
    WEBHOOK_DELETED = "webhook.deleted", _KEEPS, "deleted a webhook"
    WEBHOOK_REPLAYED = "webhook.replayed", _KEEPS, "sent an event to a webhook again"

    RECEIPTS_SEALED = "receipts.sealed", _KEEPS, "sealed receipts"
    RECEIPTS_EXPIRED = "receipts.expired", _INVALIDATES, "deleted receipts at the end of their retention"
    RECEIPTS_ERASED = "receipts.erased", _KEEPS, "erased receipts"
    SOURCE_ERASED = "source.erased", _INVALIDATES, "erased a source"
    VERSIONS_ERASED = "versions.erased", _INVALIDATES, "erased a former owner's versions of a source"
    VERSION_REDACTED = "version.redacted", _INVALIDATES, "took an erased id out of a version"
    ERASURE_DONE = "erasure.done", _INVALIDATES, "completed an erasure"
    USERS_MERGED = "users.merged", _INVALIDATES, "merged one user into another"
    VERSION_MERGED = "version.merged", _KEEPS, "changed a version's user or session in a merge"
    RECEIPTS_MERGED = "receipts.merged", _KEEPS, "changed the user of receipts in a merge"
    FORGETTING_DONE = "forgetting.done", _KEEPS, "withdrew turns that a user wants forgotten"
    FORGETTING_UNDONE = "forgetting.undone", _KEEPS, "undid a forgetting"
    HOLD_PLACED = "hold.placed", _KEEPS, "placed a legal hold"
    HOLD_RELEASED = "hold.released", _KEEPS, "released a legal hold"
    REVIEW_OPENED = "review.opened", _KEEPS, "opened a coherence review"
    REVIEW_JUDGED = "review.judged", _KEEPS, "gave a verdict on a chunk"
    REVIEW_UNDONE = "review.undone", _KEEPS, "took back a verdict"
    REVIEW_SIGNED_OFF = "review.signed_off", _KEEPS, "signed off a coherence review"


INVALIDATING_ACTIONS = tuple(sorted(str(action) for action in Action if action.invalidates_caches))
