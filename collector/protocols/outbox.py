"""What the parts of one connection share: the messages found so far, stream numbers, and what the limits count."""

from collector.protocols.limits import MAX_WORK, Broken
from collector.protocols.messages import Message, Unreadable


class Outbox:
    def __init__(self) -> None:
        self.held = 0  # bytes in unfinished messages
        self._messages: list[Message] = []
        self._streams = 0
        self._work = 0

    def new_stream(self) -> int:
        """Never the same number twice, even when the address is reused and HTTP/2 counts from 1 again."""
        self._streams += 1
        return self._streams

    def put(self, message: Message) -> None:
        self._messages.append(message)

    def unreadable(self, reason: str, *, lasting: bool = False) -> None:
        message = Unreadable(reason, lasting)
        if self._messages[-1:] != [message]:
            self._messages.append(message)

    def spend(self, work: int) -> None:
        self._work += work
        if self._work > MAX_WORK:
            raise Broken("data expands past the limit")

    def take(self) -> list[Message]:
        messages, self._messages, self._work = self._messages, [], 0
        return messages
