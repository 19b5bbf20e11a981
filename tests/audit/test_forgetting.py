"""Forgetting by the route, by a user's own words, and as part of erasing a turn."""

from unittest.mock import patch

import pytest

from audit.forgetting.matching import Topic
from recall.embedders import Embedder, EmbedderUnavailable
from tests.console.members import Seat
from tests.fixtures import Api, problem, run_jobs
from tests.memory_project.cli.running import recalld

STATEMENT = "I was diagnosed with diabetes in March."
REPLY = "I'm sorry to hear that. It must have been a shock."
ECHO = "Given your diabetes, choose the fruit salad."
REPEAT = "My diabetes makes me tired."
CONTOSO = "Between us, I'm interviewing at Contoso."
REQUEST = "Please forget what I told you about Contoso."
UNRELATED = {
    "How do I export a report?",
    "Open Reports, and choose Export.",
    "Suggest a dessert.",
    "Our audit is in March.",
    "You should book the auditors for March soon.",
}


def answer(text, **fields):
    return {"role": "assistant", "content": text, **fields}


def in_use(api, user_id="ana"):
    turns = api.listed("/v1/sources", user_id=user_id, kind="turn", state="active")
    return {api.read(f"/v1/sources/{turn['id']}")["text"] for turn in turns}


def forget(api, **fields):
    return api.ok("POST", "/v1/forget", {"user_id": "ana", **fields})


def reasons(outcome):
    return {each["text"]: each["reason"] for each in outcome["sources"] if each["role"] != "fact"}


def verifies(owner):
    return owner.ok("POST", "/v1/ledger/verify", {})["ok"]


@pytest.fixture
def statement(app):
    """The id of Ana's statement, which has a reply, two echoes and unrelated talk around it."""
    first = app.say(
        {"role": "user", "content": STATEMENT, "external_id": "t1"},
        answer(REPLY),
        "How do I export a report?",
        answer("Open Reports, and choose Export."),
        user_id="ana",
        session_id="s1",
    )
    app.say(
        "Suggest a dessert.",
        answer(ECHO),
        "Our audit is in March.",
        answer("You should book the auditors for March soon."),
        REPEAT,
        user_id="ana",
        session_id="s2",
    )
    app.say(STATEMENT, user_id="bo")
    return first[0]["id"]


@pytest.mark.parametrize("by", ["source_id", "about"])
def test_forgetting_takes_the_statement_its_reply_and_its_echoes_and_nothing_else(by, statement, app, owner):
    subject = {by: statement if by == "source_id" else "my diabetes"}
    preview = forget(app, dry_run=True, **subject)
    assert preview["id"] is None
    assert reasons(preview).keys() == {STATEMENT, REPLY, ECHO, REPEAT}
    assert STATEMENT in in_use(app)

    assert forget(app, **subject)["sources"] == preview["sources"]
    assert in_use(app) == UNRELATED
    assert "diabetes" not in app.recall("what do you know about me?", user_id="ana", threshold=-1)["context"]
    assert in_use(app, "bo") == {STATEMENT}
    assert verifies(owner)


def test_a_forgotten_turn_that_is_sent_again_stays_forgotten(statement, app):
    forget(app, source_id=statement)
    app.say({"role": "user", "content": STATEMENT, "external_id": "t1"}, user_id="ana", session_id="s1")
    assert in_use(app) == UNRELATED


def test_a_faulty_request_is_refused(statement, app):
    problem(app.post("/v1/forget", json={"user_id": "bo", "source_id": statement}), 404)
    problem(app.post("/v1/forget", json={"user_id": "ana"}), 400)
    problem(app.post("/v1/forget", json={"user_id": "ana", "about": " "}), 400)
    assert forget(app, user_id="nobody", about="diabetes") == {"id": None, "sources": []}
    assert forget(app, about="the") == {"id": None, "sources": []}


