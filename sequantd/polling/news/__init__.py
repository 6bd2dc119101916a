"""News from the forge that the daemon reacts to, by opening a run for an issue whose last run has ended.

- `ci.py` notices that CI has finished.
- `reviews.py` notices review comments.
- `branches.py` notices someone else's push, a conflict with the base, and a parent that has moved.
- `answers.py` notices an answer to a question.

These only report what they find. `workflow/reactions.py` decides the reaction, and `polling/react.py` opens its run.
"""
