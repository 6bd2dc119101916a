"""Turns what `merge-check` found into its report, and posts that on the pull requests."""

from typing import Final

from sequantd.commands.merge_check.candidates import Candidate
from sequantd.engine.runtime import Runtime
from sequantd.engine.trial import SendProgress, Trial
from sequantd.errors import Outage, StepError
from sequantd.forge.render.merge_report import merge_comment
from sequantd.model import events as ev
from sequantd.protocol import BranchView, Grade, MergeReport, MergeVerdict, OverlapView
from sequantd.workflow.state import State

COMMENT_KIND: Final = "merge-check"  # a later report replaces the comment of an earlier one


def build_report(candidates: list[Candidate], overlaps: list[OverlapView], trial: Trial) -> MergeReport:
    """Grade each branch, and all together. A command that failed counts against every branch that was merged."""
    failed = [f"`{result.command}` {result.outcome} with all merged" for result in trial.results if not result.passed]
    branches = tuple(_branch_view(candidate, failed) for candidate in candidates)
    return MergeReport(
        verdict=_verdict({branch.verdict for branch in branches}),
        base=trial.base,
        commit=trial.commit,
        issues=branches,
        overlaps=tuple(overlaps),
        results=tuple(trial.results),
    )


async def post_report(runtime: Runtime, state: State, report: MergeReport, progress: SendProgress) -> None:
    """Post the report on an issue's pull request. The client is told if that cannot be done."""
    repo = state.run.target.repo
    words = state.run.target.forge
    pr = state.publication.pr
    if repo is None or pr is None:
        await progress(f"note: {state.ref.short_name} has no {words.pull} to post on")
        return
    body = merge_comment(report)
    for branch in report.issues:
        body = runtime.log.secrets.mask(body, branch.ref)
    runtime.log.append(state.ref, ev.CommentRequested(COMMENT_KIND))
    try:
        url = await runtime.hosts.forge(repo).put_comment(pr.number, COMMENT_KIND, body)
    except (Outage, StepError) as error:
        runtime.log.append(state.ref, ev.CommentFailed(COMMENT_KIND, str(error)))
        await progress(f"note: nothing was posted on {words.pull_name(pr.number)}: {error}")
        return
    runtime.log.append(state.ref, ev.CommentPosted(COMMENT_KIND, url))
    await progress(f"posted {url}")


def _branch_view(candidate: Candidate, failed_with_all_merged: list[str]) -> BranchView:
    state = candidate.state
    failures = list(candidate.failures)
    if candidate.merged:
        failures += failed_with_all_merged
    return BranchView(
        ref=state.ref,
        issue=state.ref.number,
        branch=state.run.target.remote_branch,
        commit=candidate.commit,
        pr=state.publication.pr,
        verdict=_grade(failures, candidate.warnings),
        reasons=(*failures, *candidate.warnings),
        conflicts=tuple(candidate.conflicts),
        ci=candidate.ci,
        forge=state.run.target.forge,
    )


def _grade(failures: list[str], warnings: list[str]) -> Grade:
    if failures:
        return "FAIL"
    if warnings:
        return "WARN"
    return "PASS"


def _verdict(grades: set[Grade]) -> MergeVerdict:
    if "FAIL" in grades:
        return "BLOCKED"
    if "WARN" in grades:
        return "NEEDS_ATTENTION"
    return "READY"
