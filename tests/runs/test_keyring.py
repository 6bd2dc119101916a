"""A keyring that is locked after a reboot."""

import pytest

from sequantd.model import events as ev
from tests.support.github import TOKEN
from tests.support.repos import executable
from tests.support.world import ref


@pytest.mark.soak
async def test_an_issue_waits_for_the_keyring_and_goes_on_by_itself(world):
    await world.enqueue(1)
    keyring = world.project.root / "keyring"
    executable(world.project.root / "bin/gh", f"cat {keyring}")
    world.boot(GH_TOKEN="")

    async with world.running():
        await world.log.next_append(lambda record: isinstance(record.event, ev.WaitStarted))
        assert "unlock your keyring" in world.events(ev.WaitStarted)[0].detail
        keyring.write_text(TOKEN)
        await world.log.until(ref(1), lambda state: not state.live)
    assert world.view().status == "ready_for_merge"
