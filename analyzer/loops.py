"""The verdict on a step: its run is counted and graded.

A run is a certain loop when the same action fails the same way, or the same read, reply or rejection comes again, and
nothing changed between. Any other run is a likely loop, which is critical only at the ceiling. Patient repetition
warns at most, but for waiting through the model, which is judged by its cost.
"""

from itertools import islice

from analyzer import lookalikes, pacing
from analyzer.events import amount
from analyzer.fingerprints import IDLE, READ, RUN, TALK, WAIT
from analyzer.fingerprints.text import digest
from analyzer.incidents import Finding
from analyzer.labels import finding_about, refusal_before, situation_of, type_of
from analyzer.limits import CRITICAL, WARNING, Limits
from analyzer.progress import MOST_BETWEEN, History, same_answer
from analyzer.runs import certain_tries, run_of
from analyzer.steps import Step, Turn

_WAITING_WARNS_AT = 0.25


def judge(step: Step, history: History, limits: Limits) -> Finding | None:
    """`step` is the history's latest."""
    run, may_stop = run_of(step, history)
    finding = _grade(run, may_stop, history, limits) if len(run) > 1 else None
    is_settled = finding and (finding.severity == CRITICAL or limits.ignores(finding.loop_type))
    if is_settled or step.waits or step.kind == WAIT:
        if not step.progress and not step.expected:  # it is accounted for, so it is no sign of a stall
            history.staleness = max(0, history.staleness - history.staleness_of(step))
        return finding
    stall = None if step.progress else _stall(step, history, limits)
    if stall and stall.severity == CRITICAL:
        return stall
    return finding or stall or _omen(step, history) or _one_answer(step, history, limits)


def _grade(run: list[Step], may_stop: bool, history: History, limits: Limits) -> Finding | None:
    step = run[-1]
    if run[0].turn.time < history.timer_fired <= run[-2].turn.time < step.turn.time and pacing.has_worked(step):
        run = [other for other in run if other.turn.time >= history.timer_fired]  # each firing counts apart
    first, count = run[0].turn, len({other.turn for other in run})  # calls made in one reply are one try
    if run[0].origin and len(history.steps) == history.steps.maxlen:  # its beginning has left the history
        first, count = run[0].origin[0], run[0].origin[1] + count - 1
    previous = next((other for other in reversed(run[:-1]) if other.action == step.action), run[-2])
    lap = history.since(previous)
    pace = pacing.pace_of(run, previous, lap, history.timer_fired, limits)
    step.waits, step.origin = pace is not None, None if pace == pacing.TIMER else (first, count)
    if count < limits.fewest or (step.waits and step.is_command and step.kind == IDLE):
        return None
    certain = 0 if step.waits else certain_tries(step, history)
    count = max(count, certain)  # a run of replies leaves out the first answers
    if pace in (pacing.POLLING, pacing.CLOCKWORK):
        spent = _share_of_allowance(first, step.turn, limits)
        is_critical, warns = spent >= 1 and count >= limits.break_after and may_stop, spent >= _WAITING_WARNS_AT
    else:
        is_at_ceiling = limits.is_at_ceiling(count, (step.turn.usd or 0) - (first.usd or 0))
        gets_on = lookalikes.works_beside if step.failed else lookalikes.moves
        is_likely_enough = is_at_ceiling and may_stop and not step.waits and not gets_on(run, history)
        is_critical = certain >= limits.break_after or is_likely_enough
        is_plain = all(map(step.repeats, run)) and not any(other.progress or other.doubted for other in lap)
        warns = certain >= limits.warn_after or count >= (limits.warn_after if is_plain else limits.likely_after)
    if not (is_critical or warns):
        return None
    loop_type = "polling" if pace == pacing.POLLING else type_of(run, lap, history)
    finding = finding_about(loop_type, CRITICAL if is_critical else WARNING, count, run, first, history)
    finding.likely = certain < (limits.break_after if is_critical else limits.warn_after)
    finding.situation = situation_of(step, lap, history, pace)
    if finding.likely and (step.doubted or any(other.progress for other in history.since(run[-2])[:-1])):
        finding.patience = MOST_BETWEEN
    return finding


def _share_of_allowance(first: Turn, last: Turn, limits: Limits) -> float:
    """How much of what waiting may cost is spent. Cached input costs about a tenth."""
    sent, cached = amount(last.data.get("input_tokens")), amount(last.data.get("cached_tokens"))
    price: float = 1 - 0.9 * min(1, cached / sent) if sent and cached else 1
    usd, tokens = (last.usd or 0) - (first.usd or 0), (last.tokens - first.tokens) * price
    return max(usd / limits.polling.usd, tokens / limits.polling.tokens)


def _stall(step: Step, history: History, limits: Limits) -> Finding | None:
    """Over a long stretch almost no step brings anything new, though none comes often enough for a run."""
    severity = limits.severity(int(history.staleness) // limits.config.stall_steps)
    if severity is None or step.expected or history.stale_since is None:
        return None
    steps = [other for other in history.steps if not other.progress][-int(history.staleness) :]
    finding = finding_about("stall", severity, int(history.staleness), steps, history.stale_since, history)
    finding.likely, finding.repetition = True, digest("stall", history.prompts.opening)
    if any(other.turn.compacted for other in history.steps):
        finding.situation = "compaction"
    return finding


def _omen(step: Step, history: History) -> Finding | None:
    """What deserves a warning the first time."""
    if "chants" in step.keys:
        return finding_about("reasoning", WARNING, 1, [step], step.turn, history)
    if refused := refusal_before(step, history):
        finding = finding_about("escalation", WARNING, 2, [refused, step], refused.turn, history)
        finding.cause = None
        return finding
    return None


def _one_answer(step: Step, history: History, limits: Limits) -> Finding | None:
    """Most of the last steps got one answer, and some asked the very same. That needs no word or tool to be known."""
    if step.kind == TALK or "empty" in step.result:
        return None
    run: list[Step] = []
    for other in islice(reversed(history.steps), limits.likely_after + 2):
        if other.keys["tool"] == step.keys["tool"] and same_answer(step, other):
            run.insert(0, other)
        elif other.progress and other.may_change:
            break
    count, stale = len({other.turn for other in run}), [other.action for other in run if not other.progress]
    if count < limits.likely_after or (len(set(stale)) == len(stale) and not _may_be_refused(run, limits)):
        return None
    loop_type = type_of(run, history.since(run[-2]), history)
    finding = finding_about(loop_type, WARNING, count, run, run[0].turn, history)
    finding.likely = True
    return finding


def _may_be_refused(run: list[Step], limits: Limits) -> bool:
    """Nothing says that the one answer means success, and the steps are no edits and no lookups of distinct targets."""
    step = run[-1]
    is_sweep = (step.looks_up or "absent" in step.result) and len({other.keys["size"] for other in run}) == 1
    is_open = (step.failed or "unconfirmed" in step.result) and step.kind in (RUN, READ) and not is_sweep
    return is_open and len({other.turn for other in run if other.outcome == step.outcome}) >= limits.break_after
