"""A toolchain that setup fetches, through whole runs."""

import pytest

from tests.support.world import NO_EXPERIMENTS

TOOL = "$HOME/.local/share/uv/python/3.99/tool"


@pytest.mark.soak
async def test_agents_and_checks_each_fetch_it_once_and_an_agents_shell_changes_only_its_own(world):
    fetch = f"mkdir -p $(dirname {TOOL}); echo genuine > {TOOL}; echo $SEQUANT_ISSUE >> {world.shared}/fetched"
    checks = [f"grep genuine {TOOL}"]
    world.project.settings(setup=[f"test -e {TOOL} || {{ {fetch}; }}"], checks=checks, evidence=NO_EXPERIMENTS)
    world.github.add_issue(2)
    world.agent.does(exec=world.runs(f"cp {TOOL} found.txt; echo tainted > {TOOL}"))

    assert [(await world.run(issue)).status for issue in (1, 2)] == ["ready_for_merge"] * 2
    assert (world.worktree / "found.txt").read_text() == "genuine\n"
    assert (world.shared / "fetched").read_text().split() == ["1", "1"]
    assert not (world.project.root / "home/.local/share/uv").exists()
