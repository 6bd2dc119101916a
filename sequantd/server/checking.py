"""From a `check` request to the state that a run in that repository would begin with."""

from pathlib import Path

from msgspec.structs import replace

from sequantd.actors.context import Services
from sequantd.actors.trial import Tell, trial
from sequantd.errors import Outage, Refusal, StepError
from sequantd.protocol import CheckReply, CheckRequest
from sequantd.server.admission import Admission
from sequantd.server.bases import checked_base
from sequantd.server.projects import Projects
from sequantd.workflow.issue import Issue
from sequantd.workflow.options import Flags
from sequantd.workflow.state import Run, State, Work


async def check(
    request: CheckRequest, services: Services, projects: Projects, admission: Admission, tell: Tell
) -> None:
    project, flags = await projects.open(Path(request.cwd)), Flags(base=request.base)
    ref = f"{project.checkout.root}/check#0"  # no issue has that number
    options, env, notes = admission.options(ref, project, flags, has_forge=False)
    target = project.target(None)
    options = replace(options, base=await checked_base(project.checkout, target, options))
    for note in notes:
        await tell(CheckReply(doing=f"note: {note}"))

    if services.lock(ref).locked():
        await tell(CheckReply(doing="waiting for another check of this repository"))
    async with services.lock(ref):
        services.environments.keep(ref, env)
        try:
            await trial(services, State(ref, Run(0, 0, Issue("", ""), target, flags, options), Work()), tell)
        except StepError as error:
            raise Refusal(
                error.failure.message.rstrip("."), f"{error.failure.remedy or 'Try again'}.", "failed"
            ) from error
        except Outage as outage:
            raise Refusal(str(outage), "Nothing was checked.", "failed") from outage
        finally:
            services.environments.keep(ref, {})
