from uuid import UUID

from audit.models import Erasure, ErasureKey
from audit.subjects import Subject
from recalld_core.errors import NotFound
from recalld_core.listing import Listing
from tenants.roles import Actor, Permission


def list_erasures(*, actor: Actor, subject: Subject | None = None) -> Listing[Erasure]:
    """Newest first."""
    actor.require(Permission.READ_ERASURES)
    erasures = Erasure.objects.all()
    if subject:
        # A tenant has one key, unless its first two erasures raced.
        hashes = [key.hash(subject.kind, subject.id) for key in ErasureKey.objects.all()]
        erasures = erasures.filter(subject_hash__in=hashes)
    return Listing(tables=[erasures], key=("id",), descending=True)


def get_erasure(*, actor: Actor, erasure_id: UUID) -> Erasure:
    actor.require(Permission.READ_ERASURES)
    erasure = Erasure.objects.filter(id=erasure_id).first()
    if erasure is None:
        raise NotFound("There is no such erasure.")
    return erasure
