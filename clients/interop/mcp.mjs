// The tools through the TypeScript SDK: `node mcp.mjs 1` for its older line, `node mcp.mjs 2` for today's.
import assert from "node:assert/strict";

const older = process.argv[2] === "1";
const { Client, StreamableHTTPClientTransport } = older
  ? {
      ...(await import("@modelcontextprotocol/sdk/client/index.js")),
      ...(await import("@modelcontextprotocol/sdk/client/streamableHttp.js")),
    }
  : await import("@modelcontextprotocol/client");

async function connect(user) {
  const client = new Client({ name: "interop", version: "1" }, older ? {} : { versionNegotiation: { mode: "auto" } });
  const transport = new StreamableHTTPClientTransport(new URL(`${process.env.RECALLD_URL}/mcp?user_id=${user}`), {
    requestInit: { headers: { Authorization: `Bearer ${process.env.RECALLD_API_KEY}` } },
  });
  await client.connect(transport);
  assert.equal(transport.protocolVersion, older ? "2025-11-25" : "2026-07-28");
  return client;
}

async function call(client, name, args) {
  const result = await client.callTool({ name, arguments: args });
  assert.ok(!result.isError, result.content[0].text);
  return result.structuredContent;
}

const [one, other] = [await connect("u1"), await connect("u2")];
const question = { query: "What allergies do I have?" };

const { tools } = await one.listTools();
assert.deepEqual(tools.map((tool) => tool.name), ["recall", "remember", "feedback", "forget", "profile", "correct"]);

const { source_id } = await call(one, "remember", { text: "I am allergic to peanuts." });
const { recall_id, context } = await call(one, "recall", question);
assert.match(context, /peanuts/);
assert.deepEqual((await call(other, "recall", question)).results, []);
assert.ok((await other.callTool({ name: "forget", arguments: { source_id } })).isError);

assert.deepEqual((await call(one, "profile", {})).facts.map((fact) => fact.source_id), [source_id]);
await call(one, "feedback", { recall_id, signal: "helpful" });
await call(one, "forget", { source_id });
assert.deepEqual((await call(one, "recall", question)).results, []);

await Promise.all([one.close(), other.close()]);
