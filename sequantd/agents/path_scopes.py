"""Finds the paths that a text mentions, and tells whether a glob covers a path."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

WORD = re.compile(r"[\w@.+/-]+")
INNERMOST_BRACES = re.compile(r"\{([^{}]*)\}")
MAX_SEGMENTS = 20  # of a mentioned path, from its end
MAX_NAMESAKES = 3  # a name that more files have, such as `index.ts`, says nothing of where the work is
MAX_ALTERNATIVES = 50  # of one glob with braces


def mentioned_paths(text: str, files: Sequence[str]) -> list[str]:
    """Return the files and directories of the repository that a text names. A directory ends in a slash.

    A name may have more before it, as in a stack trace or a URL, or be only the end of a path. A file need not exist
    yet if its directory does.
    """
    known = set(files)
    directories = _directories(files)
    by_name = defaultdict(list)
    for file in files:
        by_name[posixpath.basename(file)].append(file)

    def resolve(word: str) -> list[str]:
        segments = word.strip("/").split("/")[-MAX_SEGMENTS:]
        for start in range(len(segments)):
            path = "/".join(segments[start:])
            if path in directories:
                return [f"{path}/"]
            if path in known or posixpath.dirname(path) in directories:
                return [path]
        namesakes = [file for file in by_name[segments[-1]] if file.endswith(f"/{word}")]
        if len(namesakes) > MAX_NAMESAKES:
            return []
        return namesakes

    words = dict.fromkeys(word.rstrip(".") for word in WORD.findall(text.replace("\\", "/")))
    paths = [path for word in words if "/" in word or "." in word for path in resolve(word)]
    return list(dict.fromkeys(paths))


def _directories(files: Iterable[str]) -> set[str]:
    directories = set()
    for file in files:
        directory = posixpath.dirname(file)
        while directory and directory not in directories:
            directories.add(directory)
            directory = posixpath.dirname(directory)
    return directories


def covers_any(glob: str, paths: Iterable[str]) -> bool:
    """Tell whether a glob matches one of the paths, or a directory that one is in.

    As in `.gitignore`, a glob with no slash matches at any depth. `{a,b}` stands for either.
    """
    patterns = [_segments(alternative) for alternative in _alternatives(glob)]
    return any(_covers(pattern, path) for path in paths for pattern in patterns)


def _segments(glob: str) -> list[str]:
    if "/" not in glob.rstrip("/"):
        glob = f"**/{glob}"
    return glob.removeprefix("./").strip("/").split("/")


def _alternatives(glob: str) -> list[str]:
    done: list[str] = []
    waiting = [glob]
    while waiting and len(done) < MAX_ALTERNATIVES:
        each = waiting.pop()
        braces = INNERMOST_BRACES.search(each)
        if braces is None:
            done.append(each)
        else:
            waiting += [each[: braces.start()] + choice + each[braces.end() :] for choice in braces[1].split(",")]
    return done


def _covers(pattern: list[str], path: str) -> bool:
    names = path.rstrip("/").split("/")
    matched = {0}  # how many of the names the segments so far can stand for
    for segment in pattern:
        if segment == "**":
            matched = set(range(min(matched), len(names) + 1))
        else:
            matched = {count + 1 for count in matched if count < len(names) and fnmatchcase(names[count], segment)}
        if not matched:
            return False
        # The glob has led into a directory that was named, so it covers some of what is there.
        if path.endswith("/") and len(names) in matched and pattern[0] != "**":
            return True
    return True
