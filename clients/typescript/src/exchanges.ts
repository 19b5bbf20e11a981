/** Recall before a model is called, and record after it. Both adapters are built on this module. */

import type { Conversation, RecallOptions } from "./conversation.js";
import { RecalldError } from "./errors.js";
import { answers, callsATool, isFromModel, isQuestion, type Item, roleOf, textOf, withoutMedia } from "./messages.js";

// These four keep a recall within the server's default limits.
const QUERY_CHARS = 8_000;
const MOST_SKIPPED = 10_000;
const PROMPT_TEXTS = 1_000;
const PROMPT_CHARS = 500_000;
const INSTRUCTING_ROLES = ["system", "developer"];

const warned = new Set<string>();

/** Every option but `recallTimeout` goes to each recall. */
export interface MemoryOptions extends Omit<RecallOptions, "exchange_id"> {
  /** After this many milliseconds the chat goes on without memory. The default is 2,000. */
  recallTimeout?: number;
}

/** This follows one conversation's calls of a model. Trouble with recalld is logged, and never thrown. */
export class Exchanges {
  readonly #conversation: Conversation;
  readonly #options: MemoryOptions;
  #openQuestion: string | undefined;
  #context: string | null = null;
  #lastReply = "";

  constructor(conversation: Conversation, options: MemoryOptions) {
    this.#conversation = conversation;
    this.#options = options;
  }

  /**
   * Return the prompt with the context at the start of its last question.
   *
   * There, stored text does not get the authority of a system message, and the prompt's start stays cached.
   * `continuesSession` says that the provider holds the earlier turns, and adds them to the prompt.
   */
  async withContext(prompt: Item[], { textPart = "text", continuesSession = false } = {}): Promise<Item[]> {
    const at = prompt.findLastIndex(isQuestion);
    const message = prompt[at];
    if (!message) return prompt;
    // The steps of a tool call, and any retry, serve the same question. A second recall would look like a rephrase.
    const question = `${at} ${textOf(message)}`;
    if (question !== this.#openQuestion) {
      this.#conversation.newExchange();
      // The question is among the texts only if an earlier request has recorded it.
      const in_prompt = latestTexts(prompt.slice(at).some(isFromModel) ? prompt : prompt.slice(0, at));
      this.#context = await this.#ask(textOf(message), { in_prompt, skip_recent: continuesSession ? MOST_SKIPPED : 0 });
      this.#openQuestion = question;
    }
    const text = this.#context;
    if (!text) return prompt;
    const given = message.content;
    const content = typeof given === "string" ? `${text}\n\n${given}` : [{ type: textPart, text }, ...given];
    return prompt.with(at, { ...message, content });
  }

  /** Record a reply, with the messages that came after the model's previous reply. */
  record(prompt: Item[], given: Item[]): void {
    if (!given.length) return this.warnOnce("A call is not recorded, because no reply could be read from it.");
    const said = prompt.filter((item) => !INSTRUCTING_ROLES.includes(roleOf(item)));
    const reply = this.#isPrefill(said.at(-1)) ? afterPrefill(textOf(said.pop()!), given) : given;
    try {
      this.#conversation.recordLater(...withoutMedia([...said.slice(said.findLastIndex(isFromModel) + 1), ...reply]));
    } catch (error) {
      // The reply has been paid for, and must still reach the caller.
      this.#conversation.logger.error(`recalld: This exchange is not recorded. ${error}`);
    }
    this.#lastReply = reply.map(textOf).join("").trim();
    if (answers(reply).length) this.#openQuestion = undefined;
  }

  warnOnce(message: string): void {
    if (!warned.has(message)) this.#conversation.logger.warn(`recalld: ${message}`);
    warned.add(message);
  }

  /** Return whether the caller wrote the reply's start. A reply that is continued is no prefill. */
  #isPrefill(last: Item | undefined): boolean {
    if (!last || roleOf(last) !== "assistant" || callsATool(last) || "id" in last) return false;
    return !this.#lastReply || !textOf(last).trim().endsWith(this.#lastReply);
  }

  async #ask(question: string, skipped: RecallOptions): Promise<string | null> {
    const { recallTimeout: timeout = 2_000, ...options } = this.#options;
    const query = question.trim().slice(-QUERY_CHARS);
    if (!query) return null;
    try {
      return (await this.#conversation.recall(query, { ...skipped, ...options }, { timeout, retries: 0 })).context;
    } catch (error) {
      if (!(error instanceof RecalldError)) throw error;
      this.#conversation.logger.warn(`recalld: Answering without memory. ${error.message}`);
      return null;
    }
  }
}

function latestTexts(prompt: Item[]): string[] {
  const texts: string[] = [];
  let room = PROMPT_CHARS;
  for (const item of prompt.toReversed()) {
    const text = isQuestion(item) || isFromModel(item) ? textOf(item) : "";
    if (text && text.length <= room) {
      texts.push(text);
      room -= text.length;
    }
  }
  return texts.slice(0, PROMPT_TEXTS);
}

/** Return the reply with its prefill in front, unless the provider has repeated the prefill itself. */
function afterPrefill(prefill: string, reply: Item[]): Item[] {
  const at = reply.findIndex((item) => roleOf(item) === "assistant");
  const message = reply[at];
  if (!message || textOf(message).startsWith(prefill)) return reply;
  if (!Array.isArray(message.content)) return reply.with(at, { ...message, content: prefill + (message.content ?? "") });
  const [first, ...others] = message.content;
  const isText = first && "text" in first && first.type !== "reasoning";
  const content = isText
    ? [{ ...first, text: prefill + first.text }, ...others]
    : [{ type: "text", text: prefill }, ...message.content];
  return reply.with(at, { ...message, content });
}
