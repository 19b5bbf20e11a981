"""Two tenants hold the same visible memory. One also holds what is unseen, and must answer alike."""

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.fixtures import Api, new_tenant

WORDS = ["refund", "boiler", "invoice", "late", "parcel", "ORD-7731", "Zoe", "Ana", "in March", "why?"]
WHEN = "2023-03-10T12:00:00Z"
MINE = {"user_id": "me", "session_id": "s"}

texts = st.lists(st.sampled_from(WORDS), min_size=1, max_size=4).map(" ".join)


def say(api, text, *, speaker="Ana", **fields):
    return api.say(
        {"role": "user", "speaker": speaker, "content": text, "occurred_at": WHEN}, **MINE | fields
    )[0]


def withdrawn(api, text):
    api.ok("DELETE", f"/v1/sources/{say(api, text, speaker='Zoe')['id']}")


def replaced(api, text):
    api.add(text, external_id="draft")
    api.add("Moved.", external_id="draft", audience="staff")


WRITERS = {
    "my turn": say,
    "shared document": lambda api, text: api.add(text, occurred_at=WHEN),
}
UNSEEN_WRITERS = {
    "staff note in my session": lambda api, text: say(api, text, speaker="Zoe", audience="staff"),
    "another user's session of that name": lambda api, text: say(api, text, speaker="Zoe", user_id="other"),
    "another user's document": lambda api, text: api.add(text, user_id="other"),
    "expired document": lambda api, text: api.add(text, expires_at="2020-01-01T00:00:00Z"),
    "withdrawn turn": withdrawn,
    "replaced version": replaced,
}
writes = st.tuples(st.sampled_from(list(WRITERS)), texts)
unseen_writes = st.tuples(st.sampled_from(list(UNSEEN_WRITERS)), texts)


def answer(api, query, **options):
    body = api.recall(query, user_id="me", explain=True, top_k=20, **options)
    found = [
        (result["text"], result["similarity"], result["score"], result["parts"]) for result in body["results"]
    ]
    return body["empty_reason"], found, [miss["parts"] for miss in body["near_misses"]]


@pytest.mark.usefixtures("database")
# Shrinking would make tenants for minutes.
@settings(max_examples=5, phases=[Phase.generate])
@given(
    st.lists(st.tuples(writes, unseen_writes), min_size=4, max_size=6),
    st.lists(texts, min_size=3, max_size=3),
)
def test_no_step_returns_or_is_swayed_by_what_the_caller_may_not_see(history, queries):
    clean, crowded = Api(new_tenant()), Api(new_tenant())
    for (kind, text), (unseen_kind, unseen_text) in history:
        WRITERS[kind](clean, text)
        WRITERS[kind](crowded, text)
        UNSEEN_WRITERS[unseen_kind](crowded, unseen_text)
    for query in [*queries, "and what did Zoe say of that?"]:
        for options in ({}, {"session_id": "s", "threshold": -1}, {"session_id": "s", "skip_recent": 1}):
            assert answer(crowded, query, **options) == answer(clean, query, **options)
