"""Agents seen through their execs and exits alone."""

import random

import pytest

from analyzer.events import new_event
from tests.analyzer.runs import Run, alerts, critical, likely_loop, loop, replay, verdicts, verdicts_of, word

TOOL = "./failing_tool.py --input data.json"


def classic(times, run=None):
    run = run or Run()
    for _ in range(times):
        run.command(TOOL, 1, seconds=0.5, pause=1)
    return run


def test_two_failures_raise_nothing():
    assert verdicts(classic(2)) == []


def test_the_classic_loop_warns_once_at_three_and_is_critical_at_five():
    warning, stop = alerts(classic(40))
    assert warning["data"]["summary"] == f"`{TOOL}` has failed 3 times in the same way (exit 1)."
    assert warning["data"]["evidence"] == [f"{TOOL} -> exit 1"] * 3
    assert (stop["data"]["severity"], stop["data"]["iterations"], stop["pid"]) == ("critical", 5, 4312)
    assert warning["data"]["incident"] == stop["data"]["incident"]


def test_a_shell_that_execs_in_place_through_env_is_one_command():
    run = Run()
    run.exec("python3", "agent.py", pid=run.pid, ppid=1)
    for _ in range(5):
        pid = run.exec("bash", "-c", TOOL)
        run.exec("/usr/bin/env", "python3", *TOOL.split(), pid=pid)
        run.exec("python3", *TOOL.split(), pid=pid)
        run.wait(1).exit(pid, 1)
    assert verdicts(run) == loop("retry")


@pytest.mark.parametrize(
    "spellings",
    [
        ["tool --input a -v", "tool -v --input=a", "tool -v -i a", "tool  --input 'a' -v  # again", "./tool -vi a"],
        [TOOL, f"python3 {TOOL}", f"env python3 {TOOL}", f"timeout 30 {TOOL}", f"{TOOL} 2>&1"],
        [f"tool --out /tmp/tmp{name}/x" for name in ("a8f3kq_z", "zzqqxxab", "0b1c2d3e", "m3n4b5v6", "qwertyui")],
        [f"tool --since 2026-12-01T10:00:0{n} --id 123e4567-e89b-12d3-a456-42661417400{n}" for n in range(5)],
    ],
)
def test_spellings_of_one_failing_command_are_one_loop(spellings):
    run = Run()
    for spelling in spellings:
        run.command(spelling, 2)
    assert verdicts(run) == loop("retry")


def test_a_loop_of_minutes_a_turn_with_noise_between_is_caught():
    run = Run()
    for turn in range(6):
        run.command("npm install", 1, seconds=55).command("date").command(f"ls dir{turn}").command(f"echo try {turn}")
        run.write("/srv/agent.log").wait(240)
    assert verdicts(run) == loop("retry")


def test_a_command_that_succeeds_over_and_over_is_a_repeat():
    run = Run()
    for _ in range(25):
        run.command("./sync.py --all", pause=1)
    assert verdicts(run) == likely_loop("repeat")


def test_edit_and_revert_is_a_cycle():
    run = Run()
    for _ in range(11):
        run.command("sed -i s/a/b/ app.py").command("make test", 2)
        run.command("sed -i s/b/a/ app.py").command("make test", 2)
    assert [verdict[:2] for verdict in verdicts(run)] == [("cycle", "warning"), ("cycle", "critical")]


def test_commands_fed_to_one_long_lived_shell_are_commands():
    run = Run()
    shell = run.exec("/bin/bash", "--norc", "-i")
    for _ in range(5):
        run.exit(run.exec("make", "deploy", ppid=shell), 2)
    assert verdicts(run) == loop("retry")


def test_a_missing_program_is_diagnosed_from_its_exit_status():
    run = Run()
    for _ in range(3):
        run.command("helm upgrade", 127)
    assert alerts(run)[0]["data"]["summary"].endswith("because the command is not installed.")


def test_a_second_loop_after_progress_is_a_second_incident():
    first, second = alerts(classic(3, classic(3).command(TOOL)))
    assert first["data"]["incident"] != second["data"]["incident"]


def test_editing_between_failing_test_runs_is_not_a_loop():
    run = Run()
    for _ in range(19):
        run.write("/srv/app.py").command("pytest", 1, seconds=1)
    assert critical(run) == []
    assert critical(run.write("/srv/app.py").command("pytest", 1)) == [("retry", "critical", 20)]


