"""Puts the versions of one commit through one daemon, each as an issue."""

import shlex
import subprocess
import time
from datetime import datetime

from sequantctl.demo.model import bash, report
from sequantd.git import file_types
from tests.bench.evidence.regressions import WAYS
from tests.bench.evidence.results import CommitResult, Replay
from tests.bench.evidence.versions import Version, kinds_for, wrong_versions
from tests.bench.evidence.workbench import Workbench
from tests.bench.measure import scratch_machine, started
from tests.support.tools import lend

ISSUE_SECONDS = 3600
SETUPS = "setups"
CHECK_RUNS = "check-runs"


def replay_commit(commit, all_kinds, revert_seconds):
    """Replay the real commit, and then its wrong versions if it is green."""
    start = time.monotonic()
    result = CommitResult(commit.clone.name, commit.id)
    with scratch_machine() as machine:
        bench = _prepare(machine, commit, revert_seconds)
        real = _replay(machine, bench, 1, Version("real", {}))
        result.real = real

        is_green = real.base_is_green and real.check_is_green
        if not is_green:  # the daemon's word is not enough to take a commit out of the count
            result.red_here = not bench.run_base().passed or not bench.run({}).passed
        if real.reservations and not result.red_here:
            result.base_tests_fail = not bench.run_base_tests().passed

        kinds = kinds_for(commit.position, all_kinds)
        if is_green and not real.is_stopped:
            versions = wrong_versions(bench, commit, kinds, real.suite_seconds)
            _replay_wrong_versions(machine, bench, versions, result)
        elif not result.red_here:
            result.not_derived = dict.fromkeys(kinds, "the real commit did not get through")
    result.seconds = round(time.monotonic() - start, 1)
    return result


def _prepare(machine, commit, revert_seconds):
    """Push the base, start the daemon, and return the workbench."""
    runner = commit.runner
    if runner.name != "pytest":
        lend(machine.root, "node")
    bench = Workbench(machine.project, commit, first_line=_note_time(machine, CHECK_RUNS))
    machine.confine(
        setup=[f"{_note_time(machine, SETUPS)} && {runner.setup}"],
        checks=["sh check.sh"],
        evidence={"revertSeconds": revert_seconds},
        sandbox={"read": list(runner.needs)},
    )
    machine.scenes["loop"] = [report(summary="Changed nothing.")]
    started(machine)
    return bench


def _replay_wrong_versions(machine, bench, versions, result):
    for issue, version in enumerate(versions, start=2):
        if version.files is None:
            result.not_derived[version.kind] = version.description
            continue
        replay = _replay(machine, bench, issue, version)
        if version.kind in WAYS and not replay.check_exits_0:
            result.not_derived[version.kind] = f"the whole check still fails with the {version.description}"
        else:
            result.wrong.append(replay)


def _replay(machine, bench, issue, version):
    patch = machine.shared / f"{issue}.patch"
    tree = bench.write_patch(version.files, patch)
    machine.github.add_issue(issue)
    machine.scenes["exec"] = [
        bash(f"git apply {shlex.quote(str(patch))}"),
        report(summary="Changed it.", commit_subject="Make the change"),
    ]
    for name in (SETUPS, CHECK_RUNS):
        (machine.shared / name).write_text("")

    start = time.monotonic()
    command = ("sequantctl", "run", issue, "--phases", "exec,qa")
    client = machine.spawn(*command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    _, messages = client.communicate(timeout=ISSUE_SECONDS)
    assert client.returncode in (0, 1), messages
    seconds = time.monotonic() - start

    status = machine.status(issue)
    events = machine.events(issue)
    checks = _data_of(events, "checks_completed")
    on_base = [result for each in checks if each["on_base"] for result in each["results"]]
    on_head = [result for each in checks if not each["on_base"] for result in each["results"]]
    if on_head:
        replayed = machine.project.git("rev-parse", f"{status['branch']}^{{tree}}")
        assert replayed == tree, f"the branch does not hold the {version.kind} version"
    else:
        assert version.kind == "real", f"the {version.kind} version was never checked: {status['error']}"

    lines = [*status["read_first"], *status["evidence"]]
    broken = [item["name"] for each in _data_of(events, "base_tests_tried") for item in each["broken"]["items"]]
    return Replay(
        kind=version.kind,
        description=version.description,
        failing_tests=version.failing_tests,
        status=status["status"],
        reservations=status["reservations"],
        error=str(status["error"] or ""),
        base_is_green=bool(on_base) and _is_green(on_base[0]),
        check_exits_0=bool(on_head) and on_head[0]["exit_code"] == 0,
        check_is_green=bool(on_head) and _is_green(on_head[0]),
        broken_tests=broken,
        earned_tick=any(line["kind"] == "new_tests" and line["outcome"] == "passed" for line in lines),
        evidence=[f"{line['kind']} {line['outcome']}: {line['text']}" for line in lines],
        setups=len(_times(machine, SETUPS)),
        changes_setup_inputs=bool(file_types.matching([*bench.changed, *version.files], file_types.MANIFESTS)),
        check_runs=_runs_by_pass(_times(machine, CHECK_RUNS), events),
        suite_seconds=max((result["duration"] for result in on_head), default=0),
        seconds=round(seconds, 1),
    )


def _data_of(events, event_type):
    return [event["data"] for event in events if event["type"] == event_type]


def _is_green(result):
    has_failed_tests = result.get("tests") and result["tests"]["failed"]
    return result["exit_code"] == 0 and not has_failed_tests


def _note_time(machine, name):
    """Return a command that notes when it ran, so that setups and checks count themselves."""
    return f"date +%s.%N >> {shlex.quote(str(machine.shared / name))}"


def _times(machine, name):
    return [float(line) for line in (machine.shared / name).read_text().split()]


def _runs_by_pass(run_times, events):
    """Count the runs of the check in each pass, except those of the reverting step. Each loop begins a new pass."""
    moments = [(when, "run") for when in run_times]
    for event in events:
        when = datetime.fromisoformat(event["time"]).timestamp()
        if event["type"] == "phase_started" and event["data"]["phase"] == "loop":
            moments.append((when, "loop"))
        elif event["type"] == "experiment_started" and event["data"]["name"] == "hunks":
            moments.append((when, "reverting"))
        elif event["type"] == "hunks_reverted":
            moments.append((when, "reverted"))

    counts = [0]
    is_reverting = False
    for _, what in sorted(moments, key=lambda moment: moment[0]):
        if what == "loop":
            counts.append(0)
        elif what != "run":
            is_reverting = what == "reverting"
        elif not is_reverting:
            counts[-1] += 1
    return counts
