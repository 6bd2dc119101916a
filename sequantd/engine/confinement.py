"""Which of a run's programs get a sandbox, and what that shows them."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from sequantd.errors import StepError
from sequantd.model.issue import Target
from sequantd.model.options import Options
from sequantd.paths import Paths
from sequantd.process.sandbox.bubblewrap import Bubblewrap, Sandbox
from sequantd.process.sandbox.host_paths import installation, linked_from
from sequantd.settings.schema import DaemonSettings
from sequantd.workflow.state import State

REMEDY = 'Install bubblewrap and allow user namespaces, or set daemon.sandbox to "off"'


def program_for(options: Options, settings: DaemonSettings, bubblewrap: Bubblewrap) -> str | None:
    mode = options.sandbox.mode or settings.sandbox
    if mode == "required" and not bubblewrap.program:
        raise StepError("environment", f"The sandbox is required, but {bubblewrap.fault}.", REMEDY)
    return None if mode == "off" else bubblewrap.program


def warning(settings: DaemonSettings, bubblewrap: Bubblewrap) -> str | None:
    if settings.sandbox == "off" or not bubblewrap.fault:
        return None
    outcome = "no run can start" if settings.sandbox == "required" else "agents run with all of your rights"
    return f"there is no sandbox, since {bubblewrap.fault}, so {outcome}. {REMEDY}"


def expand_home(given: tuple[str, ...], home: str) -> tuple[Path, ...]:
    return tuple(Path(home + path[1:] if path.startswith("~") else path) for path in given)


def _for_hooks(target: Target, home: str) -> Iterator[Path]:
    """git would skip a hook in silence if it were a link to something hidden. pre-commit's names its own Python."""
    if target.hooks and target.hooks[0] not in "/~":
        return  # in the worktree, where they are the agent's to write
    (directory,) = expand_home((target.hooks or f"{target.git_dir}/hooks",), home)
    yield from [directory] if target.hooks else []
    yield from linked_from(directory.resolve())
    yield from [directory.resolve()] if directory.is_symlink() else []
    for hook in (path for path in directory.glob("*") if path.is_file() and path.suffix != ".sample"):
        for python in re.findall(r"^INSTALL_PYTHON='?(/[^'\n]*)", hook.read_text(errors="replace"), re.M):
            yield from installation(Path(python))


def sandbox_for(
    bwrap: str, paths: Paths, state: State, worktree: Path, phase: str, variables: Mapping[str, str]
) -> Sandbox | None:
    target, options, home = state.run.target, state.run.options, variables.get("HOME", "")
    if phase == "service" and not options.sandbox.services:
        return None
    read, write = expand_home(options.sandbox.read, home), expand_home(options.sandbox.write, home)
    # The user's checkout holds their untracked secrets, so it is shown only where their own settings point into it.
    commands = {"setup": options.setup or (), "checks": options.checks, "service": options.commands}.get(phase, ())
    said = "\n".join((options.wrapper or "", *commands, *(variables.get(name, "") for name in options.env)))
    read += (Path(target.checkout),) * bool(
        re.search(rf"SEQUANT_CHECKOUT|{re.escape(target.checkout)}(?![\w.-])", said)
    )
    read += tuple(_for_hooks(target, home))  # which also run when an agent commits
    write += (paths.scratch(state.ref),) if options.services else ()
    return Sandbox(
        bwrap,
        worktree,
        paths.caches(target.project or target.git_dir),
        hidden=(paths.state, paths.config, Path(target.checkout)),
        read=read,
        write=write,
        own_pids=phase != "service",
    )
