// Tests of the packed TypeScript client, against a real service. `test_stacks` compiles and runs them.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { generateText, wrapLanguageModel } from "ai";
import { MockLanguageModelV3 } from "ai/test";
import OpenAI from "openai";
import * as recalld from "recalld-client";

const { Recalld, memoryMiddleware, withMemory } = recalld;
const memory = new Recalld();
const quiet = { warn() {}, error() {} };
const said = (content: string, more = {}) => ({ role: "user" as const, content, ...more });
const sourcesOf = (user_id: string) => memory.flush().then(() => memory.listSources({ user_id }).all());
const textsOf = async (user_id: string) => (await sourcesOf(user_id)).map((source) => source.text);

/** Return a `fetch` that has one fault for each of its first calls. "lose" drops an answer that was given. */
function faulty(...faults: (Response | "lose" | "pass")[]): typeof fetch {
  return async (url, request) => {
    const fault = faults.shift();
    if (fault instanceof Response) return fault;
    const response = await fetch(url, request);
    if (fault === "lose") throw new TypeError("fetch failed");
    return response;
  };
}

test("every operation has a method that sends its verb and path", async () => {
  const sent: string[] = [];
  const client: any = new Recalld({
    async fetch(url, request) {
      sent.push(`${request?.method} ${new URL(String(url)).pathname}`);
      return new Response(null, { status: 400 });
    },
  });
  const expected: string[] = [];
  for (const [path, verbs] of Object.entries<object>(JSON.parse(readFileSync(process.env.OPENAPI!, "utf8")).paths)) {
    for (const [verb, { operationId }] of Object.entries(verbs)) {
      const fields = Object.fromEntries([...path.matchAll(/\{(\w+)\}/g)].map(([, name]) => [name, name]));
      const result = client[operationId.replace(/_./g, (it: string) => it[1].toUpperCase())](fields);
      await assert.rejects(result.all?.() ?? result, recalld.Misconfigured);
      expected.push(`${verb.toUpperCase()} ${path.replace(/[{}]/g, "")}`);
    }
  }
  assert.deepEqual(sent, expected);
});

test("a list goes through every page, and never lists everyone by mistake", async () => {
  const texts = ["One", "Two", "Three", "Four", "Five"];
  await memory.addSources({ sources: texts.map((text) => ({ text, user_id: "pages", occurred_at: new Date(0) })) });

  const found = await memory.listSources({ user_id: "pages", limit: 2 }).all();

  assert.deepEqual(found.map((it) => [it.text, Date.parse(it.occurred_at)]), texts.map((text) => [text, 0]));
  await assert.rejects(memory.listSources({ user_id: undefined }).all(), /user_id is undefined/);
  await assert.rejects(memory.addSource({ text: "Mine", user_id: undefined }), /user_id is undefined/);
  await assert.rejects(memory.withdrawSource({ id: ".." }), /not an id/);
});

test("files go up and come down", async () => {
  const file = new File(["# Hours\n\nOpen until six."], "hours.md");

  const { id } = await memory.addSource({ file, user_id: "files", metadata: { floor: 2 } });

  assert.deepEqual((await memory.getSource({ id })).metadata, { floor: 2 });
  assert.match(await (await memory.downloadCsv("listHistory", { user_id: "files" })).text(), /until six/);
  assert.match(await (await memory.export({ user_id: "files" })).text(), /^PK/);
  assert.equal(await memory.withdrawSource({ id }), undefined);
});

test("errors have types, and name their cause", async () => {
  // @ts-expect-error: a recall needs its query
  const refused = await memory.recall({ top_k: 3 }).catch((error) => error);
  assert.ok(refused instanceof recalld.Invalid);
  assert.deepEqual([refused.status, Object.keys(refused.errors)], [400, ["query"]]);
  // @ts-expect-error: a mistyped field
  await assert.rejects(memory.addSource({ text: "Mine", userId: "u1" }), recalld.Invalid);
  await assert.rejects(new Recalld({ apiKey: "rcd_wrong" }).getStats(), recalld.Unauthorized);
  await assert.rejects(new Recalld({ fetch: faulty("lose"), retries: 0 }).getStats(), recalld.Unreachable);
  await assert.rejects(new Recalld({ fetch: faulty(new Response("<html>")) }).getStats(), /is not recalld/);
  assert.throws(() => new Recalld({ url: "localhost:8000" }), recalld.Misconfigured);
  assert.throws(() => memory.conversation({ user_id: undefined }), /needs a user_id or a case_id/);
});

test("a write whose answer is lost is stored once", async () => {
  const busy = new Response(null, { status: 503, headers: { "Retry-After": "0" } });

  await new Recalld({ fetch: faulty("lose", busy) }).addSource({ text: "Once", user_id: "retries" });

  assert.deepEqual(await textsOf("retries"), ["Once"]);
});

test("background turns arrive once and in order, and a bad one is handed back", async () => {
  const failures: recalld.Unrecorded[] = [];
  const kept: Promise<unknown>[] = [];
  const client = new Recalld({
    fetch: faulty("lose", "pass", "lose"),
    logger: quiet,
    onError: (failure) => failures.push(failure),
    waitUntil: (sending) => kept.push(sending),
  });
  const chat = client.conversation({ user_id: "queue", background: true });
  const texts = Array.from({ length: 60 }, (_, number) => `Turn ${number}`);

  for (const text of texts) void chat.record(said(text, text === "Turn 7" ? { index: "no" } : { index: false }));
  await Promise.all(kept);
  await client.close();
  await chat.record(said("Late"));

  assert.deepEqual(await textsOf("queue"), texts.filter((text) => text !== "Turn 7"));
  assert.deepEqual(
    failures.map(({ turns, error }) => [turns[0].content, (error as Error).name]),
    [["Turn 7", "Invalid"], ["Late", "NotQueued"]],
  );
});

