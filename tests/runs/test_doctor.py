"""`doctor` looks for programs where a run would: in a new worktree, with the wrapper and the sandbox."""

import pytest

from sequantd import protocol as p
from tests.support.repos import executable


@pytest.fixture
def examine(world):
    async def diagnose(name, job):
        return p.Diagnosis(name, "ok", await world.shell(job, "cat app.txt; echo $GREETING $SEQUANTD_SANDBOX"))

    async def examine():
        checks = (await world.ask(p.DoctorRequest, path="")).checks
        assert list(world.paths.worktrees.glob("*")) == []
        assert len(world.project.git("worktree", "list").splitlines()) == 1
        return {check.name: f"{check.status}: {check.detail} → {check.remedy}" for check in checks}

    world.agent.diagnose = diagnose
    return examine


async def test_the_agent_is_tried_on_the_base_with_a_runs_variables_and_sandbox(world, examine):
    world.project.push({"app.txt": "pushed\n"})
    world.project.settings(env={"GREETING": "hello"})
    world.github.add_rule("creation", branches="feature/*")

    found = await examine()

    assert found["agent"].split()[:4] == ["ok:", "pushed", "hello", "1"]
    assert found["rules"].startswith("failed: the push would be refused")


@pytest.mark.soak
@pytest.mark.parametrize("how", ["by its path", "as an interpreter", "as the wrapper"])
async def test_what_the_sandbox_hides_fails_until_the_remedy_is_followed(world, examine, how):
    tool = world.project.root / "home/tools/own-tool"
    executable(tool, 'exec "$@"')
    script = world.project.root / "bin/script"
    script.write_text(f"#!{tool}\n")
    script.chmod(0o755)
    settings = {
        "by its path": {"checks": [f"{tool} true"]},
        "as an interpreter": {"checks": ["script"]},
        "as the wrapper": {"wrapper": str(tool)},
    }
    world.project.settings(**settings[how])

    assert f'failed: the sandbox does not show {tool} → Add "{tool.parent}" to' in (await examine())["PATH"]
    world.user_settings(sandbox={"read": [str(tool.parent)]})
    assert (await examine())["PATH"].startswith("ok")


@pytest.mark.soak
@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"wrapper": "./committed.sh"}, "ok"),
        ({"wrapper": "./untracked.sh"}, "failed: the wrapper fails"),
        ({"wrapper": "echo"}, "failed: the wrapper does not run the command"),
        ({"setup": ["true"], "checks": ["own-tool"]}, "failed: the daemon does not find own-tool"),
        ({"setup": ["true"], "checks": ["own-tool"], "env": {"PATH": "${SEQUANT_WORKTREE}/bin:${PATH}"}}, "warning"),
        ({"setup": ["own-tool"], "env": {"PATH": "${SEQUANT_WORKTREE}/bin:${PATH}"}}, "failed: the daemon does not"),
    ],
)
async def test_only_what_a_new_worktree_has_counts(world, examine, settings, expected):
    for name in ("committed.sh", "untracked.sh"):
        executable(world.project.checkout / name, 'exec "$@"')
    world.project.git("add", "committed.sh")
    world.project.git("commit", "-qm", "Add a wrapper")
    world.project.git("push", "-q", "origin", "HEAD")
    world.project.settings(**settings)

    assert (await examine())["PATH"].startswith(expected)
