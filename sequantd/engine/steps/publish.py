"""The steps that other people can see: the push, the pull request and the comments."""

import logging
import re
from contextlib import suppress
from dataclasses import dataclass, replace

from sequantd.engine.agent_job import mutations
from sequantd.engine.context import Context
from sequantd.engine.pull_status import leave_merged_parents, refresh_pull
from sequantd.engine.remote_branch import push_branch
from sequantd.engine.restore import unchanged
from sequantd.errors import DiskFull, HookFailed, HttpError, LogUnwritable, MissingBaseError, Outage, StepError
from sequantd.forge.render import texts
from sequantd.git import file_types
from sequantd.git.history import History
from sequantd.model import events as ev
from sequantd.model.artifacts import artifact_failure
from sequantd.model.failures import bullet_list
from sequantd.workflow.delayed_comments import may_try_again
from sequantd.workflow.steps import PostComment

logger = logging.getLogger(__name__)

MAX_LISTED_SECRETS = 10


async def push(ctx: Context) -> None:
    """Push the branch, unless its commits hold something that must not be published."""
    if await _pull_was_closed(ctx):
        return
    head = ctx.state.tip.head
    commits = await ctx.branch.signer.unpublished(head, ctx.state.tip.base)
    await _require_no_artifact(ctx, commits)
    await _require_no_secret(ctx, commits)
    await ctx.append(ev.PushRequested(head))
    try:
        async with unchanged(ctx):  # a hook checks the files, and may change them
            await push_branch(ctx)
    except HookFailed as failure:
        await ctx.append(ev.HookRejected("push", failure.sha, failure.output))
    else:
        await ctx.append(ev.BranchPushed(head))


async def open_pr(ctx: Context) -> None:
    """Open the pull request, or bring its description up to date."""
    if await _pull_was_closed(ctx):
        return
    await ctx.append(ev.PrRequested())
    public = replace(ctx, state=ctx.public_state)
    template = await ctx.forge.pull_template(_CommitFiles(ctx.branch.history, ctx.state.tip.base))
    draft = texts.pull_request(
        public.state,
        closing_line=ctx.forge.closing_line(await ctx.runtime.hosts.tracker(ctx.state.ref).locate(ctx.state.ref)),
        template=ctx.mask(template),
        mutations=await mutations(public),
        sensitive_paths=await _sensitive_paths(ctx),
    )
    # The text also quotes identifiers, such as commands and paths, which the state does not mask.
    draft = replace(draft, title=ctx.mask(draft.title), body=_public(ctx, draft.body))
    try:
        pr = await ctx.forge.put_pull_request(draft)
    except StepError as error:
        if draft.base == ctx.state.base.branch and not await ctx.branch.base_remote.tip(draft.base):
            raise MissingBaseError(draft.base) from error
        raise
    known = ctx.state.publication.pr
    if known and known.number == pr.number:
        await ctx.append(ev.PrUpdated(pr.number, pr.url))
    else:
        await ctx.append(ev.PrOpened(pr.number, pr.url))


async def post_comment(ctx: Context, step: PostComment, *, late: bool = False) -> None:
    """Post a comment. Whatever goes wrong with it, the run does not fail. After an outage, a poll posts it `late`."""
    await ctx.append(ev.CommentRequested(step.kind))
    try:
        url = await _put_comment(ctx, step)
    except Exception as error:
        if step.kind == "reply" and isinstance(error, Outage):
            raise  # a reviewer is waiting for it, so the run does too
        if not isinstance(error, Outage | StepError):
            logger.exception("the %s comment on %s could not be posted", step.kind, ctx.state.ref)
        will_retry = isinstance(error, Outage) and may_try_again(ctx.state)
        await ctx.append(ev.CommentFailed(step.kind, str(error), will_retry=will_retry, late=late))
    else:
        await ctx.append(ev.CommentPosted(step.kind, url, late=late))


