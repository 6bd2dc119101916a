"""From a `check` request to the state that a run in that repository would begin with."""

from pathlib import Path

from msgspec.structs import replace

from sequantd.admission.base_branch import checked_base
from sequantd.admission.preflight import without_agent
from sequantd.admission.projects import Project, Projects
from sequantd.commands.reply import Send
from sequantd.engine.runtime import Runtime
from sequantd.engine.trial import Alter, Tell, TrialResult, trial
from sequantd.errors import Outage, StepError, UserError
from sequantd.model.issue import Issue
from sequantd.model.options import Flags
from sequantd.model.refs import IssueRef
from sequantd.protocol import CheckReply, CheckRequest
from sequantd.settings.layers import cautions
from sequantd.settings.run_files import RunFiles, save_run_files
from sequantd.workflow.state import Run, State


async def check(request: CheckRequest, runtime: Runtime, projects: Projects, send: Send) -> None:
    project = await projects.open(Path(request.cwd))
    tried = await try_on(request.base, runtime, project, lambda doing: send(CheckReply(doing=doing)))
    await send(CheckReply(more=False, base=tried.base, commit=tried.commit, results=tried.results))


async def try_on(
    base: str | None, runtime: Runtime, project: Project, tell: Tell, alter: Alter | None = None
) -> TrialResult:
    flags = Flags(base=base)
    ref = IssueRef(f"{project.checkout.root}/check#0")  # no issue has that number
    settled = await without_agent(runtime, ref, project, flags, has_forge=False)
    options, notes = (
        settled.options,
        cautions(project.layers, flags, settled.options, project.checkout.root) + settled.notes,
    )
    target = project.target(None)
    options = replace(options, base=await checked_base(project.checkout, target, options))
    for note in notes:
        await tell(f"note: {note}")

    if runtime.lock(ref).locked():
        await tell("waiting for another check of this repository")
    async with runtime.lock(ref):
        save_run_files(runtime.paths, ref, settled.run_files)
        try:
            return await trial(runtime, State(ref, Run(0, 0, Issue("", ""), target, flags, options)), tell, alter)
        except StepError as error:
            raise error.as_user_error("failed") from error
        except Outage as outage:
            raise UserError(str(outage), "Nothing was checked.", "failed") from outage
        finally:
            save_run_files(runtime.paths, ref, RunFiles())
