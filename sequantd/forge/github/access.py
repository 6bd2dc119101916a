"""What the daemon's token may do in a repository, as far as GitHub tells without a write."""

from typing import Any

from sequantd.errors import HttpError
from sequantd.forge.github.rest import Rest
from sequantd.forge.github.trust import Trust
from sequantd.model.refs import Repo
from sequantd.protocol import Diagnosis

GRANT = "Give the token write access to Contents, Issues and Pull requests, and read access to Actions and statuses"


async def diagnose(rest: Rest, repo: Repo, name: str) -> Diagnosis:
    path = f"/repos/{repo.owner}/{repo.name}"
    trust, refresh = Trust(rest, path), f"Run `gh auth refresh --hostname {repo.host} --scopes repo,workflow`"
    try:
        me, scopes = await rest.login(), await rest.scopes()
        about = await rest.get(path, dict[str, Any])
        for listing in ("issues", "pulls"):
            await rest.get_page(f"{path}/{listing}", list[Any])
    except HttpError as error:
        return Diagnosis(name, "failed", f"the token cannot read {repo}: {error}", GRANT)
    if scopes is not None and not ("repo" in scopes or ("public_repo" in scopes and not about.get("private"))):
        return Diagnosis(name, "failed", f"{me}'s token lacks the scope repo", refresh)
    if about.get("archived"):
        return Diagnosis(name, "failed", f"{repo} is archived", "Unarchive it")
    if not await trust.can_write(me):
        detail = f"{me} has no write access to {repo}, so no comments are posted"
        return Diagnosis(name, "warning", detail, "Ask for access, or push to a fork by making it `origin`")
    if scopes is not None and "workflow" not in scopes:
        detail = f"{me}'s token lacks the scope workflow, so it cannot push a change to .github/workflows over HTTPS"
        return Diagnosis(name, "warning", detail, refresh)
    how = "GitHub does not tell what this kind of token may write" if scopes is None else "the token has the scopes"
    return Diagnosis(name, "ok", f"{me} has write access to {repo}; {how}")
