"""The files here are model-written, in the forms that ChatGPT, Claude and mem0 export."""

import io
import json
import zipfile

import pytest

from tenants.models import Tenant
from tests.memory_project.cli.running import recalld, recalld_json

ADDRESS = "Lives in Lisbon at Rua Augusta 27"
KEPT = [
    ("user", "I'm allergic to peanuts. Where can I eat?", "2024-03-01T09:30:00Z"),
    ("assistant", "Try Ramiro, which cooks no nuts.", "2024-03-01T09:32:00Z"),
]


@pytest.fixture
def run(tmp_path, tenant):
    def run(content, *options, status=0):
        path = tmp_path / ("export.zip" if isinstance(content, bytes) else "export.json")
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content, indent=2).encode())
        arguments = ("import", path, "--tenant", tenant.name, *options)
        if status:
            return recalld(*arguments, status=status).stderr
        return {key: n for key, n in recalld_json(*arguments).items() if n and key != "tenant_id"}

    return run


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, value in files.items():
            archive.writestr(name, json.dumps(value))
    return content.getvalue()


def memory(key, text, **fields):
    return {
        "id": key,
        "memory": text,
        "hash": "0" * 32,
        "metadata": None,
        "created_at": "2024-03-01T01:30:00.123456-08:00",
        "updated_at": None,
        "user_id": "ana",
        **fields,
    }


MEMORIES = [
    memory("m1", ADDRESS, agent_id="concierge", metadata={"channel": "web"}),
    memory("m2", "Is allergic to peanuts"),
    memory("m3", "Enjoys playing tennis on weekends"),
    memory("m4", "Works as a nurse at the children's hospital"),
    memory("m5", "Lives in Oslo at Storgata 3", user_id="bo"),
]


def chatgpt(**changes):
    def node(parent, role, parts, seconds, kind="text", **fields):
        content = {"content_type": kind, "parts": parts}
        time = seconds and 1709285400.0 + seconds - 1
        return {
            "parent": parent,
            "message": {"author": {"role": role}, "content": content, "create_time": time, **fields},
        }

    picture = {"content_type": "image_asset_pointer", "asset_pointer": "file-service://file-1"}
    spoken = {"content_type": "audio_transcription", "text": KEPT[0][1]}
    entity = '\ue200entity\ue202["restaurant","Ramiro",0]\ue201'
    marked = f"Try {entity}, which cooks no nuts. \ue200cite\ue202turn0search1\ue201"
    mapping = {
        "root": {"parent": None, "message": None},
        "hidden": node(
            "root", "user", ["Settings"], None, metadata={"is_visually_hidden_from_conversation": True}
        ),
        "asked": node("hidden", "user", [picture, spoken], 1, "multimodal_text"),
        "thought": node("asked", "assistant", ["They want fish."], 2, "thoughts"),
        "call": node("thought", "assistant", ["search fish"], 3, recipient="web"),
        "found": node("call", "tool", ["Ten fish restaurants"], 4),
        "answered": node("found", "assistant", [marked], 121, recipient="all"),
        "edited": node("hidden", "user", ["I'm allergic to prawns."], 500),
    }
    return {
        "id": "chat-1",
        "create_time": 1709285399.5,
        "mapping": mapping,
        "current_node": "answered",
        **changes,
    }


def claude(*, parents=True):
    def message(key, parent, sender, text, time, *blocks):
        content = [*blocks, {"type": "text", "text": text}]
        fields = {
            "uuid": key,
            "sender": sender,
            "text": f"Thinking. {text}",
            "content": content,
            "created_at": time,
        }
        return fields | ({"parent_message_uuid": parent} if parents else {})

    thinking = {"type": "thinking", "thinking": "They want fish."}
    messages = [
        message("asked", "00000000-0000-4000-8000-000000000000", "human", *KEPT[0][1:]),
        *(
            [message("retried", "asked", "assistant", "Try satay.", "2024-03-01T09:31:00Z")]
            if parents
            else []
        ),
        message("answered", "asked", "assistant", *KEPT[1][1:], thinking),
    ]
    return {"uuid": "chat-1", "name": "Dinner", "chat_messages": messages}


@pytest.mark.parametrize(
    "content",
    [
        [chatgpt()],
        zipped({"user.json": {}, "conversations.json": [chatgpt()]}),
        zipped(
            {
                "chats/conversations-000.json": [chatgpt(mapping={}, current_node=None)],
                "chats/conversations-001.json": [chatgpt()],
            }
        ),
        [claude(parents=False)],
        zipped(
            {"memories.json": [{"conversations_memory": "Likes fish."}], "conversations.json": [claude()]}
        ),
    ],
    ids=["chatgpt", "chatgpt-zip", "chatgpt-parts", "claude-older", "claude-zip"],
)
def test_an_assistants_export_comes_in_once_as_the_branch_that_was_kept(run, owner, content):
    assert "Give --user or --case" in run(content, status=1)
    assert run(content, "--user", "ana") == {"added": 2}
    assert run(content, "--user", "ana") == {"unchanged": 2}

    turns = owner.listed("/v1/sources", user_id="ana", kind="turn")
    assert [(turn["turn"]["role"], turn["text"], turn["occurred_at"]) for turn in turns] == KEPT
    assert {turn["session_id"] for turn in turns} == {"chat-1"}
    assert "peanuts" in owner.recall("Suggest a dinner", user_id="ana")["context"]


