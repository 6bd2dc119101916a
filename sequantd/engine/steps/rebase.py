"""Bring the branch up to date with its base."""

from sequantd.engine.steps.worktree import is_resolved as is_resolved
