"""`sequantctl check`: run a repository's services, setup and checks on its base, as a run there would."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from msgspec.structs import replace

from sequantd.admission.base_branch import checked_base
from sequantd.admission.preflight import without_agent
from sequantd.admission.project import Project
from sequantd.commands.context import Daemon
from sequantd.commands.reply import Send
from sequantd.engine.runtime import Runtime
from sequantd.engine.trial import SendProgress, Trial, open_trial
from sequantd.errors import Outage, StepError, UserError
from sequantd.model.options import Flags
from sequantd.protocol import CheckReply, CheckRequest
from sequantd.settings.layers import setting_warnings
from sequantd.settings.run_files import RunFiles, save_run_files


async def check(request: CheckRequest, daemon: Daemon, send: Send) -> None:
    """Answer a `check` request: a reply for each thing that it starts, and then one with the results."""

    async def progress(doing: str) -> None:
        await send(CheckReply(doing=doing))

    project = await daemon.projects.open(Path(request.cwd))
    daemon.runtime.registries.forget()  # the user may just have installed a package manager
    async with project_trial(daemon.runtime, project, request.base, progress, find_hosts=request.find_hosts) as trial:
        if request.find_hosts:
            await trial.run_commands()  # its results are not kept, since a run may not reach those hosts
        else:
            await trial.check_base(cached=request.cached)
        hosts = tuple(await trial.hosts())
    await send(CheckReply(more=False, base=trial.base, commit=trial.commit, results=tuple(trial.results), hosts=hosts))


@asynccontextmanager
async def project_trial(
    runtime: Runtime, project: Project, base: str | None, progress: SendProgress, *, find_hosts: bool = False
) -> AsyncIterator[Trial]:
    """Open a trial with the settings that a run in this project would get. A checkout has one trial at a time.

    With `find_hosts` it has a private network whatever the settings say, and that lets every public host through.
    """
    root = project.checkout.root
    name = f"{root}/check#0"  # users see this in the names of its directories, as check-0-<digest>
    flags = Flags(base=base)
    preflight = await without_agent(runtime, name, project, flags, has_forge=False)
    notes = setting_warnings(project.layers, flags, preflight.options, root) + preflight.notes
    target = project.target(None)
    options = replace(preflight.options, base=await checked_base(project.checkout, target, preflight.options))
    if find_hosts:
        options = replace(options, sandbox=replace(options.sandbox, network="allowlist"))
    for note in notes:
        await progress(f"note: {note}")

    if runtime.lock(name).locked():
        await progress("waiting for another check of this repository")
    async with runtime.lock(name):
        save_run_files(runtime.paths, name, preflight.run_files)
        try:
            async with open_trial(runtime, name, target, options, progress, any_public_host=find_hosts) as trial:
                yield trial
        except StepError as error:
            raise error.as_user_error("failed") from error
        except Outage as outage:
            raise UserError(str(outage), "Nothing was checked. Check the network, and try again.", "failed") from outage
        finally:
            save_run_files(runtime.paths, name, RunFiles())  # which removes the file, and the secrets in it
