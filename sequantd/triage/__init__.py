"""The rules of triage: from facts and an agent's report to a recommendation for each issue. They are pure.

`actions.py` chooses the action, `size.py` the size, `collisions.py` finds shared files, and `order.py` says how to
queue what can proceed. `recommend.py` puts those together. `commands/triage/` reads the facts and acts on the result.
"""
