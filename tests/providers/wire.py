"""A client whose bytes go straight into a Traffic."""

import json
import struct
import zlib

import orjson

from collector.providers.observations import Answered
from collector.providers.prices import Prices
from collector.providers.traffic import Traffic

PRICES = Prices({})
START = 1_798_000_000_000
CHAT = "/v1/chat/completions"


def encoded(value):
    return value if isinstance(value, bytes) else json.dumps(value).encode()


def whole(value, kind="application/json"):
    return kind, encoded(value)


def events(documents):
    return "text/event-stream", b"".join(b"data: %s\n\n" % encoded(document) for document in documents)


def lines(documents):
    return "application/x-ndjson", b"".join(encoded(document) + b"\n" for document in documents)


def aws_events(named):
    def frame(name, document):
        kind = "exception" if name.endswith("Exception") else "event"
        fields = {f":{kind}-type": name, ":message-type": kind}
        head = b"".join(
            bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
            for key, value in fields.items()
        )
        body = encoded(document)
        prelude = struct.pack(">II", 16 + len(head) + len(body), len(head))
        message = prelude + struct.pack(">I", zlib.crc32(prelude)) + head + body
        return message + struct.pack(">I", zlib.crc32(message))

    return "application/vnd.amazon.eventstream", b"".join(frame(*each) for each in named)


def _head(first, headers):
    return "".join([first, "\r\n", *(f"{name}: {value}\r\n" for name, value in headers.items()), "\r\n"]).encode()


class Client:
    def __init__(self, prices=PRICES):
        self.traffic = Traffic(prices, "agent-7")
        self.now = START
        self.seen = []

    def do(self, method, *arguments, after_ms=10):
        self.now += after_ms
        seen = getattr(self.traffic, method)(*arguments, self.now)
        for each in self.of(Answered, seen):
            orjson.dumps(each.data)
        self.seen += seen
        return seen

    def of(self, kind, seen=None):
        return [each for each in (self.seen if seen is None else seen) if isinstance(each, kind)]

    @property
    def calls(self):
        return [each.data for each in self.of(Answered)]

    def column(self, name):
        return [call.get(name) for call in self.calls]

    @property
    def conversations(self):
        """The calls' conversations as letters, in order of appearance."""
        ids = self.column("conversation")
        return "".join(chr(ord("A") + list(dict.fromkeys(ids)).index(each)) for each in ids)

    @property
    def results(self):
        return [[result["content"] for result in call["tool_results"]] for call in self.calls]

    def ask(self, body, path=CHAT, *, on=1, headers=None, host="localhost:8000", method="POST"):
        body = encoded(body)
        head = _head(f"{method} {path} HTTP/1.1", {"Host": host, "Content-Length": len(body), **(headers or {})})
        return self.do("sent", on, head + body)

    def answer(self, reply, *, on=1, status=200, headers=None, ends=True):
        kind, body = reply
        head = _head(f"HTTP/1.1 {status} X", {"Content-Type": kind, "Transfer-Encoding": "chunked", **(headers or {})})
        chunk = b"%x\r\n%s\r\n" % (len(body), body) if body else b""
        return self.do("received", on, head + chunk + b"0\r\n\r\n" * ends)

    def call(self, body, reply, path=CHAT, *, status=200, on=1, **options):
        self.ask(body, path, on=on, **options)
        self.answer(reply, status=status, on=on)
        return self.calls[-1]

    def open_socket(self, path="/v1/responses", headers=None):
        upgrade = {"Upgrade": "websocket", "Connection": "Upgrade"}
        self.do("sent", 1, _head(f"GET {path} HTTP/1.1", {"Host": "api.openai.com", **upgrade, **(headers or {})}))
        self.do("received", 1, _head("HTTP/1.1 101 Switching Protocols", upgrade))

    def send_message(self, document):
        body = encoded(document)
        return self.do("sent", 1, struct.pack(">BBHI", 0x81, 0xFE, len(body), 0) + body)

    def receive_messages(self, documents):
        for body in map(encoded, documents):
            self.do("received", 1, struct.pack(">BBH", 0x81, 126, len(body)) + body)
