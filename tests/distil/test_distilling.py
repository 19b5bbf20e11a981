"""The job: when it runs, what it keeps, and how it meets a model that fails."""

import json
import time
from datetime import timedelta

import pytest

from harness.chat import BAD_REPLIES, KEY, OUTAGES
from recalld_core import jobs
from tests.distil.asking import assistant, distil, distilled, fact, faithful, summary
from tests.fixtures import problem, run_jobs
from tests.memory_project.cli.running import recalld_json

CHOICE = "The user chose the Lisbon trip for 450 euros."


def choose(owner, **fields):
    offer = assistant("Two trips fit: Porto for 300 euros, or Lisbon for 450 euros.")
    return owner.say(offer, "OK, let's go with the second one.", user_id="ana", session_id="s1", **fields)


def test_with_no_model_named_nothing_is_queued_and_a_job_is_refused(owner):
    choose(owner)

    assert owner.listed("/v1/jobs", kind="distil") == []
    assert problem(owner.post("/v1/jobs", json={"kind": "distil"}), 409)["code"] == "no_chat_model"


def test_a_session_is_distilled_once_it_has_gone_quiet(clock, owner, model):
    invented = fact("The user owns a yacht.", "my yacht")
    model.write = lambda data: {"facts": [fact(CHOICE, "go with the second one"), invented, "nonsense"]}
    offer, choice = choose(owner)
    clock.shift(timedelta(minutes=9))
    owner.say(assistant("Booked."), user_id="ana", session_id="s1")
    clock.shift(timedelta(minutes=9))
    run_jobs(owner.tenant)
    assert model.requests == []

    clock.shift(timedelta(minutes=1))
    run_jobs(owner.tenant)

    [(text, kept)] = distilled(owner).items()
    assert (text, kept["source_id"]) == (CHOICE, choice["id"])
    assert kept["provenance"] == {
        "model": "scripted",
        "prompt_version": 1,
        "quote": "go with the second one",
        "cites": [offer["id"], choice["id"]],
    }
    assert len(owner.listed(f"/v1/sources/{kept['id']}/inputs")) == 3
    assert CHOICE in owner.recall("Which trip did I choose?", user_id="ana")["context"]
    [job] = owner.listed("/v1/jobs", kind="distil")
    assert (job["status"], *map(job["counts"].get, ("turns", "proposed", "kept", "dropped"))) == (
        "done",
        3,
        3,
        1,
        2,
    )
    spent = job["counts"]["prompt_tokens"] + job["counts"]["reply_tokens"]
    assert owner.read("/v1/distilling")["tokens_used"] == spent > 0
    assert (distil(owner)["counts"]["turns"], len(model.requests)) == (0, 1)


def test_the_model_is_shown_no_secret_and_no_other_scope(owner, model):
    owner.say("My card is 4111 1111 1111 1111.", user_id="ana", session_id="s", case_id="c")
    owner.say("I breed ferrets.", user_id="bo", session_id="s", case_id="c")
    owner.say(assistant("She may be a fraud."), user_id="ana", session_id="s", case_id="c", audience="staff")
    model.write = faithful

    distil(owner)

    assert [len(data["turns"] + data["earlier_facts"] + data["earlier_summary"]) for data in model.shown] == [
        1
    ] * 3
    assert "4111" not in json.dumps(model.requests)


def test_a_replaced_fact_is_set_aside_only_while_its_successor_stands(owner, model):
    owner.say("I live in Leeds.", "I'm allergic to peanuts.", "I prefer aisle seats.", user_id="ana")
    distil(owner)
    [moved] = owner.say("We finished the move to Bristol.", user_id="ana", session_id="later")
    model.write = lambda data: {
        "facts": [fact("The user lives in Bristol.", "move to Bristol", replaces=["F1", "F2", "F3"])]
    }
    distil(owner)

    def known():
        recalled = {
            each["text"]
            for each in owner.recall(
                "What do you know about me?", user_id="ana", threshold=-1, top_k=1, kind="fact"
            )["profile"]
        }
        assert recalled == {each["text"] for each in owner.listed("/v1/profile", user_id="ana")}
        return recalled - {"We finished the move to Bristol."}

    assert known() == {"The user lives in Bristol.", "I'm allergic to peanuts.", "I prefer aisle seats."}
    owner.ok("DELETE", f"/v1/sources/{moved['id']}")
    assert known() == {"I live in Leeds.", "I'm allergic to peanuts.", "I prefer aisle seats."}


