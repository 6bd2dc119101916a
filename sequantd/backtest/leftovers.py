"""Finds and removes the clones that unfinished backtests have left."""

from pathlib import Path

from sequantd.admission.cancel import cancel
from sequantd.backtest.clones import Clone
from sequantd.engine.runtime import Runtime


def idle_clones(runtime: Runtime, directory: Path) -> list[Clone]:
    """Return those of a project's clones that no live run works in. The caller holds the lock of `directory`."""
    live = {entry.ref for entry in runtime.log.queue()}
    idle = [ref for ref in runtime.log.side_runs() if ref.purpose == "backtest" and ref not in live]
    clones = [Clone.of_judge(runtime.paths, directory), *(Clone(runtime.paths, directory, ref) for ref in idle)]
    return [clone for clone in clones if clone.root.exists()]


async def abandon(runtime: Runtime, directory: Path, name: str) -> None:
    """End the runs of a backtest that another is taking the place of, and remove their clones."""
    refs = [ref for ref in runtime.log.side_runs() if ref.is_of_backtest(name)]
    await cancel(runtime.log, tuple(refs))
    for ref in refs:
        await Clone(runtime.paths, directory, ref).discard()