@pytest.mark.parametrize(
    "content",
    [
        {"results": MEMORIES, "relations": []},
        MEMORIES,
        [{"results": MEMORIES[:2]}, {"results": MEMORIES[2:]}],
    ],
    ids=["get_all", "list", "pages"],
)
def test_mem0s_memories_become_facts_that_a_question_finds(run, owner, content):
    assert run(content) == {"added": 5}
    assert run(content) == {"unchanged": 5}

    context = owner.recall("what's my current address?", user_id="ana")["context"]
    assert ADDRESS in context
    assert "Oslo" not in context
    assert "tennis" not in context
    facts = {fact["text"]: fact for fact in owner.listed("/v1/profile", user_id="ana")}
    assert facts["Is allergic to peanuts"]["category"] == "safety"
    assert facts[ADDRESS]["metadata"] == {"agent_id": "concierge", "channel": "web"}
    assert facts[ADDRESS]["occurred_at"] == "2024-03-01T09:30:00.123456Z"


def test_a_question_about_oneself_finds_the_fact_that_shares_no_word_with_it(run, owner):
    answers = {
        "where do I live?": ADDRESS,
        "what do I do for a living?": "Is a software engineer",
        "what's my age?": "Was born in 1990",
        "what are my hobbies?": "Enjoys playing tennis on weekends",
        "what is my diet?": "Is vegetarian",
        "where did I go to university?": "Studied law at Coimbra",
    }
    run([memory(str(number), text) for number, text in enumerate(answers.values())])

    for question, text in answers.items():
        assert text in owner.recall(question, user_id="ana")["context"]
    assert ADDRESS not in (owner.recall("what's my email address?", user_id="ana")["context"] or "")


def test_a_later_file_of_mem0_updates_facts_and_leaves_removed_ones_removed(run, owner):
    run(MEMORIES)
    tennis = next(each for each in owner.listed("/v1/profile", user_id="ana") if "tennis" in each["text"])
    owner.ok("DELETE", f"/v1/profile/{tennis['id']}")
    later = [
        memory("m1", "Lives in Porto", updated_at="2025-01-01T00:00:00Z"),
        *MEMORIES[1:3],
        memory("m6", "Is in Rome this week", expiration_date="2024-03-07"),
        memory("m7", "Has a long story. " * 40),
    ]

    assert run(later, "--dry-run") == run(later) == {"added": 2, "changed": 1, "unchanged": 2}

    context = owner.recall("What do you know about me?", user_id="ana")["context"]
    assert "Porto" in context
    assert not [word for word in ("Lisbon", "tennis", "Rome") if word in context]
    assert "long story" in owner.recall("a long story", user_id="ana")["context"]


def test_openmemorys_export_gives_its_active_memories_to_its_named_user(run, owner):
    memories = [
        {"id": state, "user_id": "7f3e", "content": f"Owns the {state} boat", "state": state, "metadata": {}}
        for state in ("active", "paused", "archived", "deleted")
    ]

    assert run(zipped({"memories.json": {"user": {"user_id": "ana"}, "memories": memories}})) == {"added": 1}

    assert [fact["text"] for fact in owner.listed("/v1/profile", user_id="ana")] == ["Owns the active boat"]


def test_a_dry_run_stores_nothing_and_creates_no_tenant(run, owner):
    assert run(MEMORIES, "--dry-run") == run(MEMORIES, "--dry-run", "--tenant", "new") == {"added": 5}

    assert owner.listed("/v1/users") == []
    assert not Tenant.objects.filter(name="new").exists()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (
            [*MEMORIES, memory("m6", "Uses Python", user_id=None, agent_id="coder")],
            "Memory 6: user_id: It names no user",
        ),
        ([*MEMORIES, memory("m6", "")], "Memory 6: memory"),
        ([*MEMORIES, 7], "Memory 6 is not a JSON object"),
        (
            [chatgpt(), {"mapping": {}}],
            "Conversation 2 is not as ChatGPT or Claude writes it. It lacks 'create_time'",
        ),
        ([chatgpt(mapping={"a": {"parent": "a"}}, current_node="a")], "Conversation 1 is not as"),
        ([chatgpt(current_node="gone")], "It lacks 'gone'"),
        (zipped({"conversations.json": [chatgpt()]})[:-30], "cut short"),
        (zipped({"photos.json": []}), "not an export"),
    ],
    ids=["no-user", "blank", "no-object", "no-time", "loop", "no-leaf", "cut", "other-zip"],
)
def test_a_faulty_file_is_refused_with_its_cause_and_nothing_is_stored(run, owner, content, cause):
    assert cause in run(content, "--case", "c1", status=1)
    assert owner.listed("/v1/cases") == []


