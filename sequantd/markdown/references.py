"""Finds the references to issues and pull requests in plain text, such as `#1`, `acme/widgets#1` and URLs."""

import re
from collections.abc import Iterator

from sequantd.model.refs import IssueRef, PullNumber, Repo
from sequantd.model.servers import Site

PART = r"(?!\.+[/#!]|-/)[\w.-]{1,100}"  # of a repository's name. It is not `.` or `..`, nor GitLab's `-`
OWNER = r"\w[\w.-]{0,99}"
PAGE = r"(?:-/)?(?P<page>issues|work_items|pulls?|merge_requests)"


def reference_pattern(site: Site) -> re.Pattern[str]:
    """Returns the pattern of a reference on the site.

    A URL of another server is none, because an issue's text must not be able to send the daemon there.
    """
    name = rf"{OWNER}/{PART}"
    if site.has_nested_groups:
        name = rf"{OWNER}(?:/{PART}){{1,20}}?"
    signs = "#!" if site.has_pull_sign else "#"
    server = re.escape(site.url.partition("://")[2])
    return re.compile(
        r"(?<![\w.&-])(?:"
        rf"(?:(?<!/)(?P<name>{name}))?(?P<sign>[{signs}])"
        rf"|https?://(?:www\.)?{server}/(?P<url_name>{name})/{PAGE}/"
        r"|GH-"
        r")(?P<number>[1-9]\d{0,9})(?![^\W_])",
        re.I | re.ASCII,
    )


def references_in(text: str, repo: Repo, site: Site) -> Iterator[IssueRef]:
    """Yields what the text refers to, in order. `repo` is the one that the text is in."""
    for match in reference_pattern(site).finditer(text):
        target = repo
        name = match["name"] or match["url_name"]
        if name:
            owner, _, last_part = name.rpartition("/")
            target = Repo(repo.host, owner, last_part)
        number = int(match["number"])
        if match["sign"] == "!" or (match["page"] or "").lower() == "merge_requests":
            yield IssueRef.of_pull(target, PullNumber(number), site.words)
        else:
            yield IssueRef.of_issue(target, number)
