"""Finds what a text points to outside its code: images, other addresses, and issues."""

import html
import re
from dataclasses import dataclass

from sequantd.markdown.parser import CODE_OR_COMMENT, MARKDOWN
from sequantd.model.refs import IssueRef, Repo

URL = r"https?://[^\s<>\"'()\[\]]{1,2000}"
LINK = re.compile(
    rf"(?P<bang>!?)\[(?P<label>[^\[\]]{{0,200}})\]\(\s{{0,9}}<?(?P<target>{URL})"  # [label](URL) or ![label](URL)
    rf"|<img\b[^<>]{{0,500}}?\ssrc\s{{0,9}}=\s{{0,9}}[\"']?(?P<source>{URL})"
    rf"|(?P<bare>{URL})",
    re.I,
)
NUMBER = r"(?P<number>[1-9]\d{0,9})\b"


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


def issues_named_in(markdown: str, repo: Repo) -> list[IssueRef]:
    """Return the repository's issues and pull requests that the text names, each once and in order."""
    name = re.escape(f"{repo.owner}/{repo.name}")
    starts = rf"#|GH-|{name}#|https?://(?:www\.)?{re.escape(repo.host)}/{name}/(?:issues|pull)/"
    found = re.finditer(rf"(?<![\w/&.-])(?:{starts}){NUMBER}", _outside_code(markdown), re.I | re.A)
    return list(dict.fromkeys(IssueRef.of_issue(repo, int(match["number"])) for match in found))


def issues_elsewhere_in(markdown: str, repo: Repo) -> list[str]:
    """Return the issues and pull requests of the host's other repositories that the text names, as `owner/name#1`."""
    address = rf"https?://(?:www\.)?{re.escape(repo.host)}/"
    pattern = rf"(?<![\w/&.-])(?:{address})?(?P<name>[\w-]{{1,39}}/[\w.-]{{1,100}})(?:#|/issues/|/pull/){NUMBER}"
    found = re.finditer(pattern, _outside_code(markdown), re.I | re.A)
    own = f"{repo.owner}/{repo.name}".lower()
    return [f"{match['name']}#{match['number']}" for match in found if match["name"].lower() != own]


def _outside_code(markdown: str) -> str:
    """Return the text without its code. The addresses of links such as `[log][1]` come last."""
    found: dict[str, dict[str, dict[str, str]]] = {}
    blocks = [token.content for token in MARKDOWN.parse(markdown, found) if token.type in ("inline", "html_block")]
    defined = [reference["href"] for reference in found.get("references", {}).values()]
    return "\n".join([*(CODE_OR_COMMENT.sub(" ", block) for block in blocks), *defined])
