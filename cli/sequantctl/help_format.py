"""The layout of `--help`: options in groups, and no ranges or defaults beyond what their texts say."""

import inspect
from collections.abc import Iterator
from typing import Any

from typer.core import TyperCommand

from sequantctl.usage_errors import explain_usage_errors

# The groups of options, in the order of `--help`. An option names its group in `rich_help_panel`.
COMMON = "Options"
LIMITS = "Limits"
PHASES = "Phases and review"
AGENT = "Agent"
BRANCH = "Branch and pull request"
ORDER = "Order of work"
OUTPUT = "Output and general"
OPTION_GROUPS = (COMMON, LIMITS, BRANCH, ORDER, PHASES, AGENT, OUTPUT)

WIDEST_TERM = 26  # a longer option has its text on the next line


class Command(TyperCommand):
    """A command with this layout, whose usage errors read like its other errors."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with explain_usage_errors(ctx, list(args)):
            return super().parse_args(ctx, args)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *map(argument_usage, arguments_of(self))]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        rows = [(argument.metavar, argument.help) for argument in arguments_of(self)]
        write_section(formatter, "Arguments", rows)
        write_options(ctx, formatter)


def arguments_of(command: Any) -> list[Any]:
    return [each for each in command.params if each.param_type_name == "argument"]


def argument_usage(argument: Any) -> str:
    """Return a text such as `ISSUE`, or `[ISSUE]...` for any number of them."""
    text = str(argument.metavar)
    if not argument.required:
        text = f"[{text}]"
    if argument.nargs == -1:
        text += "..."
    return text


def option_groups(parameters: list[Any]) -> Iterator[tuple[str, list[Any]]]:
    """Yield each group that has options to show, with those options."""
    options = [each for each in parameters if each.param_type_name == "option" and not each.hidden]
    for group in OPTION_GROUPS:
        members = [option for option in options if _group_of(option) == group]
        if members:
            yield group, members


def _group_of(option: Any) -> str:
    if "--help" in option.opts or "completion" in option.name:  # typer adds these
        return OUTPUT
    return option.rich_help_panel or COMMON


def option_usage(option: Any) -> str:
    """Return a text such as `-m, --message TEXT`, or `--[no-]draft`."""
    names = sorted(option.opts, key=len)
    if option.secondary_opts:
        names[-1] = names[-1].replace("--", "--[no-]", 1)
    text = ", ".join(names)
    if option.metavar:
        text += f" {option.metavar}"
    return text


def write_options(ctx: Any, formatter: Any) -> None:
    groups = dict(option_groups(ctx.command.get_params(ctx)))
    if groups.keys() <= {COMMON, OUTPUT}:  # so few need no groups
        groups = {COMMON: [option for options in groups.values() for option in options]}
    for title, options in groups.items():
        write_section(formatter, title, [(option_usage(option), option.help) for option in options])


def summary(command: Any) -> str:
    """Return the first line of a command's help."""
    return inspect.cleandoc(command.help).partition("\n")[0]


def write_section(formatter: Any, title: str, rows: list[tuple[str, str]]) -> None:
    if rows:
        with formatter.section(title):
            formatter.write_dl(rows, col_max=WIDEST_TERM)
