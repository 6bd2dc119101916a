"""The service under a real `systemd --user`."""

import json
import shutil
import socket
import time
from pathlib import Path

import pytest

from sequantctl import systemd
from tests.support.accounts import Gate
from tests.support.github import TOKEN
from tests.support.machine import BIN, alive, eventually
from tests.support.repos import executable, write_files
from tests.support.user_manager import RUNTIME_DIR, user_manager

UNIT = "sequantd.service"
KEY = "made-up-key-1"
PING = b'{"protocol": 1, "type": "ping"}\n'
AWKWARD = """two  "words" it's 100% %h $HOME ${HOME} $$ a\\nb \\ ; # é\n[Service]\nExecStartPre=/bin/false\r\t\x1b\\"""


@pytest.fixture(scope="module")
def manager(tmp_path_factory):
    with user_manager(tmp_path_factory.mktemp("a $home")) as manager:
        yield manager


@pytest.fixture(autouse=True)
def in_the_managers_network(manager):
    with manager.network():
        yield


@pytest.fixture
def machine(machine, manager):
    """A machine whose commands run beside the manager. The daemon's output goes to `journal`."""
    shutil.copy(machine.root / "home/.gitconfig", manager.home)
    machine.env |= manager.environ
    machine.as_user = [*manager.enter, "env", f"--chdir={machine.project.checkout}"]
    machine.journal = machine.root / "journal"
    drop_in(manager, "test", f"StandardOutput=append:{machine.journal}", "RestartSec=100ms")
    yield machine
    machine.ctl("service", "uninstall")
    machine.as_user = []
    shutil.rmtree(manager.units / f"{UNIT}.d")


def drop_in(manager, name, *settings):
    write_files(manager.units, {f"{UNIT}.d/{name}.conf": "\n".join(["[Service]", *settings, ""])})


def daemon_environment(manager):
    data = manager.inside(f"/proc/{manager.show('MainPID')}/environ").read_bytes().decode()
    return dict(entry.split("=", 1) for entry in data.split("\0") if entry)


def follow_remedy(machine, said):
    """Runs the indented lines of a message, as a user would paste them."""
    commands = "\n".join(line for line in said.splitlines() if line.startswith("    "))
    env = machine.env | {"PATH": f"{machine.env['PATH']}:{BIN}"}
    return machine.run("/bin/sh", "-ec", commands, env=env).stderr


def next_daemon(manager, after):
    """Waits until systemd has started another daemon, and returns its pid."""
    manager.wait_for("MainPID", lambda pid: pid not in (after, "0"))
    manager.wait_for("ActiveState", lambda state: state == "active")
    return manager.show("MainPID")


def test_install_starts_the_service_with_the_shells_variables_and_uninstall_removes_it(machine, manager):
    node = manager.home / "fnm/v22"
    executable(node / "bin/node", "true")
    manager.run("mkdir", "-p", f"{RUNTIME_DIR}/fnm_multishells")
    manager.run("ln", "-sfn", node, f"{RUNTIME_DIR}/fnm_multishells/7_1")
    kept = {
        "ANTHROPIC_MODEL": AWKWARD,
        "GH_CONFIG_DIR": str(machine.root / "gh"),
        "GNUPGHOME": str(machine.root / "gnupg"),
        "XDG_CONFIG_HOME": str(machine.root / "only-in-the-shell"),
        "DISABLE_TELEMETRY": "1",
    }
    path = machine.env["PATH"]
    by_hand = machine.start()
    machine.env |= kept | {"PATH": f"{RUNTIME_DIR}/fnm_multishells/7_1/bin:{path}", "SSH_AUTH_SOCK": f"{RUNTIME_DIR}/a"}
    with socket.socket(socket.AF_UNIX) as ssh_agent:
        ssh_agent.bind(str(manager.inside(machine.env["SSH_AUTH_SOCK"])))
        machine.ctl("service", "install")

    assert by_hand.wait() == 0
    assert (manager.show("ActiveState"), manager.show("UnitFileState")) == ("active", "enabled")
    assert machine.request(PING)[0]["pid"] == int(manager.show("MainPID"))
    environment = daemon_environment(manager)
    assert {name: environment.get(name) for name in kept} == kept
    assert environment["PATH"] == f"{node}/bin:{path}"
    assert machine.paths.ssh_agent.readlink() == Path(machine.env["SSH_AUTH_SOCK"])
    assert not Path(kept["XDG_CONFIG_HOME"]).exists()

    del machine.env["XDG_CONFIG_HOME"]
    assert "Removed" in machine.ctl("service", "uninstall").stderr
    assert (manager.show("LoadState"), machine.request(PING)) == ("not-found", [])
    assert list(manager.units.rglob(UNIT)) == []
    assert machine.paths.lock.read_text() == ""  # it stopped in good order
    assert machine.paths.log.exists()


