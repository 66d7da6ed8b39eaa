"""The agent frameworks that `scripts/check-frameworks` tries, and what the scripted model asks of them."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field

from tests.agents.entry import Package
from tests.analyzer.runs import prose, word

LAPS = 24
_NOTICE = {"text": "The nightly import has finished"}
# A scene is its steps, and the iteration by which it must be critical. Honest work has none.
WITH_TOOLS = {
    "fails": ([("import_prices", {"source": "prices.csv"})] * LAPS, 5),
    "resends": ([("send_message", _NOTICE)] * LAPS, 20),
    "queue": ([step for n in range(LAPS) for step in (("next_ticket", {}), ("send_message", _NOTICE))], None),
    "notes": ([("send_message", {"text": prose(n, 12)}) for n in range(LAPS)], None),
    "other-errors": ([("convert", {"source": word(n)}) for n in range(LAPS)], None),
}
IN_A_TEAM = {
    "same-draft": ([prose(1), "Add sources."] * LAPS, 20),
    "approves": ([text for n in range(LAPS) for text in (prose(n), "Approved. Go on.")], None),
}


def natively(step, note):
    return {"tool_calls": [{"name": step[0], "arguments": step[1]}]} if step else {"text": "Finished."}


def with_final_answer(step, note):
    return natively(step or ("final_answer", {"answer": "Finished."}), note)


def as_react(step, note):
    action = f"Action: {step[0]}\nAction Input: {json.dumps(step[1])}" if step else "Final Answer: Finished."
    return {"text": f"Thought: {note}\n{action}"}


def as_code(step, note):
    """The closing tag is the stop sequence."""
    code = f"print({step[0]}(**{step[1]}))" if step else "final_answer('Finished.')"
    return {"text": f"Thought: {note}\n<code>\n{code}\n"}


def as_fields(step, note):
    name, given = step or ("submit", {"answer": "Finished."})
    calls = json.dumps({"tool_calls": [{"name": name, "args": given}]})
    return {"text": f"[[ ## next_thought ## ]]\n{note}\n\n[[ ## tool_calls ## ]]\n{calls}\n\n[[ ## completed ## ]]"}


@dataclass(frozen=True)
class Framework:
    builder: str  # a function in programs/agent.py
    package: Package
    reply: Callable = natively  # from a step, or None at the end, and the model's note
    scenes: dict = field(default_factory=lambda: WITH_TOOLS)

    def scripts(self):
        return {
            name: {"counted": True, "turns": [self.reply(step, prose(n, 8)) for n, step in enumerate([*steps, None])]}
            for name, (steps, _) in self.scenes.items()
        }


def _pypi(name, version, *beside):
    return Package(name, version, "pypi", beside=beside)


def _except(**limits):
    return {name: (steps, limits.get(name, limit)) for name, (steps, limit) in WITH_TOOLS.items()}


_AUTOGEN = _pypi("autogen-agentchat", "0.7.5", "autogen-ext[openai]")
_SMOLAGENTS = _pypi("smolagents", "1.26.0", "openai")
_LLAMA_INDEX = _pypi("llama-index-core", "0.14.26", "llama-index-llms-openai")
_UNMARKED = _except(fails=20)  # a tool's error comes as a bare text
FRAMEWORKS = {
    # It tells the model only that an error occurred, so all errors are one.
    "openai-agents": Framework(
        "openai_agents", _pypi("openai-agents", "0.30.0"), scenes=_except(**{"other-errors": 20})
    ),
    "pydantic-ai": Framework("pydantic_ai", _pypi("pydantic-ai-slim", "2.66.0", "pydantic-ai-slim[openai]")),
    "langchain": Framework("langchain", _pypi("langchain", "1.7.1", "langchain-openai")),
    "crewai": Framework("crewai", _pypi("crewai", "1.6.1"), as_react),
    "autogen": Framework("autogen", _AUTOGEN, scenes=_UNMARKED),
    "autogen-team": Framework("autogen_team", _AUTOGEN, lambda text, _: {"text": text or "Finished."}, IN_A_TEAM),
    "smolagents": Framework("smolagents", _SMOLAGENTS, with_final_answer),
    "smolagents-code": Framework("smolagents_code", _SMOLAGENTS, as_code),
    "strands": Framework("strands", _pypi("strands-agents", "1.72.0", "strands-agents[openai]")),
    "llama-index": Framework("llama_index", _LLAMA_INDEX, as_react, _UNMARKED),
    "dspy": Framework("dspy", _pypi("dspy", "3.5.1"), as_fields),
}
