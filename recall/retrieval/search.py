"""Search a tenant's memory, from the request to the chosen chunks. No receipt is written here."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from itertools import islice
from uuid import UUID

from recall import keywords, ranking
from recall.chunking import Tokenizer
from recall.embedders import EmbedderError, EmbedderUnavailable, Vectors, get_embedder
from recall.embedders.base import Model
from recall.embedders.tokens import EstimatingTokenizer
from recall.indexing.embedding import embed_query
from recall.models.sources import FACT, SUMMARY, USER
from recall.ranking import Candidate, Rules, Selection, Step, Turn, bm25
from recall.ranking.candidates import Withheld
from recall.ranking.person import Person, compose, shortlist
from recall.ranking.query import in_context
from recall.ranking.scoring import match
from recall.request import Reach, RecallRequest
from recall.retrieval.answers import EmptyReason, local_time
from recall.retrieval.archive import search_archive
from recall.retrieval.backends import choose_backend
from recall.retrieval.backends.base import EmbeddedQuery, Keywords, Measured, SearchBackend
from recall.retrieval.conditions import SearchConditions
from recall.retrieval.learning import Learned, Lessons
from recall.retrieval.person import persons_passages, read_said
from recall.retrieval.scopes import CallerIds, resolve_scopes
from recall.retrieval.sessions import earlier_turns
from recall.retrieval.staleness import Recipient, withheld_chunks
from recalld_core.db.isolation import in_tenant
from recalld_core.timing import stage
from tenants.models import Tenant

logger = logging.getLogger(__name__)

# The first number is added to `top_k` for each search, and the second is how many of a search's best have
# their neighbours fetched. On LoCoMo, larger values cost time and gain under half a point.
SPARE_CANDIDATES = 30
WITH_NEIGHBOURS = 8
TERMS_IN_A_PLAIN_QUESTION = 6
"""A longer question to an assistant usually states something too: "I moved to Leeds, so which gym...?"."""

_NOTHING_LEARNED = Learned()


@dataclass(frozen=True, kw_only=True)
class Search:
    """Everything that is needed to gather and rank the candidates for one request.

    It is made in two steps, `resolve_search` and `embed_search`, so that no transaction is open during
    embedding.
    """

    caller: CallerIds
    conditions: SearchConditions
    backend: SearchBackend
    reading: ranking.QueryAnalysis
    terms: frozenset[str]
    language: str
    query: EmbeddedQuery | None
    """This is None until the query is embedded, and stays None if the embedder cannot be reached."""
    rules: Rules
    lessons: Lessons | None
    """This is None before the first scoring run, and for a recall with `as_of`."""
    person_tokens: int
    tokenizer: Tokenizer = field(default_factory=EstimatingTokenizer)
    term_weights: dict[str, float] = field(default_factory=dict)
    """Gathering fills in the weight of each of the query's terms, by which quotes are then chosen."""

    def run(self) -> Selection:
        """Gather and rank the candidates. Call it inside the tenant's transaction, with a snapshot."""
        return self.rank(self.gather())

    def gather(self) -> list[Candidate]:
        """Return the passages found by meaning, by keywords, as neighbours, by feedback or in the archive."""
        with stage("search"):
            return _gather(self, self.backend.begin())

    def rank(self, candidates: Sequence[Candidate]) -> Selection:
        """Score the candidates, select the results, and choose what to quote of the person."""
        withheld = {} if self.conditions.request.as_of else self._withheld(candidates)
        if not withheld:
            return self._compose(self._select(candidates))
        private = {chunk_id for chunk_id, why in withheld.items() if why is Withheld.PRIVATE}
        marked = (replace(each, withheld=withheld.get(each.chunk_id)) for each in candidates)
        selection = self._select([each for each in marked if each.chunk_id not in private])
        return replace(self._compose(selection), private=private)

    def _compose(self, selection: Selection) -> Selection:
        if not (wanted := shortlist(selection, self.reading)):
            return selection
        embedder_id = self.query.embedder_id if self.query else None
        with stage("search"):
            said = read_said(wanted, embedder_id=embedder_id, language=self.language)
        person = Person(
            said=said,
            query=self.query.vector if self.query else None,
            weights=self.term_weights,
            query_terms=frozenset(keywords.terms(self.conditions.request.query, language=self.language)),
            count_tokens=self.tokenizer.count,
            budget=self.person_tokens,
            quotes_more=self.conditions.request.scope is not Reach.TENANT,
        )
        with stage("rank"):
            return compose(selection, self.reading, self.rules, person)

    def _select(self, candidates: Sequence[Candidate]) -> Selection:
        with stage("rank"):
            scores = ranking.score(candidates, self.reading, self.rules)
            return ranking.select(scores, self.reading, self.rules)

    def _withheld(self, candidates: Sequence[Candidate]) -> dict[UUID, Withheld]:
        answers = [each.chunk_id for each in candidates if each.turn and each.turn.role != USER]
        if not answers:
            return {}
        sees_everyone = self.conditions.request.scope is Reach.TENANT
        reader = None if sees_everyone else Recipient(self.caller.user, self.caller.case)
        with stage("search"):
            return withheld_chunks(answers, reader=reader, knee=self.rules.knee, language=self.language)

    def why_empty(self, selection: Selection) -> EmptyReason:
        if not selection.misses and self.backend.is_empty(self.query):
            return EmptyReason.NO_MEMORY
        return EmptyReason.BELOW_FLOOR if self.rules.threshold is None else EmptyReason.BELOW_THRESHOLD