def revised(text, year):
    return [memory("m1", text, updated_at=f"{year}-01-01T00:00:00Z")]


def test_a_memory_that_outgrows_a_fact_and_shrinks_again_is_kept_once(run, owner):
    story = "Lives on a boat. " * 40 + "It is blue."
    run(revised(ADDRESS, 2021))

    for year, text, facts in ((2022, story, []), (2023, "Lives in Porto", ["Lives in Porto"])):
        assert run(revised(text, year), "--dry-run") == run(revised(text, year)) == {"changed": 1}
        assert run(revised(text, year)) == run(revised(ADDRESS, 2021)) == {"unchanged": 1}
        assert [fact["text"] for fact in owner.listed("/v1/profile", user_id="ana")] == facts
        context = owner.recall("Do I live on a boat?", user_id="ana")["context"] or ""
        assert ("boat" in context, "Lisbon" in context) == (not facts, False)


def test_the_latest_wording_of_a_memory_wins_whatever_the_order_of_the_files(run, owner):
    run(revised(ADDRESS, 2021))
    run(revised("Lives in Porto", 2022))

    assert run(revised("Lives in Faro", 2020)) == {"unchanged": 1}
    assert run(revised(ADDRESS, 2023)) == {"changed": 1}

    [fact] = owner.listed("/v1/profile", user_id="ana")
    assert fact["text"] == ADDRESS
    owner.ok("PATCH", f"/v1/profile/{fact['id']}", {"text": "Lives in Braga"})
    assert run(revised(ADDRESS, 2024)) == {"unchanged": 1}


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ({"count": 70, "next": "page 2", "results": MEMORIES}, "It holds 5 of mem0's 70 memories."),
        ([chatgpt(), chatgpt(id="chat-2", is_do_not_remember=True)], "Left out 1 of 2 conversations"),
    ],
)
def test_the_command_says_what_is_missing_from_an_import(tmp_path, tenant, content, note):
    (path := tmp_path / "export.json").write_text(json.dumps(content))

    assert note in recalld("import", path, "--tenant", tenant.name, "--user", "ana", "--dry-run").stderr


def test_a_chat_that_was_not_to_be_remembered_comes_in_only_on_request(run, owner):
    chats = [chatgpt(is_do_not_remember=False), chatgpt(id="chat-2", is_do_not_remember=True)]

    assert run(chats, "--user", "ana") == {"added": 2}
    assert {turn["session_id"] for turn in owner.listed("/v1/sources", kind="turn")} == {"chat-1"}
    assert run(chats, "--user", "ana", "--include-do-not-remember") == {"added": 2, "unchanged": 2}


def test_a_teams_export_is_imported_one_account_at_a_time(run, owner):
    team = [claude() | {"uuid": f"chat-{key}", "account": {"uuid": key}} for key in ("a1", "b2")]

    assert "2 accounts" in run(team, "--user", "ana", status=1)
    assert "a1 (1), b2 (1)" in run(team, "--user", "ana", "--account", "c3", status=1)
    assert "leave out --account" in run(MEMORIES, "--account", "a1", status=1)
    assert run(team, "--user", "ana", "--account", "b2") == {"added": 2}
    assert {turn["session_id"] for turn in owner.listed("/v1/sources", kind="turn")} == {"chat-b2"}


def test_claudes_voice_notes_are_kept_and_its_asides_are_not(run, owner):
    chat = claude(parents=False)
    asked, answered = chat["chat_messages"]
    asked["content"] = [{"type": "voice_note", "title": "Dinner", "text": KEPT[0][1]}]
    notice = "```\nThis block is not supported on your current device yet.\n```\n"
    answered |= {"content": [], "text": f"<antThinking>They want\nfish.</antThinking>\n{notice}{KEPT[1][1]}"}

    run([chat], "--user", "ana")

    assert [turn["text"] for turn in owner.listed("/v1/sources", kind="turn")] == [
        text for _, text, _ in KEPT
    ]


def test_a_role_in_capitals_is_read(run, owner):
    chat = chatgpt()
    chat["mapping"]["asked"]["message"]["author"]["role"] = "User"

    run([chat], "--user", "ana")

    assert [turn["turn"]["role"] for turn in owner.listed("/v1/sources", kind="turn")] == [
        "user",
        "assistant",
    ]
