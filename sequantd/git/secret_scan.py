"""Searches for secrets in every commit that is about to be pushed. One that a later commit deletes is still there."""

import io
import os
import tempfile
from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import IO

import trio

from sequantd.git import file_types
from sequantd.git.history import History
from sequantd.git.secret_search import search
from sequantd.git.worktree import Worktree
from sequantd.secret_patterns import is_secret_file

OWN_TOKEN = "one of the daemon's own tokens"
GIT_CRYPT_HEADER = b"\0GITCRYPT\0"
COMPARED_SIZES = range(16, 1 << 20)  # of the `copy` files whose content is looked for, in bytes


@dataclass(frozen=True)
class SecretScan:
    """Finds secrets that the base does not already hold. A finding says where and what, but never the value."""

    worktree: Worktree
    history: History
    base: str
    tokens: Collection[str]  # the daemon's, which nothing allows
    secrets: Collection[str]  # of the repository's variables and `copy` files
    allowed: tuple[str, ...]  # patterns for the files that may hold anything else

    async def in_commits(self, commits: list[str]) -> AsyncIterator[str]:
        """Yield the findings in the commits' messages and files."""
        seen = set()
        for sha in commits:
            commit = await self.history.commit(sha)
            finding = await self._in_content(io.BytesIO(commit.message.encode()), allowed=False)
            if finding:
                yield f"the message of {sha[:7]}, {finding}; that commit has to be reworded"
            for path, blob in await self.history.introduced(sha):
                if (path, blob) in seen:
                    continue
                seen.add((path, blob))
                finding = await self.in_file(path, blob)
                if finding:
                    yield f"{path}, {finding} (commit {sha[:7]})"

    async def in_file(self, path: str, blob: str) -> str | None:
        """Return the first finding in one version of a file, in its name or its content."""
        in_base = await self.history.has_file(self.base, path)
        if not in_base and any(secret in path for secret in [*self.tokens, *self.secrets]):
            return "in its name: the value of a secret"
        allowed = bool(file_types.matching([path], self.allowed))
        # git streams the blob, which dulwich cannot. The file is beside the repository, since /tmp may be memory.
        with tempfile.TemporaryFile(dir=self.worktree.git_dir) as content:
            await self.worktree.git.run(self.worktree.path, "cat-file", "blob", blob, stdout=content)
            if not (allowed or in_base or _is_encrypted(content)):
                original = await trio.to_thread.run_sync(self._copy_with, content)
                has_name_of_copy = os.fsencode(path) in self.worktree.left_out.copied
                if has_name_of_copy or (original and not await self._base_has_blob(blob)):
                    return f"line 1: a copy of {original or path} from your checkout"
                if is_secret_file(path):
                    return "line 1: a file whose name says that it is secret"
            return await self._in_content(content, allowed=allowed)

    async def _in_content(self, content: IO[bytes], *, allowed: bool) -> str | None:
        known = dict.fromkeys(self.secrets, "the value of a secret variable") | dict.fromkeys(self.tokens, OWN_TOKEN)
        pieces = search(content, known)
        while True:
            candidates = await trio.to_thread.run_sync(next, pieces, None)
            if candidates is None:
                return None
            for line, kind, value in candidates:
                if kind == OWN_TOKEN or not (allowed or await self._base_has_text(value)):
                    return f"line {line}: {kind}"

    def _copy_with(self, content: IO[bytes]) -> str | None:
        """Return the name of the `copy` file that has this content, if there is one."""
        if content.seek(0, os.SEEK_END) not in COMPARED_SIZES:
            return None
        content.seek(0)
        return self._copies.get(sha256(content.read()).digest())

    @cached_property
    def _copies(self) -> dict[bytes, str]:
        """The names of the `copy` files, by the digest of their content."""
        copies = {}
        for name in map(os.fsdecode, self.worktree.left_out.copied):
            path = self.worktree.path / name
            if path.is_file() and not path.is_symlink() and path.stat().st_size in COMPARED_SIZES:
                copies[sha256(path.read_bytes()).digest()] = name
        return copies

    async def _base_has_text(self, value: str) -> bool:
        pattern = max(value.splitlines(), key=len).encode("latin-1")
        command = ("grep", "-qF", "-f", "-", self.base)
        done = await self.worktree.git.run(self.worktree.path, *command, stdin=pattern, check=False)
        return done.returncode == 0

    async def _base_has_blob(self, blob: str) -> bool:
        return blob in await self.worktree.git.output(self.worktree.path, "ls-tree", "-r", self.base)


def _is_encrypted(content: IO[bytes]) -> bool:
    """Return whether git-crypt has encrypted a blob. Its name may then be that of a secret file."""
    content.seek(0)
    return content.read(len(GIT_CRYPT_HEADER)) == GIT_CRYPT_HEADER