@pytest.mark.parametrize("name", ["attempts", "progress.json", "run.state", "checkpoint.pkl", "notes.md"])
def test_a_script_that_saves_its_own_state_makes_no_progress(name):
    run = Run()
    for _ in range(6):
        classic(1, run.write(f"/srv/{name}"))
    assert verdicts(run) == loop("retry")


@pytest.mark.parametrize("command", ["bash /tmp/step_{}.sh", "sh /srv/.agent/step_{}.sh", "python /srv/code_{}f3a.py"])
def test_a_new_script_file_for_each_command_hides_no_loop(command):
    def running(status):
        run = Run()
        for n in range(30):
            run.write(command.format(n).split()[1]).command(command.format(n), int(status(n)))
        return run

    assert critical(running(lambda n: 1)) == [("retry", "critical", 20)]
    assert critical(running(lambda n: n % 9 > 0)) == []


def test_numbered_scripts_that_the_agent_did_not_write_are_distinct_programs():
    run = Run()
    for n in range(30):
        run.write("/srv/results.csv").command(f"bash /srv/case_{n}.sh", 1)
    assert critical(run) == []


@pytest.mark.parametrize("command", ["./verify {:040x}", "./ingest in/{:08x}-e89b-12d3-a456-426614174000.json"])
def test_a_command_that_fails_for_one_id_after_another_is_no_certain_loop(command):
    def failing(target):
        run = Run()
        for n in range(22):
            run.command(command.format(0xA1B2C3D4 + target(n)), 1)
        return run

    assert critical(failing(lambda n: n)) == [("retry", "critical", 20)]
    assert critical(failing(lambda n: 0)) == [("retry", "critical", 5)]


@pytest.mark.parametrize(
    ("beside", "stopped_at"),
    [
        (lambda run, n: run.command(f"./render {word(n)}"), None),
        (lambda run, n: run.command(f"./checkpoint try{n}"), 20),
        (lambda run, n: run.command(f"cat {word(n)}.py"), 5),
        (lambda run, n: run.write("/srv/app.py").command(f"git commit -am {word(n)}"), 20),
    ],
)
def test_one_failure_at_each_item_of_a_batch_is_no_loop(beside, stopped_at):
    run = Run()
    for n in range(30):
        beside(run, n).command("docker rm job", 1)
    assert critical(run) == ([("retry", "critical", stopped_at)] if stopped_at else [])


def test_bisecting_with_a_build_and_a_test_at_each_step_is_not_a_loop():
    run = Run()
    for _ in range(12):
        run.command("git bisect bad").command("make").command("./check", 1)
    assert critical(run) == []


@pytest.mark.parametrize("edit", ["sed -i s/v/v{}/ app.py", "echo v{} > app.py", "./apply_fix.py {}"])
def test_editing_by_command_between_failing_test_runs_is_not_a_loop(edit):
    run = Run()
    for version in range(19):
        run.command(edit.format(version)).command("pytest", 1, seconds=1)
    assert critical(run) == []


def test_one_command_that_writes_other_source_each_time_is_an_edit():
    run = Run()
    for _ in range(19):
        fixer = run.exec("./fix.py")
        run.emit("file", fixer, type="write", path="/srv/app.py").exit(fixer).command("pytest", 1)
    assert critical(run) == []


def test_files_that_the_failing_command_writes_are_no_progress():
    run = Run()
    for _ in range(5):
        build = run.exec("make")
        run.emit("file", build, type="write", path="/srv/generated.c").exit(build, 2)
    assert verdicts(run) == loop("retry")


@pytest.mark.parametrize(
    "probe",
    [
        "nc -z db 5432",
        "curl -sf http://localhost:8080/health",
        "pg_isready -h db",
        "[ -f /srv/ready ]",
        "kubectl -n prod get pod web | grep Running",
        "nc -z db 5432 && exit 0; exit 1",
        "./check_status.sh",
    ],
)
def test_a_paced_probe_only_warns(probe):
    run = Run()
    for _ in range(200):
        run.command(probe, 1, pause=1)
    assert verdicts(run) == [("retry", "warning", 3)]