test("a conversation links its answer and its thumb to its recall, and clears only its own", async () => {
  await memory.conversation({ user_id: "chat" }).record(said("From yesterday."));
  const chat = memory.conversation({ user_id: "chat" });
  const { recall_id } = await chat.recall("Where is my parcel?");
  await chat.recordPair("Where is my parcel?", "In Leeds.");

  assert.deepEqual((await sourcesOf("chat"))[1].turn?.recall_ids, [recall_id]);
  assert.equal(await chat.thumb({ up: true }), true);
  assert.deepEqual([await chat.count(), await chat.clear({ sessionOnly: true }), await chat.count()], [2, 1, 1]);
});

/** Return an openai client with memory, whose model streams these deltas and no `finish_reason`. */
function streaming(chat: recalld.Conversation, deltas: object[], prompts: any[] = []): OpenAI {
  const events = deltas.map((delta) => `data: ${JSON.stringify({ choices: [{ index: 0, delta }] })}\n\n`);
  const fetch = async (_: unknown, request?: RequestInit) => {
    prompts.push(JSON.parse(String(request?.body)).messages);
    return new Response(events.join(""), { headers: { "Content-Type": "text/event-stream" } });
  };
  const client = new OpenAI({ baseURL: process.env.RECALLD_URL, apiKey: "none", fetch });
  return withMemory(client, chat, { recallTimeout: 60_000, threshold: -1 });
}

async function ask(llm: OpenAI, ...messages: OpenAI.ChatCompletionMessageParam[]): Promise<void> {
  for await (const _ of await llm.chat.completions.create({ model: "m", messages, stream: true }));
}

test("a prefill, a list of parts, calls with no index, a picture and a transcript are recorded rightly", async () => {
  const chat = memory.conversation({ user_id: "gaps" });
  const url = `data:image/png;base64,${"A".repeat(4_000_000)}`;
  const call = (id?: string, name?: string) => ({ tool_calls: [{ id, function: { name, arguments: id ? "{" : "}" } }] });
  const picture: OpenAI.ChatCompletionContentPart[] = [{ type: "text", text: "Look." }, { type: "image_url", image_url: { url } }];

  await ask(streaming(chat, [{ content: [{ type: "text", text: " satay." }] }]), said("Satay?"), { role: "assistant", content: "No" });
  await ask(streaming(chat, [call("1", "a"), call(), call("2", "b"), call()]), { role: "user", content: picture });
  await ask(streaming(chat, [{ audio: { transcript: "Good" } }, { audio: { transcript: "bye." } }]), said("Bye."));

  const sources = await sourcesOf("gaps");
  assert.deepEqual(sources.map((it) => it.text), ["Satay?", "No satay.", "Look.", "", "Bye.", "Goodbye."]);
  assert.deepEqual(
    (sources[3].turn?.tool_calls as any[]).map((it) => [it.id, it.function.name, it.function.arguments]),
    [["1", "a", "{}"], ["2", "b", "{}"]],
  );
  assert.ok(JSON.stringify(sources[2].turn).length < 1000);
});

test("a conversation made for each request recalls nothing that its prompt has", async () => {
  await memory.conversation({ user_id: "web" }).record(said("The kettle came with a dented lid."));
  const prompts: any[] = [];
  const anew = () => streaming(memory.conversation({ user_id: "web" }), [{ content: "Sorry that it leaks." }], prompts);

  await ask(anew(), said("The kettle leaks."));
  await memory.flush();
  await ask(anew(), said("The kettle leaks."), { role: "assistant", content: "Sorry that it leaks." }, said("What is wrong?"));

  assert.match(prompts[1][2].content, /dented lid/);
  assert.doesNotMatch(prompts[1][2].content, /leaks/);
});

test("a call that gets no memory says so once", async () => {
  const warnings: string[] = [];
  const client = new Recalld({ logger: { ...quiet, warn: (message) => warnings.push(message) } });
  const llm = streaming(client.conversation({ user_id: "u1" }), []);

  for (const prompt of ["Once", "Twice"]) await llm.completions.create({ model: "m", prompt });

  assert.deepEqual(warnings, ["recalld: This call of /completions gets no memory: nothing is recalled or recorded."]);
});

test("the AI SDK's middleware stores no file's bytes", async () => {
  const middleware = memoryMiddleware(memory.conversation({ user_id: "bytes" }));
  const reply: any = { content: [{ type: "text", text: "A cat." }], finishReason: {}, usage: { inputTokens: {}, outputTokens: {} } };
  const model = wrapLanguageModel({ model: new MockLanguageModelV3({ doGenerate: { ...reply, warnings: [] } }), middleware });
  const file = { type: "file" as const, mediaType: "image/png", data: new Uint8Array(3_000_000) };

  await generateText({ model, messages: [{ role: "user", content: [{ type: "text", text: "Look." }, file] }] });

  assert.deepEqual(await textsOf("bytes"), ["Look.", "A cat."]);
  assert.ok(JSON.stringify(await sourcesOf("bytes")).length < 3000);
});
