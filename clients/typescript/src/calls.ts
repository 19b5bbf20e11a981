/** These types turn an operation of the OpenAPI file into a method's arguments and result. */

export interface Route {
  verb: string;
  path: string;
  query: string[];
  gives: "json" | "pages" | "file";
  /** This is the media type of the file that the route can answer with. */
  file?: string;
}

export interface CallOptions {
  /** Give your own key to make a write safe to repeat across restarts of your program. */
  idempotencyKey?: string;
  /** One try may wait this many milliseconds for the server. */
  timeout?: number;
  /** This many further tries follow no answer, a 429 or a 5xx. */
  retries?: number;
  signal?: AbortSignal;
}

type Given<T> = [NonNullable<T>] extends [never] ? {} : NonNullable<T>;
type Contents<T> = T extends { content: infer ByMedia } ? ByMedia[keyof ByMedia] : never;
type Json<T> = T extends { content: { "application/json": infer Body } } ? Body : void;

interface Operation {
  parameters: { path?: unknown; query?: unknown };
  requestBody?: unknown;
  responses: object;
}

/** One object holds an operation's path parameters, its query and its body. */
export type Fields<O extends Operation> = Given<O["parameters"]["path"]> &
  Omit<Given<O["parameters"]["query"]>, "format"> &
  Given<Contents<NonNullable<O["requestBody"]>>>;

export type Arguments<F> = {} extends F ? [fields?: F, options?: CallOptions] : [fields: F, options?: CallOptions];

export type Answer<O extends Operation> = Json<O["responses"][keyof O["responses"] & (200 | 201 | 202 | 204)]>;

type Entry<Page> = Page extends { results: (infer T)[] } ? T : never;

/** A list fetches each page when it is needed. */
export interface Pages<Page> extends AsyncIterable<Entry<Page>> {
  all(): Promise<Entry<Page>[]>;
}
