from typing import Annotated

import msgspec
import typer
from typer import Option

from sequantctl import arguments, lifecycle
from sequantctl.connection import Client
from sequantctl.examples import epilog
from sequantctl.group_flags import Concurrency
from sequantctl.render.console import say, say_notes, shorten, show, show_json
from sequantctl.run_flags import takes_run_flags
from sequantd import protocol as p
from sequantd.model import codec
from sequantd.model.options import Flags
from sequantd.text import one_line

app = typer.Typer(help="Have labelled issues queued without asking.", no_args_is_help=True)
Label = Annotated[str, Option(metavar="NAME", help="The label.")]
DEFAULT = "sequant"


@app.command(epilog=epilog("intake add"))
@takes_run_flags
def add(
    flags: Flags,
    label: Label = DEFAULT,
    concurrency: Concurrency = None,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Queue this repository's issues by a label. Each is queued once, if someone with write access labelled it."""
    _ask(p.IntakeAddRequest(arguments.here(), _named(label), flags, concurrency, protocol=p.PROTOCOL), as_json)


@app.command("list", epilog=epilog("intake list"))
def list_(as_json: arguments.Json = False) -> None:
    """Show each intake, and the issues that it has passed over."""
    _print(Client().ask(p.IntakeListRequest(protocol=p.PROTOCOL), p.IntakesReply), as_json)


@app.command(epilog=epilog("intake remove"))
def remove(
    label: Label = DEFAULT,
    repo: Annotated[str | None, Option(metavar="OWNER/REPO", help="Default: that of this directory.")] = None,
    as_json: arguments.Json = False,
    directory: arguments.Directory = None,
) -> None:
    """Queue no more issues by this label. Those that are queued go on."""
    _ask(p.IntakeRemoveRequest(arguments.here(), _named(label), repo or None, protocol=p.PROTOCOL), as_json)


def _named(label: str) -> str:
    if not label.strip():
        raise typer.BadParameter("it needs a label's name", param_hint="--label")
    return label


def _ask(request: p.Request, as_json: bool) -> None:
    client = lifecycle.running()
    _print(client.ask(request, p.IntakesReply), as_json)


def _print(reply: p.IntakesReply, as_json: bool) -> None:
    say_notes(reply.notes)
    if as_json:
        return show_json({"intakes": reply.intakes})
    for each in reply.intakes:
        given = msgspec.to_builtins(each.flags) | ({"concurrency": each.concurrency} if each.concurrency else {})
        flags = "".join(f", {name}={codec.encode(value).decode()}" for name, value in given.items())
        show(f"{each.repo}: the label {each.label}, from {shorten(each.checkout)}{flags}")
        for ref, why in each.passed_over.items():
            show(f"  {ref.short_name} is passed over: {one_line(why, 500)}")
    return None if reply.intakes else say("There is no intake. Add one with `sequantctl intake add --label sequant`.")
