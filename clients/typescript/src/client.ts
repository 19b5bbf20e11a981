/** The client has one method for each operation of the API, named by its `operationId` in camel case. */

import type { Arguments, CallOptions } from "./calls.js";
import { type Binding, Conversation } from "./conversation.js";
import { type CsvLists, type Operations, ROUTES } from "./generated/operations.js";
import { Recorder, type RecorderOptions } from "./recorder.js";
import { Wire, type WireOptions } from "./wire.js";

export interface Options extends WireOptions, RecorderOptions {}

export interface Recalld extends Operations {}

/** Make one client for the whole process. Keep it on your server, since it holds the key. */
export class Recalld {
  readonly #wire: Wire;
  readonly #recorder: Recorder;

  constructor(options: Options = {}) {
    const wire = new Wire(options);
    for (const [name, route] of Object.entries(ROUTES)) {
      const value = (fields = {}, given?: CallOptions) =>
        route.gives === "pages" ? wire.pages(route, fields, given) : wire.call(route, fields, given);
      Object.defineProperty(this, name, { value, writable: true, configurable: true });
    }
    this.#wire = wire;
    this.#recorder = new Recorder(this, options);
  }

  /** Start a conversation, which recalls and records for one user or case in one session. */
  conversation(binding: Binding): Conversation {
    return new Conversation(this, this.#recorder, binding);
  }

  /** Fetch a whole list as CSV. */
  downloadCsv<Name extends keyof CsvLists>(list: Name, ...given: Arguments<CsvLists[Name]>): Promise<Response> {
    return this.#wire.call({ ...ROUTES[list], gives: "file" }, { ...given[0], format: "csv" }, given[1]);
  }

  /** Wait until every background turn is stored or reported. Return false if the milliseconds ran out. */
  flush(timeout?: number): Promise<boolean> {
    return this.#recorder.flush(timeout);
  }

  /** Flush the queue, and take no more turns. `patience` limits the wait for a server that is down. */
  close({ patience }: { patience?: number } = {}): Promise<void> {
    return this.#recorder.close(patience);
  }
}
