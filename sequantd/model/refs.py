"""Names made from an issue: its ref, slug and directory."""

import hashlib
import re
import unicodedata

from sequantd.model.issue import Repo

FILE = "file:"


def issue_ref(repo: Repo, number: int) -> str:
    return f"{repo}#{number}"


def task_path(ref: str) -> str | None:
    return ref.removeprefix(FILE) if ref.startswith(FILE) else None


def issue_number(ref: str) -> int | None:
    return None if task_path(ref) else int(ref.rpartition("#")[2])


def repo_of(ref: str) -> Repo:
    *host, owner, name = ref.rpartition("#")[0].split("/")
    return Repo(host[0] if host else "github.com", owner, name)


def name_beside(ref: str, other: str) -> str:
    """With its repository, if that is not the other issue's."""
    return short_name(ref) if task_path(ref) or ref.rpartition("#")[0] == other.rpartition("#")[0] else ref


def short_name(ref: str) -> str:
    """`#123`, or a task file's name."""
    return ref.rpartition("/")[2] if task_path(ref) else f"#{issue_number(ref)}"


def slug(title: str) -> str:
    letters = "".join(c for c in unicodedata.normalize("NFKD", title) if not unicodedata.combining(c))
    return re.sub(r"[^a-z0-9]+", "-", letters.casefold()).strip("-")[:50].rstrip("-")


def directory_name(ref: str) -> str:
    """A readable name that no other stream has."""
    return f"{slug(ref.rpartition('/')[2].removesuffix('.md')) or 'task'}-{digest(ref)}"


def digest(ref: str) -> str:
    return hashlib.sha256(ref.encode()).hexdigest()[:7]
