"""Recognises secrets: keys and tokens by their format, and files by their name."""

import re
from fnmatch import fnmatch

# Each kind of key, as messages name it, with its pattern. The lookaheads rule out placeholders, documented examples
# and ordinary words. A pattern must have no capturing group.
KEY_PATTERNS = {
    "a GitHub token": r"gh[pousr]_(?!x{36}|X{36}|0{36})[A-Za-z0-9]{36,255}|github_pat_\w{60,255}",
    "a GitLab token": (
        r"gl(?:pat-|(?:oas|dt|rtr?|cbt|ptt|ft|imt|agent|wt|soat|ffct)-(?=[\w-]{0,60}[A-Z\d]))[\w-]{20,300}"
        r"(?:(?:\.[a-z\d]{2})?\.[a-z\d]{9}\b)?"  # newer ones end in a version, a length and a checksum
    ),
    "an API key": r"sk-(?=[\w-]{0,60}\d)(?=[\w-]{0,60}[A-Z])[\w-]{32,255}",
    "a Stripe key": r"[sr]k_live_[A-Za-z0-9]{20,255}",
    "an AWS key": r"(?:AKIA|ASIA)(?![A-Z0-9]{9}EXAMPLE)[A-Z0-9]{16}(?![A-Za-z0-9])",
    "a Slack token": r"xox[abprs]-\d[\w-]{20,255}",
    "a Google key": r"AIza[\w-]{35}(?![\w-])",
    "an npm or PyPI token": r"npm_[A-Za-z0-9]{36}|pypi-AgE[\w-]{50,255}",
    "a private key": r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----(?=(?:\s|\\[rn]){1,20}[A-Za-z0-9+/:, -]{20})",
}
# Any of them, with one group for each kind.
ANY_KEY = "|".join(f"({pattern})" for pattern in KEY_PATTERNS.values())
KEY = re.compile(rf"(?<![A-Za-z0-9])(?:{ANY_KEY})", re.ASCII)

SECRET_FILES = (
    ".env",
    ".env.*",
    "*.pem",
    "*.key",
    "*.p12",
    "*.pfx",
    "id_rsa",
    "id_ecdsa",
    "id_ed25519",
    "credentials.json",
    ".credentials.json",
    ".netrc",
    ".git-credentials",
    ".pypirc",
)
# Exceptions to those: templates, and public certificates and keys.
MEANT_TO_BE_SHARED = re.compile(
    r"\.(example|sample|template|tpl|schema|dist|defaults)$|^(cacert|ca|ca-bundle|public)\.(pem|key)$"
)


def kind_of_key(found: re.Match[str]) -> str:
    """Names the kind of key that `KEY` matched, such as "a GitHub token"."""
    group = found.lastindex or 1
    return list(KEY_PATTERNS)[group - 1]


def is_secret_file(path: str) -> bool:
    """Whether a file's name suggests that it holds secrets."""
    name = path.rpartition("/")[2].lower()
    return any(fnmatch(name, pattern) for pattern in SECRET_FILES) and not MEANT_TO_BE_SHARED.search(name)
