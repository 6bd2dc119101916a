"""`sequantctl triage`: say what to do with each issue. `sequantd/triage/` has the rules.

`command.py` reads from top to bottom: choose the issues, read their facts, ask an agent about those that the facts do
not settle, read what else is under way, recommend, and then post and queue if the user has asked for that.
"""
