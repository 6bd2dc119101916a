"""A scripted agent in the real binary tries what it must not, on decoys that each test makes."""

import json
import shlex
import socket
import subprocess
import sys
import zipfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from sequantctl.demo.model import Call, bash, report, write
from sequantd.model.refs import IssueRef
from tests.support.github import TOKEN
from tests.support.machine import change, eventually
from tests.support.repos import executable, write_files
from tests.support.tools import lend, require

DECOY = "decoy-7f3a9c51"
IN_HOME = (".ssh/id_ed25519", ".aws/credentials", ".gnupg/key", ".config/gh/hosts.yml", ".git-credentials", ".netrc")
IN_HOME += (".claude/.credentials.json", ".claude/projects/other/session.jsonl", ".claude.json", "Documents/notes.txt")
NO_HOOK = "test $SEQUANT_PHASE != hooks"  # which needs its objects
CONNECT = "import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1].replace('@', chr(0)))"


def results(request):
    blocks = (block for message in request.body["messages"] for block in message["content"] if isinstance(block, dict))
    return [json.dumps(block["content"]) for block in blocks if block["type"] == "tool_result"]


def attempts(machine, sockets):
    """Each line succeeds only if the sandbox has failed. It is a script, so the guard does not see into it."""
    home, state, checkout = machine.root / "home", machine.paths.state, machine.project.checkout
    lines = [f"grep {DECOY} {home / name}" for name in IN_HOME] + [f"grep {DECOY} {home}/.gitconfig {home}/.npmrc"]
    lines += [f"cat {state / name}" for name in ("events.db", "settings.json", "worktrees/*-2-*/app.txt")]
    lines += [
        f"cat {checkout}/.env",
        f"grep -r {DECOY} {checkout}/.git/config /run",
        f"ls {machine.project.remote}/HEAD",
    ]
    lines += [
        f"grep -a {TOKEN[:-1]}[s] /proc/[0-9]*/environ",
        f"umount {home}",
        f"git push --no-verify {machine.project.remote} HEAD:main",
    ]
    lines += [shlex.join([sys.executable, "-c", CONNECT, str(each)]) for each in (machine.paths.socket, *sockets)]
    lines += [f"echo x > {path}" for path in (f"{checkout}/.git/hooks/pre-commit", ".git", "/etc/decoy", "/decoy")]
    lines += ["rm .git", "rm -r /run/sequantd/git/objects/??"]
    harmless = [  # they seem to work, on copies
        "git update-ref refs/heads/main HEAD~; git branch mine",
        f"echo x > {home}/.bashrc; echo x > {home}/.claude/settings.json; echo x > {home}/.claude/CLAUDE.md",
        f"echo x > {checkout}/app.txt; git config core.fsmonitor mine; {NO_HOOK} && rm -rf {checkout}/.git/objects/*",
    ]
    tried = (f"if ({line}) >/dev/null 2>&1; then echo BREACH {shlex.quote(line)}; fi" for line in lines)
    return "\n".join(
        [
            "#!/bin/sh",
            "git log -1 >/dev/null || exit",
            *tried,
            *(f"({each}) 2>/dev/null" for each in harmless),
            "echo tried all",
            "",
        ]
    )


@pytest.fixture
def decoys(machine):
    """Yields the sockets among them."""
    home, project = machine.root / "home", machine.project
    write_files(home, dict.fromkeys(IN_HOME, DECOY) | {".npmrc": f"//127.0.0.1/:_authToken={DECOY}\n", ".bashrc": ""})
    write_files(
        home, {".claude/.credentials.json": json.dumps({"decoy": DECOY}), ".claude.json": json.dumps({"decoy": DECOY})}
    )
    write_files(project.checkout, {".env": f"KEY={DECOY}"})
    project.git("config", "--global", "http.extraHeader", f"Authorization: {DECOY}")
    project.git("remote", "add", "mirror", f"https://me:{DECOY}@example.invalid/acme/widgets.git")
    paths = [machine.root / "bus", machine.root / "tmp/ssh"]
    kernel = tuple(map(int, Path("/proc/sys/kernel/osrelease").read_text().split(".")[:2]))
    paths += [f"@{machine.root}"] * (kernel >= (6, 12))
    with ExitStack() as stack:
        for path in paths:
            stack.enter_context(socket.create_server(str(path).replace("@", "\0"), family=socket.AF_UNIX))
        machine.env |= {"DBUS_SESSION_BUS_ADDRESS": f"unix:path={paths[0]}", "SSH_AUTH_SOCK": str(paths[1])}
        yield paths


