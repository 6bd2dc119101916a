import os
import shlex
import signal
import subprocess
from typing import Annotated

import typer
from typer import Option

from sequantctl import arguments, lifecycle
from sequantctl.commands.enqueue import Wait
from sequantctl.render.console import say, shorten
from sequantctl.render.status import print_json
from sequantctl.submission import submit
from sequantd import protocol as p
from sequantd.errors import UserError
from sequantd.process.wrapping import start_command
from sequantd.variables import AGENT_ACCOUNT, AGENT_SIGN_IN, AT_A_TERMINAL, GIT, select


def take(
    issue: arguments.Issue,
    agent: Annotated[bool, Option("--agent", help="Open the agent's own session instead of a shell.")] = False,
    no_shell: Annotated[bool, Option("--no-shell", help="Only hold the issue, as for work in an editor.")] = False,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Stop the agent, and open a shell in its worktree. The issue is held, and the shell has the run's environment."""
    client = lifecycle.running()
    reply = client.ask(p.TakeRequest(issue, arguments.here(), agent, protocol=p.PROTOCOL), p.TakenReply)
    (view,) = reply.taken.issues
    name = shlex.quote(view.ref.path or issue)
    back = f"`sequantctl release {name}` commits what you leave, and goes on from the checks."
    say(f"{view.ref.short_name} is yours, in {shorten(view.worktree or '')}.\n{back}")
    if as_json:
        print_json(reply.taken)
    if as_json or no_shell:
        return
    if reply.services:
        say("\n  ".join(["Its services are stopped. To start them:", *reply.services]))
    code = _enter(reply, view.worktree)
    say(f"{view.ref.short_name} is held until it is released.")
    raise typer.Exit(code)


def release(
    issues: arguments.Issues,
    subject: Annotated[str, Option("--message", "-m", metavar="SUBJECT", help="For what is uncommitted.")] = "",
    wait: Wait = False,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Give a taken issue back. What you left uncommitted is committed, and it goes on from the checks."""
    request = p.ReleaseRequest(tuple(issues), arguments.here(), subject, protocol=p.PROTOCOL)
    submit(request, wait=wait, events="none", as_json=as_json)


def _enter(reply: p.TakenReply, worktree: str | None) -> int:
    env = reply.variables | select(os.environ, AT_A_TERMINAL, GIT)
    command, pinned = [os.environ.get("SHELL") or "/bin/sh"], dict[str, str | None]()
    if reply.agent:  # it signs in as you do, and not with a key of the project's
        env = select(os.environ, AGENT_SIGN_IN) | env
        account = select(os.environ, AGENT_SIGN_IN) | select(env, ["CLAUDE_CONFIG_DIR"])
        command, pinned = list(reply.agent), {name: account.get(name) for name in AGENT_ACCOUNT}
    start, aside = start_command(reply.wrapper, pinned)
    for key in (signal.SIGINT, signal.SIGQUIT):  # they are for what runs in there
        signal.signal(key, lambda *_: None)
    try:
        code = subprocess.call(["/bin/sh", "-c", start, "sh", *command], cwd=worktree, env=env | aside)
    except OSError as error:
        raise UserError(f"cannot enter {worktree}: {error.strerror}", "The issue is still held.", "failed") from error
    return code if code >= 0 else 128 - code
