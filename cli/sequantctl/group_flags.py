"""The flags that say how the issues of one `enqueue` or `run` relate."""

from collections.abc import Callable
from typing import Annotated

from typer import Option

from sequantctl.arguments import MAX_NUMBER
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
        help="At most so many of these work at once. It never raises daemon.concurrency.",
    ),
]


def _build_grouping(
    sequential: Annotated[bool | None, Option(help="One at a time, each once the one before has passed.")] = None,
    concurrency: Concurrency = None,
    batch: Annotated[
        list[str] | None, Option(metavar='"ISSUE…"', help="These work side by side, after the --batch before them.")
    ] = None,
    chain: Annotated[bool, Option("--chain", help="Cut each branch from the finished work of the one before.")] = False,
    stacked: Annotated[bool, Option("--stacked", help="A chain whose pull requests target each other.")] = False,
    strict_preflight: Annotated[
        bool, Option("--strict-preflight", help="Queue nothing, and exit 1, if a chain draws a warning.")
    ] = False,
) -> Grouping:
    batches = tuple(tuple(text.split()) for text in batch or ())
    if not all(batches):
        raise UserError("--batch needs issues", 'Give it some, as in --batch "1 2".')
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