def test_a_shell_loop_that_waits_with_a_pipeline_only_warns():
    run = Run("bash")
    for _ in range(100):
        for argv, code in (("kubectl get pods", 0), ("jq -e .ready", 1), ("date", 0), ("sleep 2", 0)):
            pid = run.exec(*argv.split())
            run.wait(2 if "sleep" in argv else 0.02).exit(pid, code)
    assert critical(run) == []


def test_a_probe_without_a_pause_is_a_loop():
    run = Run()
    for _ in range(5):
        run.command("curl http://localhost:1", 7)
    assert verdicts(run) == loop("retry")


@pytest.mark.parametrize("code", [0, 255])
def test_one_command_over_fifty_hosts_is_never_critical(code):
    run = Run()
    for host in range(50):
        run.command(f"ssh web{host} uptime", code).command(f"./deploy.sh web{host}", code)
    assert critical(run) == []


def test_the_same_command_in_fifty_folders_is_not_a_loop():
    run = Run()
    for folder in range(50):
        run.emit("process", 7000 + folder, type="exec", argv=["git", "pull"], ppid=run.pid, cwd=f"/srv/repo{folder}")
        run.exit(7000 + folder)
    assert verdicts(run) == []


@pytest.mark.parametrize(
    "pauses",
    [
        [min(2**n, 60) for n in range(120)],
        [0.1 * 2**n for n in range(8)],
        list(range(1, 30)),
        [1.3, 1.9, 4.6, 7.1, 17.0, 29.5, 31.0, 26.2, 33.9, 28.0],
    ],
)
def test_retries_that_back_off_are_never_critical(pauses):
    run = Run()
    for pause in pauses:
        run.command("./upload.py", 1, seconds=0.5, pause=pause)
    assert verdicts(run) == [("retry", "warning", 3)]


def stopped_of_a_hundred(pause, tries=30):
    """The iterations at which scripts are stopped that retry after `pause(chance, n)` seconds."""
    found = []
    for chance in map(random.Random, range(100)):
        run = Run()
        for n in range(tries):
            run.command("./upload.py", 1, pause=pause(chance, n))
        found += [count for _, severity, count in verdicts_of(replay(run.events)) if severity == "critical"]
    return found


def test_retries_that_back_off_with_full_jitter_are_seldom_critical():
    assert len(stopped_of_a_hundred(lambda chance, n: chance.uniform(0, min(60, 2**n)))) <= 10


def test_random_pauses_that_do_not_grow_are_no_back_off():
    stopped = stopped_of_a_hundred(lambda chance, _: chance.uniform(2, 9))
    assert len(stopped) == 100 and stopped.count(5) >= 85


@pytest.mark.parametrize("knock", ["ssh -o ConnectTimeout=2 vm true", "ssh vm exit 0", "docker exec db echo up"])
def test_a_script_that_waits_for_a_machine_to_come_up_is_never_critical(knock):
    def waiting(command):
        run = Run()
        for _ in range(40):
            run.command(command, 255, seconds=2).command("sleep 5", seconds=5)
        return run

    assert critical(waiting(knock)) == []
    assert critical(waiting("ssh vm ./deploy")) == [("retry", "critical", 5)]


def test_a_command_that_crashes_now_in_one_way_and_now_in_another_is_one_loop():
    run = Run()
    for n in range(21):
        run.command("./a.out", (1, 134, 139)[n % 3])
    assert critical(run) == [("retry", "critical", 20)]
    assert "has failed 20 times with the same few errors" in alerts(run)[-1]["data"]["summary"]


def test_a_check_that_passes_after_each_of_an_unread_agents_edits_is_no_loop():
    def checking(path, pause):
        run = Run()
        for n in range(40):
            run.wait(pause(n)).write(path).command("ruff check")
        return run

    assert critical(checking("/srv/app.py", lambda n: 3 + n * 3 % 7)) == []
    assert critical(checking("/srv/app.py", lambda n: 4)) == [("repeat", "critical", 20)]
    assert critical(checking("/srv/state.json", lambda n: 3 + n * 3 % 7)) == [("repeat", "critical", 20)]


def test_a_build_with_a_thousand_equal_failing_children_is_one_command():
    run = Run()
    make = run.exec("make")
    for _ in range(1000):
        run.exit(run.exec("cc", "conftest.c", ppid=make), 1)
    run.exit(make)
    for _ in range(10):  # a daemon that the build left behind
        run.exit(run.exec("cc", "conftest.c", ppid=make), 1)
    assert verdicts(run) == []


