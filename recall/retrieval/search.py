"""Search a tenant's memory, from the request to the chosen chunks. No receipt is written here."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from itertools import islice
from uuid import UUID

from msgspec import structs

from recall import keywords, ranking
from recall.chunking import Tokenizer
from recall.embedders import EmbedderError, EmbedderUnavailable, Vectors, get_embedder
from recall.embedders.base import Model
from recall.embedders.tokens import EstimatingTokenizer
from recall.indexing.embedding import embed_query_on_credit
from recall.models.sources import FACT, SUMMARY, USER
from recall.ranking import Candidate, Rules, Selection, Step, Turn, bm25
from recall.ranking.candidates import Withheld
from recall.ranking.person import Person, compose, shortlist
from recall.ranking.query import in_context
from recall.ranking.scoring import match
from recall.request import Reach, RecallRequest
from recall.retrieval.answers import Basis, EmptyReason, local_time
from recall.retrieval.archive import search_archive
from recall.retrieval.backends import choose_backend
from recall.retrieval.backends.base import EmbeddedQuery, Keywords, Measured, SearchBackend
from recall.retrieval.cache import LastChanges
from recall.retrieval.conditions import SearchConditions
from recall.retrieval.head_start import HeadStart
from recall.retrieval.learning import Learned, Lessons
from recall.retrieval.person import PersonsPassages, PersonWanted
from recall.retrieval.scopes import CallerIds, resolve_scopes
from recall.retrieval.staleness import Judge, Recipient, remembered_verdicts
from recalld_core.db import sql
from recalld_core.db.isolation import autocommit_in_tenant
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
class _ByWords:
    """The part of gathering that does not need the query's vector."""

    frequencies: Mapping[str, int]
    weighing: bm25.Weighing
    keywords: Keywords
    matches: Sequence[UUID]
    own: PersonsPassages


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
    embedder_id: str
    query: EmbeddedQuery | None
    """This is None until the query is embedded, and stays None if the embedder cannot be reached."""
    rules: Rules
    lessons: Lessons | None
    """This is None before the first scoring run, and for a recall with `as_of`."""
    person_tokens: int
    changes: LastChanges
    tokenizer: Tokenizer = field(default_factory=EstimatingTokenizer)
    term_weights: dict[str, float] = field(default_factory=dict)
    """Gathering fills in the weight of each of the query's terms, by which quotes are then chosen."""
    bases: dict[UUID, Basis] = field(default_factory=dict)
    """Ranking fills in the basis of each answer among the candidates, by its version."""
    token_count: Sequence[sql.Statement] = ()
    """This counts the query's tokens for a hosted embedder. The receipt's transaction runs it."""
    by_words: _ByWords | None = None
    """`begun` may fill this in before the query is embedded. Otherwise gathering searches by words itself."""

    @property
    def limit(self) -> int:
        """Return how many passages each search fetches."""
        return self.rules.top_k + SPARE_CANDIDATES

    @property
    def judge(self) -> Judge:
        sees_everyone = self.conditions.request.scope is Reach.TENANT
        reader = None if sees_everyone else Recipient(self.caller.user, self.caller.case)
        return Judge(reader, self.rules.knee, self.language)

    def begun(self) -> "Search":
        """Search by words now, if that needs no transaction, while another core embeds the query."""
        if self.backend.runs_sql:
            return self
        with stage("search"):
            return replace(self, by_words=_search_by_words(self, self.backend))

    def run(self) -> Selection:
        """Gather and rank the candidates. Call it inside `backend.reading`, or in a snapshot."""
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
        marked = (structs.replace(each, withheld=withheld.get(each.chunk_id)) for each in candidates)
        selection = self._select([each for each in marked if each.chunk_id not in private])
        return replace(self._compose(selection), private=private)

    def _compose(self, selection: Selection) -> Selection:
        if not (wanted := {each.candidate.passage_id: each for each in shortlist(selection, self.reading)}):
            return selection
        with stage("search"):
            read = self.backend.said(wanted, embedder_id=self.embedder_id, language=self.language)
        for passage_id, said in read.items():
            score = wanted[passage_id]
            is_trimmed = score.candidate.withheld is Withheld.AFTER_THE_QUESTION
            score.said = replace(said, text=said.text.partition("\nA: ")[0]) if is_trimmed else said
        request = self.conditions.request
        person = Person(
            query=self.query.vector if self.query else None,
            weights=self.term_weights,
            query_terms=self.terms or frozenset(keywords.terms(request.query, language=self.language)),
            count_tokens=self.tokenizer.count,
            budget=self.person_tokens,
            quotes_more=request.scope is not Reach.TENANT,
        )
        with stage("rank"):
            return compose(selection, self.reading, self.rules, person)

    def _select(self, candidates: Sequence[Candidate]) -> Selection:
        with stage("rank"):
            scores = ranking.score(candidates, self.reading, self.rules)
            return ranking.select(scores, self.reading, self.rules)

    def _withheld(self, candidates: Sequence[Candidate]) -> dict[UUID, Withheld]:
        answers = [(it, it.turn) for it in candidates if it.turn and it.turn.role != USER]
        if not answers:
            return {}
        with stage("search"):
            verdicts = remembered_verdicts(
                [turn.version_id for _, turn in answers],
                self.judge,
                now=self.conditions.at,
                changes=self.changes,
            )
        withheld = {}
        for candidate, turn in answers:
            verdict = verdicts[turn.version_id]
            self.bases[turn.version_id] = verdict.basis
            if why := verdict.withheld(turn.start):
                withheld[candidate.chunk_id] = why
        return withheld

    def why_empty(self, selection: Selection) -> EmptyReason:
        if not selection.misses and self.backend.is_empty(self.query):
            return EmptyReason.NO_MEMORY
        return EmptyReason.BELOW_FLOOR if self.rules.threshold is None else EmptyReason.BELOW_THRESHOLD


