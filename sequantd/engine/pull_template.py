"""Finds the repository's pull request template, as the base commit has it."""

from dataclasses import dataclass, field

from sequantd.engine.context import Context
from sequantd.git.history import History


@dataclass(frozen=True)
class PullTemplate:
    path: str | None = None  # None if the repository has none
    text: str = ""


async def pull_template(ctx: Context) -> PullTemplate:
    """Return the file that the forge takes for the template."""
    if ctx.state.run.target.repo is None:
        return PullTemplate()
    files = _BaseFiles(ctx.branch.history, ctx.state.tip.base)
    text = await ctx.forge.pull_template(files)
    return PullTemplate(files.paths.get(text), text)


@dataclass(frozen=True)
class _BaseFiles:
    """A commit's files for the forge to look through. It keeps the real path of each text that it has given."""

    history: History
    commit: str
    paths: dict[str, str] = field(default_factory=dict)

    async def names(self, directory: str) -> list[str]:
        return await self.history.names(self.commit, directory)

    async def text(self, path: str) -> str | None:
        file = await self.history.file(self.commit, path)
        if file is None:
            return None
        real_path, text = file
        self.paths[text] = real_path
        return text
