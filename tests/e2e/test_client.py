"""The commands, as a user types them."""

import json
import signal
import subprocess
import sys
from functools import partial

from sequantctl.demo.model import bash
from sequantd import __version__
from tests.support.machine import change, eventually
from tests.support.repos import write_files


def refused(machine, *args, code, says, **options):
    done = machine.ctl(*args, code=code, **options)
    assert done.stdout == ""
    cause, remedy = done.stderr.splitlines()
    assert cause.startswith("error: ")
    assert says in f"{cause} {remedy}"


def test_bad_input_is_refused_with_its_exit_code_and_the_daemon_goes_on(machine):
    project, github = machine.project, machine.github
    github.add_issue(2, pull_request={"url": "x"})
    github.add_issue(3, state="closed")
    (project.checkout / "utf16.md").write_text("# Title", encoding="utf-16")
    (project.checkout / "loop.md").symlink_to("loop.md")
    daemon = machine.start()

    for args, code, says in [
        (["enqueue", 1, 99], 4, "there is no issue acme/widgets#99"),
        (["enqueue", 2], 2, "is a pull request"),
        (["enqueue", 3], 2, "is closed"),
        (["enqueue", "abc"], 2, "'abc' is not an issue"),
        (["enqueue", "0"], 2, "'0' is not an issue"),
        (["enqueue", "other/repo#1"], 2, "is not a clone of other/repo"),
        (["enqueue", "missing.md"], 2, "missing.md is not a file"),
        (["enqueue", "loop.md"], 2, "loop.md"),
        (["enqueue", "utf16.md"], 2, "is not UTF-8"),
        (["enqueue", 1, "-C", machine.root / "home"], 2, "is not a git repository"),
        (["-C", "nowhere", "enqueue", 1], 2, "cannot use nowhere"),
        (["enqueue", 1, "--timeout", "30m"], 2, "--timeout must be an integer number of seconds, not '30m'"),
        (["enqueue", 1, "--max-iterations", "0"], 2, "--max-iterations must be at least 1, not 0"),
        (["enqueue", 1, "--max-cost", "1,50"], 2, "such as 5 or 2.50"),
        (["enqueue", 1, "--max-cost", "0"], 2, "above 0"),
        (["enqueue", 1, "--auto-wait", "6h"], 2, "must be an integer number of minutes"),
        (["enqueue", 1, "--json", "--policy", "b"], 2, "--policy must be one of ac, a-plus, not 'b'"),
        (["intake", "add", "--concurrency", "0"], 2, "--concurrency must be at least 1"),
        (["enqueue", 1, "--phases", "spec,deploy"], 2, "Choose from spec,"),
        (["enqueue", 1, "--base", "nope"], 2, "has no branch 'nope'"),
        (["enqueue", 1, "--base=--upload-pack=x"], 2, "has no branch"),
        (["tail", "--type", "nope"], 2, "run_enqueued"),
        *(
            ([command, 1], 4, "has never been queued")
            for command in ("status", "wait", "cancel", "retry", "resume", "tail")
        ),
    ]:
        refused(machine, *args, code=code, says=says)

    write_files(project.checkout, {".sequant/settings.json": '{"run": {"timeout": "30m"}}'})
    refused(machine, "enqueue", 1, code=2, says='.sequant/settings.json: run.timeout cannot be "30m"')
    refused(machine, "cancel", 1, code=4, says="acme/widgets#1 has never been queued")
    project.settings(checks=[f"curl -u {machine.env['GH_TOKEN']}"])
    refused(machine, "enqueue", 1, code=2, says="holds a secret")
    project.settings()
    write_files(machine.root, {"home/.gitconfig": "[user]\nuseConfigOnly = true\n"})
    refused(machine, "enqueue", 1, code=2, says="user.name")
    project.git("remote", "remove", "origin")
    refused(machine, "enqueue", 1, code=2, says="has no remote")

    assert (daemon.poll(), machine.events(), machine.model.requests) == (None, [], [])


def test_no_token_a_refused_token_and_no_daemon(machine):
    for command in (["status"], [], ["tail"], ["wait", 1], ["cancel", 1], ["pause"], ["resume"], ["rebuild"]):
        refused(machine, *command, code=3, says="sequantctl service start")
    for token, says in [("", "no usable GitHub token"), ("ghp_expired", "Bad credentials")]:
        machine.env["GH_TOKEN"] = token
        machine.ctl("service", "restart")
        refused(machine, "enqueue", 1, code=2, says=says)


def test_a_dry_run_shows_the_plan_and_changes_nothing(machine):
    machine.project.settings(run={"qualityLoop": False}, chekcs=["make"])
    done = machine.ctl("enqueue", 1, "--dry-run", "--json", "--phases", "exec,qa", "--no-tui")

    (issue,) = json.loads(done.stdout)["issues"]
    assert (issue["ref"], issue["issue"], issue["branch"]) == ("acme/widgets#1", 1, "feature/1-add-a-feature")
    assert issue["phases"] == [{"name": "exec", "status": "pending"}, {"name": "qa", "status": "pending"}]
    assert [(c["id"], c["description"], c["status"]) for c in issue["criteria"]] == [("AC-1", "It works", "pending")]
    file = machine.project.checkout / ".sequant/settings.json"
    assert f'no checks will run: no "checks" in {file}' in done.stderr
    assert f"the quality loop is off: run.qualityLoop is false in {file}" in done.stderr
    assert "did you mean `checks`?" in done.stderr
    assert "--no-tui is a flag of sequant's" in done.stderr
    assert "loop is off" not in machine.ctl("enqueue", 1, "-d", "-Q").stderr
    assert (
        "loop is off" not in machine.ctl("enqueue", 1, "-d", env=machine.env | {"SEQUANT_QUALITY_LOOP": "true"}).stderr
    )
    assert (machine.events(), machine.github.writes(), machine.project.git("branch")) == ([], [], "* main")


