"""Remove a worktree."""

from sequantd.engine.steps.worktree import discard as discard
from sequantd.engine.steps.worktree import tidy as tidy
