import html
import re

import pytest

from console.subjects import without_small_talk
from tests.console.members import Seat, words
from tests.fixtures import run_jobs


@pytest.fixture
def case(app):
    app.add("Refunds are paid within 30 days.", external_id="refunds", title="Refund policy")
    [turn] = app.say("When do I get my money back?", case_id="c1", user_id="ana")
    recall_id = app.recall("When is my refund paid?", case_id="c1", user_id="ana")["recall_id"]
    return {"id": app.read("/v1/cases")["results"][0]["id"], "turn": turn["id"], "recall": recall_id}


def link(response, label):
    found = re.search(rf'href="([^"#]*)[^"]*"[^>]*>{label}', response.text)
    return found and html.unescape(found[1])


def test_cases_are_found_by_id_user_and_meaning(app, clerk):
    app.say("The parcel arrived crushed and soaking wet", case_id="T-1", user_id="ana")
    app.say("I cannot remember my password", case_id="T-2", user_id="bo")
    for query, found in {"t-2": "T-2", "ana": "T-1", "damaged package": "T-1"}.items():
        assert set(re.findall(r"T-\d", clerk.read("cases", q=query))) == {found}


def test_cases_are_filtered_to_the_rephrased_and_the_unanswered(app, clerk):
    app.add("Refunds are paid within 30 days.")
    asked_again = app.recall("refunds", case_id="T-1")["recall_id"]
    app.ok("POST", "/v1/feedback", {"recall_id": asked_again, "signal": "rephrase"})
    app.recall("zebra migration", case_id="T-2")
    assert re.findall(r"T-\d", clerk.read("cases", rephrased="on")) == ["T-1"]
    assert re.findall(r"T-\d", clerk.read("cases", unanswered="on")) == ["T-2"]


def test_a_long_timeline_opens_at_its_end_and_pages_back_without_a_gap(app, clerk):
    turns = [{"role": "user", "content": f"line-{n}", "index": False} for n in range(100)]
    app.say(*turns, case_id="c1")
    url = clerk.url("case", app.read("/v1/cases")["results"][0]["id"])
    page, seen = clerk.get(url), []
    assert not link(page, "Later")
    while True:
        seen = re.findall(r"line-\d+", page.text) + seen
        if not (earlier := link(page, "Earlier")):
            break
        page = clerk.get(url + earlier)
    assert seen == [turn["content"] for turn in turns]


def test_a_hit_is_flagged_once_its_text_has_been_replaced(app, clerk, case):
    assert "since replaced" not in clerk.read("case", case["id"])
    app.add("Refunds are paid within 14 days.", external_id="refunds")
    page = clerk.read("case", case["id"])
    assert "1 since replaced" in page
    assert "within 30 days" in page


def test_a_note_is_stored_once_and_never_reaches_the_customers_chat(app, owner, clerk, case):
    for _ in range(2):
        page = clerk.do("note", clerk.url("case", case["id"]), text="Known\r\nto be difficult", once="same")
    assert words(page).count("Known to be difficult") == 1
    assert "Known\nto be difficult" not in app.everything(case_id="c1", user_id="ana")
    assert "Known\nto be difficult" in owner.everything(case_id="c1", audiences=["staff"])


def test_a_thumb_replaces_the_members_earlier_one(owner, clerk, case):
    for signal in ("helpful", "unhelpful"):
        clerk.do("thumb", clerk.url("case", case["id"]), recall=case["recall"], signal=signal)
    assert [each["signal"] for each in owner.read(f"/v1/recalls/{case['recall']}")["signals"]] == [
        "unhelpful"
    ]


def test_the_second_person_to_correct_a_turn_is_told_and_keeps_their_text(app, clerk, case):
    url = f"{clerk.url('case', case['id'])}?correct={case['turn']}"
    for _ in range(2):  # a double click
        assert clerk.do("correct", url, source=case["turn"], version=1, corrected="Mine").status_code == 200
    late = Seat(clerk.tenant, "operator").do("correct", url, source=case["turn"], version=1, corrected="Late")
    assert late.status_code == 409
    assert "Someone else changed this turn" in words(late)
    assert "Late</textarea>" in late.text
    stored = app.read(f"/v1/sources/{case['turn']}")
    assert (stored["text"], stored["version"]) == ("Mine", 2)


def test_the_panel_shows_other_cases_unasked_and_answers_a_typed_question(app, clerk, case):
    app.say("I was told that I get my money back on Friday", case_id="c2", user_id="bo")
    app.say("I cannot remember my password", case_id="c3", user_id="cy")
    related = clerk.read("related", case["id"], panel=1)
    assert "Refund policy" in related
    assert "When do I get my money back?" not in related
    assert "Friday" in related
    assert "remember my password" not in related
    assert "remember my password" in clerk.read("related", case["id"], panel=1, q="forgotten password")


@pytest.mark.parametrize(
    ("said", "kept"),
    [
        ("Hi there! My card was declined. Thanks in advance.", "My card was declined."),
        ("Great, thanks for your help! Have a nice day", ""),
        ("Hello. Nothing works!", "Nothing works!"),
        ("Hey, are you there? When will I get it?", "When will I get it?"),
        ("Good morning, my name is Ana Silva. This is urgent.", "This is urgent."),
        ("Hope you're having a nice day. Cheers, you are a lifesaver!", ""),
        ("You are a fraud.", "You are a fraud."),
        ("Thanks, but it broke and you are the worst", "Thanks, but it broke and you are the worst"),
        ("Danke. Meine Karte ist weg.", "Meine Karte ist weg."),
    ],
)
def test_small_talk_is_not_what_a_case_is_about(said, kept):
    assert without_small_talk(said) == kept


