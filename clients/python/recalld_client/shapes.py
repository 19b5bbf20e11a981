"""The API's answers and options as types. Written by `make openapi`: do not edit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, NotRequired, TypedDict
from uuid import UUID


class Case(TypedDict):
    id: str
    case_id: str
    title: str | None
    status: str
    metadata: dict[str, Any]
    created_at: str
    last_turn_at: str | None


class Change(TypedDict):
    sequence: int
    """This is the sequence number of the change's ledger entry. """
    at: str
    actor: str
    change: Literal[
        "added",
        "replaced",
        "restored",
        "moved",
        "withdrawn",
        "blocked",
        "archived",
        "unarchived",
        "erased",
        "cleared",
    ]
    source_id: str | None
    external_id: str | None
    """This and the versions are null once the source is erased. """
    from_version: int | None
    to_version: int | None
    changed_fields: list[str]
    diff: str
    """Changed lines are marked `-` or `+`, among a few unchanged lines. """


class Checkpoint(TypedDict):
    sequence: int
    hash: str
    at: NotRequired[str]


class CheckpointRequest(TypedDict):
    sequence: int
    hash: str
    at: NotRequired[datetime | str]


class Cited(TypedDict):
    recall_id: str
    at: str | None
    """The time is null once the receipt is gone. """
    sources: list[DrawnOn]


class Comparison(TypedDict):
    results: list[ReviewItem]


class CreatedKey(TypedDict):
    id: str
    name: str
    prefix: str
    """The first characters of the secret. """
    role: Literal["owner", "app", "reader", "auditor"]
    audiences: list[str]
    tenant_scope: bool
    erasure: bool
    created_at: str
    created_by: str
    """The actor who made it, as the ledger names them. """
    last_used_at: str | None
    """This is right to within five minutes. """
    revoked_at: str | None
    api_key: str | None
    """The secret. It is shown once, so a repeated request gets null. """


class CreatedTenant(TypedDict):
    id: str
    name: str
    embedder: str
    storage_limit: int
    """The limit in force, in bytes. 0 means no limit. """
    created_at: str
    api_key: str | None
    """The first owner key. It is shown once, so a repeated request gets null. """


class Delivery(TypedDict):
    id: str
    event_id: str
    """This is sent in the header `webhook-id`. """
    type: Literal[
        "source.ready",
        "source.failed",
        "source.withdrawn",
        "fact.changed",
        "erasure.done",
        "run.activated",
        "gap.opened",
        "review.due",
    ]
    timestamp: str
    sequence: int
    payload: dict[str, Any]
    """This is sent as the event's `data`. """
    status: Literal["pending", "delivered", "failed"]
    attempts: int
    error: str | None
    last_attempt_at: str | None
    next_attempt_at: str | None


class Differences(TypedDict):
    missing: list[str]
    changed: list[str]
    withdrawn: list[str]


class Distilling(TypedDict):
    chat_model: str | None
    tokens_used: int
    """In this calendar month, in UTC. """
    monthly_tokens: int
    waiting_sessions: int
    failed_turns: int
    """The model gave no usable reply for these. """
    obstacle: str | None
    """What distilling is waiting on, such as the budget or an outage. """


class DrawnOn(TypedDict):
    source_id: str
    chunk_id: str
    external_id: str | None
    version: int | None
    replaced: bool
    erased: bool


class Entry(TypedDict):
    format: int
    sequence: int
    at: str
    action: str
    actor: str
    details: Any
    previous: str
    hash: str
    sentence: str
    """This says what the actor did. It is not hashed. """


class Erasure(TypedDict):
    id: str | None
    """A preview has no id. """
    subject: Literal["user", "case", "source"]
    status: Literal["preview", "queued", "done", "refused", "failed"]
    error: str | None
    counts: dict[str, int]
    """This counts the erased rows by kind. """
    survives: dict[str, int]
    """This counts other people's data that touched the subject and stays. """
    actor: str
    requested_at: str
    erased_at: str | None
    entry: int | None
    """This ledger entry holds the receipt's digest. """


class Event(TypedDict):
    type: Literal["document", "turn", "fact", "summary", "recall", "signal"]
    at: str
    source: Source | None
    recall: Receipt | None
    signal: Signal | None


class Expiring(TypedDict):
    passage_id: str
    source_id: str
    text: str
    score: float
    """The passage will have this usage score by then. """


class ExplainedAnswer(TypedDict):
    recall_id: str
    embedder: str
    context: str | None
    """The profile, quotes and documents, as text for a prompt. """
    degraded: bool
    empty_reason: Literal["no_memory", "below_floor", "below_threshold", "over_budget"] | None
    results: list[ExplainedResult]
    quotes: list[Quote]
    profile: list[ProfileItem]
    summary: list[SummaryItem]
    near_misses: NotRequired[list[NearMiss]]
    """With `explain`. """


class ExplainedResult(TypedDict):
    chunk_id: str
    source_id: str
    external_id: str | None
    collection: str
    kind: Literal["document", "turn", "fact", "summary"]
    version: int
    title: str | None
    origin: str | None
    text: str
    start: int
    """In characters of the version's text. """
    end: int
    page: int | None
    heading: str | None
    turn: dict[str, Any] | None
    """The turn as it was sent. """
    basis: Literal["current", "stale", "unknown", "withheld"] | None
    occurred_at: str
    user_id: str | None
    case_id: str | None
    metadata: dict[str, Any]
    similarity: float | None
    """The cosine with the query. """
    score: float
    """What orders the results. """
    parts: NotRequired[Parts]
    """With `explain`. """


class Exposure(TypedDict):
    recall_id: str
    at: str
    actor: str
    user_id: str | None
    case_id: str | None
    session_id: str | None
    query: str
    version: int
    via: Literal["answer", "derived", "direct"]
    chunk_ids: list[str]
    answer_ids: list[str]
    """These turns, or these derived texts, passed the text on. """


