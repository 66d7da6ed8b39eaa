"""Libraries for building agents. Most APIs have no flag for a failed tool, so each library says it in its own words."""

from analyzer.profiles.profile import BuiltInProfile, line

PROFILE = BuiltInProfile(
    failures=(
        r"An error occurred while (running the tool|parsing tool arguments)",  # the OpenAI Agents SDK
        r"Error invoking tool '|Tool '[^']{1,128}' failed after \d+ attempt",  # LangChain
        r"I encountered an error( while trying to use the tool|: Action ')|I tried reusing the same input",  # CrewAI
        r"Failed to invoke Tool `",  # Haystack
    ),
    reminders=(  # DSPy
        r"(?:\[\[ ## tools ## \]\]\n.*\n\n)?\[\[ ## turn_budget ## \]\]\n(?s:.*)",
        line("Respond with the corresponding output fields"),
    ),
    result_noise=(
        # DSPy
        r"\A\[\[ ## tool_call_results ## \]\]\n",
        r'"call_id": "call_\d+_\d+", ',
        r"(?s)\A\[\[ ## tool_name_\d+ ## \]\].*?\[\[ ## observation_\d+ ## \]\]\n",
        # CrewAI
        r"(?s)\nYou ONLY have access to the following tools.*?(?:original input question\n```|\Z)",
        r"(?s)\n Tool \S{1,128} accepts these inputs: .*",
        # LlamaIndex
        r"(?s) is now handling the request due to the following reason: .*",
        # smolagents
        r"\ACall id: \S+\n",
        r"\AExecution logs:\n",
        r"Last output from code snippet:\n(None\Z)?",
        line("Now let's retry: take care"),
    ),
)
