"""Checking what the daemon's token may do in a repository, as far as GitHub tells without a write."""

from typing import Any
from urllib.parse import quote

from sequantd.errors import HttpError
from sequantd.forge.github.api import GitHubApi
from sequantd.forge.github.tokens import KeyringLocked
from sequantd.forge.hosted.rest import Rest
from sequantd.protocol import Diagnosis

GRANT_ACCESS = (
    "Give the token write access to Contents, Issues and Pull requests, and read access to Actions and Commit statuses"
)


async def diagnose(api: GitHubApi, name: str) -> Diagnosis:
    """Return the first problem with the token's access to the repository, or else that there is none."""
    rest = api.rest
    repo = api.repo
    path = api.path
    refresh = f"Run `gh auth refresh --hostname {repo.host} --scopes repo,workflow`"
    try:
        identity = await api.identity()
        scopes = None
        if not identity.is_app:
            scopes = await rest.scopes()
        repository = await rest.get(path, dict[str, Any])
        for listing in ("issues", "pulls"):
            await rest.get_page(f"{path}/{listing}", list[Any])
    except HttpError as error:
        return Diagnosis(name, "failed", f"the token cannot read {repo}: {error}", GRANT_ACCESS)
    except KeyringLocked as error:
        return Diagnosis(name, "failed", error.cause, error.remedy)
    login = identity.login or "the App"
    if scopes is not None and not ("repo" in scopes or ("public_repo" in scopes and not repository.get("private"))):
        return Diagnosis(name, "failed", f"{login}'s token lacks the scope repo", refresh)
    if repository.get("archived"):
        return Diagnosis(name, "failed", f"{repo} is archived", "Unarchive it")

    commit = f"{path}/commits/{quote(repository.get('default_branch') or 'HEAD')}"
    refusal = await _refusal(rest, f"{path}/actions/runs") or await _refusal(rest, f"{commit}/status")
    if refusal:
        detail = f"the token cannot read the CI of {repo}, so that never counts as passed: {refusal}"
        return Diagnosis(name, "failed", detail, GRANT_ACCESS)
    if not await api.we_can_write():
        detail = f"{login} has no write access to {repo}, so no comments are posted"
        return Diagnosis(name, "warning", detail, "Ask for access, or push to a fork by making it `origin`")
    if scopes is not None and "workflow" not in scopes:
        detail = f"{login}'s token lacks the scope workflow, so it cannot push a change to .github/workflows over HTTPS"
        return Diagnosis(name, "warning", detail, refresh)
    if await _refusal(rest, f"{commit}/check-runs"):
        detail = "the token cannot read check runs, so CI is read only from Actions and commit statuses"
        remedy = "If other apps check your pull requests, use a classic token, or an App's with read access to Checks"
        return Diagnosis(name, "warning", detail, remedy)

    if identity.is_app:
        return Diagnosis(name, "ok", f"{login} can read {repo}; GitHub does not tell what an App's token may write")
    about_token = "the token has the scopes"
    if scopes is None:
        about_token = "GitHub does not tell what this kind of token may write"
    return Diagnosis(name, "ok", f"{login} has write access to {repo}; {about_token}")


async def _refusal(rest: Rest, path: str) -> HttpError | None:
    """Return the error if the token may not read this. An empty repository gives other errors, which do not count."""
    try:
        await rest.get(path, dict[str, Any])
    except HttpError as error:
        if error.status == 403:
            return error
    return None
