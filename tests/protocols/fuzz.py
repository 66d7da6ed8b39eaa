"""Coverage-guided fuzzing of the protocol readers: python -m tests.protocols.fuzz -max_total_time=600

An input is a script, whose entries are split by a marker and start with a byte that says what they are. Real scripts
seed the run. Any exception, and any message out of order, is a finding.
"""

import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["collector.protocols"]):
    from tests.protocols import wire

from tests.protocols.test_bodies import AWS, AWS_STREAM, GEMINI

MARKER = b"\xfe\xfd"


def replay(data):
    entries = [entry for entry in data.split(MARKER) if entry]
    script = [(bool(entry[0] & 1), len(entry) if entry[0] & 2 else entry[1:]) for entry in entries]
    assert all(call.error != "still open" for call in wire.calls(wire.play(script, step_ms=len(data) % 2)))


def seeds():
    for coding in wire.COMPRESS:
        http2 = wire.Http2()
        http2.call(1, coding)
        yield from (wire.http1_call(0, coding) + wire.http1_call(1, coding), http2.script, http2.call(2, coding))
    for deflate in (True, False):
        websocket = wire.WebSocket(deflate)
        websocket.call(0)
        yield websocket.script
    yield wire.http1(b"{}", [AWS_STREAM], [("content-type", AWS)])
    yield wire.http1(b"{}", [b'[{"a":"\\"}"},{"b":{}}]'], [], path=GEMINI)


if __name__ == "__main__":
    corpus = Path(tempfile.mkdtemp(prefix="loopfuse-fuzz-"))
    for number, seed in enumerate(seeds()):
        (corpus / str(number)).write_bytes(MARKER.join(bytes([sent]) + data for sent, data in seed))
    atheris.Setup([*sys.argv, f"-artifact_prefix={corpus}/", "-timeout=10", str(corpus)], replay)
    atheris.Fuzz()