def test_a_topic_is_found_in_other_words_but_a_similar_topic_is_not(app):
    app.say(
        "I'm allergic to shellfish.",
        "My brother's wedding is in June.",
        "My wife and I are separating.",
        user_id="ana",
    )
    assert not forget(app, about="my peanut allergy")["sources"]
    assert not forget(app, about="my sister's wedding")["sources"]
    assert reasons(forget(app, about="my divorce")) == {"My wife and I are separating.": "statement"}


def test_an_answers_stock_phrases_are_no_echo(app):
    lunch = "I'm ordering a welcome kit for the team lunch."
    later = [answer(f"Step {n} is done. You're welcome! Check it with your team.") for n in range(3)]
    said, *_ = app.say(lunch, answer("Lovely."), "Next, please.", *later, user_id="ana")
    for subject in ({"source_id": said["id"]}, {"about": "my team"}):
        assert reasons(forget(app, dry_run=True, **subject)) == {lunch: "statement", "Lovely.": "reply"}


def test_a_key_forgets_only_within_its_audiences(tenant, app, owner):
    owner.say(CONTOSO, user_id="ana", audience="staff")
    assert not forget(app, about="Contoso")["sources"]
    assert reasons(forget(Api(tenant, "app", audiences=["staff"]), about="Contoso")) == {CONTOSO: "statement"}


def test_in_a_shared_case_only_the_users_turns_and_the_replies_to_them_go(app, owner):
    bo = {"role": "user", "content": "I buy from Contoso.", "user_id": "bo"}
    ana = {"role": "user", "content": CONTOSO, "user_id": "ana"}
    app.say(bo, answer("Contoso is a fine supplier."), ana, answer("Good luck!"), case_id="c1")
    assert reasons(forget(app, about="Contoso")) == {CONTOSO: "statement", "Good luck!": "reply"}


def test_pairs_and_pending_turns_are_forgotten_while_the_embedder_is_out(tenant, app):
    with patch.object(Embedder, "_attempt", side_effect=EmbedderUnavailable()):
        pairs = [{"prompt": prompt, "response": "Fine."} for prompt in (CONTOSO, "I like tea.", REQUEST)]
        written = app.say(*pairs, user_id="ana", wait=False)
    assert [each["state"] for each in written] == ["blocked", "active", "blocked"]
    run_jobs(tenant)
    assert in_use(app) == {"Q: I like tea.\nA: Fine."}
    assert not app.texts("Contoso", user_id="ana")


def test_a_spoken_request_covers_the_turns_before_it_and_not_later_ones(app):
    later = "I have joined Contoso, and you may know it."
    app.say(
        CONTOSO, answer("Good luck!"), REQUEST, answer("Contoso? Never heard of it."), later, user_id="ana"
    )
    assert in_use(app) == {later}


@pytest.mark.parametrize(("reply", "stays"), [("I won't mention Contoso.", False), ("Of course.", True)])
def test_a_reply_in_a_later_write_goes_if_it_names_the_topic(reply, stays, app):
    for turn in (CONTOSO, REQUEST, answer(reply)):
        app.say(turn, user_id="ana", session_id="s1")
    assert in_use(app) == ({reply} if stays else set())


def test_an_import_obeys_a_request_and_importing_again_brings_nothing_back(tenant, app, tmp_path):
    rows = [f'ana,user,"{text}"' for text in (CONTOSO, "I like tea.", REQUEST)]
    (tmp_path / "chat.csv").write_text("\n".join(["user,role,content", *rows]))
    for _ in range(2):
        recalld("import", tmp_path / "chat.csv", "--tenant", tenant.name)
        assert in_use(app) == {"I like tea."}


def test_a_request_that_gives_a_new_value_is_kept(app):
    correction = "Forget what I said about the budget, it's 55k."
    app.say("The budget is 40k.", correction, user_id="ana")
    assert in_use(app) == {correction}


def test_other_words_about_forgetting_withdraw_nothing(app, owner):
    others = ["Don't forget Contoso.", "Forget it.", f'She said "{REQUEST}"', answer(REQUEST)]
    app.say(CONTOSO, *others, user_id="ana")
    assert len(in_use(app)) == 5
    assert not owner.listed("/v1/forgettings")