def lose(run, counts, **more):
    run.events.append(new_event("status", run.now, {"type": "lost", "counts": counts, **more}))


def test_records_lost_at_every_lap_delay_the_verdict_to_the_ceiling():
    run = Run()
    for _ in range(15):
        lose(classic(2, run), {"file_queue_overflows": 1})
    assert critical(run) == [("retry", "critical", 20)]


def test_no_loop_is_certain_in_the_stretch_that_has_gaps_and_the_next_one_is():
    run = Run()
    lose(run, {"process_records": 9}, until=run.now + 20_000)
    assert critical(classic(10, run)) == []
    assert critical(classic(5, run.wait(6))) == [("retry", "critical", 15)]


@pytest.mark.parametrize("is_its_own", [True, False])
def test_gaps_in_one_agent_delay_only_its_own_loop(is_its_own):
    run = classic(1, Run())
    lose(run, {"processes": 1}, until=run.now + 600_000)
    run.events[-1]["agent"] = run.name if is_its_own else "make-7"
    assert critical(classic(25, run)) == [("retry", "critical", 20 if is_its_own else 5)]


@pytest.mark.parametrize("counts", [{"content_bytes": 9}, {"messages": 1}, {"processes": 9}])
def test_traffic_that_another_program_loses_does_not_hide_a_loop(counts):
    run = Run()
    for _ in range(5):
        lose(classic(1, run), counts)
    assert verdicts(run) == loop("retry")


def restarted(times, life, pauses=None, **start):
    events, now = [], Run().now
    for number in range(times):
        run = Run(pid=5000 + number, start=now, events=events)
        run.emit("agent", type="start", command="python3 agent.py", ppid=900, **start)
        run.emit("agent", type="end", exit_code=life(run))
        now = run.wait(pauses[number] if pauses else 1).now
    return run


def fails_once(run):
    run.command(TOOL, 1, seconds=0.5)
    return 1


def test_a_loop_that_a_supervisor_restarts_is_one_incident():
    raised = alerts(restarted(6, fails_once, supervisor="supervisord-900"))
    assert [(alert["agent"], alert["data"]["severity"]) for alert in raised] == [
        ("python3-5002", "warning"),
        ("python3-5004", "critical"),
        ("python3-5005", "critical"),
    ]
    assert len({alert["data"]["incident"] for alert in raised}) == 1
    assert raised[-1]["data"]["summary"].endswith("It was restarted into this loop by supervisord-900.")


def test_an_agent_restarted_into_the_same_crash_is_a_spawn():
    assert verdicts(restarted(9, lambda run: 1, supervisor="systemd-1")) == loop("spawn")


def test_a_command_that_is_killed_with_its_agent_does_not_end_the_loop():
    def life(run):
        run.bash(TOOL, "Exit code 1\nError: no such table", prompt="Go on.").command(TOOL, 1)
        run.bash(TOOL, "Exit code 1\nError: no such table").command(TOOL, 137)
        return -9

    assert critical(restarted(6, life, supervisor="bash-9"))[0] == ("retry", "critical", 5)


def test_a_wrapper_may_sleep_between_runs_until_a_usage_limit_is_over():
    def is_refused(run):
        run.call(prompt="Go on.", status=429, error="You have reached your usage limit.", cost_usd=0.0)
        return 1

    assert verdicts(restarted(60, is_refused, [300] * 60, supervisor="bash-9")) == [("spawn", "warning", 3)]


def test_runs_that_crash_after_a_pause_are_stopped_by_their_cost():
    def crashes(run):
        run.call(prompt="Go on.", text="Here it is.", cost_usd=0.25)
        return 1

    assert critical(restarted(12, crashes, [300] * 12, supervisor="bash-9")) == [("spawn", "critical", 9)]


def test_runs_that_each_fail_at_another_task_are_a_batch():
    def fails(run):
        run.call(prompt=f"Solve {word(run.pid)}.", text="I cannot.")
        return 1

    assert verdicts(restarted(30, fails, supervisor="bash-9")) == []


def test_restarts_that_back_off_are_never_critical():
    assert critical(restarted(9, lambda run: 1, [2**n for n in range(9)], supervisor="systemd-1")) == []


