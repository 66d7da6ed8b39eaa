"""What the readers of agents' transcripts share.

A transcript lists messages, and an api_call is a reply together with what its request added. A `Conversation` holds
prompts and tool results until the next reply begins. That reply stays open until the one after it, because agents
write a reply in several records, with tool results between them.
"""

import re
from dataclasses import dataclass
from typing import Any, Protocol

import orjson

from analyzer.events import Event, new_event
from analyzer.readers.records import Record, parse_line, token_count

_INJECTED = re.compile(r"\s*(<(?!command-|bash-input|user_shell)[a-z]+[-_][a-z_-]+[ >].*>\s*$|# AGENTS\.md )", re.S)


@dataclass(frozen=True)
class Origin:
    """What a file says of itself, for formats that hold no session id or no times."""

    name: str
    modified: int
    folder: str = ""  # its name alone


class Reader(Protocol):
    """Takes one file's records in order. For a record of the wrong shape, `feed` raises one of MALFORMED."""

    def __init__(self, origin: Origin) -> None: ...

    @staticmethod
    def recognises(record: Record) -> bool: ...

    def feed(self, record: Record) -> list[Event]: ...

    def release(self) -> list[Event]:
        """For a file that is still growing: the open calls that are whole. None is given twice."""
        ...

    def finish(self) -> list[Event]: ...


class Conversation:
    def __init__(self, program: str, session: str, name: str = "", parent: str = "") -> None:
        self._program = program
        self._agent = f"{program}-{session}"
        self._identity = {"conversation": name or session} | ({"parent_conversation": parent} if parent else {})
        self._prompts: list[str] = []
        self._results: dict[str, Record] = {}
        self._open: Event | None = None
        self._is_released = False
        self._time = 0
        self.call: Record = {}  # the data of the open reply

    def said(self, content: Any) -> None:
        """A message from the user's side. What the agent's own harness put there is no message."""
        blocks = content if isinstance(content, list) else [content]
        self._prompts += [text for text in map(text_of, blocks) if text and not _INJECTED.match(text)]

    def returned(self, call_id: str, content: Any, is_error: bool = False) -> None:
        self._results[call_id] = {"id": call_id, "content": text_of(content), "is_error": is_error}

    def reply(self, timestamp: int, response_id: str = "") -> list[Event]:
        """Begin a reply, or go on with the open one if it has this id. Gives the call that this ends."""
        ended = []
        if not (self._open and response_id and self.call.get("response_id") == response_id):
            ended = self._close()
            self.call = {"type": "api_call", **self._identity, "response_id": response_id, "status": 200}
            self.call |= {"prompt": "\n".join(self._prompts), "tool_results": list(self._results.values())}
            self.call |= {"text": "", "tool_calls": []}
            self._prompts, self._results = [], {}
            self._open = new_event("ssl", timestamp, self.call, comm=self._program, agent=self._agent)
        self.lasted_until(timestamp)
        return ended

    def lasted_until(self, timestamp: int) -> None:
        self._time = max(self._time, timestamp)
        if self._open:
            self._open["timestamp"] = self._time

    def failed(self, timestamp: int, status: Any, error: str) -> list[Event]:
        """A request that got no reply. What it carried is kept for the next."""
        ended = self._close()
        self.lasted_until(timestamp)
        data = {"type": "api_call", **self._identity, "status": status if type(status) is int else None, "error": error}
        return [*ended, new_event("ssl", self._time, data, comm=self._program, agent=self._agent)]

    def wrote(self, text: str) -> None:
        self.call["text"] = "\n".join(filter(None, [self.call["text"], text]))

    def called(self, call_id: str, name: str, arguments: Any) -> None:
        if isinstance(arguments, str) and isinstance(parsed := parse_line(arguments), dict):
            arguments = parsed
        others = [call for call in self.call["tool_calls"] if call["id"] != call_id]
        self.call["tool_calls"] = [*others, {"id": call_id, "name": name, "arguments": arguments}]

    def used(self, read: Any, written: Any, *, cached: Any = 0, cache_write: Any = 0, reasoning: Any = 0) -> None:
        """`read` includes cached tokens, and `written` those spent on reasoning."""
        self.call |= {
            "input_tokens": token_count(read),
            "output_tokens": token_count(written),
            "cached_tokens": token_count(cached),
            "cache_write_tokens": token_count(cache_write),
            "reasoning_tokens": token_count(reasoning),
        }

    def cost(self, usd: Any) -> None:
        """Agents write zero when they know no price."""
        if usd:
            self.call["cost_usd"] = float(usd)

    def completed(self, response: Record) -> None:
        """Take model and usage from a response as LiteLLM saves it, in the shape of either OpenAI API."""
        usage = response.get("usage") or {}
        read = usage.get("prompt_tokens_details") or usage.get("input_tokens_details") or {}
        written = usage.get("completion_tokens_details") or usage.get("output_tokens_details") or {}
        self.call["model"] = response.get("model")
        self.call["stop_reason"] = (response.get("choices") or [{}])[0].get("finish_reason")
        self.used(
            usage.get("prompt_tokens") or usage.get("input_tokens"),
            usage.get("completion_tokens") or usage.get("output_tokens"),
            cached=read.get("cached_tokens") or usage.get("cache_read_input_tokens"),
            cache_write=usage.get("cache_creation_input_tokens"),
            reasoning=written.get("reasoning_tokens"),
        )

    def release(self) -> list[Event]:
        """The open reply, once it has its usage and a result for each of its tool calls, or says that it is over."""
        call = self.call
        if not self._open or self._is_released or "input_tokens" not in call or not call.get("stop_reason", True):
            return []
        answered = [tool["id"] in self._results for tool in call["tool_calls"]]
        self._is_released = all(answered) if answered else call.get("stop_reason") in ("end_turn", "stop")
        return [self._open] if self._is_released else []

    def finish(self) -> list[Event]:
        """The last call. Results that no request followed are still outcomes, and come as a call marked `unsent`."""
        if not self._results:
            return self._close()
        ended = self.reply(self._time)
        self.call["unsent"] = True
        del self.call["text"], self.call["tool_calls"]
        return ended + self._close()

    def _close(self) -> list[Event]:
        ended = None if self._is_released else self._open
        self._open, self._is_released = None, False
        return [ended] if ended else []


def text_of(content: Any) -> str:
    """The text in a string, a content block, or a list of either."""
    if isinstance(content, list):
        return "\n".join(filter(None, map(text_of, content)))
    if isinstance(content, dict):
        if "text" in content:
            return text_of(content["text"])
        # A picture's bytes stay in: two different screenshots are two different results.
        return orjson.dumps(content, option=orjson.OPT_SORT_KEYS).decode()
    return "" if content is None else str(content)
