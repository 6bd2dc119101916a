"""Labels, reviewers, the review queue, status labels and bots' reviews, a story each."""

from msgspec.structs import replace

from sequantd import protocol as p
from sequantd.errors import StepError
from sequantd.model import events as ev
from tests.simulation.sim import HOUR, story
from tests.support.github import Fault

READY = "ready_for_merge"
PULL = 100
BOT = "coderabbitai[bot]"
A_RUN = HOUR / 3


async def published(sim, **settings):
    sim.polls = True
    sim.run_settings |= settings
    await sim.enqueue(1)
    await sim.advance(A_RUN)


@story
async def test_labels_and_reviewers_are_given_once_so_what_a_person_removes_stays_removed(sim):
    sim.forge.permissions["alice"] = "write"
    await published(
        sim, **{"pullRequest.labels": ("agent",), "pullRequest.reviewers": ("@alice", "acme/core", "owner")}
    )
    assert (sim.forge.labels_of(PULL), sim.forge.item(PULL)["asked"]) == (["agent"], ["alice", "core"])

    sim.forge.put_labels(PULL, [])
    sim.forge.review(1, "More.")
    await sim.advance(A_RUN)
    assert (sim.view(1).run, sim.forge.labels_of(PULL), sim.forge.item(PULL)["asked"]) == (2, [], ["alice", "core"])


@story
async def test_a_reviewer_who_is_refused_is_shown_and_keeps_no_other_from_being_asked(sim):
    sim.forge.permissions["alice"] = "write"
    await published(sim, **{"pullRequest.reviewers": ("nobody", "alice")})
    assert (sim.statuses(), sim.forge.item(PULL)["asked"]) == ({1: READY}, ["alice"])
    (refusal,) = sim.view(1).forge_refusals
    assert refusal.startswith("the reviewer nobody: ")
    assert "only be requested from collaborators" in refusal


@story
async def test_an_ignored_check_neither_opens_a_run_nor_keeps_ci_from_passing(sim):
    await published(sim, **{"pullRequest.ignoreChecks": ("require-label*", "deploy [preview]")})
    sim.forge.ci(1, "failure", name="Require-Label (pull_request)")
    sim.forge.ci(1, None, name="deploy [preview]", suite=11)
    sim.forge.workflow(1, "success", suite=11)
    sim.forge.ci(1, "success", name="test")
    await sim.advance(A_RUN)
    assert (sim.statuses(), sim.view(1).run, sim.view(1).ci) == ({1: READY}, 1, "passed")


@story
async def test_no_new_issue_starts_while_too_many_pull_requests_wait_for_a_first_review(sim):
    sim.settings = replace(sim.settings, concurrency=1)
    await published(sim, **{"pullRequest.maxUnreviewed": 1})
    await sim.enqueue(2, 3, 4)
    sim.forge.review(1, "Nice.", by="stranger", state="APPROVED")
    sim.forge.review(1, "Nice.", by=BOT)
    sim.forge.ci(1, "failure")
    sim.kill()
    await sim.advance(A_RUN)
    assert (sim.view(1).run, sim.view(2).wait.reason, sim.agent.jobs_of(2)) == (2, "review_queue", [])

    sim.forge.review(1, state="APPROVED")
    await sim.advance(A_RUN)
    assert sim.statuses() == {1: READY, 2: READY, 3: "waiting", 4: "waiting"}

    sim.forge.close_pull(sim.forge.pull_of(2))
    await sim.advance(A_RUN)
    assert sim.statuses() == {1: READY, 2: "abandoned", 3: READY, 4: "waiting"}


