"""What is kept out of a commit, and what loop and the user are told about it."""

from collections.abc import Sequence
from typing import Literal

from sequantd.model.failures import Failure, bullet_list
from sequantd.model.options import CommitLimits
from sequantd.model.reports import Finding
from sequantd.model.value import Value

MEGABYTE = 1_000_000
LISTED = 20  # artifacts in an event or a message
HOW_TO_FIX = (
    "Delete what is not part of the change, or add it to .gitignore if the project needs it in place. "
    "`git checkout HEAD -- PATH` undoes an edit. To make a nested repository's files part of the change, remove its "
    ".git. If something has to be committed as it is, leave it and say why: a person will decide. Nothing is "
    "committed yet, so give a subject for the whole change."
)


class Artifact(Value):
    """A file or a directory that does not belong in a commit."""

    kind: Literal["large", "many", "dependencies", "repository", "name", "conflict"]
    path: str  # a directory's ends in a slash
    files: int = 1
    size: int = 0  # of a large file, in bytes


def describe(artifact: Artifact, limits: CommitLimits) -> str:
    """Return one line that names an artifact and says what is wrong with it."""
    files = f"{artifact.files:,} new files"
    if artifact.files == 1:
        files = "1 new file"
    match artifact.kind:
        case "large":
            why = f"{artifact.size / MEGABYTE:.1f} MB, over the limit of {limits.max_file_mb:g} MB"
        case "many":
            why = f"{files}, in a commit that is over the limit of {limits.max_files:,}"
        case "dependencies":
            why = f"a directory of dependencies or build output, with {files}"
        case "repository":
            why = "a git repository of its own"
        case "name":
            why = "a name that git refuses"
        case "conflict":
            why = "a conflict that is not resolved"
    return f"{artifact.path}: {why}"


def artifact_finding(artifacts: Sequence[Artifact], limits: CommitLimits) -> Finding:
    """Return the finding that asks an agent to remove the artifacts."""
    listed = "\n".join(describe(artifact, limits) for artifact in artifacts)
    return Finding("execution_gap", f"The files below cannot be committed. {HOW_TO_FIX}", listed, "fix_now")


def artifact_failure(heading: str, artifacts: Sequence[Artifact], limits: CommitLimits) -> Failure:
    """Return the failure that asks the user to remove the artifacts."""
    message = bullet_list(heading, [describe(artifact, limits) for artifact in artifacts[:LISTED]])
    remedy = "Remove or ignore them, with `take` and `release`"
    if any(artifact.kind in ("large", "many", "dependencies") for artifact in artifacts):
        remedy += ", or list them under commit.allow"
    return Failure("artifact", message, remedy)
