"""An agent whose calls cost a dollar each, in a script that runs under `collector trace`."""

import json
import subprocess

from tests.breaker.cast import write_agent
from tests.support.harness import COLLECTOR

A_DOLLAR_A_CALL = {"prices": {"gpt-4o": {"input": 1000, "output": 0, "cached": 1000}}}


def work(turns):
    turn = {"tool_calls": [{"name": "read", "arguments": {"echo": "Page {turn}"}}], "repeat": turns}
    return {"work": {"turns": [turn], "input_tokens": 1000, "output_tokens": 0, "delay": 0.3}}


def launch(stage, server, script, *flags):
    write_agent(stage, "spender")
    stage.write("nightly.sh", f"#!/bin/sh\necho $$ >script.pid\n{script}\n")
    stage.write("prices.yaml", json.dumps(A_DOLLAR_A_CALL))
    argv = [*COLLECTOR, "trace", *flags, "--config", "prices.yaml", "--log-file", "log", "--", "./nightly.sh"]
    return stage.start(*argv, env=server.environment(), stderr=subprocess.PIPE, text=True)