def prepare_search(
    request: RecallRequest, *, tenant: Tenant, now: datetime, vector: Vectors | None = None
) -> Search:
    """Return a search that is ready to run. Passing the `vector` from a receipt saves embedding again."""
    return embed_search(resolve_search(request, tenant=tenant, now=now), tenant=tenant, vector=vector)


def resolve_search(request: RecallRequest, *, tenant: Tenant, now: datetime) -> Search:
    """Find the scopes that the request may see and choose a backend. The query is not yet embedded."""
    policy = tenant.policy
    steps = frozenset(step for step in Step if step not in policy.ranking_steps_off)
    terms = keywords.terms(request.query, language=policy.language) if Step.KEYWORDS in steps else ()
    with stage("survey"), in_tenant(tenant.id, snapshot=True, may_join=True, fixed_plans=True):
        found = resolve_scopes(request, policy=policy, now=now)
        backend = choose_backend(
            found.conditions, large_scope_ids=found.large_scope_ids, embedder_id=tenant.embedder, terms=terms
        )
    speakers = backend.corpus_stats.speakers if Step.SPEAKERS in steps else ()
    rules = Rules(
        top_k=request.top_k or policy.top_k,
        floor=Model().floor if policy.floor is None else policy.floor,
        knee=Model().knee,
        threshold=policy.threshold if request.threshold is None else request.threshold,
        now=local_time(found.conditions.at, found.conditions.request.time_zone),
        recent=timedelta(days=policy.recency_days),
        recency_penalty=policy.recency_penalty,
        steps=steps,
    )
    return Search(
        caller=found.caller,
        conditions=found.conditions,
        backend=backend,
        reading=ranking.read(
            request.query, speakers=speakers, today=rules.now.date(), language=policy.language
        ),
        terms=frozenset(terms),
        language=policy.language,
        query=None,
        rules=rules,
        lessons=found.lessons,
        person_tokens=policy.person_tokens,
    )


def embed_search(search: Search, *, tenant: Tenant, vector: Vectors | None = None) -> Search:
    """Add the query's vector and the model's thresholds. If the embedder fails, only keywords are used."""
    try:
        with stage("embed"):
            embedder = get_embedder(tenant.embedder)
            if vector is None:
                vector = embed_query(search.reading.subject, tenant_id=tenant.id, embedder=embedder)
    except EmbedderError as error:
        if not isinstance(error, EmbedderUnavailable):  # An outage passes by itself, so it is not logged.
            logger.warning("Recalling by keywords alone: %s", error)
        return search
    floor = embedder.model.floor if tenant.policy.floor is None else tenant.policy.floor
    rules = replace(search.rules, floor=floor, knee=embedder.model.knee)
    return replace(
        search, query=EmbeddedQuery(embedder.id, vector), rules=rules, tokenizer=embedder.tokenizer
    )


@dataclass(frozen=True, kw_only=True)
class _FollowUp:
    query: EmbeddedQuery | None = None
    """The query's vector combined with the turns before it. It is None if the query is not a follow-up."""
    read_with: frozenset[UUID] = frozenset()