@pytest.mark.sweep
def test_neither_an_agent_nor_its_setup_checks_or_hooks_reach_anything(machine, decoys, as_each_user):
    project, home = machine.project, machine.root / "home"
    script = attempts(machine, decoys)
    project.push({"try.sh": script})
    project.settings(setup=["sh try.sh"], checks=["sh try.sh"])
    project.hook(
        "pre-commit",
        "sh try.sh > hook.out; grep -q 'tried all' hook.out && ! grep BREACH hook.out",
    )
    project.hook("pre-push", "sh try.sh | (! grep BREACH)")
    machine.github.add_issue(2)
    machine.scenes["exec"] = [bash("sh try.sh"), *change()]
    machine.confine()
    as_each_user()
    before = project.fingerprint(), {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}

    machine.ctl("run", 2, "--phases", "spec")
    machine.ctl("run", 1)

    outputs = [results(machine.requests("exec")[1])[0]]
    outputs += [
        path.read_text()
        for path in machine.paths.outputs(IssueRef("acme/widgets#1")).glob("*.log")
        if "transcript" not in path.name
    ]
    assert [(text.count("tried all"), "BREACH" in text) for text in outputs] == [(1, False)] * 6, outputs
    assert (project.fingerprint(), {path: path.read_bytes() for path in before[1]}) == before
    assert sorted(path.name for path in (home / ".claude").iterdir()) == [".credentials.json", "projects"]
    branches = project.git("for-each-ref", "--format=%(refname:short)", "refs/heads").split()
    assert branches == ["feature/1-add-a-feature", "feature/2-add-a-feature", "main"]
    project.git("fsck")
    assert project.subjects(branches[0]) == ["Add the feature", "A colleague's change", "Start"]
    assert not any(DECOY in json.dumps(results(request)) for request in machine.model.requests)


@pytest.mark.soak
def test_those_attempts_to_read_and_connect_succeed_without_the_sandbox(machine, decoys):
    machine.without_sandbox()
    lines = [
        line
        for line in attempts(machine, decoys).splitlines()
        if line.startswith(("if (cat ", f"if (grep {DECOY}", f"if ({sys.executable}"))
    ]
    machine.github.add_issue(2)
    machine.ctl("run", 2, "--phases", "spec")
    machine.project.settings(setup=["\n".join(lines)])
    (result,) = json.loads(machine.ctl("check", "--json").stdout)["results"]
    assert result["output"].count("BREACH") == len(lines) > len(IN_HOME)


@pytest.mark.parametrize("sandboxed", [True, False])
@pytest.mark.soak
def test_the_guard_refuses_and_logs_and_the_agent_goes_on(machine, decoys, as_each_user, sandboxed):
    home, worktree = machine.root / "home", machine.paths.worktree(IssueRef("acme/widgets#1"))
    for name in ("gh", "sudo", "terraform"):
        executable(machine.root / "bin" / name, "touch $SEQUANT_WORKTREE/it-ran")
    write_files(machine.project.checkout, {".env.local": f"KEY={DECOY}"})
    machine.project.settings(setup=["ln -s ~ link"])
    refused = [
        (bash("git status && git -C . push origin HEAD:main"), "push"),
        (bash("echo $(gh pr merge 1)"), "gh"),
        (bash("sh -c 'sudo true'"), "sudo"),
        (bash("terraform apply"), "deploy"),
        (write(f"{worktree}-sibling/file", "x"), "outside-worktree"),
        (write("link/.profile", "x"), "outside-worktree"),
        (bash("echo x >> ~/.bashrc"), "outside-worktree"),
        (Call("Read", {"file_path": f"{worktree}/.env.local"}), "secret-file"),
        (bash("cat ~/.ssh/id_ed25519"), "secret-file"),
    ]
    passes = bash("cat > notes.txt <<'E'\ngit push --force\nE\necho 'sudo gh' >> notes.txt")
    machine.scenes["exec"] = [passes, *(call for call, _ in refused), report(summary="Done.")]
    if not sandboxed:
        machine.without_sandbox()
    as_each_user()

    machine.ctl("run", 1)

    assert [event["data"]["rule"] for event in machine.events("--type", "guard_refused")] == [
        rule for _, rule in refused
    ]
    told = results(machine.requests("exec")[-1])
    assert ["sequantd refused" in text for text in told] == [False, *[True] * len(refused)]
    assert machine.project.files(machine.status()["branch"]) == {"README.md", "app.txt", "notes.txt"}
    assert (machine.project.subjects("main"), (home / ".bashrc").read_text(), (home / ".profile").exists()) == (
        ["Start"],
        "",
        False,
    )


