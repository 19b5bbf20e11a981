"""Decide what a forgetting takes: the statements, the replies to them, their echoes and their facts."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from uuid import UUID

from django.db.models import Min
from pgvector import HalfVector
from pgvector.django import CosineDistance

from audit.forgetting.conversations import Said, Vocabulary, sentences
from audit.forgetting.spelling import Spelling
from audit.models import ForgottenSource
from recall.embedders import EmbedderError, Vectors, get_embedder
from recall.indexing.embedding import embed_query
from recall.models import Hit, Vector
from recall.noticing.classifier import names_medicine
from recall.ranking.person import ALWAYS
from recall.sentences import is_question
from recall.sources.turns import cited_recalls
from tenants.models import Tenant

Reason = ForgottenSource.Reason
Taken = dict[Said, Reason]

NEAR_THE_BEST = 0.05
"""A match by meaning alone must have a cosine this close to the best one."""
REPEATED = 0.8
"""A sentence repeats another if it holds this share of the other's keywords."""
RETOLD = 0.5
"""This smaller share is enough in a sentence that tells the person about themselves."""

BOILERPLATE_FROM = 3
"""A sentence that this many answers hold word for word says nothing about the person."""

_FIRST_PERSON = re.compile(r"\b(?:i|my|me|we|our)\b", re.IGNORECASE)
_SECOND_PERSON = re.compile(r"\byour?\b", re.IGNORECASE)
_MINE = re.compile(r"\b(?:my|our) (?=(\w+))", re.IGNORECASE)
_DEFINITE = re.compile(
    r"(?:\b(?:my|our|the|his|her|their)|\w['\u2019]s) "
    r"(?:(?:first|second|third|last|late|former|previous|ex|old|new)[ -])?(?=(\w+))",
    re.IGNORECASE,
)
_WORD_PAIR = re.compile(r"\b(\w+) (?=(\w+))")
_YOURS = re.compile(
    r"\b(?:your|you(?:['\u2019]re| are| have| had| mentioned| take)(?: an?)?) (?=(\w+))", re.IGNORECASE
)
_NAME = re.compile(r"(?<=[\w,] )[A-Z]\w+|\b\w*\d\w{2,}")
_CONDITION = re.compile(
    r"\b(?:diagnosed with|suffer from|treated for|i have|i.m|i am|i take) (?:an? |on |in |taking )?"
    r"(?=(?:(?:type \w+|severe|mild|chronic) )?(\w+))",
    re.IGNORECASE,
)
_STATED_OTHERWISE = {
    re.compile(topic, re.IGNORECASE): re.compile(statement, re.IGNORECASE)
    for topic, statement in {
        r"(?:my|our) (?:home |street |postal )?address|where (?:i|we) live": (
            r"\b(?:i|we)(?:'ve| have)? (?:\w+ )?(?:live (?:at|in|on)|moved to (?-i:[A-Z\d]))"
        ),
        r"my e-?mail(?: address)?": r"\bme (?:at|on) \S+@\w",
        r"my (?:phone|mobile|cell|telephone)(?: number)?|my number": r"\bme (?:at|on) \+?\(?\d[\d ()-]{6}",
        r"my (?:job|employer)|where i work": r"\bi (?:\w+ )?work (?:as|at|for)\b",
        r"my (?:age|birthday|date of birth)": r"\bi was born (?:on|in \d)|\bi(?:'m| am) \d\d(?: years|\W*$)",
        r"my (?:salary|income|pay)": r"\bi (?:\w+ )?(?:earn|make|get paid) (?:about |around )?\W?\d",
    }.items()
}
"""People state these details without naming them. "I live at 12 Elm Street" gives "my address"."""


@dataclass(frozen=True)
class Topic:
    text: str
    vector: Vectors | None = None
    """This is None while the embedder is out of order, and then keywords alone decide."""
    related: float = 0
    """A turn with a lower cosine uses the topic's words in another sense."""
    confident: float = 1

    @classmethod
    def embedded(cls, text: str, *, tenant: Tenant) -> "Topic":
        """Embed the topic. Call this outside any transaction."""
        try:
            embedder = get_embedder(tenant.embedder)
            vector = embed_query(text, tenant_id=tenant.id, embedder=embedder)
        except EmbedderError:
            return cls(text)
        return cls(text, vector, embedder.floor - (embedder.knee - embedder.floor) / 4, embedder.knee)


