import pytest

from recall.embedders import EmbedderUnavailable, get_embedder
from tests.fixtures import run_jobs

CANCELLING = "To end your subscription, open Billing and choose Close account."
NOTES = [
    "Payment chasing: send a reminder when a bill is ten days overdue.",
    "The office kitchen is cleaned on Fridays.",
    "Parcels are delivered within three working days.",
    CANCELLING,
]
PRICES = [
    "The Falcon road bicycle costs 900 euros.",
    "The Aurora espresso machine costs 450 euros.",
    "The Nimbus camping tent costs 200 euros.",
]


def stock(api, texts):
    api.add_all([{"text": text} for text in texts])


def parts(answer, text):
    return next(result["parts"] for result in answer["results"] if result["text"] == text)


@pytest.mark.parametrize("as_turns", [False, True])
def test_an_exact_match_comes_first_with_a_similarity_near_one(app, as_turns):
    texts = [
        *NOTES,
        "Where is my parcel?",
        "Your parcel is at the depot, and will be delivered to you tomorrow.",
    ]
    app.say(*texts, user_id="u", session_id="s") if as_turns else stock(app, texts)
    best = app.recall("Where is my parcel?", user_id="u")["results"][0]
    assert best["text"] == "Where is my parcel?"
    assert best["similarity"] > 0.97


def test_a_threshold_removes_the_weakest_first_and_includes_its_own_value(app):
    stock(app, NOTES)
    everything = app.recall("late invoices", threshold=-1)["results"]
    for result in everything:
        kept = [each for each in everything if each["similarity"] >= result["similarity"]]
        assert app.recall("late invoices", threshold=result["similarity"])["results"] == kept


def test_a_true_match_with_a_modest_similarity_is_not_hidden_by_default(app):
    stock(app, NOTES)
    best = app.recall("client invoice delays")["results"][0]
    assert best["text"] == NOTES[0]
    assert best["similarity"] < 0.6


def test_an_empty_answer_says_why_and_shows_what_fell_short(owner):
    assert owner.recall("how do I leave?")["empty_reason"] == "no_memory"
    source = owner.add(CANCELLING)
    for reason, query, options in [
        ("below_floor", "the moons of Jupiter", {}),
        ("below_threshold", "cancel my subscription", {"threshold": 0.95}),
        ("over_budget", "cancel my subscription", {"max_tokens": 1}),
    ]:
        answer = owner.recall(query, explain=True, **options)
        [miss] = answer["near_misses"]
        assert (answer["results"], answer["empty_reason"]) == ([], reason)
        assert (miss["source_id"], miss["reason"]) == (source["id"], reason)
        assert "text" not in miss


@pytest.mark.parametrize("place", [0, 3, 7, 10])
def test_a_fact_amid_other_prose_passes_the_floor_by_its_words(owner, place):
    prose = [
        f"In year {year} the council voted on roads, schools and the price of water." for year in range(10)
    ]
    prose.insert(place, "The spare key is kept under the blue flowerpot.")
    owner.add(" ".join(prose))
    owner.ok("PATCH", "/v1/settings", {"floor": 0.9})
    assert owner.texts("where is the key kept?")
    assert not owner.texts("where is the zebra kept?")


def test_one_word_passes_the_floor_only_if_it_is_rare(owner):
    stock(owner, [f"{note} Thanks." for note in NOTES])
    owner.ok("PATCH", "/v1/settings", {"floor": 0.9})
    assert owner.texts("kitchen")
    assert not owner.texts("thanks")


def test_exact_repeats_take_one_place_unless_the_caller_can_tell_them_apart(app):
    sources = [{}, {}, {}, {"metadata": {"shop": 2}}, {"external_id": "a"}, {"external_id": "b"}]
    stored = [app.add(CANCELLING, **fields)["id"] for fields in sources]
    found = app.recall("cancel my subscription", top_k=9)["results"]
    assert {result["source_id"] for result in found} == set(stored[2:])


def test_a_tenant_can_lower_the_floor(owner):
    owner.add(CANCELLING)
    owner.ok("PATCH", "/v1/settings", {"floor": 0})
    assert owner.texts("the moons of Jupiter") == [CANCELLING]


def test_the_parts_that_explain_gives_make_up_the_score(app):
    stock(app, NOTES)
    said = [
        {"role": "user", "speaker": "Ana", "content": text}
        for text in ("Is my parcel late?", "Yes.", NOTES[2])
    ]
    app.say(*said, user_id="u", session_id="s")
    assert "parts" not in app.recall("late parcel")["results"][0]
    for result in app.recall("was Ana's parcel late?", user_id="u", explain=True, top_k=9)["results"]:
        p = result["parts"]
        relevance = (p["match"] + p["neighbours"]) * p["substance"] * (1 + p["speaker"] + p["date"])
        assert result["score"] == pytest.approx(
            relevance * p["recency"] * p["usage"] - p["gave_way"], abs=1e-3
        )