class Fact(TypedDict):
    id: str
    text: str
    category: Literal["instruction", "safety", "preference", "personal", "private"]
    source_id: str | None
    """The turn in which it was noticed, if any. """
    external_id: str | None
    """Your id of that turn. """
    provenance: Provenance | None
    """Null unless a language model wrote the fact. """
    user_id: str | None
    case_id: str | None
    audience: str | None
    collection: str
    metadata: dict[str, Any]
    version: int
    status: Literal["pending", "ready", "failed"]
    state: Literal["active", "archived", "withdrawn", "blocked"]
    occurred_at: str
    """When it was said. """
    created_at: str
    updated_at: str


class Feed(TypedDict):
    id: str
    url: str
    collection: str
    audience: str | None
    interval_minutes: int
    paused: bool
    kind: str | None
    """This is `page` or `sitemap`, or null until the address has been read. """
    status: Literal["fetching", "ready", "failed", "paused"]
    error: str | None
    """What went wrong in the last pass. The last good versions go on serving. """
    counts: FeedCounts
    created_at: str
    fetched_at: str | None
    """When the last pass ended. """
    next_fetch_at: str | None


class FeedCounts(TypedDict):
    pages: int
    """The feed lists this many pages. """
    stored: int
    """This many pages have a source. """
    failed: int
    """This many addresses have an error. """


class FeedPage(TypedDict):
    url: str
    is_sitemap: bool
    source_id: str | None
    error: str | None
    checked_at: str | None


class Forgetting(TypedDict):
    id: str
    user_id: str | None
    case_id: str | None
    """This is set if there is no user. """
    origin: Literal["api", "spoken", "erasure"]
    actor: str
    at: str
    undone_at: str | None
    undone_by: str | None
    sources: list[ForgottenSource]


class Forgotten(TypedDict):
    id: str | None
    """This is null if nothing was withdrawn. """
    sources: list[ForgottenSource]


class ForgottenSource(TypedDict):
    source_id: str
    external_id: str | None
    role: str
    text: str
    reason: Literal["statement", "reply", "echo", "fact", "request"]


class Gap(TypedDict):
    id: str
    count: int
    """This many recalls found nothing or went badly. """
    unanswered: int
    """This many of the recalls found nothing. """
    users: int
    queries: list[str]
    """These are the earliest few queries. """
    first_at: str
    last_at: str
    closed_at: str | None
    archived_match: Passage | None
    """Restoring its source may close the gap. """
    archived_similarity: float | None


class GivenResult(TypedDict):
    chunk_id: str
    source_id: str
    external_id: str | None
    collection: str | None
    kind: Literal["document", "turn", "fact", "summary"] | None
    version: int | None
    title: str | None
    origin: str | None
    text: str | None
    start: int | None
    """In characters of the version's text. """
    end: int | None
    page: int | None
    heading: str | None
    turn: dict[str, Any] | None
    """The turn as it was sent. """
    basis: Literal["current", "stale", "unknown", "withheld"] | None
    occurred_at: str | None
    user_id: str | None
    case_id: str | None
    metadata: dict[str, Any] | None
    similarity: float | None
    score: float
    parts: dict[str, Any]
    replaced: bool
    """The text is no longer in the source's current version. """
    erased: bool


class HeldVersion(TypedDict):
    version: int
    status: Literal["pending", "ready", "failed"]
    error: str | None
    warnings: list[str]
    """What was left out of the file, or may be misread. A queued file has none until it is parsed. """
    chunks: int
    sha256: str
    external_id: str | None
    collection: str
    title: str | None
    origin: str | None
    text: str
    turn: dict[str, Any] | None
    metadata: dict[str, Any]
    occurred_at: str
    expires_at: str | None
    user_id: str | None
    case_id: str | None
    audience: str | None
    actor: str
    accepted_at: str
    valid_from: str | None
    """Null if it has never been served. """
    valid_until: str | None
    """Exclusive. """
    current: bool
    source_id: str
    kind: Literal["document", "turn", "fact", "summary"]
    state: Literal["active", "archived", "expired", "deprecated", "unserved"]
    """This was the state at that time. """


class Hold(TypedDict):
    id: str
    user_id: str | None
    case_id: str | None
    source_id: str | None
    reason: str | None
    actor: str
    created_at: str


class InvitedMember(TypedDict):
    id: str
    """An invitation has an id of its own, which ends when it is used. """
    name: str
    """A member's username, or whom an invitation is for. """
    role: Literal["owner", "operator", "auditor"]
    status: Literal["active", "inactive", "invited"]
    expires_at: str | None
    """Only an invitation expires. """
    link: str | None
    """Pass this on. It is shown once, so a repeated request gets null. """


class Job(TypedDict):
    id: str
    kind: str
    status: Literal["queued", "running", "done", "failed"]
    progress: float
    """From 0 to 1. """
    counts: dict[str, int]
    error: str | None
    """Why it failed, or what it is waiting on. """
    actor: str
    created_at: str
    finished_at: str | None


class Key(TypedDict):
    id: str
    name: str
    prefix: str
    """The first characters of the secret. """
    role: Literal["owner", "app", "reader", "auditor"]
    audiences: list[str]
    tenant_scope: bool
    erasure: bool
    created_at: str
    created_by: str
    """The actor who made it, as the ledger names them. """
    last_used_at: str | None
    """This is right to within five minutes. """
    revoked_at: str | None


class Member(TypedDict):
    id: str
    """An invitation has an id of its own, which ends when it is used. """
    name: str
    """A member's username, or whom an invitation is for. """
    role: Literal["owner", "operator", "auditor"]
    status: Literal["active", "inactive", "invited"]
    expires_at: str | None
    """Only an invitation expires. """


class Merged(TypedDict):
    user_id: str
    """The user who now has everything. """
    moved: UserCounts


class Move(TypedDict):
    passage: Passage
    change: float
    """This is the change in the usage score, with each user counted once a week. """


class NearMiss(TypedDict):
    reason: Literal[
        "below_floor", "below_threshold", "outranked", "over_budget", "outdated", "echo", "displaced"
    ]
    chunk_id: str
    source_id: str
    external_id: str | None
    kind: Literal["document", "turn", "fact", "summary"]
    title: str | None
    similarity: float | None
    score: float
    parts: Parts


