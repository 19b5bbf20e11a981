"""Group the queries that memory failed to answer into gaps, and close a gap once memory answers it."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import timedelta
from uuid import UUID

import numpy as np
from django.db.models import Count, Exists, F, Max, OuterRef, Subquery

from feedback.models import Gap, GapQuery
from feedback.scoring.echoes import SAME_QUESTION_MARGIN, Found, real_answers
from feedback.scoring.outcomes import Outcome
from feedback.scoring.past_queries import query_vectors, searches_of
from feedback.scoring.steps import Step
from recall.embedders import Vectors, get_embedder
from recall.models import Chunk, Hit, Passage, Receipt
from recall.retrieval.backends.ann.backend import AnnBackend
from recall.retrieval.learning import Lessons
from recall.retrieval.search import Search
from recalld_core import ledger
from recalld_core.db.sql import insert_rows
from tenants.models import Tenant
from tenants.roles import ActorKind

JOINABLE = 2_000
"""A query is compared with this many open gaps, starting with the gap that was asked most recently."""
ROOM_FOR_ECHOES = 20
"""A gap's query is repeated with this many more results, since its own echoes may take the first places."""
LARGEST_REVIEWED = OTHERS_REVIEWED = 50
REVIEWED_PER_STEP = 25


def add_to_gaps(outcomes: Sequence[Outcome], *, embedder_id: str) -> None:
    """Add each failed recall to the most similar open gap, or to a new gap.

    `outcomes` are in order of time.
    """
    failed = {outcome.recall.id: outcome for outcome in outcomes}
    if not failed:
        return
    open_gaps = Gap.objects.filter(closed_at=None).order_by("-last_at", "id")[:JOINABLE]
    leaders = dict(open_gaps.values_list("leader_id", "id"))
    vectors = query_vectors([*leaders, *failed], embedder_id)
    gap_ids = [gap_id for leader_id, gap_id in leaders.items() if leader_id in vectors]
    # The rows of the new queries also reserve room in the matrix for the first queries of new gaps.
    matrix = np.array([vectors[key] for key in (*leaders, *failed) if key in vectors])
    alike = get_embedder(embedder_id).knee + SAME_QUESTION_MARGIN
    new_gaps, members = [], []
    for recall_id, outcome in failed.items():
        if recall_id not in vectors:
            continue
        place = _nearest(matrix[: len(gap_ids)], vectors[recall_id], at_least=alike)
        if place is None:
            place = len(gap_ids)
            matrix[place] = vectors[recall_id]
            new_gaps.append(Gap(leader_id=recall_id, last_at=outcome.recall.at))
            gap_ids.append(new_gaps[-1].id)
        members.append((recall_id, gap_ids[place], outcome.recall.at, outcome.only_echoes))
    Gap.objects.bulk_create(new_gaps)
    insert_rows(GapQuery, ("receipt_id", "gap_id", "at", "only_echoes"), members)
    _recount({gap_id for _, gap_id, *_ in members})
    if new_gaps:
        with ledger.new_page() as page:
            for gap in new_gaps:
                page.append(ledger.Action.GAP_OPENED, actor=ActorKind.SYSTEM.value, gap=gap.id)


def remove_from_gaps(recall_ids: Collection[UUID]) -> None:
    """Remove recalls from their gaps, and delete any gap that is left empty."""
    leaving = GapQuery.objects.filter(receipt_id__in=recall_ids)
    if gap_ids := set(leaving.values_list("gap_id", flat=True)):
        leaving.delete()
        _recount(gap_ids)


