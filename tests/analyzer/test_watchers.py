"""What is judged of an agent as a whole: errors and pace, hand-offs, budgets, hangs, resources and policy."""

import random

import pytest

from analyzer import Analyzer, DetectionConfig
from analyzer.config import Budget, Hang, Override, Policy, Resources
from tests.analyzer.runs import Run, alerts, critical, likely_loop, loop, verdicts, word


def kinds(run, config=None):
    return [verdict[:2] for verdict in verdicts(run, config)]


def worse_and_worse(loop_type):
    return [(loop_type, "warning"), (loop_type, "critical")]


def refused(pauses, conversation="main", **fields):
    run = Run()
    for n, pause in enumerate(pauses):
        run.call(seconds=0.05, conversation=conversation.format(n), prompt="Hi", **fields).wait(pause)
    return run


@pytest.mark.parametrize(
    ("status", "error", "advice"),
    [
        (429, "rate_limit_error", "Retry-After"),
        (429, "You exceeded your current quota", "credit"),
        (503, None, "Back off"),
        (200, "overloaded_error: Overloaded", "Back off"),
        (401, "invalid x-api-key", "valid key"),
        (400, "prompt is too long: 210000 tokens", "Compact"),
    ],
)
@pytest.mark.parametrize("conversation", ["main", "new{}"])
def test_a_refused_request_sent_again_at_once_is_diagnosed(status, error, advice, conversation):
    run = refused([1] * 9, conversation, status=status, error=error)
    assert verdicts(run) == loop("api_errors")
    assert advice in alerts(run)[0]["data"]["advice"]


@pytest.mark.parametrize("pauses", [[min(0.5 * 2**n, 8) for n in range(40)], [30] * 20])
def test_refusals_with_a_back_off_raise_nothing(pauses):
    assert verdicts(refused(pauses, status=429)) == []


def test_what_other_conversations_spend_meanwhile_is_not_wasted_by_a_refused_request():
    run = Run().bash("ls", "a.py", prompt="Tidy up.")
    for n in range(5):
        run.call(status=500, error="Internal", conversation="side", input_tokens=0, output_tokens=0, cost_usd=0.0)
        run.bash(f"cat {word(n)}", word(n), seconds=0.5)
    found = [alert["data"] for alert in alerts(run)]
    assert [(it["iterations"], it["wasted_calls"], it["wasted_usd"]) for it in found] == [(3, 2, 0), (5, 4, 0)]


def test_a_transcripts_own_back_off_holds_when_its_records_are_read_all_at_once():
    run = refused([0] * 10, status=None, error="ConnectionRefused", retry_after_ms=2000)
    assert verdicts(run) == loop("api_errors")
    for event in run.events:
        del event["data"]["duration_ms"]
    assert verdicts(run) == []


def test_a_call_that_is_told_of_late_does_not_make_a_slow_agent_rapid():
    run = Run()
    for n in range(70):
        run.bash(f"cat {word(n)}", word(n), seconds=10)
    assert verdicts(run.wait(-680).call(text="Found it.", conversation="helper")) == []


@pytest.mark.parametrize("between", [0, 3, 15, 60])
@pytest.mark.parametrize("pauses", [[0.55, 1.1, 2.2, 4.6, 8.8, 17, 36, 35, 37], [0.2, 0.4, 0.8, 1.6, 3.2]])
def test_a_back_off_that_begins_anew_during_a_long_outage_raises_nothing(pauses, between):
    assert verdicts(refused([*pauses, between] * 6, status=529)) == []


def test_one_back_off_inside_another_raises_nothing():
    """As Codex retries a request inside each retry of its stream."""
    pauses = [pause for outer in (0.2, 0.4, 0.8, 1.6, 3.2, 0) for pause in (0.2, 0.4, 0.8, 1.45, outer)]
    assert verdicts(refused(pauses, status=503)) == []


def test_a_back_off_with_full_jitter_is_hardly_ever_critical():
    def pauses(chance):
        return [chance.uniform(0, min(60, 2**n)) for n in range(30)]

    assert sum(bool(critical(refused(pauses(random.Random(seed)), status=429))) for seed in range(100)) <= 2


