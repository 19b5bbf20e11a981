"""What an embedder is given of a turn."""

from recall.indexing.embeddable import Embeddable

CODE = "```python\n" + "retry_budget = compute(attempts)\n" * 40 + "```"
ANSWER = f"### Plan\n\n1. **Back up** the database.\n\n{CODE}\n\nMy password is hunter2hunter2, then restart."


def whole(text, role):
    return Embeddable(text, role=role).chunk(0, len(text))


def test_a_long_answer_loses_its_code_and_markup_and_keeps_its_prose():
    assert whole(ANSWER, "assistant") == "Plan\nBack up the database.\nMy password is , then restart."


def test_a_users_turn_and_a_short_answer_are_embedded_as_they_are():
    assert whole(CODE, "user") == CODE
    assert whole("Run `make **all**`.", "assistant") == "Run `make **all**`."


def test_a_pair_keeps_its_whole_question():
    embedded = whole(f"Q: Why does `f(**x)` fail?\nA: {ANSWER}", "exchange")

    assert embedded.startswith("Q: Why does `f(**x)` fail?\nA: ")
    assert "retry_budget" not in embedded


def test_a_chunk_inside_a_code_block_gets_a_vector_and_is_found_by_keywords(app):
    code = "".join(f"step_{number} = run(job_{number})\n" for number in range(400))
    app.say({"role": "assistant", "content": f"Here it is.\n```\n{code}```"}, user_id="ana")

    [best, *_] = app.recall("job_257", user_id="ana")["results"]

    assert "job_257" in best["text"]
    assert best["similarity"] is not None
