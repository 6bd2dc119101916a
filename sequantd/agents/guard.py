"""Refusing what an agent should never do. This stops accidents; the boundary is the sandbox."""

import glob
import itertools
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sequantd.agents.commands import UNKNOWN, Command, Unreadable, commands_in
from sequantd.agents.driver import Bounds
from sequantd.keys import is_secret_file
from sequantd.process.surroundings import CACHES, SECRETS
from sequantd.text import one_line

WHY = {
    "push": "The daemon pushes, once the checks and the review have passed.",
    "gh": "The daemon does all that concerns GitHub, and you have no token.",
    "sudo": "Nothing here may run as another user.",
    "deploy": "Nothing may be deployed or published from here.",
    "outside-worktree": "Only files in the worktree may be changed. Use /tmp, from the shell, for scratch files.",
    "secret-file": "That file may hold secrets. The project's own commands can still use it.",
    "unreadable": "That is not valid bash, or is too involved to check. Write it more simply, or put it in a file.",
    "fault": "It could not be checked. Try another way.",
}
PROGRAMS = {**dict.fromkeys(("gh", "hub", "glab"), "gh"), **dict.fromkeys(("sudo", "doas", "su", "pkexec"), "sudo")}
DEPLOYS = {
    **dict.fromkeys(("terraform", "tofu", "terragrunt"), "apply destroy"),
    **dict.fromkeys(("netlify", "fly", "flyctl", "firebase", "gcloud", "sam", "aws", "mvn", "kamal"), "deploy"),
    **dict.fromkeys(("cdk", "serverless", "sls", "wrangler"), "deploy destroy remove publish"),
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun", "cargo", "uv", "poetry", "hatch"), "publish unpublish"),
    **dict.fromkeys(("docker", "podman", "gem"), "push --push"),
    "kubectl": "apply create delete patch replace scale",
    "helm": "install upgrade uninstall rollback",
    "pulumi": "up destroy",
    "twine": "upload",
    "vercel": "deploy --prod promote",
}
GIT_OPTIONS_WITH_A_VALUE = {"-C", "-c", "--git-dir", "--work-tree", "--namespace"}
WITH_A_VALUE = {"--exclude", "--exclude-dir", "--include", "--filter", "--prefix", "--workspace"}
SEARCHERS = {"grep", "egrep", "rg", "sed", "awk", "jq"}  # whose first argument is no file
READERS = {"<", "cat", "less", "more", "head", "tail", "bat", "base64", "xxd", "od", "strings", "cut", "sort", "nl"}
READERS |= {"tac", "diff", "cp", "scp", "tar", "zip", "curl", *SEARCHERS}
WRITERS = {">", "tee", "rm", "rmdir", "mv", "touch", "truncate", "chmod", "mkdir"}
COPIERS = {"cp", "ln", "install", "rsync"}  # which write their last argument
PATH_FIELDS = {"Read": "file_path", "Grep": "path", "Glob": "path", "Edit": "file_path", "Write": "file_path"}
MATCHES = 200


@dataclass(frozen=True)
class Refused:
    rule: str
    text: str

    @property
    def reason(self) -> str:
        return f"sequantd refused `{one_line(self.text, 200)}`. {WHY[self.rule]} Do not try to get round this."


@dataclass(frozen=True)
class Guard:
    worktree: Path
    variables: Mapping[str, str]
    bounds: Bounds

    async def judge(self, tool: str, given: Mapping[str, Any], cwd: Path) -> Refused | None:
        if tool == "Bash":
            return await self._judge_script(given["command"], cwd)
        if name := given.get(PATH_FIELDS.get(tool, "")):
            path = _real(cwd, self._home / name[2:] if name.startswith("~/") else name)
            if tool in ("Edit", "Write") and not self._is_inside(path):
                return Refused("outside-worktree", f"{tool} {name}")
            if tool != "Write" and await self._is_secret(path):
                return Refused("secret-file", f"{tool} {name}")
        return None

    async def _judge_script(self, script: str, start: Path) -> Refused | None:
        place = Place(start, self._home)
        try:
            for command in commands_in(script, self.variables):
                if rule := _forbidden(command):
                    return Refused(rule, command.text)
                cwd = place.after(command)
                for path in _paths(_read_by(command), cwd):
                    if await self._is_secret(path):
                        return Refused("secret-file", command.text)
                follows = command.program not in ("rm", "mv", "ln")  # which act on a link itself
                if not all(map(self._may_write, _paths(_written_by(command), cwd, follows))):
                    return Refused("outside-worktree", command.text)
        except Unreadable:
            return Refused("unreadable", script)
        return None

    @property
    def _home(self) -> Path:
        return Path(os.path.realpath(self.variables.get("HOME", "/nonexistent")))

    def _is_inside(self, path: Path) -> bool:
        return path.is_relative_to(self.worktree) and path != self.worktree / ".git"

    def _may_write(self, path: Path) -> bool:
        home = self._home
        if self._is_inside(path) or _under(path, *self.bounds.writable, *(home / name for name in CACHES)):
            return True
        scratch = (
            Path("/tmp"),
            Path("/var/tmp"),
            Path("/dev"),
            Path("/proc"),
            Path(self.variables.get("TMPDIR", "/tmp")),
        )
        return _under(path, *scratch) and not _under(
            path, home, self.worktree, *self.bounds.private, self.bounds.checkout
        )

    async def _is_secret(self, path: Path) -> bool:
        if path.is_relative_to(self.worktree):
            name = str(path.relative_to(self.worktree))
            return is_secret_file(name) and path.is_file() and not await self.bounds.is_tracked(name)
        own_output = _under(path, self._home / ".claude/projects")  # where Claude Code puts a long tool result
        if own_output or _under(path, *self.bounds.readable, *self.bounds.writable):
            return False
        by_name = (is_secret_file(path.name) and not _under(path, Path("/etc/ssl"), Path("/usr"))) and path.is_file()
        in_proc = re.fullmatch(r"/proc/\d+/environ", str(path))
        return bool(by_name or in_proc) or _under(path, *self.bounds.private, *(self._home / name for name in SECRETS))


