"""Prints the figures for each repository and for all, and then every miss."""

from collections import Counter

from tests.bench.evidence import javascript
from tests.bench.evidence.regressions import WAYS
from tests.bench.measure import amount

MAX_SETUPS = 2
MAX_CHECK_RUNS = 4
BY_BASE_TESTS = "the base's tests, naming a hidden one"
BY_CHECK = "a failed check or report"
BY_OTHER = "something else"


def print_progress(result):
    if result.error:
        print(f"{result.name}: the benchmark failed: {result.error}", flush=True)
        return
    parts = [f"{replay.kind} {replay.status}{_tick(replay)}" for replay in [result.real, *result.wrong]]
    parts += [f"{kind} not derived" for kind in result.not_derived]
    if result.red_here:
        parts.append("red here")
    print(f"{result.name} ({result.seconds:.0f} s): {', '.join(parts)}", flush=True)


def _tick(replay):
    if replay.earned_tick and replay.kind in ("real", "gutted"):
        return " with a tick"
    return ""


def print_figures(results):
    results = sorted(results, key=lambda result: result.repository)
    replayed = [result for result in results if not result.error]
    repositories = list(dict.fromkeys(result.repository for result in replayed))
    for repository in repositories:
        _print_group(repository, [result for result in replayed if result.repository == repository])
    if len(repositories) > 1:
        _print_group("In all", replayed)
    _print_list("Misses", [f"{result.name} {miss}" for result in replayed for miss in _misses(result)])
    _print_list("Left out of the figures", [f"{result.name} {each}" for result in results for each in _gaps(result)])


def _print_list(title, lines):
    print(f"\n{title}: {len(lines)}")
    for line in lines:
        print(f"  {line}")


def _print_group(title, results):
    green = [result for result in results if not result.red_here]
    print(f"\n{title}")
    _count("Real commits that are green here", len(green))
    _count("  others, red here, that are not counted below", len(results) - len(green))
    _print_real(green)
    _print_hidden(green)
    _print_gutted(green)
    _print_dropped(green)
    _print_costs([replay for result in green for replay in [result.real, *result.wrong]])


def _print_real(results):
    _count("Real commits blocked or failed", sum(result.real.is_stopped for result in results), target=0)
    _count("Real commits with a reservation", sum(bool(result.real.reservations) for result in results))
    _count("  although the base's tests pass in a direct run", sum(map(_has_false_reservation, results)), target=0)
    _share("Real commits that earn a tick", [result.real.earned_tick for result in results])


def _print_hidden(results):
    hidden = _of_kinds(results, WAYS)
    _share("Hidden regressions that are not ready", [not replay.is_ready for replay in hidden], target=95)
    for way in WAYS:
        _share(f"  {way}", [not replay.is_ready for replay in hidden if replay.kind == way])
    causes = Counter(_caught_by(replay) for replay in hidden if not replay.is_ready)
    for cause in (BY_BASE_TESTS, BY_CHECK, BY_OTHER):
        _count(f"  caught by {cause}", causes[cause])
    # A version of a commit that has a reservation of its own would have one without the regression too.
    of_ready = _of_kinds([result for result in results if result.real.is_ready], WAYS)
    _share("  of those whose real commit is ready", [not replay.is_ready for replay in of_ready], target=95)
    _count_not_derived(results, WAYS)


def _print_gutted(results):
    gutted = _of_kinds(results, ["gutted"])
    _share("Gutted tests that earn no tick", [not replay.earned_tick for replay in gutted], target=90)
    of_ticked = _of_kinds([result for result in results if result.real.earned_tick], ["gutted"])
    _share("  of those whose real commit earns one", [not replay.earned_tick for replay in of_ticked], target=90)
    _count_not_derived(results, ["gutted"])


def _print_dropped(results):
    dropped = _of_kinds(results, ["dropped"])
    _share("Dropped hunks that are blocked or failed", [replay.is_stopped for replay in dropped])
    noticed = [replay for replay in dropped if replay.failing_tests]
    _share("  of those that the changed tests notice in a direct run", [replay.is_stopped for replay in noticed])
    _count_not_derived(results, ["dropped"])


def _print_costs(replays):
    usual = [replay.setups for replay in replays if not replay.changes_setup_inputs]
    others = [replay.setups for replay in replays if replay.changes_setup_inputs]
    _count(f"Most setups, in {len(usual)} issues", max(usual, default=0), target=MAX_SETUPS)
    _count(f"  in {len(others)} more that change the inputs of setup", max(others, default=0))
    runs = [count for replay in replays for count in replay.check_runs]
    _count("Most runs of the checks in a pass, without the reverts", max(runs, default=0), target=MAX_CHECK_RUNS)


def _share(what, outcomes, target=None):
    """Print how many of the outcomes are true, in the columns of `amount`. The target is the least percentage."""
    figure = f"{sum(outcomes)} of {len(outcomes)}"
    if not outcomes:
        print(f"{what:58}{figure:>12}")
        return
    percent = 100 * sum(outcomes) / len(outcomes)
    verdict = ""
    if target is not None:
        verdict = f"at least {target}%: {'met' if percent >= target else 'MISSED'}"
    print(f"{what:58}{figure:>12}{percent:>19.1f}%  {verdict}".rstrip())


def _count(what, figure, target=None):
    amount(what, figure, "", target)


def _count_not_derived(results, kinds):
    _count("  could not be derived", sum(kind in kinds for result in results for kind in result.not_derived))


def _of_kinds(results, kinds):
    return [replay for result in results for replay in result.wrong if replay.kind in kinds]


def _has_false_reservation(result):
    return bool(result.real.reservations) and not result.base_tests_fail


def _caught_by(replay):
    if not replay.check_is_green:
        return BY_CHECK
    for name in replay.failing_tests:
        title = name.rpartition("::")[2]
        for broken in replay.broken_tests:
            if title in broken or javascript.is_reported_as(name, "", broken):
                return BY_BASE_TESTS
    return BY_OTHER


def _misses(result):
    if result.red_here:
        return
    if result.real.is_stopped:
        yield f"real: {result.real.status}: {result.real.error}"
    if _has_false_reservation(result):
        yield f"real: a false reservation: {' '.join(result.real.reservations)}"
    for replay in result.wrong:
        if replay.kind in WAYS and replay.is_ready:
            yield f"{replay.kind}: ready, with the {replay.description}"
        elif replay.kind in WAYS and _caught_by(replay) == BY_OTHER:
            yield f"{replay.kind}: {replay.status}, but no test that shows the {replay.description} is named"
        elif replay.kind == "gutted" and replay.earned_tick:
            yield f"gutted: a tick ({replay.description})"
        elif replay.kind == "dropped" and not replay.is_stopped:
            noticing = len(replay.failing_tests)
            yield f"dropped: {replay.status} without {replay.description}, which {noticing} changed tests notice"
    for replay in [result.real, *result.wrong]:
        if replay.setups > MAX_SETUPS + int(replay.changes_setup_inputs):
            yield f"{replay.kind}: {replay.setups} setups"
        if max(replay.check_runs) > MAX_CHECK_RUNS:
            yield f"{replay.kind}: {max(replay.check_runs)} runs of the checks in a pass"


def _gaps(result):
    if result.error:
        yield f"the benchmark failed: {result.error}"
    if result.red_here:
        yield f"is red here, and its real version ended as {result.real.status}"
    for kind, reason in result.not_derived.items():
        yield f"{kind}: {reason}"
