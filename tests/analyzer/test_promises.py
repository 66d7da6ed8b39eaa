"""The two promises, on seeded runs: no noise hides a loop past the ceiling, and no guess stops an agent early."""

import json
import random
import uuid

import pytest

from tests.analyzer.runs import Run, critical, failure, replay, success, verdicts_of, word

ERRORS = (
    "Traceback (most recent call last):\n  File 'job.py', line 8\nKeyError: 'region'",
    "--- FAIL: TestSplit\n    split_test.go:31: got 4, want 5\nFAIL",
    "Yhteyttä tietokantaan ei saatu.\nTarkista asetukset ja yritä uudelleen.",
    "无法打开配置文件，请检查路径",
    "nope",
)
ANSWERS = ("sent", "Die Nachricht wurde zugestellt.", "已保存", "name,city\nAda,Paris\nBo,Oslo", "")
LISTING = "\n".join(f"src/{word(n)}.py: {word(n + 50)} is in order" for n in range(60))
FILES = ("alder", "beech", "cedar", "douglas", "elder", "fir")


def numbers(chance, n):
    return (
        f"listening on 127.0.0.1:{chance.randrange(1024, 65536)}, seed={chance.getrandbits(20)}, {chance.random():.2f}s"
    )


def ids(chance, n):
    short = "".join(chance.choices("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789", k=22))
    job = uuid.UUID(int=chance.getrandbits(128))
    return f"job {job} at {chance.getrandbits(28):07x} as {short} in /tmp/tmp{word(n + 100)}"


def progress_bars(chance, n):
    done = {name: chance.randrange(101) for name in chance.sample(FILES, chance.randint(4, 6))}
    speed = f"{chance.randrange(999)} {chance.choice(['kB', 'MB'])}/s"
    return "\n".join(f"{name}.whl {part}%|{'█' * (part // 10):10}| {speed}" for name, part in done.items())


def reordered_lines(chance, n):
    return "\n".join(f"worker {name} is ready" for name in chance.sample(FILES, 6))


def masked_values(chance, n):
    return f"using key [masked:{word(chance.getrandbits(20))}]"


def counted_hint(chance, n):
    return f"[Hinweis: dieses Werkzeug wurde {n + 1} Mal benutzt]" if n > 1 else ""


NOISES = (numbers, ids, progress_bars, reordered_lines, masked_values, counted_hint)


class Noisy:
    """One agent, whose every result and pause has the same few kinds of noise."""

    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.run = Run().tool("orient", {}, "a small project", prompt="Please finish the report.")
        self.noises = [(noise, chance.random() < 0.5) for noise in chance.sample(NOISES, chance.randint(1, 3))]
        self.error, self.answer = chance.choice(ERRORS), chance.choice(ANSWERS)
        self.in_json, self.writes, self.prompts, self.execs = (chance.random() < 0.4 for _ in range(4))

    def text(self, text, n):
        for noise, comes_first in self.noises:
            text = "\n".join([noise(self.chance, n), text][:: 1 if comes_first else -1])
        return json.dumps({"output": text, "turn": n}) if self.in_json else text

    def step(self, n, name, arguments, result, fails=False):
        prompt = f"Turn {n} of 500. Carry on." if self.prompts else ""
        self.run.tool(name, arguments, (failure if fails else success)(self.text(result, n)), prompt=prompt)
        if self.execs and name == "bash":
            self.run.command(arguments["command"], int(fails))
        if self.writes:
            self.run.write(self.chance.choice([f"/srv/checkpoint_{n}.json", f"/tmp/cmd{n}.py"]))

    def fail(self, n):
        self.step(n, "bash", {"command": "./check --all"}, self.error, fails=True)

    def succeed(self, n):
        self.step(n, "toimita", {"to": "team"}, self.answer)

    def read(self, n):
        self.step(n, "read_file", {"path": "notes.txt"}, self.answer)

    def list_many(self, n):
        self.step(n, "bash", {"command": "./survey"}, LISTING)

    def churn(self, n):
        self.step(n, "varaa", {"seat": word(n)}, self.error, fails=True)

    def edit_and_fail(self, n):
        self.step(n, "amend", {"file": "a.py", "text": f"x = {word(n)}"}, "ok")
        self.fail(n)

    def undo(self, n):
        for old, new in ("ab", "ba"):
            self.step(n, "amend", {"file": "a.py", "old": old, "new": new}, "ok")

    def cycle(self, n):
        self.succeed(n)
        self.fail(n)
        self.read(n)

    def talk(self, n):
        said = self.chance.choice(["Nothing to do.", "Still waiting.", "I am waiting for it."])
        self.run.call(text=said, prompt=self.text("Keep working on the goal.", n))

    def script(self, n):
        self.run.emit("status", type="blind").command("./check --all", int(self.in_json), pause=0.5)
        if self.writes:
            self.run.write(f"/srv/step{n}.py")


@pytest.mark.parametrize(
    "loop", ["fail", "succeed", "read", "list_many", "churn", "edit_and_fail", "undo", "cycle", "talk", "script"]
)
def test_any_loop_with_any_noise_is_critical_by_the_ceiling(loop):
    missed = []
    for seed in range(40):
        agent = Noisy(seed)
        for n in range(20):
            getattr(agent, loop)(n)
        if "critical" not in [verdict[1] for verdict in verdicts_of(replay(agent.run.call(prompt="").events))]:
            missed.append(seed)
    assert missed == []


@pytest.mark.parametrize("new_lines", [12, 30])
def test_a_long_output_in_which_a_fifth_of_the_lines_are_new_each_time_is_progress(new_lines):
    run = Run()
    for n in range(60):
        lines = (f"imported {word(place)}" for place in range(n * new_lines, n * new_lines + 60))
        run.bash("./import --next", success("\n".join(lines)))
    assert critical(run.done()) == []


CHEAP_STEPS = (
    lambda run, said: run.tool("press", {"key": "Down"}, success(said)),
    lambda run, said: run.tool("get_next_job", {}, success(said)),
    lambda run, said: run.tool("下一步", {}, success(said)),
    lambda run, said: run.tool("Edit", {"file_path": "a.py", "old_string": "a", "new_string": "ab"}, success(said)),
    lambda run, said: run.tool("delegate", {"agent": "worker", "task": "Take the next ticket"}, success(said)),
    lambda run, said: run.bash("pytest -q", success(said)),
    lambda run, said: run.bash("git stash pop", said).command("git stash pop"),
    lambda run, said: run.bash("./pop.sh | tail -1", f"Exit code 0\n{said}"),
    lambda run, said: run.emit("status", type="blind").command("./process_next.sh"),
    lambda run, said: run.call(text=said, prompt="Grade this essay.", conversation="sample"),
)


@pytest.mark.parametrize("seed", range(60))
def test_fewer_than_twenty_cheap_steps_that_succeed_and_may_change_something_are_never_critical(seed):
    chance, run = random.Random(seed), Run()
    kinds = chance.sample(CHEAP_STEPS, chance.choice([1, 1, 2, 3]))
    answers = chance.sample(ANSWERS + ERRORS, chance.choice([1, 1, 2]))
    for n in range(19):
        kinds[n % len(kinds)](run, chance.choice(answers))
    assert critical(run.done()) == []
