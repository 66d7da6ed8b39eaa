"""Joins the tokens of a streamed reply that lie side by side in a drain, so that each later step handles them once.

Only a piece that ends in the middle of a chunked reply takes another on: no reply ends at a later time for it.
"""

from typing import Any

from collector.capture import records

_MID_REPLY = (b"\n\n\r\n", b"}\n\r\n")
_MOST_BYTES = 1 << 16


def joined(batch: list[bytes]) -> list[bytes]:
    kept: list[bytes] = []
    head: Any = None  # of the run that may go on
    parts: list[bytes] = []
    for record in batch:
        piece = records.Piece.from_buffer_copy(record) if record[0] == records.RECEIVED else None
        if head and not (piece and _follows(piece, head)):
            kept.append(b"".join([bytes(head), *parts]))
            head = None
        if not piece or piece.early:
            kept.append(record)
            continue
        content = records.payload(piece, record)
        if head:
            head.size, head.time = head.size + piece.size, piece.time
        else:
            head, parts = piece, []
        parts.append(content)
        if not content.endswith(_MID_REPLY) or head.size > _MOST_BYTES:
            kept.append(b"".join([bytes(head), *parts]))
            head = None
    return [*kept, b"".join([bytes(head), *parts])] if head else kept


def _follows(piece: Any, head: Any) -> bool:
    is_alike = piece.stream == head.stream and piece.sent == head.sent and not piece.early
    return bool(is_alike and piece.received == head.received + head.size)
