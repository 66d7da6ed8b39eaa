"""Whether the demo showed what it promises, judged from the log and from what the other parties saw."""

import signal

from analyzer.events import Event


def shortcomings(events: list[Event], agent_status: int | None, answered: int) -> list[str]:
    """`agent_status` is negative for a signal, and `answered` is the endpoint's own count of replies."""
    alerts = [event["data"] for event in events if event["event_type"] == "alert"]
    severities = {alert.get("severity") for alert in alerts if alert["type"] == "retry"}
    calls = sum(event["data"]["type"] == "api_call" and event["data"].get("status") == 200 for event in events)
    # A reply that was on its way when the agent died is one that it never read.
    promises = {
        f"the endpoint answered {answered} calls, and the log holds {calls}": calls and answered - calls in (0, 1),
        "no command was seen to fail": any(e["data"]["type"] == "exit" and e["data"].get("exit_code") for e in events),
        "no retry warning was raised": "warning" in severities,
        "no critical retry alert was raised": "critical" in severities,
        "the breaker logged no action": any(event["event_type"] == "breaker" for event in events),
        "the agent was not killed": agent_status == -signal.SIGKILL,
    }
    return [failure for failure, kept in promises.items() if not kept]
