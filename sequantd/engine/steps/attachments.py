"""The step that downloads the issue's attachments, to where its agents may read them."""

from collections.abc import Callable
from pathlib import Path

import trio

from sequantd.agents.capabilities import CAPABILITIES
from sequantd.engine.context import Context
from sequantd.errors import DownloadError
from sequantd.markdown.sanitize import without_invisible
from sequantd.model import events as ev
from sequantd.model.issue import Attachment, Download
from sequantd.model.names import digest, slug
from sequantd.text import printable

MAX_BYTES = 5_000_000
IMAGE_STARTS = {b"\x89PNG\r\n\x1a\n": "png", b"\xff\xd8\xff": "jpg", b"GIF87a": "gif", b"GIF89a": "gif"}


async def fetch_attachments(ctx: Context) -> None:
    """Download each that an earlier run has not. One that cannot be had is left out, and fails nothing."""
    downloads = []
    for attachment in ctx.state.run.issue.background.attachments:
        try:
            downloads.append(Download(attachment, file=await _download(ctx, attachment)))
        except DownloadError as error:
            downloads.append(Download(attachment, error=str(error)))
    await ctx.append(ev.AttachmentsFetched(tuple(downloads)))


async def _download(ctx: Context, attachment: Attachment) -> str:
    """Return the name of its file. That is ours, so no upload can pass for instructions or settings."""
    state = ctx.state
    agents = state.run.options.agents
    if not any(CAPABILITIES[agent].shell for agent in agents):
        raise DownloadError(f"{agents[0]} has no tool to open it with")
    directory = ctx.runtime.paths.attachments(state.ref)
    stem = f"{slug(ctx.mask(attachment.name)) or 'attachment'}-{digest(attachment.url)}"
    for present in directory.glob(f"{stem}.*"):
        return present.name
    content = await ctx.runtime.hosts.tracker(state.ref).download(state.ref.subject, attachment, MAX_BYTES)
    mask = ctx.runtime.log.secrets.masker(state.ref)
    return await trio.to_thread.run_sync(_save, content, directory, stem, mask)


def _save(content: bytes, directory: Path, stem: str, mask: Callable[[str], str]) -> str:
    suffix = _image_suffix(content)
    if suffix is None:
        if b"\0" in content or content.startswith(b"%PDF"):
            raise DownloadError("it is neither an image nor UTF-8 text")
        suffix = "txt"
        content = mask(without_invisible(printable(content.decode("utf-8-sig", errors="replace")))).encode()
    directory.mkdir(parents=True, exist_ok=True)
    partial = directory / "partial"  # so that a kill leaves no half file under the real name
    partial.write_bytes(content)
    return partial.replace(directory / f"{stem}.{suffix}").name


def _image_suffix(content: bytes) -> str | None:
    """Return the suffix of an image that a model can see. An upload's address has none."""
    if content.startswith(b"RIFF") and content[8:12] == b"WEBP":
        return "webp"
    for start, suffix in IMAGE_STARTS.items():
        if content.startswith(start):
            return suffix
    return None
