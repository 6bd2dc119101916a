"""Telling from a git command's output whether it met an outage, a refusal or something else."""

import re
from subprocess import CompletedProcess

from sequantd.errors import Outage, StepError
from sequantd.model.failures import Category
from sequantd.text import excerpt, one_line

NO_PROMPT = 'Give git access that works without a prompt, such as by `ssh-add` or the setting "github.useHttps"'
NO_WRITING = "Push to a fork of your own, by making it `origin` or `remote.pushDefault`"
NO_REPOSITORY = "does not appear to be a git repository"
READ_ONLY = re.compile(r"permission to \S+ denied", re.I)
REFUSED = re.compile(
    r"permission denied \(|authentication failed|could not read (username|password)"
    r"|host key verification failed|returned error: 40[13]|repository .*not found"
    r"|marked as read only|SAML SSO|too many authentication failures|authorization error",
    re.I,
)
UNREACHABLE = re.compile(
    r"could not resolve|couldn't connect|failed to connect|network is unreachable|no route to host"
    r"|connection (refused|reset|timed out|closed)|operation timed out|returned error: (5\d\d|429)"
    r"|empty reply from server|early eof|rpc failed|hung up unexpectedly|internal server error"
    r"|could not read from remote repository|unable to access '[^']*': (?!.*(error: 4\d\d|certificate))",
    re.I,
)
BROKE_OFF = re.compile(
    r"^error: RPC failed; (?!HTTP 4)|^ ?! \[remote (rejected|failure)\].*\((Internal Server|remote fail)", re.M
)


def said(done: CompletedProcess[bytes]) -> str:
    return excerpt(((done.stdout or b"") + done.stderr).decode(errors="replace"))


def reason(done: CompletedProcess[bytes]) -> str:
    lines = [line for line in said(done).splitlines() if line.strip() and not line.startswith("hint:")]
    telling = [line for line in lines if line.lstrip().startswith(("fatal:", "error:", "!", "ssh:"))]
    return one_line((telling or lines[-1:] or [f"exit code {done.returncode}"])[0])


def check(done: CompletedProcess[bytes], failed: str, category: Category, *, no_hook: bool = False) -> None:
    """Raise what a command that may have used the network failed of, if it failed."""
    if done.returncode == 0:
        return
    # 128 is git's own failure. With 1, the output may be a hook's, and could say anything.
    output, own = said(done), no_hook or done.returncode == 128
    if own and READ_ONLY.search(output):
        raise StepError("auth", f"{failed}: the account may not write there.", NO_WRITING, output)
    if own and REFUSED.search(output):
        raise StepError("auth", f"{failed}: {_what_was_refused(output)}.", NO_PROMPT, output)
    if (own and UNREACHABLE.search(output) and NO_REPOSITORY not in output) or BROKE_OFF.search(output):
        raise Outage(f"{failed}: {reason(done)}")
    raise StepError(category, f"{failed}.", f"Fix this: {reason(done)}", output)


def _what_was_refused(output: str) -> str:
    if "Host key verification" in output:
        return "ssh does not know or trust the host's key"
    over_ssh = "publickey" in output or "Could not read from remote" in output
    return "the ssh key was refused" if over_ssh else "the token or password for https was missing or refused"


def cannot_commit(done: CompletedProcess[bytes]) -> StepError:
    return StepError("environment", "git could not commit.", f"Fix this: {reason(done)}", said(done))
