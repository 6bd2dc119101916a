"""Which phases a run has, and what part each plays.

A plan is spec, then phases that run once each, then those that judge the finished change, then qa. The judges are the
phases that come after exec and do not write. Like the checks and qa, they look again whenever the change does.
"""

from collections.abc import Iterable

from sequantd.model.options import Options
from sequantd.model.phases import DEFAULT_PLAN, EXEC, QA, SPEC, TEST, named

NO_BROWSER_TEST = "no-browser-test"
Plan = tuple[str, ...]


def choose(options: Options, labels: Iterable[str], recommended: Iterable[str] = ()) -> dict[str, str]:
    """The plan for want of `--phases`: each phase, and why. Nothing here can take a phase of the default away."""
    present = {label.lower() for label in labels} if options.detect else set()
    wanted, chosen = set(recommended) if options.detect else set(), {}
    for setup in map(options.setup_of, options.order):
        label = next((label for label in setup.labels if label.lower() in present), None)
        if setup.name in DEFAULT_PLAN:
            chosen[setup.name] = "default"
        elif setup.name in options.flagged or setup.always:
            chosen[setup.name] = "settings" if setup.always else "flag"
        elif (label or setup.name in wanted) and not (setup.name == TEST and NO_BROWSER_TEST in present):
            chosen[setup.name] = f"label {label}" if label else "spec"
    return chosen


def with_flagged(given: Plan, options: Options) -> Plan:
    plan = list(given)
    for name in (name for name in options.flagged if name not in plan):
        later = options.order[options.order.index(name) :]
        plan.insert(next((n for n, other in enumerate(plan) if other in later), len(plan)), name)
    return tuple(plan)


def stops_early(plan: Plan, options: Options) -> bool:
    """It only prepares for exec, so there is nothing to check or publish."""
    return set(plan) <= set(options.order[: options.order.index(EXEC)])


def judges(plan: Plan, options: Options) -> Plan:
    after_exec = plan[plan.index(EXEC) :] if EXEC in plan else () if stops_early(plan, options) else plan
    return tuple(name for name in after_exec if name not in (SPEC, QA) and not named(name).writes)


def disorder(plan: Plan, options: Options) -> str | None:
    """Why the phases cannot run in this order."""
    if repeated := next((name for name in plan if plan.count(name) > 1), None):
        return f"{repeated} is there twice"
    if SPEC in plan[1:] or QA in plan[:-1]:
        return "spec has to be first, and qa last"
    judging = judges(plan, options)
    for name in plan[plan.index(judging[0]) :] if judging and EXEC in plan else ():
        if named(name).writes:
            return f"{name} changes files, so it has to come before {judging[0]}, which judges them"
    return None
