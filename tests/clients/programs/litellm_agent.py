"""An agent on the LiteLLM library. Modes: async, stream, and anthropic to have it translate to that dialect."""

import litellm
from common import ASYNC, MODES, STREAM, chat_loop, drained, settled

MODEL = "anthropic/claude-sonnet-4-6" if "anthropic" in MODES else "openai/gpt-4o"


def ask(request):
    reply = settled((litellm.acompletion if ASYNC else litellm.completion)(**request | {"model": MODEL}))
    return [chunk.model_dump() for chunk in drained(reply)] if STREAM else reply.model_dump()


chat_loop(ask)
