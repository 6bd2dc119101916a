"""Checking what the daemon's token may do in a project, as far as GitLab tells without a write."""

from typing import Any

from sequantd.errors import HttpError
from sequantd.forge.gitlab.api import GitLabApi
from sequantd.forge.gitlab.replies import ProjectReply, TokenReply
from sequantd.protocol import Diagnosis

GRANT_ACCESS = "Give the daemon a token with the scope api, of a user with the role Developer or higher"
TURN_ON = "Turn that on in the project's settings, under General"
PAID_FEATURES = '"blocked by" links and a second reviewer need a paid tier, while `Depends on #1` works on any'


async def diagnose(api: GitLabApi, name: str) -> Diagnosis:
    """Return the first problem with the token's access to the project, or else that there is none."""
    try:
        login = (await api.own_user()).username
        project = await api.project()
        turned_off = _turned_off(project)
        if turned_off:
            return Diagnosis(name, "failed", f"{api.repo} has turned its {turned_off} off", TURN_ON)
        for listing in ("issues", "merge_requests"):
            await api.rest.get_page(f"{api.path}/{listing}", list[Any])
        can_write = await api.we_can_write()
    except HttpError as error:
        return Diagnosis(name, "failed", f"the token cannot read {api.repo}: {error}", GRANT_ACCESS)
    scopes = await _scopes(api)
    if scopes and "api" not in scopes:
        return Diagnosis(name, "failed", f"{login}'s token lacks the scope api", GRANT_ACCESS)
    if project.archived:
        return Diagnosis(name, "failed", f"{api.repo} is archived", "Unarchive it")

    has_ci = project.builds_access_level != "disabled"
    refusal = await _refusal(api, "pipelines") if has_ci else None
    if refusal:
        detail = f"the token cannot read the pipelines of {api.repo}, so CI never counts as passed: {refusal}"
        return Diagnosis(name, "failed", detail, GRANT_ACCESS)
    if not can_write:
        detail = f"{login} is below the role Developer in {api.repo}, so no comments are posted"
        return Diagnosis(name, "warning", detail, "Ask for that role, or push to a fork by making it `origin`")
    if not has_ci:
        return Diagnosis(name, "warning", f"{api.repo} has turned CI/CD off, so no CI is read", TURN_ON)
    if not project.autoclose_referenced_issues:
        detail = f"a merge does not close its issue in {api.repo}"
        return Diagnosis(name, "warning", detail, 'Turn on "Auto-close referenced issues on default branch"')

    about_token = "the token has the scope api"
    if not scopes:
        about_token = "GitLab does not tell what this kind of token may write"
    return Diagnosis(name, "ok", f"{login} has write access to {api.repo}; {about_token}; {PAID_FEATURES}")


def _turned_off(project: ProjectReply) -> str | None:
    if project.issues_access_level == "disabled":
        return "issues"
    if project.merge_requests_access_level == "disabled":
        return "merge requests"
    return None


async def _scopes(api: GitLabApi) -> list[str]:
    """Return none for an OAuth token, and for one that has fine-grained permissions instead."""
    try:
        token = await api.rest.get("/personal_access_tokens/self", TokenReply)
    except HttpError:
        return []
    return [scope for scope in token.scopes if scope != "granular"]


async def _refusal(api: GitLabApi, listing: str) -> HttpError | None:
    try:
        await api.rest.get_page(f"{api.path}/{listing}", list[Any])
    except HttpError as error:
        return error
    return None
