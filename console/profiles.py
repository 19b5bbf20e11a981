"""Find where each fact of a profile came from, and what it replaced. Call it inside `in_tenant`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from console.messages import said_in
from recall.models import Replacement, Version
from recall.models.sources import latest_by_source
from recall.ranking import wording
from recall.sources.facts import UNSAID


@dataclass(frozen=True, kw_only=True)
class FactHistory:
    fact: Version
    turn: Version | None
    """This is the turn in which the fact was stated. A fact that was added directly has none."""
    said: str
    replaced: Sequence[str]
    """These are the fact's own earlier texts, and those of the facts that it set aside."""
    may_replace: Sequence[str]
    """These facts are still in use, though this one announces a change on their subject."""


def histories_of(facts: Sequence[Version], *, profile: Sequence[Version]) -> list[FactHistory]:
    """Return the history of some of the facts of a whole `profile`."""
    ids = [fact.source_id for fact in facts]
    turns = latest_by_source([fact.source.noticed_in_id for fact in facts])
    links = list(Replacement.objects.filter(newer__in=ids).values_list("newer_id", "older_id"))
    versions = Version.objects.filter(source__in=[*ids, *(older for _, older in links)]).exclude(text=UNSAID)
    texts = defaultdict(list)
    for source_id, text in versions.order_by("-number").values_list("source_id", "text"):
        texts[source_id].append(text)
    for newer, older in links:
        texts[newer] += texts[older][:1]
    return [
        FactHistory(
            fact=fact,
            turn=(turn := turns.get(fact.source.noticed_in_id)),
            said=said_in(turn) if turn else "",
            replaced=[text for text in dict.fromkeys(texts[fact.source_id]) if text != fact.text],
            may_replace=_changed_by(fact, profile),
        )
        for fact in facts
    ]


def _changed_by(fact: Version, profile: Sequence[Version]) -> list[str]:
    if not wording.announces_change(fact.text):
        return []
    earlier = (it for it in profile if (it.occurred_at, it.source_id) < (fact.occurred_at, fact.source_id))
    changed = wording.subjects_changed_by(fact.text)
    return [each.text for each in earlier if changed & wording.subjects_of(each.text)]
