"""Asking which pull requests close an issue. Gitea says so in the issue's timeline."""

from sequantd.forge.gitea.replies import TimelineEntry
from sequantd.model.refs import PullNumber


def closing_numbers(timeline: list[TimelineEntry], repository_id: int) -> list[PullNumber]:
    """Return the pull requests of that repository whose merge closes the issue, whichever branch they go into.

    The keyword may be in a title, a body or a comment. Gitea marks a reference as `neutered` once it is edited out.
    If a pull request both closes and reopens the issue, the later reference holds.
    """
    actions: dict[PullNumber, str] = {}
    for entry in timeline:
        source = entry.ref_issue
        if source is None or source.pull_request is None or source.repository is None:
            continue
        if source.repository.id == repository_id and entry.ref_action in ("closes", "reopens"):
            actions[PullNumber(source.number)] = entry.ref_action
    return [number for number, action in actions.items() if action == "closes"]
