"""One file for each API: how its requests read, and how its replies are written."""

from tests.support.modelserver.dialects import ai_sdk, anthropic, bedrock, chat, gemini, ollama, responses

DIALECTS = [module.DIALECT for module in (chat, responses, anthropic, gemini, bedrock, ollama, ai_sdk)]