def prepare_search(
    request: RecallRequest, *, tenant: Tenant, now: datetime, vector: Vectors | None = None
) -> Search:
    """Return a search that is ready to run. Passing the `vector` from a receipt saves embedding again."""
    with autocommit_in_tenant(tenant.id):
        search = embed_search(resolve_search(request, tenant=tenant, now=now), tenant=tenant, vector=vector)
        if search.token_count:
            sql.run(search.token_count, writes=True)
    return replace(search, token_count=())


def resolve_search(request: RecallRequest, *, tenant: Tenant, now: datetime) -> Search:
    """Find the scopes that the request may see and choose a backend. The query is not yet embedded.

    Call this and `embed_search` inside `autocommit_in_tenant`.
    """
    policy = tenant.policy
    steps = frozenset(step for step in Step if step not in policy.ranking_steps_off)
    terms = keywords.terms(request.query, language=policy.language) if Step.KEYWORDS in steps else ()
    with stage("survey"):
        found = resolve_scopes(request, policy=policy, now=now)
        backend = choose_backend(found, embedder_id=tenant.embedder, language=policy.language)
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
        embedder_id=tenant.embedder,
        query=None,
        rules=rules,
        lessons=Lessons.of(found.run, policy) if found.run else None,
        person_tokens=policy.person_tokens,
        changes=found.changes,
    )


def embed_search(
    search: Search, *, tenant: Tenant, vector: Vectors | None = None, head_start: HeadStart | None = None
) -> Search:
    """Add the query's vector and the model's thresholds. If the embedder fails, only keywords are used."""
    token_count: Sequence[sql.Statement] = ()
    try:
        with stage("embed"):
            embedder = get_embedder(tenant.embedder)
            if vector is None:
                subject, speakers = search.reading.subject, search.backend.corpus_stats.speakers
                begun = head_start.finish(subject, speakers=speakers) if head_start else None
                vector, token_count = embed_query_on_credit(
                    subject, tenant_id=tenant.id, embedder=embedder, begun=begun
                )
    except EmbedderError as error:
        if not isinstance(error, EmbedderUnavailable):  # An outage passes by itself, so it is not logged.
            logger.warning("Recalling by keywords alone: %s", error)
        return search
    floor = embedder.model.floor if tenant.policy.floor is None else tenant.policy.floor
    rules = replace(search.rules, floor=floor, knee=embedder.model.knee)
    return replace(
        search,
        query=EmbeddedQuery(embedder.id, vector),
        rules=rules,
        tokenizer=embedder.tokenizer,
        token_count=token_count,
    )


@dataclass(frozen=True, kw_only=True)
class _FollowUp:
    query: EmbeddedQuery | None = None
    """The query's vector combined with the turns before it. It is None if the query is not a follow-up."""
    read_with: frozenset[UUID] = frozenset()