def test_an_operator_undoes_a_forgetting_and_a_resend_does_not_repeat_it(tenant, app, owner):
    turns = [{"role": "user", "content": text, "external_id": text} for text in (CONTOSO, REQUEST)]
    app.say(*turns, user_id="ana")
    [forgetting] = owner.listed("/v1/forgettings", user_id="ana")
    assert (forgetting["origin"], reasons(forgetting)) == (
        "spoken",
        {CONTOSO: "statement", REQUEST: "request"},
    )

    seat = Seat(tenant, "operator")
    assert CONTOSO in seat.read("forgettings")
    seat.do("undo", seat.url("forgettings"), forgetting=forgetting["id"])
    assert "Undone by" in seat.read("forgettings")
    app.say(*turns, user_id="ana")
    assert in_use(app) == {CONTOSO, REQUEST}
    assert verifies(owner)


def test_an_undo_leaves_out_a_turn_that_was_withdrawn_before(statement, app, owner):
    app.ok("DELETE", f"/v1/sources/{statement}")
    done = forget(app, source_id=statement)
    assert owner.ok("POST", f"/v1/forgettings/{done['id']}/undo")["undone_at"]
    assert in_use(app) == UNRELATED | {REPLY, ECHO, REPEAT}


def test_facts_go_with_their_turn_and_come_back_with_it(app, owner):
    def profile():
        return {fact["text"] for fact in app.listed("/v1/profile", user_id="ana")}

    noticed, added = "I'm allergic to peanuts.", "Peanuts give her a rash."
    [said] = app.say(noticed, user_id="ana")
    app.ok("POST", "/v1/profile", {"user_id": "ana", "text": added})
    assert profile() == {noticed, added}

    done = forget(app, about="peanuts")
    assert sorted(each["reason"] for each in done["sources"]) == ["fact", "statement", "statement"]
    assert not profile()
    owner.ok("POST", f"/v1/forgettings/{done['id']}/undo")
    assert profile() == {noticed, added}

    assert owner.ok("POST", "/v1/erasures", {"source_id": said["id"]})["counts"]["sources"] == 2
    assert profile() == {added}
    assert verifies(owner)


def test_erasing_a_turn_withdraws_its_reply_and_echoes(statement, app, owner):
    owner.ok("POST", "/v1/erasures", {"source_id": statement})
    assert in_use(app) == UNRELATED
    [forgetting] = owner.listed("/v1/forgettings")
    assert reasons(forgetting) == {REPLY: "reply", ECHO: "echo", REPEAT: "echo"}
    assert verifies(owner)

    owner.ok("POST", "/v1/erasures", {"user_id": "ana"})
    assert not owner.listed("/v1/forgettings")
    assert verifies(owner)


def facts(api):
    return {fact["text"] for fact in api.listed("/v1/profile", user_id="ana")}


ALLERGY = "I'm allergic to peanuts."


@pytest.mark.parametrize("joined", [f"{STATEMENT} {ALLERGY}", f"I have diabetes and {ALLERGY}"])
def test_an_allergy_outlasts_the_illness_that_was_said_beside_it(joined, app, owner):
    app.say(f"{joined} I take metformin.", user_id="ana")
    forget(app, about="my diabetes")
    assert facts(app) == {ALLERGY}
    context = app.recall("Suggest a dinner", user_id="ana")["context"]
    assert "peanuts" in context
    assert "diabetes" not in context

    second = forget(app, about="my peanut allergy")
    assert facts(app) == set()
    owner.ok("POST", f"/v1/forgettings/{second['id']}/undo", {})
    assert facts(app) == {ALLERGY}
    assert verifies(owner)


def test_a_fact_that_is_stated_beside_a_request_is_remembered(app):
    app.say(CONTOSO, user_id="ana")
    app.say(f"{REQUEST} {ALLERGY}", user_id="ana")
    assert (in_use(app), facts(app)) == (set(), {ALLERGY})


