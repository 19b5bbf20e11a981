"""Read sources, each as its latest accepted version. Call these functions inside `in_tenant`."""

from uuid import UUID

from django.db.models import Exists, F, OuterRef, Q, QuerySet

from recall import keywords
from recall.models import Posting, Source, Version
from recall.models.sources import latest_versions, versions_in_full
from recall.sources.visibility import granted_scopes, listed_scopes
from recalld_core.errors import Invalid, NotFound
from tenants.roles import Actor, Permission

MAX_TERMS = 32


def granted(versions: QuerySet[Version], actor: Actor) -> QuerySet[Version]:
    """Keep the versions that the actor may read by id."""
    if actor.user_id is not None:
        # A turn that is not indexed, such as a system prompt, is the product's and not the user's memory.
        versions = versions.filter(scope__user__external_id=actor.user_id, indexed=True)
    return versions if actor.audiences is None else versions.filter(scope__in=granted_scopes(actor))


def shown(versions: QuerySet[Version], actor: Actor) -> QuerySet[Version]:
    """Keep the granted versions. A user token is not shown what staff or the product have withdrawn."""
    versions = granted(versions, actor)
    return versions if actor.user_id is None else versions.exclude(source__state__in=Source.OUT_OF_USE)


def get_source(*, actor: Actor, source_id: UUID) -> Version:
    actor.require(Permission.READ)
    version = shown(latest_versions(), actor).filter(source_id=source_id).first()
    if version is None:
        raise NotFound("There is no such source.")
    return version


def list_versions(*, actor: Actor, source_id: UUID) -> QuerySet[Version]:
    get_source(actor=actor, source_id=source_id)
    return granted(versions_in_full(), actor).filter(source_id=source_id).order_by("number")


def list_sources(
    *,
    actor: Actor,
    user_id: str | None = None,
    case_id: str | None = None,
    session_id: str | None = None,
    external_id: str | None = None,
    collection: str | None = None,
    kind: str | None = None,
    status: str | None = None,
    state: str | None = None,
    q: str | None = None,
) -> QuerySet[Version]:
    """Return the sources that the actor may list, oldest first. A session's turns come in their order.

    Facts and summary lines are listed only when `kind` asks for them. `q` holds words to search for.
    """
    actor.require(Permission.READ)
    wanted = {
        "source__session__external_id": session_id,
        "source__external_id": external_id,
        "source__collection": collection,
        "source__kind": kind,
        "source__state": state,
        "status": status,
    }
    versions = latest_versions().filter(
        scope__in=listed_scopes(actor, user_id=user_id, case_id=case_id),
        **{column: value for column, value in wanted.items() if value is not None},
    )
    if actor.user_id is not None:
        versions = shown(versions, actor)
    if q:
        versions = versions.filter(_has_words(q, language=actor.tenant.policy.language))
    if kind is None:
        versions = versions.exclude(source__kind__in=Source.DRAWN_FROM_TURNS)
    if session_id:
        return versions.annotate(position=F("source__position")).order_by("position", "source_id")
    return versions.order_by("source_id")


def _has_words(words: str, *, language: str) -> Q:
    """Match a version whose text has all the words in any of their forms, or whose name contains them."""
    terms = keywords.terms(words, language=language)
    if len(terms) > MAX_TERMS:
        raise Invalid.of_field("q", f"Search for at most {MAX_TERMS} words.")
    postings = Posting.objects.filter(scope_id=OuterRef("scope_id"), passage__chunks__version=OuterRef("id"))
    in_text = Q(*(Exists(postings.filter(term=term)) for term in terms))
    return in_text | Q(title__icontains=words) | Q(external_id__icontains=words) | Q(collection=words)
