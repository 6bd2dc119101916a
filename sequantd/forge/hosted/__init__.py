"""What is the same on every forge that is a server: whose text counts, and how issues and pull requests are kept.

A platform translates its API into the types of `records.py`. It implements `api.Api`, and fills in the abstract methods
of `HostedTracker` and `HostedForge`.
"""
