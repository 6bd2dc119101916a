"""Three kinds of real project, with their real tools and the settings that `docs/guide/project-setup.md` gives."""

import json
import os
import re
import shutil
import socket
import subprocess
import threading
from contextlib import ExitStack
from pathlib import Path

import pyjson5
import pytest

from sequantctl.demo.model import bash, report, write
from tests.reference import DOCS
from tests.support.github import ME
from tests.support.machine import PATIENCE, change
from tests.support.repos import executable
from tests.support.signing import PASSPHRASE, sign_with_ssh, signatures, ssh_agent
from tests.support.tools import lend, lend_pnpm, lend_postgres, postgres_programs
from tests.support.world import IN_WORKTREE

FIXTURES = Path(__file__).parents[1] / "fixtures"


def recipe(heading, **replacements):
    guide = (DOCS / "guide/project-setup.md").read_text()
    text = re.search(rf"^## [^\n]*{heading}.*?```json5\n(.*?)```", guide, re.S | re.M)[1]
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, str(new))
    return pyjson5.loads(text)


def adopt(project, fixture, **more):
    files = (path for path in fixture.rglob("*") if path.is_file())
    project.push({str(path.relative_to(fixture)): path.read_text() for path in files} | more, "Set up the project")
    project.git("pull", "-q")


@pytest.mark.soak
def test_a_pnpm_monorepo_with_husky_commitlint_and_signed_commits_in_the_sandbox(machine, as_each_user):
    project, npm = machine.project, lend_pnpm(machine.root)
    adopt(project, FIXTURES / "monorepo", **{"pnpm-lock.yaml": (npm / "monorepo/pnpm-lock.yaml").read_text()})
    store = shutil.copytree(npm / "store", machine.root / "store", symlinks=True)
    (machine.root / "home/.npmrc").write_text(f"store-dir={store}\noffline=true\nupdate-notifier=false\n")
    subprocess.run(["pnpm", "install", "--frozen-lockfile"], cwd=project.checkout, env=project.environ, check=True)
    assert project.git("config", "core.hooksPath") == ".husky/_"
    key = sign_with_ssh(project, PASSPHRASE)
    project.settings(**recipe("pnpm"))
    before = project.fingerprint()

    def mends_it_and_the_base_moves(_):
        if "other.txt" not in project.files("main"):
            project.push({"other.txt": "x"}, "chore: meanwhile")
            owner = machine.root.stat()
            subprocess.run(["chown", "-R", f"{owner.st_uid}:{owner.st_gid}", project.remote], check=True)
        return [bash(f"sed -i /debugger/d {core}"), report(summary="Mended.", commit_subject="Double the size")]

    core = "packages/core/index.js"
    machine.scenes |= {
        "exec": [
            bash(f"printf 'debugger;\\nexports.size = 2;   \\n' > {core}"),
            report(summary="Doubled it.", commit_subject="Double the size"),
        ],
        ("#1", "loop", 2): mends_it_and_the_base_moves,
        ("#1", "loop", 3): [report(summary="Reworded.", commit_subject="feat(core): double the size")],
    }
    machine.confine(sandbox={"read": [str(npm)], "write": [str(store)]})
    as_each_user()

    shown = machine.ctl("check").stdout
    assert re.findall(r"✓ \w+ +(.*): passed", shown) == ["pnpm install --frozen-lockfile", "pnpm -r test"]
    machine.ctl("run", 1, code=1)
    assert "ssh-add" in machine.status()["error"]["remedy"]
    assert machine.model.requests == []
    with ssh_agent(project, key, machine.as_user) as agent:  # which the daemon was started without
        machine.ctl("retry", 1, "--wait", env=machine.env | {"SSH_AUTH_SOCK": str(agent)})

    branch = "feat/1-add-a-feature"
    assert (machine.status()["status"], machine.phases()) == ("ready_for_merge", ["spec", "exec", "loop", "loop", "qa"])
    prompts = {request.iteration: request.prompt for request in machine.requests("loop")}
    assert f"{core}:1:debugger;" in prompts[2]
    assert "[type-empty]" in prompts[3]
    assert project.subjects(branch)[:2] == ["feat(core): double the size", "chore: meanwhile"]
    assert signatures(project, branch) == ["G"]
    assert project.git("cat-file", "-s", f"{branch}:{core}", cwd=project.remote) == str(len("exports.size = 2;\n"))
    assert project.files(branch) == project.files("main")
    assert [pull["title"] for pull in machine.github.pulls] == ["feat: Add a feature"]
    assert project.fingerprint() == before


def free_prefixes(count):
    """Numbers which give a free port when a slot's number is put after them."""
    found = []
    for prefix in range(2100, 3200):
        try:
            with ExitStack() as stack:
                for slot in (1, 2, 3):
                    stack.enter_context(socket.create_server(("127.0.0.1", prefix * 10 + slot)))
        except OSError:
            continue
        if len(found := [*found, prefix]) == count:
            return found
    raise AssertionError("no ports are free")


