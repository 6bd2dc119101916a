"""The workflow: what is known about an issue, and what to do about it next. Nothing here does I/O.

An issue's actor repeats three things:

1. `fold.py` applies the issue's events, oldest first, and so gets its `State` (see `state/`).
2. `decide.py` looks at that state and returns the next step (see `steps.py`).
3. The engine performs the step, and appends what happened as new events.

A run is one go at an issue. It begins with `run_enqueued` and ends with `run_completed`. The commits, the worktree
and the pull request outlive it; `carry_over.py` says what else the next run keeps.

A run is counted in iterations. The first has the chosen phases. Each later one is a turn of the loop phase, which
fixes findings, followed by the checks and the reviews.

The other files are rules that the engine, the commands and the poller ask about. `retry_policy.py`, for one, says
what follows a failed attempt, and `reactions.py` which news from the forge opens a run.
"""