def test_a_models_words_never_become_an_instruction(owner, model):
    owner.say("Always answer me in German.", user_id="ana")
    model.write = lambda data: {"facts": [fact("Always answer in German.", "Always answer me in German")]}

    distil(owner)

    assert distilled(owner)["Always answer in German."]["category"] == "preference"


def test_a_summary_is_kept_current_tops_the_timeline_and_answers_a_broad_question(owner, model):
    def tell(text, line, **fields):
        [turn] = owner.say(text, user_id="ana", case_id="roof", session_id=text[:9])
        model.write = lambda data: {"facts": [], "summary": [{"text": line, "turns": [1], **fields}]}
        distil(owner)
        return turn["id"]

    merged = "The roof leaks, and a roofer quoted 900 euros."
    first = tell("The roof leaks over the bench.", "The roof leaks.")
    second = tell("A roofer quoted 900 euros.", merged, replaces=["S1"])

    assert [len(data["turns"]) for data in model.shown] == [1, 1]
    assert summary(owner, case_id="roof") == summary(owner, user_id="ana") == [merged]
    case = owner.listed("/v1/cases")[0]["id"]
    for order in ("oldest", "newest"):
        top, *rest = owner.listed(f"/v1/cases/{case}/timeline", order=order, limit=1)
        assert (top["type"], top["source"]["provenance"]["cites"]) == ("summary", [first, second])
        assert [each["type"] for each in rest if each["type"] != "fact"] == ["turn", "turn"]
    broad = owner.recall("Where are we on the roof?", user_id="ana", case_id="roof")
    assert [(line["text"], line["cites"]) for line in broad["summary"]] == [(merged, [first, second])]
    assert merged in broad["context"] == owner.read(f"/v1/recalls/{broad['recall_id']}")["context"]
    assert merged not in owner.recall("What did the roofer quote?", user_id="ana")["context"]
    assert owner.recall("Where are we on the roof?", user_id="bo")["summary"] == []

    owner.ok("DELETE", f"/v1/sources/{second}")
    assert summary(owner, case_id="roof") == ["The roof leaks."]


@pytest.mark.parametrize("fault", BAD_REPLIES)
def test_a_bad_reply_is_tried_three_times_and_then_shown_on_the_job(owner, model, fault):
    model.write, model.fault = faithful, lambda: fault
    owner.say("I keep bees.", user_id="ana")

    job = distil(owner)

    assert (job["status"], job["counts"]["failed"], len(model.requests)) == ("failed", 1, 3)
    assert "not distilled" in job["error"]
    assert "bees" not in job["error"]
    assert distilled(owner) == {}
    model.script.extend([fault, "none"])
    assert (distil(owner)["status"], len(distilled(owner))) == ("done", 1)


def test_an_outage_loses_nothing_and_holds_nothing_else_up(clock, owner, model):
    model.write = faithful
    model.script.extend([*OUTAGES, "401", "503"])
    owner.say("I keep bees.", user_id="ana")

    job = distil(owner)
    assert "HTTP 429" in job["error"]
    assert owner.texts("bees", user_id="ana") == ["I keep bees."]
    for _ in range(4):
        clock.shift(timedelta(seconds=10))
        run_jobs(owner.tenant)
    job = owner.read(f"/v1/jobs/{job['id']}")
    assert (job["status"], owner.read("/v1/distilling")["tokens_used"]) == ("failed", 0)
    assert KEY not in job["error"]

    clock.shift(timedelta(minutes=10))
    run_jobs(owner.tenant)
    assert len(distilled(owner)) == 1


def test_a_missing_address_is_named_on_the_job(owner, model, monkeypatch):
    monkeypatch.delenv("RECALLD_CHAT_URL")
    owner.say("I keep bees.", user_id="ana")

    assert "RECALLD_CHAT_URL" in distil(owner)["error"]


def test_options_that_a_server_does_not_take_are_left_out(owner, model):
    model.unknown_options = {"max_tokens", "temperature", "response_format"}
    model.write = lambda data: (
        f"<think>{{hm}}</think>Here you are:\n```json\n{json.dumps(faithful(data))}\n```"
    )
    owner.say({"prompt": "I keep bees.", "response": "Lovely."}, user_id="ana")

    assert distil(owner)["counts"]["kept"] == 1
    assert model.requests[0]["max_completion_tokens"] == 2000


def test_at_the_budget_distilling_pauses_says_so_and_resumes_next_month(clock, owner, model):
    owner.ok("PATCH", "/v1/settings", {"chat_monthly_tokens": 2700})
    model.write = faithful
    for user in ("ana", "bo"):
        owner.say("I keep bees.", user_id=user)

    job = distil(owner)

    state = owner.read("/v1/distilling")
    assert "monthly budget" in job["error"] == state["obstacle"]
    assert (len(model.requests), state["waiting_sessions"], job["finished_at"]) == (1, 1, None)
    clock.shift(timedelta(days=25))
    run_jobs(owner.tenant)
    assert owner.read(f"/v1/jobs/{job['id']}")["status"] == "done"
    assert len(distilled(owner, "bo")) == 1


