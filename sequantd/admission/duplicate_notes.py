"""Looking for duplicates while a person queues issues, so that the answer can name them."""

from collections.abc import Sequence

import trio
from msgspec.structs import replace

from sequantd.engine.duplicate_search import search
from sequantd.engine.runtime import Runtime
from sequantd.errors import Outage, StepError
from sequantd.scheduler.admission_facts import IssueFacts, NewRun
from sequantd.text import one_line
from sequantd.workflow.duplicates import is_exempt

PARALLEL_SEARCHES = 10


async def with_duplicates(runtime: Runtime, issues: Sequence[IssueFacts]) -> list[IssueFacts]:
    """Return the facts, with each new run's duplicates and a note on each.

    A search that fails refuses nothing, since the run looks again when it starts, and can wait for the forge then.
    """
    results = list(issues)
    remaining = iter(enumerate(issues))

    async def search_remaining() -> None:
        for index, facts in remaining:
            if isinstance(facts, NewRun) and not is_exempt(facts.ref, facts.target):
                results[index] = await _with_duplicates(runtime, facts)

    async with trio.open_nursery() as nursery:
        for _ in issues[:PARALLEL_SEARCHES]:
            nursery.start_soon(search_remaining)
    return results


async def _with_duplicates(runtime: Runtime, run: NewRun) -> NewRun:
    try:
        searched = await search(runtime, run.ref, run.target)
    except (Outage, StepError) as error:
        return _with_error(run, one_line(str(error)))
    if searched.error:
        return _with_error(run, searched.error)
    name = run.ref.short_name
    notes = [f"{name} may be a duplicate of {each.describe(run.target.forge)}" for each in searched.found]
    return replace(run, duplicates=searched.found, notes=(*run.notes, *notes))


def _with_error(run: NewRun, error: str) -> NewRun:
    note = f"it is not known whether another {run.target.forge.pull} closes {run.ref.short_name}: {error}"
    return replace(run, notes=(*run.notes, note))
