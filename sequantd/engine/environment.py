"""Builds the `Environment` of a program from its workplace and its purpose: variables, wrapper and sandbox."""

from dataclasses import replace

from sequantd.engine import confinement
from sequantd.engine.runtime import Runtime
from sequantd.engine.workplace import CHECKS, HOOKS, SERVICE, SETUP, Workplace
from sequantd.process.environment import Environment
from sequantd.process.sandbox.bubblewrap import Sandbox
from sequantd.workflow.state import BY_HAND

NO_SIGNING = "'commit.gpgsign=false' 'tag.gpgsign=false'"


def environment_for(runtime: Runtime, workplace: Workplace, purpose: str) -> Environment:
    """Return the environment that the repository's settings ask for."""
    own = _own_variables(runtime, workplace, purpose)
    configured = runtime.environments.variables(workplace.name, workplace.options, own)
    variables = _default_variables(workplace, purpose) | configured
    return Environment(variables, workplace.options.wrapper, _sandbox(runtime, workplace, purpose, variables))


def bare_environment(runtime: Runtime, workplace: Workplace) -> Environment:
    """Return an environment without the repository's variables and wrapper, for git commands that run no hook.

    It has no limits, since those must not keep the daemon from saving an agent's work.
    """
    workplace = replace(workplace, isolation=replace(workplace.isolation, limits=None))
    return Environment(sandbox=_sandbox(runtime, workplace, HOOKS, {}))


def _own_variables(runtime: Runtime, workplace: Workplace, purpose: str) -> dict[str, str]:
    """Return the variables that the settings can refer to, but not override."""
    variables = {
        "SEQUANT_ORCHESTRATOR": "sequant-run",
        "SEQUANT_PHASE": purpose,
        "SEQUANT_ISSUE": workplace.issue.argument if workplace.issue else "0",
        "SEQUANT_WORKTREE": str(workplace.worktree),
        "SEQUANT_CHECKOUT": workplace.target.checkout,
        "SEQUANT_SLOT": str(workplace.slot),
    }
    if workplace.options.services:
        variables["SEQUANT_TMP"] = str(runtime.paths.scratch(workplace.name))
    return variables


def _default_variables(workplace: Workplace, purpose: str) -> dict[str, str]:
    """Return the variables that the settings can override."""
    variables = {}
    if workplace.target.signs and purpose not in (HOOKS, BY_HAND):
        # Commits that an agent or a test makes would otherwise wait on a key that only the daemon can reach.
        variables["GIT_CONFIG_PARAMETERS"] = NO_SIGNING
    if purpose in (SETUP, SERVICE, CHECKS):
        variables["HUSKY"] = "0"  # its install writes to the config that we share with the user's checkout
    return variables


def _sandbox(runtime: Runtime, workplace: Workplace, purpose: str, variables: dict[str, str]) -> Sandbox | None:
    if purpose == BY_HAND:
        return None
    bwrap = confinement.program_for(workplace.options, runtime.settings, runtime.bubblewrap)
    if bwrap is None:
        return None
    if purpose == SERVICE and not workplace.options.sandbox.services:
        return None
    sandbox = confinement.sandbox_for(bwrap, runtime.paths, workplace, purpose, runtime.environments.base | variables)
    # An agent's credentials may lie in a directory that is shown. Its own driver shows them to it again.
    credentials = [path for driver in runtime.drivers.values() for path in driver.sign_in_paths()]
    return replace(sandbox, hidden=(*sandbox.hidden, *credentials))
