"""Checking what the daemon's token may do in a repository, as far as GitHub tells without a write."""

from typing import Any

from sequantd.errors import HttpError
from sequantd.forge.github.rest import Rest, repo_path
from sequantd.forge.github.trust import Trust
from sequantd.model.refs import Repo
from sequantd.protocol import Diagnosis

GRANT_ACCESS = (
    "Give the token write access to Contents, Issues and Pull requests, and read access to Actions and statuses"
)


async def diagnose(rest: Rest, repo: Repo, name: str) -> Diagnosis:
    """Return the first problem with the token's access to the repository, or else that there is none."""
    path = repo_path(repo)
    refresh = f"Run `gh auth refresh --hostname {repo.host} --scopes repo,workflow`"
    try:
        login = await rest.login()
        scopes = await rest.scopes()
        repository = await rest.get(path, dict[str, Any])
        for listing in ("issues", "pulls"):
            await rest.get_page(f"{path}/{listing}", list[Any])
    except HttpError as error:
        return Diagnosis(name, "failed", f"the token cannot read {repo}: {error}", GRANT_ACCESS)
    if scopes is not None and not ("repo" in scopes or ("public_repo" in scopes and not repository.get("private"))):
        return Diagnosis(name, "failed", f"{login}'s token lacks the scope repo", refresh)
    if repository.get("archived"):
        return Diagnosis(name, "failed", f"{repo} is archived", "Unarchive it")
    if not await Trust(rest, path).can_write(login):
        detail = f"{login} has no write access to {repo}, so no comments are posted"
        return Diagnosis(name, "warning", detail, "Ask for access, or push to a fork by making it `origin`")
    if scopes is not None and "workflow" not in scopes:
        detail = f"{login}'s token lacks the scope workflow, so it cannot push a change to .github/workflows over HTTPS"
        return Diagnosis(name, "warning", detail, refresh)
    about_token = "the token has the scopes"
    if scopes is None:
        about_token = "GitHub does not tell what this kind of token may write"
    return Diagnosis(name, "ok", f"{login} has write access to {repo}; {about_token}")
