"""Steps that others can see: the push, the pull request and the comments."""

import logging
import posixpath
import re
from contextlib import suppress
from dataclasses import replace

from sequantd.engine.agent_job import mutations
from sequantd.engine.context import Context
from sequantd.engine.steps.worktree import unchanged
from sequantd.errors import HookFailed, HttpError, Outage, StepError
from sequantd.forge.render import texts
from sequantd.git import file_types
from sequantd.model import events as ev
from sequantd.model.artifacts import artifact_failure
from sequantd.model.failures import bullet_list
from sequantd.paths import SCRATCH
from sequantd.workflow.steps import PostComment

logger = logging.getLogger(__name__)

TEMPLATE_PLACES = (".github", "", "docs")  # in the order that GitHub looks
TEMPLATE = re.compile(r"pull_request_template(\.md|\.txt)?", re.I)


async def push(ctx: Context) -> None:
    if await _was_closed(ctx):
        return
    await _require_no_artifact(ctx)
    await _require_no_secret(ctx)
    head = ctx.state.tip.head
    await ctx.append(ev.PushRequested(head))
    try:
        async with unchanged(ctx):  # the branch is pushed by its name, and a hook judges the files
            await ctx.branch.push()
    except HookFailed as no:
        await ctx.append(ev.HookRejected("push", no.what, no.output))
    else:
        await ctx.append(ev.BranchPushed(head))


async def open_pr(ctx: Context) -> None:
    if await _was_closed(ctx):
        return
    await ctx.append(ev.PrRequested())
    public = replace(ctx, state=ctx.public_state)
    template = ctx.mask(await _template(ctx))
    draft = texts.proposal(public.state, template, await mutations(public), _private(ctx), await _sensitive(ctx))
    # The text also quotes identifiers, such as commands and paths, which the state does not mask.
    pr = await ctx.forge.put_pull_request(replace(draft, title=ctx.mask(draft.title), body=ctx.mask(draft.body)))
    known = ctx.state.publication.pr and ctx.state.publication.pr.number == pr.number
    await ctx.append(ev.PrUpdated(pr.number, pr.url) if known else ev.PrOpened(pr.number, pr.url))


async def post_comment(ctx: Context, step: PostComment) -> None:
    state, is_reply = ctx.state, step.kind == "reply"
    kind = texts.reply_kind(state) if is_reply else step.kind
    await ctx.append(ev.CommentRequested(step.kind))
    try:
        body = ctx.mask(texts.comment(ctx.public_state, step))
        if is_reply and state.publication.pr:
            url = await ctx.forge.put_comment(state.publication.pr.number, kind, body)
        else:
            url = await ctx.runtime.hosts.tracker(state.ref).put_comment(state.ref, kind, body)
    except Exception as error:  # whatever the cause, a comment never fails a run
        if is_reply and isinstance(error, Outage):
            raise  # someone is waiting for it, and nothing later would try again
        if not isinstance(error, Outage | StepError):
            logger.exception("the %s comment on %s could not be posted", step.kind, ctx.state.ref)
        await ctx.append(ev.CommentFailed(step.kind, str(error)))
    else:
        await ctx.append(ev.CommentPosted(step.kind, url))


async def _require_no_artifact(ctx: Context) -> None:
    """A person's commits have not been through the daemon's staging."""
    if found := await ctx.branch.artifacts():
        heading = "Nothing was pushed, since the commits hold what does not belong in one"
        failure = artifact_failure(heading, found, ctx.state.run.options.commit)
        raise StepError(failure.category, failure.message, failure.remedy)


async def _require_no_secret(ctx: Context) -> None:
    known = ctx.runtime.log.secrets
    if leaks := await ctx.branch.leaks(known.of(None), known.of(ctx.state.ref)):
        remedy = "Remove it, with `prompt` or with `take` and `release`, or list the file under secrets.allow"
        raise StepError(
            "secret", bullet_list("Nothing was pushed, since the commits may hold a secret", tuple(leaks[:10])), remedy
        )


async def _sensitive(ctx: Context) -> list[str]:
    tip = ctx.state.tip
    return file_types.matching(await ctx.branch.history.changed_paths(tip.base, tip.head), file_types.STEERING)


async def _was_closed(ctx: Context) -> bool:
    """Since the last poll. A push would bring its deleted branch back, and a second pull request would follow."""
    with suppress(HttpError):  # the token's fault is reported when the pull request is written
        if ctx.state.publication.pr and (pull := await ctx.forge.pull(ctx.state.publication.pr.number)) and pull.closed:
            if ctx.state.publication.stacked_on:
                raise Outage("the pull request was closed, and the next poll will tell what that means for the stack")
            await ctx.append(pull.closed)
            return True
    return False


def _private(ctx: Context) -> dict[str, str]:
    """Paths of this machine that a check's output may hold, and what is shown in their place."""
    home, scratch = ctx.runtime.environments.base.get("HOME", "/"), ctx.runtime.paths.worktree(ctx.state.ref)
    return {f"{scratch}{SCRATCH}": ".", ctx.state.run.target.checkout: "."} | ({home: "~"} if home != "/" else {})


async def _template(ctx: Context) -> str:
    history, base = ctx.branch.history, ctx.state.tip.base
    for directory in TEMPLATE_PLACES:
        for name in filter(TEMPLATE.fullmatch, await history.names(base, directory)):
            if file := await history.file(base, posixpath.join(directory, name)):
                return file[1]
    return ""
