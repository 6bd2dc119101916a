"""Finds what a text points to outside its code: images, other addresses, and issues."""

import html
import re
from dataclasses import dataclass

from sequantd.markdown.parser import CODE_OR_COMMENT, MARKDOWN
from sequantd.markdown.references import references_in
from sequantd.model.refs import IssueRef, Repo
from sequantd.model.servers import Site

URL = r"https?://[^\s<>\"'()\[\]]{1,2000}"
# Some servers link to an upload by its path alone.
URL_OR_PATH = r"(?:https?://|/|attachments/|uploads/)[^\s<>\"'()\[\]]{1,2000}"
LINK = re.compile(
    rf"(?P<bang>!?)\[(?P<label>[^\[\]]{{0,200}})\]\(\s{{0,9}}<?(?P<target>{URL_OR_PATH})"  # [a](URL) or ![a](URL)
    rf"|<img\b[^<>]{{0,500}}?\ssrc\s{{0,9}}=\s{{0,9}}[\"']?(?P<source>{URL_OR_PATH})"
    rf"|(?P<bare>{URL})",
    re.I,
)


@dataclass(frozen=True)
class Link:
    """An address in a text."""

    url: str
    label: str = ""
    is_image: bool = False  # the text shows it in place


def links_in(markdown: str) -> list[Link]:
    """Return the addresses, in order."""
    links = []
    for match in LINK.finditer(_outside_code(markdown)):
        if match["target"]:
            links.append(Link(html.unescape(match["target"]), match["label"], is_image=bool(match["bang"])))
        elif match["source"]:
            links.append(Link(html.unescape(match["source"]), is_image=True))
        else:
            links.append(Link(match["bare"].rstrip(".,;:!?*_")))
    return links


def issues_named_in(markdown: str, repo: Repo, site: Site) -> list[IssueRef]:
    """Return the issues and pull requests, of any repository on the site, that the text names: each once, in order."""
    return list(dict.fromkeys(references_in(_outside_code(markdown), repo, site)))


def _outside_code(markdown: str) -> str:
    """Return the text without its code. The addresses of links such as `[log][1]` come last."""
    found: dict[str, dict[str, dict[str, str]]] = {}
    blocks = [token.content for token in MARKDOWN.parse(markdown, found) if token.type in ("inline", "html_block")]
    defined = [reference["href"] for reference in found.get("references", {}).values()]
    return "\n".join([*(CODE_OR_COMMENT.sub(" ", block) for block in blocks), *defined])
