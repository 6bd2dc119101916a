"""Names for branches and directories, made from a title or a ref."""

import hashlib
import re
import unicodedata


def digest(text: str) -> str:
    """Return seven hex digits that tell the text from others."""
    return hashlib.sha256(text.encode()).hexdigest()[:7]


def directory_name(name: str) -> str:
    """Return a readable directory name for a ref, a repository or a path, which no other name gets."""
    last_part = name.rpartition("/")[2].removesuffix(".md")
    return f"{slug(last_part) or 'task'}-{digest(name)}"


def slug(title: str) -> str:
    """Return up to 50 characters of a title, in lower-case ASCII letters, digits and hyphens."""
    decomposed = unicodedata.normalize("NFKD", title)
    without_accents = "".join(letter for letter in decomposed if not unicodedata.combining(letter))
    hyphenated = re.sub(r"[^a-z0-9]+", "-", without_accents.casefold()).strip("-")
    return hyphenated[:50].rstrip("-")
