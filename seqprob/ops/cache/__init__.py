"""The votes of recent words for the next one."""

from seqprob.ops.cache.api import event_votes
from seqprob.ops.cache.reference import Window, history_votes

__all__ = ["Window", "event_votes", "history_votes"]
