"""The real openai SDK, talking to a model on the loopback address."""

import asyncio
import base64
import json

import openai
import pydantic
import pytest

from recall.models import Receipt
from recalld_client import AsyncRecalld, Recalld
from recalld_client.exchanges import warn_once
from recalld_client.openai import with_memory
from recalld_core.db.isolation import in_tenant
from tests.clients.loopback import chunk, secret_of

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


def by_the_beta_resource(llm, request):
    return llm.beta.chat.completions.create(**request).choices[0].message.content


def as_a_streaming_response(llm, request):
    with llm.chat.completions.with_streaming_response.create(**request) as response:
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


@pytest.mark.parametrize(
    "ask",
    [
        whole,
        streamed,
        by_the_stream_helper,
        raw_and_with_options,
        by_the_beta_resource,
        as_a_streaming_response,
    ],
)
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
    assert f"user: {FACT}" not in json.dumps(model.prompts)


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
        with pytest.raises(openai.APIConnectionError):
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


def test_a_field_that_only_the_sdk_can_send_costs_neither_the_reply_nor_the_record(model, memory, app):
    request = {"model": "m", "messages": [{"role": "user", "content": FACT, "name": openai.omit}]}
    with memory.conversation(user_id="u1") as chat:
        assert whole(with_memory(sdk(model), chat), request) == "I see."

    assert [turn["content"] for turn in stored(app)] == [FACT, "I see."]


def test_a_mistake_in_the_one_line_is_refused_at_once(model, memory):
    chat = memory.conversation(user_id="u1")
    with pytest.raises(TypeError, match="AsyncOpenAI one of AsyncRecalld"):
        with_memory(sdk(model, openai.AsyncOpenAI), chat)
    with pytest.raises(TypeError, match="'topk'"):
        with_memory(sdk(model), chat, topk=3)
    with pytest.raises(TypeError, match="a client of openai or anthropic, and not a Completions"):
        with_memory(sdk(model).chat.completions, chat)


@pytest.fixture
def llm(model, memory):
    return with_memory(sdk(model), memory.conversation(user_id="u1"), recall_timeout=60)


def texts(memory):
    memory.flush()
    return [source["text"] for source in memory.list_sources(user_id="u1")]


def test_a_prefill_is_recorded_as_the_start_of_the_reply_and_a_continuation_repeats_nothing(
    llm, model, memory
):
    model.replies += [" no peanuts", " or sesame."]
    question = {"role": "user", "content": FACT}

    for start in ("Noted:", "Noted: no peanuts"):
        whole(llm, {"model": "m", "messages": [question, {"role": "assistant", "content": start}]})

    assert texts(memory) == [FACT, "Noted: no peanuts", " or sesame."]


def call(name, arguments, **fields):
    return {"function": {"name": name, "arguments": arguments}, **fields}


@pytest.mark.parametrize(
    "pieces",
    [
        [call("a", '{"n":', id="1"), call(None, "1}"), call("b", "{}", id="2")],
        [
            call("a", '{"n":', id="1", index=0),
            call("a", "1}", id="1", index=0),
            call("b", "{}", id="2", index=0),
        ],
        [call("a", '{"n":', id="1", index=0), call("b", "{}", id="2", index=1), call(None, "1}", index=0)],
        [call("a", '{"n":1}'), call("b", "{}")],
    ],
    ids=["no index", "one index", "interleaved", "no id"],
)
def test_streamed_tool_calls_stay_apart(pieces, llm, model, memory, app):
    model.replies.append([*(chunk({"tool_calls": [piece]}) for piece in pieces), "[DONE]"])

    streamed(llm, asking(FACT))

    memory.flush()
    assert [each["function"] for each in stored(app)[1]["tool_calls"]] == [
        {"name": "a", "arguments": '{"n":1}'},
        {"name": "b", "arguments": "{}"},
    ]


THINKING = {"type": "thinking", "thinking": [{"type": "text", "text": "Hmm."}]}


@pytest.mark.parametrize(
    "events",
    [
        [
            chunk({"content": [THINKING, {"type": "text", "text": "No "}]}),
            chunk({"content": "satay."}),
            "[DONE]",
        ],
        [chunk({"content": "No satay."}), "[DONE]"],
        [chunk({"content": "No satay."})],
        [
            chunk({"audio": {"id": "a1", "transcript": "No ", "data": "AAAA"}}),
            chunk({"audio": {"transcript": "satay."}}),
        ],
    ],
    ids=["content is a list", "no finish_reason", "no ending at all", "audio"],
)
def test_an_unusual_stream_is_recorded_and_can_be_recalled(events, llm, model, memory):
    model.replies.append(events)

    list(llm.chat.completions.create(**asking(FACT), stream=True))

    assert texts(memory) == [FACT, "No satay."]
    assert "No satay." in memory.recall("No satay?", user_id="u1", threshold=-1)["context"]