def test_a_whole_issue_runs_in_the_sandbox_with_its_keys_from_credentials(machine, manager):
    key = machine.env["ANTHROPIC_API_KEY"]
    gate = Gate(machine.model, key)
    sees_no_secret = f'test -z "$ANTHROPIC_API_KEY$GH_TOKEN" && test ! -e {RUNTIME_DIR}/credentials'
    machine.confine(checks=[sees_no_secret])
    said = machine.ctl("service", "install").stderr
    assert "not passed on: ANTHROPIC_API_KEY, GH_TOKEN." in said

    said_again = follow_remedy(machine, said)

    assert "Loaded as systemd credentials: ANTHROPIC_API_KEY, GH_TOKEN." in said_again
    assert "not passed on" not in said_again
    assert manager.inside(f"{RUNTIME_DIR}/credentials/{UNIT}/GH_TOKEN").read_text() == f"{TOKEN}\n"
    del machine.env["ANTHROPIC_API_KEY"], machine.env["GH_TOKEN"]

    machine.ctl("run", 1)

    assert machine.status()["status"] == "ready_for_merge"
    assert (len(machine.github.pulls), set(gate.keys)) == (1, {key})
    public = [said, said_again, (manager.units / UNIT).read_text(), manager.systemctl("show", UNIT)]
    public += [json.dumps(daemon_environment(manager)), machine.journal.read_text()]
    assert [text for text in public if key in text or TOKEN in text] == []


def subscription_token(machine, claude):
    machine.env["CLAUDE_CODE_OAUTH_TOKEN"] = KEY


def stored_subscription(machine, claude):
    next_week = int(time.time() + 7 * 86400) * 1000
    login = {"accessToken": KEY, "refreshToken": "unused", "expiresAt": next_week, "scopes": ["user:inference"]}
    write_files(claude, {".credentials.json": json.dumps({"claudeAiOauth": login})})


def console_login(machine, claude):
    write_files(claude, {".claude.json": json.dumps({"primaryApiKey": KEY})})


def key_helper(machine, claude):
    write_files(claude, {"settings.json": json.dumps({"apiKeyHelper": f"echo {KEY}"})})


def gateway(machine, claude):
    machine.env["ANTHROPIC_AUTH_TOKEN"] = KEY


def vertex_through_a_gateway(machine, claude):
    machine.env |= {
        "CLAUDE_CODE_USE_VERTEX": "1",
        "CLAUDE_CODE_SKIP_VERTEX_AUTH": "1",  # so that it looks for no credentials of Google's
        "ANTHROPIC_VERTEX_BASE_URL": machine.env.pop("ANTHROPIC_BASE_URL"),
        "ANTHROPIC_VERTEX_PROJECT_ID": "acme",
        "CLOUD_ML_REGION": "global",
        "ANTHROPIC_CUSTOM_HEADERS": f"X-Team: tools\nAuthorization: Bearer {KEY}",
    }


@pytest.mark.soak
@pytest.mark.parametrize(
    "sign_in", [subscription_token, stored_subscription, console_login, key_helper, gateway, vertex_through_a_gateway]
)
def test_the_service_signs_in_as_the_shell_does(machine, manager, sign_in):
    gate = Gate(machine.model, KEY)
    del machine.env["ANTHROPIC_API_KEY"]
    machine.env["CLAUDE_CONFIG_DIR"] = str(machine.root / "claude")
    sign_in(machine, machine.root / "claude")
    follow_remedy(machine, machine.ctl("service", "install").stderr)

    machine.ctl("doctor")
    machine.ctl("run", 1, "--phases", "spec")

    assert set(gate.keys) == {KEY}
    assert KEY not in (manager.units / UNIT).read_text()


