/** Record turns in the background. Each client has one bounded queue, which is sent in order. */

import { Conflict, Forbidden, Invalid, NotQueued, RecalldError, TooLarge } from "./errors.js";
import type { Operations } from "./generated/operations.js";
import type { Item } from "./messages.js";
import { pause, pauseAfter } from "./wire.js";

const BATCH_TURNS = 50;
/** The server would queue the indexing of a larger write. */
const BATCH_CHARS = 100_000;

export type Logger = Pick<Console, "warn" | "error">;

/** The client gave up on these turns. `addTurns({ turns }, { idempotencyKey })` sends them again. */
export interface Unrecorded {
  turns: Item[];
  error: unknown;
  /** The turns were sent under this key. If no answer came, they may have been stored. */
  idempotencyKey: string;
}

export interface RecorderOptions {
  /** This is told of turns that could not be recorded in the background. */
  onError?: (failure: Unrecorded) => unknown;
  /** This many turns may wait in the background. The default is 10,000. */
  queueSize?: number;
  /** The background goes on trying for this many milliseconds of an outage. The default is 120,000. */
  patience?: number;
  /** A runtime that stops once it has answered needs this, to stay alive until the turns are sent. */
  waitUntil?: (sending: Promise<unknown>) => void;
  /** The default is the console. */
  logger?: Logger;
}

export class Recorder {
  readonly logger: Logger;
  readonly #api: Operations;
  readonly #options: RecorderOptions;
  /** A turn stays in the queue until it is stored or reported. */
  readonly #queue: { turn: Item; chars: number; finish?: () => void }[] = [];
  readonly #closing = new AbortController();
  #allFinished: Promise<void> = Promise.resolve();
  #patience: number;
  #failingSince: number | undefined;

  constructor(api: Operations, options: RecorderOptions) {
    this.logger = options.logger ?? console;
    this.#api = api;
    this.#options = options;
    this.#patience = options.patience ?? 120_000;
  }

  /** Queue turns without waiting. Turns that do not fit are reported as unrecorded. */
  put(turns: Item[]): void {
    // The turns are copied, because callers go on to change their messages.
    const items = turns.map((it) => JSON.stringify(it)).map((it) => ({ turn: JSON.parse(it), chars: it.length }));
    const size = this.#options.queueSize ?? 10_000;
    const closed = this.#closing.signal.aborted;
    if (closed || this.#queue.length + items.length > size) {
      const error = new NotQueued(closed ? "The client is closed." : `The queue is full, at ${size} turns.`);
      void this.#report({ turns: items.map((it) => it.turn), error, idempotencyKey: crypto.randomUUID() });
    } else if (items.length) {
      const wasIdle = this.#queue.length === 0;
      this.#queue.push(...items);
      this.#allFinished = new Promise((finish) => (this.#queue.at(-1)!.finish = finish));
      if (wasIdle) void this.#work();
      this.#options.waitUntil?.(this.#allFinished);
    }
  }

  /** Wait until every turn now in the queue is stored or reported. Return false if the time ran out. */
  async flush(timeout?: number): Promise<boolean> {
    const finished = this.#allFinished.then(() => true);
    if (timeout === undefined) return finished;
    const timer = new AbortController();
    return Promise.race([finished, pause(timeout, timer.signal).then(() => false)]).finally(() => timer.abort());
  }

  /** Return whether this user's or case's other sessions have turns on the way. In an outage, none are. */
  isSendingOtherSessions(place: Item): boolean {
    const shares = (turn: Item, name: string) => place[name] !== undefined && turn[name] === place[name];
    return (
      this.#failingSince === undefined &&
      this.#queue.some(({ turn }) => !shares(turn, "session_id") && (shares(turn, "user_id") || shares(turn, "case_id")))
    );
  }

  async close(patience = Infinity): Promise<void> {
    this.#patience = Math.min(this.#patience, patience);
    this.#closing.abort();
    await this.#allFinished;
  }

  async #work(): Promise<void> {
    while (this.#queue.length) {
      let chars = 0;
      const batch = this.#queue.slice(0, BATCH_TURNS).filter((it, at) => (chars += it.chars) <= BATCH_CHARS || !at);
      await this.#deliver(batch.map((it) => it.turn));
      for (const item of this.#queue.splice(0, batch.length)) item.finish?.();
    }
    this.#failingSince = undefined;
  }

  async #deliver(turns: Item[]): Promise<void> {
    const idempotencyKey = crypto.randomUUID();
    try {
      await this.#send(turns, idempotencyKey);
    } catch (error) {
      if (turns.length > 1 && [Invalid, Forbidden, Conflict, TooLarge].some((kind) => error instanceof kind)) {
        // A batch is refused whole, and one bad turn must not take its neighbours with it.
        await this.#deliver(turns.slice(0, turns.length >> 1));
        await this.#deliver(turns.slice(turns.length >> 1));
      } else {
        void this.#report({ turns, error, idempotencyKey });
      }
    }
  }

  /** Send turns, and retry until the outage has lasted for `patience`. */
  async #send(turns: Item[], idempotencyKey: string): Promise<void> {
    const { signal } = this.#closing;
    if (signal.aborted && this.#patienceLeft() <= 0) {
      throw new NotQueued("The client was closed while recalld was not answering.");
    }
    for (let failures = 0; ; failures++) {
      try {
        await this.#api.addTurns({ turns }, { idempotencyKey, retries: 0 });
        this.#failingSince = undefined;
        return;
      } catch (error) {
        if (!(error instanceof RecalldError) || !error.transient) {
          this.#failingSince = undefined;
          throw error;
        }
        if (this.#failingSince === undefined) {
          this.#failingSince = Date.now();
          this.logger.warn(`recalld: Turns are waiting to be recorded. ${error.message}`);
        }
        // `close` ends the pause, since it may shorten the time that is left.
        await pause(Math.min(pauseAfter(error, failures), this.#patienceLeft()), signal.aborted ? undefined : signal);
        if (this.#patienceLeft() <= 0) throw error;
      }
    }
  }

  #patienceLeft(): number {
    return this.#failingSince === undefined ? Infinity : Math.max(this.#failingSince + this.#patience - Date.now(), 0);
  }

  async #report(failure: Unrecorded): Promise<void> {
    this.logger.error(`recalld: Could not record ${failure.turns.length} turn(s). ${failure.error}`);
    try {
      await this.#options.onError?.(failure);
    } catch (error) {
      this.logger.error("recalld: The onError callback failed.", error);
    }
  }
}
