"""Keep a private answer private when the text that shows it to be so is erased."""

from uuid import UUID

from audit.erasure.footprint import Footprint
from audit.models import Derivation
from recall.models import Version
from recall.sources.lifecycle import take_out_of_use
from recall.sources.locks import lock_with_content
from tenants.roles import Actor


def block_private_answers(footprint: Footprint, *, actor: Actor) -> None:
    """Block the answers in a case that drew on private text which is about to be erased.

    A recall withholds such an answer from the case's other users, and could no longer tell that it must.
    This follows derivations, so call it after `keep_derivations`.
    """
    # Each private version maps to the case, if any, whose users could all read it.
    private: dict[UUID, UUID | None] = dict(
        footprint.versions().filter(scope__user__isnull=False).values_list("id", "scope__case_id")
    )
    reached: set[UUID] = set()
    while private:
        steps = list(
            Derivation.objects.filter(version_id__in=private).values_list("answer_version_id", "version_id")
        )
        rows = Version.objects.filter(id__in={answer for answer, _ in steps}, scope__case__isnull=False)
        answers = {key: rest for key, *rest in rows.values_list("id", "source_id", "scope__case_id")}
        new = {
            answers[answer][0]
            for answer, drawn_on in steps
            if answer in answers and answers[answer][1] != private[drawn_on]
        } - reached
        reached |= new
        private = dict.fromkeys(Version.objects.filter(source_id__in=new).values_list("id", flat=True))
    if staying := reached - footprint.sources:
        take_out_of_use(list(lock_with_content(staying).values()), actor=actor, block=True)