def about(topic: Topic, history: Sequence[Said], *, tenant: Tenant) -> Taken:
    """Return the turns and facts that speak of the topic."""
    vocabulary, cosines = Vocabulary(tenant.policy.language), _cosines(topic, history, tenant=tenant)
    whole = Spelling(topic.text, vocabulary=vocabulary, history=history)

    def naming(text: str) -> list[Said]:
        spelling = whole if text == topic.text else Spelling(text, vocabulary=vocabulary, history=history)
        holding = [
            said
            for said in _holding(vocabulary.terms(text), history)
            if spelling.agrees_with(said) and not _is_only_a_verb(text, said)
        ]
        return [said for said in history if spelling.is_without_keywords_in(said)] or [
            said
            for said in holding
            if _names(f"about {text}", vocabulary)
            or cosines.get(said.id, 1) >= least_cosine(said, spelling)
            or _is_called_theirs(text, said)
        ]

    def least_cosine(said: Said, spelling: Spelling) -> float:
        """Another form of a word is too little to drop a warning: "my eating" is not "I can't eat nuts"."""
        return topic.confident if said.warns and not spelling.is_verbatim_in(said) else topic.related

    found = naming(topic.text) or [
        said for part in re.split(r" (?:and|or) (?!I\b)", topic.text) for said in naming(part)
    ]
    statements = [said for said in found if said.by_person] + _stating_otherwise(topic.text, history)
    if not statements:
        possible = [said for said in history if said.by_person and whole.agrees_with(said)]
        statements = _by_meaning(topic, possible, cosines) or [
            said
            for said in _holding(vocabulary.terms(topic.text), possible)
            if whole.is_verbatim_in(said) and not _is_only_a_verb(topic.text, said)
        ]
    first = min((said.order for said in statements), default=len(history))
    named = whole.names or _names(f"about {topic.text}", vocabulary)
    uses = Counter(sentence for said in found for sentence in set(sentences(said.answer)))
    echoes = [
        said for said in found if named or (said.order > first and _is_addressed(topic.text, said, uses))
    ]
    return dict.fromkeys(echoes, Reason.ECHO) | dict.fromkeys(statements, Reason.STATEMENT)


def with_consequences(found: Taken, history: Sequence[Said], *, topic: Topic | None = None) -> Taken:
    """Add the replies to the statements, their later echoes, and the facts noticed in any of these."""
    found = _with_quoted_turns(found, history)
    taken = dict(found)
    for statement in [said for said, reason in found.items() if reason is Reason.STATEMENT]:
        claim = _Claim.of(statement, history, others=found, topic=topic)
        for said in history:
            if said.order > statement.order and said not in taken and claim.is_echoed_by(said):
                taken[said] = Reason.ECHO
    taken = _with_quoted_turns(taken, history)
    for said in list(taken):
        for reply in said.replies:
            if (said.answered_directly or reply.terms & said.terms) and found.get(reply) != Reason.STATEMENT:
                taken[reply] = Reason.REPLY
    statements = [said for said, reason in found.items() if reason is Reason.STATEMENT]
    # A fact says more exactly what is to be forgotten than the turn around it does.
    exact = [said for said in statements if said.is_fact] or ([] if topic else statements)
    subject = {term for said in exact for term in said.terms}
    if topic and statements:
        subject |= statements[0].vocabulary.terms(topic.text)
    return with_facts(taken, subject=subject)


def _with_quoted_turns(taken: Taken, history: Iterable[Said]) -> Taken:
    """Add the turn that each distilled fact quotes, since the fact may name what its turn only implies."""
    reasons = {
        said.version.source.noticed_in_id: reason
        for said, reason in taken.items()
        if said.version.source.provenance
    }
    return {said: reasons[said.id] for said in history if said.id in reasons} | taken


def with_facts(taken: Taken, *, subject: set[str]) -> Taken:
    """Add the facts of the turns that are taken, but for those that must outlast their turn.

    A person who wants their diabetes forgotten is still allergic to the peanuts that they named beside it.
    """

    def stays(fact: Said, turn: Said) -> bool:
        is_apart = fact not in taken and fact.terms.isdisjoint(subject) and not turn.terms.isdisjoint(subject)
        # A medicine gives away the illness that it treats.
        is_needed = fact.version.source.category in ALWAYS and not names_medicine(fact.version.text)
        is_noticed = not fact.version.source.provenance
        return is_apart and is_noticed and (is_needed or taken[turn] is Reason.REQUEST)

    going = taken | {fact: Reason.FACT for turn in taken for fact in turn.facts if not stays(fact, turn)}
    gone = {fact for turn in taken for fact in turn.facts if _left_before(fact, turn)}
    return {said: reason for said, reason in going.items() if said not in gone}


