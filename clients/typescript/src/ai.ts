/** Add memory to a model of Vercel's AI SDK. The types are structural, so that they fit versions 6 and 7. */

import type { Conversation } from "./conversation.js";
import { Exchanges, type MemoryOptions } from "./exchanges.js";
import type { Item } from "./messages.js";

const WHOLE_PARTS = ["tool-call", "tool-result", "file"];

interface Params {
  prompt: object[];
}

export interface MemoryMiddleware {
  readonly specificationVersion: "v3";
  wrapGenerate(call: { params: Params; model: { doGenerate(params: any): PromiseLike<any> } }): Promise<any>;
  wrapStream(call: { params: Params; model: { doStream(params: any): PromiseLike<any> } }): Promise<any>;
}

/**
 * Return middleware for `wrapLanguageModel`, with which each call recalls first and is recorded in the background.
 *
 * If a recall fails or takes too long, the failure is logged and the chat goes on without memory.
 */
export function memoryMiddleware(conversation: Conversation, options: MemoryOptions = {}): MemoryMiddleware {
  const exchanges = new Exchanges(conversation, options);
  const withContext = async (params: Params) => ({ ...params, prompt: await exchanges.withContext(params.prompt) });
  const record = ({ prompt }: Params, content: Item[]) =>
    exchanges.record(prompt, content.length ? [{ role: "assistant", content }] : []);

  return {
    specificationVersion: "v3",

    async wrapGenerate({ params, model }) {
      const result = await model.doGenerate(await withContext(params));
      record(params, result.content);
      return result;
    },

    async wrapStream({ params, model }) {
      const result = await model.doStream(await withContext(params));
      const parts = new Map<unknown, Item>();
      let done = false;
      const finish = () => {
        if (!done) record(params, [...parts.values()]);
        done = true;
      };
      const watching = new TransformStream<Item, Item>({
        transform(part, controller) {
          const type = /^(text|reasoning)-delta$/.exec(part.type)?.[1];
          const key = `${type} ${part.id}`;
          if (type) parts.set(key, { type, text: (parts.get(key)?.text ?? "") + part.delta });
          else if (WHOLE_PARTS.includes(part.type)) parts.set(part, part);
          else if (part.type === "error") done = true;
          else if (part.type === "finish") finish();
          controller.enqueue(part);
        },
        flush: finish,
      });
      return { ...result, stream: result.stream.pipeThrough(watching) };
    },
  };
}
