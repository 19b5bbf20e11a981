import asyncio
import re
import socket
import sys
from contextlib import asynccontextmanager
from uuid import uuid4

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError

from feedback.models import Signal
from recall.sources.lifecycle import withdraw
from recalld_core.db.isolation import in_tenant
from tests.fixtures import Api, limited, problem
from tests.memory_project.cli.running import recalld

FACT = "I am allergic to peanuts."
QUESTION = "What allergies do I have?"
TOOL_NAMES = ["recall", "remember", "feedback", "forget", "profile", "correct"]
ACCEPT = {"Accept": "application/json, text/event-stream"}


@asynccontextmanager
async def connected(url, api, *, mode):
    async with (
        httpx2.AsyncClient(headers={"Authorization": api.headers["Authorization"]}, timeout=60) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode) as client,
    ):
        yield client


def send(api, method, params=None, *, headers=None, **address):
    """As a client of 2025-03-26 does, with no version header."""
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params or {}}
    return api.post("/mcp", json=message, params=address, headers=ACCEPT | (headers or {}))


def call(api, tool, arguments, **address):
    return send(api, "tools/call", {"name": tool, "arguments": arguments}, **address).json()["result"]


def refusal(result):
    assert result["isError"]
    return result["content"][0]["text"]


@pytest.mark.parametrize(("mode", "version"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")])
def test_the_sdks_client_lists_remembers_recalls_gives_feedback_and_forgets(mode, version, url, app):
    async def use():
        async with connected(f"{url}/mcp?user_id=u1", app, mode=mode) as client:
            assert client.protocol_version == version
            tools = (await client.list_tools()).tools
            assert [tool.name for tool in tools] == TOOL_NAMES
            await client.call_tool("remember", {"text": FACT})
            # A model has only the text to take its ids from.
            shown = (await client.call_tool("recall", {"query": QUESTION})).content[0].text
            assert FACT in shown
            recall_id, label = (
                re.search(r"recall_id: (\S+)", shown)[1],
                re.search(r"source_id: (\S+)", shown)[1],
            )
            await client.call_tool("feedback", {"recall_id": recall_id, "signal": "helpful"})
            await client.call_tool("forget", {"source_id": label})
            return (await client.call_tool("recall", {"query": QUESTION})).content[0].text

    assert asyncio.run(use()).startswith("Nothing relevant is in memory.")
    assert [fact["state"] for fact in app.listed("/v1/sources", user_id="u1", kind="fact")] == ["blocked"]
    with in_tenant(app.tenant.id):
        assert Signal.objects.get().kind == "helpful"


def test_the_oldest_handshake_gets_its_version_no_session_and_no_stream(app):
    hello = {
        "protocolVersion": "2025-03-26",
        "capabilities": {},
        "clientInfo": {"name": "old", "version": "1"},
    }

    greeted = send(app, "initialize", hello)

    assert greeted.json()["result"]["protocolVersion"] == "2025-03-26"
    assert "Mcp-Session-Id" not in greeted.headers
    ready = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    assert app.post("/mcp/", json=ready, headers=ACCEPT).status_code == 202
    assert send(app, "ping").json()["result"] == {}
    problem(app.get("/mcp", headers={"Accept": "text/event-stream"}), 405)


def test_two_users_on_one_key_never_reach_each_others_memory(app):
    source_id = call(app, "remember", {"text": FACT}, user_id="u1")["structuredContent"]["source_id"]
    recall_id = call(app, "recall", {"query": QUESTION}, user_id="u1")["structuredContent"]["recall_id"]

    for other in ({"user_id": "u2"}, {"case_id": "u1"}, {}):
        assert call(app, "recall", {"query": QUESTION}, **other)["structuredContent"]["results"] == []
        assert "connection fixes" in refusal(
            call(app, "recall", {"query": QUESTION, "user_id": "u1"}, **other)
        )
        assert "no such field" in refusal(
            call(app, "recall", {"query": QUESTION, "scope": "tenant"}, **other)
        )
        assert "no such memory" in refusal(call(app, "forget", {"source_id": source_id}, **other))
        thumb = {"recall_id": recall_id, "signal": "unhelpful"}
        assert "no such recall" in refusal(call(app, "feedback", thumb, **other))
    assert [fact["text"] for fact in app.listed("/v1/profile", user_id="u1")] == [FACT]


def test_forgetting_a_noticed_fact_withdraws_the_turn_that_states_it(app):
    app.say(FACT, user_id="u1")
    [fact] = app.listed("/v1/profile", user_id="u1")

    call(app, "forget", {"source_id": fact["id"]}, user_id="u1")

    assert call(app, "recall", {"query": QUESTION}, user_id="u1")["structuredContent"]["context"] is None


def test_a_model_cannot_forget_what_it_only_shares(app):
    policy = app.add("Refunds take 14 days.")
    theirs = app.add("A colleague's note.", user_id="u2", case_id="c1")

    for source in (policy, theirs):
        forgotten = call(app, "forget", {"source_id": source["id"]}, user_id="u1", case_id="c1")
        assert "not this user's own" in refusal(forgotten)
    assert len(app.everything(case_id="c1")) == 2


def test_a_call_that_is_sent_again_is_stored_once_and_never_undoes_a_block(app, operator):
    first, second = (
        call(app, "remember", {"text": FACT}, user_id="u1")["structuredContent"] for _ in range(2)
    )
    assert first == second

    withdraw(actor=operator, source_id=first["source_id"])

    assert "blocked" in refusal(call(app, "remember", {"text": FACT}, user_id="u1"))


def test_recalled_blocks_are_not_remembered_again(app):
    app.add("Refunds take 14 days.")
    context = app.recall("refunds")["context"]

    assert "stored already" in refusal(call(app, "remember", {"text": context}, user_id="u1"))


@pytest.mark.parametrize(
    ("tool", "arguments", "advice"),
    [
        ("recall", {}, "query: This field is required."),
        ("recall", {"query": ["a"]}, "query: Give a string."),
        ("recall", {"query": "x" * 8001}, "the limit is 8,000"),
        ("remember", {"text": " \0"}, "text: It may not be blank."),
        ("feedback", {"recall_id": str(uuid4()), "signal": "good"}, 'Give "helpful" or "unhelpful".'),
        ("feedback", {"recall_id": "the last", "signal": "helpful"}, "recall_id: Must be a valid UUID."),
        ("profile", {"category": "food"}, "give one of: "),
        ("forget", {"source_id": "my allergy"}, "Use `recall` to find its label."),
    ],
)
def test_a_bad_argument_gets_an_error_that_a_model_can_act_on(tool, arguments, advice, app):
    assert advice in refusal(call(app, tool, arguments, user_id="u1"))


def test_a_key_has_the_tools_and_audiences_of_its_role(owner):
    owner.add("The staff discount is 20%.", audience="staff")
    reader = Api(owner.tenant, "reader", audiences=["staff"])

    assert [tool["name"] for tool in send(reader, "tools/list").json()["result"]["tools"]] == [
        "recall",
        "feedback",
    ]
    assert "reader role may not write" in refusal(call(reader, "remember", {"text": FACT}, user_id="u1"))
    asked = {"query": "staff discount"}
    assert call(reader, "recall", asked)["structuredContent"]["results"] == []
    assert call(reader, "recall", asked, audiences="staff")["structuredContent"]["results"]
    problem(send(reader, "tools/list", audiences="staff,finance"), 403)


def test_a_bad_connection_or_message_is_refused_clearly(app):
    problem(send(app, "tools/list", headers={"Authorization": "Bearer rcd_wrong"}), 401)
    problem(send(app, "tools/list", headers={"Origin": "https://elsewhere.example"}), 403)
    assert problem(send(app, "tools/list", userid="u1"), 400)["errors"].keys() == {"userid"}
    assert problem(send(app, "tools/list", user_id=""), 400)["errors"].keys() == {"user_id"}
    with limited(body_bytes=10):
        problem(send(app, "tools/list"), 413)
    assert "There are: recall" in send(app, "tools/call", {"name": "erase"}).json()["error"]["message"]
    for body in (b"", b"{", b"[]", b"\xff", b"[" * 100_000):
        for version in ("2025-06-18", "2026-07-28"):
            headers = {**ACCEPT, "Content-Type": "application/json", "MCP-Protocol-Version": version}
            assert app.post("/mcp", content=body, headers=headers).status_code == 400


def profile(api, **address):
    return call(api, "profile", {}, **address)["structuredContent"]["facts"]


def test_the_profile_is_listed_and_corrected_for_the_connections_user_only(app):
    app.say(FACT, user_id="u1")
    [fact] = profile(app, user_id="u1")
    assert (fact["text"], fact["category"]) == (FACT, "safety")
    change = {"source_id": fact["source_id"], "text": "I am allergic to walnuts."}

    assert profile(app, user_id="u2") == []
    assert "no such memory" in refusal(call(app, "correct", change, user_id="u2"))
    assert "needs a user" in refusal(call(app, "profile", {}))
    call(app, "correct", change, user_id="u1")

    assert [each["text"] for each in app.listed("/v1/profile", user_id="u1")] == [change["text"]]


def test_the_profile_and_a_preview_show_only_what_the_connection_could_recall(owner):
    owner.ok("POST", "/v1/profile", {"user_id": "u1", "text": "Is rude about peanuts.", "audience": "staff"})
    owner.say(FACT, user_id="u1", case_id="private")
    owner.say("The printer is jammed.", user_id="u2", case_id="shared")
    in_company = {"user_id": "u1", "case_id": "shared"}

    assert [fact["text"] for fact in profile(owner, user_id="u1")] == [FACT]
    assert len(profile(owner, user_id="u1", audiences="staff")) == 2
    assert profile(owner, **in_company) == []
    preview = {"about": "peanuts", "dry_run": True}
    assert "peanuts" not in str(call(owner, "forget", preview, **in_company))
    assert {
        each["text"] for each in call(owner, "forget", preview, user_id="u1")["structuredContent"]["sources"]
    } == {FACT}


def test_a_topic_is_previewed_and_forgotten_with_the_reply_to_it(app):
    turns = [
        {"role": "user", "content": "I was diagnosed with diabetes last year."},
        {"role": "assistant", "content": "I'm sorry to hear about your diabetes."},
        {"role": "user", "content": "The printer is jammed."},
    ]
    app.ok("POST", "/v1/turns", {"user_id": "u1", "session_id": "s", "turns": turns})

    preview = call(app, "forget", {"about": "my diabetes", "dry_run": True}, user_id="u1")
    assert {each["text"] for each in preview["structuredContent"]["sources"]} == {
        turn["content"] for turn in turns[:2]
    }
    assert "diabetes" in app.recall("diabetes", user_id="u1")["context"]
    call(app, "forget", {"about": "my diabetes"}, user_id="u1")

    assert app.recall("diabetes", user_id="u1")["context"] is None
    assert "jammed" in app.recall("printer", user_id="u1")["context"]
    assert "Nothing on that topic" in str(call(app, "forget", {"about": "my boat"}, user_id="u1"))
    assert "exactly one" in refusal(call(app, "forget", {}, user_id="u1"))


def test_what_was_forgotten_can_be_remembered_anew(app):
    for _ in range(3):
        remembered = call(app, "remember", {"text": FACT}, user_id="u1")["structuredContent"]
        assert [fact["text"] for fact in profile(app, user_id="u1")] == [FACT]
        call(app, "forget", remembered, user_id="u1")
        assert profile(app, user_id="u1") == []


def test_each_tool_says_whether_it_reads_or_destroys(app):
    tools = send(app, "tools/list").json()["result"]["tools"]

    assert [tool["name"] for tool in tools if tool["annotations"]["readOnlyHint"]] == ["recall", "profile"]
    assert [tool["name"] for tool in tools if tool["annotations"]["destructiveHint"]] == ["forget", "correct"]


def over_stdio(url, key, **options):
    arguments = ["-m", "memory_project", "mcp", "--user", "u 1&shared=true"]
    settings = {"RECALLD_URL": url, "RECALLD_API_KEY": key}
    return Client(StdioServerParameters(command=sys.executable, args=arguments, env=settings), **options)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_a_desktop_host_gets_the_tools_over_standard_input(mode, url, app):
    async def use():
        async with over_stdio(url, app.headers["Authorization"].split()[1], mode=mode) as client:
            assert [tool.name for tool in (await client.list_tools()).tools] == TOOL_NAMES
            await client.call_tool("remember", {"text": FACT})
            assert (await client.call_tool("recall", {})).is_error
            return (await client.call_tool("recall", {"query": QUESTION})).content[0].text

    assert FACT in asyncio.run(use())
    assert [fact["text"] for fact in app.listed("/v1/profile", user_id="u 1&shared=true")] == [FACT]


def test_a_desktop_host_is_told_of_a_wrong_or_missing_key(url, monkeypatch):
    async def use():
        async with over_stdio(url, "rcd_wrong") as client:
            with pytest.raises(MCPError, match=r"refused the request: .*key"):
                await client.list_tools()

    asyncio.run(use())
    monkeypatch.delenv("RECALLD_API_KEY", raising=False)
    assert "Set RECALLD_API_KEY" in recalld("mcp", status=2).stderr


def test_remembering_the_old_words_keeps_the_correction(app):
    first = call(app, "remember", {"text": FACT}, user_id="u1")["structuredContent"]
    call(app, "correct", {**first, "text": "I am allergic to walnuts."}, user_id="u1")

    second, again = (
        call(app, "remember", {"text": FACT}, user_id="u1")["structuredContent"] for _ in range(2)
    )

    assert first != second == again
    assert [fact["text"] for fact in profile(app, user_id="u1")] == ["I am allergic to walnuts.", FACT]
    call(app, "forget", second, user_id="u1")
    call(app, "remember", {"text": FACT}, user_id="u1")
    assert [fact["text"] for fact in profile(app, user_id="u1")] == ["I am allergic to walnuts.", FACT]


def test_a_desktop_host_may_give_the_whole_address(url, app, monkeypatch):
    key = app.headers["Authorization"].split()[1]

    async def use():
        async with over_stdio(f"{url}/mcp?case_id=c1", key) as client:
            await client.call_tool("remember", {"text": FACT})

    asyncio.run(use())

    assert [fact["text"] for fact in profile(app, user_id="u 1&shared=true", case_id="c1")] == [FACT]
    monkeypatch.setenv("RECALLD_API_KEY", key)
    assert "twice" in recalld("mcp", "--url", f"{url}/mcp?user_id=u1", "--user", "u2", status=2).stderr


def test_a_desktop_hosts_model_is_told_that_the_service_is_down():
    async def use(port):
        async with over_stdio(f"http://127.0.0.1:{port}", "rcd_any") as client:
            return await client.call_tool("remember", {"text": FACT})

    with socket.socket() as unserved:
        unserved.bind(("127.0.0.1", 0))
        result = asyncio.run(use(unserved.getsockname()[1]))

    assert result.is_error
    assert "Is it running there?" in result.content[0].text