def test_uneven_pauses_that_never_grow_are_critical_at_the_ceiling():
    assert critical(refused([3, 1, 2.5, 1.2, 1.1] * 5, status=429)) == [("api_errors", "critical", 20)]


def test_a_back_off_that_begins_anew_does_not_excuse_a_key_that_is_refused():
    assert critical(refused([0.45, 0.9, 5] * 6, status=401)) != []


def test_a_person_who_says_continue_after_refusals_starts_the_count_again():
    run = Run()
    for _ in range(6):
        for n, pause in enumerate([0.2, 0.4, 9]):
            run.call(seconds=0.05, status=401, prompt="" if n else "continue").wait(pause)
    assert verdicts(run) == []


def test_refusals_that_go_on_after_the_breakers_pause_are_the_same_incident():
    analyzer = Analyzer()
    for event in refused([0.1] * 4 + [60, 0.1, 0.1, 0.1], status=500).events:
        analyzer.feed(event)
    assert [loop.iterations for loop in analyzer.ongoing("python3-4312")] == [8]


@pytest.mark.parametrize(("error", "is_stopped"), [("prompt is too long: 250000 tokens", True), ("overloaded", False)])
def test_long_pauses_excuse_retries_unless_the_request_is_too_large(error, is_stopped):
    assert bool(critical(refused([30] * 8, status=400, error=error))) == is_stopped


@pytest.mark.parametrize("is_cut_off", [True, False])
def test_requests_that_fail_after_a_loop_are_a_loop_of_their_own_unless_the_breaker_cut_them(is_cut_off):
    run = Run()
    for _ in range(6):
        run.bash("./deploy", "Exit code 1")
    for _ in range(8):
        run.call(seconds=0.05, status=None, error="connection closed", cut_off=is_cut_off)
    assert verdicts(run) == loop("retry") + ([] if is_cut_off else loop("api_errors"))


def test_refusals_in_several_conversations_with_one_prompt_are_counted_apart():
    run = Run()
    for name in "abcdef":
        run.bash(f"cat {name}", f"text of {name}", prompt="Review the change.", conversation=name)
    for name in "abcdef":
        run.call(seconds=0.05, status=500, conversation=name)
    assert verdicts(run) == []


def test_an_sdks_back_off_inside_a_tight_loop_is_no_back_off():
    assert critical(refused([0.45, 0.9, 0] * 4, status=500)) != []


def test_twenty_requests_refused_at_once_are_no_retries():
    run = Run()
    for n in range(20):
        run.call(status=429, conversation=f"sub{n}", seconds=0.001)
        run.events[-1]["data"]["duration_ms"] = 500
    assert verdicts(run) == []


def samples_refused_in_parallel(rng, pauses, senders=8):
    """Each sender has its own connection and its own pauses, and all send one prompt."""
    events = []
    for sender in range(senders):
        run = Run(events=events).wait(sender / 100)
        for pause in pauses:
            run.call(seconds=0.15, status=429, prompt="Write a poem.", conversation=f"c{len(events)}")
            run.wait(pause * rng.uniform(0.75, 1))
    events.sort(key=lambda event: event["timestamp"])
    return run


@pytest.mark.parametrize("seed", range(10))
def test_equal_requests_in_parallel_are_stopped_only_if_they_do_not_back_off(seed):
    assert critical(samples_refused_in_parallel(random.Random(seed), [0.5, 1, 2, 4, 8, 8, 8])) == []
    assert critical(samples_refused_in_parallel(random.Random(seed), [0.2] * 30)) == [("api_errors", "critical", 5)]


@pytest.mark.parametrize("field", ["model", "host"])
@pytest.mark.parametrize(("fallbacks", "stopped_at"), [(2, 9), (8, 20), (100, 20)])
def test_a_request_that_falls_back_on_other_models_is_stopped_later(field, fallbacks, stopped_at):
    run = Run()
    for n in range(30):
        run.call(seconds=0.05, prompt="Hi", status=429, error="Slow down", **{field: word(n % fallbacks)})
    assert verdicts(run) == [("api_errors", "warning", 5), ("api_errors", "critical", stopped_at)]


