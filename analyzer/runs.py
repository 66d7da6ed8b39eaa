"""Looking back from a step, its *run* is the steps that are the same try again."""

from analyzer import jobs, lookalikes
from analyzer.fingerprints import EDIT, HANDOFF, IDLE, LONG_ANSWER, READ, RUN, TALK, WAIT
from analyzer.fingerprints.text import features, similarity
from analyzer.progress import ESSAY, MOST_BETWEEN, History, same_complaint, same_failure, same_success
from analyzer.replies import is_a_move, run_of_reply
from analyzer.steps import Step, Turn

_MOST_OUTLIERS = 2
_REWORDED = 0.4  # the similarity of two actions


def run_of(step: Step, history: History) -> tuple[list[Step], bool]:
    """The steps of this step's run, oldest first, and whether they are evidence enough for the ceiling."""
    if step.kind == TALK:
        return run_of_reply(step, history)
    run = _failures(step, history) if step.failed else _successes(step, history)
    if "picture" in step.result and not step.failed and len(pictures := _same_pictures(step, history)) >= len(run):
        return pictures, True
    if step.failed and step.kind == EDIT and step.recurs:  # it may have landed, and brought a complaint
        run = max(run, _successes(step, history), key=len)
    reruns = jobs.failed_runs(step, history) if step.shows_a_failed_run else []
    run = max(reruns, run, key=len)
    if len(run) < 2 or (lookalikes.is_being_mended(run, history) if step.failed else lookalikes.grows(run)):
        return [], False
    if step.failed and lookalikes.may_be_other_faults(run, history):
        return run, False
    if run is reruns:
        return run, not jobs.may_be_endings(run, history)
    actions, few = len({other.action for other in run}), max(1, len(run) / 3)
    if actions <= few:
        return run, True  # one action, in a few spellings
    answers = {(one.keys.get("target", one.action), one.result["like"] if one.failed else one.outcome) for one in run}
    if len(answers) <= few:
        return run, True  # one answer at offset after offset, which an error may name
    if step.is_malformed and (step.cause != "unknown_tool" or len({answer for _, answer in answers}) <= few):
        return run, True  # a lookup of tools or functions would name another one each time
    # A sweep fills one template with one target after another. A rewording adds and drops words.
    is_sweep = actions == len(run) and len({other.keys["size"] for other in run}) == 1
    if step.failed:
        if step.looks_up or (actions == len(run) and (_may_be_lookups(run) or _may_be_done_already(run))):
            return [] if is_sweep else run, step.looks_up and "asks" in step.keys
        return run, "empty" not in step.result  # an exit status alone does not show that the error is the same
    if all(other.outcome == step.outcome for other in run):
        if "asks" in step.keys and step.result["size"] >= LONG_ANSWER:
            return run, True
        if not is_sweep and (step.looks_up or "asks" in step.keys):
            return run, lookalikes.improves((-other.keys["size"],) for other in run)  # it adds filter after filter
    if step.may_be_a_refusal:
        return run, 4 * actions <= 3 * len(run)  # honest work does nothing twice
    begin = max((place for place, other in enumerate(run) if other.progress and other.action != step.action), default=0)
    return [other for other in run[begin:] if other.action == step.action], True


def certain_tries(step: Step, history: History) -> int:
    """How many of the latest tries were the very same, with nothing between them that could have changed anything."""
    is_rejection = step.kind == TALK and step.failed
    if step.kind == TALK:
        # A request that adds nothing is a sample of the last, and so is the first prompt again.
        is_sample = not step.result["like"] or (step.result["like"] == history.prompts.opening and not history.acts)
        if is_sample or is_a_move(step, history) or _may_follow_an_order(step, history):
            return 0
    elif not (step.proven or _is_seen_to_read(step)):
        return 0
    heeds_looks = is_rejection or not step.failed  # an action that fails stays failed, whatever else is seen to move
    turns: set[Turn] = set()
    seen: dict[str, str] = {}
    for other in reversed(history.steps):
        if (
            other.kind == TALK and other.failed and same_failure(step.result, other.result)
            if is_rejection
            else other.repeats(step) and other.keys.get("subjects") == step.keys.get("subjects")
        ):
            turns.add(other.turn)
        elif other.may_change or other.may_have_acted or other.action == step.action:
            break
        elif (other.progress and step.kind == TALK) or not (step.failed or other.recurs or other.kind in (IDLE, TALK)):
            break  # what it speaks of or looks at is moving
        elif other.looks_up and heeds_looks and seen.setdefault(other.action, other.outcome) != other.outcome:
            break  # if only at every other look
        if other.doubted or "moves" in other.keys or ("sleeps" in other.keys and not other.is_command):
            break
    return len(turns)


