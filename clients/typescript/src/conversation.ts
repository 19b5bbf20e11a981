/** A conversation recalls context for a chat, records what was said, and sends feedback. */

import type { CallOptions } from "./calls.js";
import type { Operations } from "./generated/operations.js";
import type { components } from "./generated/schema.js";
import { answers, type Item, latestReply } from "./messages.js";
import type { Logger, Recorder } from "./recorder.js";

const RECALLS_OF_AN_ANSWER = 20;
const CATCH_UP_TIME = 1_000;
const PLACING = ["user_id", "case_id", "session_id"] as const;

type Id = string | number;
type Source = components["schemas"]["Source"];

export type RecallOptions = Omit<components["schemas"]["RecallRequest"], "query" | (typeof PLACING)[number]>;

export interface Binding {
  user_id?: Id | null | undefined;
  case_id?: Id | null | undefined;
  /** A new session is started by default. Give an earlier id to continue that session. */
  session_id?: Id | null | undefined;
  /** If this is true, turns are recorded through the client's queue, and `record` does not wait. */
  background?: boolean;
}

/** This is one chat session. It is cheap to make, and must not be shared between concurrent requests. */
export class Conversation {
  readonly sessionId: Id;
  readonly logger: Logger;
  readonly #api: Operations;
  readonly #recorder: Recorder;
  readonly #background: boolean;
  readonly #parties: { user_id?: Id; case_id?: Id };
  readonly #placing: { user_id?: Id; case_id?: Id; session_id: Id };
  #exchangeId: string = crypto.randomUUID();
  #unanswered: string[] = [];
  #answered: string[] = [];

  constructor(api: Operations, recorder: Recorder, { user_id, case_id, session_id, background, ...rest }: Binding) {
    const [unknown] = Object.keys(rest);
    if (unknown) throw new TypeError(`A conversation has no option ${unknown}.`);
    this.#parties = { ...(user_id != null && { user_id }), ...(case_id != null && { case_id }) };
    const ids = Object.values(this.#parties);
    if (!ids.length || ids.some((id) => !String(id).trim())) {
      throw new TypeError("A conversation needs a user_id or a case_id, and neither may be blank.");
    }
    this.sessionId = session_id ?? crypto.randomUUID();
    this.logger = recorder.logger;
    this.#placing = { ...this.#parties, session_id: this.sessionId };
    this.#api = api;
    this.#recorder = recorder;
    this.#background = background ?? false;
  }

  /** These are the recalls behind the latest answer. Keep them if its thumb will come in another request. */
  get recallIds(): string[] {
    return this.#answered.length ? this.#answered : this.#unanswered.slice(-1);
  }

  /** Keep the recalls made so far from being linked to the next answer. Recording an answer calls this. */
  newExchange(): void {
    this.#exchangeId = crypto.randomUUID();
    this.#unanswered = [];
  }

  /** Recall from what this user and case may see. The next recorded answer is linked to this recall. */
  async recall(query: string, fields: RecallOptions = {}, options?: CallOptions): ReturnType<Operations["recall"]> {
    const bound = PLACING.find((name) => name in fields);
    if (bound) throw new TypeError(`A conversation's ${bound} is fixed when it is made.`);
    // A new session should find what the previous session said a moment ago.
    if (this.#recorder.isSendingOtherSessions(this.#placing)) await this.#recorder.flush(CATCH_UP_TIME);
    const answer = await this.#api.recall({ exchange_id: this.#exchangeId, ...fields, query, ...this.#placing }, options);
    this.#unanswered = [...this.#unanswered, answer.recall_id].slice(-RECALLS_OF_AN_ANSWER);
    return answer;
  }

  /** Record chat messages, such as `{ role: "user", content: "..." }` or an SDK's objects. */
  async record(...messages: object[]): Promise<void> {
    if (this.#background) return this.recordLater(...messages);
    const turns = this.#turns(messages);
    if (turns.length) await this.#api.addTurns({ turns });
    this.#noteAnswers(turns);
  }

  /** Record chat messages through the client's queue, without waiting. */
  recordLater(...messages: object[]): void {
    const turns = this.#turns(messages);
    this.#recorder.put(turns);
    this.#noteAnswers(turns);
  }

  /** Record a question and its answer as one turn. `fields` are fields of a turn, such as `metadata`. */
  recordPair(prompt: string, response: string, fields: object = {}): Promise<void> {
    return this.record({ prompt, response, ...fields });
  }

  /** Rate the latest answer. Return false, and send nothing, if the answer drew on no recall. */
  async thumb(rating: { up: boolean; comment?: string; recallIds?: string[] }): Promise<boolean> {
    const { up, comment = "", recallIds = this.recallIds } = rating;
    for (const recall_id of recallIds) {
      await this.#api.giveFeedback({ recall_id, signal: up ? "helpful" : "unhelpful", comment });
    }
    return recallIds.length > 0;
  }

  /** Count the turns and documents in use for this user and case. Shared sources are not counted. */
  async count({ sessionOnly = false } = {}): Promise<number> {
    await this.flush();
    if (!sessionOnly) return (await this.#api.getStats(this.#parties)).sources;
    return (await this.#api.listSources({ ...this.#placing, limit: 1000 }).all()).filter(isInUse).length;
  }

  /**
   * Withdraw the sources that `count` counts, and return their number. They can be restored.
   *
   * With `erase`, these sources and any withdrawn earlier are gone for good. That needs the erasure grant.
   */
  async clear({ sessionOnly = false, erase = false } = {}): Promise<number> {
    await this.flush();
    const where = sessionOnly ? this.#placing : this.#parties;
    const sources = await this.#api.listSources({ ...where, limit: 1000 }).all();
    if (!erase) {
      for (const { id } of sources.filter(isInUse)) await this.#api.withdrawSource({ id });
    } else if (Object.keys(where).length === 1) {
      await this.#api.erase(where); // Erasing a whole user or case also erases its recalls and signals.
    } else {
      for (const { id } of sources) await this.#api.erase({ source_id: id });
    }
    this.#answered = [];
    this.newExchange();
    return sources.filter(isInUse).length;
  }

  /** Wait until the client's background turns are stored or reported. Return false if the milliseconds ran out. */
  flush(timeout?: number): Promise<boolean> {
    return this.#recorder.flush(timeout);
  }

  #turns(messages: object[]): Item[] {
    if (messages.some((message) => !message || typeof message !== "object" || Array.isArray(message))) {
      throw new TypeError('A message is an object, such as { role: "user", content: "..." }.');
    }
    const turns: Item[] = messages.map((message) => ({ ...message, ...this.#placing }));
    if (this.#unanswered.length) for (const turn of latestReply(turns)) turn.recall_ids ??= this.#unanswered;
    return turns;
  }

  #noteAnswers(turns: Item[]): void {
    for (const turn of answers(turns)) {
      // A thumb on an answer that drew on no recall must not go to the previous answer's recalls.
      this.#answered = turn.recall_ids ?? [];
      this.newExchange();
    }
  }
}

function isInUse(source: Source): boolean {
  return source.state === "active" || source.state === "archived";
}