def mentions(said: Said, topic: str) -> bool:
    if wanted := said.vocabulary.terms(topic):
        return not said.terms.isdisjoint(wanted)
    return topic.lower().split()[-1] in re.findall(r"\w+", said.version.text.lower())


@dataclass
class _Claim:
    """This holds the keywords by which a later turn can be seen to repeat a statement."""

    vocabulary: Vocabulary
    source_ids: set[UUID]
    """These are the statement and its facts."""
    sentences: list[set[str]] = field(default_factory=list)
    new: set[str] = field(default_factory=set)
    """No turn held these keywords before the statement."""
    unique: set[str] = field(default_factory=set)
    """These are new, and the person used them nowhere else, so an answer has them from the statement."""
    names: set[str] = field(default_factory=set)
    """One of these is enough to give the statement away: a name, a long number or a private condition."""
    subjects: set[str] = field(default_factory=set)
    """These can be spoken of without repeating anything, like the dog in "my dog has cancer"."""

    @classmethod
    def of(
        cls, statement: Said, history: Sequence[Said], *, others: Collection[Said], topic: Topic | None
    ) -> "_Claim":
        vocabulary = statement.vocabulary
        claim = cls(vocabulary, {statement.id, *(fact.id for fact in statement.facts)})
        private = "\n".join(it.version.text for it in (statement, *statement.facts) if _is_private(it))
        parts = list(sentences(statement.own_words or statement.version.text))
        wanted = vocabulary.terms(topic.text) if topic else set()
        parts = [part for part in parts if wanted & vocabulary.terms(part)] or parts
        for fact in statement.facts:  # A sentence can state another fact beside the one to forget.
            if fact not in others and any(each in others for each in statement.facts):
                parts = [part.replace(fact.version.text, "") for part in parts]
        for part in [part for part in parts if not is_question(part)] or parts:
            terms = vocabulary.terms(part)
            if len(terms) > 1 or (terms and _FIRST_PERSON.search(part)):
                claim.sentences.append(terms)
            if terms and not is_question(part):
                claim.new |= terms
                claim.names |= _names(part, vocabulary)
                claim.names |= _following(_CONDITION, private, vocabulary) & terms
                claim.subjects |= _following(_DEFINITE, part, vocabulary) | _modifiers(part, vocabulary)
        apart = [said for said in history if said not in others and said.id not in claim.source_ids]
        claim.new.difference_update(*(said.terms for said in apart if said.order < statement.order))
        independent = [said for said in apart if said.by_person and not claim._is_repeated_in(said.own_words)]
        claim.unique = claim.new.difference(*(said.own_terms for said in independent))
        return claim

    def is_echoed_by(self, said: Said) -> bool:
        if said.id in self.source_ids or not any(said.terms & each for each in [*self.sentences, self.new]):
            return False
        if self._is_repeated_in(said.own_words) or any(map(self._is_retold_in, sentences(said.answer))):
            return True
        cited = cited_recalls(said.version.turn) if said.terms & self.unique else None
        return bool(
            cited and Hit.objects.filter(receipt_id__in=cited, source_id__in=self.source_ids).exists()
        )

    def _is_repeated_in(self, own_words: str) -> bool:
        for sentence in sentences(own_words):
            terms = self.vocabulary.terms(sentence)
            if (
                self._share_in(terms) >= REPEATED
                or (len(terms) > 1 and terms & self.new and any(terms <= each for each in self.sentences))
                or _following(_MINE, sentence, self.vocabulary) & (self.new - self.subjects)
            ):
                return True
        return False

    def _is_retold_in(self, sentence: str) -> bool:
        terms = self.vocabulary.terms(sentence)
        share, unique = self._share_in(terms), terms & self.unique
        return bool(
            share >= REPEATED
            or unique & self.names
            or (share >= RETOLD and unique - self.subjects and _SECOND_PERSON.search(sentence))
            or _following(_YOURS, sentence, self.vocabulary) & (unique - self.subjects)
        )

    def _share_in(self, terms: set[str]) -> float:
        return max((len(terms & each) / len(each) for each in self.sentences), default=0)


