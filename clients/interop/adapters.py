"""Tests of the adapters for LangGraph and the Agents SDK. `test_stacks` runs them beside those SDKs."""

import asyncio
import base64
import random
import socket
from uuid import uuid4

import agents
import openai
import pytest
from langchain_core.language_models import FakeListChatModel
from langgraph.store.base import GetOp, PutOp
from langgraph.store.memory import InMemoryStore

from recalld_client import Recalld
from recalld_client.agents import RecalldSession
from recalld_client.exchanges import warn_once
from recalld_client.langgraph import RecalldStore, with_memory

LABELS = [["memories", "settings"], ["ana", "ben", "Zoë /%"], ["food", "travel"]]
KEYS = ["a", "b", " ", "ключ/1"]
FILTERS = [
    None,
    {"tag": "x"},
    {"n": {"$gte": 2, "$lt": 4}},
    {"n": {"$gt": 0, "$lte": 2}, "tag": {"$ne": "x"}},
    {"deep": {"list": [1, None]}},
    {"absent": {"$eq": None}},
]


@pytest.fixture
def memory():
    with Recalld() as memory:
        yield memory


@pytest.fixture
def store(memory):
    return RecalldStore(memory, name=str(uuid4()))


def shown(item):
    return item and (item.namespace, item.key, item.value)


def test_the_store_agrees_with_langgraphs_own_on_random_operations(store):
    dice, reference = random.Random(21), InMemoryStore()
    found = dict.fromkeys(("get", "search", "list"), 0)

    def namespace(shortest=1):
        return tuple(dice.choice(labels) for labels in LABELS[: dice.randint(shortest, 3)])

    def value():
        text = dice.choice(["Likes tea.", 'NUL \0, "quotes" and 😀', ""])
        deep = {"list": dice.choice([[1, None], [], [1e300]])}
        return {"text": text, "n": dice.randint(0, 4), "tag": dice.choice("xy"), "deep": deep}

    for step in range(250):
        kind = dice.choices(["put", "delete", "batch", "get", "search", "list"], [6, 2, 1, 4, 4, 3])[0]
        place = namespace(), dice.choice(KEYS)
        if kind in ("put", "delete", "batch"):
            put = PutOp(*place, None if kind == "delete" else value(), dice.choice([None, False, ["text"]]))
            ops = [PutOp(*place, value()), GetOp(*place), put] if kind == "batch" else [put]
            ours, theirs = (list(map(shown, each.batch(ops))) for each in (store, reference))
        elif kind == "get":
            ours, theirs = (shown(each.get(*place)) for each in (store, reference))
        elif kind == "search":
            prefix, asked = (
                namespace(0),
                {"filter": dice.choice(FILTERS), "query": dice.choice([None, "tea"])},
            )
            whole = [shown(it) for it in store.search(prefix, **asked, limit=1000)]
            page = [shown(it) for it in store.search(prefix, **asked, limit=3, offset=2)]
            assert page == whole[2:5], step
            # LangGraph promises no order, and its own stores differ in it.
            ours = sorted(whole, key=repr)
            theirs = sorted(map(shown, reference.search(prefix, **asked, limit=1000)), key=repr)
        else:
            # The in-memory store also lists a namespace that was only read or has been emptied.
            filled = InMemoryStore()
            filled.batch([PutOp(*shown(it)) for it in reference.search((), limit=1000)])
            asked = {
                "prefix": dice.choice([None, namespace(), ("*", "ana")]),
                "suffix": dice.choice([None, None, ("food",), ("ben", "*")]),
                "max_depth": dice.choice([None, 1, 2]),
                "limit": dice.choice([2, 100]),
                "offset": dice.choice([0, 0, 1]),
            }
            ours, theirs = (each.list_namespaces(**asked) for each in (store, filled))
        assert ours == theirs, (step, kind)
        if kind in found:
            found[kind] += bool(ours)

    assert min(found.values()) >= 10, found


