"""Names, subjects and titles from the settings, and the pull request template."""

import re

import pytest

from sequantd.errors import UserError
from tests.support.repos import write_files
from tests.support.world import writes

TEMPLATE = "## Checklist\n\n<!-- Tick these -->\n- [ ] I have read CONTRIBUTING"


async def test_the_templates_name_the_branch_the_commit_and_the_pull_request(world):
    world.github.add_issue(1, "Braces {issue} & fixes #9", labels=["bug"])
    templates = {
        "branch": "{type}/GH-{issue}",
        "commitSubject": "{type}: {subject}",
        "prTitle": "Fix #{issue}: {title}",
    }
    world.project.settings(conventions=templates)
    world.agent.does(exec=writes({"feature.txt": "x"}, "mind {title}"))

    assert (await world.run()).branch == "fix/GH-1"
    assert world.project.subjects("fix/GH-1")[0] == "fix: mind {title}"
    assert world.github.pulls[0]["title"] == "Fix #1: Braces {issue} & refs #9"
    assert "`{type}: {subject}`" in world.agent.prompts("exec")[0]


async def test_task_files_of_one_title_get_different_branches(world):
    write_files(world.project.checkout, {"a.md": "# Same", "b.md": "# Same"})
    world.project.settings(conventions={"branch": "me/{slug}-{issue}"})
    await world.enqueue("a.md", "b.md")

    assert len({view.branch for view in world.log.views() if view.branch.startswith("me/same-")}) == 2


@pytest.mark.parametrize(
    "conventions",
    [
        {"branch": "me/{slug}"},
        {"branch": "{number}-{issue}"},
        {"branch": "my branch {issue}"},
        {"branch": "-{issue}"},
        {"branch": "{issue}.lock"},
        {"commitSubject": "always the same"},
        {"prTitle": "{title"},
    ],
)
async def test_a_template_that_cannot_work_is_refused_by_name(world, conventions):
    world.project.settings(conventions=conventions)
    with pytest.raises(UserError, match=f"conventions.{next(iter(conventions))}"):
        await world.enqueue()


@pytest.mark.parametrize(
    "path", [".github/pull_request_template.md", "PULL_REQUEST_TEMPLATE.md", "docs/Pull_Request_Template"]
)
@pytest.mark.sweep
async def test_a_template_that_the_agent_has_not_used_is_kept_in_the_body_with_what_people_fill_in(world, path):
    world.project.push({path: TEMPLATE})
    await world.run()
    (pull,) = world.github.pulls
    assert re.search(r"## Checklist\s+- \[ \] I have read CONTRIBUTING", pull["body"])
    assert "Fixes #1" in pull["body"]

    pull["body"] = pull["body"].replace("[ ] I have", "[x] I have")
    world.agent.does(exec=writes({"more.txt": "x"}))
    await world.run(force=True)
    assert (pull["body"].count("## Checklist"), pull["body"].count("[x] I have")) == (1, 1)


async def test_a_huge_template_leaves_room_for_our_part(world):
    world.project.push({"pull_request_template.md": "word " * 20_000})
    assert (await world.run()).status == "ready_for_merge"
    assert "Fixes #1" in world.github.pulls[0]["body"]
