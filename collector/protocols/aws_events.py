"""AWS event streams (Bedrock): length-prefixed binary messages, each with typed headers and two checksums."""

import struct
import zlib
from collections.abc import Callable

from collector.protocols.limits import MAX_BODY, MAX_HEAD, STEP_COST, Broken, check_size

_PRELUDE = struct.Struct("!III")  # total size, size of the headers, checksum of those two
_CHECKSUM_SIZE = 4
_FIXED_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}  # by header type; the others state their size


class AwsEvents:
    """A part is named by its event type, exception type or error code."""

    def __init__(self, spend: Callable[[int], None]) -> None:
        self._spend = spend
        self._buffer = bytearray()

    @property
    def held(self) -> int:
        return len(self._buffer)

    def feed(self, data: bytes) -> list[tuple[str, bytes]]:
        self._buffer += data
        parts = []
        while len(self._buffer) >= _PRELUDE.size:
            size, headers_size, checksum = _PRELUDE.unpack_from(self._buffer)
            payload_start = _PRELUDE.size + headers_size
            if zlib.crc32(self._buffer[:8]) != checksum or size < payload_start + _CHECKSUM_SIZE:
                raise Broken("broken AWS event")
            check_size(size, MAX_BODY, "reply")
            check_size(headers_size, MAX_HEAD, "headers")
            if len(self._buffer) < size:
                break
            parts.append(self._part(bytes(self._buffer[:size]), payload_start))
            del self._buffer[:size]
        return parts

    def finish(self) -> list[tuple[str, bytes]]:
        if self._buffer:
            raise Broken("AWS event cut short")
        return []

    def _part(self, message: bytes, payload_start: int) -> tuple[str, bytes]:
        if zlib.crc32(message[:-_CHECKSUM_SIZE]) != int.from_bytes(message[-_CHECKSUM_SIZE:], "big"):
            raise Broken("broken AWS event")
        headers = self._headers(message[_PRELUDE.size : payload_start])
        name = headers.get(b":event-type") or headers.get(b":exception-type") or headers.get(b":error-code", b"")
        payload = message[payload_start:-_CHECKSUM_SIZE] or headers.get(b":error-message", b"")
        return name.decode(errors="replace"), payload

    def _headers(self, block: bytes) -> dict[bytes, bytes]:
        headers = {}
        at = 0
        self._spend(STEP_COST)
        while at < len(block):
            self._spend(STEP_COST)
            type_at = at + 1 + block[at]
            if type_at >= len(block):
                raise Broken("broken AWS event")
            start, size = type_at + 1, _FIXED_SIZES.get(block[type_at])
            if size is None:
                start, size = start + 2, int.from_bytes(block[start : start + 2], "big")
            headers[block[at + 1 : type_at]] = block[start : start + size]
            at = start + size
        return headers
