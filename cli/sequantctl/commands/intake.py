"""`sequantctl intake`: manage the labels whose issues are queued automatically."""

from typing import Annotated

import typer
from typer import Option

from sequantctl import arguments, lifecycle
from sequantctl.connection import Client
from sequantctl.examples import epilog
from sequantctl.group_flags import Concurrency
from sequantctl.help_format import Command
from sequantctl.render.console import print_json, print_notes, print_stderr, print_stdout, short_path
from sequantctl.render.flags import as_typed
from sequantctl.run_flags import takes_run_flags
from sequantd import protocol as p
from sequantd.errors import UserError
from sequantd.model.options import Flags
from sequantd.text import one_line

app = typer.Typer(help="Queue issues automatically by label.", no_args_is_help=True)
Label = Annotated[str, Option(metavar="NAME", help="The label on the issues. Default: sequant.")]
DEFAULT_LABEL = "sequant"


@app.command(cls=Command, epilog=epilog("intake add"))
@takes_run_flags
def add(
    flags: Flags,
    label: Label = DEFAULT_LABEL,
    concurrency: Concurrency = None,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Queue this repository's issues that have a label.

    Each issue is queued once, and only if a trusted person added the label. The flags apply to every such issue.
    """
    _check_label(label)
    _send(p.IntakeAddRequest(arguments.cwd(), label, flags, concurrency, protocol=p.PROTOCOL), as_json)


@app.command("list", cls=Command, epilog=epilog("intake list"))
def list_(as_json: arguments.Json = False) -> None:
    """List the labels being watched, and any skipped issues."""
    _print(Client().ask(p.IntakeListRequest(protocol=p.PROTOCOL), p.IntakesReply), as_json)


@app.command(cls=Command, epilog=epilog("intake remove"))
def remove(
    label: Label = DEFAULT_LABEL,
    repo: Annotated[str | None, Option(metavar="OWNER/REPO", help="The repository. Default: this directory's.")] = None,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Stop watching a label.

    Issues that are already queued continue.
    """
    _check_label(label)
    _send(p.IntakeRemoveRequest(arguments.cwd(), label, repo or None, protocol=p.PROTOCOL), as_json)


def _check_label(label: str) -> None:
    if not label.strip():
        raise UserError("--label is empty", "Pass the name of a label.")


def _send(request: p.Request, as_json: bool) -> None:
    client = lifecycle.started_client()
    _print(client.ask(request, p.IntakesReply), as_json)


def _print(reply: p.IntakesReply, as_json: bool) -> None:
    print_notes(reply.notes)
    if as_json:
        print_json({"intakes": reply.intakes})
        return
    if not reply.intakes:
        print_stderr("There is no intake. Add one with `sequantctl intake add --label sequant`.")
    for intake in reply.intakes:
        given = as_typed(intake.flags)
        if intake.concurrency:
            given.append(f"--concurrency {intake.concurrency}")
        line = f"{intake.repo}: watching the label {intake.label}, from {short_path(intake.checkout)}"
        if given:
            line += ", with " + " ".join(given)
        print_stdout(line)
        for ref, why in intake.passed_over.items():
            print_stdout(f"  {ref.short_name} is skipped: {one_line(why, 500)}")
