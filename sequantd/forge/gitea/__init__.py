"""Gitea, and Forgejo, which shares its API.

Gitea ignores a parameter that it does not know, and a label that it does not have. So no filtered answer is relied on.
"""