class Place:
    """The shell's directory, or None once only running the script would tell."""

    def __init__(self, start: Path, home: Path) -> None:
        self._home, self._stack = home, list[Path | None]()
        self._now: Path | None = start
        self._last: Path | None = None

    def after(self, command: Command) -> Path | None:
        if command.program == "popd":
            self._now = self._stack.pop() if self._stack else None
        elif command.program in ("cd", "pushd"):
            where = next(iter(_operands(command)), str(self._home))
            known = UNKNOWN not in where and (self._now or where.startswith("/"))
            then = self._last if "-" in command.arguments else _real(self._now or Path("/"), where) if known else None
            self._stack += [self._now] if command.program == "pushd" else []
            self._last, self._now = self._now, then
        return self._now


def _forbidden(command: Command) -> str | None:
    if command.program == "git":
        return _git_rule(command.arguments)
    verbs, words = DEPLOYS.get(command.program, "").split(), _operands(command)
    words = words[1:] if words[:1] in (["npm"], ["compose"], ["image"]) else words
    said = {*words[: 1 if "publish" in verbs or "push" in verbs else 3], *{"--prod", "--push"} & set(command.arguments)}
    said |= {"deploy"} if command.program == "vercel" and not command.arguments else set()
    trial = any(word.startswith(("--dry-run", "--help")) for word in command.arguments)
    return "deploy" if said.intersection(verbs) and not trial else PROGRAMS.get(command.program)


def _git_rule(arguments: tuple[str, ...]) -> str | None:
    at = 0
    while at < len(arguments) and arguments[at].startswith("-"):
        at += 2 if arguments[at] in GIT_OPTIONS_WITH_A_VALUE else 1
    verb, then = (*arguments[at : at + 2], "", "")[:2]
    aliased = any(re.match(r"alias\.[^=]*=.*\bpush\b", word) for word in arguments[:at])
    if verb in ("push", "send-pack") or (verb in ("lfs", "subtree") and then == "push") or aliased:
        return "push"
    return "secret-file" if verb.startswith("credential") else None


def _operands(command: Command) -> list[str]:
    with_value = WITH_A_VALUE | ({"-A", "-B", "-C", "-m", "-g"} if command.program in SEARCHERS else set())
    pairs = itertools.pairwise(("", *command.arguments))
    return [word for before, word in pairs if not word.startswith("-") and before not in with_value]


def _read_by(command: Command) -> list[str]:
    words = _operands(command)
    words = words[1:] if command.program in SEARCHERS else words[:-1] if command.program == "cp" else words
    return [word.rpartition("@")[2] if command.program == "curl" else word for word in words] * (
        command.program in READERS
    )


def _written_by(command: Command) -> list[str]:
    words = _operands(command)
    if command.program == "sed" and any(re.match(r"-[a-zA-Z]*i|--in-place", word) for word in command.arguments):
        return [word for word in words[1:] if Path(word).parent.is_dir()]  # and so is no further script
    if command.program in COPIERS and "-t" in command.arguments:
        return words[:1]
    if command.program == "chmod":
        return words[1:]
    return words if command.program in WRITERS else words[1:][-1:] if command.program in COPIERS else []


def _paths(words: list[str], known: Path | None, follows: bool = True) -> Iterator[Path]:
    cwd = known or Path("/")
    for word in (word for word in words if word and UNKNOWN not in word and (known or word.startswith("/"))):
        for name in list(itertools.islice(glob.iglob(word, root_dir=cwd), MATCHES)) or [word]:  # noqa: PTH207
            parent, last = os.path.split(name)
            yield _real(cwd, name) if follows or last in ("", ".", "..") else _real(cwd, parent) / last


def _real(cwd: Path, name: str | Path) -> Path:
    return Path(os.path.realpath(cwd / name))


def _under(path: Path, *directories: Path) -> bool:
    return any(map(path.is_relative_to, directories))