def test_an_item_is_recalled_only_for_the_user_whom_its_namespace_names(store, memory):
    ana, ben = str(uuid4()), str(uuid4())
    store.put(("memories", ana), "seat", {"text": "Likes window seats."})
    store.put(("memories", ana), "hidden", {"text": "Seat number 1."}, index=False)
    store.put(("memories", ana), "partly", {"text": "Wide seats.", "note": "Seat number 2."}, index=["text"])
    store.put((ana, "memories"), "seat", {"text": "Seat number 3."})
    store.put(("memories",), "seat", {"text": "Seat number 4."})

    def recalled(**whose):
        return {it["text"] for it in memory.recall("Which seat?", threshold=-1, **whose)["results"]}

    assert recalled(user_id=ana) == {'{"text": "Likes window seats."}', "Wide seats."}
    assert recalled(user_id=ben) == recalled() == set()
    memory.erase(user_id=ana)
    assert store.list_namespaces() == sorted([(ana, "memories"), ("memories",)])


def test_a_query_puts_the_nearest_item_first_across_users(store):
    for user, text in enumerate(["Drives a red van.", "Is allergic to peanuts.", "Plays the cello."]):
        store.put(("memories", f"user {user}"), "k", {"text": text})

    found = asyncio.run(store.asearch(("memories",), query="Which food is dangerous?"))

    assert found[0].value == {"text": "Is allergic to peanuts."}
    assert found[0].score > found[1].score >= found[2].score


def test_a_run_that_names_no_user_goes_on_and_says_so_once(memory, caplog):
    model = with_memory(FakeListChatModel(responses=["Hello."]), memory)

    assert [model.invoke("Hi").text for _ in range(2)] == ["Hello."] * 2
    assert ["gets no memory" in message for message in caplog.messages] == [True]


def test_a_node_that_follows_another_does_not_record_the_question_again(memory):
    user = {"user_id": str(uuid4())}
    model = with_memory(FakeListChatModel(responses=["A draft.", "A review."]), memory)

    draft = model.invoke("Write.", {"configurable": user})
    model.invoke(["Write.", draft], {"configurable": user})

    memory.flush()
    assert [source["text"] for source in memory.list_sources(**user)] == ["Write.", "A draft.", "A review."]


def test_a_session_gives_its_history_to_a_later_request_and_can_pop_and_clear(memory):
    binding = {"user_id": str(uuid4()), "session_id": "s1"}
    picture = {
        "type": "input_image",
        "image_url": "data:image/png;base64," + base64.b64encode(bytes(999)).decode(),
    }
    items = [
        {"role": "user", "content": [{"type": "input_text", "text": "What is this?"}, picture]},
        {"type": "reasoning", "id": "r1", "summary": []},
        {"type": "function_call", "call_id": "c1", "name": "look_up", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c1", "output": "Satay"},
        {"role": "assistant", "content": "It is satay."},
    ]

    async def use():
        first, later = (RecalldSession(memory.conversation(**binding), recall_timeout=60) for _ in range(2))
        await first.add_items(items)
        assert await first.get_items() == items
        question, *others = await later.get_items()
        assert (question["content"][1], others) == (
            {"type": "input_text", "text": "[media left out]"},
            items[1:],
        )
        assert await later.pop_item() == items[-1]
        assert (await first.get_items(limit=2), await first.get_items(limit=0)) == (items[2:4], [])
        await later.clear_session()
        assert (await first.get_items(), await first.pop_item()) == ([], None)

    asyncio.run(use())


def test_a_session_keeps_its_history_while_recalld_is_down():
    said = [{"role": "user", "content": "Hello"}]
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        with Recalld(f"http://127.0.0.1:{held.getsockname()[1]}", patience=0) as memory:
            session = RecalldSession(memory.conversation(user_id="u1"))
            asyncio.run(session.add_items(said))

            assert asyncio.run(session.get_items()) == said


def test_a_session_that_is_run_without_its_run_config_says_so_once(memory, caplog):
    warn_once.cache_clear()
    session = RecalldSession(memory.conversation(user_id=str(uuid4())), recall_timeout=60)

    async def talk():
        agent = agents.Agent("Waiter", model=agents.OpenAIResponsesModel("m", openai.AsyncOpenAI()))
        for text in ("Hello", "Goodbye"):
            await agents.Runner.run(agent, text, session=session)
        return await session.get_items()

    assert [item["role"] for item in asyncio.run(talk())] == ["user", "assistant"] * 2
    assert caplog.text.count("nothing is recalled") == 1
