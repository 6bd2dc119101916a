"""The settings and variables that keep git from prompting, lingering, or obeying a setting that would do harm here."""

from pathlib import Path

TIMEOUT_SECONDS = 1800  # a hook may run a whole test suite, and a first fetch can be large
UNATTENDED_GPG = Path(__file__).parents[1] / "process/unattended-gpg"
REFLOG_ACTION = "sequantd"
FALSE = "SEQUANTD_FALSE"  # a variable for `--config-env`
UNATTENDED = {
    FALSE: "false",
    "GIT_REFLOG_ACTION": REFLOG_ACTION,
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
    "GIT_EDITOR": "true",
    "GIT_OPTIONAL_LOCKS": "0",  # or `status` would write the index
    "LANGUAGE": "en",  # its errors are matched
}
CONFIG = (
    # No background work.
    "gc.auto=0",
    "maintenance.auto=false",
    "core.fsmonitor=false",
    "core.logAllRefUpdates=true",  # recovery reads the reflog
    "log.showSignature=false",  # it would come first in what `git log` prints
    "lfs.remote.searchall=true",  # a fork that is behind lacks the newer objects
    "rebase.updateRefs=false",  # it would move other branches of the user's
    "submodule.recurse=false",  # submodules are updated separately
)
