"""A recall's candidates: the best by meaning, the best by keywords, and the turns around those."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from uuid import UUID

from recall.ranking import Candidate, Rules, Step, Turn, bm25, follow_ups
from recall.ranking.scoring import match
from recall.search.archive import search_archive
from recall.search.census import Census
from recall.search.conversation import earlier_turns
from recall.search.corpus import Corpus
from recall.search.eligible import Eligible
from recall.search.large.scopes import LargeScope
from recall.search.lessons import Learned, Lessons
from recall.search.measuring import Measured
from recall.search.nearest import Probe
from recall.search.postings import Keywords

# Of each search. Chosen on LoCoMo, where more cost time and gain under half a point.
SPARE_CANDIDATES = 30
WITH_NEIGHBOURS = 8

_NOTHING_LEARNED = Learned()


@dataclass(frozen=True, kw_only=True)
class _FollowUp:
    probe: Probe | None = None
    """The query, read with the turns before it. None when it stands by itself."""
    read_with: frozenset[UUID] = frozenset()


def gather(
    corpus: Corpus,
    *,
    eligible: Eligible,
    query: Probe | None,
    terms: Collection[str],
    census: Census,
    rules: Rules,
    lessons: Lessons | None,
    large: Collection[LargeScope] = (),
) -> list[Candidate]:
    """Without a `query` vector, only keywords find anything."""
    limit = rules.top_k + SPARE_CANDIDATES
    cosines = corpus.nearest(query, limit=limit) if query else {}
    follow_up = _follow_up(eligible, query, cosines, rules) if query else _FollowUp()
    holders = corpus.count_holders(terms)
    weighing = bm25.weigh(terms, holders=holders, passages=census.passages)
    keywords = Keywords(terms=weighing.terms, mean_length=census.mean_length)
    searches: list[Collection[UUID]] = [cosines, corpus.best_worded(keywords, limit=limit)]
    if follow_up.probe:
        searches.append(corpus.nearest(follow_up.probe, limit=limit))

    best = {passage_id for found in searches for passage_id in islice(found, WITH_NEIGHBOURS)}
    beside = corpus.neighbours(best) if Step.NEIGHBOURS in rules.steps else {}
    found = set(beside).union(*searches)
    learned = lessons.about(eligible, found, query=query, large=large) if lessons else {}
    measured = corpus.measure(
        found.union(learned), query=query, in_context=follow_up.probe, keywords=keywords
    )
    candidates = [
        _candidate(
            row,
            learned.get(row.passage_id, _NOTHING_LEARNED),
            beside=beside.get(row.passage_id, ()),
            follow_up=follow_up,
            weighing=weighing,
        )
        for row in measured
    ]
    if not eligible.has_archive or any(_is_sure_answer(each, rules) for each in candidates):
        return candidates
    rows, weighing = search_archive(
        eligible, query=query, terms=terms, holders=holders, census=census, limit=limit
    )
    archived = (_candidate(row, _NOTHING_LEARNED, follow_up=_FollowUp(), weighing=weighing) for row in rows)
    sure = [each for each in archived if match(each.meaning, each.keywords) >= rules.knee or each.identified]
    return candidates + [replace(each, archived=True) for each in sure]


def _is_sure_answer(candidate: Candidate, rules: Rules) -> bool:
    """Only a document counts. A turn may be an earlier asking of the question, or "I don't know"."""
    return candidate.meaning >= rules.knee and candidate.turn is None


def _follow_up(eligible: Eligible, query: Probe, cosines: Mapping[UUID, float], rules: Rules) -> _FollowUp:
    """A query in a session is taken for a follow-up when it has no sure match by itself."""
    if Step.FOLLOW_UPS not in rules.steps or not eligible.own_scope_ids:
        return _FollowUp()
    earlier = earlier_turns(eligible, embedder_id=query.embedder_id)
    sure = {passage_id for passage_id, cosine in cosines.items() if cosine >= rules.knee}
    if not earlier.said or sure - earlier.passage_ids:
        return _FollowUp()
    probe = Probe(query.embedder_id, follow_ups.in_context(query.vector, earlier.said))
    return _FollowUp(probe=probe, read_with=earlier.passage_ids)


def _candidate(
    row: Measured,
    learned: Learned,
    *,
    follow_up: _FollowUp,
    weighing: bm25.Weighing,
    beside: Sequence[UUID] = (),
) -> Candidate:
    meaning = (row.cosine if learned.cosine is None else learned.cosine) or 0.0
    # The turns that the query was read with would match themselves.
    if row.cosine_in_context and row.passage_id not in follow_up.read_with:
        meaning = max(meaning, row.cosine_in_context)
    turn = None
    if row.stated is not None:
        turn = Turn(
            stated=row.stated,
            asks=row.stated < row.length,
            speaker=row.speaker,
            role=row.role,
            position=row.position,
            beside=tuple(beside),
        )
    # Half precision can put a cosine just past 1.
    return Candidate(
        passage_id=row.passage_id,
        chunk_id=row.chunk_id,
        occurred_at=row.occurred_at,
        similarity=None if row.cosine is None else min(max(row.cosine, -1.0), 1.0),
        meaning=min(max(meaning, 0.0), 1.0),
        keywords=row.keywords * weighing.said if follow_up.probe else row.keywords,
        coverage=row.coverage if weighing.is_telling else 0.0,
        likeness=row.likeness,
        identified=row.identified,
        turn=turn,
        usage=learned.usage,
        recalled_often=learned.recalled_often,
    )
