"""The flags that say how the issues of one `enqueue` or `run` relate."""

from collections.abc import Callable
from typing import Annotated

from typer import Option

from sequantctl.arguments import MAX_NUMBER
from sequantctl.help_format import ORDER
from sequantctl.render.console import print_stderr
from sequantctl.shared_options import with_shared_options
from sequantd.errors import UserError
from sequantd.model.options import Grouping

Concurrency = Annotated[
    int | None,
    Option(
        metavar="N",
        min=1,
        max=MAX_NUMBER,
        help="Work on at most N of these issues at once. daemon.concurrency still applies.",
        rich_help_panel=ORDER,
    ),
]


def _build_grouping(
    sequential: Annotated[
        bool | None, Option(help="Start each issue only after the previous one has passed.", rich_help_panel=ORDER)
    ] = None,
    concurrency: Concurrency = None,
    batch: Annotated[
        list[str] | None,
        Option(
            metavar='"ISSUE..."', help="Run these issues together, after the previous --batch.", rich_help_panel=ORDER
        ),
    ] = None,
    chain: Annotated[
        bool, Option("--chain", help="Build each issue on the previous one's branch.", rich_help_panel=ORDER)
    ] = False,
    stacked: Annotated[
        bool,
        Option(
            "--stacked", help="Like --chain, and each pull request targets the previous branch.", rich_help_panel=ORDER
        ),
    ] = False,
    strict_preflight: Annotated[
        bool,
        Option(
            "--strict-preflight", help="Queue nothing, and exit 1, if a chain has any warning.", rich_help_panel=ORDER
        ),
    ] = False,
) -> Grouping:
    batches = tuple(tuple(text.split()) for text in batch or ())
    if not all(batches):
        raise UserError("--batch needs issues", 'Pass them in quotes, as in --batch "1 2".')
    if strict_preflight and not (chain or stacked):
        print_stderr("note: --strict-preflight has no effect without --chain or --stacked")
    return Grouping(
        sequential=sequential,
        concurrency=concurrency,
        batches=batches,
        chain=chain,
        stacked=stacked,
        strict_preflight=strict_preflight,
    )


def takes_group_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command these flags, which it gets as its parameter `group`."""
    return with_shared_options("group", _build_grouping, command)
