"""Faults of the forge and of the clock that pass by themselves, and that delay nothing else."""

from datetime import timedelta

import trio
from msgspec.structs import replace

from sequantd import protocol as p
from sequantd.errors import NoAnswer
from sequantd.forge.github.forge import GitHubForge
from sequantd.model import events as ev
from sequantd.model.refs import Repo
from sequantd.polling.repository import RepositoryPoller
from sequantd.scheduler.daemon_state import DAEMON
from sequantd.workflow import delayed_comments
from tests.simulation.sim import HOUR, simulate, story
from tests.simulation.test_intake import labelled, passed_over
from tests.support.github import Fault
from tests.support.world import ref

READY = "ready_for_merge"


@story
async def test_a_question_that_met_an_outage_is_posted_when_the_forge_is_back(sim):
    sim.polls, sim.unclear = True, {1}
    sim.forge.faults.append(outage := Fault("POST", "/comments", 502, times=1000))
    await sim.enqueue(1)
    await sim.advance(HOUR)
    assert (sim.statuses(), sim.forge.bodies(1)) == ({1: "blocked"}, [])
    assert len(sim.events(1, ev.CommentFailed)) < 15  # it backs off

    outage.times = 0
    sim.kill()
    await sim.advance(HOUR)
    (comment,) = sim.forge.bodies(1)
    assert "Work stopped: blocked (question)" in comment


@story
async def test_the_plan_and_the_verdict_are_posted_after_the_run_has_ended(sim):
    sim.polls = True
    sim.forge.faults.append(outage := Fault("POST", "/comments", 502, times=1000))
    await sim.enqueue(1)
    await sim.settle()
    outage.times = 0
    await sim.advance(HOUR)
    assert (sim.statuses(), len(sim.forge.bodies(1))) == ({1: READY}, 2)


def test_a_comment_is_given_up_after_its_last_try_and_a_refused_one_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(delayed_comments, "MAX_LATE_TRIES", 3)

    async def play(sim):
        sim.polls, sim.unclear = True, {1, 2}
        sim.forge.faults += [Fault("POST", "/1/comments", 502, times=99), Fault("POST", "/2/comments", 403, times=99)]
        await sim.enqueue(1, 2)
        await sim.advance(HOUR)
        assert [event.will_retry for event in sim.events(1, ev.CommentFailed)] == [True, True, True, False]
        assert [event.will_retry for event in sim.events(2, ev.CommentFailed)] == [False]

    simulate(play, tmp_path / "events.db")


@story
async def test_an_issue_whose_events_fail_keeps_no_later_one_from_being_taken_in(sim):
    sim.forge.faults.append(fault := Fault("GET", "/issues/1/events", 500, times=1000))
    await labelled(sim, 1, 2)
    await sim.advance(600)
    assert sim.statuses() == {2: READY}
    assert "500" in (await passed_over(sim))[ref(1)]

    fault.times = 0
    await sim.advance(600)
    assert sim.statuses() == {1: READY, 2: READY}


@story
async def test_an_issue_whose_answer_is_garbled_keeps_no_later_one_from_being_taken_in(sim):
    sim.forge.faults.append(Fault("GET", "/issues/1/events", 200, content=b'[{"eve', times=1000))
    await labelled(sim, 1, 2)
    await sim.advance(600)
    assert sim.statuses() == {2: READY}


@story
async def test_an_issue_that_cannot_be_read_keeps_no_other_from_its_reaction(sim):
    sim.polls = True
    await sim.enqueue(1, 2)
    await sim.settle()
    sim.kill()
    sim.forge.transfer_issue(1)
    sim.forge.faults.append(Fault("GET", "/tracker/issues/55$", 403, "Protected by SAML", times=1000))
    sim.forge.review(2, "Rename it.")
    await sim.advance(600)
    assert len(sim.events(2, ev.RunEnqueued)) == 2


@story
async def test_an_intakes_issue_is_followed_to_a_repository_that_lacks_the_label(sim):
    await labelled(sim, 1)
    await sim.advance(600)
    sim.forge.label(1, event="unlabeled")
    sim.forge.transfer_issue(1)
    await sim.advance(600)
    assert (sim.statuses(), sim.events(1, ev.IssueWithdrawn)) == ({1: READY}, [])


@story
async def test_rules_that_cannot_be_read_are_left_to_the_push(sim):
    sim.forge.faults.append(Fault("GET", "/rules/", 502, times=1000))
    await sim.enqueue(1)
    await sim.settle()
    assert sim.statuses() == {1: READY}


@story
async def test_ci_that_the_token_sees_only_in_part_is_called_so(sim):
    sim.polls, sim.forge.token_kind = True, "fine-grained"
    await sim.enqueue(1)
    await sim.settle()
    sim.forge.ci(1, "success")
    await sim.advance(600)
    assert sim.view(1).next == "review PR #100 (the token cannot see other apps' checks)"


def test_a_request_that_hangs_holds_up_one_poll_and_not_each(tmp_path, monkeypatch):
    asked = []

    async def hang(forge, number, known):
        asked.append(number)
        await trio.sleep(30)
        raise NoAnswer("GitHub does not answer")

    async def play(sim):
        sim.polls = True
        monkeypatch.setattr(GitHubForge, "reviews", hang)
        await sim.enqueue(1)
        await sim.advance(HOUR)
        assert len(asked) == 4
        assert "does not answer" in sim.runtime.health.poll_errors["acme/widgets"][0]

    simulate(play, tmp_path / "events.db")


def test_a_repository_that_hangs_delays_no_other(tmp_path, monkeypatch):
    began = {"acme/widgets": [], "acme/hanging": []}

    async def poll(poller, poll):
        began[str(poll.repo)].append(trio.current_time())
        if poll.repo.name == "hanging":
            await trio.sleep(HOUR)

    async def play(sim):
        monkeypatch.setattr(RepositoryPoller, "poll", poll)
        await labelled(sim)
        (intake,) = sim.log.daemon_state.intakes
        sim.log.append(DAEMON, replace(intake, repo=Repo("github.com", "acme", "hanging")))
        await sim.advance(10 * sim.settings.poll_seconds + 1)
        assert len(began["acme/hanging"]) == 1
        assert len(began["acme/widgets"]) >= 10

    simulate(play, tmp_path / "events.db")


async def wait_for_git(sim, seconds):
    sim.settings = replace(sim.settings, retry_base_seconds=seconds)
    sim.turn_on("git outage", HOUR)
    await sim.enqueue(1)
    await sim.log.until(ref(1), lambda state: state.wait)
    sim.faults.clear()
    return trio.current_time()


@story
async def test_a_short_wait_lasts_as_long_when_the_clock_is_set_back(sim):
    began = await wait_for_git(sim, seconds=5)
    await trio.sleep(1)
    sim.slept -= timedelta(hours=8)
    with trio.move_on_after(HOUR):
        await sim.log.until(ref(1), lambda state: not state.wait)
    assert round(trio.current_time() - began) == 5
    await sim.settle()


@story
async def test_resume_now_ends_a_backoff(sim):
    await wait_for_git(sim, seconds=600)
    await sim.ask(p.ResumeRequest, cwd="/widgets")
    await sim.advance(5)
    assert sim.statuses() == {1: "waiting"}

    await sim.ask(p.ResumeRequest, cwd="/widgets", now=True)
    await sim.advance(5)
    assert sim.statuses() == {1: "in_progress"}
    await sim.settle()
