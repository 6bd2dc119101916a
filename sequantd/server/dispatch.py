"""Passing each request to its function in `commands/`."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import assert_never

from sequantd import protocol as p
from sequantd.admission.projects import Projects
from sequantd.commands.adopt import adopt
from sequantd.commands.approve import approve
from sequantd.commands.backtest import backtest
from sequantd.commands.cancel import cancel
from sequantd.commands.check import check
from sequantd.commands.clean import clean
from sequantd.commands.context import Daemon
from sequantd.commands.details import details
from sequantd.commands.diff import diff
from sequantd.commands.doctor import doctor
from sequantd.commands.enqueue import enqueue
from sequantd.commands.import_ import import_
from sequantd.commands.intake import intake_add, intake_list, intake_remove
from sequantd.commands.logs import logs
from sequantd.commands.merge_check.command import merge_check
from sequantd.commands.pause import pause
from sequantd.commands.prompt import prompt
from sequantd.commands.ready import ready
from sequantd.commands.rebuild import rebuild
from sequantd.commands.reject import reject
from sequantd.commands.release import release
from sequantd.commands.reply import Send
from sequantd.commands.resume import resume
from sequantd.commands.retry import retry
from sequantd.commands.service import drain, ping, stop
from sequantd.commands.stats import stats
from sequantd.commands.status import status
from sequantd.commands.tail import tail
from sequantd.commands.take import take
from sequantd.commands.triage.command import triage
from sequantd.engine.runtime import Runtime
from sequantd.errors import LogUnwritable, Outage, StepError, UserError

# The requests that ask the forge about a pull request, and may then open a run on its work.
MayReopen = p.AdoptRequest | p.EnqueueRequest | p.RetryRequest | p.ReadyRequest | p.PromptRequest
ChangesManyIssues = p.EnqueueRequest | p.RetryRequest | p.ResumeRequest | p.ReleaseRequest | p.CancelRequest


class Handlers:
    """Carries out the requests that the listener has decoded."""

    def __init__(
        self, runtime: Runtime, projects: Projects, sign_in: Callable[[], p.SignIn], stop: Callable[[], None]
    ) -> None:
        self._daemon = Daemon(runtime, projects, sign_in, stop)

    async def handle(self, request: p.AnyRequest, send: Send) -> None:
        """Carry out one request. Every failure that is no bug is raised as a `UserError`."""
        if request.ssh_auth_sock:
            self._daemon.projects.use_ssh_agent(request.ssh_auth_sock)
        try:
            with ExitStack() as stack:
                if isinstance(request, MayReopen):
                    stack.enter_context(self._daemon.runtime.cleanups.postponed())
                if isinstance(request, ChangesManyIssues):
                    stack.enter_context(self._daemon.log.keeping_states())
                await _dispatch(request, self._daemon, send)
        except StepError as error:
            raise error.as_user_error() from error
        except Outage as outage:
            when = f"in {outage.retry_after:.0f} seconds" if outage.retry_after else "later"
            raise UserError(str(outage), f"Nothing was queued; try again {when}.", "failed") from outage
        except OSError as error:
            raise UserError(
                f"the daemon could not use a file: {error}",
                "Check that it exists, and that you may read and write it.",
                "failed",
            ) from error
        except LogUnwritable as error:
            raise UserError(str(error), "Nothing was changed; free some disk space and try again.", "failed") from error


async def _dispatch(request: p.AnyRequest, daemon: Daemon, send: Send) -> None:
    match request:
        case p.AdoptRequest():
            await adopt(request, daemon, send)
        case p.ApproveRequest():
            await approve(request, daemon, send)
        case p.BacktestRequest():
            await backtest(request, daemon, send)
        case p.CancelRequest():
            await cancel(request, daemon, send)
        case p.CheckRequest():
            await check(request, daemon, send)
        case p.CleanRequest():
            await clean(request, daemon, send)
        case p.DetailsRequest():
            await details(request, daemon, send)
        case p.DiffRequest():
            await diff(request, daemon, send)
        case p.DoctorRequest():
            await doctor(request, daemon, send)
        case p.DrainRequest():
            await drain(request, daemon, send)
        case p.EnqueueRequest():
            await enqueue(request, daemon, send)
        case p.ImportRequest():
            await import_(request, daemon, send)
        case p.IntakeAddRequest():
            await intake_add(request, daemon, send)
        case p.IntakeListRequest():
            await intake_list(request, daemon, send)
        case p.IntakeRemoveRequest():
            await intake_remove(request, daemon, send)
        case p.LogsRequest():
            await logs(request, daemon, send)
        case p.MergeCheckRequest():
            await merge_check(request, daemon, send)
        case p.PauseRequest():
            await pause(request, daemon, send)
        case p.PingRequest():
            await ping(request, daemon, send)
        case p.PromptRequest():
            await prompt(request, daemon, send)
        case p.ReadyRequest():
            await ready(request, daemon, send)
        case p.RebuildRequest():
            await rebuild(request, daemon, send)
        case p.RejectRequest():
            await reject(request, daemon, send)
        case p.ReleaseRequest():
            await release(request, daemon, send)
        case p.ResumeRequest():
            await resume(request, daemon, send)
        case p.RetryRequest():
            await retry(request, daemon, send)
        case p.StatsRequest():
            await stats(request, daemon, send)
        case p.StatusRequest():
            await status(request, daemon, send)
        case p.StopRequest():
            await stop(request, daemon, send)
        case p.TailRequest():
            await tail(request, daemon, send)
        case p.TakeRequest():
            await take(request, daemon, send)
        case p.TriageRequest():
            await triage(request, daemon, send)
        case _:
            assert_never(request)
