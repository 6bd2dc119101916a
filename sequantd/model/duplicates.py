"""Other people's pull requests that close an issue, and what a run does about them."""

from typing import Literal

from sequantd.model.forge_words import ForgeWords
from sequantd.model.refs import PullNumber
from sequantd.model.value import Identifier, Value

DuplicateAction = Literal["ignore", "note", "block"]


class Duplicate(Value):
    """Someone else's open or merged pull request that closes the issue."""

    number: PullNumber
    url: Identifier
    author: str
    merged: bool = False

    def describe(self, forge: ForgeWords) -> str:
        """Return its name, author, state and address."""
        state = "open"
        if self.merged:
            state = "merged"
        return f"{forge.pull_name(self.number)} by {self.author} ({state}): {self.url}"


class DuplicatePolicy(Value):
    """What a run does about duplicates. A stored run that has no policy does not look for any."""

    action: DuplicateAction = "ignore"
    overridden: tuple[PullNumber, ...] = ()  # a person has retried the issue in spite of these
