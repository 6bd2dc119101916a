"""`sequantctl take`: stop the agent, and work in its worktree by hand."""

import os
import shlex
import signal
import subprocess
from typing import Annotated

import typer
from typer import Option

from sequantctl import arguments, lifecycle
from sequantctl.render.console import print_stderr, short_path
from sequantctl.render.daemon import uses_claudes_sign_in
from sequantctl.render.status import print_issues_json
from sequantd import protocol as p
from sequantd.agents.claude.settings import inherited_variables, pinned_variables
from sequantd.errors import UserError
from sequantd.process.wrapping import start_command
from sequantd.variables import GIT, TERMINAL, select


def take(
    issue: arguments.Issue,
    agent: Annotated[bool, Option("--agent", help="Open the agent's own session instead of a shell.")] = False,
    no_shell: Annotated[bool, Option("--no-shell", help="Open no shell, for example to use an editor.")] = False,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Stop the agent, and open a shell in its worktree.

    The shell has the run's environment. The daemon leaves the issue alone until you run `release`.
    """
    client = lifecycle.started_client()
    reply = client.ask(p.TakeRequest(issue, arguments.cwd(), agent, protocol=p.PROTOCOL), p.TakenReply)
    (view,) = reply.taken.issues
    name = shlex.quote(view.ref.path or issue)
    how_to_release = f"`sequantctl release {name}` commits what you leave, and continues with the checks."
    print_stderr(f"{view.ref.short_name} is yours, in {short_path(view.worktree or '')}.\n{how_to_release}")
    if as_json:
        print_issues_json(reply.taken)
    if as_json or no_shell:
        return
    if reply.services:
        print_stderr("\n  ".join(["Its services are stopped. To start them:", *reply.services]))
    code = _open_shell(reply, view.worktree)
    print_stderr(f"{view.ref.short_name} stays yours until you release it.")
    raise typer.Exit(code)


def _open_shell(reply: p.TakenReply, worktree: str | None) -> int:
    """Run a shell or the agent in the worktree, and return its exit code."""
    env = reply.variables | select(os.environ, TERMINAL, GIT)
    command = [os.environ.get("SHELL") or "/bin/sh"]
    pinned: dict[str, str | None] = {}  # variables that the wrapper must not change
    if reply.agent:
        command = list(reply.agent)
        pinned = {name: reply.variables[name] for name in reply.agent_variables}
    if reply.agent and uses_claudes_sign_in(reply.agent_name):  # it signs in as you do, and not with the project's key
        own = inherited_variables(os.environ)
        env = own | env
        pinned = pinned_variables(own | select(reply.variables, ["CLAUDE_CONFIG_DIR"]))
    script, script_env = start_command(reply.wrapper, pinned)
    for number in (signal.SIGINT, signal.SIGQUIT):  # these keys are for the child
        signal.signal(number, lambda *_: None)
    try:
        code = subprocess.call(["/bin/sh", "-c", script, "sh", *command], cwd=worktree, env=env | script_env)
    except OSError as error:
        raise UserError(f"cannot enter {worktree}: {error.strerror}", "The issue is still taken.", "failed") from error
    if code < 0:  # it was killed by a signal, which is reported as a shell would
        return 128 - code
    return code