class NewCaseRequest(TypedDict):
    title: NotRequired[str | None]
    status: NotRequired[str | int]
    """Your own word for it. At first it is `open`. """
    metadata: NotRequired[Mapping[str, Any]]
    case_id: str | int


class NewSourceRequest(TypedDict):
    text: str
    external_id: NotRequired[str | int | None]
    """Yours. Unique in its collection, case and user. """
    collection: NotRequired[str | int]
    title: NotRequired[str | None]
    origin: NotRequired[str | None]
    """Where the original is. """
    occurred_at: NotRequired[datetime | str]
    """Drives recency. New text resets it. Only a PATCH back-dates it. """
    expires_at: NotRequired[datetime | str | None]
    """From then on it is not recalled. """
    user_id: NotRequired[str | int | None]
    case_id: NotRequired[str | int | None]
    audience: NotRequired[str | int | None]
    """Only a recall that lists it sees it. """
    shared: NotRequired[bool]
    """Confirms that every user may see it. """
    widen: NotRequired[bool]
    """Confirms that people may see it whom its audience, or that of what it drew on, would keep out. """
    metadata: NotRequired[Mapping[str, Any]]
    pinned: NotRequired[bool]
    """Never archived for want of use. """
    expected_version: NotRequired[int | None]
    """409 unless this is the latest; 0 for none. """
    wait: NotRequired[bool]
    """False queues the indexing. """


class Parts(TypedDict):
    meaning: float
    """`similarity`, or more through the session or learning. """
    keywords: float
    """BM25, from 0 to 1. """
    match: float
    """meaning + (1 - meaning) * keywords """
    neighbours: float
    """Gained from a better match close by in the session. """
    substance: float
    """Under 1 for a turn that is very short or only asks. """
    role: NotRequired[float]
    """This is under 1 for what the assistant said. """
    speaker: float
    """Over 0 when the query names the turn's speaker. """
    date: float
    """Over 0 when the query names the turn's date. """
    recency: float
    usage: float
    gave_way: float
    """Lost by a turn that is not the best one. """


class Passage(TypedDict):
    passage_id: str
    source_id: str
    text: str


class Policy(TypedDict):
    chunk_tokens: int
    """For text cut from now on. """
    chunk_overlap: int
    """At most half of `chunk_tokens`. """
    language: Literal[
        "arabic",
        "armenian",
        "basque",
        "catalan",
        "czech",
        "danish",
        "dutch",
        "dutch_porter",
        "english",
        "esperanto",
        "estonian",
        "finnish",
        "french",
        "german",
        "greek",
        "hindi",
        "hungarian",
        "indonesian",
        "irish",
        "italian",
        "lithuanian",
        "nepali",
        "none",
        "norwegian",
        "persian",
        "polish",
        "porter",
        "portuguese",
        "romanian",
        "russian",
        "serbian",
        "sesotho",
        "spanish",
        "swedish",
        "tamil",
        "turkish",
        "yiddish",
    ]
    """The stemmer for keywords. """
    time_zone: str
    """Contexts use this time zone unless the user or the recall names one. """
    person_tokens: int
    """A context spends this many tokens on facts and turns. """
    top_k: int
    threshold: float | None
    """For recalls that give none. """
    floor: float | None
    """Null leaves it to the embedder. """
    recency_days: int
    recency_penalty: float
    """The share of its score that an older chunk loses. """
    ranking_steps_off: list[
        Literal[
            "keywords",
            "follow_ups",
            "neighbours",
            "substance",
            "speakers",
            "dates",
            "give_way",
            "reserved_place",
            "user_first",
            "echoes",
            "quotes",
            "profile",
            "changes",
            "overview",
            "distilled",
        ]
    ]
    """Steps of ranking to leave out. """
    often_recalled: int
    """Recalls within `recency_days` that spare a chunk that loss. """
    rephrase_seconds: float
    """Asking again this soon is a rephrase. """
    usage_gain: float
    """Added to the usage score by a good recall. """
    usage_loss: float
    """Taken from it by a bad one. """
    usage_half_life_days: int
    usage_boost: float
    """The most that usage adds to a score, as a share. """
    usage_sink: float
    """The most that it takes away. """
    expiry_enabled: bool
    """Whether text that nobody uses is archived. """
    expiry_days: int
    """What is not recalled for this long is archived. """
    expiry_score: float
    """A usage score of this much or more spares it. """
    chat_model: str | int | None
    """The language model that distils facts and summaries. Null uses none. """
    chat_monthly_tokens: int
    """Distilling pauses at this many tokens in a calendar month. """
    chat_quiet_minutes: float
    """A session is distilled once it has been quiet for this long. """
    review_sample: int
    """Chunks in a coherence review. """
    receipt_retention_days: int | None
    """Null keeps receipts for ever. """
    allowed_origins: list[str]
    """Pages of these origins, such as https://shop.example, may call with a user token. """


class Problem(TypedDict):
    type: str
    title: str
    status: int
    code: str
    """Stable: branch on this. """
    detail: str
    errors: dict[str, list[str]]
    """By field. """


class ProfileItem(TypedDict):
    fact_id: str
    source_id: str
    external_id: str | None
    text: str
    category: Literal["instruction", "safety", "preference", "personal", "private"]
    occurred_at: str
    changed: bool
    """A later turn may have changed this fact. """


class Provenance(TypedDict):
    model: str
    prompt_version: int
    quote: str | None
    """The user's own words that prove a fact. """
    cites: list[str]
    """The turns that are its evidence. """


class Quote(TypedDict):
    source_id: str
    external_id: str | None
    chunk_id: str
    text: str
    role: str | None
    occurred_at: str
    changed: bool
    """A later turn may have changed this statement. """


