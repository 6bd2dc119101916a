"""What the engine relies on from a `Runner`, and what holds for every real launch, with or without a sandbox."""

import fcntl
import os
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import trio
import trio.testing

from sequantd.process import runner
from sequantd.process.environment import Environment
from sequantd.process.sandbox.bubblewrap import HINT, Sandbox
from sequantd.process.sandbox.probe import Bubblewrap
from sequantd.variables import EVERY_CHILD, select
from tests.simulation import fake_shell

LONG = 120
# A process in a session of its own that ignores SIGTERM. Its lock shows that it lives, whatever its pid is out here.
STRAY = """setsid flock stray sh -c 'trap "" TERM; touch started; sleep 600' >/dev/null 2>&1 &
until test -e started; do sleep 0.01; done
"""


class Subject:
    """A runner, with a place to work in. A subclass names commands that the runner understands."""

    def __init__(self, directory):
        self.cwd = directory / "worktree"
        self.cwd.mkdir()
        self.output = directory / "outputs/command.log"

    async def run(self, command, timeout=LONG, env=None):
        return await self.runner.run(command, self.cwd, env or self.env, timeout, self.output)

    async def start(self, command):
        return await self.runner.start(command, self.cwd, self.env, self.output)


class Real(Subject):
    passing = "touch finished"
    failing = "echo it failed >&2; exit 1"
    slow = "sleep 600; touch finished"
    service = "sleep 600 &"

    def __init__(self, directory, environ, bwrap):
        super().__init__(directory)
        self.runner = runner.ProcessRunner({**environ, "GH_TOKEN": "decoy"})
        self.env = Environment(select(environ, EVERY_CHILD))
        if bwrap:
            self.env = replace(self.env, sandbox=Sandbox(bwrap, self.cwd, directory / "caches"))

    def finished(self):
        return (self.cwd / "finished").exists()

    def stray_lives(self):
        assert (self.cwd / "started").exists()
        with (self.cwd / "stray").open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False


class InMemory(Subject):
    passing = "install"
    failing = "test"
    slow = "install"
    service = "up"

    def __init__(self, directory):
        super().__init__(directory)
        self.effects = []
        sim = SimpleNamespace(
            begin=lambda number, intent, seconds: trio.sleep(seconds / 20),  # a command then takes a second
            point=self.effects.append,
            repo=SimpleNamespace(worktrees={1: SimpleNamespace(head="head")}, content=lambda commit, number: {"app"}),
            red_passes={1: 1},
        )
        self.runner = fake_shell.Shell(sim)
        self.env = Environment({"SEQUANT_ISSUE": "1", "SEQUANT_SLOT": "1"})

    def finished(self):
        return bool(self.effects)


async def real_subject(kind, directory, environ):
    if kind == "no sandbox":
        return Real(directory, environ, None)
    bubblewrap = Bubblewrap(environ)
    await bubblewrap.probe()
    if bubblewrap.problem:
        pytest.skip(bubblewrap.problem)
    return Real(directory, environ, bubblewrap.program)


@pytest.fixture(params=["no sandbox", "sandbox"])
async def real(request, tmp_path, environ):
    return await real_subject(request.param, tmp_path, environ)


@pytest.fixture(params=["no sandbox", "sandbox", "in memory"])
def kind(request):
    return request.param


@pytest.fixture
async def subject(kind, tmp_path, environ):
    if kind == "in memory":
        return InMemory(tmp_path)
    return await real_subject(kind, tmp_path, environ)


# Every runner


async def test_a_command_has_finished_when_its_result_is_returned(subject):
    result = await subject.run(subject.passing)
    assert (result.command, result.exit_code, result.output_file) == (subject.passing, 0, str(subject.output))
    assert subject.finished()


async def test_a_failure_is_a_result_with_the_output(subject):
    result = await subject.run(subject.failing)
    assert (result.exit_code, result.output) == (1, "it failed")


async def test_a_command_that_runs_out_of_time_is_ended_and_has_no_exit_code(subject):
    result = await subject.run(subject.slow, timeout=0.1)
    assert (result.command, result.exit_code) == (subject.slow, None)
    assert not subject.finished()


async def test_a_cancelled_command_gives_no_result(subject):
    with pytest.raises(trio.TooSlowError), trio.fail_after(0.1):
        await subject.run(subject.slow)
    assert not subject.finished()


async def test_a_service_whose_command_returns_has_not_failed_until_it_is_ended(subject):
    background = await subject.start(subject.service)
    await background.returned()
    while_up = (background.failure, background.output, background.file)
    with trio.CancelScope() as scope:
        scope.cancel()
        await background.end()
    assert while_up == (None, "", subject.output)
    assert background.failure == 143


