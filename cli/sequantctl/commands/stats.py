"""`sequantctl stats`: show figures over many runs."""

import re
import sys
from datetime import UTC, date, datetime, timedelta
from typing import Annotated

from typer import Option

from sequantctl import arguments
from sequantctl.connection import Client
from sequantctl.render.console import draw, print_json
from sequantctl.render.stats import summary, write_csv
from sequantd import protocol as p
from sequantd.errors import UserError

DAYS = {"d": 1, "w": 7}


def stats(
    since: Annotated[
        str | None, Option(metavar="WHEN", help="Only runs since this day (UTC): 2026-01-05, 7d or 4w.")
    ] = None,
    label: Annotated[str | None, Option(metavar="NAME", help="Only runs of issues with this label.")] = None,
    as_json: arguments.Json = False,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV, with a row for each run.")] = False,
    directory: arguments.UnusedDirectory = None,
) -> None:
    """Show outcomes, time, tokens and cost.

    Covers all repositories.
    """
    if as_json and as_csv:
        raise UserError("--json and --csv cannot be combined", "Use one of them.")
    if label is not None:
        label = label.strip()
        if not label:
            raise UserError("--label is empty", "Pass the name of a label.")
    request = p.StatsRequest(since=_parse_day(since), label=label, rows=as_csv, protocol=p.PROTOCOL)
    reply = Client().ask(request, p.StatsReply)
    if as_csv:
        write_csv(reply.rows, sys.stdout)
    elif as_json:
        print_json(reply.stats)
    else:
        draw(summary(reply.stats))


def _parse_day(text: str | None) -> date | None:
    """Parse a date, or a number of days or weeks ago."""
    if text is None:
        return None
    ago = re.fullmatch(r"([0-9]+) ?([dw])", text.strip().lower())
    try:
        if ago:
            return datetime.now(UTC).date() - timedelta(days=int(ago[1]) * DAYS[ago[2]])
        return date.fromisoformat(text.strip())
    except (ValueError, OverflowError) as error:
        remedy = "Pass a date such as 2026-01-05, or a number of days or weeks such as 7d."
        raise UserError(f"--since must be a date or an age, not {text!r}", remedy) from error
