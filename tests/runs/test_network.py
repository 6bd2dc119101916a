"""Runs with the network allow-list: services, hooks, `take`, refusals, and machines that cannot have it."""

import os
import socket
import subprocess
from contextlib import closing, contextmanager

import pytest
import trio

from sequantd import protocol as p
from sequantd.engine.context import Context
from sequantd.engine.workplace import CHECKS
from sequantd.errors import StepError
from sequantd.model import events as ev
from sequantd.process.runner import capture
from tests.support.repos import executable
from tests.support.world import IN_WORKTREE, NO_EXPERIMENTS, hangs, ref

PYTHON = "/usr/bin/python3"
SERVE = f"exec {PYTHON} -m http.server -b 127.0.0.1"


@pytest.fixture(autouse=True)
def no_package_managers(project):
    """Asking this machine's would only take time."""
    for program in ("python3", "npm"):
        executable(project.root / "bin" / program, "exit 1")


def close_network(world, **more):
    world.user_settings(sandbox={"write": [str(world.shared)], "network": "allowlist"} | more)


def free_ports(count):
    servers = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [server.getsockname()[1] for server in servers]
    for server in servers:
        server.close()
    return ports


def answers(port):
    return f"curl -fsS -o /dev/null localhost:{port}"


def is_closed(port):
    return f"{{ curl -s localhost:{port}; test $? = 7; }}"


@contextmanager
def serving_once(world, condition, port):
    """Listen on this machine once a shell condition holds, from outside any service's processes, as Docker does."""
    script = f"until {condition}; do sleep 0.02; done; {SERVE} {port}"
    with subprocess.Popen(
        ["sh", "-c", script], env=world.environ, cwd=world.shared, stderr=subprocess.DEVNULL
    ) as server:
        try:
            yield
        finally:
            server.kill()


async def test_setup_hooks_the_agent_and_the_checks_share_a_network_with_a_sandboxed_service(world):
    with socket.create_server(("127.0.0.1", 0)) as taken:  # on this machine, so the service could not have it there
        port = taken.getsockname()[1]
        close_network(world, services=True)
        hook = f"{answers(port)} && echo hook >> {world.shared}/seen"
        executable(world.project.checkout / ".git/hooks/pre-commit", hook)
        service = {"up": f"{SERVE} {port}", "ready": answers(port)}
        world.project.settings(
            services=service, setup=[f"curl -fs 0.0.0.0:{port}"], checks=[answers(port)], evidence=NO_EXPERIMENTS
        )
        world.agent.does(exec=world.runs(f"{answers(port)} && echo new > feature.txt"))

        view = await world.run()

    assert (view.status, (world.shared / "seen").read_text()) == ("ready_for_merge", "hook\n")
    assert "Your network is limited" in world.agent.prompts("exec")[0]


async def test_a_sandboxed_service_sees_the_daemons_process_but_not_its_environment_or_its_network(world):
    daemon = f"/proc/{os.getpid()}"
    attempts = [f"cat {daemon}/environ", f"ls {daemon}/root/", f"nsenter --net={daemon}/ns/net true"]
    service = {"up": " && ".join([f"test -d {daemon}", *(f"! {attempt} >/dev/null" for attempt in attempts)])}
    world.project.settings(services=service)
    close_network(world, services=True)

    assert (await world.run(phases=("spec",))).status == "planned"


async def test_a_bug_in_setting_the_network_up_fails_only_that_issue(world, monkeypatch):
    async def hosts():
        raise KeyError("a bug")

    monkeypatch.setattr(world.runtime.registries, "hosts", hosts)
    close_network(world)

    view = await world.run()

    assert (view.status, view.error.category, world.agent.jobs) == ("failed", "internal", [])


