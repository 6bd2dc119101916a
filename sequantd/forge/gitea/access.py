"""Checking what the daemon's token may do in a repository, as far as Gitea tells without a write."""

import re
from typing import Any

from sequantd.errors import HttpError
from sequantd.forge.gitea import labels
from sequantd.forge.gitea.api import GiteaApi
from sequantd.forge.gitea.replies import DirectoryEntry, RepositoryReply
from sequantd.model.options import TrustOptions
from sequantd.protocol import Diagnosis

GRANT_ACCESS = "Give the token the scopes write:repository, write:issue, read:user and read:organization"
TEMPLATE_DIRECTORIES = ("", ".forgejo", ".gitea", ".github")
YAML_TEMPLATE = re.compile(r"pull_request_template\.ya?ml", re.I)


async def trust_limitations(api: GiteaApi) -> list[str]:
    """Return a note if the token cannot find out who has write access."""
    forge = api.rest.name
    login = (await api.identity()).login
    if not (await api.repository()).permissions.admin:
        reason = f"{forge} tells only the admins of {api.repo} who has write access"
        return [f"{reason}, so only {login} and those in trust.users are trusted"]
    hidden = [team.name for team in await api.teams_that_write() if not await api.shows(f"/teams/{team.id}/members")]
    if hidden:
        reason = f"{forge} does not tell {login} who is in the teams {', '.join(hidden)}"
        return [f"{reason}, so their members may be trusted only if they are in trust.users"]
    return []


async def diagnose(api: GiteaApi, trust: TrustOptions, name: str) -> Diagnosis:
    """Return the first failure of the token's access to the repository, or else all that it lacks."""
    repo = api.repo
    try:
        login = (await api.identity()).login
        repository = await api.repository()
        unusable = _why_unusable(repository)
        if unusable:
            return Diagnosis(name, "failed", f"{repo} {unusable}", "Change that in the repository's settings")
        for listing in ("issues", "pulls"):
            await api.rest.get_page(f"{api.path}/{listing}", list[Any])
        await labels.labels_named(api, "sequant")
        about_trust = await trust_limitations(api)
        lists_runs = not repository.has_actions or await api.shows(f"{api.path}/actions/runs", limit="1")
        yaml_template = await _yaml_template(api)
    except HttpError as error:
        return Diagnosis(name, "failed", f"the token cannot read {repo}: {error}", GRANT_ACCESS)

    if not repository.permissions.push:
        detail = f"{login} has no write access to {repo}, so no comments are posted"
        remedy = "Ask for access, or push to a fork by making it `origin`"
        return Diagnosis(name, "warning", "; ".join([detail, *about_trust]), remedy)
    notes = [f"{login} has write access to {repo}", *about_trust]
    remedies = []
    if about_trust and not trust.users:
        remedies.append("List your colleagues in trust.users, or use the token of one of the repository's owners")
    if not repository.permissions.admin:
        notes.append("branch protection is found only for a branch that exists")
    if not lists_runs:
        notes.append("the token cannot list the runs of Actions, so a failed job may reach the agent without its log")
        remedies.append("For the logs, use the token of one of the repository's owners")
    if yaml_template:
        notes.append(f"{yaml_template} is a form, which the daemon does not fill in")
        remedies.append("For a template, add pull_request_template.md")
    notes.append(f"{api.rest.name} does not tell what a token may write")
    return Diagnosis(name, "warning" if remedies else "ok", "; ".join(notes), ". ".join(remedies))


def _why_unusable(repository: RepositoryReply) -> str | None:
    if repository.archived:
        return "is archived"
    if repository.external_tracker:
        return "keeps its issues in another tracker"
    if not repository.has_issues:
        return "has turned its issues off"
    if not repository.has_pull_requests:
        return "has turned its pull requests off"
    return None


async def _yaml_template(api: GiteaApi) -> str | None:
    """Return the path of a pull request template that is a form, if there is one."""
    for directory in TEMPLATE_DIRECTORIES:
        path = f"{api.path}/contents/{directory}".rstrip("/")
        for entry in await api.rest.get_if_shown(path, list[DirectoryEntry]) or ():
            if YAML_TEMPLATE.fullmatch(entry.name):
                return entry.path
    return None
