"""The guard, which refuses the tool calls that an agent should never make.

It prevents accidents. It is not a security boundary: that is the sandbox.

`tool_calls.Guard` is the entry point. For a shell script, `shell/` lists the simple commands that would run, and each
is checked against `program_rules`, `git_rules` and `path_rules`. `git_calls` and `file_access` work out what a command
does, for those rules to judge. A check returns the name of the rule that refuses the command, or None to allow it.
"""
