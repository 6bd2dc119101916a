"""Looking for duplicates while a person queues issues, so that the answer can name them."""

from collections.abc import Sequence

import trio
from msgspec.structs import replace

from sequantd.engine.duplicate_search import search_for_a_note
from sequantd.engine.runtime import Runtime
from sequantd.scheduler.admission_facts import IssueFacts, NewRun
from sequantd.workflow.duplicates import is_exempt

PARALLEL_SEARCHES = 10


async def with_duplicates(runtime: Runtime, issues: Sequence[IssueFacts]) -> list[IssueFacts]:
    """Return the facts, with each new run's duplicates and a note on each. A search that fails is a note too."""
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
    searched = await search_for_a_note(runtime, run.ref, run.target)
    name = run.ref.short_name
    forge = run.target.forge
    notes = [f"{name} may be a duplicate of {each.describe(forge)}" for each in searched.found]
    if searched.error:
        notes.append(f"it is not known whether another {forge.pull} closes {name}: {searched.error}")
    return replace(run, duplicates=searched.found, notes=(*run.notes, *notes))
