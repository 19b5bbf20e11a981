import hashlib

import pytest

from tests.fixtures import problem

ODD, CLEANED = "sca\0nned \ud83d page", "scanned \ufffd page"


def test_nul_is_dropped_and_half_a_surrogate_pair_is_replaced_everywhere(app):
    source = app.add(ODD, title=ODD, metadata={ODD: [{"deep": ODD}]})
    [turn] = app.say({"role": "user", "content": ODD, "speaker": ODD, ODD: ODD}, user_id="u1")
    case = app.ok("POST", "/v1/cases", {"case_id": "c1", "title": ODD, "metadata": {ODD: ODD}})

    [found] = app.recall(ODD, filters={ODD: {"contains": {"deep": ODD}}})["results"]
    assert (found["text"], found["title"], found["metadata"]) == (
        CLEANED,
        CLEANED,
        {CLEANED: [{"deep": CLEANED}]},
    )
    assert source["sha256"] == hashlib.sha256(ODD.encode(errors="surrogatepass")).hexdigest()
    assert app.read(f"/v1/sources/{turn['id']}")["turn"][CLEANED] == CLEANED
    assert (case["title"], case["metadata"]) == (CLEANED, {CLEANED: CLEANED})


def test_the_same_rule_holds_for_comments_reasons_and_searches_of_history(owner):
    source, asked = owner.add(ODD), owner.recall(ODD)

    signal = owner.ok(
        "POST", "/v1/feedback", {"recall_id": asked["recall_id"], "signal": "helpful", "comment": ODD}
    )
    hold = owner.ok("POST", "/v1/holds", {"source_id": source["id"], "reason": ODD})

    assert (
        signal["comment"]
        == hold["reason"]
        == owner.read(f"/v1/recalls/{asked['recall_id']}")["query"]
        == CLEANED
    )
    assert [version["text"] for version in owner.listed("/v1/history", contains="sca\0nned")] == [CLEANED]


@pytest.mark.parametrize("bad", ["a\0b", "\ud83d", "", " \t", "x" * 257, 1.5, True, ["a"]], ids=ascii)
def test_an_id_that_cannot_be_kept_as_it_is_is_refused(owner, bad):
    for path, body, field in [
        ("/v1/sources", {"text": "A note."}, "external_id"),
        ("/v1/sources", {"text": "A note."}, "user_id"),
        ("/v1/recall", {"query": "a note"}, "case_id"),
        ("/v1/turns", {"user_id": "u1", "turns": [{"role": "user", "content": "Hi"}]}, "session_id"),
        ("/v1/cases", {}, "case_id"),
        ("/v1/erasures", {}, "user_id"),
        ("/v1/holds", {}, "case_id"),
    ]:
        assert list(problem(owner.post(path, json={**body, field: bad}), 400)["errors"]) == [field]


@pytest.mark.parametrize(
    "odd", ["team-a", "a/b c", "' OR 1=1 --", "%s %(x)s", "a:*&|!", " 7 ", "\U0001f600" * 256]
)
def test_ids_and_queries_are_never_read_as_syntax(app, odd):
    named = dict.fromkeys(("user_id", "case_id"), odd)
    app.add("A note.", external_id=odd, collection=odd, **named)

    [found] = app.recall(odd, threshold=-1, collections=[odd], session_id=odd, **named)["results"]

    assert found["external_id"] == found["user_id"] == odd
    assert len(app.listed("/v1/sources", external_id=odd, **named)) == 1
    assert app.everything(user_id=f"{odd.strip()[:9]}x") == set()


@pytest.mark.parametrize(
    "text",
    [
        "Models stop at <|endoftext|> or [SEP].",
        "Grüße \U0001f468\u200d\U0001f469\u200d\U0001f467 你好 " * 150,
    ],
    ids=["special tokens", "characters of many bytes"],
)
def test_each_result_is_the_slice_of_its_source_at_its_offsets(app, text):
    app.add(text)

    results = app.recall(text[:40], threshold=-1, top_k=100, max_tokens=100_000)["results"]

    assert results
    assert all(result["text"] == text[result["start"] : result["end"]] for result in results)
    assert min(result["start"] for result in results) == 0


@pytest.mark.parametrize("blank", ["", " \n", "\0"], ids=ascii)
def test_blank_text_is_refused(app, blank):
    assert "blank" in problem(app.post("/v1/sources", json={"text": blank}), 400)["errors"]["text"][0]
    assert "blank" in problem(app.post("/v1/recall", json={"query": blank}), 400)["errors"]["query"][0]


@pytest.mark.parametrize("text", ["\u200b", "\ufeff", "\x01", "\ud83d", "...", "\u0301"], ids=ascii)
def test_text_with_no_word_in_it_is_handled_like_any_other(app, text):
    assert app.add(text)["status"] == "ready"
    assert app.recall(text)["recall_id"]
