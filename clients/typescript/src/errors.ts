/** The client throws these errors. Each message is one sentence that names the cause. */

export class RecalldError extends Error {
  override name = "RecalldError";
  /** This is true if the same request may succeed later. */
  readonly transient: boolean = false;
  /** The server asked the client to wait for this many milliseconds. */
  retryAfter?: number | undefined;
}

/** The key is missing, or the address is not that of recalld. */
export class Misconfigured extends RecalldError {
  override name = "Misconfigured";
}

/** No answer came. A write may still have been stored: its idempotency key makes resending safe. */
export class Unreachable extends RecalldError {
  override name = "Unreachable";
  override readonly transient = true;
}

/** A turn could not join the background queue. */
export class NotQueued extends RecalldError {
  override name = "NotQueued";
}

/** The server refused the request. `code` is stable, and `errors` has the faults by field. */
export class ApiError extends RecalldError {
  override name = "ApiError";

  constructor(
    readonly detail: string,
    readonly status: number,
    readonly code: string,
    readonly errors: Record<string, string[]> = {},
  ) {
    super(detail);
  }
}

/** The request is not valid (HTTP 400). */
export class Invalid extends ApiError {
  override name = "Invalid";
}

/** The key is unknown or revoked (HTTP 401). */
export class Unauthorized extends ApiError {
  override name = "Unauthorized";
}

/** The key's role or grants do not allow the request (HTTP 403). */
export class Forbidden extends ApiError {
  override name = "Forbidden";
}

/** The object does not exist, or the key may not see it (HTTP 404). */
export class NotFound extends ApiError {
  override name = "NotFound";
}

/** The request conflicts with what is stored (HTTP 409). */
export class Conflict extends ApiError {
  override name = "Conflict";
}

/** The request exceeds a size limit (HTTP 413). */
export class TooLarge extends ApiError {
  override name = "TooLarge";
}

/** Too many requests were sent (HTTP 429). */
export class RateLimited extends ApiError {
  override name = "RateLimited";
  override readonly transient = true;
}

/** recalld, or a proxy in front of it, failed (HTTP 5xx). */
export class ServerError extends ApiError {
  override name = "ServerError";
  override readonly transient = true;
}
