"""What each request does. A file is named after the command of the client that sends it.

Every command is a function `(request, daemon, send)`. It sends its replies, or raises `UserError`.
`workflow/command_rules.py` says in which status each is legal, and `admission/` opens the runs.
"""
