"""Conversations of one process that support another's work: a reviewer, a supervisor, a router, an approver.

Such a conversation may well give the same answer each time. If the work goes round, the one that does it shows that.
A server's other conversations get on all the time, so work counts for a member only if it is shown that work, or if the
work was passed on to it, from each call to the one that followed.
"""

from collections.abc import Iterable
from itertools import islice

from analyzer.conversations import AT_ONCE_MS, Conversation, RecentTexts
from analyzer.fingerprints import LONG_REPLY, Action, Outcome
from analyzer.prompts import HAND_OVER_MS

_MOST_ACTORS = 32  # that one conversation may be the reviewer of
_MOST_CONCURRENT = 64  # calls that may end while one is in flight


class Team:
    def __init__(self) -> None:
        self._worked = 0  # when a tool or a person last brought progress
        self.opened = 0  # when a conversation last began that carries no other on
        self._wrote = 0  # when a reply was last long, and unlike those before
        self._long_replies = RecentTexts()

    def on_reply(self, member: Conversation, reply: Action, now: int) -> None:
        if reply["size"] >= LONG_REPLY and self._long_replies.add(reply):
            self._wrote = member.wrote = now

    def on_progress(self, member: Conversation, now: int) -> None:
        self._worked = member.worked = now
        if member.root:
            member.root.worked = now

    def has_asked_more_since(self, member: Conversation, start: float, tokens: float) -> bool:
        """Whether a request that is its last one again follows new ones, as a duplicate row in a batch does."""
        is_at_once = member.pause < AT_ONCE_MS and self.opened > start + 1  # the new ones only ran beside it
        return self.opened > member.last_time and tokens <= member.context and not (member.has_results or is_at_once)

    def has_worked_for(self, member: Conversation, new_prompt: Outcome | None) -> bool:
        """Whether others have got on since its last reply, and it takes turns with them or is shown their work.

        To one that has used tools, another model's text may be a stop hook's refusal.
        """
        if new_prompt and new_prompt["size"] >= LONG_REPLY and "failed" not in new_prompt and not member.history.acts:
            worked, wrote = self._worked, self._wrote
        elif 2 * member.hand_overs > member.calls:
            worked, wrote = member.worked, member.wrote
        else:
            return False
        return max(worked, 0 if member.has_results else wrote) > member.last_time


def pass_on(member: Conversation, latest_first: Iterable[Conversation], start: float) -> None:
    """The member's request follows the last call that ended before it. If that is another's, it has waited for it."""
    before = next((other for other in islice(latest_first, _MOST_CONCURRENT) if other.last_time <= start + 1), None)
    if before and member.last_time <= before.last_start + 1:
        if start + 1 - before.last_time < HAND_OVER_MS:
            before.hand_overs = min(before.hand_overs + 1, before.calls)  # several may follow one reply
        member.worked, member.wrote = max(member.worked, before.worked), max(member.wrote, before.wrote)


def reviews(member: Conversation, actors: Iterable[Conversation], parent: object, start: float, is_new: bool) -> bool:
    """Whether it is asked about each action of another conversation.

    On a busy server some action has always just come. So an old prompt must mostly follow the same conversation's.
    """
    times, is_reviewer = member.asked_after, False
    for actor in actors:
        if actor is member or actor.last_start + 1 < member.last_time:
            continue
        if actor.name == parent:
            return True
        if abs(start - actor.last_time) < HAND_OVER_MS and not member.history.acts:
            if start >= actor.last_time and (actor.name in times or len(times) < _MOST_ACTORS):
                times[actor.name] = times.get(actor.name, 0) + 1
            is_reviewer |= is_new or 2 * times.get(actor.name, 0) > member.calls
    return is_reviewer
