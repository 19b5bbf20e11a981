"""Choose the next turns of a conversation for the model to read, and the earlier texts to show with them."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from uuid import UUID

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from distil.excerpt import Earlier, Excerpt, Message
from distil.models import Conversation, Reading
from recall import keywords
from recall.masking import mask
from recall.models import NOBODY, Input, Scope, Source, Version
from recall.models.sources import ASSISTANT, FACT, PAIR, SUMMARY, USER, USER_ROLES, latest_versions
from recall.noticing.repeats import wording
from recall.ranking.person import ALWAYS
from recall.retrieval.answers import local_time
from recall.retrieval.staleness import Judge, Recipient, verdicts_of
from recall.sources.derived import in_force
from recall.sources.turns import cited_recalls
from tenants.models import Tenant

MOST_TURNS, MOST_CHARS = 12, 8_000
USER_CHARS, ANSWER_CHARS = 6_000, 2_000
"""The model reads only this much of one turn."""
FACTS_CONSIDERED, FACTS_SHOWN, LINES_SHOWN = 300, 20, 10


@dataclass(frozen=True, kw_only=True)
class Batch:
    """All that is in a batch has one scope, so whoever may see a text made from it may see all of it."""

    scope: Scope
    unread: Sequence[Version]
    shown: Sequence[Version]
    """These are the unread turns that the model may see, after the turn before them."""
    excerpt: Excerpt


def readable_turns() -> QuerySet[Version]:
    """Return the latest versions of the turns in use, each with `is_read`."""
    turns = latest_versions().filter(source__kind=Source.Kind.TURN, indexed=True, length__gt=0)
    turns = turns.exclude(source__state__in=Source.OUT_OF_USE).exclude(expires_at__lte=timezone.now())
    turns = turns.exclude(role__in=("system", "developer", "tool", "function"))
    return turns.annotate(is_read=Exists(Reading.objects.filter(version=OuterRef("id"))))


def next_batch(conversation: Conversation, *, tenant: Tenant, most_turns: int) -> Batch | None:
    """Return the first unread turns that follow one another, or None if all have been read."""
    session = Q(source__session=None if conversation.session_id == NOBODY else conversation.session_id)
    turns = readable_turns().filter(session, scope_id=conversation.scope_id)
    first = turns.filter(is_read=False).order_by("source_id").first()  # type: ignore[misc]
    if first is None:
        return None
    turns = turns.filter(collection=first.collection).order_by("source_id")
    following = turns.filter(source_id__gte=first.source_id)[:most_turns]
    unread = _fitting(list(takewhile(lambda turn: not turn.is_read, following)))  # type: ignore[attr-defined]
    previous = turns.filter(source_id__lt=first.source_id).last()
    scope, policy = first.scope, tenant.policy
    shown = _without_withheld([previous, *unread] if previous else unread, scope, language=policy.language)
    zone = (scope.user and scope.user.time_zone) or policy.time_zone
    messages = [message for turn in shown for message in _messages(turn, zone=zone)]
    facts, lines = _earlier(unread, messages, language=policy.language)
    excerpt = Excerpt(
        messages=messages,
        facts={f"F{number}": each for number, each in enumerate(facts, start=1)},
        lines={f"S{number}": each for number, each in enumerate(lines, start=1)},
        user_id=scope.address.user_id,
        language=policy.language,
    )
    return Batch(scope=scope, unread=unread, shown=shown, excerpt=excerpt)


def _fitting(turns: Sequence[Version]) -> Sequence[Version]:
    chars = 0
    for count, turn in enumerate(turns):
        chars += min(turn.length, ANSWER_CHARS if turn.role == ASSISTANT else USER_CHARS)
        if count and chars > MOST_CHARS:
            return turns[:count]
    return turns


def _without_withheld(turns: Sequence[Version], scope: Scope, *, language: str) -> list[Version]:
    """Leave out the answers that a recall would keep from some reader of the scope, or from all."""
    answers = [turn for turn in turns if turn.role != USER and cited_recalls(turn.turn)]
    if not answers:
        return list(turns)
    reader = Recipient(None if scope.case_id else scope.user_id, scope.case_id)
    verdicts = verdicts_of([turn.id for turn in answers], Judge(reader, 0, language))
    withheld = {turn.id for turn in answers if not turn.chunk_count or verdicts[turn.id].withheld(0)}
    for turn in answers:
        if turn.id in withheld and turn.role == PAIR:
            turn.text = turn.text.partition("\nA: ")[0]
    return [turn for turn in turns if turn.id not in withheld or turn.role == PAIR]


def _messages(turn: Version, *, zone: str) -> Iterator[Message]:
    text, by_user = mask(turn.text), turn.role in USER_ROLES
    message = Message(
        turn_id=turn.source_id,
        role=turn.role,
        speaker=turn.speaker,
        text=text[: USER_CHARS if by_user else ANSWER_CHARS],
        day=local_time(turn.occurred_at, zone).date(),
        by_user=by_user,
        citable=by_user or not cited_recalls(turn.turn),
    )
    if turn.role != PAIR or not text.startswith("Q: "):
        yield message
        return
    question, _, answer = text.removeprefix("Q: ").partition("\nA: ")
    yield replace(message, role=USER, text=question[:USER_CHARS], by_user=True, citable=True)
    if answer:
        yield replace(message, role=ASSISTANT, speaker="", text=answer[:ANSWER_CHARS])


def _earlier(
    unread: Sequence[Version], messages: Sequence[Message], *, language: str
) -> tuple[list[Earlier], list[Earlier]]:
    """Return the facts and the lines that the model may replace.

    It may not replace what a product or a person wrote, or a fact that goes to every recall.
    """
    last = unread[-1]
    stored = in_force(latest_versions()).filter(
        scope_id=last.scope_id, collection=last.collection, occurred_at__lte=last.occurred_at
    )
    stored = stored.order_by("-occurred_at", "-source_id")
    said = keywords.terms(" ".join(each.text for each in messages), language=language).keys()
    facts = stored.filter(role=FACT, source__noticed_in__isnull=False, number=1)
    facts = facts.exclude(source__category__in=ALWAYS).exclude(
        source__noticed_in__in=[turn.source_id for turn in unread]
    )
    latest = list(facts[:FACTS_CONSIDERED])
    nearest = sorted(latest, key=lambda it: -len(said & keywords.terms(it.text, language=language).keys()))
    wordings = {wording(each.text) for each in (*latest[: FACTS_SHOWN // 2], *nearest[: FACTS_SHOWN // 2])}
    wordings |= {wording(each.text) for each in latest[: FACTS_SHOWN - len(wordings)]}
    lines = stored.filter(role=SUMMARY, source__kind=Source.Kind.SUMMARY)[:LINES_SHOWN]
    return _grouped([each for each in latest if wording(each.text) in wordings]), _grouped(list(lines))


def _grouped(newest_first: Collection[Version]) -> list[Earlier]:
    """Describe the texts, oldest first. The repeats of a fact count as one."""
    inputs = defaultdict[UUID, dict[UUID, UUID]](dict)
    rows = Input.objects.filter(derived__in=[each.source_id for each in newest_first])
    for derived_id, turn_id, version_id in rows.values_list("derived_id", "turn_id", "version_id"):
        inputs[derived_id][turn_id] = version_id
    quoted = latest_versions().filter(source__facts__in=[each.source_id for each in newest_first])
    read = dict(quoted.values_list("source_id", "id"))
    groups = defaultdict[str, list[Version]](list)
    for each in newest_first:
        groups[wording(each.text)].append(each)
        if (turn := each.source.noticed_in_id) and not each.source.provenance:
            inputs[each.source_id][turn] = read[turn]
    return [
        Earlier(
            source_ids=[each.source_id for each in repeats],
            text=mask(repeats[0].text),
            occurred_at=repeats[0].occurred_at,
            cites=list(map(UUID, (repeats[0].source.provenance or {}).get("cites", ()))),
            inputs=inputs[repeats[0].source_id],
        )
        for repeats in reversed(groups.values())
    ]