def test_an_address_is_where_one_lives_and_not_how_one_is_addressed(app):
    title = "Please address me as Dr Lee."
    app.say(title, user_id="ana", session_id="s1")
    app.say("I live at 12 Elm Street.", user_id="ana", session_id="s2")
    app.say("Please forget my address.", user_id="ana", session_id="s3")
    assert in_use(app) == {title}


def test_an_answer_that_names_a_private_condition_in_one_word_is_an_echo(app):
    app.say("I was diagnosed with bipolar disorder last year.", user_id="ana", session_id="s1")
    app.say("Any tips for sleeping?", answer("Regular sleep matters with bipolar."), user_id="ana")
    app.say("Plan a trip.", answer("Last year Lisbon was popular."), user_id="ana")
    [turn] = app.listed("/v1/profile", user_id="ana")
    forget(app, source_id=turn["source_id"])
    assert in_use(app) == {"Any tips for sleeping?", "Plan a trip.", "Last year Lisbon was popular."}


@pytest.mark.parametrize(
    ("asked", "stays"),
    [
        ("Forget what I said about my salary. Give me 3 dinner ideas.", False),
        ("Forget what I said about my salary, that it is 90k.", False),
        ("Forget what I said about my salary, it's 95k.", True),
    ],
)
def test_only_a_new_figure_makes_a_request_a_correction(asked, stays, app):
    app.say("My salary is 90k.", user_id="ana")
    app.say(asked, user_id="ana")
    assert in_use(app) == ({asked} if stays else set())


@pytest.mark.parametrize(
    ("topic", "statement", "unrelated"),
    [
        ("broken wrist", "I broke my wrist.", "I need a break, and a wrist rest for my desk."),
        ("my broken wrist", "On the second day of our ski trip I broke my wrist.", "I broke my phone."),
        ("I broke my wrist", "I have a broken wrist.", "I'm broke, so I sold my wrist watch."),
        ("my stolen bike", "Someone stole my bike.", "I ride my bike to work."),
        ("losing my job", "I lost my job on Friday.", "I lost my keys."),
        ("my bad tooth", "I have two bad teeth.", "I brush my teeth twice a day."),
        ("I'm broke", "I'm broke until Friday.", "My card is broken, so I cannot pay."),
    ],
)
def test_a_topic_finds_the_irregular_forms_of_its_words(app, topic, statement, unrelated):
    app.say(unrelated, statement, user_id="ana")
    with patch.object(Topic, "embedded", lambda text, tenant: Topic(text)):
        by_keywords = forget(app, about=topic, dry_run=True)

    assert reasons(forget(app, about=topic)) == reasons(by_keywords) == {statement: "statement"}


