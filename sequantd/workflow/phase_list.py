"""Which phases a run has, and what part each plays.

A run has spec, then phases that run once each, then the judges, then qa. The judges are the phases that come after exec
and do not write. Like the checks and qa, they run again whenever the change does.
"""

from collections.abc import Iterable

from sequantd.model.events import PhasesChosen
from sequantd.model.options import Options
from sequantd.model.phases import DEFAULT_PHASES, EXEC, QA, SPEC, TEST, named
from sequantd.model.reports import SpecReport
from sequantd.model.statuses import PhaseListSource

NO_BROWSER_TEST = "no-browser-test"
PhaseList = tuple[str, ...]


def choose_phase_list(
    options: Options, labels: Iterable[str], spec: SpecReport | None = None, *, spec_was_posted: bool = False
) -> PhasesChosen:
    """Return the phases of `--phases`, or else those that `detect_phase_list` finds."""
    if options.phases_given:
        return PhasesChosen(options.phases, "flag", dict.fromkeys(options.phases, "flag"))
    return detect_phase_list(options, labels, spec, spec_was_posted=spec_was_posted)


def detect_phase_list(
    options: Options, labels: Iterable[str], spec: SpecReport | None = None, *, spec_was_posted: bool = False
) -> PhasesChosen:
    """Return the default phases, with those that the settings, the flags, the labels and spec add."""
    issue_labels: set[str] = set()
    recommended: tuple[str, ...] = ()
    if options.detect_phases:
        issue_labels = {label.lower() for label in labels}
    if options.detect_phases and spec:
        recommended = spec.phases

    why: dict[str, str] = {}
    added_by_label = False
    added_by_spec = False
    for name in options.order:
        config = options.config_of(name)
        matching = [label for label in config.labels if label.lower() in issue_labels]
        if name in DEFAULT_PHASES:
            why[name] = "default"
        elif config.always:
            why[name] = "settings"
        elif name in options.flagged:
            why[name] = "flag"
        elif name == TEST and NO_BROWSER_TEST in issue_labels:
            continue
        elif matching:
            why[name] = f"label {matching[0]}"
            added_by_label = True
        elif name in recommended:
            why[name] = "spec"
            added_by_spec = True

    source: PhaseListSource = "default"
    if added_by_spec and spec_was_posted:
        source = "posted"
    elif added_by_spec:
        source = "spec"
    elif added_by_label:
        source = "labels"
    return PhasesChosen(tuple(why), source, why)


def with_flagged(given: PhaseList, options: Options) -> PhaseList:
    """Add the phases of `--testgen` and `--security-review` to those of `--phases`, each in its usual place."""
    phases = list(given)
    for name in options.flagged:
        if name in phases:
            continue
        later_phases = options.order[options.order.index(name) :]
        later_places = [place for place, other in enumerate(phases) if other in later_phases]
        phases.insert(min(later_places, default=len(phases)), name)
    return tuple(phases)


def ends_before_exec(phases: PhaseList, options: Options) -> bool:
    """Return whether the phases only prepare for exec, so that there is nothing to check or publish."""
    before_exec = options.order[: options.order.index(EXEC)]
    return all(name in before_exec for name in phases)


def judges(phases: PhaseList, options: Options) -> PhaseList:
    """Return the phases that inspect the finished change before qa does."""
    if ends_before_exec(phases, options):
        return ()
    if EXEC in phases:
        phases = phases[phases.index(EXEC) :]
    return tuple(name for name in phases if name not in (SPEC, QA) and not named(name).writes)


def order_problem(phases: PhaseList, options: Options) -> str | None:
    """Return why the phases cannot run in this order, or None if they can."""
    for name in phases:
        if phases.count(name) > 1:
            return f"{name} is there twice"
    if SPEC in phases[1:] or QA in phases[:-1]:
        return "spec has to be first, and qa last"
    judging = judges(phases, options)
    if not judging or EXEC not in phases:
        return None
    for name in phases[phases.index(judging[0]) :]:
        if named(name).writes:
            return f"{name} changes files, so it has to come before {judging[0]}, which judges them"
    return None
