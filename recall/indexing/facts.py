"""Notice the facts that users state, and store them in the transaction that publishes their turns."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from uuid import UUID
from weakref import WeakKeyDictionary

from django.db.models import Q
from django.utils import timezone

from recall.digests import version_digest
from recall.embedders import Embedder, EmbedderError, PassageText, TextRejected, Vectors
from recall.indexing import serving
from recall.indexing.embedding import embed_round
from recall.indexing.publish import Stale
from recall.masking import mask
from recall.models import Source, Version
from recall.models.sources import FACT, PAIR, USER, Content, versions_in_full
from recall.noticing.classifier import Classifier, certain_category, examples, needs_vector
from recall.noticing.clauses import clauses_of
from recalld_core import ledger
from recalld_core.db.isolation import in_tenant
from recalld_core.db.sql import insert_all
from recalld_core.digests import new_salt, sha256
from tenants.models import Tenant
from tenants.roles import Actor

SPEAKING_ROLES = (USER, PAIR)

_classifiers: WeakKeyDictionary[Embedder, Classifier] = WeakKeyDictionary()


@dataclass(kw_only=True)
class Noticed:
    """What noticing found in some turns. Nothing of it is stored yet."""

    facts: dict[UUID, list[Version]] = field(default_factory=dict)
    """The first version of each new fact, by the id of its turn's version."""
    vectors: dict[str, Vectors] = field(default_factory=dict)
    """The vectors of the clauses that were embedded, which indexing can use again."""
    mistaken: list[UUID] = field(default_factory=list)
    """The facts that were noticed in a conversation before its second speaker appeared."""
    delayed: dict[UUID, EmbedderError] = field(default_factory=dict)
    """The versions that must be read again because the embedder failed."""


def said_by_user(turn: Version | Content) -> str:
    """Return the user's own words in a turn, with secrets masked."""
    if not turn.indexed or turn.role not in SPEAKING_ROLES:
        return ""
    if turn.role == USER:
        return mask(turn.text)
    return mask(turn.text).removeprefix("Q: ").partition("\nA: ")[0] if turn.text.startswith("Q: ") else ""


def content_from(turn: Content, *, text: str) -> Content:
    """Return the content of a fact that was stated in this turn."""
    return Content(
        address=turn.address,
        collection=turn.collection,
        metadata=turn.metadata,
        occurred_at=turn.occurred_at,
        expires_at=turn.expires_at,
        text=text,
        sha256=sha256(text),
        role=FACT,
    )


def first_texts(turn_ids: Collection[UUID]) -> dict[UUID, dict[UUID, str]]:
    """Return, for each turn, the text with which each of its facts was noticed."""
    noticed = Version.objects.filter(source__noticed_in__in=turn_ids, source__provenance__isnull=True)
    versions = noticed.order_by("source_id", "number")
    found = defaultdict[UUID, dict[UUID, str]](dict)
    for turn_id, fact_id, text in versions.distinct("source_id").values_list(
        "source__noticed_in", "source_id", "text"
    ):
        found[turn_id][fact_id] = text
    return found


def categorise(
    clauses: Iterable[str], *, tenant_id: UUID, embedder: Embedder, seconds: float
) -> tuple[dict[str, str], dict[str, Vectors]]:
    """Return the category of each clause that is a fact, and the vectors that were needed to decide.

    Raise `EmbedderError` if the embedder is out of service.
    """
    categories = {clause: certain_category(clause) for clause in clauses}
    unclear = [clause for clause in categories if needs_vector(clause)]
    vectors = embed_texts(unclear, tenant_id=tenant_id, embedder=embedder, seconds=seconds)
    if vectors and (classifier := classifier_for(embedder, tenant_id=tenant_id, seconds=seconds)):
        categories |= {clause: classifier.category(clause, rows[0]) for clause, rows in vectors.items()}
    return {clause: category for clause, category in categories.items() if category}, vectors


def classifier_for(embedder: Embedder, *, tenant_id: UUID, seconds: float) -> Classifier | None:
    """Return the embedder's classifier, which each process fits when it first needs it.

    There is none if the embedder rejects every example.
    """
    if embedder not in _classifiers:
        if not (vectors := embed_texts(examples(), tenant_id=tenant_id, embedder=embedder, seconds=seconds)):
            return None
        _classifiers[embedder] = Classifier.fit({text: rows[0] for text, rows in vectors.items()})
    return _classifiers[embedder]


def embed_texts(
    texts: Iterable[str], *, tenant_id: UUID, embedder: Embedder, seconds: float
) -> dict[str, Vectors]:
    """Return the vectors of each text that the embedder accepts, and raise any other error."""
    waiting, vectors = [PassageText(text) for text in texts], {}
    while waiting:
        outcomes = embed_round(waiting, tenant_id=tenant_id, embedder=embedder, seconds=seconds)
        for passage, outcome in outcomes.items():
            if not isinstance(outcome, EmbedderError):
                vectors[passage.text] = outcome
            elif not isinstance(outcome, TextRejected):
                raise outcome
        waiting = [passage for passage in waiting if passage not in outcomes]
    return vectors