class Receipt(TypedDict):
    recall_id: str
    at: str
    actor: str
    user_id: str | None
    case_id: str | None
    session_id: str | None
    query: str
    id: str
    purpose: Literal["live", "staff", "audit"]
    exchange_id: str | None
    request: dict[str, Any]
    """These options differed from the defaults. """
    learn: bool
    embedder: str
    run_id: str | None
    """This scoring run was in force. """
    policy: dict[str, Any]
    empty_reason: str | None
    degraded: bool
    sealed_in: int | None
    """This ledger entry holds the receipt's digest. """
    context: str | None
    """Text that has been erased since is left out. """
    results: list[GivenResult]
    quotes: list[GivenResult]
    """The context quoted a part of these turns too. """
    profile: list[GivenResult]
    """The context held these facts. """
    summary: list[GivenResult]
    """The context held these lines of a summary. """
    signals: list[Signal]


class Replay(TypedDict):
    recalls: int
    before: float | None
    """This share of the recalls agrees under the run in force. """
    after: float | None
    """This share agrees under this run, without what those recalls taught it. """
    won: int
    """This many recalls agree only under this run. """
    lost: int
    """This many recalls agree only under the run in force. """


class Review(TypedDict):
    id: str
    opened_at: str
    opened_by: str
    signed_off_at: str | None
    signed_off_by: str | None
    tally: dict[str, int]
    """This counts the review's items by verdict. """


class ReviewItem(TypedDict):
    id: str
    position: int
    chunk_id: str
    source_id: str
    external_id: str | None
    version: int
    state: Literal["active", "archived", "withdrawn", "blocked"]
    """This is the source's present state. """
    title: str | None
    origin: str | None
    text: str
    usage: int
    """This many recalls returned the chunk and went well. """
    bad: int
    """This many recalls returned the chunk and went badly. """
    unverified_days: int
    reasons: list[Literal["high_usage", "long_unverified", "badly_received"]]
    in_original: bool | None
    """This is null until the original is fetched or given. """
    closest: str | None
    """If the original lacks the chunk, this is its most similar stretch. """
    origin_check: str | None
    """What fetching the origin found: `pending`, `same`, `changed`, `gone` or `failed`. """
    origin_detail: str | None
    """The lines of the origin that differ, or why it was not fetched. """
    verdict: str | None
    note: str | None
    judged_by: str | None
    judged_at: str | None


class Run(TypedDict):
    id: str
    number: int
    cutoff: str
    """The run covers what was recorded up to this time. """
    finished_at: str
    in_force: bool
    rolled_back: bool
    """Later runs leave out the feedback that it learned from. """
    kept: bool
    """This is true if the run can still be activated. """
    counts: dict[str, int]
    replay: Replay
    refusal: str | None
    """This says why the run was not put in force when it finished. """


class RunDetail(TypedDict):
    id: str
    number: int
    cutoff: str
    """The run covers what was recorded up to this time. """
    finished_at: str
    in_force: bool
    rolled_back: bool
    """Later runs leave out the feedback that it learned from. """
    kept: bool
    """This is true if the run can still be activated. """
    counts: dict[str, int]
    replay: Replay
    refusal: str | None
    """This says why the run was not put in force when it finished. """
    rose: list[Move]
    sank: list[Move]


class Said(TypedDict):
    source_id: str
    version: int
    occurred_at: str
    user_id: str | None
    case_id: str | None
    session_id: str | None
    text: str
    linked: bool
    """This is false if the answer was sent with no `recall_ids`. """
    basis: Literal["current", "stale", "unknown", "withheld"]
    recalls: list[Cited]


class SavedCases(TypedDict):
    results: list[Case]


class SavedWebhook(TypedDict):
    id: str
    url: str
    events: list[
        Literal[
            "source.ready",
            "source.failed",
            "source.withdrawn",
            "fact.changed",
            "erasure.done",
            "run.activated",
            "gap.opened",
            "review.due",
        ]
    ]
    paused: bool
    error: str | None
    """Why the delivery that is being retried last failed. """
    created_at: str
    secret: str | None
    """The signing secret. It is shown once, by the request that made it. """


class Signal(TypedDict):
    id: str
    recall_id: str
    signal: Literal["helpful", "unhelpful", "follow_up", "correction", "rephrase", "abandoned"]
    inferred: bool
    """The signal was inferred from the session, not given by a caller. """
    chunk_ids: list[str]
    """The signal applies to these hits. """
    named: bool
    """This is true if the caller chose the hits. """
    comment: str | None
    actor: str
    at: str


class Source(TypedDict):
    version: int
    status: Literal["pending", "ready", "failed"]
    error: str | None
    warnings: list[str]
    """What was left out of the file, or may be misread. A queued file has none until it is parsed. """
    chunks: int
    sha256: str
    external_id: str | None
    collection: str
    title: str | None
    origin: str | None
    text: str
    turn: dict[str, Any] | None
    metadata: dict[str, Any]
    occurred_at: str
    expires_at: str | None
    user_id: str | None
    case_id: str | None
    audience: str | None
    id: str
    kind: Literal["document", "turn", "fact", "summary"]
    state: Literal["active", "archived", "withdrawn", "blocked"]
    pinned: bool
    session_id: str | None
    provenance: Provenance | None
    """Null unless a language model wrote the text. """
    created_at: str
    updated_at: str


class Stats(TypedDict):
    sources: int
    """Not counting the withdrawn and the blocked. """
    documents: int
    turns: int
    archived: int
    withdrawn: int
    blocked: int
    chunks: int
    """In the active search. """
    pending: int
    """Sources that are stored, and not yet indexed. """
    failed: int
    embedder: str
    next_embedder: str | None
    """The one that the tenant is moving to. """
    embedding_tokens: dict[str, int]
    """By hosted embedder, for all the tenant's writes and recalls. """


class SummaryItem(TypedDict):
    id: str
    text: str
    cites: list[str]
    """The turns that are its evidence. """
    occurred_at: str


class SummaryLine(TypedDict):
    id: str
    text: str
    provenance: Provenance
    user_id: str | None
    case_id: str | None
    audience: str | None
    occurred_at: str
    """The time of the last turn that it cites. """


class Tenant(TypedDict):
    id: str
    name: str
    embedder: str
    storage_limit: int
    """The limit in force, in bytes. 0 means no limit. """
    created_at: str


