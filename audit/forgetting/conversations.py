"""Read one person's conversations, in the form in which forgetting compares their turns."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from uuid import UUID

from django.db.models import Q

from audit.forgetting.irregular import regularised
from recall import keywords
from recall.models import Scope, Source, Version
from recall.models.sources import ASKING_ROLES, ASSISTANT, PAIR, latest_versions
from recall.sentences import sentence_spans
from recall.sources import turns
from recall.sources.visibility import granted_scopes
from tenants.roles import Actor

_FILLER = """
    about actually again all also any anything been between detail don fact get got hello here hi information
    into just know let like may me might more much need no not now ok okay old one out please previous really
    recent recently said say should situation so some still stuff sure tell thank then there thing think told
    too up us very want way well whole yes
"""
_SIGN_IN_A_FIGURE = re.compile(r"(?<=\d)(?:,(?=\d{3}\b)|\((\w)\))")


@dataclass(frozen=True)
class Person:
    """A person is a user, or else the anonymous visitor of one case."""

    user_id: UUID | None
    case_id: UUID | None = None

    @classmethod
    def of(cls, scope: Scope) -> "Person":
        return cls(scope.user_id, None if scope.user_id else scope.case_id)


@dataclass(frozen=True)
class Vocabulary:
    language: str

    def terms(self, text: str) -> set[str]:
        """Return the keywords of a text, without those that say nothing of its subject."""
        if self.language in ("english", "porter"):
            text = regularised(text)
        found = keywords.terms(with_plain_figures(text), language=self.language).keys() - self._filler
        # The English stemmer leaves "allergy" and "allergic" one letter apart.
        return {term.removesuffix("i") if len(term) > 5 else term for term in found}

    @cached_property
    def _filler(self) -> set[str]:
        return set(keywords.terms(_FILLER, language=self.language))


@dataclass(eq=False)
class Said:
    """This is the latest version of one turn or fact."""

    version: Version
    vocabulary: Vocabulary
    order: int
    replies: list["Said"] = field(default_factory=list)
    """These turns answered it, or answered the run of the person's turns that it belongs to."""
    answered_directly: bool = False
    facts: list["Said"] = field(default_factory=list)
    """These facts were noticed in it."""

    @property
    def id(self) -> UUID:
        return self.version.source_id

    @property
    def is_fact(self) -> bool:
        return self.version.source.kind == Source.Kind.FACT

    @property
    def by_person(self) -> bool:
        return self.is_fact or self.version.role in ASKING_ROLES

    @property
    def warns(self) -> bool:
        """Return whether it is a safety fact, or a turn that stated one."""
        return any(each.version.source.category == "safety" for each in (self, *self.facts))

    @cached_property
    def own_words(self) -> str:
        """Return what the person wrote, which in a pair is the prompt."""
        if self.version.role == PAIR:
            return turns.as_query(self.version.turn) or self.version.text
        return self.version.text if self.by_person else ""

    @cached_property
    def answer(self) -> str:
        if self.version.role == PAIR:
            return self.version.text.partition("\nA: ")[2]
        return "" if self.by_person else self.version.text

    @cached_property
    def terms(self) -> set[str]:
        return self.vocabulary.terms(self.version.text)

    @cached_property
    def own_terms(self) -> set[str]:
        return self.vocabulary.terms(self.own_words)


def with_plain_figures(text: str) -> str:
    """Write "1,200" as "1200", and "401(k)" as "401k"."""
    return _SIGN_IN_A_FIGURE.sub(r"\1", text)


def sentences(text: str) -> Iterator[str]:
    return (text[start:end] for start, end in sentence_spans(text))


def read_conversations(person: Person, *, actor: Actor) -> list[Said]:
    """Return the person's turns and facts that the actor may see, oldest first, whatever their state.

    An answer that names a case and no user counts as theirs if they were the last to speak before it.
    """
    own = Q(user_id=person.user_id) if person.user_id else Q(user=None, case_id=person.case_id)
    cases = Scope.objects.filter(own, case__isnull=False).values("case_id")
    scope_ids = list(granted_scopes(actor).filter(own | Q(case_id__in=cases)).values_list("id", flat=True))
    kinds = (Source.Kind.TURN, Source.Kind.FACT)
    versions = latest_versions().filter(scope_id__in=scope_ids, source__kind__in=kinds)
    vocabulary = Vocabulary(actor.tenant.policy.language)
    everything = [
        Said(version, vocabulary, order)
        for order, version in enumerate(versions.order_by("occurred_at", "source_id"))
    ]
    theirs = {said for said in everything if Person.of(said.version.scope) == person}

    by_id = {said.id: said for said in everything}
    threads = defaultdict[tuple[UUID | None, UUID | None], list[Said]](list)
    for said in everything:
        if (turn_id := said.version.source.noticed_in_id) and turn_id in by_id:
            by_id[turn_id].facts.append(said)
        elif not said.is_fact:
            threads[said.version.source.session_id, said.version.scope.case_id].append(said)
    for thread in threads.values():
        asking: list[Said] = []
        for said in sorted(thread, key=lambda each: (each.version.source.position or 0, each.id)):
            if said.by_person:
                earlier = asking if asking and not asking[-1].replies else []
                asking = [*earlier, said] if said in theirs and said.version.role != PAIR else []
            elif asking and (said in theirs or _is_unowned_answer(said.version)):
                theirs.add(said)
                asking[-1].answered_directly = True
                for question in asking:
                    question.replies.append(said)
    return [said for said in everything if said in theirs]


def _is_unowned_answer(version: Version) -> bool:
    return version.scope.user_id is None and (version.role == ASSISTANT or bool(version.source.session_id))