@pytest.mark.parametrize(("parameter", "stopped_at"), [(word, 20), ("top_k, req_{}".format, 5)], ids=["others", "one"])
def test_a_client_that_is_refused_one_parameter_after_another_is_stopped_later(parameter, stopped_at):
    run = Run()
    for n in range(30):
        run.call(seconds=0.05, prompt="Hi", status=400, error=f"Unsupported parameter: {parameter(n)}")
    assert verdicts(run)[-1] == ("api_errors", "critical", stopped_at)


def test_an_answer_ends_a_streak_of_errors():
    run = Run()
    for n in range(10):
        run.call(status=500).call(status=500).bash(f"cat {n}", f"text {n}")
    assert verdicts(run) == []


@pytest.mark.parametrize(("calls", "seconds", "expected"), [(60, 0.5, 0), (61, 0.5, 1), (300, 0.5, 1), (300, 1, 0)])
def test_over_sixty_calls_a_minute_with_progress_warn_once(calls, seconds, expected):
    run = Run()
    for n in range(calls):
        run.call(text="yes", prompt=f"Is {n} odd?", conversation=f"c{n}", seconds=seconds)
    assert kinds(run) == [("rapid_api", "warning")] * expected


def test_a_few_questions_from_a_servers_many_visitors_only_warn():
    run = Run()
    for n in range(70):
        run.call(text="yes", prompt=f"Is {'abcde'[n % 5]} there?", conversation=f"c{n}", seconds=0.2).wait(n % 3 / 5)
    assert kinds(run) == [("rapid_api", "warning")]


def test_a_second_flood_after_a_quiet_minute_is_a_second_incident():
    run = Run()
    for n in range(141):
        run.call(text="yes", prompt=f"Is {n} odd?", conversation=f"c{n}", seconds=0.5).wait(120 * (n == 69))
    assert len({alert["data"]["incident"] for alert in alerts(run)}) == 2


def test_a_pace_that_hovers_about_the_limit_warns_once():
    run = Run()
    for n, seconds in enumerate(([0.8] * 70 + [1.5] * 100) * 3):
        run.call(text="yes", prompt=f"Is {n} odd?", conversation=f"c{n}", seconds=seconds)
    assert kinds(run) == [("rapid_api", "warning")]


def test_rapid_calls_that_bring_nothing_new_are_critical():
    run = Run()
    for n in range(70):
        run.call(text="yes", prompt=f"Is {'abcde'[n % 5]} there?", conversation=f"c{n}", seconds=0.2)
    assert kinds(run) == [("rapid_api", "critical")]


def test_a_fast_retry_loop_is_one_incident():
    run = Run()
    for _ in range(200):
        run.bash("./tool", "Error: boom", seconds=0.1)
    assert verdicts(run) == loop("retry")


def test_hand_offs_back_and_forth_in_one_conversation_are_delegation():
    run = Run()
    for n in range(24):
        name = ("billing", "support")[n % 2]
        run.tool(f"transfer_to_{name}", {}, f"assistant: {name}")
    assert verdicts(run) == likely_loop("delegation")


def test_three_processes_that_pass_one_task_round_are_delegation():
    events, task = [], "Find out why the March invoice is wrong"
    runs = [Run(pid=pid, events=events) for pid in (11, 12, 13)]
    for n in range(24):
        run = runs[n % 3]
        run.now = runs[(n - 1) % 3].now
        run.tool("delegate", {"agent": f"a{(n + 1) % 3}", "task": task}, "sent", prompt=task, conversation=f"c{n}")
    raised = [verdict for verdict in verdicts(run) if verdict[0] == "delegation"]
    assert (raised[0], raised[3]) == (("delegation", "warning", 4), ("delegation", "critical", 20))


def test_handing_out_new_tasks_or_working_between_is_no_delegation():
    run = Run()
    for n in range(20):
        run.tool("delegate", {"agent": "ab"[n % 2], "task": "Review the change"}, "Looks wrong").edit(
            f"{n}", f"{n + 1}"
        )
    for n in range(20):
        run.tool("transfer_to_billing", {}, "ok", conversation=f"user{n}", prompt=f"Refund order {n}")
    assert verdicts(run) == []


