"""Tells from a failed git command's output whether it met an outage, a refusal or something else."""

import re
import shlex
from pathlib import Path
from subprocess import CompletedProcess

from sequantd.errors import CredentialsLockedError, Outage, StepError
from sequantd.model.failures import Category, bullet_list
from sequantd.text import excerpt, one_line

FATAL = 128  # the exit code of git's own failures. With any other, the output may be a hook's, and could say anything

ACCESS_REMEDY = 'Give git access that works without a prompt, such as by `ssh-add` or the setting "github.useHttps"'
FORK_REMEDY = "Push to a fork of your own, by making it `origin` or `remote.pushDefault`"
UNLOCK_REMEDY = "Unlock it, with `ssh-add` for an ssh key or by signing anything for a gpg one"
RULES_REMEDY = (
    "Get a bypass, or follow the rules: set conventions.branch or `commit.gpgSign`,"
    " or `take` the issue to reword its commits and `release` it"
)

NO_REPOSITORY = "does not appear to be a git repository"
READ_ONLY = re.compile(
    r"permission to \S+ denied"  # GitHub
    r"|permission denied for writing|is not authorized to write"  # Gitea
    r"|not allowed to push code to this project|deploy key does not have write access",  # GitLab
    re.I,
)
REFUSED = re.compile(
    r"permission denied \(|authentication failed|could not read (username|password)"
    r"|host key verification failed|returned error: 40[13]|repository .*not found"
    r"|marked as read only|SAML SSO|too many authentication failures|authorization error"
    r"|is not authorized to read|cannot find repository"  # Gitea, over ssh
    r"|project you were looking for could not be found|not allowed to (download|upload) code",  # GitLab
    re.I,
)
UNREACHABLE = re.compile(
    r"could not resolve|couldn't connect|failed to connect|network is unreachable|no route to host"
    r"|connection (refused|reset|timed out|closed)|operation timed out|returned error: (5\d\d|429)"
    r"|empty reply from server|early eof|rpc failed|hung up unexpectedly|internal server error"
    r"|could not read from remote repository|unable to access '[^']*': (?!.*(error: 4\d\d|certificate))",
    re.I,
)
TRANSFER_FAILED = re.compile(
    r"^error: RPC failed; (?!HTTP 4)|^ ?! \[remote (rejected|failure)\].*\((Internal Server|remote fail)", re.M
)
LOCK_HELD = re.compile(r"^(?!remote:).*Unable to create '(.*\.lock)': File exists", re.M)
# Another git has moved the ref while this one was about to. With reftable, one lock covers all refs.
LOCK_LOST = re.compile(r"^(?!remote:).*(cannot lock ref '.*': is at \w+ but expected|cannot lock references)", re.M)
NOTHING_FROM_KEYRING = re.compile(r"could not read (username|password)", re.I)
AGENT_WILL_NOT_SIGN = re.compile(r"sign_and_send_pubkey: signing failed|agent refused operation")
IN_MERGE_QUEUE = re.compile(r"^remote:.*(added to a merge queue|queued for merging)", re.I | re.M)
BREAKS_RULES = re.compile(r"^remote: error: GH0(06|13)\b", re.M)
RULE = re.compile(r"^remote: +(?:- |error: (?!GH0))(.*\S)", re.M)
# Gitea and GitLab apply their rules in a hook, and put their name before the reason. Newer Gitea puts `error`.
HOOK_DECLINED = re.compile(r"^ ?! \[remote rejected\].*\(pre-receive hook declined\)", re.M)
HOOK_REASON = re.compile(r"^remote: (?:GitLab|Gitea|Forgejo|error(?=:.*protected)): +(.*\S)", re.M)
HOOK_UNAVAILABLE = re.compile(r"^remote: \w+: +(Internal (?:Server|API) .*\S)", re.M)
NAME_COLLIDES = re.compile(r"directory file conflict|refname conflict|^remote:.* exists; cannot create", re.M)
CANNOT_SIGN = re.compile(r"failed to sign the data|failed to write commit object|signingkey|ssh-keygen -Y sign", re.I)


def output_of(done: CompletedProcess[bytes]) -> str:
    """Return an excerpt of all that a command printed."""
    stdout = done.stdout or b""
    return excerpt((stdout + done.stderr).decode(errors="replace"))


def error_line(done: CompletedProcess[bytes]) -> str:
    """Return the line of a command's output that best says why it failed."""
    lines = [line for line in output_of(done).splitlines() if line.strip() and not line.startswith("hint:")]
    for line in lines:
        if line.lstrip().startswith(("fatal:", "error:", "!", "ssh:")):
            return one_line(line)
    if lines:
        return one_line(lines[-1])
    return f"exit code {done.returncode}"


