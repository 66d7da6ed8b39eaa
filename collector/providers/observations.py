"""What a process's traffic tells the collector."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(slots=True)
class Asked:
    """A model request has left. Its sender is an agent from here on."""

    call: int  # unique in the process; pairs it with Waiting and Answered
    conversation: str
    host: str  # with the port, if the client named one
    fingerprint: str  # of the newest message's text: equal on both sides of a gateway, whatever the dialects
    credentials: list[str]  # key values from the request's headers, to be masked wherever they turn up
    body: bytes = field(default=b"", repr=False)  # the whole request, decompressed
    session: str = ""  # the client's own id for the conversation, if it sends one
    prompt: str = field(default="", repr=False)  # the user text that is new in it
    model: str = ""
    input_cost: tuple[float, int] = (0, 0)  # estimated dollars and tokens, for the first request of a conversation


@dataclass(slots=True)
class Waiting:
    """A request is still unanswered after 30 s, or its reply has grown in another 30."""

    call: int
    data: dict[str, Any]  # an analyzer.events.ApiStart


@dataclass(slots=True)
class Answered:
    """A call has ended, well or badly. Turns recovered from a request's history carry that request's `call`."""

    call: int
    data: dict[str, Any]  # an analyzer.events.ApiCall, neither masked nor cut

    @property
    def final(self) -> bool:
        """Whether this is the call itself, and not an earlier turn from its history. Each Asked gets one."""
        return "status" in self.data


@dataclass(slots=True)
class Missed:
    """Traffic that may have been a model call could not be read."""

    reason: str
    lasting: bool


@dataclass(slots=True)
class Unrelated:
    """A connection carries no model traffic, so the kernel may stop copying it until its next POST."""

    connection: int


Observation = Asked | Waiting | Answered | Missed | Unrelated