class TenantUsage(TypedDict):
    stored_bytes: int
    """This is what `storage_limit` limits. """
    users: int
    documents: int
    turns: int
    chunks: int
    recalls_in_30_days: int
    """Those by applications whose receipts are kept. """
    embedding_tokens: dict[str, int]
    """By hosted embedder. """


class TimeZone(TypedDict):
    user_id: str
    time_zone: str | None


class TurnRequest(TypedDict):
    user_id: NotRequired[str | int | None]
    case_id: NotRequired[str | int | None]
    session_id: NotRequired[str | int | None]
    audience: NotRequired[str | int | None]
    collection: NotRequired[str | int]
    role: NotRequired[str | int | None]
    """LangChain's `type` can stand for it. """
    content: NotRequired[str | Sequence[Any] | None]
    prompt: NotRequired[str | Sequence[Any] | None]
    response: NotRequired[str | Sequence[Any] | None]
    speaker: NotRequired[str | None]
    name: NotRequired[str | None]
    """As `speaker`. """
    external_id: NotRequired[str | int | None]
    """One that its user and session have corrects that turn. """
    occurred_at: NotRequired[datetime | str | None]
    expires_at: NotRequired[datetime | str | None]
    metadata: NotRequired[Mapping[str, Any] | None]
    recall_ids: NotRequired[Sequence[UUID | str] | None]
    """What an answer drew on. """
    index: NotRequired[bool | None]
    """Whether it can be recalled. """
    index_text: NotRequired[str | None]
    widen: NotRequired[bool | None]
    """Confirms that people may see it whom its audience, or that of what it drew on, would keep out. """


class User(TypedDict):
    user_id: str
    time_zone: str | None
    counts: UserCounts
    last_active_at: str | None
    """The time of the latest turn, document or recall. """


class UserCounts(TypedDict):
    turns: int
    documents: int
    facts: int
    cases: int
    sessions: int
    recalls: int


class UserToken(TypedDict):
    token: str
    """A browser sends this in place of an API key. """
    user_id: str
    expires_at: str


class Verification(TypedDict):
    ok: bool
    first_bad_entry: int | None
    """This is the sequence number of the first entry that fails. """
    reason: str | None
    entries: int
    """This many entries were checked. """
    versions: int
    receipts: int
    head: Checkpoint | None
    """This is the last entry of the unbroken chain. """


class Version(TypedDict):
    version: int
    status: Literal["pending", "ready", "failed"]
    error: str | None
    warnings: list[str]
    """What was left out of the file, or may be misread. A queued file has none until it is parsed. """
    chunks: int
    sha256: str
    external_id: str | None
    collection: str
    title: str | None
    origin: str | None
    text: str
    turn: dict[str, Any] | None
    metadata: dict[str, Any]
    occurred_at: str
    expires_at: str | None
    user_id: str | None
    case_id: str | None
    audience: str | None
    actor: str
    accepted_at: str
    valid_from: str | None
    """Null if it has never been served. """
    valid_until: str | None
    """Exclusive. """
    current: bool


class Webhook(TypedDict):
    id: str
    url: str
    events: list[
        Literal[
            "source.ready",
            "source.failed",
            "source.withdrawn",
            "fact.changed",
            "erasure.done",
            "run.activated",
            "gap.opened",
            "review.due",
        ]
    ]
    paused: bool
    error: str | None
    """Why the delivery that is being retried last failed. """
    created_at: str


class Written(TypedDict):
    id: str
    external_id: str | None
    version: int
    changed: bool
    status: Literal["pending", "ready", "failed"]
    error: str | None
    warnings: list[str]
    """What was left out of the file, or may be misread. A queued file has none until it is parsed. """
    state: Literal["active", "archived", "withdrawn", "blocked"]
    chunks: int
    sha256: str


class WrittenBatch(TypedDict):
    results: list[Written]


class ListAnswersOptions(TypedDict, total=False):
    case_id: str | int
    cursor: str
    """From a page's `next` or `previous`. """
    limit: int
    q: str
    """Find answers that have all these words, or are close to them in meaning. """
    since: datetime | str
    """The range includes this time. """
    threshold: float
    """This is the least similarity to `q`. The default is the tenant's floor. """
    until: datetime | str
    """The range ends just before this time. """
    user_id: str | int


class ListCasesOptions(TypedDict, total=False):
    case_id: str | int
    cursor: str
    """From a page's `next` or `previous`. """
    limit: int
    status: str | int
    user_id: str | int


class SaveCaseOptions(TypedDict, total=False):
    title: str | None
    status: str | int
    """Your own word for it. At first it is `open`. """
    metadata: Mapping[str, Any]
    idempotency_key: str


class ChangeCaseOptions(TypedDict, total=False):
    title: str | None
    status: str | int
    """Your own word for it. At first it is `open`. """
    metadata: Mapping[str, Any]


class ListTimelineOptions(TypedDict, total=False):
    cursor: str
    """From a page's `next` or `previous`. """
    limit: int
    order: Literal["oldest", "newest"]
    """This says which event comes first. """


class SaveCasesOptions(TypedDict, total=False):
    idempotency_key: str


class ListErasuresOptions(TypedDict, total=False):
    case_id: str | int
    cursor: str
    """From a page's `next` or `previous`. """
    limit: int
    source_id: UUID | str
    user_id: str | int


class EraseOptions(TypedDict, total=False):
    user_id: str | int
    case_id: str | int
    source_id: UUID | str
    dry_run: bool
    """If true, the data is only counted, and nothing is erased. """
    wait: bool
    """If false, the erasure is queued. """
    idempotency_key: str


class ListExpiringOptions(TypedDict, total=False):
    cursor: str
    """From a page's `next` or `previous`. """
    limit: int
    within_days: int


class ExportOptions(TypedDict, total=False):
    case_id: str | int
    """Export only this case's data. """
    user_id: str | int
    """Export only this user's data, for an access request. """


class GiveFeedbackOptions(TypedDict, total=False):
    chunk_ids: Sequence[UUID | str]
    """By default, the signal applies to all the hits. """
    comment: str | None
    idempotency_key: str