@pytest.mark.soak
def test_bedrocks_variables_reach_the_service(machine, manager):
    """No agent starts here, since the stand-in does not speak Bedrock's protocol."""
    bedrock = {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "eu-west-1", "AWS_PROFILE": "work"}
    machine.env |= bedrock | {"AWS_BEARER_TOKEN_BEDROCK": KEY}

    follow_remedy(machine, machine.ctl("service", "install").stderr)

    assert bedrock.items() <= daemon_environment(manager).items()
    assert manager.inside(f"{RUNTIME_DIR}/credentials/{UNIT}/AWS_BEARER_TOKEN_BEDROCK").read_text() == f"{KEY}\n"


@pytest.mark.soak
def test_a_daemon_that_is_killed_or_hangs_is_started_again(machine, manager):
    drop_in(manager, "watchdog", "WatchdogSec=3", "LimitCORE=0")
    machine.ctl("service", "install")
    first = manager.show("MainPID")

    manager.systemctl("kill", "--signal=KILL", "--kill-who=main", UNIT)
    second = next_daemon(manager, after=first)
    assert (manager.show("NRestarts"), machine.request(PING)[0]["pid"]) == ("1", int(second))

    # The manager hears from a healthy daemon again and again.
    ready = int(manager.show("ActiveEnterTimestampMonotonic"))
    manager.wait_for("WatchdogTimestampMonotonic", lambda heard: int(heard) > ready + 1e6)
    assert manager.show("MainPID") == second

    manager.systemctl("kill", "--signal=STOP", "--kill-who=main", UNIT)
    third = next_daemon(manager, after=second)
    assert (manager.show("NRestarts"), machine.request(PING)[0]["pid"]) == ("2", int(third))


def test_a_start_that_fails_gives_the_real_error(machine, manager):
    write_files(machine.paths.config, {"credentials/GH_TOKEN": TOKEN})
    (manager.units / UNIT).write_text(systemd.render(machine.paths, machine.env))
    manager.systemctl("enable", UNIT)
    machine.configure(concurrency=0)

    said = machine.ctl("enqueue", 1, code=2).stderr
    assert f"the daemon cannot start: {machine.paths.settings}: daemon.concurrency cannot be 0\nIt must be" in said
    assert (manager.show("ActiveState"), manager.show("NRestarts")) == ("failed", "0")
    assert "daemon.concurrency cannot be 0" in manager.show("StatusText")

    (machine.paths.config / "credentials/GH_TOKEN").unlink()
    assert "cannot load a credential" in machine.ctl("service", "start", code=1).stderr

    machine.ctl("service", "uninstall")
    assert UNIT not in manager.systemctl("list-units", "--all")


@pytest.mark.soak
def test_after_a_failed_start_each_remedy_works(machine, manager):
    write_files(machine.paths.config, {"credentials/GH_TOKEN": TOKEN})
    drop_in(manager, "test", "RestartSec=1h")
    machine.ctl("service", "install")
    running = manager.show("MainPID")

    machine.configure(concurrency=0)
    assert "daemon.concurrency cannot be 0" in machine.ctl("service", "install", code=2).stderr
    assert manager.show("MainPID") == running
    assert "daemon.concurrency cannot be 0" in machine.ctl("service", "restart", code=2).stderr
    machine.configure()
    assert "through systemd" in machine.ctl("service", "start").stderr

    (machine.paths.config / "credentials/GH_TOKEN").unlink()
    assert "service install` again" in machine.ctl("service", "restart", code=1).stderr
    machine.ctl("service", "install")

    unit = manager.units / UNIT
    unit.write_text(unit.read_text().replace(f"{BIN}/sequantd", f"{BIN}/moved"))
    manager.systemctl("daemon-reload")
    assert "cannot run the sequantd that the unit names" in machine.ctl("service", "restart", code=1).stderr
    machine.ctl("service", "install")
    assert manager.show("ActiveState") == "active"


def released_unit(machine, directory):
    """The lines that matter of a unit from the first release, which wrote it under the shell's XDG_CONFIG_HOME."""
    text = (
        f"# For the state directory {str(machine.paths.state)!r}\n[Service]\nType=notify\n"
        f'ExecStart="{BIN}/sequantd"\nEnvironment="SEQUANTD_HOME={machine.paths.state}"\n'
        'Environment="GH_HOST=git.example.com"\n[Install]\nWantedBy=default.target\n'
    )
    machine.env["XDG_CONFIG_HOME"] = str(directory)
    write_files(directory, {f"systemd/user/{UNIT}": text})
    return directory / "systemd/user" / UNIT


