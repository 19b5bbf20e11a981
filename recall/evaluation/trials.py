"""Run questions against a tenant's memory. No text is given to anyone, so no receipt is written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from uuid import UUID

from django.conf import settings
from django.utils import timezone

from recall.embedders import EmbedderUnavailable
from recall.evaluation.questions import Question
from recall.models import Chunk, Source
from recall.ranking import QueryAnalysis, Rules, Score, select
from recall.request import RecallRequest
from recall.retrieval.search import prepare_search
from recalld_core.db.isolation import in_tenant
from recalld_core.errors import Invalid
from tenants.roles import Actor, Permission


@dataclass(frozen=True, kw_only=True)
class Trial:
    question: Question
    scores: Sequence[Score]
    reading: QueryAnalysis
    rules: Rules
    names: Mapping[UUID, str]
    """Maps each chunk to the name of its source, which is the `external_id` if the source has one."""

    def found(self, floor: float | None) -> list[str]:
        """Return the sources that a recall gives with this floor.

        A floor of None gives the nearest, however far.
        """
        threshold = -1.0 if floor is None and self.rules.threshold is None else self.rules.threshold
        rules = replace(self.rules, floor=floor or 0.0, threshold=threshold)
        return [self.names[hit.candidate.chunk_id] for hit in select(self.scores, self.reading, rules).hits]

    def is_silenced(self, floor: float) -> bool:
        return not self.found(floor)

    def is_hit(self, floor: float | None) -> bool:
        return not set(self.found(floor)).isdisjoint(self.question.sources)


def check_questions(questions: Sequence[Question], *, actor: Actor) -> None:
    """Refuse questions that name an unknown source, since a misspelt name would silently count as a miss."""
    with in_tenant(actor.tenant.id):
        named = Source.objects.filter(external_id__in={name for each in questions for name in each.sources})
        known = set(named.values_list("external_id", flat=True))
    for question in questions:
        if unknown := [name for name in question.sources if name not in known]:
            raise Invalid(
                f"Line {question.line}: no source has the external_id {unknown[0]!r}. Part several with `|`."
            )
        if len(question.text) > (most := settings.LIMITS.query_chars):
            raise Invalid(f"Line {question.line}: a question can have at most {most} characters.")


def try_question(question: Question, *, actor: Actor, top_k: int | None, audiences: tuple[str, ...]) -> Trial:
    actor.require(Permission.WHOLE_TENANT)
    actor.require_audiences(audiences, field="audiences")
    request = RecallRequest(
        query=question.text,
        user_id=question.user_id,
        case_id=question.case_id,
        top_k=top_k,
        audiences=audiences,
    )
    search = prepare_search(request, tenant=actor.tenant, now=timezone.now())
    if search.query is None:
        raise EmbedderUnavailable(
            "The embedder did not answer, and keywords alone would give a false figure."
        )
    with in_tenant(actor.tenant.id, snapshot=True):
        selection = search.run()
        scores = [*selection.hits, *(score for score, _ in selection.misses)]
        chunk_ids = [score.candidate.chunk_id for score in scores]
        chunks = Chunk.objects.filter(id__in=chunk_ids).values_list(
            "id", "version__external_id", "version__source"
        )
        names = {chunk_id: external_id or str(source_id) for chunk_id, external_id, source_id in chunks}
    scores.sort(key=lambda score: score.total, reverse=True)
    return Trial(question=question, scores=scores, reading=search.reading, rules=search.rules, names=names)
