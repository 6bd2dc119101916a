"""What each request does."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import assert_never

import trio

from sequantd import protocol as p
from sequantd.admission.cancel import cancel
from sequantd.admission.pending_runs import PendingRuns
from sequantd.admission.pipeline import Admission
from sequantd.admission.projects import Projects
from sequantd.commands import intake
from sequantd.commands.check import check
from sequantd.commands.clean import Cleaning
from sequantd.commands.doctor import Doctor
from sequantd.commands.import_ import import_state
from sequantd.commands.logs import logs
from sequantd.commands.merge_check.command import merge_check
from sequantd.commands.prompt import prompt
from sequantd.commands.reply import Send
from sequantd.commands.resume import resume
from sequantd.commands.status import Overview
from sequantd.commands.tail import tail
from sequantd.commands.take import ByHand
from sequantd.engine.runtime import Runtime
from sequantd.errors import LogUnwritable, Outage, StepError, UserError
from sequantd.model.events import QueuePaused
from sequantd.scheduler.daemon_state import DAEMON


class Handlers:
    def __init__(
        self, runtime: Runtime, projects: Projects, sign_in: Callable[[], p.SignIn], stop: Callable[[], None]
    ) -> None:
        self._runtime, self._log, self._projects, self._stop = runtime, runtime.log, projects, stop
        self._admission = Admission(runtime, projects)
        self._by_hand = ByHand(runtime, projects, self._admission)
        self._overview = Overview(runtime, sign_in)
        self._reply = self._overview.reply

    async def handle(self, request: p.AnyRequest, send: Send) -> None:
        if request.ssh_auth_sock:
            self._projects.heard_of(request.ssh_auth_sock)
        try:
            await self._dispatch(request, send)
        except StepError as error:
            raise error.as_user_error() from error
        except Outage as outage:
            when = f"in {outage.retry_after:.0f} seconds" if outage.retry_after else "later"
            raise UserError(str(outage), f"Nothing was queued; try again {when}.", "failed") from outage
        except OSError as error:
            raise UserError(f"the daemon could not use a file: {error}", "Check its environment.", "failed") from error
        except LogUnwritable as error:
            raise UserError(str(error), "Nothing was changed; make room and try again.", "failed") from error

    async def _dispatch(self, request: p.AnyRequest, send: Send) -> None:
        log = self._log
        match request:
            case p.PingRequest():
                await send(p.DaemonReply(os.getpid()))
            case p.EnqueueRequest():
                batch = await self._admission.enqueue(request)
                views = self._admission.preview(batch) if request.dry_run else log.views(batch.refs)
                await send(self._reply(views, batch.runs, batch.notes))
            case p.RetryRequest():
                await send(self._about(await self._admission.retry(request)))
            case p.ReadyRequest():
                await send(self._about(await self._admission.ready(request)))
            case p.ImportRequest():
                await send(self._about(await import_state(request, self._runtime, self._projects)))
            case p.ApproveRequest():
                await send(self._about(await self._by_hand.approve(request)))
            case p.TakeRequest():
                await send(await self._by_hand.take(request, lambda ref: self._reply(log.views([ref]), [ref])))
            case p.ReleaseRequest():
                await send(self._about(await self._by_hand.release(request)))
            case p.DiffRequest():
                await send(await self._by_hand.diff(request))
            case p.CheckRequest():
                await check(request, self._runtime, self._projects, send)
            case p.MergeCheckRequest():
                await merge_check(request, self._runtime, self._projects, send)
            case p.IntakeAddRequest():
                await send(await intake.add(request, self._runtime, self._projects))
            case p.IntakeRemoveRequest():
                await send(await intake.remove(request, self._runtime, self._projects))
            case p.IntakeListRequest():
                await send(intake.listing(self._runtime))
            case p.CleanRequest():
                cleaning = Cleaning(self._runtime, dry_run=request.dry_run)
                refs = await self._projects.known(request.discard, Path(request.cwd))
                await send(await (cleaning.discard(refs) if refs else cleaning.clean()))
            case p.CancelRequest():
                refs = await self._projects.known(request.issues, Path(request.cwd))
                stopped = await cancel(log, refs)
                notes = (f"{ref.short_name} had already stopped" for ref in refs if ref not in stopped)
                await send(self._reply(log.views(refs), stopped, notes))
            case p.PauseRequest():
                log.append_all({DAEMON: [] if log.daemon_state.paused else [QueuePaused()]})
                started = [entry.ref for entry in log.queue() if entry.started and not entry.wait]
                await send(self._reply(log.views(started)))
            case p.ResumeRequest():
                batch = await resume(request, self._runtime.clock(), log, self._projects, self._admission)
                await send(self._reply(log.views(tuple(batch.runs)), batch.runs, batch.notes))
            case p.StatusRequest():
                refs = await self._projects.known(request.issues, Path(request.cwd))
                await send(
                    self._reply(log.views(refs or None))
                    if refs or request.all
                    else self._overview.current(request.each)
                )
            case p.TailRequest():
                await tail(request, log, self._projects, send)
            case p.PromptRequest():
                ref = await self._projects.one(request.issue, request.cwd)
                id, batch = await prompt(ref, request, self._runtime, self._admission)
                await send(p.PromptedReply(id, self._about(batch)))
            case p.LogsRequest():
                await send(logs(log, await self._projects.known(request.issues, Path(request.cwd)), request))
            case p.StatsRequest():
                await send(p.StatsReply(*log.stats(request)))
            case p.DoctorRequest():
                await send(await Doctor(self._runtime, self._projects, request).examine())
            case p.RebuildRequest():
                await send(p.RebuiltReply(events=log.seq, issues=log.rebuild()))
            case p.DrainRequest():
                async with self._runtime.drain.drained():
                    await send(p.DaemonReply(os.getpid()))
                    await trio.sleep_forever()
            case p.StopRequest():
                await send(p.DaemonReply(os.getpid()))
                self._stop()
            case _:
                assert_never(request)

    def _about(self, batch: PendingRuns) -> p.IssuesReply:
        return self._reply(self._log.views(batch.refs), batch.changed, batch.notes)
