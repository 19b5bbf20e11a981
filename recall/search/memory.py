"""One search of a tenant's memory, from the request to the chosen chunks. It writes nothing."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from uuid import UUID

from recall import keywords, ranking
from recall.actions.embedding import embed_query
from recall.embedders import EmbedderError, EmbedderUnavailable, Vectors, get_embedder
from recall.embedders.base import Model
from recall.queries.bases import Reader, withheld_chunks
from recall.ranking import Candidate, Rules, Selection, Step
from recall.ranking.candidates import Withheld
from recall.request import Reach, RecallRequest
from recall.results import EmptyReason
from recall.search.census import Census
from recall.search.copies import Copied, copied
from recall.search.corpus import Stored
from recall.search.eligible import Eligible
from recall.search.gathering import gather
from recall.search.large.corpus import WithLarge, census_with
from recall.search.large.scopes import LargeScope, large_scopes
from recall.search.lessons import Lessons
from recall.search.nearest import Probe
from recall.search.outset import Asker, outset
from recall.turns import USER
from recalld_core.db.isolation import in_tenant
from recalld_core.timing import stage
from tenants.models import Tenant

MOST_LISTED = 20_000
"""Each statement carries the list, at 37 bytes a passage."""

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Search:
    """It is made in two steps, since the query is embedded between two transactions and never inside one."""

    asker: Asker
    eligible: Eligible
    copy: Copied | None
    large: Sequence[LargeScope]
    census: Census
    reading: ranking.Reading
    terms: frozenset[str]
    language: str
    query: Probe | None
    """None when the embedder could not be reached."""
    rules: Rules
    lessons: Lessons | None
    """None before the first scoring run, and for a recall `as_of` some time."""

    def run(self) -> Selection:
        """Call it inside the tenant's transaction, with a snapshot."""
        with stage("search"):
            candidates = gather(
                self.copy or self._stored(),
                eligible=self.eligible,
                query=self.query,
                terms=self.terms,
                census=self.census,
                rules=self.rules,
                lessons=self.lessons,
                large=self.large,
            )
        selection = self._select(candidates)
        if self.eligible.request.as_of or not self._withheld([hit.candidate for hit in selection.hits]):
            return selection
        # Those that move up may be withheld too, so all are checked now.
        withheld = self._withheld(candidates)
        marked = (replace(each, withheld=withheld.get(each.chunk_id)) for each in candidates)
        return self._select([each for each in marked if each.withheld is not Withheld.PRIVATE])

    def _select(self, candidates: Sequence[Candidate]) -> Selection:
        with stage("rank"):
            scores = ranking.score(candidates, self.reading, self.rules)
            return ranking.select(scores, self.reading, self.rules)

    def _withheld(self, candidates: Sequence[Candidate]) -> dict[UUID, Withheld]:
        answers = [each.chunk_id for each in candidates if each.turn and each.turn.role != USER]
        if not answers:
            return {}
        sees_everyone = self.eligible.request.scope is Reach.TENANT
        reader = None if sees_everyone else Reader(self.asker.user, self.asker.case)
        with stage("search"):
            return withheld_chunks(answers, reader=reader, knee=self.rules.knee, language=self.language)

    def _stored(self) -> Stored:
        if self.large:
            return WithLarge(self.eligible, self.large)
        return Stored(self.eligible.listed() if self.census.passages <= MOST_LISTED else self.eligible)

    def why_empty(self, selection: Selection) -> EmptyReason:
        # A large scope's census is an estimate, but a search by meaning finds something if there is anything.
        if not selection.misses and (not self.census.passages or (self.large and self.query)):
            return EmptyReason.NO_MEMORY
        return EmptyReason.BELOW_FLOOR if self.rules.threshold is None else EmptyReason.BELOW_THRESHOLD


def prepare_search(
    request: RecallRequest, *, tenant: Tenant, now: datetime, vector: Vectors | None = None
) -> Search:
    """Given the query's `vector`, as a receipt keeps it, nothing is embedded."""
    policy = tenant.policy
    steps = frozenset(step for step in Step if step not in policy.ranking_steps_off)
    terms = keywords.terms(request.query, language=policy.language) if Step.KEYWORDS in steps else ()
    with stage("survey"), in_tenant(tenant.id, snapshot=True, fixed_plans=True):
        found = outset(request, policy=policy, now=now)
        large = large_scopes(found.eligible, found.large_scope_ids, embedder_id=tenant.embedder)
        copy = None if large else copied(found.eligible, embedder_id=tenant.embedder, terms=terms)
        census = copy.census() if copy else census_with(large, found.eligible)
    reading = ranking.read(request.query, speakers=census.speakers if Step.SPEAKERS in steps else ())
    with stage("embed"):
        query, model = _embedded(reading.subject, tenant=tenant, vector=vector)
    rules = Rules(
        top_k=request.top_k or policy.top_k,
        floor=model.floor if policy.floor is None else policy.floor,
        knee=model.knee,
        threshold=policy.threshold if request.threshold is None else request.threshold,
        now=found.eligible.at,
        recent=timedelta(days=policy.recency_days),
        recency_penalty=policy.recency_penalty,
        steps=steps,
    )
    return Search(
        asker=found.asker,
        eligible=found.eligible,
        copy=copy,
        large=large,
        census=census,
        reading=reading,
        terms=frozenset(terms),
        language=policy.language,
        query=query,
        rules=rules,
        lessons=found.lessons,
    )


def _embedded(text: str, *, tenant: Tenant, vector: Vectors | None) -> tuple[Probe | None, Model]:
    try:
        embedder = get_embedder(tenant.embedder)
        if vector is None:
            vector = embed_query(text, tenant_id=tenant.id, embedder=embedder)
        return Probe(embedder.id, vector), embedder.model
    except EmbedderError as error:
        if not isinstance(error, EmbedderUnavailable):  # an outage passes by itself
            logger.warning("Recalling by keywords alone: %s", error)
        return None, Model()
