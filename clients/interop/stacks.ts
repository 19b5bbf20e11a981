// A chat program in each TypeScript stack. It takes jobs as stacks.py does.
import { createInterface } from "node:readline";
import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool, wrapLanguageModel } from "ai";
import OpenAI from "openai";
import { type Conversation, memoryMiddleware, Recalld, withMemory } from "recalld-client";
import { z } from "zod";

const PATIENT = { recallTimeout: 60_000 };
const LOOKED_UP = "Peanut sauce";

const STACKS: Record<string, (chat: Conversation, text: string, stream: boolean) => Promise<string | null>> = {
  async "chat completions, TypeScript"(chat, text, stream) {
    const api = withMemory(new OpenAI(), chat, PATIENT).chat.completions;
    const messages: OpenAI.ChatCompletionMessageParam[] = [{ role: "user", content: text }];
    for (;;) {
      const request = { model: "m", messages };
      const { message } = (await (stream ? api.stream(request).finalChatCompletion() : api.create(request))).choices[0];
      if (!message.tool_calls?.length) return message.content;
      messages.push(message, { role: "tool", tool_call_id: message.tool_calls[0].id, content: LOOKED_UP });
    }
  },

  async "responses, TypeScript"(chat, text, stream) {
    const api = withMemory(new OpenAI(), chat, PATIENT).responses;
    const input: OpenAI.Responses.ResponseInput = [{ role: "user", content: text }];
    for (;;) {
      const request = { model: "m", input };
      const reply = await (stream ? api.stream(request).finalResponse() : api.create(request));
      const [call] = reply.output;
      if (call.type !== "function_call") return reply.output_text;
      input.push(call, { type: "function_call_output", call_id: call.call_id, output: LOOKED_UP });
    }
  },

  async "AI SDK, TypeScript"(chat, prompt, stream) {
    const model = wrapLanguageModel({ model: openai.chat("m"), middleware: memoryMiddleware(chat, PATIENT) });
    const look_up = tool({ inputSchema: z.object({ dish: z.string() }), execute: async () => LOOKED_UP });
    const request = { model, prompt, tools: { look_up }, stopWhen: stepCountIs(3) };
    return stream ? streamText(request).text : (await generateText(request)).text;
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const { stack, url, user, text, stream } = JSON.parse(line);
  const memory = new Recalld({ url, patience: 0 });
  const outcome = await STACKS[stack](memory.conversation({ user_id: user }), text, stream).then(
    (gave) => ({ gave }),
    (error) => ({ raised: error.stack }),
  );
  await memory.close();
  console.log(JSON.stringify(outcome));
}