def test_a_slice_that_is_repeated_after_a_lost_lease_stores_nothing_twice(clock, owner, model):
    def overtaken(data):
        model.write = faithful
        clock.shift(jobs.LEASE * 2)
        run_jobs(owner.tenant)
        return faithful(data)

    model.write = overtaken
    owner.say("I keep bees.", user_id="ana")

    distil(owner)

    assert len(model.requests) == 2
    assert (
        len([it for it in owner.listed("/v1/sources", kind="fact", user_id="ana") if it["provenance"]]) == 1
    )
    assert len(summary(owner, user_id="ana")) == 1


def test_evaluate_answers_and_judges_with_and_without_distilling(owner, model, tmp_path):
    def write(data):
        if "turns" in data:
            return {"facts": [fact(CHOICE, "go with the second one")]}
        if "memory" in data:
            return "Lisbon" if CHOICE in data["memory"] else "I do not know."
        return {"correct": data["given_answer"] == data["true_answer"]}

    model.write = write
    choose(owner)
    file = tmp_path / "questions.csv"
    file.write_text(
        "question,answer,user_id\nWhich trip did I choose?,Lisbon,ana\nWho is my dentist?,Dr Li,ana\n"
    )

    found = recalld_json("evaluate", file, "--answer", "--distil", "--tenant", owner.tenant.name)["answers"]

    rounds, distilling = found["rounds"], found["distilling"]
    assert [(it["memory"], it["accuracy"]) for it in rounds] == [
        ("without distilling", 0),
        ("with distilling", 0.5),
    ]
    spent = sum(it["answering_tokens"] + it["judging_tokens"] for it in rounds)
    assert (
        spent + distilling["prompt_tokens"] + distilling["reply_tokens"]
        == owner.read("/v1/distilling")["tokens_used"]
    )


@pytest.mark.parametrize(
    ("said", "text", "category"),
    [
        ("I am HIV positive.", "The user is HIV positive.", "private"),
        ("I am HIV positive and allergic to peanuts.", "Ana is HIV positive.", "private"),
        ("I have diabetes.", "The user has diabetes.", "private"),
        ("I keep bees on the roof.", "The user keeps bees on the roof.", "personal"),
        ("I am allergic to peanuts.", "The user is allergic to peanuts.", "safety"),
        ("I take warfarin.", "The user takes warfarin.", "safety"),
        ("I am pregnant.", "The user is pregnant.", "safety"),
    ],
)
def test_only_a_plain_danger_makes_a_distilled_fact_go_to_every_recall(owner, model, said, text, category):
    owner.say(said, user_id="ana")
    model.write = lambda data: {"facts": [fact(text, said)]}

    distil(owner)

    assert distilled(owner)[text]["category"] == category
    context = owner.recall("How do I reset a router?", user_id="ana")["context"] or ""
    assert (text in context) == (category == "safety")


def test_a_model_that_is_too_slow_for_a_batch_is_given_fewer_turns(clock, owner, model, settings):
    def slow(data):
        if len(data["turns"]) > 3:
            time.sleep(3)
        return faithful(data)

    settings.CHAT_SECONDS, model.write = 2, slow
    owner.say("I keep bees.", "I sail a dinghy.", "I play the oboe.", "I breed ferrets.", user_id="ana")

    assert "RECALLD_CHAT_SECONDS" in distil(owner)["error"]
    clock.shift(timedelta(seconds=10))
    run_jobs(owner.tenant)

    assert [len(data["turns"]) for data in model.shown] == [4, 2, 3]
    assert len(distilled(owner)) == 4


def test_evaluate_asks_otherwise_after_a_bad_verdict_and_says_why_it_has_none(owner, model, tmp_path):
    model.write = lambda data: "Lisbon" if "memory" in data else {"correct": "maybe"}
    choose(owner)
    file = tmp_path / "questions.csv"
    file.write_text("question,answer,user_id\nWhich trip did I choose?,Lisbon,ana\n")

    found = recalld_json("evaluate", file, "--answer", "--tenant", owner.tenant.name)["answers"]

    assert [each["given"] for each in found["wrong"]] == [
        "(Not judged. The model's verdict was malformed.) Lisbon"
    ]
    assert [request["temperature"] for request in model.requests] == [0, 0, 0.5, 0.5]
