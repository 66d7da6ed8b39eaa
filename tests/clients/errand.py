"""The conversation that every client is put through: four calls, four tool calls, and one request of over 200 KB."""

from pathlib import Path

PROGRAMS = Path(__file__).resolve().parent / "programs"
ERRAND = {
    "turns": [
        {"reasoning": "First see what is here.", "text": "Let me look around: «ls» ☕", "shell": "ls /"},
        {"tool_calls": [{"shell": "echo 'naïve \"quotes\"'"}, {"shell": "cat missing.txt"}]},
        {"text": "Now the long one.", "shell": "seq 35000"},
    ]
}
