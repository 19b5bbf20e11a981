/** Read and change chat messages, in the forms that the common SDKs give them. */

/** This is a message, or an item of the Responses API that nobody said, such as a function call. */
export type Item = Record<string, any>;

const ASKING_ROLES = ["user", "human"];
const ANSWERING_ROLES = ["assistant", "ai", "model", "agent", "bot"];
const TEXT_PARTS = ["text", "input_text", "output_text"];
const CALL_PARTS = ["tool_use", "tool-call"];
/** These items of the Responses API come from the model, as does every item whose type ends in `_call`. */
const MODEL_ITEMS = ["reasoning", "item_reference", "compaction", "mcp_list_tools", "mcp_approval_request"];
const MEDIA_FIELDS = ["data", "base64", "file_data", "result"];
const LEFT_OUT = "[media left out]";
const NOT_BASE64 = /[^\w+/=\r\n-]/;

export function roleOf(item: Item): string {
  return String(item.role ?? item.type).toLowerCase();
}

/** Return the words of a message, joined as the server joins them. */
export function textOf(message: Item): string {
  if (message.content && typeof message.content === "string") return message.content;
  const texts = partsOf(message).map((it) => (TEXT_PARTS.includes(it.type ?? "text") ? it.text : transcriptOf(it)));
  return (texts.length ? texts : [transcriptOf(message)]).filter((it) => it && typeof it === "string").join("\n");
}

/** Return whether a user said this. Anthropic gives the results of tools the user's role too. */
export function isQuestion(item: Item): boolean {
  const hasResults = partsOf(item).some((part) => part.type === "tool_result");
  return ASKING_ROLES.includes(roleOf(item)) && (!hasResults || textOf(item) !== "");
}

export function isFromModel(item: Item): boolean {
  return [...ANSWERING_ROLES, ...MODEL_ITEMS].includes(roleOf(item)) || roleOf(item).endsWith("_call");
}

export function callsATool(item: Item): boolean {
  const hasCall = partsOf(item).some((part) => CALL_PARTS.includes(part.type) && !part.providerExecuted);
  return Boolean(hasCall || item.tool_calls?.length || item.function_call || roleOf(item).endsWith("_call"));
}

/** Return the turns that answer a question. Words that lead to a tool call are only a step on the way. */
export function answers(turns: Item[]): Item[] {
  return turns.filter((turn, at) => {
    const next = turns.slice(at).find((it) => isQuestion(it) || callsATool(it));
    return "response" in turn || (ANSWERING_ROLES.includes(roleOf(turn)) && !(next && callsATool(next)));
  });
}

/** Return the last answer and the model's turns that led to it. Any of them may repeat recalled text. */
export function latestReply(turns: Item[]): Item[] {
  const reply: Item[] = [];
  for (const turn of turns.toReversed()) {
    const speaks = turn.content?.length || !callsATool(turn);
    if ("response" in turn || (ANSWERING_ROLES.includes(roleOf(turn)) && speaks)) reply.push(turn);
    if (reply.length && ("prompt" in turn || isQuestion(turn))) break;
  }
  return reply;
}

/** Return a message in which a short note stands for the bytes of each picture, sound and file. */
export function withoutMedia(value: any, field = ""): any {
  if (ArrayBuffer.isView(value) || value instanceof ArrayBuffer) return LEFT_OUT;
  if (typeof value?.toJSON === "function") return withoutMedia(value.toJSON(), field);
  if (Array.isArray(value)) return value.map((inner) => withoutMedia(inner, field));
  if (value && typeof value === "object") {
    return Object.fromEntries(Object.entries(value).map(([name, inner]) => [name, withoutMedia(inner, name)]));
  }
  if (typeof value !== "string" || field === "content" || field === "text") return value;
  const start = /^data:[^,\s]*;base64,/.exec(value)?.[0];
  const mayBeMedia = start || (MEDIA_FIELDS.includes(field) && value.length >= 256);
  return mayBeMedia && !NOT_BASE64.test(value.slice(start?.length)) ? LEFT_OUT : value;
}

function partsOf(message: Item): Item[] {
  const parts: unknown[] = Array.isArray(message.content) ? message.content : [];
  return parts.map((part) => (typeof part === "string" ? { text: part } : (part ?? {})));
}

function transcriptOf(holder: Item): unknown {
  return holder.transcript ?? holder.audio?.transcript ?? holder.input_audio?.transcript;
}
