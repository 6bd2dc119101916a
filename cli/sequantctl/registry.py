"""The list of commands. Each is imported only when it is used, since importing all takes longer than most run."""

import keyword
from collections.abc import Iterable, Iterator, Mapping
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperGroup

from sequantctl.examples import epilog
from sequantctl.help_format import Command, summary, write_options, write_section
from sequantctl.usage_errors import explain_usage_errors

# In the order of `--help`. Each has a module in `commands/`, with a function of its name or a typer `app`.
COMMAND_GROUPS = {
    "Start and follow work": ("run", "enqueue", "triage", "status", "tail", "logs", "dashboard"),
    "Review and steer": ("diff", "approve", "reject", "prompt", "retry", "cancel"),
    "Set up": ("init", "check", "doctor", "service", "intake", "demo"),
    "Work by hand": ("take", "release", "path"),
    "Control the queue": ("pause", "resume", "wait"),
    "Pull requests": ("adopt", "ready", "merge-check"),
    "Reports and maintenance": ("stats", "backtest", "clean", "rebuild", "repair", "import", "serve"),
}
ALIASES = {"abort": "cancel", "assess": "triage"}
NAMES = (*(name for names in COMMAND_GROUPS.values() for name in names), *ALIASES)


class Commands(Mapping[str, Any]):
    """The commands by name. Looking one up imports it."""

    def __getitem__(self, name: str) -> Any:
        if name not in NAMES:
            raise KeyError(name)
        real_name = ALIASES.get(name, name)
        python_name = real_name.replace("-", "_")
        if keyword.iskeyword(python_name):
            python_name += "_"
        module = import_module(f"sequantctl.commands.{python_name}")
        parent = typer.Typer(add_completion=False, rich_markup_mode=None)
        if hasattr(module, "app"):
            parent.add_typer(module.app, name=name, cls=Group, epilog=epilog(real_name))
        else:
            register = parent.command(name, cls=Command, epilog=epilog(real_name), hidden=name in ALIASES)
            register(getattr(module, python_name))
        return typer.main.get_group(parent).commands[name]

    def __iter__(self) -> Iterator[str]:
        return iter(NAMES)

    def __len__(self) -> int:
        return len(NAMES)


class Group(TyperGroup):
    """A command that has subcommands. Its help lists them before its options."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with explain_usage_errors(ctx, list(args)):
            return super().parse_args(ctx, args)

    def resolve_command(self, ctx: Any, args: list[str]) -> tuple[str | None, Any, list[str]]:
        with explain_usage_errors(ctx, list(args)):
            return super().resolve_command(ctx, args)

    def sections(self) -> Mapping[str, Iterable[str]]:
        """Return the names of the subcommands, by the heading that they are listed under."""
        return {"Commands": self.commands}

    def format_options(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for title, names in self.sections().items():
            write_section(formatter, title, [(name.ljust(width), summary(self.commands[name])) for name in names])
        write_options(ctx, formatter)


class RootGroup(Group):
    """The root command, which loads its subcommands on demand."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.commands = Commands()  # type: ignore[assignment]

    def list_commands(self, ctx: object) -> list[str]:
        return list(NAMES)

    def sections(self) -> Mapping[str, Iterable[str]]:
        return COMMAND_GROUPS
