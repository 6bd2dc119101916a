"""No known secret reaches the log or GitHub."""

import json
import random
import sqlite3
import string
from contextlib import closing

import msgspec
import msgspec.inspect as types
import pytest
from msgspec.structs import replace

from sequantd.log.secret_masking import Secrets
from sequantd.model import events as ev
from sequantd.model.phases import PHASES
from sequantd.model.reports import ChangeReport, Mutation, QaReport, SpecReport
from tests.support.repos import write_files
from tests.support.world import first, ref, writes

KEY_LINES = ("MIIEowIBAAKCAQEA0decoy1", "c2Vjb25kIGxpbmUgb2YgaXQ")


@pytest.fixture
def sent(world, monkeypatch):
    """The body of every request to GitHub."""
    bodies, respond = [], world.github.respond

    def recording(method, target, headers, content):
        bodies.append(json.dumps(json.loads(content or "{}"), ensure_ascii=False))
        return respond(method, target, headers, content)

    monkeypatch.setattr(world.github, "respond", recording)
    return bodies


def everything(world, sent):
    """Without the invisible characters that would let a secret slip past a search, and not past a reader."""
    with closing(sqlite3.connect(world.paths.log)) as db:
        return "\n".join([*db.iterdump(), *sent]).replace("\u200b", "")


def filled(kind, text, choose):
    """A value of the type, with `text()` in every string that it can hold."""
    match kind:
        case types.StrType():
            return text()
        case types.LiteralType():
            return choose(kind.values)
        case types.VarTupleType():
            return (filled(kind.item_type, text, choose),)
        case types.UnionType():
            return filled(kind.types[0], text, choose)
        case types.StructType():
            return kind.cls(**{field.name: filled(field.type, text, choose) for field in kind.fields})
        case types.BoolType():
            return choose([True, False])
    raise AssertionError(f"a report has a field of a new type: {kind}")


def passing(report):
    report = replace(report, outcome="done")
    if isinstance(report, SpecReport):
        return replace(report, questions=())
    if isinstance(report, ChangeReport):
        return report
    report = replace(report, findings=tuple(replace(each, recommended_action="document") for each in report.findings))
    if isinstance(report, QaReport):
        met = tuple(replace(each, status="met") for each in report.criteria)
        return replace(report, criteria=met, verdict="AC_MET_BUT_NOT_A_PLUS")
    return report


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.sweep
async def test_a_secret_in_every_string_of_every_report_is_in_no_event_and_no_request(world, sent, seed):
    rng = random.Random(seed)
    halves = ["".join(rng.choices(string.ascii_letters + string.digits, k=12)) for _ in range(2)]
    secret = rng.choice(["", "@", "<", '"', "#", " ", "--", "\n"]).join(halves)
    world.project.settings(env={"DB_PASSWORD": secret})

    def text():
        return rng.choice(["", "see ", "`", "x" * 190]) + secret + rng.choice(["", ".", "\nmore"])

    def reports(phase):
        """A phase's first report is left to chance. Later ones let the run go on to the pull request."""

        def behaviour(job):
            if job.phase.writes:
                write_files(job.worktree, {f"{len(world.agent.jobs)}.txt": "x"})
            report = filled(types.type_info(job.phase.report), text, rng.choice)
            return report if world.agent.phases.count(phase) == 1 else passing(report)

        return behaviour

    world.agent.does(**{phase: reports(phase) for phase in PHASES})
    plan = ("spec", "security-review", "testgen", "exec", "test", "verify", "qa")

    view = await world.run(phases=plan, max_iterations=9)
    for _ in plan:  # a phase's first report may stop the run, with a question or an outcome
        if view.error:
            view = await world.retry()

    assert view.pr, view.error
    assert set(plan) <= set(world.agent.phases)
    assert "***" in world.github.pulls[0]["body"]
    assert [half for half in halves if half in everything(world, sent)] == []


async def test_a_secret_in_a_mutation_is_masked(world, sent):
    world.project.settings(env={"DB_PASSWORD": "hunter2-decoy"})
    mutation = Mutation("AC-1", "Set the password to hunter2-decoy", "test_a.py > test_it")
    world.agent.does(exec=first(writes({"feature.txt": "x"}), ChangeReport("Done.", "Add it", (mutation,))))
    await world.run()

    assert "hunter2" not in everything(world, sent)
    assert "Set the password to ***" in world.github.pulls[0]["body"]


@pytest.mark.sweep
@pytest.mark.parametrize("path", [".env.local", "config/dev/.env"])
async def test_a_value_of_several_lines_in_a_copied_file_is_masked_however_it_is_printed(world, sent, path):
    write_files(world.project.checkout, {path: 'A=1\nexport SIGNING_KEY="{}\n{}" # ours\n'.format(*KEY_LINES)})
    prints = f"cat {path}; sed 's/^/    /' {path}; tr '\\n' ' ' < {path}; test ! -f feature.txt"
    world.project.settings(copy=[path.partition("/")[0]], checks=[prints])
    view = await world.run(quality_loop=False)

    assert [line for line in KEY_LINES if line in everything(world, sent)] == []
    assert 'SIGNING_KEY="***"' in view.error.output


async def test_secrets_are_known_again_after_a_restart_before_any_command_runs(world, sent):
    write_files(world.project.checkout, {".env.local": "API_TOKEN=copied-decoy-1\n"})
    world.project.settings(env={"DB_PASSWORD": "hunter2-decoy"})
    world.github.issues[1]["body"] += "\n\nIt fails with copied-decoy-1."
    await world.enqueue()
    world.log.secrets = Secrets(world.environ)
    world.boot()
    await world.prompt("Try hunter2-decoy or copied-decoy-1.")

    assert world.events(ev.PromptSent)[0].text == "Try *** or ***."
    assert "decoy" not in everything(world, sent)


async def test_a_secret_that_an_older_version_logged_is_not_posted(world, sent):
    mutation = Mutation("AC-1", "Set the password to hunter2@decoy", "test_a.py > test_it")
    world.agent.does(exec=first(writes({"feature.txt": "x"}), ChangeReport("Done.", "Add it", (mutation,))))
    await world.run(pr=False)
    assert "hunter2@decoy" in msgspec.json.encode(world.log.known(ref(1)).evidence.mutations).decode()
    world.project.settings(env={"DB_PASSWORD": "hunter2@decoy"})

    assert (await world.retry(pr=True)).pr
    assert "hunter2" not in "".join(sent)
