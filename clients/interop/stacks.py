"""A chat program in each Python stack. `test_stacks` runs this where the SDKs are installed.

Each line of its input is a job, and each line of its output says what the job gave or raised.
"""

import asyncio
import io
import json
import sys
import traceback
from contextlib import redirect_stdout
from functools import partial

import agents
import anthropic
import openai
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from recalld_client import AsyncRecalld, Recalld
from recalld_client import langgraph as recalld_langgraph
from recalld_client.agents import RecalldSession
from recalld_client.anthropic import with_memory

PATIENT = {"recall_timeout": 60}


def look_up(dish: str) -> str:
    """Look up what a dish holds."""
    return "Peanut sauce"


async def done(result):
    """One program serves an SDK's blocking client and its async client."""
    return await result if hasattr(result, "__await__") else result


async def final(manager, getter):
    if hasattr(manager, "__aenter__"):
        async with manager as stream:
            return await getattr(stream, getter)()
    with manager as stream:
        return getattr(stream, getter)()


def wrapped(blocking, awaiting, memory, user):
    kind = awaiting if isinstance(memory, AsyncRecalld) else blocking
    return with_memory(kind(max_retries=0), memory.conversation(user_id=user), **PATIENT)


async def chat_completions(memory, user, text, stream):
    api = wrapped(openai.OpenAI, openai.AsyncOpenAI, memory, user).chat.completions
    request = {"model": "m", "messages": [{"role": "user", "content": text}]}
    while True:
        reply = (
            final(api.stream(**request), "get_final_completion") if stream else done(api.create(**request))
        )
        message = (await reply).choices[0].message
        if not message.tool_calls:
            return message.content
        result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": look_up("")}
        request["messages"] += [message, result]


async def responses(memory, user, text, stream):
    api = wrapped(openai.OpenAI, openai.AsyncOpenAI, memory, user).responses
    request = {"model": "m", "input": [{"role": "user", "content": text}]}
    while True:
        reply = await (
            final(api.stream(**request), "get_final_response") if stream else done(api.create(**request))
        )
        if reply.output_text:
            return reply.output_text
        result = {"type": "function_call_output", "call_id": reply.output[0].call_id, "output": look_up("")}
        request["input"] += [*reply.output, result]


async def anthropic_messages(memory, user, text, stream, beta=False):
    llm = wrapped(anthropic.Anthropic, anthropic.AsyncAnthropic, memory, user)
    api = (llm.beta if beta else llm).messages
    request = {"model": "m", "max_tokens": 100, "messages": [{"role": "user", "content": text}]}
    while True:
        reply = await (
            final(api.stream(**request), "get_final_message") if stream else done(api.create(**request))
        )
        if reply.stop_reason != "tool_use":
            return reply.content[0].text
        result = {"type": "tool_result", "tool_use_id": reply.content[0].id, "content": look_up("")}
        request["messages"] += [
            {"role": "assistant", "content": reply.content},
            {"role": "user", "content": [result]},
        ]


async def run_graph(graph, memory, text, stream, **run):
    state, awaits = {"messages": [{"role": "user", "content": text}]}, isinstance(memory, AsyncRecalld)
    if not stream:
        state = await done((graph.ainvoke if awaits else graph.invoke)(state, **run))
        assert "<recalled" not in str(state)
        return state["messages"][-1].text
    run["stream_mode"] = "messages"
    pieces = [it async for it in graph.astream(state, **run)] if awaits else list(graph.stream(state, **run))
    assert len(pieces) > 2, "The reply came in one piece."
    return "".join(piece.text for piece, _ in pieces if isinstance(piece, AIMessage))


async def langgraph_node(memory, user, text, stream):
    model = recalld_langgraph.with_memory(ChatOpenAI(model="m").bind_tools([look_up]), memory, **PATIENT)

    def answer(state):
        return {"messages": [model.invoke(state["messages"])]}

    async def answer_async(state):
        return {"messages": [await model.ainvoke(state["messages"])]}

    graph = StateGraph(MessagesState)
    graph.add_node("model", answer_async if isinstance(memory, AsyncRecalld) else answer)
    graph.add_node("tools", ToolNode([look_up])).add_edge(START, "model").add_edge("tools", "model")
    graph.add_conditional_edges("model", tools_condition)
    return await run_graph(graph.compile(), memory, text, stream, context={"user_id": user})


async def langgraph_agent(memory, user, text, stream):
    middleware = [recalld_langgraph.MemoryMiddleware(memory, **PATIENT)]
    agent = create_agent(ChatOpenAI(model="m"), [look_up], middleware=middleware)
    return await run_graph(agent, memory, text, stream, config={"configurable": {"user_id": user}})


async def openai_agents(memory, user, text, stream):
    session = RecalldSession(memory.conversation(user_id=user), **PATIENT)
    model = agents.OpenAIResponsesModel("m", openai.AsyncOpenAI())
    agent = agents.Agent("Waiter", model=model, tools=[agents.function_tool(look_up)])
    run = {"session": session, "run_config": session.run_config(tracing_disabled=True)}
    if not stream:
        return (await agents.Runner.run(agent, text, **run)).final_output
    result = agents.Runner.run_streamed(agent, text, **run)
    async for _ in result.stream_events():
        pass
    return result.final_output


STACKS = {
    "chat completions": chat_completions,
    "responses": responses,
    "anthropic": anthropic_messages,
    "anthropic beta": partial(anthropic_messages, beta=True),
    "langgraph node": langgraph_node,
    "langgraph agent": langgraph_agent,
    "openai agents": openai_agents,
}


async def chat(stack, url, **said):
    memory = (AsyncRecalld if stack.endswith(", async") else Recalld)(url, patience=0)
    try:
        return await STACKS[stack.removesuffix(", async")](memory, **said)
    finally:
        await done(memory.close())


def printed_by(code):
    with redirect_stdout(io.StringIO()) as output:
        exec(code, {})
    return output.getvalue()


with asyncio.Runner() as runner:
    for job in map(json.loads, sys.stdin):
        try:
            outcome = {"gave": printed_by(job["code"]) if "code" in job else runner.run(chat(**job))}
        except Exception:
            outcome = {"raised": traceback.format_exc()}
        print(json.dumps(outcome), flush=True)
