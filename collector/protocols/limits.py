"""Traced programs are untrusted: every buffer has a limit here, set above what real agents need."""

KB = 1024
MB = 1024 * KB

MAX_HEAD = 256 * KB  # the headers of one message
MAX_TARGET = 16 * KB  # the URL of a request
MAX_BODY = 64 * MB  # a request, one part of a reply or a WebSocket message, before and after decompression
MAX_STREAM = 256 * MB  # all parts of one reply
MAX_HELD = 128 * MB  # all unfinished messages of one connection
MAX_OPEN = 1024  # unanswered requests on one connection
MAX_HPACK_TABLE = 256 * KB

# What one captured piece may unfold into, so that many small bombs are no worse than one.
MAX_WORK = MAX_BODY + 8 * MB
STEP_COST = 256  # of that, for each line or token: Python pays by the object, not by the byte


class Broken(Exception):
    """A message breaks its format or a limit. The text is the reason that the user sees, and holds no captured text."""


def check_size(size: int, limit: int, what: str) -> None:
    if size > limit:
        amount = f"{limit // MB} MB" if limit >= MB else f"{limit // KB} KB"
        raise Broken(f"{what} over {amount}")
