"""What an input adds to its conversation: the user's words and the tools' results, each reported once."""

import re
from collections import Counter
from dataclasses import dataclass, field

from collector.providers.dialect import Call, Result, Turn
from collector.providers.points import Conversation, Point
from collector.providers.text_actions import as_result, is_labelled_output

# Blocks that agents add to the user's side by themselves.
_INJECTED = re.compile(r"\s*<(system-reminder|environment_details|environment_context|session_context)>")


@dataclass(slots=True)
class News:
    prompt: str = ""
    results: list[Result] = field(default_factory=list)


def pieces(turn: Turn) -> Counter[int]:
    return Counter([*map(hash, turn.texts), *map(_result_mark, turn.results)])


def _result_mark(result: Result) -> int:
    """By id alone where there is one: after a context-length error a client sends the same result cut shorter."""
    return hash((result.id, "") if result.id else (result.name, result.content))


def untold(turn: Turn, told: Counter[int]) -> Turn:
    """The turn without what an earlier attempt at the same request has reported."""
    left = told.copy()

    def is_new(mark: int) -> bool:
        left[mark] -= 1
        return left[mark] < 0

    texts = [text for text in turn.texts if is_new(hash(text))]
    return Turn(texts, results=[result for result in turn.results if is_new(_result_mark(result))])


def read_news(turn: Turn, answered: Point | None, echoed: list[Call], conversation: Conversation) -> News:
    """`answered` is the call that this input answers, and `echoed` its tool calls as the client's history has them."""
    text = "\n".join(text for text in turn.texts if not _is_injected(text))
    if answered is None:
        return News(text, turn.results)
    if answered.lifted and not turn.results:
        content = as_result(text, certain=answered.certain or conversation.acts_in_text)
        if content is not None:
            conversation.acts_in_text |= is_labelled_output(text)
            return News("", [Result(call_id, content) for call_id, _ in answered.calls])
    return News(text, _with_logged_ids(turn.results, answered.calls, echoed))


def _is_injected(text: str) -> bool:
    opening = _INJECTED.match(text)
    return opening is not None and not text.partition(f"</{opening[1]}>")[2].strip()


def _with_logged_ids(results: list[Result], logged: list[tuple[str, str]], echoed: list[Call]) -> list[Result]:
    """Gemini and Ollama pair results by name and order, and some clients make up ids of their own."""
    taken = {result.id for result in results}
    known = {call_id for call_id, _ in logged}
    waiting = {call_id: name for call_id, name in logged if call_id not in taken}
    renamed = {call.id: call_id for call, (call_id, _) in zip(echoed, logged, strict=False) if call.id}
    paired = []
    for result in results:
        call_id = result.id
        if call_id not in known and waiting:
            by_name = (candidate for candidate, name in waiting.items() if result.name in ("", name))
            call_id = renamed.get(result.id) or next(by_name, result.id)
            waiting.pop(call_id, None)
        paired.append(Result(call_id, result.content, result.is_error))
    return paired
