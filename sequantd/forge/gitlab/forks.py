"""Finding the project that a merge request's branch is in. GitLab names it by its id, and we by its owner."""

from sequantd.errors import StepError
from sequantd.forge.gitlab.api import GitLabApi
from sequantd.forge.gitlab.replies import DEVELOPER, MergeRequestReply, ProjectReply
from sequantd.forge.gitlab.rest import escaped


class Forks:
    """A project and its forks."""

    def __init__(self, api: GitLabApi) -> None:
        self._api = api
        self._rest = api.rest

    async def source_of(self, reply: MergeRequestReply) -> ProjectReply | None:
        """Return None for a fork that was deleted, or that the token cannot see."""
        if reply.source_project_id is None:
            return None
        return await self._rest.get_if_shown(f"/projects/{reply.source_project_id}", ProjectReply)

    async def owner_of(self, reply: MergeRequestReply) -> str:
        """Return the namespace of the project that a merge request is from, or "" if that is not shown."""
        if not reply.is_from_fork:
            return _target_namespace(reply)
        source = await self.source_of(reply)
        if source is None:
            return ""
        return source.namespace

    async def owners_of(self, replies: list[MergeRequestReply]) -> list[str]:
        """Return the same for a whole page, with one request at most. It is "" for a fork that we cannot push to."""
        namespaces: dict[int | None, str] = {reply.target_project_id: _target_namespace(reply) for reply in replies}
        if any(reply.is_from_fork for reply in replies):
            namespaces |= {fork.id: fork.namespace for fork in await self._open_to_us()}
        return [namespaces.get(reply.source_project_id, "") for reply in replies]

    async def owned_by(self, owner: str, name: str | None) -> ProjectReply:
        """Return the project itself if it is that owner's and no `name` is given, or else their fork."""
        project = await self._api.project()
        if name is None and owner.lower() in (self._api.repo.owner.lower(), project.namespace.lower()):
            return project
        # A fork may have any name. One of a fork is not listed, and is found only if it has kept its name.
        forks = [fork for fork in await self._open_to_us() if fork.namespace.lower() == owner.lower()]
        if name is None and len(forks) == 1:
            return forks[0]
        path = f"{owner}/{name or self._api.repo.name}"
        fork = await self._rest.get_if_shown(f"/projects/{escaped(path)}", ProjectReply)
        if fork is None:
            message = f"GitLab shows no fork of {self._api.repo} in {owner} to the daemon's token."
            raise StepError("pr_creation", message, "Give the token's user the role Developer in the fork")
        return fork

    async def _open_to_us(self) -> list[ProjectReply]:
        return await self._rest.get_all(f"{self._api.path}/forks", list[ProjectReply], min_access_level=str(DEVELOPER))


def _target_namespace(reply: MergeRequestReply) -> str:
    return reply.references.full.rpartition("/")[0]