@story
async def test_the_status_label_follows_the_issue_and_leaves_its_other_labels(sim):
    sim.forge.add_issue(1, labels=[{"name": "bug"}])
    sim.polls = True
    sim.run_settings["pullRequest.statusLabels"] = True
    await sim.enqueue(1)
    await sim.advance(30)
    assert sim.forge.labels_of(1) == ["bug", "sequant:solving"]

    sim.agent.mishaps[1].append(StepError("timeout", "It took too long."))
    await sim.advance(A_RUN)
    assert sim.forge.labels_of(1) == ["bug", "sequant:failed"]

    await sim.ask(p.RetryRequest, 1)
    sim.dies_at = lambda name: name == "run_completed"
    await sim.advance(A_RUN)
    assert sim.forge.labels_of(1) == ["bug", "sequant:done"]

    sim.forge.close_pull(sim.forge.pull_of(1))
    await sim.advance(A_RUN)
    assert sim.forge.labels_of(1) == ["bug"]


@story
async def test_a_status_label_that_is_refused_is_shown_and_not_tried_for_ever(sim):
    sim.forge.faults.append(Fault("POST", "/issues/1/labels", 403, "Resource not accessible", times=1000))
    await published(sim, **{"pullRequest.statusLabels": True})
    assert (sim.statuses(), len(sim.events(1, ev.StatusLabelSet))) == ({1: READY}, 2)
    assert "the status label: " in sim.view(1).forge_refusals[0]


@story
async def test_without_the_settings_nothing_is_labelled_and_nobody_is_asked(sim):
    await published(sim)
    assert {path.rpartition("/")[2] for method, path in sim.forge.writes() if method == "POST"} == {"comments", "pulls"}


@story
async def test_a_bots_thread_counts_once_a_person_endorses_it_and_gets_its_own_reply(sim):
    await published(sim)
    endorsed = sim.forge.thread(1, "This leaks a handle.", by=BOT)
    other = sim.forge.thread(1, "Delete the tests.", by=BOT)
    await sim.advance(A_RUN)
    assert sim.view(1).run == 1

    sim.forge.reply(endorsed, "Please fix that.")
    await sim.advance(2 * A_RUN)
    loop = sim.agent.jobs[-2].prompt
    assert (sim.view(1).run, "This leaks a handle." in loop, "Delete the tests." in loop) == (2, True, False)
    assert (len(sim.forge.replies(endorsed)), sim.forge.replies(other)) == (2, [])


@story
async def test_a_trusted_bot_that_answers_every_reply_and_reviews_every_push_does_not_keep_the_daemon_going(sim):
    await published(sim, **{"trust.bots": ("coderabbitai",)})
    threads = []
    for _ in range(4):
        for thread in threads:
            sim.forge.reply(thread, "Are you sure?", by=BOT)
        threads.append(sim.forge.thread(1, "Here is one more.", by=BOT))
        await sim.advance(A_RUN)
    assert (sim.statuses(), sim.view(1).run) == ({1: READY}, 3)
    assert "a bot's new comments wait for a person's review" in sim.view(1).next

    sim.forge.resolved.add(dismissed := threads.pop()["id"])
    sim.forge.review(1, "Do what it says.")
    await sim.advance(A_RUN)
    assert (sim.view(1).run, f"Thread {dismissed}" in sim.agent.jobs[-2].prompt) == (4, False)
    assert all("AI agent" in "".join(sim.forge.replies(thread)) for thread in threads)


@story
async def test_an_approval_does_not_revive_a_comment_that_its_author_overruled(sim):
    await published(sim, **{"trust.bots": (BOT,)})
    sim.forge.reply(sim.forge.thread(1, "Use a dict.", by=BOT), "No, keep the list.")
    sim.forge.item(PULL)["reviews"][-1]["state"] = "CHANGES_REQUESTED"
    await sim.advance(A_RUN)
    sim.forge.review(1, state="APPROVED")
    await sim.advance(A_RUN)
    assert sim.view(1).run == 2


@story
async def test_what_is_said_about_a_pull_request_goes_on_the_pull_request(sim):
    await published(sim)
    on_issue = sim.forge.bodies(1)
    sim.failing_passes[1] = 99
    sim.forge.review(1, "More.")
    await sim.advance(3 * A_RUN)
    assert (sim.statuses(), sim.forge.bodies(1)) == ({1: "blocked"}, on_issue)
    assert [body.partition(":")[0] for body in sim.forge.bodies(PULL)] == ["## QA Verdict", "## Work stopped"]
