"""The list of commands. Each is imported only when it is used, since importing all takes longer than most run."""

import keyword
from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperGroup

from sequantctl.examples import epilog

# In the order of `--help`. Each has a module in `commands/`, with a function of its name or a typer `app`.
NAMES = (
    "enqueue", "run", "status", "tail", "logs", "prompt", "wait", "cancel", "abort", "retry", "ready", "adopt",
    "pause", "resume", "approve", "take", "release", "path", "diff", "stats", "dashboard", "serve", "doctor",
    "init", "import", "check", "merge-check", "clean", "rebuild", "repair", "demo", "intake", "service",
)  # fmt: skip
ALIASES = {"abort": "cancel"}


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
            parent.add_typer(module.app, name=name, epilog=epilog(real_name))
        else:
            register = parent.command(name, epilog=epilog(real_name), hidden=name in ALIASES)
            register(getattr(module, python_name))
        return typer.main.get_group(parent).commands[name]

    def __iter__(self) -> Iterator[str]:
        return iter(NAMES)

    def __len__(self) -> int:
        return len(NAMES)


class LazyGroup(TyperGroup):
    """The root command, which loads its subcommands on demand."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.commands = Commands()  # type: ignore[assignment]

    def list_commands(self, ctx: object) -> list[str]:
        return list(NAMES)
