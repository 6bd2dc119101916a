"""The commands. Each is imported and built only when it is wanted, since all together take longer than most run."""

from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperGroup

from sequantctl.examples import epilog

NAMES = (
    *("enqueue", "run", "status", "tail", "logs", "prompt", "wait", "cancel", "abort", "retry", "ready", "pause"),
    *("resume", "approve", "take", "release", "path", "diff", "stats", "dashboard", "serve", "doctor", "init"),
    *("import", "check", "merge-check", "clean", "rebuild", "demo", "intake", "service"),
)
ALIASES = {"abort": "cancel"}
MODULES = {"run": "enqueue", "release": "take"}  # of those that have none of their own


class Commands(Mapping[str, Any]):
    def __getitem__(self, name: str) -> Any:
        if name not in NAMES:
            raise KeyError(name)
        meant = ALIASES.get(name, name)
        function = "import_" if meant == "import" else meant.replace("-", "_")
        module = import_module(f"sequantctl.commands.{MODULES.get(meant, function)}")
        holder = typer.Typer(add_completion=False, rich_markup_mode=None)
        if hasattr(module, "app"):
            holder.add_typer(module.app, name=name, epilog=epilog(meant))
        else:
            holder.command(name, epilog=epilog(meant), hidden=name in ALIASES)(getattr(module, function))
        return typer.main.get_group(holder).commands[name]

    def __iter__(self) -> Iterator[str]:
        return iter(NAMES)

    def __len__(self) -> int:
        return len(NAMES)


class LazyGroup(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.commands = Commands()  # type: ignore[assignment]

    def list_commands(self, ctx: object) -> list[str]:
        return list(NAMES)
