"""What an input adds to its conversation: the user's words and the tools' results, each reported once."""

from collections import Counter
from dataclasses import dataclass, field

from analyzer.profiles.injected import is_injected
from collector.providers.conversations.history import MessageHistory
from collector.providers.conversations.index import CallRecord, TrackedConversation
from collector.providers.conversations.text_actions import as_result, is_labelled_output, is_observation
from collector.providers.dialects.prompt import ChatTurn, ToolOutput, ToolUse


@dataclass(slots=True)
class Delta:
    prompt: str = ""
    results: list[ToolOutput] = field(default_factory=list)


def item_hashes(turn: ChatTurn) -> Counter[int]:
    return Counter([*map(hash, turn.texts), *map(_result_hash, turn.results)])


def _result_hash(result: ToolOutput) -> int:
    """Hashes the result's id alone, if it has one: after a context-length error, clients resend it shortened."""
    return hash((result.id, "") if result.id else (result.name, result.content))


def unreported(turn: ChatTurn, reported: Counter[int]) -> ChatTurn:
    """The turn without what an earlier attempt at the same request has reported."""
    left = reported.copy()

    def is_new(item: int) -> bool:
        left[item] -= 1
        return left[item] < 0

    texts = [text for text in turn.texts if is_new(hash(text))]
    return ChatTurn(texts, results=[result for result in turn.results if is_new(_result_hash(result))])


def added_since(record: CallRecord, history: MessageHistory) -> str | None:
    """What came after the record's reply, if this request is that record's again with the reply and more in it.

    Classic ReAct agents add each reply and its observation to the end of one text. CrewAI adds both on the model's
    side, and smolagents leaves out a reply whose call failed. Others build the text anew, with the model's notes in it.
    """
    if record.conversation.system != history.setup[0]:
        return None  # another agent of a team is shown the reply
    text, size, tail = history.input(history.length).text, record.text_size, record.reply_tail
    if record.is_quoted_in_part:
        _, echo, added = text.rpartition(tail + "\n")
        return added.strip() if echo else None
    rest = text[size:] + history.trailer[record.trailer_size :]
    if tail and tail in rest:
        rest = rest.partition(tail)[2]
    elif not (record.calls and is_observation(rest)):
        return None
    return rest.strip() if size and hash(text[:size]) == record.text_hash else None


def read_delta(turn: ChatTurn, answered: CallRecord | None, echo: ChatTurn, conversation: TrackedConversation) -> Delta:
    """`answered` is the call that this input answers, and `echo` its reply as the client's history has it."""
    text = "\n".join(text for text in turn.texts if not is_injected(text))
    if answered is None:
        return Delta(text, turn.results)
    if answered.calls and not turn.results:
        _, quoted, added = echo.text.rpartition(answered.reply_tail) if answered.reply_tail else ("", "", "")
        is_in_the_reply = quoted and is_observation(added) and not is_observation(text)
        output, prompt = (added, text) if is_in_the_reply else (text, "")
        is_certain = answered.certain or conversation.acts_in_text or is_observation(output)
        content = as_result(output, certain=is_certain) if answered.has_text_actions or is_certain else None
        if content is not None:
            conversation.acts_in_text |= answered.has_text_actions and is_labelled_output(output)
            return Delta(prompt, [ToolOutput(call_id, content) for call_id, _ in answered.calls])
    return Delta(text, _with_logged_ids(turn.results, answered.calls, echo.calls))


def _with_logged_ids(
    results: list[ToolOutput], logged: list[tuple[str, str]], echoed: list[ToolUse]
) -> list[ToolOutput]:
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
        paired.append(ToolOutput(call_id, result.content, result.is_error))
    return paired
