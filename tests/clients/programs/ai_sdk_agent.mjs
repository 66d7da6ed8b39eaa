// An agent on the AI SDK, with a model behind Vercel's gateway: node ai_sdk_agent.mjs FOLDER [stream] TASK
import { spawnSync } from "node:child_process";
import { createRequire } from "node:module";

const { createGateway, generateText, jsonSchema, stepCountIs, streamText, tool } = await import(
  createRequire(`${process.argv[2]}/`).resolve("ai")
);
const gateway = createGateway({ baseURL: `${process.env.MODEL_URL}/v4/ai`, apiKey: process.env.OPENAI_API_KEY });
const bash = tool({
  inputSchema: jsonSchema({ type: "object", properties: { command: { type: "string" } } }),
  execute: ({ command }) => {
    const done = spawnSync(command, { shell: true, encoding: "utf8" });
    return `${done.stdout}${done.stderr}\nExit code ${done.status}`;
  },
});
const model = gateway("anthropic/claude-sonnet-4.5");
const request = { model, prompt: process.argv.at(-1), tools: { bash }, stopWhen: stepCountIs(60) };
await (process.argv.includes("stream") ? streamText(request).text : generateText(request));
