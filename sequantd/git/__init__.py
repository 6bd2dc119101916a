"""Everything that is done with git. The binary makes the changes, and dulwich answers questions about history.

Start at `branch.py`, through which the engine reaches the rest. Nothing here knows the workflow's state.
"""