class ListFeedsOptions(TypedDict, total=False):
    cursor: str
    """From a page's `next` or `previous`. """
    limit: int


class CreateFeedOptions(TypedDict, total=False):
    interval_minutes: int
    """The time between two passes. The default is a day. """
    collection: str | int
    audience: str | int | None
    """Without it, every user sees the pages. """
    idempotency_key: str


class ChangeFeedOptions(TypedDict, total=False):
    interval_minutes: int
    """The time between two passes. The default is a day. """
    paused: bool


class DeleteFeedOptions(TypedDict, total=False):
    withdraw: bool
    """Also withdraw the feed's sources. """


class FetchFeedOptions(TypedDict, total=False):
    idempotency_key: str


class ListFeedPagesOptions(TypedDict, total=False):
    cursor: str
    """From a page's `next` or `previous`. """
    failed: bool
    """Whether the page has an error. """
    limit: int


class ForgetOptions(TypedDict, total=False):
    source_id: UUID | str
    """This names one of the user's turns or facts. """
    about: str
    """This names a topic in a few words, such as "my diabetes". """
    dry_run: bool
    """If true, the sources are only listed. """
    idempotency_key: str


class ListForgettingsOptions(TypedDict, total=False):
    cursor: str
    """From a page's `next` or `previous`. """
    limit: int
    user_id: str | int


class UndoForgettingOptions(TypedDict, total=False):
    idempotency_key: str


class ListGapsOptions(TypedDict, total=False):
    closed: bool
    """If true, list the gaps that memory now answers. """
    cursor: str
    """From a page's `next` or `previous`. """
    limit: int


class ListHistoryOptions(TypedDict, total=False):
    at: datetime | str
    """The default is the present time. """
    case_id: str | int
    collection: str | int
    contains: str
    """Find this exact text, in any letter case. Without `at`, every version is searched. """
    cursor: str
    """From a page's `next` or `previous`. """
    limit: int
    user_id: str | int


class ListChangesOptions(TypedDict, total=False):
    cursor: str
    """From a page's `next` or `previous`. """
    limit: int
    since: datetime | str
    """The range includes this time. """
    until: datetime | str
    """The range ends just before this time. """


class ListHoldsOptions(TypedDict, total=False):
    cursor: str
    """From a page's `next` or `previous`. """
    limit: int


class PlaceHoldOptions(TypedDict, total=False):
    user_id: str | int
    case_id: str | int
    source_id: UUID | str
    reason: str | None
    idempotency_key: str


class ListJobsOptions(TypedDict, total=False):
    cursor: str
    """From a page's `next` or `previous`. """
    kind: Literal[
        "check_origins",
        "distil",
        "drop_vectors",
        "erasure",
        "expiry",
        "feed",
        "index",
        "keywords",
        "mend_turns",
        "notice_facts",
        "parse",
        "reembed",
        "relearn",
        "retention",
        "review",
        "scoring",
        "seal",
    ]
    limit: int
    status: Literal["queued", "running", "done", "failed"]


class StartJobOptions(TypedDict, total=False):
    embedder: str
    """For `reembed`. """
    allow_missing: bool
    """For `reembed`: switch even if the new embedder rejects some passages. """
    idempotency_key: str


class CancelJobOptions(TypedDict, total=False):
    idempotency_key: str


class ListKeysOptions(TypedDict, total=False):
    cursor: str
    """From a page's `next` or `previous`. """
    limit: int


class CreateKeyOptions(TypedDict, total=False):
    role: Literal["owner", "app", "reader", "auditor"]
    audiences: Sequence[str | int]
    tenant_scope: bool
    """An app key may see every user at once. """
    erasure: bool
    """An app key may erase. """
    idempotency_key: str


class ListLedgerOptions(TypedDict, total=False):
    action: Literal[
        "tenant.created",
        "tenant.cleared",
        "tenant.exported",
        "tenant.imported",
        "tenant.limited",
        "settings.changed",
        "embedder.changed",
        "keywords.rebuilt",
        "key.created",
        "key.revoked",
        "token.issued",
        "invitation.made",
        "invitation.withdrawn",
        "member.added",
        "member.removed",
        "member.linked",
        "sign_in.changed",
        "case.saved",
        "version.accepted",
        "version.read",
        "version.published",
        "version.failed",
        "version.retired",
        "source.withdrawn",
        "source.blocked",
        "source.pinned",
        "passages.archived",
        "passages.restored",
        "run.activated",
        "run.rolled_back",
        "gap.opened",
        "feed.created",
        "feed.changed",
        "feed.deleted",
        "webhook.created",
        "webhook.changed",
        "webhook.deleted",
        "webhook.replayed",
        "receipts.sealed",
        "receipts.expired",
        "receipts.erased",
        "source.erased",
        "versions.erased",
        "version.redacted",
        "erasure.done",
        "users.merged",
        "version.merged",
        "receipts.merged",
        "forgetting.done",
        "forgetting.undone",
        "hold.placed",
        "hold.released",
        "review.opened",
        "review.judged",
        "review.undone",
        "review.signed_off",
    ]
    cursor: str
    """From a page's `next` or `previous`. """
    limit: int
    since: datetime | str
    """The range includes this time. """
    until: datetime | str
    """The range ends just before this time. """


class VerifyLedgerOptions(TypedDict, total=False):
    checkpoint: CheckpointRequest
    """Give a checkpoint that you kept elsewhere. """
    idempotency_key: str


class ListMembersOptions(TypedDict, total=False):
    cursor: str
    """From a page's `next` or `previous`. """
    limit: int


class InviteMemberOptions(TypedDict, total=False):
    idempotency_key: str


class ChangeMemberOptions(TypedDict, total=False):
    role: Literal["owner", "operator", "auditor"]


class ListFactsOptions(TypedDict, total=False):
    category: Literal["instruction", "safety", "preference", "personal", "private"]
    cursor: str
    """From a page's `next` or `previous`. """
    limit: int