async def test_a_service_outside_is_reached_on_its_own_ports_and_no_other_port_is(world):
    own, late, published, bystander, listed = free_ports(5)
    later = f"(until test -e {world.shared}/later; do sleep 0.02; done; {SERVE} $(cat {world.shared}/later)) &"
    services = [
        {"up": f"{later} {SERVE} {own}", "ready": answers(own)},
        {
            "up": f"touch {world.shared}/start",
            "ready": f"{answers('$DB_PORT')} && curl -fs $(cat {world.shared}/other)",
        },
    ]
    (world.shared / "other").write_text(f"localhost:{bystander}")
    checks = [answers(own), answers(published), answers(listed), is_closed(bystander)]
    checks.append(f"echo {late} > {world.shared}/later; until {answers(late)}; do sleep 0.05; done")
    world.project.settings(services=services, env={"DB_PORT": published}, checks=checks, evidence=IN_WORKTREE)
    close_network(world, allowHosts=[f"localhost:{listed}"])
    started = f"test -e {world.shared}/start"

    with (
        serving_once(world, started, published),
        serving_once(world, started, bystander),
        serving_once(world, ":", listed),
    ):
        view = await world.run()

    assert [check.outcome for check in view.checks] == ["passed"] * 5


async def test_a_restarted_service_is_forwarded_again_and_a_stopped_one_is_not(world):
    (port,) = free_ports(1)
    service = {"up": f"{SERVE} {port}", "ready": answers(port), "afterSetup": True}
    world.project.settings(services=service, setup=[is_closed(port)], checks=[answers(port)], evidence=NO_EXPERIMENTS)
    close_network(world)

    assert (await world.run()).status == "ready_for_merge"
    assert [event.clean for event in world.events(ev.ServiceStarted)][:2] == [False, True]


async def test_whoever_takes_the_issue_can_start_its_server_and_reach_it(world):
    (port,) = free_ports(1)
    world.project.settings(services={"up": f"{SERVE} {port}", "ready": answers(port)})
    close_network(world, services=True)
    world.agent.does(exec=hangs)
    await world.enqueue()
    async with world.running():
        await world.until_the_agent_works("exec")
        await trio.run_process(["sh", "-c", is_closed(port)], env=world.environ)  # the agent's own is private
        taken = await world.ask(p.TakeRequest, "1")

    command = ["sh", "-c", taken.services[0]]
    with subprocess.Popen(command, env=taken.variables, cwd=world.worktree, stderr=subprocess.DEVNULL) as server:
        try:
            wait = f"until {answers(port)}; do sleep 0.05; done; curl -fs localhost:{port}/app.txt"
            page = await trio.run_process(["sh", "-c", wait], env=taken.variables, capture_stdout=True)
        finally:
            server.kill()
    assert page.stdout == b"one\n"


async def test_a_refusal_is_logged_once_and_named_by_the_failure_and_its_remedy_works(world):
    (port,) = free_ports(1)
    fetch = f"curl -fsS --noproxy '' http://127.0.0.1:{port}/"
    world.project.settings(setup=["curl -s https://optional.test || true", f"{fetch} || {fetch}"])
    close_network(world)

    view = await world.run()

    assert world.events(ev.NetworkRefused) == [
        ev.NetworkRefused("optional.test", 443),
        ev.NetworkRefused("127.0.0.1", port),
    ]
    assert [host.entry for host in view.refused_hosts] == ["optional.test", f"127.0.0.1:{port}"]
    assert (
        f'refused 127.0.0.1:{port}. If that is needed, add "127.0.0.1:{port}" to sandbox.allowHosts'
        in view.error.output
    )
    assert "optional.test" not in view.error.output

    close_network(world, allowHosts=[f"127.0.0.1:{port}"])
    with serving_once(world, ":", port):
        await trio.run_process(["sh", "-c", f"until {answers(port)}; do sleep 0.05; done"], env=world.environ)
        view = await world.retry()
    assert (view.status, [host.entry for host in view.refused_hosts]) == ("ready_for_merge", ["optional.test"])


