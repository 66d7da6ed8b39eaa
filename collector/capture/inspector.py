"""Finds TLS code in other people's files without privileges: root passes an open file and gets back offsets.

A search by structure takes seconds, so its results are kept on disk under the hash of the file's content.
"""

import dataclasses
import hashlib
import json
import os
import resource
import socket
from pathlib import Path
from typing import Any

from collector.capture.cache import remembered
from collector.capture.children import Child, drop_privileges
from collector.capture.finders.probes import Found, Probe

_MEMORY_BYTES = 2 << 30
_REPLY_BYTES = 1 << 17
_PATIENCE_SECONDS = 300
_MOST_PROBES = 64
# What other finders found is of no use to these.
_FINDERS = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("finders/*.py")))
).hexdigest()[:12]
_BY_NAME, _BY_STRUCTURE, _DIGEST = b"name", b"structure", b"digest"


class Inspector:
    """Forks at once; see Child. One thread at a time may use it."""

    def __init__(self) -> None:
        self._child = Child(_serve)
        self._child.channel.settimeout(_PATIENCE_SECONDS)

    def find(self, file: int, *, by_structure: bool) -> list[Found]:
        """Raises OSError if the file could not be inspected."""
        if not by_structure:
            return _decode(self._ask(_BY_NAME, file))
        digest = bytes.fromhex(self._ask(_DIGEST, file)).hex()
        return _decode(remembered("tls", f"{_FINDERS}-{digest}", lambda: self._ask(_BY_STRUCTURE, file)))

    def kill(self) -> None:
        self._child.kill()

    def _ask(self, question: bytes, file: int) -> Any:
        try:
            socket.send_fds(self._child.channel, [question], [file])
            reply = self._child.channel.recv(_REPLY_BYTES)
        except TimeoutError:
            # A late answer would be taken for the next file's, and its offsets would corrupt that program.
            self._child.channel.shutdown(socket.SHUT_RDWR)
            raise
        if not reply:
            raise OSError("the inspector has ended")
        answer = json.loads(reply)
        if "error" in answer:
            raise OSError(str(answer["error"]))
        return answer["result"]


def _decode(stacks: Any) -> list[Found]:
    try:
        return [
            Found(
                str(found["stack"]),
                [Probe(int(p["offset"]), str(p["function"]), bool(p["at_return"])) for p in found["probes"]],
                bool(found["by_structure"]),
                str(found["problem"]),
            )
            for found in stacks
            if len(found["probes"]) <= _MOST_PROBES
        ]
    except (KeyError, TypeError, ValueError) as error:
        raise OSError("the inspector's answer is malformed") from error


def _serve(channel: socket.socket) -> None:
    from collector.capture.finders.search import find_tls

    drop_privileges("loopfuse-elf")
    resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    while True:
        question, files, _, _ = socket.recv_fds(channel, 64, 1)
        if not files:
            return
        reply: dict[str, Any]
        try:
            if question == _DIGEST:
                reply = {"result": _digest(files[0])}
            else:
                stacks = find_tls(files[0], by_structure=question == _BY_STRUCTURE)
                reply = {"result": [dataclasses.asdict(found) for found in stacks]}
        except Exception as error:  # the file is untrusted, and the next one must still be served
            reply = {"error": f"{error}"[:200] or type(error).__name__}
        os.close(files[0])
        channel.send(json.dumps(reply).encode())


def _digest(file: int) -> str:
    digest, position = hashlib.sha256(), 0
    while block := os.pread(file, 1 << 20, position):
        digest.update(block)
        position += len(block)
    return digest.hexdigest()