class AddFactOptions(TypedDict, total=False):
    category: Literal["instruction", "safety", "preference", "personal", "private"]
    """If it is left out, it is chosen from the text. """
    case_id: str | int
    audience: str | int
    """Only a recall that lists it sees the fact. """
    collection: str | int
    metadata: Mapping[str, Any]
    occurred_at: datetime | str
    idempotency_key: str


class CorrectFactOptions(TypedDict, total=False):
    text: str
    category: Literal["instruction", "safety", "preference", "personal", "private"]
    expected_version: int
    """The answer is 409 unless this is the latest version. """


class RecallOptions(TypedDict, total=False):
    top_k: int | None
    user_id: str | int | None
    case_id: str | int | None
    session_id: str | int | None
    exchange_id: str | int | None
    """Shared by the recalls that serve one answer. """
    skip_recent: int | None
    """Leave out this many of the session's latest turns. """
    in_prompt: Sequence[str] | None
    """The texts of the messages that your prompt has. Turns with these texts are left out. """
    scope: Literal["default", "case", "own", "tenant"] | None
    audiences: Sequence[str | int] | None
    collections: Sequence[str | int] | None
    kind: Literal["document", "turn", "fact", "summary"] | None
    since: datetime | str | None
    """On `occurred_at`; included. """
    until: datetime | str | None
    """On `occurred_at`; excluded. """
    filters: Mapping[str, Any] | None
    """Conditions on metadata. """
    threshold: float | None
    """The least `similarity` of a result. """
    max_tokens: int | None
    as_of: datetime | str | None
    """Recall from what was held at that time. """
    include_archived: bool | None
    time_zone: str | None
    """Dates are read and shown in this zone, such as Europe/Lisbon. """
    explain: bool | None
    learn: bool | None
    """False keeps it out of scoring and expiry. """
    idempotency_key: str


class ListRecallsOptions(TypedDict, total=False):
    case_id: str | int
    cursor: str
    """From a page's `next` or `previous`. """
    limit: int
    purpose: Literal["live", "staff", "audit"]
    session_id: str | int
    since: datetime | str
    """The range includes this time. """
    until: datetime | str
    """The range ends just before this time. """
    user_id: str | int


class ListReviewsOptions(TypedDict, total=False):
    cursor: str
    """From a page's `next` or `previous`. """
    limit: int


class OpenReviewOptions(TypedDict, total=False):
    size: int
    """The default is the tenant's `review_sample`. """
    idempotency_key: str


class CompareWithOriginalOptions(TypedDict, total=False):
    idempotency_key: str


class ListReviewItemsOptions(TypedDict, total=False):
    cursor: str
    """From a page's `next` or `previous`. """
    limit: int


class GiveVerdictOptions(TypedDict, total=False):
    note: str | None
    idempotency_key: str


class SignOffReviewOptions(TypedDict, total=False):
    idempotency_key: str


class ListRunsOptions(TypedDict, total=False):
    cursor: str
    """From a page's `next` or `previous`. """
    limit: int


class ActivateRunOptions(TypedDict, total=False):
    idempotency_key: str


class RollBackRunOptions(TypedDict, total=False):
    idempotency_key: str


class ChangeSettingsOptions(TypedDict, total=False):
    chunk_tokens: int
    """For text cut from now on. """
    chunk_overlap: int
    """At most half of `chunk_tokens`. """
    language: Literal[
        "arabic",
        "armenian",
        "basque",
        "catalan",
        "czech",
        "danish",
        "dutch",
        "dutch_porter",
        "english",
        "esperanto",
        "estonian",
        "finnish",
        "french",
        "german",
        "greek",
        "hindi",
        "hungarian",
        "indonesian",
        "irish",
        "italian",
        "lithuanian",
        "nepali",
        "none",
        "norwegian",
        "persian",
        "polish",
        "porter",
        "portuguese",
        "romanian",
        "russian",
        "serbian",
        "sesotho",
        "spanish",
        "swedish",
        "tamil",
        "turkish",
        "yiddish",
    ]
    """The stemmer for keywords. """
    time_zone: str
    """Contexts use this time zone unless the user or the recall names one. """
    person_tokens: int
    """A context spends this many tokens on facts and turns. """
    top_k: int
    threshold: float | None
    """For recalls that give none. """
    floor: float | None
    """Null leaves it to the embedder. """
    recency_days: int
    recency_penalty: float
    """The share of its score that an older chunk loses. """
    ranking_steps_off: Sequence[
        Literal[
            "keywords",
            "follow_ups",
            "neighbours",
            "substance",
            "speakers",
            "dates",
            "give_way",
            "reserved_place",
            "user_first",
            "echoes",
            "quotes",
            "profile",
            "changes",
            "overview",
            "distilled",
        ]
    ]
    """Steps of ranking to leave out. """
    often_recalled: int
    """Recalls within `recency_days` that spare a chunk that loss. """
    rephrase_seconds: float
    """Asking again this soon is a rephrase. """
    usage_gain: float
    """Added to the usage score by a good recall. """
    usage_loss: float
    """Taken from it by a bad one. """
    usage_half_life_days: int
    usage_boost: float
    """The most that usage adds to a score, as a share. """
    usage_sink: float
    """The most that it takes away. """
    expiry_enabled: bool
    """Whether text that nobody uses is archived. """
    expiry_days: int
    """What is not recalled for this long is archived. """
    expiry_score: float
    """A usage score of this much or more spares it. """
    chat_model: str | int | None
    """The language model that distils facts and summaries. Null uses none. """
    chat_monthly_tokens: int
    """Distilling pauses at this many tokens in a calendar month. """
    chat_quiet_minutes: float
    """A session is distilled once it has been quiet for this long. """
    review_sample: int
    """Chunks in a coherence review. """
    receipt_retention_days: int | None
    """Null keeps receipts for ever. """
    allowed_origins: Sequence[str]
    """Pages of these origins, such as https://shop.example, may call with a user token. """