def test_every_run_flag_reaches_the_run_and_a_retry_keeps_them(machine):
    machine.project.push({"x.txt": "x"}, branch="next")
    machine.project.settings(setup=["false"], github={"comments": False})
    flags = "--phases exec --no-quality-loop --max-iterations 5 --base next --no-rebase --no-pr --draft --timeout 99"
    flags += " --no-retry --auto-wait 0 --max-cost $2.50"
    machine.ctl("enqueue", 1, *flags.split(), "--wait", code=1)
    machine.project.settings(setup=["exit 2"], github={"comments": False})
    machine.ctl("retry", 1, "--timeout", 7, "--wait", code=1)

    first, second = (event["data"]["options"] for event in machine.events("--type", "run_enqueued"))
    expected = {"phases": ["exec"], "quality_loop": False, "max_iterations": 5, "base": "next", "timeout": 99}
    assert first == first | expected | {"rebase": False, "pr": False, "draft": True}
    assert first == first | {"retry": False, "auto_wait_minutes": 0, "max_cost_usd": 2.5}
    assert second == first | {"timeout": 7, "setup": ["exit 2"]}


def test_ctrl_c_detaches_and_wait_times_out_while_the_work_goes_on(machine):
    go = machine.shared / "go"
    machine.project.settings(github={"comments": False})
    machine.scenes["exec"] = [bash(f"touch {go}.asked; until test -f {go}; do sleep 0.1; done"), *change()]
    as_on_a_terminal = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job ignores it
    run = machine.spawn("sequantctl", "run", 1, stderr=subprocess.PIPE, preexec_fn=as_on_a_terminal)
    eventually(go.with_suffix(".asked").exists)
    run.send_signal(signal.SIGINT)
    assert "the work continues" in run.communicate()[1]
    assert run.returncode == 130

    refused(machine, "wait", 1, "--timeout", 1, code=124, says="not finished")
    assert (machine.status()["status"], machine.status()["phase"]) == ("in_progress", "exec")
    assert "spec ✓ exec ● qa ·" in machine.ctl("status").stdout
    watch = machine.spawn("sequantctl", "status", "--watch", "--json", stdout=subprocess.PIPE)
    go.touch()
    assert any('"status":"ready_for_merge"' in line for line in watch.stdout)
    assert "review PR #100" in machine.ctl("wait", 1).stdout


def test_tail_and_wait_outlast_a_restart_with_no_gap_or_repeat(machine):
    go = machine.shared / "go"
    machine.project.settings(setup=[f"touch {go}.asked; test -f {go} || sleep 600"], github={"comments": False})
    machine.start()
    run = machine.spawn("sequantctl", "run", 1, stderr=subprocess.PIPE)
    tail = machine.spawn("sequantctl", "tail", "--json", "--after", 0, stdout=subprocess.PIPE)
    seen = [json.loads(tail.stdout.readline())]
    assert any("run_started" in line for line in run.stderr)
    eventually(go.with_suffix(".asked").exists)
    go.touch()
    machine.ctl("service", "restart")

    while seen[-1]["data"].get("to") != "ready_for_merge":
        seen.append(json.loads(tail.stdout.readline()))
    assert seen == machine.events()
    assert run.wait() == 0
    assert machine.ctl("tail", "--no-follow", "--json", "-n", 2).stdout.count("\n") == 2
    assert machine.ctl("tail", "--no-follow").stdout.count("\n") == 20


def test_other_peoples_text_cannot_act_on_the_terminal(machine):
    machine.github.add_issue(1, "[red]Hi\x1b[2J\x07 \u202eevil[/bold]", "- [ ] AC-1: a\x1b]0;title\x07b")
    machine.project.settings(setup=[r"printf '\033[2Jboom'; false"], github={"comments": False})
    outputs = [machine.ctl("run", 1, code=1), machine.ctl("status"), machine.ctl("status", 1)]

    for done in outputs:
        assert "[red]Hi evil[/bold]" in done.stdout
        assert not set("\x1b\x07\u202e") & set(done.stdout + done.stderr)


def test_the_client_reports_its_version_and_loads_none_of_the_daemons_libraries(machine):
    assert machine.ctl("--version").stdout == f"sequantctl {__version__}\n"
    code = "import sys, sequantctl.registry as r; list(r.Commands().values()); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], env=machine.env, capture_output=True, text=True).stdout
    assert "sequantctl.commands.status" in loaded.split()
    assert not {"trio", "httpx", "sqlite_utils", "dulwich", "claude_agent_sdk"} & set(loaded.split())


def test_status_imports_no_other_command_and_no_slow_part_of_rich(machine):
    code = "import sys, sequantctl.app, sequantctl.commands.status; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], env=machine.env, capture_output=True, text=True
    ).stdout.split()
    assert [name for name in loaded if name.startswith("sequantctl.commands.")] == ["sequantctl.commands.status"]
    assert not {"rich.console", "rich.table", "rich.text", "anyio", "pydantic"} & set(loaded)
