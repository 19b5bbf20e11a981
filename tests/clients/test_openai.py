"""The real openai SDK, talking to a model on the loopback address."""

import asyncio
import json

import openai
import pydantic
import pytest

from recall.models import Receipt
from recalld_client import AsyncRecalld, Recalld
from recalld_client.openai import with_memory
from recalld_core.db.isolation import in_tenant
from tests.clients.loopback import secret_of

FACT = "I am allergic to peanuts."
QUESTION = "What allergies do I have?"
LOOK_UP = {"name": "look_up", "arguments": '{"dish": "satay"}'}


def sdk(model, kind=openai.OpenAI):
    return kind(base_url=model.url, api_key="none", max_retries=0)


def asking(text):
    return {
        "model": "m",
        "messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": text}],
    }


def stored(app):
    return [source["turn"] for source in app.listed("/v1/sources", user_id="u1")]


def whole(llm, request):
    return llm.chat.completions.create(**request).choices[0].message.content


def streamed(llm, request):
    with llm.chat.completions.create(**request, stream=True) as stream:
        return "".join(choice.delta.content or "" for chunk in stream for choice in chunk.choices)


def by_the_stream_helper(llm, request):
    with llm.chat.completions.stream(**request) as stream:
        return stream.get_final_completion().choices[0].message.content


def raw_and_with_options(llm, request):
    response = llm.with_options(timeout=30).chat.completions.with_raw_response.create(**request)
    return response.parse().choices[0].message.content


def check_two_conversations(model, app):
    assert model.prompts[0] == asking(FACT)["messages"]
    system, user = model.prompts[1]
    assert system == {"role": "system", "content": "Be brief."}
    assert user["content"].startswith("<recalled id=")
    assert f"{FACT}\n</memory>" in user["content"]
    assert user["content"].endswith(QUESTION)
    turns = stored(app)
    assert [turn["content"] for turn in turns] == [FACT, "I see.", QUESTION, "I see."]
    assert turns[3]["recall_ids"][0] in user["content"]


@pytest.mark.parametrize("ask", [whole, streamed, by_the_stream_helper, raw_and_with_options])
def test_the_second_conversations_prompt_holds_a_fact_from_the_first(ask, model, memory, app):
    for text in (FACT, QUESTION):
        request = asking(text)
        with memory.conversation(user_id="u1") as chat:
            assert ask(with_memory(sdk(model), chat, recall_timeout=60), request) == "I see."
        assert request == asking(text)

    check_two_conversations(model, app)


def test_the_async_sdk_remembers_too_whole_and_streamed(model, url, app):
    async def talk():
        async with (
            AsyncRecalld(url, api_key=secret_of(app)) as memory,
            sdk(model, openai.AsyncOpenAI) as plain,
        ):
            llm = with_memory(plain, memory.conversation(user_id="u1"), recall_timeout=60)
            await llm.chat.completions.create(**asking(FACT))
            await memory.flush()
            llm = with_memory(plain, memory.conversation(user_id="u1"), recall_timeout=60)
            async with llm.chat.completions.stream(**asking(QUESTION)) as stream:
                await stream.until_done()

    asyncio.run(talk())

    check_two_conversations(model, app)


@pytest.mark.parametrize("stream", [False, True])
def test_a_tool_call_is_one_exchange_with_one_recall(stream, model, memory, app):
    app.say(FACT, user_id="u1")
    model.replies += [LOOK_UP, "No: it has peanuts."]
    chat = memory.conversation(user_id="u1")
    completions = with_memory(sdk(model), chat, recall_timeout=60).chat.completions

    def reply(request):
        if not stream:
            return completions.create(**request).choices[0].message
        with completions.stream(**request) as events:
            return events.get_final_completion().choices[0].message

    request = asking("Can I eat satay, with my allergy?")
    call = reply(request)
    request["messages"] += [call, {"role": "tool", "tool_call_id": "call_1", "content": "Peanut sauce"}]
    reply(request)
    chat.flush()

    assert FACT in model.prompts[1][1]["content"]
    assert model.prompts[1][:2] == model.prompts[0]
    _, question, calling, result, answer = stored(app)
    assert (question["content"], result["content"]) == ("Can I eat satay, with my allergy?", "Peanut sauce")
    assert calling["tool_calls"] == [{"id": "call_1", "type": "function", "function": LOOK_UP}]
    with in_tenant(app.tenant.id):
        assert answer["recall_ids"] == chat.recall_ids == [str(Receipt.objects.get().id)]


