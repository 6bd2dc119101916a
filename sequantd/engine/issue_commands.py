"""Connects the sequencer to an issue: to its worktree, its services and its stream in the log."""

from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from pathlib import Path

from sequantd.engine.context import Context
from sequantd.engine.project_commands import RunCommand, ScratchWorktree, Sequencer
from sequantd.engine.restore import unchanged
from sequantd.engine.workplace import SETUP
from sequantd.git.worktree import Edits
from sequantd.model import events as ev
from sequantd.model.options import Service
from sequantd.model.results import CheckEdit, CommandResult
from sequantd.process.disk import require_room
from sequantd.process.environment import Environment


def branch_sequencer(ctx: Context) -> Sequencer:
    """Return a sequencer that runs commands in the issue's own worktree."""
    reporter = _LogReporter(ctx, ctx.worktree, clean=False)
    return Sequencer(ctx.runtime, ctx.workplace, _IssueWorktree(ctx), reporter, ctx.running)


def clean_sequencer(ctx: Context, where: str) -> Sequencer:
    """Return a sequencer that runs commands in the issue's clean checkout. `where` names what that holds."""
    worktree = ctx.branch.clean_checkout.worktree
    workplace = replace(ctx.workplace, worktree=worktree.path, clean=True)
    reporter = _LogReporter(ctx, worktree.path, clean=True, where=where)
    return Sequencer(ctx.runtime, workplace, ScratchWorktree(worktree, ctx.bare_branch), reporter, ctx.running)


@dataclass(frozen=True)
class _IssueWorktree:
    """The `CommandWorktree` that holds the issue's work, none of which may be lost."""

    ctx: Context

    async def run_and_undo(self, run: RunCommand) -> tuple[CommandResult, Edits | None]:
        async with unchanged(self.ctx) as undone:
            result = await run()
        return result, undone.edits

    def recording_service(self) -> AbstractAsyncContextManager[None]:
        return self.ctx.bare_branch.worktree.recording_service()

    async def with_git(self, env: Environment, name: str) -> Environment:
        return await self.ctx.bare_branch.with_private_git(env, name)


@dataclass(frozen=True)
class _LogReporter:
    """The `Reporter` that writes to the issue's stream."""

    ctx: Context
    worktree: Path
    clean: bool  # the worktree is the clean checkout
    where: str = ""  # such as "on the base"

    def output_file(self, name: str) -> Path:
        return self.ctx.output_file(name)

    async def service_starting(self, service: Service) -> None:
        await self.ctx.append(ev.ServiceStarted(service.name, service.after_setup, self.clean))
        self.ctx.progress(f"service: {service.up}")

    async def service_ready(self, service: Service, result: CommandResult) -> None:
        await self.ctx.append(ev.ServiceReady(service.name, result.duration))

    async def service_failed(self, service: Service) -> None:
        require_room(self.worktree)  # a full disk is logged as a wait, and not as the service's failure

    def service_stopping(self, service: Service) -> None:
        self.ctx.progress(f"service: {service.down}")

    async def command_starting(self, purpose: str, command: str) -> None:
        if self.clean and purpose == SETUP:
            self.ctx.progress(f"{purpose} in the clean checkout: {command}")
        elif self.where:
            self.ctx.progress(f"{purpose} {self.where}: {command}")
        else:
            self.ctx.progress(f"{purpose}: {command}")

    async def check_edited(self, edit: CheckEdit) -> None:
        pass  # the step logs the edits with the results

    async def note(self, text: str) -> None:
        self.ctx.progress(f"note: {text}")
