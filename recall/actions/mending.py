"""The job that holds stored turns to the present rules, and gives a new version to each that breaks one.

It restricts an answer that drew on restricted text, takes reasoning out of what is recalled, and reads a
message whose role was not understood. An upgrade queues it for every tenant.
"""

from dataclasses import replace
from uuid import UUID

from recall import audiences, reasoning, turns
from recall.actions.inheriting import inherited_audiences, read_recalls
from recall.actions.writing import amend
from recall.drafts import Draft
from recall.models import Source, Version
from recall.queries.sources import latest_versions
from tenants import jobs
from tenants.errors import Conflict, NotFound
from tenants.isolation import in_tenant
from tenants.models import Job
from tenants.roles import Actor

TURNS_A_SLICE = 200


def run_slice(job: Job) -> jobs.Again | None:
    with in_tenant(job.tenant_id):
        sources = Source.objects.filter(kind=Source.Kind.TURN, id__gt=job.params.get("after", UUID(int=0)))
        source_ids = list(sources.order_by("id").values_list("id", flat=True)[:TURNS_A_SLICE])
        versions = list(latest_versions().filter(source_id__in=source_ids).order_by("source_id"))
    for version in versions:
        if version.source.state in Source.OUT_OF_USE:
            continue
        with in_tenant(job.tenant_id):
            draft = _mended(version)
        if draft == Draft():
            continue
        try:
            draft = replace(draft, expected_version=version.number)
            amend(actor=Actor.system(job.tenant), source_id=version.source_id, draft=draft, wait=False)
        except (Conflict, NotFound):  # it was changed meanwhile, so the slice is read again
            return jobs.Again()
    if len(source_ids) < TURNS_A_SLICE:
        return None
    job.params["after"] = str(source_ids[-1])
    return jobs.Again()


def _mended(version: Version) -> Draft:
    """Return the changes that the turn needs, which are usually none."""
    draft, address = Draft(), version.scope.address
    if (
        version.role in ("", *turns.OTHER_ROLE_NAMES)
        or reasoning.removed_from_text(version.text) != version.text
    ):
        read = turns.draft_of_turn(version.turn or {})
        if read.role and (read.role, read.text) != (version.role, version.text):
            draft = read
    if turns.role_of(version.turn or {}) != turns.USER:
        recalls = read_recalls(turns.cited_recalls(version.turn))
        inherited = inherited_audiences(recalls.values(), answer=address)
        if not inherited <= audiences.names_in(address.audience):
            draft = replace(draft, inherited=inherited)
    return draft
