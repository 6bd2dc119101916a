"""Package managers' settings, which say where packages come from. See `docs/reference/environment.md`.

What holds no secret is passed on to a repository's programs. A secret is withheld until the user's settings pass it.
"""
