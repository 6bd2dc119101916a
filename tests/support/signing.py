"""ssh keys that a test makes, and an agent of its own to hold one."""

import os
import signal
import subprocess
from contextlib import contextmanager

from tests.support.tools import lend

PASSPHRASE = "made for this test"


def sign_with_ssh(project, passphrase=""):
    lend(project.root, "ssh-keygen")
    key, signers = project.root / "key", project.root / "signers"
    subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", passphrase, "-f", key], env=project.environ, check=True)
    signers.write_text(f"* {key.with_suffix('.pub').read_text()}")
    settings = {"gpg.format": "ssh", "user.signingKey": f"{key}.pub", "gpg.ssh.allowedSignersFile": signers}
    for setting in settings.items():
        project.git("config", "--global", *setting)
    project.git("config", "commit.gpgSign", "true")
    return key


def signatures(project, branch):
    """git's own verdict on each pushed commit, newest first: G for good, N for none."""
    return project.git("log", "--format=%G?", f"main..{branch}", cwd=project.remote).split()


@contextmanager
def ssh_agent(project, key, as_user=()):
    """Yields the socket of an agent that holds the key."""
    lend(project.root, "ssh-agent", "ssh-add")
    socket, ask = project.root / "agent", project.root / "bin/askpass"
    ask.write_text(f"#!/bin/sh\necho {PASSPHRASE}\n")
    ask.chmod(0o755)
    command = [*as_user, "ssh-agent", "-Da", socket]
    with subprocess.Popen(command, env=project.environ, stdout=subprocess.PIPE, start_new_session=True) as agent:
        try:
            agent.stdout.readline()
            unlocking = {"SSH_AUTH_SOCK": str(socket), "SSH_ASKPASS": str(ask), "SSH_ASKPASS_REQUIRE": "force"}
            subprocess.run(["ssh-add", "-q", key], env=project.environ | unlocking, check=True)
            yield socket
        finally:
            os.killpg(agent.pid, signal.SIGTERM)  # the wrapper in `as_user` passes no signal on