def _gather(search: Search, backend: SearchBackend) -> list[Candidate]:
    conditions, query, terms, rules = search.conditions, search.query, search.terms, search.rules
    corpus_stats, lessons, limit = backend.corpus_stats, search.lessons, search.limit
    cosines = backend.nearest(query, limit=limit) if query else {}
    follow_up = _follow_up(search, backend, query, cosines) if query else _FollowUp()
    by_words = search.by_words or _search_by_words(search, backend)
    frequencies, weighing, own = by_words.frequencies, by_words.weighing, by_words.own
    searches: list[Collection[UUID]] = [cosines, by_words.matches]
    if follow_up.query:
        searches.append(backend.nearest(follow_up.query, limit=limit))

    best = {passage_id for found in searches for passage_id in islice(found, WITH_NEIGHBOURS)}
    beside = backend.neighbours(best) if Step.NEIGHBOURS in rules.steps else {}
    found = set(beside).union(*searches)
    learned = lessons.about(conditions, found, query=query, backend=backend) if lessons else {}
    search.term_weights.update({each.term: each.weight for each in weighing.terms})
    measured = backend.measure(
        found.union(learned, own.facts, own.changes, own.others),
        query=query,
        in_context=follow_up.query,
        keywords=by_words.keywords,
    )
    candidates = [
        _candidate(
            row,
            learned.get(passage.passage_id, _NOTHING_LEARNED),
            beside=beside.get(passage.passage_id, ()),
            follow_up=follow_up,
            weighing=weighing,
        )
        for row in measured
        if (passage := row.passage).stated is not None
        or passage.role not in (FACT, SUMMARY)
        or passage.passage_id in own.facts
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
    return candidates + [structs.replace(each, archived=True) for each in sure]


def weigh_terms(
    terms: Collection[str], backend: SearchBackend
) -> tuple[dict[str, int], bm25.Weighing, Keywords]:
    """Return how many of the backend's passages hold each term, and the weights that follow from that."""
    frequencies, corpus_stats = backend.document_frequencies(terms), backend.corpus_stats
    weighing = bm25.weigh(terms, frequencies=frequencies, passages=corpus_stats.passages)
    return frequencies, weighing, Keywords(terms=weighing.terms, mean_length=corpus_stats.mean_length)


def _search_by_words(search: Search, backend: SearchBackend) -> _ByWords:
    rules = search.rules
    frequencies, weighing, keywords = weigh_terms(search.terms, backend)
    wanted = PersonWanted(
        user=search.caller.user,
        reading=search.reading,
        zone=rules.now.tzinfo,
        language=search.language,
        distilled=Step.DISTILLED in rules.steps,
    )
    return _ByWords(
        frequencies=frequencies,
        weighing=weighing,
        keywords=keywords,
        matches=backend.keyword_search(keywords, limit=search.limit),
        own=backend.persons_passages(wanted),
    )


def _is_sure_answer(candidate: Candidate, rules: Rules) -> bool:
    """Return whether a document matches confidently.

    A turn does not count, as it may only repeat the question.
    """
    return candidate.meaning >= rules.knee and candidate.turn is None and not candidate.fact


def _follow_up(
    search: Search, backend: SearchBackend, query: EmbeddedQuery, cosines: Mapping[UUID, float]
) -> _FollowUp:
    """Combine the query with its session's latest turns, if the query has no confident match by itself."""
    if Step.FOLLOW_UPS not in search.rules.steps or not search.conditions.own_scope_ids:
        return _FollowUp()
    earlier = backend.earlier_turns(embedder_id=query.embedder_id)
    sure = {passage_id for passage_id, cosine in cosines.items() if cosine >= search.rules.knee}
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
    passage = row.passage
    meaning = (row.cosine if learned.cosine is None else learned.cosine) or 0.0
    # The turns that were combined with the query would match themselves, so they keep their plain cosine.
    if row.cosine_in_context and passage.passage_id not in follow_up.read_with:
        meaning = max(meaning, row.cosine_in_context)
    turn = None
    if passage.stated is not None:
        turn = Turn(
            stated=max(passage.stated, 0 if passage.speaker else passage.length - TERMS_IN_A_PLAIN_QUESTION),
            asks=passage.stated < passage.length,
            speaker=passage.speaker,
            role=passage.role,
            position=passage.position,
            version_id=passage.version_id,
            start=passage.start,
            beside=tuple(beside),
        )
    # Half precision can put a cosine just past 1.
    return Candidate(
        passage_id=passage.passage_id,
        chunk_id=passage.chunk_id,
        occurred_at=passage.occurred_at,
        similarity=None if row.cosine is None else min(max(row.cosine, -1.0), 1.0),
        meaning=min(max(meaning, 0.0), 1.0),
        keywords=row.keywords * weighing.said if follow_up.query else row.keywords,
        coverage=row.coverage if weighing.is_telling else 0.0,
        dedupe_key=passage.dedupe_key,
        identified=row.identified,
        turn=turn,
        usage=learned.usage,
        recalled_often=learned.recalled_often,
    )
