"""The preset for the agent that `run.acp.command` starts, of which nothing more is known."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from sequantd.agents.acp import ANY_OTHER
from sequantd.agents.acp.preset import Launch, Preset
from sequantd.agents.driver import Job
from sequantd.agents.installed_program import find_program
from sequantd.agents.model_access import reaching_the_model
from sequantd.agents.model_hosts import model_host
from sequantd.agents.session_directories import SessionDirectory
from sequantd.errors import UNDER_SYSTEMD, StepError, UserError
from sequantd.model.options import AgentSettings
from sequantd.process import runner
from sequantd.process.environment import Environment
from sequantd.variables import EVERY_CHILD, NEVER_PASSED, secrets_in, select

API_ADDRESSES = ("*_BASE_URL", "*_API_BASE", "*_API_URL", "*_ENDPOINT", "*_HOST")


class OtherPreset(Preset):
    """Its sign-in is the variables of `run.acp.passEnv` and the paths of `run.acp.read`."""

    name = "acp"
    capabilities = ANY_OTHER
    sign_in_remedy = f"Name its key in run.acp.passEnv {UNDER_SYSTEMD}, or its stored sign-in in run.acp.read"

    async def require_program(self, settings: AgentSettings, cwd: Path, environment: Environment) -> None:
        if not settings.command:
            raise _no_command().as_user_error()
        # It need not have a `--version`.
        found = await runner.capture(["/bin/sh", "-c", 'command -v "$0"', settings.command], cwd, environment)
        if found.returncode:
            raise UserError(f"{settings.command} is not installed", "Install it, or correct run.acp.command.")

    def why_key_is_inside(self, settings: AgentSettings, model: str | None) -> str | None:
        if self._own_variables(settings) or settings.read:
            return "the daemon does not know how the agent of run.acp.command signs in"
        return None

    def _own_variables(self, settings: AgentSettings) -> dict[str, str]:
        variables = select(self.environ, settings.pass_env)
        for name in select(variables, NEVER_PASSED, EVERY_CHILD):
            del variables[name]
        for _, secret in secrets_in(variables):
            self.add_secret(secret)
        return variables

    @asynccontextmanager
    async def launch(self, job: Job, session: SessionDirectory, files: Path) -> AsyncIterator[Launch]:
        settings = job.agent_settings
        if not (settings and settings.command):
            raise _no_command()
        own = self._own_variables(settings)
        # A name that the daemon lacks is pinned too, or the repository could choose the agent's server.
        pinned: dict[str, str | None] = {
            name: None for name in settings.pass_env if not select(self.basic_variables, [name])
        }
        pinned |= own
        environment = job.environment.with_defaults(self.basic_variables)
        program = find_program(job, environment.variables)
        shown = [*map(self._expanded, settings.read), *program.paths]
        addresses = select(own, API_ADDRESSES)
        hosts = [model_host(name, url) for name, url in addresses.items() if url.startswith(("http://", "https://"))]
        async with reaching_the_model(job.network, None, hosts, self.basic_variables):
            command = [*program.command, *settings.extra_args]
            yield Launch(command, environment.showing(read=shown), pinned, model=job.model, preface=job.standing)

    def _expanded(self, path: str) -> Path:
        if path.startswith("~"):
            return Path(f"{self.home}{path.removeprefix('~')}")
        return Path(path)


def _no_command() -> StepError:
    remedy = 'Set run.acp.command to the program and its arguments, such as ["qwen", "--acp"]'
    return StepError("environment", "The agent acp has no command.", remedy)