class ListSourcesOptions(TypedDict, total=False):
    case_id: str | int
    collection: str | int
    cursor: str
    """From a page's `next` or `previous`. """
    external_id: str | int
    kind: Literal["document", "turn", "fact", "summary"]
    limit: int
    q: str
    """Find sources whose text has all these words, or whose title or id contains them. """
    session_id: str | int
    state: Literal["active", "archived", "withdrawn", "blocked"]
    status: Literal["pending", "ready", "failed"]
    user_id: str | int


class AddSourceOptions(TypedDict, total=False):
    external_id: str | int | None
    """Yours. Unique in its collection, case and user. """
    collection: str | int
    title: str | None
    origin: str | None
    """Where the original is. """
    occurred_at: datetime | str
    """Drives recency. New text resets it. Only a PATCH back-dates it. """
    expires_at: datetime | str | None
    """From then on it is not recalled. """
    user_id: str | int | None
    case_id: str | int | None
    audience: str | int | None
    """Only a recall that lists it sees it. """
    shared: bool
    """Confirms that every user may see it. """
    widen: bool
    """Confirms that people may see it whom its audience, or that of what it drew on, would keep out. """
    metadata: Mapping[str, Any]
    pinned: bool
    """Never archived for want of use. """
    expected_version: int | None
    """409 unless this is the latest; 0 for none. """
    wait: bool
    """False queues the indexing. """
    idempotency_key: str


class ChangeSourceOptions(TypedDict, total=False):
    text: str
    external_id: str | int | None
    """Yours. Unique in its collection, case and user. """
    collection: str | int
    title: str | None
    origin: str | None
    """Where the original is. """
    occurred_at: datetime | str
    """Drives recency. New text resets it. Only a PATCH back-dates it. """
    expires_at: datetime | str | None
    """From then on it is not recalled. """
    user_id: str | int | None
    case_id: str | int | None
    audience: str | int | None
    """Only a recall that lists it sees it. """
    shared: bool
    """Confirms that every user may see it. """
    widen: bool
    """Confirms that people may see it whom its audience, or that of what it drew on, would keep out. """
    metadata: Mapping[str, Any]
    pinned: bool
    """Never archived for want of use. """
    expected_version: int | None
    """409 unless this is the latest; 0 for none. """
    wait: bool
    """False queues the indexing. """


class ListExposureOptions(TypedDict, total=False):
    chunk_id: UUID | str
    """Select this chunk's text, in every version that kept it. """
    cursor: str
    """From a page's `next` or `previous`. """
    limit: int
    version: int
    """Select this version's chunks, in every version that has the same words. """


class ListInputsOptions(TypedDict, total=False):
    cursor: str
    """From a page's `next` or `previous`. """
    limit: int


class RestoreSourceOptions(TypedDict, total=False):
    idempotency_key: str


class ListVersionsOptions(TypedDict, total=False):
    cursor: str
    """From a page's `next` or `previous`. """
    limit: int


class AddSourcesOptions(TypedDict, total=False):
    wait: bool
    idempotency_key: str


class SyncSourcesOptions(TypedDict, total=False):
    prune: bool
    """Withdraw the rest, unless the manifest is empty. """
    force: bool
    """Prune even if that leaves under half of a collection of more than ten documents. """
    dry_run: bool
    """Give the same answer, and change nothing. """
    user_id: str | int
    """Sync this user's documents, not the shared ones. """
    case_id: str | int
    """Sync this case's documents, or with `user_id` only that user's in the case. """
    idempotency_key: str


class GetStatsOptions(TypedDict, total=False):
    case_id: str | int
    user_id: str | int


class ListSummaryOptions(TypedDict, total=False):
    case_id: str | int
    cursor: str
    """From a page's `next` or `previous`. """
    limit: int
    user_id: str | int


class ListTenantsOptions(TypedDict, total=False):
    cursor: str
    """From a page's `next` or `previous`. """
    limit: int
    name: str | int


class CreateTenantOptions(TypedDict, total=False):
    storage_limit: int | None
    """In bytes. 0 means no limit, and null means the installation's limit. """
    idempotency_key: str


class LimitTenantOptions(TypedDict, total=False):
    storage_limit: int | None
    """In bytes. 0 means no limit, and null means the installation's limit. """


class AddTurnsOptions(TypedDict, total=False):
    user_id: str | int | None
    case_id: str | int | None
    session_id: str | int | None
    audience: str | int | None
    collection: str | int
    widen: bool
    """Confirms that people may see it whom its audience, or that of what it drew on, would keep out. """
    wait: bool
    """False queues the indexing. """
    idempotency_key: str


class CreateUserTokenOptions(TypedDict, total=False):
    expires_in: int
    """In seconds. """
    idempotency_key: str


class ListUsersOptions(TypedDict, total=False):
    cursor: str
    """From a page's `next` or `previous`. """
    limit: int
    q: str | int
    """Find the users whose id contains this. """
    user_id: str | int
    """An app key without the tenant scope must give this. """


class MergeUsersOptions(TypedDict, total=False):
    idempotency_key: str


class ListWebhooksOptions(TypedDict, total=False):
    cursor: str
    """From a page's `next` or `previous`. """
    limit: int


class CreateWebhookOptions(TypedDict, total=False):
    events: Sequence[
        Literal[
            "source.ready",
            "source.failed",
            "source.withdrawn",
            "fact.changed",
            "erasure.done",
            "run.activated",
            "gap.opened",
            "review.due",
        ]
    ]
    """If it is empty, all types are sent. """
    idempotency_key: str


class ChangeWebhookOptions(TypedDict, total=False):
    url: str
    events: Sequence[
        Literal[
            "source.ready",
            "source.failed",
            "source.withdrawn",
            "fact.changed",
            "erasure.done",
            "run.activated",
            "gap.opened",
            "review.due",
        ]
    ]
    """If it is empty, all types are sent. """
    paused: bool
    """Events wait while a webhook is paused. """


class ListDeliveriesOptions(TypedDict, total=False):
    cursor: str
    """From a page's `next` or `previous`. """
    limit: int
    status: Literal["pending", "delivered", "failed"]


class ReplayDeliveryOptions(TypedDict, total=False):
    idempotency_key: str


class ReplaceWebhookSecretOptions(TypedDict, total=False):
    idempotency_key: str
