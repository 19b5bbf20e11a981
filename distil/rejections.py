"""Recognise a proposal that is stored already, or that somebody has rejected, even in other words."""

from collections.abc import Collection, Sequence
from uuid import UUID

from django.db.models import Q

from distil.batches import Batch
from distil.evidence import Dropped, find_quote, sentences_at
from distil.excerpt import Proven
from distil.models import Rejection
from recall.masking import mask
from recall.models import Input, Source, Version
from recall.models.sources import latest_versions
from recall.noticing.repeats import wording
from recalld_core.digests import sha256


def record_rejections(texts: Collection[Source]) -> None:
    for version in Version.objects.filter(source__in=texts, number=1).select_related("source"):
        cites = _cites(version.source)
        turn = latest_versions().get(source_id=cites[-1])
        found = _of_evidence(version.source.provenance["quote"], cites, turn=turn)
        if version.source.kind == Source.Kind.FACT:
            found.add(_of_summarising(turn.source_id))
        Rejection.objects.create(
            turn_id=turn.source_id, fingerprints=[_of_wording(version.text), *sorted(found)]
        )


def sift(proven: Sequence[Proven], batch: Batch) -> list[Proven | Dropped]:
    """Replace each text that must not be stored with the reason."""
    turns = {turn.source_id: turn for turn in batch.shown}
    stored, rejected = _known(batch, turns)
    outcomes: list[Proven | Dropped] = []
    seen = set()
    for each in proven:
        evidence, words = (
            _of_evidence(each.quote, each.cites, turn=turns[each.cites[-1]]),
            _of_wording(each.text),
        )
        summarised = () if each.is_fact else map(_of_summarising, each.cites)
        if not rejected.isdisjoint({words, *evidence, *summarised}):
            outcomes.append(Dropped.REJECTED)
        else:
            is_repeat = (each.is_fact, words) in seen or not stored.isdisjoint(evidence)
            outcomes.append(Dropped.REPEATED if is_repeat else each)
        seen.add((each.is_fact, words))
    return outcomes


def _known(batch: Batch, turns: dict[UUID, Version]) -> tuple[set[str], set[str]]:
    """Return the fingerprints of what is in use from these turns, and of all that their owner rejected."""
    scope, stored = batch.scope, set[str]()
    theirs = Version.objects.filter(Q(scope__user_id=scope.user_id) if scope.user_id else Q(scope=scope))
    rows = Rejection.objects.filter(turn__in=theirs.values("source_id")).values_list(
        "fingerprints", flat=True
    )
    rejected = {fingerprint for row in rows for fingerprint in row}
    made = Source.objects.filter(id__in=Input.objects.filter(turn__in=turns).values("derived_id"))
    for source in made.exclude(state__in=Source.OUT_OF_USE):
        if (cites := _cites(source))[-1] in turns:
            stored |= _of_evidence(source.provenance["quote"], cites, turn=turns[cites[-1]])
    # Distilling must not bring back a noticed fact that somebody removed or corrected.
    noticed = {
        "source__noticed_in__in": turns,
        "source__provenance__isnull": True,
        "source__suspended": False,
    }
    now = dict(latest_versions().filter(**noticed).values_list("source_id", "text"))
    for first in Version.objects.filter(**noticed, number=1).select_related("source"):
        turn_id = first.source.noticed_in_id
        if turn_id and (first.source.state in Source.OUT_OF_USE or now.get(first.source_id) != first.text):
            rejected |= _of_evidence(first.text, [turn_id], turn=turns[turn_id])
    return stored, rejected


def _cites(source: Source) -> list[UUID]:
    return list(map(UUID, source.provenance["cites"]))


def _of_wording(text: str) -> str:
    return sha256(wording(text))


def _of_summarising(turn_id: UUID) -> str:
    return sha256(f"summary {turn_id}")


def _of_evidence(quote: str | None, cites: Sequence[UUID], *, turn: Version) -> set[str]:
    """Return fingerprints of the sentences that a fact quotes, or of the turns that a line cites."""
    if quote is None:
        return {sha256(" ".join(sorted(map(str, cites))))}
    text = mask(turn.text)
    span = find_quote(quote, text)
    return {
        sha256(f"{turn.source_id} {wording(each)}") for each in (sentences_at(span, text) if span else ())
    }
