"""What `doctor` says of the sandbox's network, and of its limits."""

import os
from pathlib import Path

from sequantd.admission.preflight import why_key_is_readable
from sequantd.engine.confinement import OPEN_TO_STRANGERS, USE_ALLOW_LIST
from sequantd.engine.runtime import Runtime
from sequantd.model.options import Options
from sequantd.model.refs import Repo
from sequantd.process.sandbox.limits import Limits
from sequantd.protocol import Diagnosis


async def diagnose_open_network(name: str, runtime: Runtime, repo: Repo | None) -> Diagnosis:
    if repo and await runtime.hosts.forge(repo).is_public():
        return Diagnosis(name, "warning", OPEN_TO_STRANGERS.format(repo=repo), USE_ALLOW_LIST)
    return Diagnosis(name, "ok", "it is open")


async def diagnose_allow_list(
    name: str, runtime: Runtime, options: Options, env: dict[str, str], checkout: Path
) -> Diagnosis:
    registries = await runtime.registries.hosts()
    allowed = [*(f"{host.entry} ({tool})" for host, tool in registries.items()), *options.sandbox.allow_hosts]
    detail = f"the allow-list has {', '.join(allowed) or 'no hosts'}"
    exposed = why_key_is_readable(runtime, options, env, checkout)
    if exposed:
        remedy = "Give the daemon an API key in a variable, and do not name that in passEnv"
        return Diagnosis(name, "warning", "; ".join([detail, *exposed]), remedy)
    return Diagnosis(name, "ok", f"{detail}; the model's key stays outside")


async def diagnose_limits(name: str, options: Options, limits: Limits | None) -> Diagnosis:
    if not options.sandbox.has_limits:
        return Diagnosis(name, "skipped", "sandbox.memoryMb and sandbox.processes are not set")
    if limits is None:
        return Diagnosis(name, "warning", "there is no sandbox to limit", "Turn the sandbox on")

    if limits.cgroup:
        detail = f"a systemd scope allows each issue {_amounts(limits)}"
    else:
        detail = f"prlimit allows {_amounts(limits)}. There is no systemd scope, since {limits.why_no_cgroup}"
    if limits.prlimit and limits.processes and os.geteuid() == 0:
        remedy = "Run the daemon as an ordinary user"
        return Diagnosis(name, "warning", f"{detail}. prlimit cannot limit root's processes", remedy)
    if limits.prlimit and limits.memory_mb and not limits.sizes_tmpfs:
        remedy = "Install bubblewrap 0.7 or later"
        return Diagnosis(name, "warning", f"{detail}. This bubblewrap cannot limit the size of /tmp", remedy)
    return Diagnosis(name, "ok", detail)


def _amounts(limits: Limits) -> str:
    """Return the limits in words. prlimit's are not for the whole issue, so they say what they are for."""
    memory_unit = " for each process" if limits.prlimit else ""
    processes_unit = " for each command" if limits.prlimit else ""
    amounts = []
    if limits.memory_mb:
        amounts.append(f"{limits.memory_mb} MB{memory_unit}")
    if limits.processes:
        amounts.append(f"{limits.processes} processes{processes_unit}")
    return " and ".join(amounts)
