/** Build and send HTTP requests, with authentication, idempotency keys, retries and paging. */

import type { CallOptions, Route } from "./calls.js";
import * as errors from "./errors.js";

const DEFAULT_URL = "http://127.0.0.1:8000";
const FIRST_PAUSE = 250;
const LONGEST_PAUSE = 4_000;
/** This is the length of the server's rate window. A call that is told to wait for longer fails instead. */
const LONGEST_RETRY_AFTER = 60_000;
const FROM_A_PROXY = [413, 429, 500, 502, 503, 504];
const BY_STATUS: Record<number, typeof errors.ApiError> = {
  400: errors.Invalid,
  401: errors.Unauthorized,
  403: errors.Forbidden,
  404: errors.NotFound,
  409: errors.Conflict,
  413: errors.TooLarge,
  429: errors.RateLimited,
};
const WHOSE = ["user_id", "case_id"];

type Fields = Record<string, unknown>;

export interface WireOptions {
  /** The default is `RECALLD_URL`, or else http://127.0.0.1:8000. */
  url?: string | undefined;
  /** The default is `RECALLD_API_KEY`. */
  apiKey?: string | undefined;
  /** One try may wait this many milliseconds for the server. The default is 60,000. */
  timeout?: number;
  /** This many further tries follow no answer, a 429 or a 5xx. The default is 3. */
  retries?: number;
  fetch?: typeof fetch;
}

export class Wire {
  readonly #url: string;
  readonly #key: string;
  readonly #options: WireOptions;

  constructor(options: WireOptions) {
    this.#url = checkedUrl(options.url ?? (variable("RECALLD_URL") || DEFAULT_URL));
    this.#key = checkedKey(options.apiKey ?? variable("RECALLD_API_KEY") ?? "");
    this.#options = options;
  }

  /** Call a route. Every try has the same idempotency key, so the work happens only once. */
  async call(route: Route, fields: Fields, options: CallOptions = {}): Promise<any> {
    const { url, request } = this.#build(route, fields, options);
    const retries = options.retries ?? this.#options.retries ?? 3;
    for (let failures = 0; ; failures++) {
      try {
        return await this.#sendOnce(route, url, request, options);
      } catch (error) {
        if (!(error instanceof errors.RecalldError) || !error.transient || failures >= retries) throw error;
        const wait = pauseAfter(error, failures);
        if (wait > LONGEST_RETRY_AFTER) throw error;
        await pause(wait, options.signal);
      }
    }
  }

  pages(route: Route, fields: Fields, options?: CallOptions): AsyncIterable<unknown> & { all(): Promise<unknown[]> } {
    const fetchPage = (query: Fields) => this.call(route, query, options);
    async function* entries() {
      let page = await fetchPage(fields);
      yield* page.results;
      while (page.next) {
        // Only the cursor is taken from the link, because behind a proxy its host may not be safe to send the key to.
        page = await fetchPage({ ...fields, cursor: new URL(page.next).searchParams.get("cursor") });
        yield* page.results;
      }
    }
    async function all() {
      const found: unknown[] = [];
      for await (const entry of entries()) found.push(entry);
      return found;
    }
    return { [Symbol.asyncIterator]: entries, all };
  }

  #build(route: Route, given: Fields, options: CallOptions): { url: URL; request: RequestInit } {
    const fields = { ...given };
    const path = route.path.replace(/\{(\w+)\}/g, (_, name: string) => {
      delete fields[name];
      return segment(name, given[name]);
    });
    const url = new URL(this.#url + path);
    const hasBody = route.verb !== "GET" && route.verb !== "DELETE";
    const isUpload = Object.values(fields).some((value) => value instanceof Blob);
    const form = new FormData();
    for (const [name, value] of Object.entries(fields)) {
      const inQuery = !hasBody || route.query.includes(name);
      // If a missing `user_id` were dropped, the call would list every user's text, or share a text with everyone.
      if ((value === null && (inQuery || isUpload)) || (value === undefined && WHOSE.includes(name))) {
        throw new TypeError(`${name} is ${value}: give it a value, or leave it out.`);
      }
      if (value === undefined) continue;
      if (inQuery) {
        url.searchParams.set(name, asText(value));
        delete fields[name];
      } else if (isUpload) {
        form.set(name, value instanceof Blob ? value : asText(value));
      }
    }
    const headers: Record<string, string> = { Authorization: `Bearer ${this.#key}` };
    if (route.verb !== "GET") {
      headers["Idempotency-Key"] = encodeURIComponent(options.idempotencyKey || crypto.randomUUID());
    }
    if (hasBody && !isUpload) headers["Content-Type"] = "application/json";
    const body = isUpload ? form : hasBody ? JSON.stringify(fields) : null;
    return { url, request: { method: route.verb, headers, body, redirect: "manual" } };
  }