def test_keywords_are_bm25(app):
    stock(app, ["refund refund policy", "delivery"])
    # The only term has all the weight. It occurs twice in 3 terms, where the mean is 2.
    expected = 2 / (2 + 0.7 + 0.3 * 3 / 2)
    answer = app.recall("refunds", explain=True)
    assert parts(answer, "refund refund policy")["keywords"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("code", ["ORD-2024-{:04}", "0x8007{:04}", "ana.ruiz{}@example.com"])
def test_a_code_is_found_exactly_among_its_lookalikes(app, code):
    stock(app, [f"We wrote about {code.format(number)} today." for number in range(60)])
    assert app.texts(code.format(17))[0] == f"We wrote about {code.format(17)} today."


def test_a_two_character_query_finds_a_longer_chinese_sentence(app):
    stock(app, ["我们会在七天内处理您的退款申请", "办公室每周五打扫", "包裹三天内送达"])
    best = app.recall("退款", explain=True)["results"][0]
    assert "退款" in best["text"]
    assert best["parts"]["keywords"] > 0


def test_a_new_language_rebuilds_the_keywords_of_what_is_stored(owner):
    owner.add("Die Häuser sind verkauft.")

    def keywords():
        return owner.recall("Haus", threshold=-1, explain=True)["results"][0]["parts"]["keywords"]

    assert keywords() == 0
    owner.ok("PATCH", "/v1/settings", {"language": "german"})
    run_jobs(owner.tenant)
    assert keywords() == 0.5


def test_a_query_is_never_parsed_as_syntax(app):
    app.say({"role": "user", "speaker": "(Ana+", "content": NOTES[2]}, user_id="a-b:c*", session_id="x|y")
    for query in [
        *(
            "what is it",
            "?!...",
            "🙂🙂",
            "\u200b",
            "on 31 February 2023",
            "in December 9999",
            "parcels -delivered",
        ),
        *(
            "a & | ! (b:*",
            "'; DROP TABLE x; --",
            "%s %(tenant)s {0} \\",
            '{"a",NULL}',
            "null",
            "(Ana+",
            "退" * 8000,
        ),
    ]:
        assert app.texts(query, user_id="a-b:c*", session_id="x|y", threshold=-1) == [NOTES[2]], query


def test_a_bare_reply_is_found_through_the_turn_before_it_even_across_tool_calls(app):
    tools = [{"role": "tool", "content": "ok"}] * 3
    app.say(*NOTES, user_id="u", session_id="other")
    app.say("Which day is the boiler inspection?", *tools, "Tuesday.", user_id="u", session_id="s")
    answer = app.recall("when is the boiler inspection?", user_id="u", explain=True)
    assert answer["results"][1]["text"] == "Tuesday."
    assert parts(answer, "Tuesday.")["neighbours"] > 0.2


def test_a_named_speaker_and_date_pick_among_like_turns(app):
    for speaker, month in [("Ana", 3), ("Ben", 3), ("Ana", 6), ("Ben", 6)]:
        said = {"role": "user", "speaker": speaker, "content": "I went hiking."}
        app.say(
            said | {"occurred_at": f"2023-0{month}-15T12:00:00Z"}, user_id="u", session_id=f"{speaker}{month}"
        )
    best = app.recall("where did Ben go hiking in March?", user_id="u")["results"][0]
    assert (best["turn"]["speaker"], best["occurred_at"][:7]) == ("Ben", "2023-03")


@pytest.mark.parametrize("as_pair", [False, True])
@pytest.mark.parametrize(("thing", "price"), [("Falcon road bicycle", PRICES[0]), ("Nimbus tent", PRICES[2])])
def test_a_follow_up_is_read_with_the_exchange_before_it(app, thing, price, as_pair):
    stock(app, PRICES + NOTES)
    question, reply, follow_up = (
        f"Do you sell the {thing}?",
        f"Yes, we have the {thing}.",
        "and how much is that one?",
    )
    exchange = [{"prompt": question, "response": reply}] if as_pair else [question, reply]
    app.say(*exchange, follow_up, user_id="u", session_id="s")
    best = app.recall(follow_up, user_id="u", session_id="s", kind="document")["results"][0]
    alone = app.recall(follow_up, threshold=-1, top_k=9)["results"]
    assert best["text"] == price
    [by_itself] = (each["similarity"] for each in alone if each["text"] == price)
    assert best["similarity"] == pytest.approx(by_itself, abs=1e-6)


def test_a_clear_new_subject_is_not_read_with_the_last_one(app):
    stock(app, PRICES + NOTES)
    app.say("Do you sell the Falcon road bicycle?", "Yes.", user_id="u", session_id="s")
    asked = {"query": "how do I end my subscription?", "user_id": "u", "kind": "document"}
    assert app.recall(**asked, session_id="s")["results"] == app.recall(**asked)["results"]


def test_across_the_tenant_another_users_session_of_the_same_name_is_not_the_callers_own(owner):
    stock(owner, PRICES)
    owner.say("Do you sell the Nimbus tent?", "How much is it?", user_id="other", session_id="s")
    asked = {"query": "How much is it?", "user_id": "u", "scope": "tenant", "threshold": -1}
    assert owner.recall(**asked, session_id="s", skip_recent=2)["results"] == owner.recall(**asked)["results"]


def test_what_the_prompt_holds_already_does_not_come_back_as_a_neighbour(app):
    app.say(
        "My boiler leaks.", "Since when?", "Since Monday.", "Who fixes boilers?", user_id="u", session_id="s"
    )
    found = app.texts("Who fixes boilers?", user_id="u", session_id="s", skip_recent=2, threshold=-1)
    assert set(found) == {"My boiler leaks.", "Since when?"}


def test_a_step_can_be_switched_off(owner):
    stock(owner, NOTES)
    owner.ok("PATCH", "/v1/settings", {"ranking_steps_off": ["keywords"]})
    best = owner.recall("kitchen cleaning")["results"][0]
    assert best["score"] == best["similarity"]


def test_without_the_embedder_a_recall_goes_by_keywords_alone(app, monkeypatch):
    def unreachable(text):
        raise EmbedderUnavailable

    stock(app, NOTES)
    monkeypatch.setattr(get_embedder(app.tenant.embedder), "attempt_query", unreachable)
    answer = app.recall("subscriptions")
    assert answer["degraded"]
    assert [(each["text"], each["similarity"]) for each in answer["results"]] == [(CANCELLING, None)]
    assert app.recall("subscriptions", threshold=-1)["empty_reason"] == "below_threshold"
    assert app.recall("zebras")["empty_reason"] == "below_floor"
