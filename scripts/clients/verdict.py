"""Judge what a trial left in its folder, and say it as a row of a Markdown table."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from scripts.clients.entries import Client
from tests.clients.comparison import Call, differences, totals

HEADER = "| client | version | runs | wire | calls | tokens | tool calls | result |\n|---|---|--:|---|--:|--:|--:|---|"
PROTOCOLS = {"http/1.1": "HTTP/1.1", "h2": "HTTP/2", "websocket": "WebSocket"}


@dataclass
class Verdict:
    client: Client
    version: str = ""
    served: list[Call] = field(default_factory=list)
    logged: list[Call] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    def read(self, folder: Path) -> None:
        self.served = [line for line in json_lines(folder / "record.jsonl") if line["kind"] == "call"]
        events = [event["data"] for event in json_lines(folder / "log.jsonl")]
        self.logged = [data for data in events if data["type"] == "api_call"]
        on_errand = [call for call in self.served if call.get("script") != "default" and not call.get("side")]
        if sum(not call["tool_calls"] for call in on_errand) < len(self.client.modes):
            self.problems.append("the client did not finish its errand")
        if unequal := differences(self.served, self.logged):
            (folder / "differences.txt").write_text("\n".join(unequal) + "\n")
            self.problems.append("the log differs from the record")
        results = sum(len(call.get("tool_results") or []) for call in self.logged)
        if self.client.script and results != totals(self.served)[2]:
            self.problems.append(f"{results} tool results logged")
        if recovered := sum(bool(call.get("recovered")) for call in self.logged):
            self.remarks.append(f"{recovered} recovered from history")
        gaps = (f"{data['type']}: {data.get('reason')}" for data in events if data["type"] in ("blind", "lost"))
        self.remarks += dict.fromkeys(gaps)

    def row(self) -> str:
        wires = {("" if call["tls"] else "plain ") + PROTOCOLS[call["protocol"]] for call in self.served}
        counts = [
            f"{want:,}" if have == want else f"{have:,} of {want:,}"
            for have, want in zip(totals(self.logged), totals(self.served), strict=True)
        ]
        result = "; ".join([*(self.problems or ["equal"]), *self.remarks])
        cells = [
            self.client.title,
            self.version,
            str(len(self.client.modes)),
            ", ".join(sorted(wires)),
            *counts,
            result,
        ]
        return f"| {' | '.join(cells)} |"


def json_lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []
