"""Cases from public bug reports, in which a loop was missed or honest work was stopped."""

from tests.analyzer.runs import Run, alerts, critical, loop, verdicts


def test_a_sub_agent_that_reruns_npm_install_is_not_shielded_by_its_waiting_parent():
    """anthropics/claude-code#15909"""
    run = Run("claude").tool("Task", {"prompt": "Set up the project"}, "done", prompt="Go")
    for _ in range(60):
        run.bash("npm install", "Exit code 1\nnpm ERR! ERESOLVE", conversation="sub", parent_conversation="main")
        run.wait(53)
    assert verdicts(run) == loop("retry")
    assert alerts(run)[-1]["data"]["conversation"] == "sub"


def test_a_write_cut_off_by_the_output_limit_is_a_retry_with_advice_on_the_limit():
    """cline/cline#127"""
    for stop_reason, partial in (("max_tokens", True), ("max_tokens", False), ("tool_use", False)):
        run = Run()
        for n in range(7):
            arguments = '{"path": "a.py", "cont' + "e" * n if partial else {"path": "a.py"}
            error = "Error: Missing value for required parameter 'content'."
            run.tool("write_to_file", arguments, error, text="I apologize" + ", truly" * n, stop_reason=stop_reason)
        assert verdicts(run) == loop("retry")
        assert "output limit" in alerts(run)[0]["data"]["advice"]


def test_polling_one_log_with_a_huge_context_is_critical_within_a_few_dollars():
    """openclaw/openclaw#16808"""
    run = Run()
    for _ in range(200):
        poll = {"action": "log", "sessionId": "build"}
        run.tool("process", poll, "(no new output)", seconds=4.7, input_tokens=187_000, cost_usd=0.098)
    warning, stop = (alert["data"] for alert in alerts(run))
    assert (warning["type"], stop["type"], stop["severity"]) == ("polling", "polling", "critical")
    assert stop["wasted_usd"] < 2


def test_four_polls_five_minutes_apart_are_never_critical():
    """OpenHands/software-agent-sdk#762"""
    run = Run()
    for _ in range(4):
        run.bash("sleep 300 && ./job 7", "job 7: step 2", input_tokens=190_000, cost_usd=2.9).wait(300)
    assert critical(run.done()) == []


def test_reading_compacting_and_forgetting_is_a_stall_by_the_third_lap():
    """openai/codex#35226"""
    for same_conversation in (True, False):
        run = Run("codex")
        for lap in range(3):
            name = "main" if same_conversation else f"lap{lap}"
            summary = f"Another language model started to solve this problem. It read {'much ' * lap}."
            for n in range(34):
                prompt = "" if n else summary if lap else "Refactor it."
                run.bash(
                    f"cat src/{(n * 7 + lap) % 34}.py", f"text {(n * 7 + lap) % 34}", prompt=prompt, conversation=name
                )
            run.call(text=f"I will edit it {'right ' * lap}now.", conversation=name)
        assert [verdict[:2] for verdict in verdicts(run)] == [("stall", "warning"), ("stall", "critical")]


def fan_out(widths, names_parent=True):
    run, level = Run("claude"), [("main", None)]
    for width in (*widths, 0):
        below = []
        for name, parent in level:
            children = [f"{name} part{n}" for n in range(width)]
            tasks = [("Task", {"prompt": f"Study {child}".replace(" part", "_")}, "done") for child in children]
            origin = {"parent_conversation": parent} if parent and names_parent else {}
            run.call(*tasks, prompt=f"Study {name}".replace(" part", "_"), conversation=name, seconds=1.1, **origin)
            below += [(child, name) for child in children]
        level = below
    return run


def test_sub_agents_that_each_start_five_more_are_a_spawn():
    """anthropics/claude-code#69332"""
    for names_parent in (True, False):
        raised = verdicts(fan_out([2, 5, 5, 2], names_parent))
        assert [verdict[:2] for verdict in raised] == [("spawn", "warning"), ("spawn", "critical")]
        assert raised[-1][2] == 40


def test_one_fan_out_of_twenty_is_healthy():
    assert verdicts(fan_out([20])) == []


def test_side_calls_with_equal_replies_and_two_429s_raise_nothing():
    """A recording of Claude Code while its user typed."""
    for conversation in ("side{}", "side"):
        run = Run("claude")
        for n in range(25):
            reply = "none" if n < 16 else f"word{n}"
            run.call(text=reply, prompt="Complete: " + "please fix the failing test"[: n + 1], seconds=1,
                     conversation=conversation.format(n))  # fmt: skip
        for _ in range(2):
            run.call(status=429, error="rate_limit_error", conversation="reporter", seconds=0.1)
        assert verdicts(run) == []


def test_tables_and_lists_are_not_chanting():
    """google-gemini/gemini-cli#5820"""
    table = "| name | state |\n|------|------|\n" + "| the build step | passed |\n" * 80
    for text in (table, "- not applicable here\n" * 80, "```\n" + "print('hello')\n" * 80 + "```", "=" * 2000):
        assert verdicts(Run().call(text=f"Here it is:\n{text}", prompt="Report.")) == []
