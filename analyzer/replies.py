"""The run of a reply without an action: the replies before it that are the same try again."""

from collections import Counter
from itertools import takewhile

from analyzer.fingerprints import TALK
from analyzer.fingerprints.text import features
from analyzer.progress import MESSAGE, PROGRESS_OUTWEIGHS, History, is_varied, same_success
from analyzer.steps import Step

_LONG_PROMPT = 12  # words: an instruction, where a shorter prompt may only say "next"
_RETOLD = 8  # a long reply says nothing new if at most one shingle in so many is new


def run_of_reply(step: Step, history: History) -> tuple[list[Step], bool]:
    return (_same_moves(step, history), True) if is_a_move(step, history) else _idle_replies(step, history)


def is_a_move(step: Step, history: History) -> bool:
    """An agent without tools may act by answering each situation with a word or two. That is like a key press."""
    if history.acts or step.turn.hooked or step.keys["size"] >= MESSAGE:
        return False
    moves = [other for other in history.steps if other.keys["size"] < MESSAGE < other.result["size"]]
    situations = {move.result["like"] for move in moves}
    return len({move.action for move in moves}) > 1 and is_varied(len(situations), len(moves))


def _same_moves(step: Step, history: History) -> list[Step]:
    """The moves since the last new situation that are this move, and had its effect."""
    moves = takewhile(lambda other: not other.turn.asked_anew, reversed(history.steps))
    return [move for move in moves if move.action == step.action and same_success(step, move)][::-1]


def _idle_replies(step: Step, history: History) -> tuple[list[Step], bool]:
    """Replies without an action, unless most of them say something of their own or answer a new question."""
    replies = _latest_replies(step, history)
    run: list[Step] = []
    known: set[int] = set()
    own, times_said, has_begun = 0, Counter(other.keys["like"] for other, _ in replies), False
    for other, is_sent_back in reversed(replies):
        is_answer = other.turn.asked_anew and not (other.turn.hooked or is_sent_back)
        is_answer = is_answer and (other.progress or not history.acts)
        if is_answer and not has_begun:  # a loop begins with the last of the answers before it
            run, known, own = [], set(), 0
        said = features(other.keys["sketch"])
        is_retold = _RETOLD * len(said - known) <= len(said) if other.is_long else said <= known
        if other.is_long and is_retold:
            times_said[other.keys["like"]] += 1  # as good as said before
        own += is_answer or (times_said[other.keys["like"]] == 1 and not (is_sent_back or is_retold))
        has_begun |= not is_answer
        known |= said
        run.append(other)
    # Long replies that are each new may be work on a standing order, unless the prompt says that they are not.
    may_be_work = not step.failed and 2 * sum(other.is_long and other.progress for other in run) > len(run)
    # So may short ones, under a prompt that may only say "next".
    if step.result["size"] < _LONG_PROMPT and not (step.failed or step.turn.hooked or step.turn.rebuilt):
        may_be_work |= 2 * sum(times_said[other.keys["like"]] == 1 for other in run) > len(run)
    return run if 2 * own < len(run) else [], not may_be_work


def _latest_replies(step: Step, history: History) -> list[tuple[Step, bool]]:
    """The latest replies, newest first, each with whether it was sent back.

    Replies that were sent back also count across new steps, as far back as they outweigh those steps.
    """
    replies: list[tuple[Step, bool]] = []
    new_steps = best_lead = counted = 0
    for other in reversed(history.steps):
        if other.kind == TALK:
            is_sent_back = _is_sent_back(other, step, history)
            if other.turn.reported or (not is_sent_back and (new_steps or (other.progress and other.is_long))):
                break
            replies.append((other, is_sent_back))
            if (lead := len(replies) - PROGRESS_OUTWEIGHS * new_steps) > best_lead:
                best_lead, counted = lead, len(replies)
        elif other.progress and not other.failed:
            new_steps += 1
            if new_steps > len(replies):
                break
    return replies[:counted]


def _is_sent_back(other: Step, step: Step, history: History) -> bool:
    """Both replies got one rejection or one page, or an agent that has stopped acting is prompted on by a machine."""
    mine, theirs = step.result, other.result
    if "chants" in other.keys or (history.acts and other.turn.hooked and not (other.is_long and other.progress)):
        return True
    if step.failed and other.failed and mine["gist"] == theirs["gist"]:
        return mine["like"] == theirs["like"] or history.acts or mine["size"] >= _LONG_PROMPT
    if not mine["like"] and other.is_long and other.progress:
        return False  # nobody answered it: the next agent of a team has taken over
    may_be_a_persons = other.turn.clockwork and mine["size"] < _LONG_PROMPT
    return mine["like"] == theirs["like"] and (other.turn.rebuilt or (history.acts and not may_be_a_persons))