def notice(versions: Sequence[Version], *, tenant: Tenant, embedder: Embedder, seconds: float) -> Noticed:
    """Find the facts in these versions. Call it outside any transaction."""
    clauses = {version.id: clauses_of(said_by_user(version)) for version in versions}
    clauses = {
        key: [clause for clause in found if certain_category(clause) or needs_vector(clause)]
        for key, found in clauses.items()
    }
    noticed = Noticed()
    named = [version for version in versions if version.speaker and version.role in SPEAKING_ROLES]
    if not named and not any(clauses.values()):
        return noticed
    with in_tenant(tenant.id):
        wanted = {key for key, found in clauses.items() if found} | {version.id for version in named}
        turns = list(versions_in_full().filter(id__in=wanted, scope__user__isnull=False).order_by("id"))
        groups, noticed.mistaken = _group_conversations([turn for turn in turns if turn.speaker])
    turns = [turn for turn in turns if clauses[turn.id] and _conversation(turn) not in groups]
    try:
        categories, noticed.vectors = categorise(
            (clause for turn in turns for clause in clauses[turn.id]),
            tenant_id=tenant.id,
            embedder=embedder,
            seconds=seconds,
        )
    except EmbedderError as error:
        noticed.delayed = {turn.id: error for turn in turns}
        return noticed
    for turn in turns:
        if stated := [clause for clause in clauses[turn.id] if clause in categories]:
            noticed.facts[turn.id] = [new_fact(turn, text, categories[text], tenant) for text in stated]
    return noticed


def store(noticed: Noticed, *, locking: Iterable[UUID], tenant: Tenant) -> set[UUID]:
    """Lock the sources, and store the facts as pending versions. Return the ids of the versions stored.

    A fact is left out if its turn has changed meanwhile, or has it already, even as a removed fact.
    """
    if not noticed.facts and not noticed.mistaken:
        return set()
    locked = {source.id: source for source in serving.select_locked([*locking, *noticed.mistaken])}
    turns = Version.objects.filter(id__in=noticed.facts).values_list("id", "source_id", "number", "scope_id")
    if any(fact.scope_id != scope_id for key, _, _, scope_id in turns for fact in noticed.facts[key]):
        raise Stale
    unchanged = {
        version_id: source_id
        for version_id, source_id, number, _ in turns
        if (turn := locked.get(source_id)) and turn.latest == number and turn.state not in Source.OUT_OF_USE
    }
    known = first_texts(unchanged.values())
    new = [
        fact
        for version_id, source_id in unchanged.items()
        for fact in noticed.facts[version_id]
        if fact.text not in known[source_id].values()
    ]
    mistaken = [locked[key] for key in noticed.mistaken if key in locked]
    serving.take_out(mistaken, state=Source.State.WITHDRAWN, actor=Actor.system(tenant))
    if new:
        accept(new)
    return {fact.id for fact in new}


def accept(new: Sequence[Version]) -> None:
    """Insert the first versions of new sources that recalld itself made, and record them in the ledger."""
    insert_all([fact.source for fact in new])
    insert_all(new)
    with ledger.new_page() as page:
        for fact in new:
            page.append(
                ledger.Action.VERSION_ACCEPTED,
                actor=fact.actor,
                source=fact.source_id,
                version=fact.id,
                number=fact.number,
                digest=version_digest(fact),
            )


def new_fact(turn: Version, text: str, category: str, tenant: Tenant) -> Version:
    source = Source(
        tenant_id=tenant.id,
        kind=Source.Kind.FACT,
        category=category,
        noticed_in_id=turn.source_id,
        collection=turn.collection,
        home=turn.source.home,
        latest=1,
    )
    return Version(
        tenant_id=tenant.id,
        source=source,
        number=1,
        scope=turn.scope,
        length=len(text),
        actor=Actor.system(tenant).label,
        accepted_at=timezone.now(),
        salt=new_salt(),
        **content_from(turn.content, text=text).columns(),
    )


def _conversation(turn: Version) -> tuple[UUID, UUID | None]:
    return turn.scope_id, turn.source.session_id


def _group_conversations(named: Sequence[Version]) -> tuple[set[tuple[UUID, UUID | None]], list[UUID]]:
    """Return the conversations in which several people speak under one user's id, and their facts in use."""
    if not named:
        return set(), []
    speakers = defaultdict[tuple[UUID, UUID | None], set[str]](set)
    spoken = Version.objects.filter(_within(map(_conversation, named), "source"), role__in=SPEAKING_ROLES)
    for scope_id, session_id, speaker in (
        spoken.exclude(speaker="").values_list("scope_id", "source__session_id", "speaker").distinct()
    ):
        speakers[scope_id, session_id].add(speaker.casefold())
    groups = {conversation for conversation, names in speakers.items() if len(names) > 1}
    if not groups:
        return groups, []
    facts = Version.objects.filter(
        Version.CURRENT, _within(groups, "source__noticed_in"), role=FACT, source__noticed_in__isnull=False
    )
    return groups, list(facts.filter(source__provenance__isnull=True).values_list("source_id", flat=True))


def _within(conversations: Iterable[tuple[UUID, UUID | None]], turn: str) -> Q:
    each = (Q(scope_id=scope, **{f"{turn}__session_id": session}) for scope, session in set(conversations))
    return Q(*each, _connector=Q.OR)
