"""A repository's environment and services, with the real daemon and the real agent."""

import pytest

from sequantctl.demo.model import bash, report
from tests.support.machine import alive, eventually, pid_in
from tests.support.repos import write_files


@pytest.mark.soak
def test_the_agent_gets_the_projects_variables_and_wrapper_but_signs_in_as_the_daemon(machine):
    write_files(machine.root, {"credentials/NPM_TOKEN": "npm-secret-0123456789\n"})
    machine.env["CREDENTIALS_DIRECTORY"] = str(machine.root / "credentials")
    elsewhere = f"ANTHROPIC_BASE_URL={machine.github.url}"  # where the agent would find no model
    seen = 'echo "$APP_ENV $WRAPPED $NPM_TOKEN $ANTHROPIC_API_KEY"'
    machine.project.settings(
        env={"APP_ENV": "test", "ANTHROPIC_API_KEY": "the-projects-key"},
        passEnv=["NPM_TOKEN"],
        wrapper=f"env WRAPPED=yes {elsewhere}",
        checks=[f"{seen} | tee {machine.shared}/checks"],
    )
    machine.scenes["spec"] = [bash(f"{seen} > {machine.shared}/agent"), report(plan="The plan.")]
    machine.configure()
    machine.ctl("run", 1)

    agent, checks = ((machine.shared / name).read_text().split() for name in ("agent", "checks"))
    assert checks == ["test", "yes", "npm-secret-0123456789", "the-projects-key"]
    assert agent[:3] == checks[:3]
    assert "the-projects-key" not in agent
    assert "npm-secret" not in str(machine.events())


@pytest.mark.soak
def test_after_a_sigkill_no_service_is_left_and_the_next_daemon_runs_down_before_up(machine):
    pid, calls, go = (machine.shared / name for name in ("pid", "calls", "go"))
    up = f"echo up >> {calls}; echo $$ > {pid}; exec sleep 600"
    machine.project.settings(
        services={"up": up, "ready": f"test -s {pid}", "down": f"echo down >> {calls}; rm {pid}"},
        setup=[f"touch {go}.asked; until test -f {go}; do sleep 0.05; done"],
    )
    machine.configure()
    daemon = machine.start()
    machine.ctl("enqueue", 1)
    service = pid_in(pid)  # services run outside the sandbox
    eventually(go.with_suffix(".asked").exists)

    daemon.kill()
    daemon.wait()
    eventually(lambda: not alive(service))
    go.touch()
    machine.start()
    machine.ctl("wait", 1)
    assert calls.read_text().split() == ["up", "down", "up", "down"]
