"""The API dialects, one module each. The first that accepts a request reads it, so the most particular come first.

A reply is matched on its own: a plain chat request looks the same in four dialects, and its reply does not.
"""

from typing import Protocol

from collector.providers.dialects import (
    ai_sdk,
    anthropic,
    bedrock,
    chat,
    cohere,
    completions,
    gemini,
    images,
    interactions,
    ollama,
    responses,
)
from collector.providers.dialects.prompt import Prompt
from collector.providers.dialects.reply import ModelReply
from collector.providers.values import Json


class Dialect(Protocol):
    PROVIDER: str  # for hosts that name none

    def read_request(self, path: str, body: Json) -> Prompt | None:
        """None when the request is not in this dialect."""

    def read_reply(self, reply: ModelReply, name: str, document: Json) -> bool:
        """Adds one document of the reply, from the event `name`. False when it is not in this dialect."""


DIALECTS: list[Dialect] = [
    images,
    ai_sdk,
    gemini,
    interactions,
    cohere,
    bedrock,
    ollama,
    anthropic,
    responses,
    chat,
    completions,
]