def test_a_growing_history_is_recorded_once_and_not_recalled_into_its_own_prompt(model, memory, app):
    chat = memory.conversation(user_id="u1")
    llm, messages = with_memory(sdk(model), chat, recall_timeout=60), []
    for text in (FACT, QUESTION):
        messages.append({"role": "user", "content": [{"type": "text", "text": text}]})
        messages.append(llm.chat.completions.create(model="m", messages=iter(messages)).choices[0].message)
        chat.flush()

    assert [turn["role"] for turn in stored(app)] == ["user", "assistant"] * 2
    assert "<recalled" not in json.dumps(model.prompts)


def test_a_block_that_the_model_repeats_is_not_stored_as_memory(model, memory, app):
    app.add("Refunds are paid within 14 days.")
    model.replies.append(f"I was told: {app.recall('refunds')['context']}")
    with memory.conversation(user_id="u1") as chat:
        whole(with_memory(sdk(model), chat, recall_timeout=60), asking("When are refunds paid?"))

    assert "14 days" in model.prompts[0][1]["content"]
    assert len(stored(app)) == 2
    assert "14 days" not in json.dumps(stored(app))


def test_a_parsed_reply_is_recorded_as_its_text(model, memory, app):
    class Dish(pydantic.BaseModel):
        name: str

    model.replies.append('{"name": "soup"}')
    with memory.conversation(user_id="u1") as chat:
        reply = with_memory(sdk(model), chat).chat.completions.parse(
            **asking("A dish?"), response_format=Dish
        )

    assert reply.choices[0].message.parsed == Dish(name="soup")
    assert [turn["content"] for turn in stored(app)] == ["A dish?", '{"name": "soup"}']


def test_a_failed_or_unfinished_call_records_nothing_and_nor_does_the_plain_client(model, memory, app):
    plain = sdk(model)
    with memory.conversation(user_id="u1") as chat:
        llm = with_memory(plain, chat)
        model.replies.append(500)
        with pytest.raises(openai.InternalServerError):
            whole(llm, asking(FACT))
        with llm.chat.completions.create(**asking(FACT), stream=True) as abandoned:
            next(abandoned)
        model.breaks_off = True
        streamed(llm, asking(FACT))
        whole(plain, asking(FACT))

    assert stored(app) == []


def test_the_chat_goes_on_when_recalld_is_down_and_the_log_says_so(model, dead_url, caplog):
    with Recalld(dead_url, api_key="rcd_key", patience=0) as memory:
        assert whole(with_memory(sdk(model), memory.conversation(user_id="u1")), asking(FACT)) == "I see."

    assert model.prompts == [asking(FACT)["messages"]]
    assert "Answering without memory. Could not reach recalld" in caplog.text
    assert "Could not record 2 turn(s)" in caplog.text


def test_a_recall_that_hangs_is_given_up_and_the_exchange_is_still_recorded(model, gate, app, caplog):
    gate.open.clear()
    with Recalld(gate.url, api_key=secret_of(app)) as memory:
        llm = with_memory(sdk(model), memory.conversation(user_id="u1"), recall_timeout=0.05)
        assert whole(llm, asking(FACT)) == "I see."
        gate.open.set()

    assert "did not answer in time" in caplog.text
    assert len(stored(app)) == 2


def test_a_message_that_only_the_sdk_can_send_does_not_cost_the_reply(model, memory, caplog):
    llm = with_memory(sdk(model), memory.conversation(user_id="u1"))

    assert (
        whole(llm, {"model": "m", "messages": [{"role": "user", "content": FACT, "name": openai.omit}]})
        == "I see."
    )
    assert "not recorded" in caplog.text


def test_a_mistake_in_the_one_line_is_refused_at_once(model, memory):
    chat = memory.conversation(user_id="u1")
    with pytest.raises(TypeError, match="AsyncOpenAI one of AsyncRecalld"):
        with_memory(sdk(model, openai.AsyncOpenAI), chat)
    with pytest.raises(TypeError, match="'topk'"):
        with_memory(sdk(model), chat, topk=3)
