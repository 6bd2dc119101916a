"""Replays a repository's past issues, and scores the results. See `docs/reference/backtest.md`.

1. `selection.py` chooses the cases, with `history.py` to find each one's commits.
2. `replay.py` opens an ordinary run for each case and each set of flags, within the total (`budget.py`). A run works in
   its own clone (`clones.py`), which ends at the commit before the real fix. `blindfold.py` closes other ways to that.
3. `judge.py` runs the real pull request's tests: first to verify a case, and then on each change that is called ready.
   `expected_tests.py` says which of them decide.
4. `scoring.py` and `statistics.py` are pure, and turn that into the report.

The log holds the cases, the runs and their verdicts (`ledger.py`), so resuming is the same code as starting, and a new
backtest can take over an earlier one's results (`reuse.py`).
"""