@pytest.mark.parametrize(
    "message",
    [
        {"role": "assistant", "content": [{"type": "tool_use", "name": "find", "input": {"id": 7}}]},
        {"role": "model", "parts": [{"functionCall": {"name": "find", "args": {"id": 7}}}]},
        {"role": "assistant", "content": [{"type": "tool-call", "toolName": "find", "input": {"id": 7}}]},
        {"type": "ai", "data": {"content": "", "tool_calls": [{"name": "find", "args": {"id": 7}}]}},
        {"type": "function_call", "name": "find", "arguments": '{"id": 7}'},
    ],
)
def test_a_tool_call_is_shown_in_every_common_format(app, clerk, message):
    app.say(message, case_id="c1")
    page = clerk.read("case", app.read("/v1/cases")["results"][0]["id"])
    assert 'tool call find {"id": 7}' in page
    assert "No text" not in page


@pytest.mark.parametrize("sentences", [50, 500])
def test_looking_at_a_long_turn_leaves_no_copy_that_its_erasure_misses(owner, clerk, sentences):
    [turn] = owner.say("My card number is 4417. " * sentences, case_id="c1", user_id="ana")
    run_jobs(owner.tenant)
    clerk.open("related", owner.read("/v1/cases")["results"][0]["id"])

    owner.ok("POST", "/v1/erasures", {"source_id": turn["id"]})

    assert owner.listed("/v1/recalls") == []


@pytest.mark.parametrize("role", ["user", "human", "customer"])
def test_the_panel_knows_the_customer_under_each_name_for_their_role(app, clerk, role):
    for case_id in ("old", "new"):
        app.say({"role": role, "content": "My card was declined abroad."}, case_id=case_id)
    case = app.read("/v1/cases", case_id="new")["results"][0]["id"]
    assert "declined abroad.” Nobody has replied." in clerk.read("related", case, panel=1)


def test_the_panel_shows_a_reply_once_when_it_is_what_matched(app, clerk):
    reply = {"role": "assistant", "content": "Your card was declined abroad because travel mode was off."}
    app.say("Please call me.", reply, case_id="old")
    app.say("My card was declined abroad.", case_id="new")
    case = app.read("/v1/cases", case_id="new")["results"][0]["id"]
    assert clerk.read("related", case, panel=1).count("travel mode was off") == 1


def test_cases_with_the_very_same_sentence_come_first_however_many_there_are(app, clerk):
    said = ["My card was declined abroad."] * 8 + ["My card was stolen abroad.", "My card has not come."]
    for number, text in enumerate(said):
        app.say(text, case_id=str(number))
    case = app.read("/v1/cases", case_id="0")["results"][0]["id"]
    assert clerk.read("related", case, panel=1).count("declined abroad") == 3


def test_the_case_search_marks_a_staff_note(clerk, case):
    clerk.do("note", clerk.url("case", case["id"]), text="We suspect a stolen card.")
    assert "staff only “We suspect a stolen card.”" in clerk.read("cases", q="suspect a stolen card")
    assert "staff only" not in clerk.read("cases", q="When do I get my money back?")


def test_the_panel_keeps_the_profile_when_the_customers_turns_are_forgotten(owner, clerk, case):
    owner.ok("POST", "/v1/profile", {"user_id": "ana", "text": "I'm allergic to latex."})
    owner.ok("POST", "/v1/forget", {"user_id": "ana", "source_id": case["turn"]})
    assert "allergic to latex" in clerk.read("related", case["id"])


@pytest.mark.parametrize("zone", ["America/New_York", "Europe/Berlin"])
def test_the_first_and_last_days_of_the_calendar_are_shown_in_any_zone(owner, clerk, zone):
    owner.ok("PATCH", "/v1/settings", {"time_zone": zone})
    whose, pages = {"user_id": "ana", "case_id": "c1"}, []
    for moment in ("0001-01-01T00:00:00Z", "9999-12-31T23:59:59Z"):
        dated = {"occurred_at": moment, "expires_at": "9999-12-31T23:59:59Z"}
        written = [
            *owner.say({"role": "user", "content": "I live in Leeds.", **dated}, session_id="s", **whose),
            owner.add("Leeds has a depot.", **dated, **whose),
        ]
        pages += [clerk.url("source", each["id"]) for each in written]
    case = owner.read("/v1/cases", case_id="c1")["results"][0]["id"]
    pages += [clerk.url(name, case) for name in ("case", "related")]
    pages += [clerk.url(name) for name in ("cases", "people", "sources")]

    linked = set(pages)
    for page in pages:
        linked.update(re.findall(r'href="(/admin/t/[^"?#]+)"', clerk.get(page).text))

    assert any("/people/" in link and not link.endswith("/people/") for link in linked)
    assert [link for link in linked if clerk.get(link).status_code >= 500] == []


def test_the_panel_prefers_a_different_case_to_a_copy_of_one_that_it_shows(app, clerk):
    copy, different = "My card was declined online.", "The shop declined my payment."
    said = ["My card was declined at a shop.", copy, copy, copy, different]
    for number, text in enumerate(said):
        app.say(text, case_id=str(number))
    case = app.read("/v1/cases", case_id="0")["results"][0]["id"]
    assert different in clerk.read("related", case, panel=1)
