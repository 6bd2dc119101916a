"""`sequantctl merge-check`: find out whether several finished branches work together. It merges nothing for real.

`command.py` has the order of things:

1. `candidates.py` chooses the issues, and finds the commit of each that would be merged.
2. `ci.py` waits for their CI, if asked to.
3. `combination.py` merges them in a scratch worktree (with `git/trial_merge.py`), and notes conflicts and overlaps.
4. The repository's services, setup and checks run there, just as for `sequantctl check`.
5. `report.py` gives the verdict and, if asked to, posts it on the pull requests.
"""