def review_gaps(step: Step) -> None:
    """Repeat the first query of the largest and the least recently checked gaps. Close answered gaps."""
    run, tenant = step.run, step.tenant
    waiting = run.bookmark or _due_for_review(step)
    run.bookmark = waiting[REVIEWED_PER_STEP:] or None
    gaps = list(Gap.objects.filter(id__in=waiting[:REVIEWED_PER_STEP]))
    leaders = [gap.leader_id for gap in gaps]
    asked = {gap.id: [gap.leader_id, *_asked_by_another(gap)] for gap in gaps}
    searches = searches_of([key for keys in asked.values() for key in keys], tenant=tenant, now=run.cutoff)
    if not run.refusal:
        lessons = Lessons.of(run, tenant.policy)
        searches = {key: replace(search, lessons=lessons) for key, search in searches.items()}
    any_archived = Passage.objects.filter(archive_periods__isnull=False, archive_periods__until=None).exists()
    # Archived passages are in no index, and scanning a large scope would take too long for one step.
    small = [
        key
        for key in leaders
        if any_archived and key in searches and not isinstance(searches[key].backend, AnnBackend)
    ]
    wider = searches_of(small, tenant=tenant, now=run.cutoff, include_archived=True)
    for gap in gaps:
        gap.reviewed_at, gap.archived_match_id, gap.archived_similarity = run.cutoff, None, None
        if all(key in searches and _is_answered(key, searches[key], tenant) for key in asked[gap.id]):
            gap.closed_at = run.cutoff
        if gap.leader_id in wider and (match := _best_archived(wider[gap.leader_id])):
            gap.archived_similarity, gap.archived_match_id = match
    Gap.objects.bulk_update(gaps, ["reviewed_at", "closed_at", "archived_match_id", "archived_similarity"])
    step.count(gaps_closed=sum(gap.closed_at is not None for gap in gaps))


def _nearest(leaders: Vectors, query: Vectors, *, at_least: float) -> int | None:
    cosines = leaders @ query
    return int(cosines.argmax()) if len(cosines) and cosines.max() >= at_least else None


def _recount(gap_ids: Collection[UUID]) -> None:
    gaps, members = Gap.objects.filter(id__in=gap_ids), GapQuery.objects.filter(gap=OuterRef("id"))
    gaps.filter(~Exists(members)).delete()
    gaps.update(
        count=Subquery(members.values("gap").annotate(n=Count("at")).values("n")),
        last_at=Subquery(members.values("gap").annotate(latest=Max("at")).values("latest")),
        leader_id=Subquery(members.order_by("at", "receipt_id").values("receipt_id")[:1]),
    )


def _due_for_review(step: Step) -> list[str]:
    forgotten = step.run.cutoff - timedelta(days=step.tenant.policy.expiry_days)
    Gap.objects.filter(last_at__lt=forgotten, closed_at__isnull=False).delete()
    ids = Gap.objects.filter(closed_at=None).values_list("id", flat=True)
    largest = ids.order_by("-count", "id")[:LARGEST_REVIEWED]
    others = ids.order_by(F("reviewed_at").asc(nulls_first=True), "-last_at", "id")[:OTHERS_REVIEWED]
    return sorted(map(str, {*largest, *others}))


def _is_answered(recall_id: UUID, search: Search, tenant: Tenant) -> bool:
    """Return whether memory now answers a recall.

    Any real answer will do if the recall had found none. Otherwise it takes a new and confident match.
    """
    hits = replace(search, rules=replace(search.rules, top_k=search.rules.top_k + ROOM_FOR_ECHOES)).run().hits
    found = [Found.of(hit.candidate.chunk_id, hit.candidate.similarity, hit.parts) for hit in hits]
    answers = real_answers({recall_id: found}, tenant=tenant)[recall_id]
    if not answers:
        return False
    offered = Chunk.objects.filter(id__in=Hit.objects.filter(receipt_id=recall_id).values("chunk_id"))
    passage_ids = set(offered.values_list("passage_id", flat=True))
    if not passage_ids or GapQuery.objects.filter(receipt_id=recall_id, only_echoes=True).exists():
        return True
    best = hits[found.index(answers[0])].candidate
    return best.passage_id not in passage_ids and best.meaning >= search.rules.knee


def _asked_by_another(gap: Gap) -> list[UUID]:
    """Find the gap's latest recall by someone else, since the first asker may have a private answer."""
    user_id, case_id = Receipt.objects.values_list("user_id", "case_id").get(id=gap.leader_id)
    same_asker = {"receipt__user": user_id} if user_id else {"receipt__user": None, "receipt__case": case_id}
    others = GapQuery.objects.filter(gap=gap).exclude(**same_asker).order_by("-at", "-receipt_id")
    return list(others.values_list("receipt_id", flat=True)[:1])


def _best_archived(search: Search) -> tuple[float, UUID] | None:
    selection = search.run()
    scores = [*selection.hits, *(score for score, _ in selection.misses)]
    similarities = {score.candidate.passage_id: score.candidate.similarity or 0.0 for score in scores}
    archived = Passage.objects.filter(id__in=similarities, live=False).values_list("id", flat=True)
    best = max(((similarities[passage_id], passage_id) for passage_id in archived), default=None)
    return best if best and best[0] >= search.rules.floor else None
