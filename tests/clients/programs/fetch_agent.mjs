// An agent on Node's fetch and Chat Completions: node fetch_agent.mjs [stream] TASK
import { spawnSync } from "node:child_process";

const stream = process.argv.includes("stream");
const messages = [{ role: "user", content: process.argv.at(-1) }];
const parameters = { type: "object", properties: { command: { type: "string" } } };
const request = { model: "gpt-4o", messages, tools: [{ type: "function", function: { name: "bash", parameters } }] };
if (stream) Object.assign(request, { stream, stream_options: { include_usage: true } });

function joined(events) {
  const message = { role: "assistant", content: "", tool_calls: [] };
  for (const line of events.split("\n").filter((line) => line.startsWith("data: {"))) {
    const delta = JSON.parse(line.slice("data: ".length)).choices[0]?.delta ?? {};
    message.content += delta.content ?? "";
    for (const { index, ...part } of delta.tool_calls ?? []) {
      if (part.id) message.tool_calls[index] = part;
      else message.tool_calls[index].function.arguments += part.function.arguments;
    }
  }
  return message;
}

for (let turn = 0; turn < 60; turn++) {
  const response = await fetch(`${process.env.OPENAI_BASE_URL}/chat/completions`, {
    method: "POST",
    headers: { authorization: `Bearer ${process.env.OPENAI_API_KEY}`, "content-type": "application/json" },
    body: JSON.stringify(request),
  });
  const message = stream ? joined(await response.text()) : (await response.json()).choices[0].message;
  if (!message.tool_calls?.length) break;
  messages.push(message);
  for (const call of message.tool_calls) {
    const done = spawnSync(JSON.parse(call.function.arguments).command, { shell: true, encoding: "utf8" });
    const content = `${done.stdout}${done.stderr}\nExit code ${done.status}`;
    messages.push({ role: "tool", tool_call_id: call.id, content });
  }
}
