"""Decides whether a run has a sandbox, and what that shows of the repository and of the user's files."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from sequantd.engine.workplace import CHECKS, SERVICE, SETUP, Workplace
from sequantd.errors import StepError
from sequantd.model.issue import Target
from sequantd.model.options import Options, SandboxMode
from sequantd.network.namespace import OR_OPEN
from sequantd.paths import Paths
from sequantd.process.sandbox.bubblewrap import Sandbox
from sequantd.process.sandbox.host_paths import installation, linked_from
from sequantd.process.sandbox.probe import Bubblewrap
from sequantd.settings.schema import DaemonSettings

PRE_COMMITS_PYTHON = re.compile(r"^INSTALL_PYTHON='?(/[^'\n]*)", re.M)  # in a hook that pre-commit installed
OPEN_TO_STRANGERS = "{repo} is public and the network is open, so a stranger's issue could send out code and keys"
USE_ALLOW_LIST = 'Set sandbox.network to "allowlist", under "repos" in your own settings'


def program_for(options: Options, settings: DaemonSettings, bubblewrap: Bubblewrap) -> str | None:
    """Return the path of bwrap, or None if the run has no sandbox. Raises if it requires one and cannot have it."""
    mode = options.sandbox.mode or settings.sandbox
    if options.sandbox.has_allow_list:
        _require_sandbox_for_allow_list(mode, bubblewrap)
    if mode == "off":
        return None
    if mode == "required" and not bubblewrap.program:
        raise StepError("environment", f"The sandbox is required, but {bubblewrap.problem}.", remedy(bubblewrap))
    return bubblewrap.program


def _require_sandbox_for_allow_list(mode: SandboxMode, bubblewrap: Bubblewrap) -> None:
    needs = "The network allow-list needs the sandbox"
    if mode == "off":
        raise StepError("environment", f"{needs}, which is off.", f'Set sandbox.mode to "required", {OR_OPEN}')
    if not bubblewrap.program:
        raise StepError("environment", f"{needs}, but {bubblewrap.problem}.", f"{bubblewrap.remedy}, {OR_OPEN}")


def warning(settings: DaemonSettings, bubblewrap: Bubblewrap) -> str | None:
    """Return what to tell the user if the settings ask for a sandbox and the machine has none."""
    if settings.sandbox == "off" or not bubblewrap.problem:
        return None
    consequence = "agents run with all of your rights"
    if settings.sandbox == "required":
        consequence = "no run can start"
    return f"there is no sandbox, since {bubblewrap.problem}, so {consequence}. {remedy(bubblewrap)}"


def remedy(bubblewrap: Bubblewrap) -> str:
    """Return what to do about a machine that has no sandbox."""
    return f'{bubblewrap.remedy}, or set daemon.sandbox to "off"'


def sandbox_for(bwrap: str, paths: Paths, workplace: Workplace, purpose: str, variables: Mapping[str, str]) -> Sandbox:
    """Return the sandbox for a program that has these variables."""
    target = workplace.target
    options = workplace.options
    home = variables.get("HOME", "")

    read = list(expand_home(options.sandbox.read, home))
    # The user's checkout holds their untracked secrets, so it is shown only where their own settings point into it.
    if _settings_name_the_checkout(workplace, purpose, variables):
        read.append(Path(target.checkout))
    read.extend(_needed_by_hooks(target, home))  # for every purpose, since they also run when an agent commits

    write = list(expand_home(options.sandbox.write, home))
    if options.services:
        write.append(paths.scratch(workplace.name))

    project = target.project or target.git_dir
    hidden = [paths.state, paths.config, Path(target.checkout)]
    if target.origin:
        project = target.git_dir  # the project's caches may hold builds of later commits
        hidden += map(Path, target.hidden)
    return Sandbox(
        bwrap,
        workplace.worktree,
        caches=paths.caches(project, clean=workplace.clean),
        hidden=tuple(hidden),
        read=tuple(read),
        write=tuple(write),
        own_pids=purpose != SERVICE,
        clean_caches=paths.caches(project, clean=True),
        open_network=not options.sandbox.has_allow_list,
        network=workplace.isolation.network,
        limits=workplace.isolation.limits,
    )


def expand_home(paths: tuple[str, ...], home: str) -> tuple[Path, ...]:
    """Return the paths with `home` in place of a leading `~`."""
    return tuple(_expand_home(path, home) for path in paths)


def _expand_home(path: str, home: str) -> Path:
    if path.startswith("~"):
        return Path(home + path.removeprefix("~"))
    return Path(path)


def _settings_name_the_checkout(workplace: Workplace, purpose: str, variables: Mapping[str, str]) -> bool:
    """Return whether the wrapper, a variable of `env`, or a command for this purpose refers to the user's checkout."""
    options = workplace.options
    commands = {SETUP: options.setup or (), CHECKS: options.checks, SERVICE: options.commands}
    texts = [options.wrapper or "", *commands.get(purpose, ())]
    texts += [variables.get(name, "") for name in options.env]
    checkout = re.escape(workplace.target.checkout)
    return bool(re.search(rf"SEQUANT_CHECKOUT|{checkout}(?![\w.-])", "\n".join(texts)))


def _needed_by_hooks(target: Target, home: str) -> Iterator[Path]:
    """Yield what the repository's git hooks need. git would skip one in silence if it linked to something hidden."""
    if not target.hooks:
        directory = _expand_home(f"{target.git_dir}/hooks", home)  # which the private git directory shows
    elif target.hooks.startswith(("/", "~")):
        directory = _expand_home(target.hooks, home)
        yield directory
    else:
        return  # they are in the worktree, where they are the agent's to write
    yield from linked_from(directory.resolve())
    if directory.is_symlink():
        yield directory.resolve()
    for hook in directory.glob("*"):
        if hook.suffix != ".sample" and hook.is_file():
            for python in PRE_COMMITS_PYTHON.findall(hook.read_text(errors="replace")):
                yield from installation(Path(python))
