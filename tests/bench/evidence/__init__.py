"""Replays real commits, and wrong versions of them, through the daemon, with a qa that passes everything.

    make bench ONLY=evidence REPOS="DIR DIR:N"

REPOS           Local clones, which are only read. From each, N commits that are green here are replayed (default 20).
VERSIONS=all    Derive every kind of wrong version from each commit. By default each gets two kinds, in rotation.
REVERT_SECONDS  The daemon's `evidence.revertSeconds` (default 10).
JOBS            How many commits are replayed at once (default 2).
RESULTS         A file that gets a line of JSON for each commit. A commit that it already holds is not replayed.

A Python clone is tested with this interpreter's pytest. A JavaScript clone needs its `node_modules` installed, with
jest-junit among them if it uses jest.
"""

import os
import traceback
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from pathlib import Path

from tests.bench.clones import wanted_clones
from tests.bench.evidence import report, results
from tests.bench.evidence.history import commits_of
from tests.bench.evidence.replay import replay_commit
from tests.bench.evidence.results import CommitResult

DEFAULT_COUNT = 20
SPARE_COMMITS = 10  # a clone is given up when its red commits outnumber the wanted ones by this many


def run():
    wanted = wanted_clones("evidence", DEFAULT_COUNT)
    file = os.environ.get("RESULTS")
    stored = {}
    if file:
        stored = {(result.repository, result.commit): result for result in results.load(Path(file))}

    finished = []
    for result, is_new in replay_all(wanted, stored):
        finished.append(result)
        if is_new:
            report.print_progress(result)
        if is_new and file and not result.error:  # a later run tries the commit again
            results.append(Path(file), result)
    report.print_figures(finished)


def replay_all(wanted, stored):
    """Yield each commit's result, and whether it is new. A commit that is red here is made up for by an older one."""
    jobs = int(os.environ.get("JOBS") or 2)
    histories = {clone: commits_of(clone, limit=2 * count + SPARE_COMMITS) for clone, count in wanted.items()}
    missing = dict(wanted)
    running = {}
    with ThreadPoolExecutor(jobs) as pool:
        while running or any(missing.values()):
            if len(running) == jobs or not any(missing.values()):
                done, _ = wait(running, return_when=FIRST_COMPLETED)
                for future in done:
                    clone = running.pop(future)
                    if future.result().red_here:
                        missing[clone] += 1
                    yield future.result(), True
                continue

            # The clones advance together, so that a run that is stopped early has some of each.
            clone = max(missing, key=lambda each: missing[each] / max(wanted[each], 1))
            commit = next(histories[clone], None)
            if commit is None:
                print(f"{clone.name} has {missing[clone]} green commits too few.", flush=True)
                missing[clone] = 0
            elif (clone.name, commit.id) in stored:
                result = stored[clone.name, commit.id]
                if not result.red_here:
                    missing[clone] -= 1
                yield result, False
            else:
                missing[clone] -= 1
                running[pool.submit(replay_or_note_error, commit)] = clone


def replay_or_note_error(commit):
    """Replay a commit. An error in the benchmark itself is listed at the end, and does not stop the others."""
    try:
        return replay_commit(
            commit,
            all_kinds=os.environ.get("VERSIONS") == "all",
            revert_seconds=float(os.environ.get("REVERT_SECONDS") or 10),
        )
    except Exception as error:
        traceback.print_exc()
        return CommitResult(commit.clone.name, commit.id, error=repr(error))