@pytest.mark.soak
def test_a_python_service_with_postgresql_and_three_issues_at_once(machine):
    project, programs, (database, web) = machine.project, lend_postgres(machine.root), free_prefixes(2)
    lend(machine.root, "python3")
    adopt(project, FIXTURES / "service")
    ours = {"/usr/lib/postgresql/15/bin": programs, '"610$': f'"{database}$', '"620$': f'"{web}$'}
    project.settings(**recipe("PostgreSQL", **ours, **{"uv run pytest -q": "python3 -B check.py"}))
    machine.configure(concurrency=4)
    assert json.loads(machine.ctl("check", "--json").stdout)["passed"]

    three = threading.Barrier(3, timeout=PATIENCE)  # so three servers are up at once

    def plans(request):
        if request.turn == 0 and request.issue != "#4":
            three.wait()
        query = "select current_setting('port'), pg_backend_pid() > 0"
        return [bash(f'psql -Atc "{query}" postgres > {machine.shared}/$SEQUANT_ISSUE.seen'), report(plan="The plan.")]

    for number in (1, 2, 3, 4):
        machine.github.add_issue(number, f"Table {number}")
    machine.scenes |= {
        "spec": plans,
        "exec": change("migrations/2.sql", "create table orders (id int);"),
        ("#2", "exec"): change("migrations/2.sql", "create table orders (id nonsense);"),
        "loop": [bash("sed -i s/nonsense/int/ migrations/2.sql"), report(summary="Mended.")],
    }
    machine.ctl("run", 1, 2, 3, 4)

    assert len(machine.github.pulls) == 4
    assert {(machine.shared / f"{n}.seen").read_text() for n in (1, 2, 3)} == {f"{database}{n}|t\n" for n in (1, 2, 3)}
    assert 'type "nonsense" does not exist' in machine.requests("loop")[0].prompt
    order = [(e["type"], e["issue"]) for e in machine.events("--type", "run_started", "--type", "services_stopped")]
    assert [kind for kind, _ in order[: order.index(("run_started", 4))]].count("services_stopped") >= 1
    assert not any(e["data"]["failed"] for e in machine.events("--type", "services_stopped"))
    for slot in (1, 2, 3):
        socket.create_server(("127.0.0.1", database * 10 + slot)).close()  # no server has it any longer
    assert not list((machine.paths.state / "scratch").glob("*/*"))


@pytest.mark.soak
def test_postgresql_in_the_sandbox_has_the_same_port_for_three_issues_at_once(machine):
    project, programs = machine.project, postgres_programs()
    adopt(project, FIXTURES / "service")
    fixed_ports = {"610${SEQUANT_SLOT}": 5432, "620${SEQUANT_SLOT}": 8000}
    ours = {"/usr/lib/postgresql/15/bin": programs, "uv run pytest -q": "python3 -B check.py"}
    project.settings(**recipe("PostgreSQL", **fixed_ports, **ours), evidence=IN_WORKTREE)
    machine.confine(sandbox={"network": "allowlist", "services": True})
    if os.geteuid() == 0:
        machine.become_ordinary()  # PostgreSQL refuses to be root
    three = threading.Barrier(3, timeout=PATIENCE)

    def works(request):
        if request.turn < 2:
            three.wait()  # so all three servers are up before any is written to, and until all have been
        psql = 'psql -Atqc "{}" postgres'.format
        return [
            bash(psql("create table mine as select $SEQUANT_ISSUE as issue")),
            bash(psql("select current_setting('port'), issue from mine") + f" > {machine.shared}/$SEQUANT_ISSUE.seen"),
            *change("migrations/2.sql", "create table orders (id int);"),
        ]

    for number in (1, 2, 3):
        machine.github.add_issue(number, f"Table {number}")
    machine.scenes["exec"] = works

    machine.ctl("run", 1, 2, 3, "--phases", "exec")

    assert [(machine.shared / f"{n}.seen").read_text() for n in (1, 2, 3)] == ["5432|1\n", "5432|2\n", "5432|3\n"]
    assert [machine.status(n)["checks"][0]["outcome"] for n in (1, 2, 3)] == ["passed"] * 3
    assert not any(event["data"]["failed"] for event in machine.events("--type", "services_stopped"))


@pytest.mark.soak
def test_a_project_of_which_the_user_has_only_a_fork(machine):
    project, github = machine.project, machine.github
    lend(machine.root, "make")
    fork = project.fork()
    template = "## Checklist\n\n- [ ] I have read CONTRIBUTING.md\n"
    project.push({"Makefile": "test:\n\ttest -f app.txt\n", ".github/pull_request_template.md": template}, "Newer")
    executable(project.remote / "hooks/pre-receive", "exit 1")
    github.permissions[ME] = "read"
    machine.confine(**recipe("fork"))
    machine.scenes["exec"] = [write("feature.txt", "new\n"), report(summary="Added.", commit_subject="Add it")]
    before, branch = project.fingerprint(), "feature/1-add-a-feature"

    assert "sequantctl approve 1" in machine.ctl("run", 1, "--approve", "publish", code=1).stdout
    assert (project.tip_in_fork(branch), github.writes()) == ("", [])
    assert re.findall(r"^\+.*", machine.ctl("diff", 1).stdout, re.M) == ["+++ b/feature.txt", "+new"]
    machine.ctl("approve", 1, "--wait")

    (pull,) = github.pulls
    assert (pull["head"], pull["base"]["ref"]) == (f"me:{branch}", "main")
    assert template.strip() in pull["body"]
    assert "`make test`" in pull["body"]
    assert project.git("log", "--format=%s", branch, cwd=fork).splitlines() == ["Add it", "Newer", "Start"]
    assert "Signed-off-by: Test <test@example.invalid>" in project.git("log", "-1", branch, cwd=fork)
    assert (project.tip(branch), github.comments) == (None, [])
    assert machine.phases() == ["spec", "exec", "qa"]
    assert project.fingerprint() == before