def test_a_person_who_runs_a_failing_agent_again_is_no_supervisor():
    assert verdicts(restarted(9, fails_once)) == []


def test_a_job_that_succeeds_every_time_it_is_started_is_not_a_loop():
    assert verdicts(restarted(20, lambda run: run.command("git pull") and 0, supervisor="cron-1")) == []


@pytest.mark.parametrize(("pause", "stopped"), [(0, True), (0.3, True), (2, False)])
def test_reading_one_file_without_end_is_a_repeat_unless_it_is_paced(pause, stopped):
    run = Run()
    for _ in range(30):
        run.command("cat config.yaml", pause=pause)
    assert verdicts(run) == likely_loop("repeat")[: 1 + stopped]


@pytest.mark.parametrize("pauses", [[3, 8, 8, 8, 8], [3, 3, 8, 8.5, 8], [0, 0.44, 0.45, 0.44, 0.45]])
def test_a_host_that_gets_busy_is_no_back_off(pauses):
    run = Run()
    for pause in pauses:
        run.command("./upload.py", 1, pause=pause)
    assert verdicts(run) == loop("retry")


def test_exit_codes_that_a_tool_turned_into_floats_still_count():
    run = Run()
    for _ in range(6):
        run.command("./upload.py", 1.0)
    assert verdicts(run) == loop("retry")


def test_edits_by_a_helper_whose_writes_are_unseen_are_progress():
    run = Run("codex")
    for _ in range(9):
        run.exit(run.exec("codex", "--codex-run-as-fs-helper")).command("pytest", 1)
    assert critical(run) == []


@pytest.mark.parametrize(
    ("name", "is_edit"),
    [
        ("app.py.d50b1f60-89c7-4440-8a85-9dbc72dc4039.tmp", True),
        ("app.py.tmp.103.83dd347a34a0", True),
        ("Makefile.tmp", True),
        ("state.json.d50b1f60.tmp", False),
        (".gemini/settings.toml.tmp", False),
    ],
)
def test_an_edit_seen_under_its_temporary_name_is_progress(name, is_edit):
    run = Run()
    for _ in range(5):
        classic(1, run).write(f"/srv/{name}")
    assert critical(run) == ([] if is_edit else loop("retry")[1:])


def edits_then(commands, files=45):
    """An agent whose traffic cannot be read: it thinks for an uneven time, edits a file, and runs these."""
    run, chance = Run("claude").emit("status", type="blind", reason="unknown TLS"), random.Random(1)
    for n in range(45):
        run.wait(chance.uniform(3, 30)).write(f"/srv/{word(n % files)}.py")
        for command, code in commands(n):
            run.wait(chance.uniform(3, 9)).command(command, code)
    return run


def test_a_search_that_finds_nothing_after_each_unseen_edit_is_no_loop():
    assert critical(edits_then(lambda n: [("grep -rn old_api .", 1)], files=1)) == []


@pytest.mark.parametrize(("files", "expected"), [(45, []), (1, [("retry", "critical", 20)])])
def test_unseen_edits_of_file_after_file_go_on_beside_one_failing_check(files, expected):
    assert critical(edits_then(lambda n: [("pytest", 0), ("ruff check", 1)], files)) == expected


def test_a_check_whose_output_is_unseen_may_fail_otherwise_after_much_reading():
    assert critical(edits_then(lambda n: [*((f"cat {word(9 * n + k)}.py", 0) for k in range(8)), ("mypy .", 1)])) == []


@pytest.mark.parametrize(("code", "argument"), [(0, "--quiet"), (1, "--quiet"), (1, "--pipe={}")])
def test_copies_of_a_command_that_run_side_by_side_are_one_try(code, argument):
    def pools(count):
        run = Run()
        for _ in range(count):
            workers = [run.wait(0.001).exec("node", "worker.js", argument.format(n)) for n in range(32)]
            for pid in workers:
                run.wait(0.001).exit(pid, code)
        return run

    assert verdicts(pools(2)) == []
    assert [count for _, _, count in critical(pools(25))] == [5 if code else 20]


def test_tries_that_each_overlap_the_next_are_still_a_loop():
    run = Run()
    running = [run.exec("./deploy")]
    for _ in range(20):
        running.append(run.wait(0.02).exec("./deploy"))
        run.wait(0.02).exit(running.pop(0), 1)
    assert critical(run) == [("retry", "critical", 5)]