@pytest.mark.sweep
@pytest.mark.parametrize("place", ["unseen", "linked by hand", "seen"])
def test_a_unit_from_the_first_release_is_uninstalled(machine, manager, place):
    unit = released_unit(machine, manager.home / ".config" if place == "seen" else machine.root / "config")
    if place != "unseen":
        manager.systemctl("enable", "--now", unit)

    machine.ctl("service", "uninstall")

    assert (unit.exists(), list(manager.units.rglob(UNIT)), machine.request(PING)) == (False, [], [])


@pytest.mark.soak
@pytest.mark.parametrize("place", ["unseen", "linked by hand"])
def test_install_moves_a_unit_from_the_first_release_to_where_the_manager_looks(machine, manager, place):
    unit = released_unit(machine, machine.root / "config")
    if place == "unseen":
        assert "its messages go to" in machine.ctl("service", "start").stderr  # so, without systemd
    else:
        manager.systemctl("enable", "--now", unit)

    assert "no longer sets GH_HOST" in machine.ctl("service", "install").stderr

    assert not unit.exists()
    assert (manager.units / "default.target.wants" / UNIT).resolve(strict=True) == manager.units / UNIT
    assert machine.request(PING)[0]["pid"] == int(manager.show("MainPID"))


@pytest.mark.soak
def test_the_managers_own_variables_do_not_move_the_daemon(machine, manager):
    del machine.env["SEQUANTD_HOME"]
    manager.systemctl("set-environment", f"XDG_STATE_HOME={machine.root}/elsewhere")
    try:
        machine.ctl("service", "install")
        assert "No issues yet" in machine.ctl("status").stderr
    finally:
        manager.systemctl("unset-environment", "XDG_STATE_HOME")


@pytest.mark.soak
def test_an_issue_goes_on_after_its_daemon_is_killed_and_no_process_is_left(machine, manager):
    hangs_once = f"test -e {machine.shared}/check.pid || {{ {machine.tell_pid('check')}; exec sleep 600; }}"
    machine.confine(checks=[hangs_once])
    write_files(machine.paths.config / "credentials", {n: machine.env[n] for n in ("GH_TOKEN", "ANTHROPIC_API_KEY")})
    machine.ctl("service", "install")
    machine.ctl("enqueue", 1)
    check = machine.pid("check")
    first = manager.show("MainPID")

    manager.systemctl("kill", "--signal=KILL", "--kill-who=main", UNIT)

    next_daemon(manager, after=first)
    assert not alive(check)
    machine.ctl("wait", 1)
    assert machine.status()["status"] == "ready_for_merge"
    assert machine.phases() == ["spec", "exec", "qa"]


@pytest.mark.parametrize("directory", ["my tools %h é", 'it\'s "$HOME" ${HOME}\\\n'])
def test_a_program_starts_whatever_its_path_holds(manager, tmp_path, directory):
    program = tmp_path / directory / "program"
    executable(program, f'printf %s "$1" > {tmp_path}/argument')
    line = systemd.command_line([str(program), AWKWARD])
    write_files(manager.units, {"probe.service": f"[Service]\nType=oneshot\nExecStart={line}\n"})

    manager.systemctl("daemon-reload")
    manager.systemctl("start", "probe.service")

    assert (tmp_path / "argument").read_bytes().decode() == AWKWARD


@pytest.mark.soak
def test_limits_get_a_scope_only_if_that_enforces_them(machine, manager):
    """The manager has the controllers only on a machine with nothing but cgroup v2, and even then may not."""
    machine.confine(sandbox={"memoryMb": 512})
    machine.ctl("service", "install")
    controllers = manager.inside("/sys/fs/cgroup/cgroup.controllers").read_text().split()

    checks = json.loads(machine.ctl("doctor", "--json", code=1).stdout)["checks"]  # the service has no keys

    (detail,) = [check["detail"] for check in checks if check["name"] == "limits"]
    if "memory" in controllers:
        assert detail == "a systemd scope allows each issue 512 MB"
    else:
        assert detail.endswith("since your systemd does not control the cgroup's memory controller")
    eventually(lambda: "sequantd-" not in manager.systemctl("list-units", "--type=scope", "--all"))