def raise_for_failure(
    done: CompletedProcess[bytes], failed: str, category: Category, cwd: Path, *, no_hook: bool = False
) -> None:
    """Raise `Outage` or `StepError` if a command that may have used the network has failed.

    `failed` begins the message, and `cwd` is where the command ran.
    `no_hook` says that the output is git's own, whatever the exit code.
    """
    if done.returncode == 0:
        return
    output = output_of(done)
    raise_if_locked(done)
    if no_hook or done.returncode == FATAL:
        if READ_ONLY.search(output):
            raise StepError("auth", f"{failed}: the account may not write there.", FORK_REMEDY, output)
        if REFUSED.search(output):
            message = f"{failed}: {_what_was_refused(output)}."
            if NOTHING_FROM_KEYRING.search(output) or AGENT_WILL_NOT_SIGN.search(output):
                raise CredentialsLockedError(message, ACCESS_REMEDY, output)
            raise StepError("auth", message, ACCESS_REMEDY, output)
        if UNREACHABLE.search(output) and NO_REPOSITORY not in output:
            raise Outage(f"{failed}: {error_line(done)}")
    if TRANSFER_FAILED.search(output):
        raise Outage(f"{failed}: {error_line(done)}")
    raise StepError(category, f"{failed}: {error_line(done)}", how_to_reproduce(done, cwd), output)


def how_to_reproduce(done: CompletedProcess[bytes], cwd: Path) -> str:
    """Return the remedy for a git command that has failed for no known reason."""
    return f"Run `{one_line(shlex.join(done.args))}` in {cwd} to reproduce it, and fix the cause"


def raise_if_locked(done: CompletedProcess[bytes]) -> None:
    """Raise `Outage` if a command has failed on a lock of another git, such as the user's or their editor's."""
    output = output_of(done)
    held = LOCK_HELD.search(output)
    if held:
        raise Outage(f"another git holds the lock {held[1]}; if none is running, remove that file")
    if LOCK_LOST.search(output):
        raise Outage("another git was changing the same refs")


def raise_for_refused_push(done: CompletedProcess[bytes], branch: str) -> None:
    """Raise if the remote has refused a push because of a merge queue, a rule or the branch's name."""
    if done.returncode == 0:
        return
    output = output_of(done)
    if BREAKS_RULES.search(output):
        if IN_MERGE_QUEUE.search(output):
            raise Outage(f"{branch} cannot be pushed while its pull request is in the merge queue")
        raise _rules_error(branch, RULE.findall(output), output)
    if HOOK_DECLINED.search(output):
        _raise_for_forges_hook(branch, output)
    if NAME_COLLIDES.search(output):
        message = f"The name {branch} collides with another branch of the remote. A retry chooses another name."
        raise StepError("environment", message, output=output)


def _raise_for_forges_hook(branch: str, output: str) -> None:
    """Raise if the hook that has declined a push is the forge's own."""
    unavailable = HOOK_UNAVAILABLE.search(output)
    if unavailable:
        raise Outage(f"{branch} could not be pushed: {one_line(unavailable[1])}")
    if READ_ONLY.search(output):
        raise StepError("auth", f"{branch} could not be pushed: the account may not write there.", FORK_REMEDY, output)
    reasons = HOOK_REASON.findall(output)
    if reasons:
        raise _rules_error(branch, reasons, output)


def _rules_error(branch: str, rules: list[str], output: str) -> StepError:
    message = bullet_list(f"The repository's rules refuse the push of {branch}", [one_line(rule) for rule in rules])
    return StepError("environment", message, RULES_REMEDY, output)


def commit_error(done: CompletedProcess[bytes]) -> StepError:
    """Return the error for a commit that git itself could not make. Raises `Outage` if it met a lock."""
    raise_if_locked(done)
    output = output_of(done)
    if CANNOT_SIGN.search(output):
        return locked_key_error(output)
    return StepError(
        "environment", f"git commit failed: {error_line(done)}", "Fix the cause in your git config", output
    )


def clone_gone_error() -> StepError:
    message = "The clone that this was enqueued from is no longer in its place. The worktree's files are kept."
    return StepError("environment", message, "Move it back, or retry from its new place or from a new clone")


def locked_key_error(output: str) -> StepError:
    message = "The signing key is locked or missing, so git cannot sign unattended."
    return CredentialsLockedError(message, UNLOCK_REMEDY, output, for_signing=True)


def _what_was_refused(output: str) -> str:
    if "Host key verification" in output:
        return "ssh does not know or trust the host's key"
    if "publickey" in output or "Could not read from remote" in output:
        return "the ssh key was refused"
    return "the token or password for https was missing or refused"
