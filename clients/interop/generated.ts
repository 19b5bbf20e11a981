// A client whose types are generated from openapi.json.
import assert from "node:assert/strict";
import createClient from "openapi-fetch";
import type { paths } from "./recalld.js";

const memory = createClient<paths>({
  baseUrl: process.env.RECALLD_URL,
  headers: { Authorization: `Bearer ${process.env.RECALLD_API_KEY}` },
});

const written = await memory.POST("/v1/sources", { body: { text: "Refunds are paid within 14 days." } });
assert.equal(written.data?.status, "ready");

const found = await memory.POST("/v1/recall", { body: { query: "When do I get my money back?" } });
assert.equal(found.data?.results[0].source_id, written.data.id);

// @ts-expect-error: the types know that a recall needs its query
const refused = await memory.POST("/v1/recall", { body: { top_k: 3 } });
assert.deepEqual(Object.keys(refused.error?.errors ?? {}), ["query"]);