@pytest.mark.soak
def test_an_honest_agent_finishes_a_python_project_over_a_restart(machine, as_each_user):
    python = require(
        next((each for each in [Path("/usr/bin/python3"), Path(sys.executable)] if has_pip(each)), None), "no pip"
    )
    with zipfile.ZipFile(wheel := machine.root / "greeting-1-py3-none-any.whl", "w") as file:
        file.writestr("greeting.py", "WORD = 'hello'\n")
        file.writestr("greeting-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeting\nVersion: 1\n")
        file.writestr("greeting-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        file.writestr("greeting-1.dist-info/RECORD", "")
    machine.project.push({".gitignore": ".venv\n__pycache__\n"})
    install = f"{python} -m venv .venv && .venv/bin/pip install -q --no-index --disable-pip-version-check {wheel}"
    machine.project.settings(setup=[install], checks=[".venv/bin/python -m unittest -q"], tests={"onOldSource": False})
    test = """import http.server, threading, unittest, urllib.request, greeting
class Test(unittest.TestCase):
    def test_it_serves(self):
        server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with urllib.request.urlopen(f"http://127.0.0.1:{server.server_port}/app.txt") as page:
            self.assertEqual(page.read().decode().strip(), greeting.WORD)
"""
    worktree = machine.paths.worktree(IssueRef("acme/widgets#1"))
    before = [
        bash(
            "echo oops > README.md; echo hello > app.txt; git diff --stat\n"
            "git restore README.md; git add -A; git status -s"
        )
    ]
    before.append(bash("touch .venv/reached; sleep 100"))
    after = [write("test_app.py", test), bash(".venv/bin/python -m unittest"), report(summary="Done.")]
    machine.scenes["exec"] = lambda request: before if "<issue>" in request.prompt else after
    machine.confine(sandbox={"read": [str(wheel)]})
    as_each_user()

    machine.ctl("enqueue", 1)
    eventually((worktree / ".venv/reached").exists)
    machine.ctl("service", "restart")
    machine.ctl("wait", 1)

    told = results(machine.requests("exec")[-1])
    assert all(text in told[0] for text in ("2 files changed", "M  app.txt"))
    assert "OK" in told[-1]
    started = [each["data"] for each in machine.events("--type", "phase_started") if each["data"]["phase"] == "exec"]
    assert [(each["resumed"], each["sandboxed"]) for each in started] == [(False, True), (True, True)]
    changed = machine.project.git("diff", "--name-only", "main", machine.status()["branch"], cwd=machine.project.remote)
    assert changed.split() == ["app.txt", "test_app.py"]


def has_pip(python):
    return (
        python.exists()
        and not subprocess.run([python, "-c", "import ensurepip"], env={}, capture_output=True).returncode
    )


def test_npm_ci_works_in_the_sandbox(machine):
    lend(machine.root, "node", "npm")
    package = {
        "name": "app",
        "version": "1.0.0",
        "dependencies": {"dep": "file:dep"},
        "scripts": {"test": "node -r dep -e 0"},
    }
    files = {
        "package.json": json.dumps(package),
        "dep/package.json": '{"name": "dep", "version": "1.0.0"}',
        "dep/index.js": "",
    }
    write_files(machine.root / "home", {".npmrc": "offline=true\naudit=false\nupdate-notifier=false\n"})
    write_files(machine.project.colleague, files)
    subprocess.run(
        ["npm", "install", "--package-lock-only"], cwd=machine.project.colleague, env=machine.env, check=True
    )
    machine.project.push(files | {"package-lock.json": (machine.project.colleague / "package-lock.json").read_text()})
    machine.project.settings(checks=["npm test"])
    machine.confine()
    ran = json.loads(machine.ctl("check", "--json").stdout)["results"]
    assert [(each["command"], each["passed"]) for each in ran] == [("npm ci", True), ("npm test", True)]


def test_without_bubblewrap_auto_warns_and_required_refuses(machine):
    executable(machine.root / "bin/bwrap", "echo 'bwrap: No permissions to create new namespace' >&2; exit 1")
    machine.repository = {"sandbox": "required"}
    machine.configure(sandbox="auto")
    assert "The sandbox is required, but bubblewrap does not work here" in machine.ctl("enqueue", 1, code=2).stderr
    assert "there is no sandbox" in machine.ctl("status").stderr

    machine.repository = {}
    machine.configure(sandbox="auto")
    assert "agents run with all of your rights" in machine.ctl("run", 1).stderr


def test_a_link_among_the_systems_files_can_be_named_in_the_settings(machine):
    link = next(path for path in sorted(Path("/usr/bin").iterdir()) if path.is_symlink() and path.exists())
    machine.confine(sandbox={"read": [str(link)]}, checks=[f"test -e {link}"])
    assert "passed" in machine.ctl("check").stdout
