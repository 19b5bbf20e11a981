/**
 * Add memory to the chat completions and the Responses API of the `openai` package.
 *
 * Memory is added in the client's `fetch`, so that it also covers helpers such as `parse`, `stream` and `runTools`.
 */

import type { Conversation } from "./conversation.js";
import { Exchanges, type MemoryOptions } from "./exchanges.js";
import type { Item } from "./messages.js";
import { ChatReply, type Reply, ResponsesReply } from "./replies.js";
import { parsed } from "./wire.js";

/** These routes also have a model answer someone. */
const WITHOUT_MEMORY = /\/(completions|responses|batches)$|\/(threads|realtime|live|chatkit|agents\/sessions)\b/;

/** This leads from each `fetch` with memory to the `fetch` that it wraps. */
const plainFetches = new WeakMap<typeof fetch, typeof fetch>();

/**
 * Return a copy of `client` whose calls of a model recall first, and are recorded in the background.
 *
 * If a recall fails or takes too long, the failure is logged and the chat goes on without memory.
 */
export function withMemory<Client extends { withOptions(options: any): unknown }>(
  client: Client,
  conversation: Conversation,
  options: MemoryOptions = {},
): Client {
  const exchanges = new Exchanges(conversation, options);
  const given = (client as { fetch?: typeof fetch }).fetch ?? fetch;
  const send = plainFetches.get(given) ?? given;

  const remembering: typeof fetch = async (url, request) => {
    if (request?.method?.toUpperCase() !== "POST") return send(url, request);
    const path = new URL(url instanceof Request ? url.url : url).pathname;
    const reply = replyOf(path);
    const body = reply && typeof request.body === "string" ? parsed(request.body) : undefined;
    const asked = reply && body?.[reply.promptField];
    if (!reply || !asked) {
      const route = WITHOUT_MEMORY.exec(path)?.[0];
      if (route) exchanges.warnOnce(`This call of ${route} gets no memory: nothing is recalled or recorded.`);
      return send(url, request);
    }

    const prompt: Item[] = typeof asked === "string" ? [{ role: "user", content: asked }] : asked;
    const continuesSession = Boolean(body.previous_response_id || body.conversation);
    const sent = await exchanges.withContext(prompt, { textPart: reply.textPart, continuesSession });
    const changed = sent === prompt ? {} : { body: JSON.stringify({ ...body, [reply.promptField]: sent }) };
    const response = await send(url, { ...request, ...changed });
    if (!response.ok || !response.body) return response;
    const streamed = !response.headers.get("Content-Type")?.includes("json");
    const watched = response.body.pipeThrough(watching(reply, streamed, () => exchanges.record(prompt, reply.items())));
    return Object.defineProperty(new Response(watched, response), "url", { value: response.url });
  };

  plainFetches.set(remembering, send);
  return client.withOptions({ fetch: remembering }) as Client;
}

function replyOf(path: string): Reply | undefined {
  if (path.endsWith("/chat/completions")) return new ChatReply();
  return path.endsWith("/responses") ? new ResponsesReply() : undefined;
}

/** Pass a reply's bytes on, and call `finished` once it is complete, unless it breaks off or fails. */
function watching(reply: Reply, streamed: boolean, finished: () => void): TransformStream<Uint8Array, Uint8Array> {
  const decoder = new TextDecoder();
  let unread = "";
  let done = false;

  function finish(): void {
    if (!done) finished();
    done = true;
  }

  function take(line: string): void {
    if (done || (streamed && !line.startsWith("data:"))) return;
    const data = line.replace(/^data:/, "").trim();
    if (data === "[DONE]") return finish();
    const event = parsed(data) ?? {};
    if (event.error || event.type === "error") done = true;
    else if (!streamed) reply.read(event);
    else if (reply.add(event)) finish();
  }

  return new TransformStream({
    transform(bytes, controller) {
      const text = decoder.decode(bytes, { stream: true });
      const [first = "", ...others] = streamed ? text.split(/[\r\n]/) : [text];
      const lines = [unread + first, ...others];
      unread = lines.pop()!;
      lines.forEach(take);
      controller.enqueue(bytes);
    },
    flush() {
      take(unread);
      finish();
    },
  });
}