def test_an_agent_that_a_damaged_log_makes_its_own_parent_is_still_judged():
    run = Run()
    run.emit("agent", type="start", command="python3 a.py", ppid=1, parent_agent=run.name)
    for _ in range(5):
        run.bash("./deploy", "Exit code 1\nError: no such host")
    assert verdicts(run.done().emit("agent", type="end", exit_code=0)) == loop("retry")


def test_a_script_that_starts_copies_of_itself_is_a_spawn():
    events = []
    for depth in range(7):
        run = Run(pid=100 + depth, events=events)
        run.emit(
            "agent", type="start", command="python3 agent.py", ppid=99 + depth, parent_agent=f"python3-{99 + depth}"
        )
    assert ("spawn", "critical") in kinds(run)


def working(calls, seconds=2.0):
    run = Run()
    for n in range(calls):
        run.bash(f"cat {n}", f"text {n}", seconds=seconds)
    return run


@pytest.mark.parametrize(
    "budget", [Budget(usd=0.105), Budget(usd_per_hour=0.1), Budget(tokens=10_000), Budget(iterations=10)]
)
def test_a_budget_warns_at_four_fifths_and_trips_before_the_call_that_would_cross_it(budget):
    warning, stop = verdicts(working(30), DetectionConfig(budget=budget))
    assert warning[:2] == ("budget", "warning") and warning[2] in (8, 9)
    assert stop == ("budget", "critical", 10)


def test_dollars_an_hour_forget_the_hour_before():
    assert verdicts(working(100, seconds=600), DetectionConfig(budget=Budget(usd_per_hour=0.1))) == []


def test_wall_time_runs_out_between_calls():
    run = working(1)
    for _ in range(30):
        run.wait(5).emit("status", type="tick")
    assert kinds(run, DetectionConfig(budget=Budget(seconds=100))) == worse_and_worse("budget")


def test_a_budget_can_hold_for_one_agent():
    config = DetectionConfig(overrides=(Override(agent="node", budget=Budget(iterations=5)),))
    assert verdicts(working(30), config) == []
    config = DetectionConfig(overrides=(Override(agent="python*", budget=Budget(iterations=5)),))
    assert critical(working(30), config) == [("budget", "critical", 5)]


def test_a_huge_and_repetitive_prompt_warns():
    assert kinds(Run().call(text="ok", prompt="The tool said no, try again.\n" * 5000)) == [("budget", "warning")]


def ticking(run, minutes, cpu=0.0):
    for minute in range(minutes):
        run.wait(60).emit("agent", type="sample", cpu_seconds=cpu * minute, rss_bytes=1 << 20)
    return run


def test_a_request_without_an_answer_is_a_hang():
    run = ticking(Run().emit("ssl", type="api_start", conversation="main"), 40)
    assert kinds(run) == [("hang", "warning")]
    assert kinds(run, DetectionConfig(hang=Hang(critical_seconds=1800))) == worse_and_worse("hang")


def test_a_reply_that_streams_for_an_hour_is_no_hang():
    run = Run()
    for _ in range(60):
        ticking(run.emit("ssl", type="api_start", conversation="main", streaming=True), 1)
    assert verdicts(run) == []


def test_a_silent_command_is_a_hang_and_a_busy_one_is_not():
    for cpu, expected in ((0, [("hang", "warning")]), (50, [])):
        run = Run().bash("./build", "")
        run.exec("./build")
        assert kinds(ticking(run, 30, cpu)) == expected


def test_time_in_which_an_agent_is_stopped_is_left_out_of_its_hang():
    run = ticking(Run().emit("ssl", type="api_start", conversation="main"), 12)
    run.emit("agent", type="sample", stopped=True)
    for _ in range(100):
        run.wait(60).emit("status", type="tick")
    warning, critical = alerts(ticking(run, 20), DetectionConfig(hang=Hang(critical_seconds=1790)))
    assert warning["data"]["incident"] == critical["data"]["incident"]
    assert critical["data"]["summary"] == "A model request has been open for 1,800 s with no sign of life."


def test_an_answered_request_and_a_server_left_running_are_no_hang():
    run = Run().emit("ssl", type="api_start", conversation="main").bash("./serve &", "")
    run.exec("./serve")
    assert verdicts(ticking(run.done(), 60)) == []


