"""What a forge calls itself and its pull requests."""

from sequantd.model.value import Identifier, Value


class ForgeWords(Value):
    """The words that messages use for a forge. The defaults are GitHub's."""

    name: Identifier = "GitHub"
    pull: Identifier = "pull request"
    pull_abbreviation: Identifier = "PR"
    pull_sign: Identifier = "#"  # what stands before a pull request's number

    @property
    def numbers_pulls_apart(self) -> bool:
        """Whether an issue and a pull request can have the same number."""
        return self.pull_sign != "#"

    def pull_name(self, number: int) -> str:
        """Return a pull request's short name, such as `PR #12` or `MR !12`."""
        return f"{self.pull_abbreviation} {self.pull_sign}{number}"


DEFAULT_WORDS = ForgeWords()
