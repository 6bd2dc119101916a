"""Asking git for a worktree's head, refs and config, so that it does not matter how the repository stores them."""

from sequantd.process.sandbox.git_view import Setting

HEAD = ("rev-parse", "HEAD", "--symbolic-full-name", "HEAD")
# Without `refs/stash`, which is the user's.
REFS = ("for-each-ref", "--format=%(refname) %(objectname) %(symref)", "refs/heads", "refs/remotes", "refs/tags")
CONFIG = ("config", "--list", "-z", "--show-scope")


def head(output: bytes) -> bytes:
    commit, name = output.split()
    return commit if name == b"HEAD" else b"ref: " + name


def refs(output: bytes) -> dict[bytes, bytes]:
    found = {}
    for line in output.splitlines():
        name, commit, target = line.split(b" ")
        found[name] = b"ref: " + target if target else commit
    return found


def settings(output: bytes, *scopes: bytes) -> list[Setting]:
    fields = output.split(b"\0")
    found = []
    for scope, setting in zip(fields[0::2], fields[1::2], strict=False):
        key, has_value, value = setting.partition(b"\n")
        if scope in scopes:
            found.append((key, value if has_value else b"true"))
    return found
