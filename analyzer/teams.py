"""Conversations of one process that support another's work: a reviewer, a supervisor, a router, an approver.

Such a conversation may well give the same answer each time. If the work goes round, the one that does it shows that.
"""

from collections.abc import Iterable

from analyzer.conversations import AT_ONCE_MS, Conversation, RecentTexts
from analyzer.fingerprints import LONG_REPLY, Action, Outcome
from analyzer.prompts import HAND_OVER_MS

_MOST_ACTORS = 32  # that one conversation may be the reviewer of


class Team:
    def __init__(self) -> None:
        self.worked = 0  # when a tool or a person last brought progress
        self.opened = 0  # when a conversation last began that carries no other on
        self._wrote = 0  # when a reply was last long, and unlike those before
        self._long_replies = RecentTexts()

    def hear(self, reply: Action, now: int) -> None:
        if reply["size"] >= LONG_REPLY and self._long_replies.add(reply):
            self._wrote = now

    def has_asked_more_since(self, member: Conversation, start: float, tokens: float) -> bool:
        """Whether a request that is its last one again follows new ones, as a duplicate row in a batch does."""
        is_at_once = member.pause < AT_ONCE_MS and self.opened > start + 1  # the new ones only ran beside it
        return self.opened > member.last_time and tokens <= member.context and not (member.has_results or is_at_once)

    def has_worked_for(self, member: Conversation, new_prompt: Outcome | None) -> bool:
        """Whether others have got on since its last reply, and it takes turns with them or is shown their work.

        To one that has used tools, another model's text may be a stop hook's refusal.
        """
        if max(self.worked, 0 if member.has_results else self._wrote) <= member.last_time:
            return False
        is_shown_work = new_prompt and new_prompt["size"] >= LONG_REPLY and "failed" not in new_prompt
        return 2 * member.hand_overs > member.calls or bool(is_shown_work and not member.history.acts)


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
