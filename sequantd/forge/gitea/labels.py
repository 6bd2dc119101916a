"""A repository's labels. Gitea tells their letters' case apart, and makes none by itself."""

from collections.abc import Sequence

from sequantd.errors import HttpError
from sequantd.forge.gitea.api import GiteaApi, issue_path
from sequantd.forge.gitea.replies import Label
from sequantd.model.refs import IssueRef

NEW_LABELS_COLOUR = "#ededed"


async def labels_named(api: GiteaApi, name: str) -> list[Label]:
    """Return the labels of the repository and of its organisation that have the name, in any case."""
    labels = await api.rest.get_all(f"{api.path}/labels", list[Label])
    try:
        labels += await api.rest.get_all(f"/orgs/{api.repo.owner}/labels", list[Label])
    except HttpError as error:
        if error.status != 404:  # the owner is a person
            raise
    return [label for label in labels if label.name.casefold() == name.casefold()]


async def add_labels(api: GiteaApi, ref: IssueRef, names: Sequence[str]) -> None:
    """Put labels on an issue or a pull request. One that does not exist is made, or Gitea would ignore it."""
    ids = []
    for name in names:
        existing = await labels_named(api, name)
        if existing:
            ids.append(existing[0].id)
        else:
            fields = {"name": name, "color": NEW_LABELS_COLOUR}
            ids.append((await api.rest.write("POST", f"{api.path}/labels", fields, Label)).id)
    await api.rest.send("POST", f"{issue_path(ref)}/labels", {"labels": ids})


async def remove_label(api: GiteaApi, ref: IssueRef, name: str) -> None:
    for label in await api.rest.get(f"{issue_path(ref)}/labels", list[Label]):
        if label.name == name:
            await api.rest.send("DELETE", f"{issue_path(ref)}/labels/{label.id}")