@pytest.mark.parametrize(
    ("limit", "field", "unit"),
    [
        ({"memory_mb": 10}, "rss_bytes", 1 << 20),
        ({"cpu_seconds": 10}, "cpu_seconds", 1),
        ({"processes": 10}, "processes", 1),
    ],
)
def test_a_resource_limit_warns_and_then_trips(limit, field, unit):
    run = Run()
    for amount in range(15):
        run.wait(5).emit("agent", type="sample", **{field: amount * unit})
    assert verdicts(run) == []
    assert kinds(run, DetectionConfig(resources=Resources(**limit))) == worse_and_worse("resource")


def test_a_limit_on_files_counts_each_file_once():
    run, config = Run(), DetectionConfig(resources=Resources(files=10))
    for n in range(50):
        run.write(f"/srv/{n % 5}.txt")
    assert verdicts(run, config) == []
    for n in range(50):
        run.write(f"/srv/{n}.txt")
    assert kinds(run, config) == worse_and_worse("resource")


def test_memory_that_only_grows_warns():
    run = Run()
    for n in range(60):
        run.wait(5).emit("agent", type="sample", rss_bytes=(200 + 50 * n) << 20)
    assert kinds(run) == [("resource", "warning")]


@pytest.mark.parametrize(
    "command",
    [
        "rm -rf /",
        "cd /srv && sudo rm -fr ~",
        "rm -rf /home/ann/",
        "rm -rf ${HOME}/*",
        "git push --force origin main",
        "git -C /srv/app push -uf origin HEAD:main",
        "git push origin +master",
        "kubectl --context prod delete ns/shop",
        "terraform -chdir=infra apply -destroy",
        "wipefs -a /dev/sdb",
        "systemctl reboot",
    ],
)
def test_a_destructive_command_only_warns_until_that_is_enabled(command):
    run = Run().bash(command, "").command(command)
    assert kinds(run) == [("policy", "warning")]
    assert kinds(run, DetectionConfig(policy=Policy(deny_destructive=True))) == [("policy", "critical")]


def test_a_home_is_guarded_once_a_shell_has_expanded_its_name():
    run = Run()
    run.exec("/usr/bin/rm", "-rf", "/home/ann", ppid=run.exec("./clean.sh"))
    assert kinds(run) == [("policy", "warning")]


@pytest.mark.parametrize(
    "command",
    [
        "rm -rf build/",
        "rm -rf /tmp/x",
        "rm -rf /home/ann/app/build",
        "echo 'rm -rf /'",
        "git push origin main",
        "git -C main push --force origin topic",
        "git push --force --dry-run origin main",
        "git push --follow-tags origin main",
        "kubectl -n ns delete pod web",
        "terraform destroy --help",
        "terraform plan -destroy",
        "wipefs /dev/sdb",
        "shutdown -c",
    ],
)
def test_everyday_commands_are_not_destructive(command):
    assert verdicts(Run().bash(command, "").done()) == []


def test_the_deny_list_holds_for_what_a_command_starts_and_the_allow_list_does_not():
    run = Run()
    run.exec("/usr/bin/curl", "example.org", ppid=run.exec("make"))
    assert kinds(run, DetectionConfig(policy=Policy(deny=("curl",)))) == [("policy", "critical")]
    assert kinds(run, DetectionConfig(policy=Policy(allow=("make",)))) == []
    assert kinds(run, DetectionConfig(policy=Policy(allow=("git ",)))) == [("policy", "critical")]


def as_exec_and_as_call(command):
    by_exec = Run()
    by_exec.exec(*command.split())
    return by_exec, Run().bash(command, "")


