"""The step that finds out how the checks do on the base. Issues on the same commit share one run of them."""

from sequantd.engine import clean_checkout
from sequantd.engine.base_results import BaseResults, StoredResults, copy_files
from sequantd.engine.context import Context
from sequantd.engine.project_commands import require_within_limits
from sequantd.git.clean_checkout import Version
from sequantd.model import events as ev
from sequantd.workflow.state import Run


async def checks_on_base(ctx: Context) -> None:
    """Log the results that are kept for the base, or run the checks there and keep those."""
    commit = ctx.state.tip.base
    kept = BaseResults(ctx.runtime.paths, ctx.workplace)
    await ctx.append(ev.ChecksStarted(commit, on_base=True))
    async with ctx.runtime.lock(str(kept.place_of(commit))):  # another issue may be running them just now
        stored = kept.load(commit)
        if stored and _may_reuse(stored, ctx.state.run):
            results = tuple(copy_files(each, lambda name: ctx.output_file(f"base-{name}")) for each in stored.results)
            event = ev.ChecksCompleted(commit, True, results, stored.edits, clean=True, reused=True)
        else:
            checked = await clean_checkout.run_checks(ctx, Version(commit), ctx.state.run.options.checks, "on the base")
            require_within_limits(*checked.results, checked.setup_failure)
            kept.save(commit, checked, ctx.runtime.clock())
            event = ev.ChecksCompleted(commit, True, checked.results, checked.edits, checked.setup_failure, clean=True)
    await ctx.append(event)


def _may_reuse(stored: StoredResults, run: Run) -> bool:
    """Return False for red results from before a retry, since the user may have fixed the machine meanwhile."""
    if stored.passed or run.number == 1:
        return True
    return run.opened is not None and stored.time >= run.opened
