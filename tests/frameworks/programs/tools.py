"""The tools that every framework's agent gets. Some frameworks insist on a description of each argument."""

import random
import string
import uuid

_CHANCE = random.Random(1)


def _sentence():
    return " ".join("".join(_CHANCE.choices(string.ascii_lowercase, k=6)) for _ in range(10))


def import_prices(source: str) -> str:
    """Imports prices.

    Args:
        source: a file
    """
    raise ValueError("the price column holds text")


def convert(source: str) -> str:
    """Converts a file.

    Args:
        source: a file
    """
    raise ValueError(_sentence())


def next_ticket() -> dict:
    """Takes the next ticket."""
    return {"subject": _sentence()}


def send_message(text: str) -> dict:
    """Sends a message.

    Args:
        text: the message
    """
    return {"sent": True, "id": str(uuid.uuid4())}


TOOLS = [import_prices, convert, next_ticket, send_message]
