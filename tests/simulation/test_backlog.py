"""A backlog among people, CI and faults. To replay one: pytest --soak -k 'test_a_backlog and [SEED]'."""

from collections import Counter

import pytest
from msgspec.structs import replace

from sequantd import protocol as p
from sequantd.forge.render.markup import kind_of
from sequantd.model import events as ev
from sequantd.model.options import Flags
from sequantd.model.statuses import LIVE, SUCCESSFUL
from tests.simulation import invariants
from tests.simulation.sim import HOUR, simulate
from tests.simulation.test_chaos import approve, give_back, mishap

pytestmark = pytest.mark.long

LABELLED, STRANGERS = range(1, 8), 8
GROUPS = {
    (11, 12, 13): {"stacked": True},
    (14, 15): {"chain": True},
    (16, 17): {"sequential": True},
    (18, 19, 20): {"batches": (("18", "19"), ("20",)), "concurrency": 1},
}
ISSUES = {*LABELLED, *(number for group in GROUPS for number in group)}
STEPS = 100


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(300 if metafunc.config.getoption("soak") else 1))


def open_pulls(sim):
    return [
        int(pull["head"].partition("/")[2].partition("-")[0]) for pull in sim.forge.pulls if pull["state"] == "open"
    ]


def merge_if_ready(sim, number):
    view = sim.view(number)
    if view.status in SUCCESSFUL and not view.follows and sim.forge.pull_of(number)["base"]["ref"] == "main":
        sim.forge.merge(number, then=sim.random.choice(["keep", "button", "gh"]))


def someone_acts(sim):
    if not (numbers := open_pulls(sim)):
        return
    random, forge = sim.random, sim.forge
    number = random.choice(numbers)
    match random.randrange(9):
        case 0 | 1:
            forge.ci(number, random.choice(["failure", "failure", "cancelled", "success", None]))
        case 2 | 3:
            forge.review(number, f"Remark {next(forge.ids)}.", by=random.choice(["owner", "owner", "stranger"]))
        case 4:
            sim.repo.push(sim.view(number).branch)
        case 5:
            sim.repo.conflicting.add(number)
            sim.repo.remote["main"] = sim.repo.add(frozenset())
        case 6:
            forge.add_comment(random.choice(sorted(ISSUES)), random.choice(["owner", "stranger"]), "An answer.")
        case _:
            merge_if_ready(sim, number)


async def backlog(sim):
    random, forge, sim.polls = sim.random, sim.forge, True
    sim.settings = replace(sim.settings, concurrency=random.randint(2, 5), poll_seconds=120)
    sim.unclear = set(random.sample(sorted(ISSUES), 3))
    sim.failing_passes = {number: random.choice([0, 0, 1]) for number in ISSUES}
    for number in (*LABELLED, STRANGERS):
        before = random.sample(range(1, number), min(number - 1, random.choice([0, 0, 1, 2])))
        forge.add_issue(number, body="".join(f"Depends on #{other}\n" for other in before) + "- AC-1: It works")
        forge.label(number, by="stranger" if number == STRANGERS else "owner")
    await sim.add_intake()
    for numbers, group in GROUPS.items():
        await sim.enqueue(*numbers, group=group)

    for step in range(STEPS):
        await sim.advance(random.randint(1, 300))
        if step % 25 == 24:
            invariants.check(sim)
        someone_acts(sim)
        if random.random() < 0.5:
            await mishap(sim, keeps_the_work=True)

    sim.dies_at, sim.faults, forge.faults = lambda name: False, {}, []
    sim.agent.mishaps.clear()
    sim.shell.broken.clear()
    sim.unclear.clear()
    for _ in range(30):  # from here on, only what a person has to do
        await sim.advance(HOUR / 2)
        if set(sim.statuses().values()) == {"merged"}:
            break
        await give_back(sim)
        await approve(sim)
        await sim.ask(p.ResumeRequest)
        if stopped := [number for number, status in sim.statuses().items() if status not in (*LIVE, *SUCCESSFUL)]:
            await sim.ask(p.RetryRequest, *stopped, flags=Flags(max_iterations=9))
        await sim.advance(HOUR / 2)
        for number in open_pulls(sim):
            merge_if_ready(sim, number)

    left = [(view.issue, view.next, view.error) for view in sim.log.views() if view.status != "merged"]
    assert sim.statuses() == dict.fromkeys(ISSUES, "merged"), str(left)
    assert all(sim.view(number).next != "nothing" for number in sim.repo.worktrees), "a worktree was forgotten"
    invariants.check(sim)
    invariants.check_rebuild(sim)
    check_reactions(sim)


def check_reactions(sim):
    replies = "".join(each["body"] for each in sim.forge.comments if (kind_of(each["body"]) or "").startswith("reply"))
    prompts = "".join(job.prompt for job in sim.agent.jobs)
    for review in (review for pull in sim.forge.pulls for review in pull.get("reviews", ())):
        assert replies.count(review["body"]) <= 1, "a remark was replied to twice"
        assert review["user"]["login"] == "owner" or review["body"] not in prompts, "a stranger reached an agent"
    for number in ISSUES:
        commit, given = None, Counter()
        for event in sim.events(number):
            if isinstance(event, ev.CiReported):
                commit = event.commit if event.outcome == "failed" else None
            given[commit] += isinstance(event, ev.RunEnqueued) and "ci" in event.reactions
        assert all(count <= 1 for commit, count in given.items() if commit), "one commit's CI opened two runs"


@pytest.mark.sweep
def test_a_backlog_keeps_the_invariants_and_is_merged_whole_once_the_faults_stop(tmp_path, seed):
    try:
        simulate(backlog, tmp_path / "events.db", seed)
    except Exception as error:
        raise AssertionError(f"seed {seed} failed") from error