def test_a_stream_that_ends_in_an_error_records_nothing(llm, model, memory):
    model.replies.append([chunk({"content": "No"}), {"error": {"message": "Overloaded."}}])

    with pytest.raises(openai.APIError):
        streamed(llm, asking(FACT))

    assert texts(memory) == []


def test_pictures_and_sound_reach_the_model_but_their_bytes_are_not_stored(llm, model, memory, app):
    data = base64.b64encode(bytes(3_000_000)).decode()
    linked = {"type": "image_url", "image_url": {"url": "https://example.com/rash.png"}}
    parts = [
        {"type": "text", "text": "Is this a rash?"},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}},
        {"type": "input_audio", "input_audio": {"data": data, "format": "wav"}},
        {"type": "file", "file": {"filename": "notes.pdf", "file_data": data}},
        linked,
    ]

    whole(llm, asking(parts))

    assert model.prompts[0][1]["content"] == parts
    assert texts(memory) == ["Is this a rash?", "I see."]
    assert len(json.dumps(stored(app))) < 2000
    assert stored(app)[0]["content"][-1] == linked


def test_a_conversation_made_for_each_request_recalls_nothing_that_its_prompt_has(model, memory, app):
    app.say("The blue kettle came with a dented lid.", user_id="u1")
    model.replies.append("<think>Be kind.</think>Sorry that the kettle leaks.")
    messages = []
    for text in ("The blue kettle leaks at the spout.", "What is wrong with the blue kettle?"):
        messages.append({"role": "user", "content": text})
        with memory.conversation(user_id="u1") as chat:
            llm = with_memory(sdk(model), chat, recall_timeout=60, threshold=-1)
            messages.append(llm.chat.completions.create(model="m", messages=messages).choices[0].message)

    assert "dented lid" in model.prompts[1][-1]["content"]
    assert "leaks" not in model.prompts[1][-1]["content"]
    with in_tenant(app.tenant.id):
        assert "leaks" not in str([receipt.request for receipt in Receipt.objects.all()])


@pytest.mark.parametrize("stream", [False, True])
def test_the_responses_api_remembers_through_a_tool_call_that_the_provider_holds(
    stream, llm, model, memory, app
):
    def respond(**request):
        if not stream:
            return llm.responses.create(model="m", **request)
        with llm.responses.stream(model="m", **request) as events:
            return events.get_final_response()

    app.say(FACT, user_id="u1")
    model.replies += [LOOK_UP, "No satay."]
    result = {"type": "function_call_output", "call_id": "call_1", "output": "Peanut sauce"}

    respond(input=[result], previous_response_id=respond(input=QUESTION).id)

    assert FACT in model.prompts[0][0]["content"]
    assert model.prompts[1] == [result]
    assert texts(memory) == [FACT, QUESTION, "", "", "No satay."]
    assert stored(app)[-1]["recall_ids"][0] in model.prompts[0][0]["content"]


def test_words_before_a_function_call_do_not_take_the_recall_from_the_answer(memory, app):
    chat = memory.conversation(user_id="u1")
    recall_id = chat.recall(QUESTION)["recall_id"]

    chat.record({"role": "assistant", "content": "Let me look."}, {"type": "function_call", **LOOK_UP})
    chat.record({"role": "assistant", "content": [{"type": "tool_use", "id": "t2", "name": "look_up"}]})
    chat.record({"role": "assistant", "content": "Peanuts."})

    assert [turn.get("recall_ids") for turn in stored(app)] == [[recall_id], None, [recall_id], [recall_id]]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_call_that_gets_no_memory_says_so_once(llm, caplog):
    warn_once.cache_clear()
    for _ in range(2):
        llm.completions.create(model="m", prompt="Once upon a time")
        with pytest.raises(Exception, match="HTTP"), llm.responses.connect():  # The model has no WebSocket.
            pass

    assert [message.partition(" gets no memory")[0] for message in caplog.messages] == [
        "A call of /completions",
        "A WebSocket, such as the Realtime API's,",
    ]


def test_wrapping_a_wrapped_client_replaces_its_conversation(llm, memory, app):
    whole(with_memory(llm, memory.conversation(user_id="u2")), asking(FACT))

    assert texts(memory) == []
    assert len(app.listed("/v1/sources", user_id="u2")) == 2