def _gather(search: Search, backend: SearchBackend) -> list[Candidate]:
    conditions, query, terms, rules = search.conditions, search.query, search.terms, search.rules
    corpus_stats, lessons = backend.corpus_stats, search.lessons
    limit = rules.top_k + SPARE_CANDIDATES
    cosines = backend.nearest(query, limit=limit) if query else {}
    follow_up = _follow_up(conditions, query, cosines, rules) if query else _FollowUp()
    frequencies = backend.document_frequencies(terms)
    weighing = bm25.weigh(terms, frequencies=frequencies, passages=corpus_stats.passages)
    keywords = Keywords(terms=weighing.terms, mean_length=corpus_stats.mean_length)
    searches: list[Collection[UUID]] = [cosines, backend.keyword_search(keywords, limit=limit)]
    if follow_up.query:
        searches.append(backend.nearest(follow_up.query, limit=limit))

    best = {passage_id for found in searches for passage_id in islice(found, WITH_NEIGHBOURS)}
    beside = backend.neighbours(best) if Step.NEIGHBOURS in rules.steps else {}
    found = set(beside).union(*searches)
    learned = lessons.about(conditions, found, query=query, backend=backend) if lessons else {}
    own = persons_passages(
        conditions,
        search.reading,
        user=search.caller.user,
        zone=rules.now.tzinfo,
        language=search.language,
        distilled=Step.DISTILLED in rules.steps,
    )
    search.term_weights.update({each.term: each.weight for each in weighing.terms})
    measured = backend.measure(
        found.union(learned, own.facts, own.changes, own.others),
        query=query,
        in_context=follow_up.query,
        keywords=keywords,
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
        if row.role not in (FACT, SUMMARY) or row.stated is not None or row.passage_id in own.facts
    ]
    for each in candidates:
        each.fact, each.may_follow_up = own.facts.get(each.passage_id), each.passage_id in own.changes
    if not conditions.has_archive or any(_is_sure_answer(each, rules) for each in candidates):
        return candidates
    rows, weighing = search_archive(
        conditions, query=query, terms=terms, frequencies=frequencies, corpus_stats=corpus_stats, limit=limit
    )
    archived = (_candidate(row, _NOTHING_LEARNED, follow_up=_FollowUp(), weighing=weighing) for row in rows)
    sure = [each for each in archived if match(each.meaning, each.keywords) >= rules.knee or each.identified]
    return candidates + [replace(each, archived=True) for each in sure]


def _is_sure_answer(candidate: Candidate, rules: Rules) -> bool:
    """Return whether a document matches confidently.

    A turn does not count, as it may only repeat the question.
    """
    return candidate.meaning >= rules.knee and candidate.turn is None and not candidate.fact


def _follow_up(
    conditions: SearchConditions, query: EmbeddedQuery, cosines: Mapping[UUID, float], rules: Rules
) -> _FollowUp:
    """Combine the query with its session's latest turns, if the query has no confident match by itself."""
    if Step.FOLLOW_UPS not in rules.steps or not conditions.own_scope_ids:
        return _FollowUp()
    earlier = earlier_turns(conditions, embedder_id=query.embedder_id)
    sure = {passage_id for passage_id, cosine in cosines.items() if cosine >= rules.knee}
    if not earlier.said or sure - earlier.passage_ids:
        return _FollowUp()
    extended = EmbeddedQuery(query.embedder_id, in_context(query.vector, earlier.said))
    return _FollowUp(query=extended, read_with=earlier.passage_ids)


def _candidate(
    row: Measured,
    learned: Learned,
    *,
    follow_up: _FollowUp,
    weighing: bm25.Weighing,
    beside: Sequence[UUID] = (),
) -> Candidate:
    meaning = (row.cosine if learned.cosine is None else learned.cosine) or 0.0
    # The turns that were combined with the query would match themselves, so they keep their plain cosine.
    if row.cosine_in_context and row.passage_id not in follow_up.read_with:
        meaning = max(meaning, row.cosine_in_context)
    turn = None
    if row.stated is not None:
        turn = Turn(
            stated=max(row.stated, 0 if row.speaker else row.length - TERMS_IN_A_PLAIN_QUESTION),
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
        keywords=row.keywords * weighing.said if follow_up.query else row.keywords,
        coverage=row.coverage if weighing.is_telling else 0.0,
        dedupe_key=row.dedupe_key,
        identified=row.identified,
        turn=turn,
        usage=learned.usage,
        recalled_often=learned.recalled_often,
    )
