/** The client of recalld, a memory service for products built on language models. */

export { memoryMiddleware, type MemoryMiddleware } from "./ai.js";
export type { CallOptions, Pages } from "./calls.js";
export { Recalld, type Options } from "./client.js";
export { Conversation, type Binding, type RecallOptions } from "./conversation.js";
export * from "./errors.js";
export type { MemoryOptions } from "./exchanges.js";
export { withMemory } from "./openai.js";
export type { Logger, Unrecorded } from "./recorder.js";

import type { components } from "./generated/schema.js";

/** These are the API's objects by name, such as `Schemas["Source"]`. */
export type Schemas = components["schemas"];
