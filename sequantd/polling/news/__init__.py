"""Reactions: runs that the daemon opens by itself when something happens to an issue whose run has ended.

- `ci.py` notices that CI has finished.
- `reviews.py` notices review comments.
- `branches.py` notices someone else's push, a conflict with the base, and a parent that has moved.
- `answers.py` notices an answer to a question.
- `open_runs.py` opens the run.

Which news calls for a run is decided in `workflow/reactions.py`.
"""
