"""Finds and removes the clones that unfinished backtests have left."""

from pathlib import Path

from sequantd.admission.cancel import cancel
from sequantd.backtest.clones import CLONES, Clone
from sequantd.engine.runtime import Runtime


def idle_clones(runtime: Runtime, directory: Path) -> list[Clone]:
    """Return those of a project's clones that no live run works in. The caller holds the lock of `directory`."""
    paths = runtime.paths
    live = {entry.ref for entry in runtime.log.queue()}
    known = [Clone.of_judge(paths, directory), *(Clone.named(paths, directory, ref) for ref in runtime.log.side_runs())]
    by_root = {clone.root: clone for clone in known}
    # A clone is made before its run is logged, so one may be nobody's.
    clones = [by_root.get(root, Clone(paths, root, str(root))) for root in sorted((directory / CLONES).glob("*"))]
    return [clone for clone in clones if clone.name not in live]


async def abandon(runtime: Runtime, directory: Path, name: str) -> None:
    """End the runs of a backtest that another is taking the place of, and remove their clones."""
    refs = [ref for ref in runtime.log.side_runs() if ref.is_of_backtest(name)]
    await cancel(runtime.log, tuple(refs))
    for ref in refs:
        await Clone.named(runtime.paths, directory, ref).discard()
