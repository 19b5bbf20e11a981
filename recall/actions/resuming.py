"""New jobs for pending versions whose own are gone."""

from recall.actions.backlog import queue_indexing
from recall.actions.parsing import queue_parsing
from recall.models import Version
from recalld_core.db.isolation import in_tenant
from tenants.roles import Actor, Permission


def resume_pending(*, actor: Actor) -> int:
    """Gives how many there were. While any such job is under way it does nothing: that may be theirs.

    An import brings no jobs. And Citus commits a version before its job, so a crash can come between.
    """
    actor.require(Permission.MANAGE)
    with in_tenant(actor.tenant.id):
        pending = Version.objects.filter(status=Version.Status.PENDING).only("source_id", "length")
        unread, read = (
            list(pending.filter(Version.UNREAD)),
            list(pending.exclude(Version.UNREAD).order_by("id")),
        )
        if actor.tenant.jobs.filter(kind__in=("parse", "index"), finished_at=None).exists():
            return 0
        for version in unread:
            queue_parsing(version, actor=actor)
        queue_indexing(read, actor=actor)
    return len(unread) + len(read)
