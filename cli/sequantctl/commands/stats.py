import re
import sys
from datetime import UTC, datetime, timedelta
from typing import Annotated

from typer import Option

from sequantctl import arguments
from sequantctl.connection import Client
from sequantctl.render.console import draw, show_json
from sequantctl.render.stats import summary, write_csv
from sequantd import protocol as p
from sequantd.errors import Refusal

HOURS = {"h": 1, "d": 24, "w": 7 * 24}


def stats(
    since: Annotated[
        str | None, Option(metavar="WHEN", help="Only runs opened since a date, or in the last 12h, 7d or 4w.")
    ] = None,
    label: Annotated[str | None, Option(metavar="NAME", help="Only runs of issues with this label.")] = None,
    as_json: arguments.Json = False,
    as_csv: Annotated[bool, Option("--csv", help="Print a row for each run.")] = False,
    directory: arguments.Directory = None,
) -> None:
    """Show outcomes, time, tokens and cost, over all repositories."""
    if as_json and as_csv:
        raise Refusal("--json and --csv cannot both be printed", "Give one of them.")
    if label is not None and not label.strip():
        raise Refusal("--label is empty", "Give a label's name.")
    request = p.StatsRequest(
        None if since is None else _time(since), label and label.strip(), as_csv, protocol=p.PROTOCOL
    )
    reply = Client().ask(request, p.StatsReply)
    if as_csv:
        write_csv(reply.rows, sys.stdout)
    elif as_json:
        show_json(reply.stats)
    else:
        draw(summary(reply.stats))


def _time(text: str) -> datetime:
    """A date or a time without a zone is local."""
    try:
        if ago := re.fullmatch(r"([0-9]+) ?([hdw])", text.strip().lower()):
            return datetime.now(UTC) - timedelta(hours=int(ago[1]) * HOURS[ago[2]])
        return datetime.fromisoformat(text.strip()).astimezone(UTC)
    except (ValueError, OverflowError) as error:
        remedy = "Give a date such as 2026-01-05, or a number of hours, days or weeks such as 7d."
        raise Refusal(f"--since cannot be {text!r}", remedy) from error
