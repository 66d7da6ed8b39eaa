import json
import os
import time

import pytest

from analyzer.events import new_event
from collector.config import Config
from collector.config.settings import Settings
from collector.config.sinks import LogConfig
from collector.host import paths
from collector.root import log_retention
from collector.root.logfile import open_log
from collector.sinks.log import Log
from tests.replay.seam import Replay

DAY = 86_400


def line(days_ago=0):
    return json.dumps(new_event("status", int(time.time() - days_ago * DAY) * 1000, {"type": "tick"})) + "\n"


def leave(path, days_ago, text=None):
    path.write_text(text or line(days_ago))
    os.utime(path, (time.time() - days_ago * DAY,) * 2)


def opened(path, launched=0, **limits):
    return open_log(Settings(Config(log=LogConfig(**limits)), log_file=str(path), launched=launched))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The default one, with a bound of 200 KB."""
    monkeypatch.setattr(paths, "LOG", str(tmp_path / "events.jsonl"))
    monkeypatch.setattr(log_retention, "_DEFAULT_BYTES", 200_000)
    return tmp_path


def busy(trace, commands):
    agent = trace.start("python3", "agent.py")
    for number in range(commands):
        agent.run(f"echo {number}", seconds=0.5)


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_old_logs_go_and_nothing_else_does(tmp_path):
    (logs := tmp_path / "logs").mkdir()
    for name, days in {
        "run.log.1": 29,
        "run.log.2": 31,
        "run.log.40": 99,
        "run.log.bak": 99,
        "other.log.1": 99,
    }.items():
        leave(logs / name, days)
    leave(logs / "run.log.3", 99, "someone's notes")
    leave(tmp_path / "elsewhere", 99)
    (logs / "run.log.4").symlink_to(tmp_path / "elsewhere")
    os.mkfifo(logs / "run.log.5")
    log = opened(logs / "run.log", max_age_days=30)
    logs.rename(moved := tmp_path / "moved")
    logs.mkdir()
    leave(logs / "run.log.2", 99)

    assert not log.renew(rotate=False)
    assert names(moved) == ["other.log.1", "run.log", *(f"run.log.{end}" for end in (1, 3, 4, 5, "bak"))]
    assert (names(logs), (tmp_path / "elsewhere").exists()) == (["run.log.2"], True)


def test_a_quiet_hosts_log_is_rotated_so_that_it_can_expire(tmp_path):
    for days, expected in ((2, ["run.log"]), (4, ["run.log", "run.log.1"])):
        (folder := tmp_path / str(days)).mkdir()
        (folder / "run.log").write_text(line(days) + line())
        opened(folder / "run.log", keep=10, max_age_days=30).renew(rotate=False)
        assert names(folder) == expected


def test_without_limits_nothing_is_deleted(tmp_path):
    leave(tmp_path / "run.log.1", 9999)
    leave(tmp_path / "run.log", 9999)
    assert not opened(tmp_path / "run.log").renew(rotate=False)
    assert names(tmp_path) == ["run.log", "run.log.1"]


def test_the_logs_stay_within_their_size_and_keep_the_newest_events(tmp_path):
    file = opened(tmp_path / "run.log", keep=4, max_total_megabytes=0.1)

    def renew(rotate):
        return os.dup(file.descriptor) if file.renew(rotate=rotate) else None

    log = Log(os.dup(file.descriptor), None, renew, file.open_copy, lambda agent: {})
    for number in range(3000):
        log.emit(new_event("status", number, {"type": "lost"}))
        if number % 20 == 0:
            log.check(number)
            assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 0.1 * 2**20
    log.close()
    kept = sorted(
        json.loads(text)["timestamp"] for path in tmp_path.iterdir() for text in path.read_text().splitlines()
    )
    assert kept == list(range(kept[0], 3000)) and len(kept) > 600


def test_the_default_folder_is_bounded_but_what_earlier_releases_and_users_put_there_stays(folder):
    start = json.dumps(new_event("status", 1, {"type": "start"}), separators=(",", ":"))
    others = ["events.jsonl", "events.jsonl.1", "events.jsonl.10", "events-20260101-000000-7.jsonl", "mine.jsonl"]
    for name in others:
        leave(folder / name, 99, f"{start}\n{line()}".replace("tick", f"kept {name}!"))
    with Replay(folder) as trace:
        busy(trace, 600)

    texts = {path.name: path.read_text() for path in folder.iterdir()}
    assert [sum(f"kept {name}!" in text for text in texts.values()) for name in others] == [1] * len(others)
    assert 120_000 < sum(len(text) for text in texts.values() if '"expires"' in text[:200]) <= 220_000
    assert "echo 599" in texts["events.jsonl"] + texts["events.jsonl.1"]
    assert not any('"echo 100"' in text for text in texts.values())


def test_the_bound_covers_the_logs_of_commands_but_none_that_is_being_written(folder):
    start = json.dumps(new_event("status", 1, {"type": "start", "expires": True}), separators=(",", ":"))
    service, running = opened(paths.LOG), opened(paths.LOG, launched=7)
    leave(folder / os.path.basename(running.path), 99, f"{start}\n")
    for day in range(1, 6):
        leave(folder / f"events-2026010{day}-000000-7.jsonl", 6 - day, f"{start}\n".ljust(80_000))
    service.renew(rotate=False)
    newest = [f"events-2026010{day}-000000-7.jsonl" for day in (4, 5)]
    assert set(names(folder)) == {*newest, os.path.basename(running.path), "events.jsonl"}


def test_rotation_passes_over_files_that_are_no_logs_and_keeps_as_many_as_it_should(tmp_path):
    leave(tmp_path / "run.log.1", 0, "someone's notes")
    (tmp_path / "run.log.3").mkdir()
    log = opened(tmp_path / "run.log", keep=2)
    for number in range(4):
        os.write(log.descriptor, b'{"v":1,"n":%d}\n' % number)
        log.renew(rotate=True)
    held = {path.name: path.read_text()[-7:].strip() for path in tmp_path.iterdir() if path.is_file()}
    assert held == {"run.log": "", "run.log.1": "s notes", "run.log.2": '"n":3}', "run.log.4": '"n":2}'}