def _may_follow_an_order(reply: Step, history: History) -> bool:
    """To an agent without tools, "it must be long" may be an order and no rejection, if each essay is a new one."""
    if history.acts or reply.proven or reply.keys["size"] < ESSAY:
        return False
    return history.is_on_a_new_topic(reply)


def _may_be_lookups(run: list[Step]) -> bool:
    """Whether the steps looked for things that are not there. Programs that all miss one file or module did not."""
    step = run[-1]
    if step.kind != RUN or "absent" not in step.result or step.cause not in (None, "missing_file", "missing_module"):
        return False
    return not (step.cause and "programs" in step.keys) or len({other.result.get("absent") for other in run}) > 1


def _may_be_done_already(run: list[Step]) -> bool:
    """Whether a batch met things that were there already. Steps that all meet one file, name or port did not."""
    step = run[-1]
    if step.kind != RUN or "present" not in step.result:
        return False
    named = {other.result.get("present") for other in run}
    return len(named) == len(run) or (named == {""} and "programs" not in step.keys)


def _is_seen_to_read(step: Step) -> bool:
    """A name alone convicts nobody: a tool that is given nothing, and only acknowledges, may be taking from a queue."""
    is_named_only = not step.keys["size"] and step.result["size"] < LONG_ANSWER
    return step.kind == READ and not ("unseen" in step.result or step.by_prompt or is_named_only)


def _failures(step: Step, history: History) -> list[Step]:
    """A failure that stays the same counts across new steps, until its action succeeds or fails in a new way."""
    run, actions, between, changed, only_itself = [], {step.action}, 0, False, False
    succeeded: set[str] = set()
    for other in history.of_this_task():
        has_failed = other.failed and other.kind != TALK  # a rejected reply is no try
        if has_failed and (other.action == step.action or not only_itself) and _fails_alike(other, step, changed):
            if other.keys["like"] in succeeded:
                break
            run.append(other)
            actions.add(other.action)
            between = 0
            continue
        if other.action in actions or other.keys["like"] == step.keys["like"]:
            if other.progress or not other.failed:
                break
        elif (other.progress or other.kind == WAIT) and not other.failed:
            if step.truncated and (other.kind == EDIT or other.family == step.family):
                break  # it has got through in parts
            only_itself |= other.family == step.family or step.is_malformed  # another way to call it works
        if not other.failed:
            ending = other.keys.get("ends_with", other.keys["like"])  # `git push` succeeds in `git pull && git push`
            succeeded |= {other.keys["like"], ending}
            only_itself |= ending == step.keys.get("ends_with")
        if other.progress:
            between, changed = between + other.is_other_work, changed or other.may_change
            if between > MOST_BETWEEN:
                break
            if step.asks_a_question and not other.failed and (changed or "empty" in step.result):
                if not step.is_failed_check:
                    break
                only_itself = True
    return run[::-1]


