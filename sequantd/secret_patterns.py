"""What a secret looks like, as text and as a file's name."""

import re
from fnmatch import fnmatch

SHAPES = {
    "a GitHub token": r"gh[pousr]_(?!x{36}|X{36}|0{36})[A-Za-z0-9]{36,255}|github_pat_\w{60,255}",
    "a GitLab token": r"glpat-[\w-]{20,255}",
    "an API key": r"sk-(?=[\w-]{0,60}\d)(?=[\w-]{0,60}[A-Z])[\w-]{32,255}",
    "a Stripe key": r"[sr]k_live_[A-Za-z0-9]{20,255}",
    "an AWS key": r"(?:AKIA|ASIA)(?![A-Z0-9]{9}EXAMPLE)[A-Z0-9]{16}(?![A-Za-z0-9])",
    "a Slack token": r"xox[abprs]-\d[\w-]{20,255}",
    "a Google key": r"AIza[\w-]{35}(?![\w-])",
    "an npm or PyPI token": r"npm_[A-Za-z0-9]{36}|pypi-AgE[\w-]{50,255}",
    "a private key": r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----(?=(?:\s|\\[rn]){1,20}[A-Za-z0-9+/:, -]{20})",
}
KEY = re.compile(rf"(?<![A-Za-z0-9])(?:{'|'.join(f'({shape})' for shape in SHAPES.values())})", re.ASCII)
FILES: tuple[str, ...] = (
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
)
FILES += (".credentials.json", ".netrc", ".git-credentials", ".pypirc")
MEANT_TO_BE_SHARED = re.compile(
    r"\.(example|sample|template|tpl|schema|dist|defaults)$|^(cacert|ca|ca-bundle|public)\.(pem|key)$"
)


def kind_of_key(found: re.Match[str]) -> str:
    return list(SHAPES)[(found.lastindex or 1) - 1]


def is_secret_file(path: str) -> bool:
    name = path.rpartition("/")[2].lower()
    return any(fnmatch(name, pattern) for pattern in FILES) and not MEANT_TO_BE_SHARED.search(name)
