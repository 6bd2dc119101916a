"""Cleans the config files that also have settings which work only outside the sandbox, and leaves those out."""

import re

from sequantd.process.mirrors.credentials import Cleaned, clean_gradle_properties, clean_settings
from sequantd.process.mirrors.variables import is_mirror_variable

# Poetry's and PDM's settings for where an environment is made, or that none is: whole tables, and single lines.
PYTHON_ENVIRONMENTS = re.compile(
    r"""^[ \t]*\[(virtualenvs|venv|python|global_project)[.\]].*\n((?![ \t]*\[).*\n)*
    |^[ \t]*(virtualenvs|venv|python|global_project|log_dir|data-dir)[ \t]*[.=].*\n""",
    re.M | re.X,
)
GO_CACHES = ("GOMODCACHE", "GOCACHE", "GOPATH")  # `with_caches_in_reach` decides about these
JVM_ARGUMENTS = re.compile(r"^(?P<name>[ \t]*[\w.]*jvmargs[ \t]*[=:])(?P<value>(.*\\\n)*.*)", re.M)
# An option that loads an agent, or names any file but a trust store.
NEEDS_A_FILE = re.compile(
    r"""(?<!\S)(-javaagent|-agent|(?!-Djavax\.net\.ssl\.trustStore)[^\s"/]*[=:@]"?/(?!/))("[^"]*"|\S)*"""
)


def clean_python_project_settings(text: str) -> Cleaned:
    """Clean Poetry's or PDM's config.toml."""
    cleaned = clean_settings(text)
    cleaned.text = PYTHON_ENVIRONMENTS.sub("", cleaned.text)
    return cleaned


def clean_go_settings(text: str) -> Cleaned:
    """Clean the file of `go env -w`, whose lines are variables."""
    cleaned = clean_settings(text)
    kept = []
    for line in cleaned.text.splitlines(keepends=True):
        name = line.partition("=")[0]
        if is_mirror_variable(name) or name in GO_CACHES:
            kept.append(line)
    cleaned.text = "".join(kept)
    return cleaned


def clean_gradle_settings(text: str) -> Cleaned:
    """Clean gradle.properties. A JVM does not start if a file that its options name is missing."""
    cleaned = clean_gradle_properties(text)
    cleaned.text = JVM_ARGUMENTS.sub(lambda line: line["name"] + NEEDS_A_FILE.sub("", line["value"]), cleaned.text)
    return cleaned
