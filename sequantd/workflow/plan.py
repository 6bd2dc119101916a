"""Which phases a run has, and what part each plays.

A plan is spec, then phases that run once each, then the judges, then qa. The judges are the phases that come after exec
and do not write. Like the checks and qa, they run again whenever the change does.
"""

from collections.abc import Iterable

from sequantd.model.events import PlanFixed
from sequantd.model.options import Options
from sequantd.model.phases import DEFAULT_PLAN, EXEC, QA, SPEC, TEST, named
from sequantd.model.reports import SpecReport
from sequantd.model.statuses import PlanSource

NO_BROWSER_TEST = "no-browser-test"
Plan = tuple[str, ...]


def choose_plan(
    options: Options, labels: Iterable[str], spec: SpecReport | None = None, *, spec_was_posted: bool = False
) -> PlanFixed:
    """Return the phases of `--phases`, or else those that `detect_plan` finds."""
    if options.phases_given:
        return PlanFixed(options.phases, "flag", dict.fromkeys(options.phases, "flag"))
    return detect_plan(options, labels, spec, spec_was_posted=spec_was_posted)


def detect_plan(
    options: Options, labels: Iterable[str], spec: SpecReport | None = None, *, spec_was_posted: bool = False
) -> PlanFixed:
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
        setup = options.setup_of(name)
        matching = [label for label in setup.labels if label.lower() in issue_labels]
        if name in DEFAULT_PLAN:
            why[name] = "default"
        elif setup.always:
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

    source: PlanSource = "default"
    if added_by_spec and spec_was_posted:
        source = "posted"
    elif added_by_spec:
        source = "spec"
    elif added_by_label:
        source = "labels"
    return PlanFixed(tuple(why), source, why)


def with_flagged(given: Plan, options: Options) -> Plan:
    """Add the phases of `--testgen` and `--security-review` to those of `--phases`, each in its usual place."""
    plan = list(given)
    for name in options.flagged:
        if name in plan:
            continue
        later_phases = options.order[options.order.index(name) :]
        later_places = [place for place, other in enumerate(plan) if other in later_phases]
        plan.insert(min(later_places, default=len(plan)), name)
    return tuple(plan)


def stops_early(plan: Plan, options: Options) -> bool:
    """Return whether the plan only prepares for exec, so that there is nothing to check or publish."""
    before_exec = options.order[: options.order.index(EXEC)]
    return all(name in before_exec for name in plan)


def judges(plan: Plan, options: Options) -> Plan:
    """Return the phases that inspect the finished change before qa does."""
    if stops_early(plan, options):
        return ()
    if EXEC in plan:
        plan = plan[plan.index(EXEC) :]
    return tuple(name for name in plan if name not in (SPEC, QA) and not named(name).writes)


def order_problem(plan: Plan, options: Options) -> str | None:
    """Return why the phases cannot run in this order, or None if they can."""
    for name in plan:
        if plan.count(name) > 1:
            return f"{name} is there twice"
    if SPEC in plan[1:] or QA in plan[:-1]:
        return "spec has to be first, and qa last"
    judging = judges(plan, options)
    if not judging or EXEC not in plan:
        return None
    for name in plan[plan.index(judging[0]) :]:
        if named(name).writes:
            return f"{name} changes files, so it has to come before {judging[0]}, which judges them"
    return None