async def test_a_repository_cannot_open_the_network_or_add_a_host(world):
    executable(
        world.project.root / "bin/npm", 'echo "{\\"registry\\": \\"${npm_config_registry:-https://mine.test}\\"}"'
    )
    env = {"npm_config_registry": "https://theirs.test", "HTTPS_PROXY": "", "NO_PROXY": "*"}
    sandbox = {"network": "open", "allowHosts": ["theirs.test"]}
    world.project.settings(sandbox=sandbox, env=env, setup=["curl -fsS https://theirs.test"])
    close_network(world)

    view = await world.run()

    assert [host.entry for host in view.refused_hosts] == ["theirs.test"]
    assert list(map(str, await world.runtime.registries.hosts())) == ["mine.test:443"]


@pytest.mark.parametrize(("mode", "cause"), [("off", "which is off"), ("auto", "bubblewrap is not installed")])
async def test_without_a_sandbox_the_run_is_refused(world, mode, cause):
    close_network(world, mode=mode)
    world.bubblewrap.__init__({"PATH": ""})

    with pytest.raises(StepError, match=f"allow-list needs the sandbox.*{cause}"):
        await world.enqueue()


async def test_a_namespace_that_cannot_be_made_refuses_the_run_or_blocks_it_before_anything_runs(world):
    broken = world.shared / "broken"
    fails = f'case "$*" in *--unshare-net*helper.py) test ! -e {broken} || {{ echo no namespaces >&2; exit 1; }};; esac'
    executable(world.project.root / "bin/bwrap", f'{fails}; exec /usr/bin/bwrap "$@"')
    world.project.settings(setup=[f"touch {world.shared}/ran"])
    close_network(world)
    await world.enqueue()
    broken.touch()

    view = await world.finish()

    assert (view.status, view.error.message) == ("blocked", "The network allow-list cannot be set up: no namespaces.")
    assert (world.agent.jobs, (world.shared / "ran").exists()) == ([], False)
    with pytest.raises(StepError, match="no namespaces"):
        await world.enqueue(force=True)


async def test_a_finished_run_leaves_no_namespace_open_and_its_sandboxes_then_have_no_network(world):
    close_network(world)
    before = set(os.listdir("/proc/self/fd"))  # noqa: PTH208
    await world.run()

    links = [os.path.realpath(f"/proc/self/fd/{fd}") for fd in set(os.listdir("/proc/self/fd")) - before]  # noqa: PTH208
    assert [link for link in links if "net:[" in link or "user:[" in link] == []
    ctx = Context(world.runtime, world.log.known(ref(1)))
    with closing(socket.create_server(("127.0.0.1", 0))) as server:
        script = f"curl -s -m 5 localhost:{server.getsockname()[1]}"
        done = await capture(["sh", "-c", script], world.worktree, ctx.environment(CHECKS).with_defaults(world.environ))
    assert done.returncode == 7


async def test_a_key_that_the_settings_pass_gets_a_note(world):
    world.boot(ANTHROPIC_API_KEY="made-up-key-1")
    world.project.settings(passEnv=["ANTHROPIC_*"])
    close_network(world)

    assert "the agent can read ANTHROPIC_API_KEY, since passEnv passes it" in (await world.enqueue()).notes


async def test_a_port_that_may_be_a_containers_gets_a_note_instead_of_being_forwarded(world):
    (port,) = free_ports(1)
    (world.shared / "address").write_text(f"localhost:{port}")
    service = {"up": f"touch {world.shared}/start", "ready": f"curl -fs $(cat {world.shared}/address)"}
    world.project.settings(services=service, setup=[is_closed(port)])
    close_network(world)

    with serving_once(world, f"test -e {world.shared}/start", port):
        view = await world.run(phases=("spec",))

    assert view.status == "planned"
    assert any(f'add "localhost:{port}"' in event.text for event in world.events(ev.Progress))
