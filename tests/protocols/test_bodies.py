import gzip
import json
import struct
import zlib

import brotli
import pytest
import zstandard

from tests.protocols.wire import COMPRESS, SSE, body, calls, cut, http1, outcomes, parts, play, reasons, sse

AWS = "application/vnd.amazon.eventstream"
GEMINI = "/v1beta/models/gemini:streamGenerateContent"
TRICKY = [json.dumps(item).encode() for item in ({"t": 'a"}],{\\', "n": [{}]}, {"t": "\n" * 200})]


def aws_event(kind, name, payload):
    headers = b"\4flag\0\5count\4\0\0\0\7" + bytes([len(kind)]) + kind + b"\7" + struct.pack("!H", len(name)) + name
    start = struct.pack("!II", 16 + len(headers) + len(payload), len(headers))
    message = start + struct.pack("!I", zlib.crc32(start)) + headers + payload
    return message + struct.pack("!I", zlib.crc32(message))


AWS_STREAM = aws_event(b":event-type", b"chunk", b'{"bytes":"e30="}') + aws_event(b":exception-type", b"slow", b"{}")


@pytest.mark.parametrize("size", [1, 2, 5, 65536])
@pytest.mark.parametrize(
    ("content_type", "reply", "expected"),
    [
        ("text/event-stream", b"\xef\xbb\xbf: hi\r\n\r\ndata:a\r\ndata: b\r\n\r\nid: 1\rdata: c\r\r", ["a\nb", "c"]),
        ("text/event-stream", b"data: a\n\ndata: no blank line", ["a", "no blank line"]),
        ("text/event-stream", b'{"error": "not a stream"}', ['{"error": "not a stream"}']),
        ("text/plain", sse(0), parts(0)),
        ("application/x-ndjson", b'{"a":1}\n\n{"a":2}', ['{"a":1}', '{"a":2}']),
        ("application/json", b'{"a":1}\n{"a":2}\n', ['{"a":1}', '{"a":2}']),
        ("application/json", b'\n\n{\n"a": [{},\n{}]}', ['{\n"a": [{},\n{}]}']),
        ("application/json", b"{}", ["{}"]),
        ("application/json", b"[" + b"\n,\r\n".join(TRICKY) + b"]", [item.decode() for item in TRICKY]),
        (AWS, AWS_STREAM, [("chunk", b'{"bytes":"e30="}'), ("slow", b"{}")]),
    ],
)
def test_a_reply_is_cut_into_its_parts(content_type, reply, expected, size):
    expected = [("", part.encode()) if isinstance(part, str) else part for part in expected]
    script = http1(b"{}", [reply], [("content-type", content_type)], path=GEMINI)
    assert outcomes(play(cut(script, size))) == [(b"{}", expected, None)]


def test_usage_in_a_last_event_far_over_16_kb_arrives_whole():
    last = json.dumps({"output": "x" * 300_000, "usage": {"output_tokens": 9}}).encode()
    assert calls(play(cut(http1(b"{}", [b"data: " + last + b"\n\n"]), 16384)))[0].parts == [("", last)]


def test_a_damaged_aws_event_is_refused():
    script = http1(b"{}", [AWS_STREAM.replace(b"e30=", b"e31=")], [("content-type", AWS)])
    assert outcomes(play(script)) == [(b"{}", [], "broken AWS event")]


def flushed(coding, data):
    if coding == "br":
        stream = brotli.Compressor()
        return stream.process(data) + stream.flush()
    if coding == "zstd":
        stream = zstandard.ZstdCompressor().compressobj()
        return stream.compress(data) + stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
    stream = zlib.compressobj(wbits=31 if coding == "gzip" else 15)
    return stream.compress(data) + stream.flush(zlib.Z_SYNC_FLUSH)


@pytest.mark.parametrize("coding", ["gzip", "deflate", "br", "zstd"])
def test_compressed_events_arrive_as_they_are_flushed_and_a_missing_end_is_noticed(coding):
    script = http1(b"{}", [flushed(coding, sse(0) * 5000)], [*SSE, ("content-encoding", coding)])
    assert outcomes(play(script[:-1], close=False)) == [(b"{}", parts(0) * 5000, "still open")]
    assert calls(play(script))[0].error == "compressed reply cut short"


@pytest.mark.parametrize(
    ("coding", "compress"),
    [
        ("deflate", lambda data: zlib.compress(data)[2:-4]),
        ("GZIP", lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:])),
        ("zstd", lambda data: zstandard.compress(data[:9]) + zstandard.compress(data[9:])),
        ("gzip, br", lambda data: brotli.compress(gzip.compress(data))),
    ],
)
def test_unusual_but_legal_compression_is_read(coding, compress):
    headers = [("content-encoding", coding)]
    script = http1(compress(body(0)), [compress(sse(0))], SSE + headers, request_headers=headers)
    assert outcomes(play(cut(script, 3))) == [(body(0), parts(0), None)]


@pytest.mark.parametrize("coding", ["gzip", "deflate", "br", "zstd"])
def test_a_truncated_compressed_request_is_not_passed_on(coding):
    messages = play(http1(COMPRESS[coding](body(0))[:-3], [sse(0)], request_headers=[("content-encoding", coding)]))
    assert (calls(messages), reasons(messages)) == ([], ["request cut short"])