async def _put_comment(ctx: Context, step: PostComment) -> str:
    """Put a reply to a review on the pull request, and any other comment on the issue."""
    state = ctx.state
    body = _public(ctx, texts.comment(ctx.public_state, step))
    kind: str = step.kind
    if step.kind == "reply":
        kind = texts.reply_kind(state)
        if state.publication.pr:
            return await ctx.forge.put_comment(state.publication.pr.number, kind, body)
    return await ctx.runtime.hosts.tracker(state.ref).put_comment(state.ref, kind, body)


async def _pull_was_closed(ctx: Context) -> bool:
    """Return whether the pull request was closed since the last poll, and log what that means.

    A push would bring its deleted branch back, and a second pull request would follow.
    """
    if ctx.state.publication.pr is None:
        return False
    try:
        with suppress(HttpError):  # what is wrong with the token is reported when the pull request is written
            await refresh_pull(ctx.runtime, ctx.state.ref)
        is_orphaned = ctx.now.publication.pr is None
        if is_orphaned:  # the run goes on, to a new pull request
            leave_merged_parents(ctx.runtime, ctx.state.ref)
    except LogUnwritable as error:
        raise DiskFull(str(error)) from error
    return is_orphaned or ctx.now.publication.closed is not None


async def _require_no_artifact(ctx: Context, commits: list[str]) -> None:
    """Check the commits again, since a person's have not been through the daemon's staging."""
    artifacts = await ctx.branch.unpushed_artifacts(ctx.state.tip, commits)
    if artifacts:
        heading = "Nothing was pushed, since the commits hold what does not belong in one"
        failure = artifact_failure(heading, artifacts, ctx.state.run.options.commit)
        raise StepError(failure.category, failure.message, failure.remedy)


async def _require_no_secret(ctx: Context, commits: list[str]) -> None:
    secrets = ctx.runtime.log.secrets
    leaks = await ctx.branch.unpushed_secrets(ctx.state.tip, commits, secrets.of(None), secrets.of(ctx.state.ref))
    if leaks:
        heading = "Nothing was pushed, since the commits may hold a secret"
        remedy = "Remove it, with `prompt` or with `take` and `release`, or list the file under secrets.allow"
        raise StepError("secret", bullet_list(heading, tuple(leaks[:MAX_LISTED_SECRETS])), remedy)


async def _sensitive_paths(ctx: Context) -> list[str]:
    """Return the changed files that decide what CI, hooks or agents run."""
    tip = ctx.state.tip
    return file_types.matching(
        await ctx.branch.history.changed_paths(tip.base, tip.head), file_types.CI_AND_AGENT_CONFIG
    )


def _public(ctx: Context, text: str) -> str:
    """Return a text without secrets, and without the paths of this machine."""
    text = ctx.mask(text)
    for path, replacement in _private_paths(ctx).items():
        text = re.sub(rf"(?<![\w.-]){re.escape(path)}(?![\w-]|\.\w)", replacement, text)
    return text


def _private_paths(ctx: Context) -> dict[str, str]:
    """Return the paths of this machine that a check's output may hold, each with what to show in its place."""
    own = ctx.runtime.paths
    ref = ctx.state.ref
    paths = {
        str(own.clean_checkout(ref)): ".",
        f"{own.worktree(ref)}.base": ".",  # where an older daemon ran the new tests on the old source
        str(ctx.worktree): ".",
        ctx.state.run.target.checkout: ".",
        str(own.reports(ref)): "$SEQUANT_REPORTS",
        str(own.state): "$SEQUANTD_HOME",
    }
    home = ctx.runtime.environments.base.get("HOME", "/")
    if home != "/":
        paths[home] = "~"
    return paths


@dataclass(frozen=True)
class _CommitFiles:
    """The files of one commit, for the forge to find its template in."""

    history: History
    commit: str

    async def names(self, directory: str) -> list[str]:
        return await self.history.names(self.commit, directory)

    async def text(self, path: str) -> str | None:
        file = await self.history.file(self.commit, path)
        if file is None:
            return None
        _, text = file
        return text
