"""The steps that publish the work: the push, and the pull request."""

from contextlib import suppress
from dataclasses import replace

from msgspec import structs

from sequantd.engine.agent_job import mutations
from sequantd.engine.context import Context
from sequantd.engine.public_text import public
from sequantd.engine.pull_status import leave_merged_parents, refresh_pull
from sequantd.engine.pull_template import pull_template
from sequantd.engine.remote_branch import push_branch
from sequantd.engine.restore import unchanged
from sequantd.errors import DiskFull, HookFailed, HttpError, LogUnwritable, MissingBaseError, StepError
from sequantd.forge.forge import PullRequestDraft
from sequantd.forge.render.pull_request import REPORT, adoption_report, pull_request
from sequantd.git import file_types
from sequantd.model import events as ev
from sequantd.model.artifacts import artifact_failure
from sequantd.model.failures import bullet_list
from sequantd.model.results import PullRequest
from sequantd.workflow import visibility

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
    adopted = ctx.state.run.target.adopted
    if adopted:
        await _report_on_adopted(ctx, adopted.pr)
        return
    draft = await _draft(ctx)
    try:
        pr = await ctx.forge.put_pull_request(draft)
    except StepError as error:
        if draft.base == ctx.state.base.branch and not await ctx.branch.base_remote.tip(draft.base):
            raise MissingBaseError(draft.base) from error
        raise
    event = await _label_and_request_reviews(ctx, pr)
    await ctx.append(structs.replace(event, title=draft.text.title))


async def _draft(ctx: Context) -> PullRequestDraft:
    masked = replace(ctx, state=ctx.public_state)
    issue = await ctx.runtime.hosts.tracker(ctx.state.ref).locate(ctx.state.ref)
    template = await pull_template(ctx)
    draft = pull_request(
        masked.state,
        closing_line=ctx.forge.closing_line(issue),
        template=ctx.mask(template.text),
        mutations=await mutations(masked),
        sensitive_paths=await _sensitive_paths(ctx),
    )
    # The text also quotes identifiers, such as commands and paths, which the state does not mask.
    text = replace(
        draft.text,
        title=public(ctx, draft.text.title),
        evidence=public(ctx, draft.text.evidence),
        description=public(ctx, draft.text.description),
        details=public(ctx, draft.text.details),
    )
    return replace(draft, text=text)


async def _report_on_adopted(ctx: Context, pr: PullRequest) -> None:
    masked = replace(ctx, state=ctx.public_state)
    body = adoption_report(masked.state, mutations=await mutations(masked), sensitive_paths=await _sensitive_paths(ctx))
    await ctx.forge.put_comment(pr.number, REPORT, public(ctx, body))
    await ctx.append(ev.PrUpdated(pr.number, pr.url))


async def _label_and_request_reviews(ctx: Context, pr: PullRequest) -> ev.PrEvent:
    """Return the event that says which were taken. One that is refused fails nothing, and the next run tries again."""
    known = ctx.state.publication.pr
    is_new = known is None or known.number != pr.number
    refused = []

    labels = visibility.labels_to_add(ctx.state, is_new_pull=is_new)
    try:
        if labels:
            await ctx.forge.add_labels(pr.number, labels)
    except HttpError as error:
        refused.append(f"the labels {', '.join(labels)}: {error}")
        labels = ()

    reviewers = []
    for reviewer in visibility.reviewers_to_ask(ctx.state, is_new_pull=is_new):
        try:
            await ctx.forge.request_review(pr.number, reviewer)
            reviewers.append(reviewer)
        except HttpError as error:
            refused.append(f"the reviewer {reviewer}: {error}")

    if is_new:
        return ev.PrOpened(pr.number, pr.url, labels, tuple(reviewers), tuple(refused))
    return ev.PrUpdated(pr.number, pr.url, labels, tuple(reviewers), tuple(refused))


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
