"""How agents name a tool that hands work to another agent, and the argument that holds the work."""

import re

# The judge goes by the name alone, so it takes only these: a whole name, or one word of it.
HANDOFF_TOOL = re.compile(
    r"(transfer|hand_?off)_(back_)?to_.*|task|agent|(ask|call|invoke|spawn|run|message|send_to)_\w*agent"
)
HANDOFF_WORDS = {"delegate", "handoff", "subagent", "coworker"}
TASK_ARGUMENTS = ("prompt", "task", "message", "question", "request", "input", "instructions")

# Where a new conversation opens with the call's own text, a part of a name is evidence enough.
LIKE_HANDOFF_TOOL = re.compile("agent|task|delegate|spawn|hand_?off", re.IGNORECASE)
LIKE_TASK_ARGUMENT = re.compile("|".join([*TASK_ARGUMENTS, "instruction", "goal"]), re.IGNORECASE)
