"""Taking figures, and printing each beside its floor and its target."""

import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import closing, contextmanager
from pathlib import Path

from sequantctl.demo.model import ScriptedModel, serving
from tests.support.github import GitHubStandIn
from tests.support.machine import Machine, Scenes
from tests.support.repos import Project, scratch_environment


def alternated(rounds, **runs):
    """The median of each, with all taken in turn so that a noisy minute falls on all alike.

    A run returns one figure, or a dict of several.
    """
    taken = defaultdict(list)
    for _ in range(rounds):
        for name, run in runs.items():
            result = run()
            for key, figure in (result if isinstance(result, dict) else {name: result}).items():
                taken[key].append(figure)
    return {name: statistics.median(figures) for name, figures in taken.items()}


def timed(work, *args, **options):
    """In milliseconds."""
    started = time.perf_counter()
    work(*args, **options)
    return 1000 * (time.perf_counter() - started)


def ratio(what, figure, floor, unit, target):
    _row(what, f"{figure:.4g} {unit}", f"{floor:.4g} {unit}", f"{figure / floor:.2f}x", figure / floor, target, "x")


def amount(what, figure, unit, target, floor=None):
    _row(what, f"{figure:.4g} {unit}", "" if floor is None else f"{floor:.4g} {unit}", "", figure, target, f" {unit}")


def heading():
    print(f"{'':58}{'figure':>12}{'floor':>12}{'ratio':>8}  target")


def _row(what, figure, floor, times, value, target, unit):
    verdict = "" if target is None else f"{target}{unit}: {'met' if value <= target else 'MISSED'}"
    print(f"{what:58}{figure:>12}{floor:>12}{times:>8}  {verdict}".rstrip(), flush=True)


@contextmanager
def scratch_machine():
    with tempfile.TemporaryDirectory(prefix="sequantd-bench-") as scratch:
        project = Project(root := Path(scratch), scratch_environment(root))
        github, model = GitHubStandIn(project), ScriptedModel(Scenes())
        with serving(github), serving(model), closing(Machine(project, github, model)) as machine:
            machine.without_sandbox()  # a figure that is for the sandbox says so, and calls `confine`
            yield machine


def started(machine, *command):
    """A daemon whose messages do not come between the figures."""
    with (machine.root / "daemon.log").open("a") as journal:
        return machine.start(*command, stderr=journal)


def cpu_ms(pid):
    """Of all its threads, and none of its children. The kernel counts in hundredths of a second."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return 10 * (int(fields[11]) + int(fields[12]))


def status_of(pid, name):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))


def resident_mib(pid):
    return status_of(pid, "VmRSS") / 1024
