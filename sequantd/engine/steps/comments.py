"""The step that posts a comment, on the issue or on the pull request."""

import logging

from sequantd.engine.context import Context
from sequantd.engine.public_text import public
from sequantd.errors import HttpError, Outage, StepError
from sequantd.forge.render import comments, replies
from sequantd.model import events as ev
from sequantd.workflow.delayed_comments import may_try_again
from sequantd.workflow.steps import PostComment
from sequantd.workflow.visibility import goes_on_pull

logger = logging.getLogger(__name__)


async def post_comment(ctx: Context, step: PostComment, *, late: bool = False) -> None:
    """Post a comment. Whatever goes wrong with it, the run does not fail. After an outage, a poll posts it `late`."""
    await ctx.append(ev.CommentRequested(step.kind))
    on_pull = goes_on_pull(ctx.state, step)
    try:
        url = await _post(ctx, step, on_pull=on_pull)
    except Exception as error:
        if step.kind in ("reply", "answer") and isinstance(error, Outage):
            raise  # a reviewer is waiting for it, so the run does too
        if not isinstance(error, Outage | StepError):
            logger.exception("the %s comment on %s could not be posted", step.kind, ctx.state.ref)
        will_retry = isinstance(error, Outage) and may_try_again(ctx.state)
        await ctx.append(ev.CommentFailed(step.kind, str(error), will_retry=will_retry, late=late, on_pull=on_pull))
    else:
        await ctx.append(ev.CommentPosted(step.kind, url, late=late, on_pull=on_pull))


async def _post(ctx: Context, step: PostComment, *, on_pull: bool) -> str:
    state = ctx.public_state
    if step.kind == "reply":
        return await _reply_to_review(ctx)
    if step.kind == "answer":
        reply = replies.request_reply(state)
        return await _put(ctx, reply.kind, reply.body, on_pull=on_pull)

    if step.ending and on_pull and state.comments.stop_is_on_issue:
        await _put(ctx, step.kind, comments.gone_on_comment(state), on_pull=False)
    return await _put(ctx, step.kind, comments.comment(state, step), on_pull=on_pull)


async def _reply_to_review(ctx: Context) -> str:
    """Reply in each thread, and in the conversation to whatever is left. Return the last reply's URL."""
    state = ctx.public_state
    url = ""
    unreachable = []
    for comment in replies.threads_to_reply_in(state):
        assert state.publication.pr and comment.thread
        reply = replies.thread_reply(state, comment)
        body = public(ctx, reply.body)
        try:
            url = await ctx.forge.reply_in_thread(state.publication.pr.number, comment.thread.id, reply.kind, body)
        except HttpError:  # the thread was deleted, or the token's user has an unsent review
            unreachable.append(comment)
    rest = replies.review_reply(state, unreachable)
    if rest:
        url = await _put(ctx, rest.kind, rest.body, on_pull=True)
    return url


async def _put(ctx: Context, kind: str, body: str, *, on_pull: bool) -> str:
    state = ctx.state
    if on_pull and state.publication.pr:
        return await ctx.forge.put_comment(state.publication.pr.number, kind, public(ctx, body))
    return await ctx.runtime.hosts.tracker(state.ref).put_comment(state.ref, kind, public(ctx, body))