  async #sendOnce(route: Route, url: URL, request: RequestInit, options: CallOptions): Promise<unknown> {
    options.signal?.throwIfAborted();
    const stopping = new AbortController();
    const stop = () => stopping.abort();
    const timer = setTimeout(stop, options.timeout ?? this.#options.timeout ?? 60_000);
    options.signal?.addEventListener("abort", stop);
    let response: Response, text: string;
    try {
      response = await (this.#options.fetch ?? fetch)(url, { ...request, signal: stopping.signal });
      if (route.gives === "file" && response.ok && hasType(response, route.file)) return response;
      text = await response.text();
    } catch (cause) {
      options.signal?.throwIfAborted();
      throw new errors.Unreachable(
        stopping.signal.aborted
          ? `recalld at ${this.#url} did not answer in time.`
          : `Could not reach recalld at ${this.#url}: check that it is running at that address.`,
        { cause },
      );
    } finally {
      clearTimeout(timer);
      options.signal?.removeEventListener("abort", stop);
    }
    if (response.status === 204) return undefined;
    const body = parsed(text);
    if (response.ok && route.gives !== "file" && body !== undefined) return body;
    const error = errorOf(response, body, this.#url);
    error.retryAfter = milliseconds(response.headers.get("Retry-After") ?? "");
    throw error;
  }
}

export function pauseAfter(error: errors.RecalldError, failures: number): number {
  return error.retryAfter ?? Math.min(FIRST_PAUSE * 2 ** failures, LONGEST_PAUSE) * (0.5 + Math.random() / 2);
}

/** Wait for some milliseconds, or until the signal is aborted. */
export function pause(time: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const end = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", end);
      resolve();
    };
    const timer = setTimeout(end, signal?.aborted ? 0 : time);
    signal?.addEventListener("abort", end);
  });
}

export function parsed(text: string): any {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

function errorOf(response: Response, problem: any, url: string): errors.RecalldError {
  const { status } = response;
  const Kind = status >= 500 ? errors.ServerError : (BY_STATUS[status] ?? errors.ApiError);
  if (hasType(response, "application/problem+json") && problem?.code) {
    return new Kind(problem.detail, status, problem.code, problem.errors);
  }
  if (FROM_A_PROXY.includes(status)) {
    return new Kind(`The server in front of recalld at ${url} answered ${status}.`, status, "proxy");
  }
  const location = response.headers.get("Location");
  return new errors.Misconfigured(
    location
      ? `${url} redirects to ${location}: give the final address.`
      : `What answers at ${url} is not recalld (HTTP ${status}): check the address.`,
  );
}

function hasType(response: Response, type = ""): boolean {
  return (response.headers.get("Content-Type") ?? "").startsWith(type);
}

function milliseconds(retryAfter: string): number | undefined {
  const wait = /^\d+$/.test(retryAfter) ? Number(retryAfter) * 1000 : Date.parse(retryAfter) - Date.now();
  return Number.isNaN(wait) ? undefined : Math.max(wait, 0);
}

/** Return a value for use in a path. An empty value or a dot would name another route. */
function segment(name: string, value: unknown): string {
  if (value == null || /^\.{0,2}$|\//.test(String(value))) {
    throw new TypeError(`${JSON.stringify(value)} is not an ${name} that recalld gave.`);
  }
  return encodeURIComponent(String(value));
}

function asText(value: unknown): string {
  return typeof value === "string" ? value : value instanceof Date ? value.toISOString() : JSON.stringify(value);
}

/** Read the environment, where the runtime has one. */
function variable(name: string): string | undefined {
  return (globalThis as { process?: { env?: Record<string, string | undefined> } }).process?.env?.[name];
}

function checkedUrl(given: string): string {
  const url = URL.canParse(given) ? new URL(given) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.search || url.hash || url.username || url.password) {
    throw new errors.Misconfigured(`The address of recalld must look like ${DEFAULT_URL}, with no password or query.`);
  }
  return url.href.replace(/(\/v1)?\/*$/, "");
}

function checkedKey(given: string): string {
  const key = given.trim();
  if (!key) throw new errors.Misconfigured("There is no API key: pass apiKey, or set RECALLD_API_KEY.");
  if (/[^ -~]/.test(key)) throw new errors.Misconfigured("The API key holds a character that no key has: copy it again.");
  return key;
}
