/** Read a model's reply, whole or streamed, from chat completions or the Responses API. */

import type { Item } from "./messages.js";

export interface Reply {
  readonly promptField: string;
  readonly textPart: string;
  /** Take a reply that came whole. */
  read(body: Item): void;
  /** Take an event of a stream, and return whether it ends the reply. */
  add(event: Item): boolean;
  items(): Item[];
}

/** This reads the first choice of a chat completion. */
export class ChatReply implements Reply {
  readonly promptField = "messages";
  readonly textPart = "text";
  #message: Item = {};
  readonly #calls: { index: number | undefined; call: Item }[] = [];

  read(body: Item): void {
    this.#message = body.choices?.[0]?.message ?? {};
  }

  add(event: Item): boolean {
    const choice = event.choices?.find((it: Item) => !it.index);
    const delta = choice?.delta ?? {};
    // Mistral sends lists of parts, in which reasoning is a part of its own.
    for (const part of [delta.content].flat()) {
      const isText = typeof part === "string" || (part?.type ?? "text") === "text";
      if (isText) extend(this.#message, { content: part?.text ?? part }, "content");
    }
    extend(this.#message, delta, "refusal");
    if (delta.audio) extend((this.#message.audio ??= {}), delta.audio, "id", "transcript");
    if (delta.function_call) extend((this.#message.function_call ??= {}), delta.function_call, "name", "arguments");
    for (const piece of delta.tool_calls ?? []) {
      extend(this.#callOf(piece).function, piece.function ?? {}, "name", "arguments");
    }
    return Boolean(choice?.finish_reason);
  }

  items(): Item[] {
    const message = Object.fromEntries(Object.entries(this.#message).filter(([, value]) => value !== null));
    if (this.#calls.length) message.tool_calls = this.#calls.map((it) => it.call);
    return Object.keys(message).length ? [{ role: "assistant", ...message }] : [];
  }

  /** Return the call that a piece belongs to. Some providers send no index, or 0 for every call. */
  #callOf({ index, id, function: called }: Item): Item {
    const startsACall = index == null && !id && called?.name;
    let known = this.#calls.findLast((it) => (index ?? it.index) === it.index && (!id || (it.call.id ?? id) === id));
    if (!known || startsACall) this.#calls.push((known = { index, call: { type: "function", function: {} } }));
    known.call.id ??= id || undefined;
    return known.call;
  }
}

export class ResponsesReply implements Reply {
  readonly promptField = "input";
  readonly textPart = "input_text";
  #output: Item[] = [];

  read(body: Item): void {
    if (body.status === "failed") this.#output = [];
    else if (body.output?.length) this.#output = body.output;
  }

  add(event: Item): boolean {
    if (event.type === "response.output_item.done") this.#output.push(event.item);
    const ends = ["response.completed", "response.incomplete", "response.failed"].includes(event.type);
    if (ends) this.read(event.response ?? {});
    return ends;
  }

  items(): Item[] {
    return this.#output;
  }
}

function extend(whole: Item, piece: Item, ...names: string[]): void {
  for (const name of names) {
    // Some providers repeat an id or a name in every piece.
    const repeats = (name === "id" || name === "name") && whole[name] === piece[name];
    if (typeof piece[name] === "string" && !repeats) whole[name] = (whole[name] ?? "") + piece[name];
  }
}
