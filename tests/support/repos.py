"""A bare repository that stands for GitHub's, the user's clone of it, and a colleague's."""

import json
import os
import shutil
import subprocess
from pathlib import Path

URL = "https://github.com/acme/widgets.git"


def scratch_environment(root):
    """Built from nothing: no login, token or setting of whoever runs the tests can be reached."""
    for name in ("home", "tmp", "bin"):
        (root / name).mkdir()
    (root / "home/.gitconfig").write_text(
        "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n"
        '[protocol "https"]\nallow = never\n[protocol "ssh"]\nallow = never\n'
    )
    (root / "bin/git").symlink_to(shutil.which("git"))
    executable(root / "bin/gh", "exit 1")
    return {
        "HOME": str(root / "home"),
        "TMPDIR": str(root / "tmp"),
        "PATH": f"{root / 'bin'}:{os.defpath}",
        "LANG": "C.UTF-8",
        "GIT_CONFIG_NOSYSTEM": "1",
        "SEQUANTD_HOME": str(root / "state"),
    }


def executable(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def write_files(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


class Project:
    def __init__(self, root, environ):
        self.root, self.environ = root, environ
        self.remote, self.checkout, self.colleague = root / "remote.git", root / "widgets", root / "colleague"
        self.git("init", "-q", "--bare", self.remote, cwd=root)
        self.git("clone", "-q", self.remote, self.colleague, cwd=root)
        self.push({"README.md": "Widgets\n", "app.txt": "one\n"}, "Start")
        self.git("clone", "-q", self.remote, self.checkout, cwd=root)
        self.git("remote", "set-url", "origin", URL)
        self.git("config", f"url.{self.remote}.insteadOf", URL)

    def git(self, *args, cwd=None):
        done = subprocess.run(
            ["git", *map(str, args)], cwd=cwd or self.checkout, env=self.environ, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self, where, files, subject):
        write_files(Path(where), files)
        self.git("add", "--", *files, cwd=where)
        self.git("commit", "-q", "-m", subject, cwd=where)
        return self.git("rev-parse", "HEAD", cwd=where)

    def push(self, files, subject="A colleague's change", branch="main"):
        """Someone else commits to a branch on the remote."""
        if self.tip("main"):
            self.git("fetch", "-q", cwd=self.colleague)
            start = f"origin/{branch if self.tip(branch) else 'main'}"
            self.git("checkout", "-q", "--detach", start, cwd=self.colleague)
        commit = self.commit(self.colleague, files, subject)
        self.git("push", "-q", "origin", f"HEAD:refs/heads/{branch}", cwd=self.colleague)
        return commit

    def tip(self, branch):
        return self.git("for-each-ref", "--format=%(objectname)", f"refs/heads/{branch}", cwd=self.remote) or None

    def tips(self):
        lines = self.git("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads", cwd=self.remote)
        return dict(map(str.split, lines.splitlines()))

    def merge(self, commit, base, how):
        """As GitHub's button does."""
        self.git("fetch", "-q", cwd=self.colleague)
        self.git("checkout", "-q", "--detach", f"origin/{base}", cwd=self.colleague)
        self.git("merge", "-q", "--no-commit", "--squash" if how == "squash" else "--no-ff", commit, cwd=self.colleague)
        self.git("commit", "-q", "-m", "Merge a pull request", cwd=self.colleague)
        self.git("push", "-q", "origin", f"HEAD:refs/heads/{base}", cwd=self.colleague)

    def keep_pull(self, number, commit):
        self.git("update-ref", f"refs/pull/{number}/head", commit, cwd=self.remote)

    def delete(self, branch):
        self.git("update-ref", "-d", f"refs/heads/{branch}", cwd=self.remote)

    def tip_in_fork(self, branch):
        return self.git("for-each-ref", "--format=%(objectname)", f"refs/heads/{branch}", cwd=self.root / "fork.git")

    def subjects(self, branch):
        return self.git("log", "--format=%s", branch, cwd=self.remote).splitlines()

    def files(self, branch):
        return set(self.git("ls-tree", "-rz", "--name-only", branch, cwd=self.remote).split("\0")) - {""}

    def fork(self, remote="origin"):
        """A second bare repository as that remote. If it is `origin`, the first becomes `upstream`."""
        fork, url = self.root / "fork.git", "git@github.com:me/widgets.git"
        self.git("clone", "-q", "--bare", self.remote, fork)
        if remote == "origin":
            self.git("remote", "rename", "origin", "upstream")
        self.git("remote", "add", remote, url)
        self.git("config", f"url.{fork}.insteadOf", url)
        return fork

    def clone_again(self, *options):
        shutil.rmtree(self.checkout)
        self.git("clone", "-q", *options, f"file://{self.remote}", self.checkout, cwd=self.root)
        self.git("remote", "set-url", "origin", URL)
        self.git("config", f"url.file://{self.remote}.insteadOf", URL)

    def hook(self, name, script):
        executable(self.checkout / ".git/hooks" / name, script)

    def settings(self, **values):
        write_files(self.checkout, {".sequant/settings.json": json.dumps(values)})

    def fingerprint(self):
        """All of the user's checkout that the daemon must leave alone."""
        own = [self.checkout / ".git" / name for name in ("HEAD", "index", "config", "info/exclude")]
        files = [path for path in self.checkout.rglob("*") if path.is_file() and ".git" not in path.parts]
        return {path: path.read_bytes() for path in own + files} | {"main": self.git("rev-parse", "main")}