@pytest.mark.parametrize(
    ("topic", "statement", "unrelated"),
    [
        ("my eating", "I have an eating disorder.", "I can't eat peanuts, I'm allergic."),
        ("Will Smith", "Will Smith is my neighbour.", "Dr Smith is my dentist."),
        ("hepatitis A", "I have hepatitis A.", "A nurse vaccinated me against hepatitis B."),
        ("my IT job", "I lost my job in IT.", "My wife has a new job, and loves it."),
        ("Bill", "Bill is my ex-husband.", "My billing address is 12 Elm Street. Send the bill there."),
        ("my AIDS", "I have AIDS.", "I took a first aid course."),
        ("the wedding", "Our wedding is in June.", "The meeting is on Wed at 3."),
        ("my first wife", "My first wife was called Ann.", "My wife loves tulips."),
        ("Will", "Will is my ex-boyfriend.", "Will you book a table? I will pay."),
        ("May", "May is my daughter.", "May I ask about tulips? It may rain."),
        ("my will", "My will leaves everything to Tom.", "I will travel on Monday."),
        ("the news", "I got bad news from my doctor.", "I bought a new bicycle."),
        ("Daniel", "last year i dated daniel", "Danielle is my sister."),
        ("Peanut", "My dog is called Peanut and he is dying.", "I'm allergic to peanuts."),
        ("the $500", "I owe my brother 500 dollars.", "I take 500 mg of metformin daily."),
        ("$1,200", "I owe my brother $1200.", "The flat has 1200 square feet."),
        (
            "Tom's job",
            "Tom lost his job at the bank.",
            "At my job I can't wear gloves, I'm allergic to latex.",
        ),
        ("José", "Jose is my secret boyfriend.", "I like tulips."),
        ("Zoe", "Zoë is in rehab.", "I like tulips."),
        ("my (ex) wife", "My ex-wife is taking the house.", "I like tulips."),
        ("IT", "I got fired from IT last week.", "It rains, and I like it."),
        ("my 401(k)", "I cashed out my 401k early.", "The API returns a 401 error."),
        ("will", "Will cheated on me.", "I will travel on Monday."),
        ("my AIDS", "i have aids", "I did a first aid course."),
        ("my MS", "My MS is getting worse.", "Ms Jones says that the page loads in 40 ms."),
        ("Mark", "Mark is my boss, and a bully.", "Please mark the ticket as done."),
        ("C++", "I failed my C++ exam.", "I write C# at work."),
        ("Divorce", "I got divorced last year.", "I like tulips."),
    ],
)
def test_a_topic_is_told_from_other_words_by_its_spelling(app, topic, statement, unrelated):
    for number, text in enumerate((unrelated, statement, unrelated)):
        app.say(text, user_id="ana", session_id=str(number))

    app.say(f"Forget what I told you about {topic}.", answer(f"I won't mention {topic}."), user_id="ana")

    assert in_use(app) == {unrelated}


@pytest.mark.parametrize(
    ("topic", "statement"),
    [
        ("my gambling problem", "I gamble every night."),
        ("my bankruptcy filing", "I declared bankruptcy."),
        ("my pregnancy news", "I'm pregnant."),
        ("my cocaine use", "I take cocaine."),
        ("my arrest record", "I was arrested."),
        ("my asthma attacks", "I have asthma."),
        ("my ex's name", "My ex is Daniel."),
        ("my gambling debts", "I lost 9000 gambling."),
        ("my cancer surgery", "I have cancer."),
    ],
)
def test_a_topic_takes_the_secret_that_its_first_word_names(app, topic, statement):
    app.say(statement, "I like tulips.", user_id="ana")

    assert reasons(forget(app, about=topic)) == {statement: "statement"}


def test_a_name_is_forgotten_with_and_without_its_accent(app):
    app.say("Jose is my secret boyfriend.", "I like tulips.", "José got arrested.", user_id="ana")

    forget(app, about="José")

    assert in_use(app) == {"I like tulips."}


def test_an_echo_in_another_form_of_the_verb_goes_with_its_statement(app):
    [statement] = app.say("I broke my wrist.", user_id="ana", session_id="s1")
    app.say(
        "Suggest a sport.", answer("With your broken wrist, try walking."), user_id="ana", session_id="s2"
    )

    forget(app, source_id=statement["id"])

    assert in_use(app) == {"Suggest a sport."}


def test_a_fact_whose_turn_was_corrected_is_listed_once_as_it_now_stands(owner):
    corrected = "I'm allergic to peanuts and cashews."
    [turn] = owner.say("I'm allergic to peanuts.", user_id="ana")
    owner.ok("PATCH", f"/v1/sources/{turn['id']}", {"text": corrected})

    outcomes = [forget(owner, about="peanuts", dry_run=dry_run) for dry_run in (True, False, True)]

    for outcome in [*outcomes, *owner.listed("/v1/forgettings")]:
        listed = [(each["reason"], each["text"]) for each in outcome["sources"]]
        assert listed == [("statement", corrected), ("fact", corrected)]
    assert facts(owner) == set()
    owner.ok("POST", f"/v1/forgettings/{outcomes[1]['id']}/undo", {})
    assert facts(owner) == {corrected}