def _fails_alike(other: Step, step: Step, changed: bool) -> bool:
    """After an edit, an error must be the very same. Without one, its main complaint is enough."""
    mine, theirs, is_same_action = step.result, other.result, other.action == step.action
    if step.cause == other.cause:
        if step.cause == "unknown_tool" and not is_same_action:
            return True
        if step.truncated or (step.is_malformed and not is_same_action):  # the error may quote the call
            return step.keys["tool"] == other.keys["tool"]
    if not is_same_action:
        if step.looks_up or other.looks_up:
            if not step.resembles(other, _REWORDED):
                return False
        elif "empty" in mine:
            return not changed and other.outcome == step.outcome and other.family == step.family
        elif other.keys["tool"] != step.keys["tool"] and ("programs" in other.keys or "programs" in step.keys):
            return False  # another program or host may fail alike for its own reasons
    elif not (changed or step.progress or other.progress):
        return True  # it fails now in one old way, now in another
    if (is_same := same_failure(mine, theirs)) or "empty" in mine or "empty" in theirs:
        return is_same
    if mine.get("errors") == theirs.get("errors") and _adds_a_hint(step, other):
        return True
    is_old = not (step.progress or other.progress or is_same_action)
    if is_old and "verdict" in mine and mine["gist"] == theirs.get("gist"):
        return True  # a test that keeps failing, shown now in more detail and now in less
    if step.kind != EDIT and (changed or (not is_same_action and "writes" in step.keys)):
        return False
    if is_same_action:
        return same_complaint(mine, theirs)
    # Programs print long reports, which end alike whatever went wrong.
    is_report = "programs" in step.keys and mine["size"] >= 2 * LONG_ANSWER
    has_same_gist = mine.get("gist", "") == theirs.get("gist")
    return has_same_gist and (not is_report or similarity(mine["sketch"], theirs["sketch"]) >= 0.5)


def _same_pictures(step: Step, history: History) -> list[Step]:
    """A screen that stays the same, like a failure that does, counts across new steps: they have had no effect."""
    run, between = [], 0
    for other in reversed(history.steps):
        if other.result["like"] == step.result["like"]:
            run.append(other)
            between = 0
        elif "picture" in other.result or (between := between + other.progress) > MOST_BETWEEN:
            break
    return run[::-1]


def _successes(step: Step, history: History) -> list[Step]:
    """The run of a success, since the last progress. Edits that undo each other count, and so do rewordings."""
    run: list[Step] = []
    like, may_be_a_refusal = step.result["like"], step.may_be_a_refusal
    is_mute = "empty" in step.result and (step.is_command or not step.looks_up)
    for other in reversed(history.steps):
        if other.action == step.action and not other.failed:
            belongs = other is step or (not step.progress and _succeeds_alike(other, step, run))
        elif may_be_a_refusal and other.keys["tool"] == step.keys["tool"] and other.result["like"] == like:
            belongs = True
        elif step.kind == EDIT or step.kind == HANDOFF:
            belongs = other.kind == step.kind and not other.progress
        elif step.kind == other.kind == IDLE and step.recurs and other.recurs:
            belongs = True  # doing nothing, in a few ways
        else:
            is_same = other.result["like"] == like if step.result["size"] else other.outcome == step.outcome
            belongs = is_same and not (is_mute or other.failed) and _is_rewording(other, step)
        if belongs:
            run.append(other)
        elif other.progress:
            if not may_be_a_refusal or other.may_change or other.action == step.action:
                break
        elif step.kind == IDLE and other.kind not in (IDLE, WAIT, TALK):
            break  # an idle step between others is a habit, not the loop
    while len(run) > 1 and run[-1].progress and run[-1].action == step.action:
        run.pop()
    return run[::-1]


def _succeeds_alike(other: Step, step: Step, run: list[Step]) -> bool:
    if other.progress:  # noise now and then looks like a new outcome
        is_close = similarity(step.result["sketch"], other.result["sketch"]) >= 0.5
        return is_close and sum(later.progress for later in run) < _MOST_OUTLIERS
    return same_success(step, other) or _adds_a_hint(step, other)


def _is_rewording(other: Step, step: Step) -> bool:
    """Whether two steps with one answer are one action: their words are alike, or both are old uses of one tool."""
    are_commands = "programs" in other.keys and "programs" in step.keys
    is_one_tool = are_commands or (step.kind == RUN and other.keys["tool"] == step.keys["tool"])
    return (is_one_tool and not (other.progress or step.progress)) or step.resembles(other, _REWORDED)


def _adds_a_hint(step: Step, other: Step) -> bool:
    """Both results have come before, and the later holds the earlier: a harness has begun to add a line."""
    if step.progress or other.progress or step.by_prompt or step.result["size"] <= other.result["size"]:
        return False
    earlier = features(other.result["sketch"])
    return 4 * len(earlier & features(step.result["sketch"])) >= 3 * len(earlier)
