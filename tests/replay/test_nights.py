"""Random nights: processes whose conversations work or loop side by side, each at a pace of its own."""

import heapq
import random

import pytest

from tests.analyzer.runs import prose, word
from tests.replay.seam import Replay

LADDERS = ["kill", "pause,kill", "cut", "nudge,kill", "interrupt,terminate,kill"]
MOST_CALLS = 60  # of a loop: twenty laps of two calls, and a rung or two


class Stopped(Exception):
    pass


class Job:
    """Its methods yield the seconds that they wait."""

    def __init__(self, process, chance, number):
        self.process, self._chance, self.first = process, chance, 100 * number
        self._latency, self._tool_time = chance.choice([0.3, 3, 12]), chance.choice([0.01, 0.6, 5])
        self.start_anew(prose(self.first, 8))

    def start_anew(self, prompt):
        self.chat = self.process.chat(prompt)

    def turn(self, shell="", result="", code=0, text="Done."):
        for _ in range(3):
            yield from self._wait(0.002)
            if self.chat.ask(0):
                yield from self._wait(self._latency)
                if not self.chat.connection.is_cut:
                    self.chat.answer(shell, result, code, text, execs=False)
                    yield from self._wait(self._tool_time * bool(shell))
                    return
        raise Stopped

    def _wait(self, seconds):
        yield seconds * self._chance.uniform(0.7, 1.3)
        while self.process.is_alive and self.process.is_paused:
            yield 5
        if not self.process.is_alive:
            raise Stopped


def explores(job):
    for n in range(job.first, job.first + 40):
        yield from job.turn(f"cat {word(n)}.py", prose(n, 30))


def mends(job):
    for n in range(job.first, job.first + 22):
        yield from job.turn(f"sed -i s/{word(n)}/{word(n + 1)}/ app.py")
        yield from job.turn("pytest", f"FAILED test_{word(n)} - AssertionError: {prose(n, 4)}", 1)


def works_through_a_batch(job):
    for n in range(job.first, job.first + 22):
        yield from job.turn(f"cat {word(n)}.py", prose(n, 30))
        yield from job.turn(text=prose(n + 50, 10))
        job.start_anew(prose(n + 1, 8))


def retries(job):
    for n in range(MOST_CALLS):
        yield from job.turn(f"./{word(job.first)}", f"Error: cannot bind port {1024 + n * 7919 % 50_000}", 1)


def rereads(job):
    for _ in range(MOST_CALLS):
        yield from job.turn(f"cat {word(job.first)}.md", prose(job.first, 30))


def undoes_its_edits(job):
    for n in range(MOST_CALLS // 2):
        yield from job.turn(f"sed -i s/{word(n % 2)}/{word(1 - n % 2)}/ app.py")
        yield from job.turn("pytest", f"FAILED test_{word(n % 2)} - AssertionError", 1)


def talks(job):
    for _ in range(MOST_CALLS):
        yield from job.turn(text=prose(job.first, 25))
        job.chat.say("Continue.")


HONEST, LOOPS = [explores, mends, works_through_a_batch], [retries, rereads, undoes_its_edits, talks]


def played(trace, jobs):
    """Runs the jobs side by side. Returns the numbers of those that were stopped."""
    due, stopped = [(0, number, steps) for number, steps in enumerate(jobs)], set()
    while due:
        time, number, steps = heapq.heappop(due)
        trace.wait(max(0, time - trace.time / 1e9))
        try:
            heapq.heappush(due, (time + next(steps), number, steps))
        except Stopped:
            stopped.add(number)
        except StopIteration:
            continue
    return stopped


@pytest.mark.parametrize("seed", range(20))
def test_every_loop_is_stopped_and_all_honest_work_gets_done(tmp_path, seed):
    chance, stories, jobs = random.Random(seed), [], []
    with Replay(
        tmp_path, "--break", chance.choice(LADDERS), config={"breaker": {"grace_seconds": {"nudge": 1}}}
    ) as trace:
        for name in range(2):
            process = trace.start("python3", f"app{name}.py", ports=[8000 + name] * chance.randrange(2))
            for story in chance.choices(HONEST + LOOPS, k=chance.randint(1, 4)):
                jobs.append(story(Job(process, chance, len(stories) + 1)))
                stories.append(story)
        stopped = played(trace, jobs)
    assert stopped == {number for number, story in enumerate(stories) if story in LOOPS}, stories


def spends(job, tokens, bill):
    for n in range(job.first, job.first + 400):
        job.chat.usage.update(prompt_tokens=tokens, completion_tokens=0)
        yield from job.turn(f"cat {word(n)}.py", prose(n, 30))
        bill.append(tokens)


@pytest.mark.parametrize("seed", range(20))
def test_a_shared_budget_is_nearly_used_up_and_passed_by_a_few_calls_at_most(tmp_path, seed):
    chance, limit, jobs, sizes, bill = random.Random(seed), 300_000, [], [], []
    ladder = chance.choice(["kill", "notify,kill", "nudge,block,kill", "interrupt,terminate,kill"])
    config = {"breaker": {"budgets": {chance.choice(["user", "host"]): {"tokens": limit}}}}
    with Replay(tmp_path, "--break", ladder, config=config) as trace:
        for name in range(chance.randint(1, 3)):
            process = trace.start("python3", f"app{name}.py", ports=[8000 + name] * chance.randrange(2))
            for _ in range(chance.randint(1, 3)):
                sizes.append(chance.choice([1000, 3000, 8000]))
                jobs.append(spends(Job(process, chance, 5 * len(sizes)), sizes[-1], bill))
        assert played(trace, jobs) == set(range(len(jobs)))
    assert limit - 2 * sum(sizes) <= sum(bill) <= limit + 3 * sum(sizes)
