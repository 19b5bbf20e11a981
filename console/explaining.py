"""Put into words why a recall left a source out. Call these functions inside `in_tenant`.

The reason for a candidate is the one that ranking recorded while it made the answer. For a source that never
became a candidate, the recall's own conditions are lifted one at a time until they admit it.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from uuid import UUID

from django.db.models import Case, Q, When

from recall.models import Chunk, Source, Version
from recall.models.sources import latest_versions
from recall.ranking import Miss
from recall.ranking.scoring import Section
from recall.ranking.selection import SHARE_OF_BEST_MATCH
from recall.retrieval.answers import Result
from recall.retrieval.conditions import SearchConditions, is_eligible
from recall.retrieval.recall import Recalled
from recall.retrieval.results import results_of

MAX_TRACED = 8

WORDING = {
    Miss.OUTRANKED: ("ranking", "It scored {score:.2f}, and the {rules.top_k} places went to other results."),
    Miss.DISPLACED: ("reserved place", "It had the last place, which is reserved for the best turn."),
    Miss.DUPLICATE: ("duplicate", "Another candidate has the same text and labels, and stands for both."),
    Miss.OVER_BUDGET: ("token limit", "It was chosen, but does not fit in {request.max_tokens} tokens."),
    Miss.BELOW_THRESHOLD: ("threshold", "Its similarity is under the threshold, {rules.threshold:.2f}."),
    Miss.BELOW_FLOOR: ("floor", "It does not match well enough to reach the floor, {rules.floor:.2f}."),
    Miss.OFF_TOPIC: ("topic", "It shares words with the query, but nothing reaches the floor by meaning."),
    Miss.FAR_BEHIND: ("best match", f"It matches less than {SHARE_OF_BEST_MATCH:.0%} as well as the best."),
    Miss.OTHER_PERIOD: ("period", "The query asks what was said at a certain time, and this was not."),
    Miss.OUTDATED: ("basis", "It is an answer that rests on a passage which has since changed."),
    Miss.ECHO: ("echo", "It adds nothing: it repeats the query or a later turn, or is an empty remark."),
    Miss.NO_ROOM: ("person's budget", "The tokens for facts and quotes were already spent."),
    Miss.ALREADY_SAID: ("repeat", "The context already quotes these words."),
    Miss.NOT_CHOSEN: ("profile", "It is not among the facts and summary lines that this recall calls for."),
}
WITHOUT_VECTORS = {
    Miss.BELOW_THRESHOLD: "Without the embedder it has no similarity, so it cannot reach the threshold.",
    Miss.BELOW_FLOOR: "Without the embedder only keywords count, and it shares none with the query.",
}
GIVEN_AS = {
    Section.QUOTE: "It is quoted in the context, beside the results.",
    Section.PROFILE: "It is in the context's profile.",
    Section.SUMMARY: "It is in the context's summary.",
}
NARROWING: tuple[tuple[str, str, dict[str, Any]], ...] = (
    ("dates", "It is dated outside the period that the recall names.", {"since": None, "until": None}),
    (
        "filters",
        "It does not pass the filters on collection, kind or metadata.",
        {"collections": (), "kind": None, "filters": None},
    ),
    (
        "archive",
        "It is archived for lack of use. Tick “Include archived” to search it.",
        {"include_archived": True},
    ),
)


@dataclass(frozen=True)
class LeftOut:
    result: Result
    stage: str
    reason: str


@dataclass(frozen=True)
class Trace:
    source: Version
    stage: str | None
    """This names the stage that dropped the source. It is None if the source was given."""
    reason: str


def left_out(recalled: Recalled) -> list[LeftOut]:
    """Return every scored candidate that the answer does not hold, best first."""
    search, request = recalled.search, recalled.search.conditions.request
    scores = list(recalled.selection.left_out({each.chunk_id for each in recalled.answer.given}))
    misses = {score.candidate.chunk_id: miss for score, miss in scores}

    def explained(result: Result) -> LeftOut:
        stage, reason = WORDING[miss := misses[result.chunk_id]]
        if search.query is None:
            reason = WITHOUT_VECTORS.get(miss, reason)
        return LeftOut(result, stage, reason.format(score=result.score, rules=search.rules, request=request))

    return list(map(explained, results_of([score for score, _ in scores], as_of=request.as_of)))


def sources_named(name: str) -> list[Version]:
    """Return the sources with this id, or with this in their title, up to one more than are traced."""
    exact = Q(external_id=name) | Q(title__iexact=name)
    with suppress(ValueError):
        exact |= Q(source_id=UUID(name))
    # A document with no title is shown under its id.
    in_part = Q(title__icontains=name) | Q(title="", role="", external_id__icontains=name)
    named = latest_versions().filter(exact | in_part).defer("text")
    return list(named.order_by(Case(When(exact, then=0), default=1), "-source_id")[: MAX_TRACED + 1])


def trace(source: Version, recalled: Recalled, misses: Sequence[LeftOut]) -> Trace:
    """Say what the recall did with a source. Of several chunks, the best speaks for it."""
    for place, given in enumerate(recalled.answer.given, start=1):
        if given.source_id == source.source_id:
            return Trace(source, None, GIVEN_AS.get(given.section, f"It came in place {place}."))
    for each in misses:
        if each.result.source_id == source.source_id:
            return Trace(source, each.stage, each.reason)
    if Chunk.objects.filter(id__in=recalled.selection.private, version__source=source.source_id).exists():
        return Trace(source, "privacy", "It is an answer that may repeat another user's private text.")
    return Trace(source, *_never_a_candidate(source, recalled.search.conditions))


def _never_a_candidate(source: Version, conditions: SearchConditions) -> tuple[str, str]:
    at = conditions.at
    versions = source.source.versions.filter(valid_from__lte=at).exclude(valid_until__lte=at)
    valid = versions.select_related("scope__user", "scope__case").defer("text").first()
    if valid is None:
        if conditions.request.as_of:
            return "validity", "No version of it was in use then."
        if source.status != Version.Status.READY:
            return "validity", f"It is {source.status}."
        return "validity", "It is withdrawn."
    if valid.scope_id not in conditions.scope_ids:
        address = vars(valid.scope.address)
        whose = ", ".join(f"{name.removesuffix('_id')} {value}" for name, value in address.items() if value)
        return "scope", f"It is {f'for {whose}' if whose else 'shared'}, which this recall does not see."
    if valid.expires_at and valid.expires_at <= at:
        return "validity", "It is past its expiry date."
    if not valid.chunk_count:
        return "indexing", "It is stored, but has no chunks."
    if source.source_id in conditions.hidden_sources:
        return "session", "It is the query itself or one of the skipped turns, so the prompt has it already."
    if not is_eligible(source.source_id, conditions):
        for stage, reason, lifted in NARROWING:
            conditions = replace(conditions, request=replace(conditions.request, **lifted))
            if is_eligible(source.source_id, conditions):
                return stage, reason
    if source.source.kind in Source.DRAWN_FROM_TURNS:
        return "profile", "It is another person's, it has been replaced, or this query does not call for it."
    return "search", "It could be returned, but was not among the nearest by meaning or by keywords."