async def test_emptying_leaves_an_empty_directory_whether_or_not_there_was_one(subject):
    directory = subject.cwd / "scratch/issue"
    await subject.runner.empty(directory)
    (directory / "data").mkdir()
    (directory / "data/rows").touch()
    await subject.runner.empty(directory)
    assert list(directory.iterdir()) == []


# Real processes


async def test_a_command_gets_its_directory_its_variables_and_its_wrapper_but_no_token(real):
    env = Environment({"GIVEN": "given"}, "env WRAPPED=wrapped", real.env.sandbox)
    result = await real.run('echo "$PWD $GIVEN $WRAPPED ${GH_TOKEN-none} ${HOME+home}"', env=env)
    assert result.output == f"{real.cwd} given wrapped none home"
    assert real.output.read_text() == f"{result.output}\n"


async def test_nothing_outlives_a_command(real):
    assert (await real.run(f"{STRAY} exit 3")).exit_code == 3
    assert not real.stray_lives()


async def test_what_a_service_leaves_running_stays_until_it_is_ended(real):
    if real.env.sandbox:
        real.env = replace(real.env, sandbox=replace(real.env.sandbox, own_pids=False))  # as for every service
    background = await real.start(STRAY)
    try:
        await background.returned()
        assert real.stray_lives()
    finally:
        await background.end()
    assert not real.stray_lives()


async def test_a_service_that_fails_says_how(real):
    background = await real.start("echo no port; exit 4")
    await background.returned()
    await background.end()
    assert (background.failure, background.output) == (4, "no port")


async def test_a_path_that_is_asked_for_can_be_used(real, tmp_path):
    source = tmp_path / "source"
    source.write_text("text")
    target = tmp_path / "target"
    target.mkdir()
    result = await real.run(f"cp {source} {target}", env=real.env.showing(read=[source], write=[target]))
    assert (result.exit_code, (target / "source").read_text()) == (0, "text")


async def test_only_a_sandbox_hides_other_paths_and_then_the_output_says_so(real, tmp_path):
    (tmp_path / "private").write_text("text")
    result = await real.run(f"cat {tmp_path}/private")
    if real.env.sandbox:
        assert not result.passed
        assert result.output.endswith(HINT)
    else:
        assert result.output == "text"


async def test_capture_passes_input_in_and_keeps_the_outputs_apart(real):
    done = await runner.capture(["sh", "-c", "cat; echo err >&2; exit 5"], real.cwd, real.env, stdin=b"in")
    assert (done.returncode, done.stdout, done.stderr) == (5, b"in", b"err\n")


async def test_capture_can_write_to_a_file(real, tmp_path):
    with (tmp_path / "file").open("wb") as file:
        await runner.capture(["echo", "out"], real.cwd, real.env, stdout=file)
    assert (tmp_path / "file").read_text() == "out\n"


async def test_truncated_output_arrives_on_stderr(real):
    done = await runner.capture(["echo", "out"], real.cwd, real.env, truncate=runner.Truncate.BOTH)
    assert (done.stdout, done.stderr) == (b"", b"out\n")


async def test_a_wrapper_cannot_change_the_pinned_variables_of_a_stream_and_nothing_outlives_it(real):
    env = replace(real.env, wrapper="env KEY=theirs UNWANTED=theirs FREE=theirs")
    command = ["sh", "-c", f'{STRAY} echo "$KEY ${{UNWANTED-unset}} $FREE"; sleep 600']
    async with runner.stream(command, real.cwd, env, pinned={"KEY": "ours", "UNWANTED": None}) as process:
        assert await process.stdout.receive_some() == b"ours unset theirs\n"
    assert not real.stray_lives()


async def test_a_launch_script_drops_the_variables_that_a_library_adds(real, tmp_path):
    runner.write_launch_script(tmp_path / "launch", Path("/usr/bin/env"))
    env = replace(real.env, wrapper="env KEY=theirs")
    variables = runner.launch_script_variables(env, pinned={"KEY": "ours"}, also_keep=["LIBRARY_*"])
    added = {"GH_TOKEN": "decoy", "LIBRARY_VERSION": "1"}
    done = await trio.run_process([tmp_path / "launch"], cwd=real.cwd, env=added | variables, capture_stdout=True)
    lines = done.stdout.decode().splitlines()
    assert {"KEY=ours", "LIBRARY_VERSION=1"} <= set(lines)
    assert "GH_TOKEN=decoy" not in lines


async def test_a_nested_command_gets_none_of_the_variables_of_the_program_that_starts_it(real):
    line = runner.nested_command_line(["sh", "-c", 'echo "$GIVEN ${GH_TOKEN-none}"'], real.env.plus({"GIVEN": "given"}))
    done = await runner.capture(line, real.cwd, Environment({"PATH": os.defpath, "GH_TOKEN": "decoy"}))
    assert done.stdout == b"given none\n"
