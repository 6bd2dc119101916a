"""What goes into a run from the issue, and what its pull request and commits say."""

import re
from pathlib import Path

import pytest
from msgspec.structs import replace

from sequantd.model.reports import ChangeReport, Finding, ThreadReply
from tests.support.github import TOKEN
from tests.support.uploads import png
from tests.support.world import BRANCH, FAIL, NO_EXPERIMENTS, PASS, first, own_file

TEMPLATE = "## Why\n\n<!-- Say why. -->\n\n## Checklist\n\n- [ ] Tests\n- [ ] I signed the CLA\n"
FILLED = "## Why\n\n`floor_days` cut the hours off.\n\n## Checklist\n\n- [x] Tests\n- [ ] I signed the CLA"
REPORT = ChangeReport(
    summary="Done.",
    commit_subject="Round to the nearest day",
    commit_body="The hours were cut off.",
    pr_title="fix: round to the nearest day",
    pr_description="`floor_days` cut the hours off, and now rounds.",
)


@pytest.fixture
async def world(world):
    world.project.settings(checks=["seq 300"], evidence=NO_EXPERIMENTS)
    world.agent.does(exec=first(own_file, REPORT))
    return world


def shown(body):
    """The lines that a reader sees before the first fold."""
    return [line for line in re.sub(r"<!--.*?-->", "", body.partition("<details>")[0]).splitlines() if line]


async def test_a_small_fix_has_its_own_title_a_short_body_and_a_whole_commit_message(world):
    await world.run(1)
    (pull,) = world.github.pulls

    assert pull["title"] == "fix(#1): round to the nearest day"
    assert REPORT.pr_description in shown(pull["body"])
    assert shown(pull["body"])[-1].startswith("An AI agent (claude-code) wrote this change")
    assert len(shown(pull["body"])) <= 15
    assert REPORT.pr_description in world.agent.prompts("qa")[0]
    message = world.project.git("log", "-1", "--format=%B", BRANCH, cwd=world.project.remote)
    assert message == "Round to the nearest day\n\nThe hours were cut off.\n\nRefs: #1"


async def test_the_bases_template_is_filled_in_and_not_added_again(world):
    world.project.push({".github/pull_request_template.md": TEMPLATE})
    world.agent.does(exec=first(own_file, replace(REPORT, pr_description=FILLED)))
    await world.run(1)
    body = world.github.pulls[0]["body"]

    assert TEMPLATE.strip() in world.agent.prompts("exec")[0]
    assert (FILLED in body, body.count("## Checklist"), "Say why" in body) == (True, 1, False)


async def test_a_request_to_retitle_is_met_with_no_commit_and_qa_reads_the_new_text(world):
    await world.run(1)
    head = world.project.tip(BRANCH)
    world.agent.does(loop=ChangeReport("Retitled.", pr_title="docs: say how it rounds", reply="It has a new title."))
    world.github.review(1, "The title should say docs.")
    assert await world.poll() == {1: "ready_for_merge"}

    (pull,) = world.github.pulls
    assert (pull["title"], world.project.tip(BRANCH)) == ("docs(#1): say how it rounds", head)
    assert ("Retitled" in pull["body"], REPORT.pr_description in pull["body"]) == (False, True)
    assert "Title: docs: say how it rounds" in world.agent.prompts("qa")[-1]
    assert "It has a new title." in world.github.bodies(100)[-1]


async def test_a_later_commit_that_gives_no_description_adds_no_history_to_it(world):
    world.agent.does(qa=[FAIL, PASS], loop=first(own_file, ChangeReport("Fixed it, as you asked.")))
    await world.run(1)
    body = world.github.pulls[0]["body"]
    assert (REPORT.pr_description in body, "as you asked" in body) == (True, False)


async def test_exec_may_leave_the_title_and_description_of_an_earlier_exec(world):
    await world.run(1)
    world.agent.does(exec=first(own_file, ChangeReport("One more test, as you asked.", "Add a test")))
    await world.retry(start="exec")
    (pull,) = world.github.pulls
    assert (pull["title"], REPORT.pr_description in pull["body"]) == ("fix(#1): round to the nearest day", True)


async def test_hiding_a_path_of_this_machine_undoes_no_escaping(world):
    text = f"~~{world.environ['HOME']}\n\n```\n~~~\n@octocat\n```"
    world.agent.does(exec=first(own_file, replace(REPORT, pr_description=text)))
    await world.run(1)
    assert "\n~~$HOME\n" in world.github.pulls[0]["body"]


async def test_a_description_that_qa_finds_wrong_is_replaced_before_anyone_sees_it(world):
    wrong = Finding("description_gap", "There is no floor_days.", "the diff", "fix_now")
    world.agent.does(qa=[replace(PASS, findings=(wrong,)), PASS], loop=ChangeReport("Ok.", pr_description="It rounds."))
    assert (await world.run(1)).status == "ready_for_merge"
    assert world.agent.phases == ["spec", "exec", "qa", "loop", "qa"]
    assert "floor_days" not in world.github.pulls[0]["body"]


async def test_each_thread_gets_its_own_reply_and_a_persons_title_stays(world):
    await world.run(1)
    (pull,) = world.github.pulls
    pull["title"] = "Mine"
    threads = [world.github.thread(1, text) for text in ("Rename it.", "Why?")]
    answers = tuple(ThreadReply(str(thread["id"]), text) for thread, text in zip(threads, "AB", strict=True))
    world.agent.does(loop=first(own_file, replace(REPORT, pr_description="`days` rounds.", thread_replies=answers)))
    await world.poll()

    assert [[reply[:2] for reply in world.github.replies(thread)] for thread in threads] == [["A\n"], ["B\n"]]
    assert (pull["title"], "`days` rounds." in pull["body"], "floor_days" in pull["body"]) == ("Mine", True, False)


async def test_the_agent_can_read_the_attachments_and_both_it_and_the_user_hear_what_is_left_out(world):
    github, seen = world.github, []
    files = [(png(), None), (f"Traceback {TOKEN}".encode(), "CLAUDE.md"), (b"PK\0\0", "core.zip")]
    github.add_issue(1, body=" ".join(github.upload(content, name) for content, name in files) + "\n- AC-1: It works")
    github.add_comment(1, "stranger", "Me too.")

    async def reads(job):
        image, text = re.findall(r": (/\S+/attachments/\S+)", job.prompt)
        seen.extend([Path(image).suffix, Path(text).suffix, await world.shell(job, f"test -r {image}; cat {text}")])
        return own_file(job)

    world.agent.does(exec=reads)
    admitted = await world.enqueue(1)
    view = await world.finish()

    assert seen == [".png", ".txt", "Traceback ***"]
    assert view.left_out == (
        "1 comment by people or bots without write access: stranger",
        "the attachment core.zip: it is neither an image nor UTF-8 text",
    )
    assert f"left out of #1: {view.left_out[0]}" in admitted.notes
    assert all(each in text for each in view.left_out for text in (world.agent.jobs[0].prompt, github.pulls[0]["body"]))