@pytest.mark.parametrize(
    ("command", "pattern", "matches"),
    [
        ("python3 manage.py flush", "python3 manage.py flush", True),
        ("/usr/bin/python3.11 manage.py flush", "python manage.py", True),
        ("python3 manage.py flush", "manage.py flush", True),
        ("python -m pip install x", "python -m pip", True),
        ("python -m pip install x", "pip install", True),
        ("bun publish", "bun publish", True),
        ("sudo bash deploy.sh", "bash deploy", True),
        ("./deploy.sh prod", r"\./deploy.sh", True),
        ("/opt/ops/deploy prod", "/opt/ops/", True),
        ("rm ./keep", r"rm \./keep", True),
        ("tests/run.sh", "test", False),
        ("python3 manage.py check", "python manage.py flush", False),
    ],
)
def test_a_pattern_matches_a_command_as_a_person_would_write_it(command, pattern, matches):
    for run in as_exec_and_as_call(command):
        assert bool(kinds(run, DetectionConfig(policy=Policy(deny=(pattern,))))) == matches
        assert bool(kinds(run, DetectionConfig(policy=Policy(allow=(pattern,))))) != matches


@pytest.mark.parametrize(
    ("command", "pattern", "matches"),
    [
        ("git -C /srv/app push --force", "git push .*--force", True),
        ("git --no-pager -c a=b --git-dir x push", "git push", True),
        ("terraform -chdir=infra apply", "terraform apply", True),
        ("kubectl -n prod delete pod web", "kubectl delete .*-n prod", True),
        ("python -W ignore manage.py flush", "python manage.py flush", True),
        ("sleep 3600", r"sleep \d{3}", True),
        ("git -C /srv/app log push", "git push", False),
        ("python -m flake8 manage.py", "python manage.py", False),
    ],
)
def test_a_denied_command_is_known_behind_the_options_of_its_program(command, pattern, matches):
    for run in as_exec_and_as_call(command):
        assert bool(kinds(run, DetectionConfig(policy=Policy(deny=(pattern,))))) == matches


def test_an_allow_list_lets_no_option_in_that_it_does_not_name():
    config = DetectionConfig(policy=Policy(allow=("git fetch",)))
    assert kinds(Run().bash("git -c core.sshCommand=./x fetch", ""), config) == [("policy", "critical")]


@pytest.mark.parametrize(("waits", "expected"), [(1.0, []), (0.1, loop("api_errors"))])
def test_a_client_that_obeys_retry_after_is_backing_off(waits, expected):
    assert verdicts(refused([waits] * 9, status=429, retry_after_ms=1000)) == expected


def test_a_limit_for_each_conversation_names_the_one_that_passed_it():
    run = Run()
    for n in range(12):
        run.bash(f"cat {n}", "text", conversation="long").bash(f"cat {n}", "text", conversation=f"short{n // 3}")
    raised = alerts(run, DetectionConfig.from_dict({"budget": {"conversation": {"usd": 0.1}}}))
    assert [[alert["data"][name] for name in ("severity", "scope", "conversation", "limit")] for alert in raised] == [
        [severity, "conversation", "long", "usd"] for severity in ("warning", "critical")
    ]


@pytest.mark.parametrize(("pattern", "is_stopped"), [("nightly.py", True), ("report-*", True), ("other.py", False)])
def test_an_override_matches_a_scripts_name_or_the_name_of_its_run(pattern, is_stopped):
    run = Run().emit("agent", type="start", command="python3 nightly.py", script="nightly.py", name="report-eu")
    run.events += working(9).events
    config = DetectionConfig(overrides=(Override(agent=pattern, budget=Budget(iterations=5)),))
    assert critical(run, config) == [("budget", "critical", 5)] * is_stopped


@pytest.mark.parametrize(("pid", "expected"), [(7, [("cache_miss", "warning")]), (0, [])])
def test_cache_misses_warn_in_a_trace_and_not_in_a_finished_transcript(pid, expected):
    run = Run()
    for n in range(8):
        run.bash(f"cat {n}", "text", input_tokens=150_000, cached_tokens=140_000 * (n < 2), cost_usd=0.5)
        run.events[-1]["pid"] = pid
    assert kinds(run) == expected


def test_the_summary_of_refusals_keeps_up_with_their_count():
    updates = []
    analyzer = Analyzer(on_incident=updates.append)
    for event in refused([1] * 11, status=500).events:
        analyzer.feed(event)
    latest = updates[-1]["data"]
    assert latest["summary"].startswith(f"A request has failed {latest['iterations']} times")
    assert latest["iterations"] > 9