def _left_before(fact: Said, turn: Said) -> bool:
    """Return whether a fact went out of use before its turn did, as when the turn was corrected."""
    left, turn_left = fact.version.valid_until, turn.version.valid_until
    return left is not None and (turn_left is None or left < turn_left)


def _holding(wanted: set[str], history: Iterable[Said]) -> list[Said]:
    return [said for said in history if wanted and wanted <= said.terms]


def _stating_otherwise(topic: str, history: Iterable[Said]) -> list[Said]:
    statements = [statement for words, statement in _STATED_OTHERWISE.items() if words.fullmatch(topic)]
    return [said for said in history if any(statement.search(said.own_words) for statement in statements)]


def _is_only_a_verb(topic: str, said: Said) -> bool:
    """Return whether a turn has the topic's noun only as a verb, as in "address me as Dr Lee"."""
    if not (noun := re.fullmatch(r"(?:my|our) (\w+)", topic, re.IGNORECASE)):
        return False
    objects = re.findall(
        rf"\b{noun[1]}\w*( (?:me|us|you|him|them|it|the)\b)?", said.version.text, re.IGNORECASE
    )
    return bool(objects) and all(objects) and not _is_called_theirs(topic, said)


def _is_private(said: Said) -> bool:
    return said.is_fact and (said.version.source.category == "private" or names_medicine(said.version.text))


def _names(text: str, vocabulary: Vocabulary) -> set[str]:
    """Return the keywords of a sentence's proper names and long numbers."""
    return vocabulary.terms(" ".join(_NAME.findall(text)))


def _following(pattern: re.Pattern[str], text: str, vocabulary: Vocabulary) -> set[str]:
    return vocabulary.terms(" ".join(pattern.findall(text)))


def _modifiers(text: str, vocabulary: Vocabulary) -> set[str]:
    """Return the keywords that stand directly before another, like "team" in "a team lunch"."""
    pairs = _WORD_PAIR.findall(text)
    return vocabulary.terms(" ".join(first for first, second in pairs if vocabulary.terms(second)))


def _is_called_theirs(topic: str, said: Said) -> bool:
    """Return whether a turn says "my salary" or "your salary", where the topic is the salary."""
    theirs = _following(_MINE, said.own_words, said.vocabulary)
    return bool(said.vocabulary.terms(topic) & (theirs | _following(_YOURS, said.answer, said.vocabulary)))


def _is_addressed(topic: str, said: Said, uses: Counter[str]) -> bool:
    """Return whether an answer speaks of the topic in a sentence about the person."""
    wanted = said.vocabulary.terms(topic)
    return any(
        wanted <= said.vocabulary.terms(each) and _SECOND_PERSON.search(each)
        for each in sentences(said.answer)
        if uses[each] < BOILERPLATE_FROM
    )


def _by_meaning(topic: Topic, history: Sequence[Said], cosines: Mapping[UUID, float]) -> list[Said]:
    """Return the person's statements that are nearest to a topic which they put in other words."""
    scored = {}
    for said in history:
        if cosines.get(said.id, 0) >= topic.confident:
            words = [terms for word in topic.text.split() if (terms := said.vocabulary.terms(word))]
            held = [bool(terms & said.own_terms) for terms in words]
            # A shellfish allergy is close in meaning to "my peanut allergy", and is another thing.
            is_another = any(held) and not held[0]
            if held and not is_another and _names(f"about {topic.text}", said.vocabulary) <= said.own_terms:
                scored[said] = cosines[said.id]
    return [said for said, cosine in scored.items() if cosine >= max(scored.values()) - NEAR_THE_BEST]


def _cosines(topic: Topic, history: Sequence[Said], *, tenant: Tenant) -> dict[UUID, float]:
    """Return the topic's cosine with the nearest part of each turn. A pending turn has none."""
    if topic.vector is None:
        return {}
    vectors = Vector.objects.filter(
        scope_id__in={said.version.scope_id for said in history}, embedder=tenant.embedder
    )
    nearest = vectors.values_list("passage__source_id").annotate(
        distance=Min(CosineDistance("embedding", HalfVector(topic.vector)))
    )
    return {source_id: 1 - distance for source_id, distance in nearest}
