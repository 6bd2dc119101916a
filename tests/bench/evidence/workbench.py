"""A copy of a commit in which versions are made and their tests are run, without the daemon."""

import os
import shlex
import shutil
import signal
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from tests.bench.evidence.history import is_source, is_test
from tests.support.repos import write_files

CHECK = "check.sh"
SUITE_SECONDS = 600


class Failure(NamedTuple):
    """A failed test, as a JUnit report has it."""

    file: str  # empty if the runner does not say
    group: str
    title: str


@dataclass(frozen=True)
class Run:
    """How a direct run of the check ended."""

    exit_code: int | None  # None: it ran out of time
    failures: list[Failure]

    @property
    def passed(self):
        return self.exit_code == 0 and not self.failures


class Workbench:
    """Makes the remote's `main` the commit's parent plus the check script.

    A version is given as `files`: the texts, by path, in which it differs from the real commit.
    """

    def __init__(self, project, commit, first_line):
        """`first_line` is a command that the check script runs before the tests."""
        self.project = project
        self.runner = commit.runner
        self.directory = project.colleague
        self.first_line = first_line
        (self.directory / ".git/objects/info/alternates").write_text(f"{commit.objects}\n")
        self.base = self._commit_with_check(commit.parent)
        self._git("push", "-q", "origin", f"{self.base}:refs/heads/main")
        project.git("pull", "-q", "--ff-only")
        self.head = self._commit_with_check(commit.id)
        subprocess.run(["sh", "-c", self.runner.setup], cwd=self.directory, env=project.environ, check=True)

        self.changed = self._paths("diff", "-z", "--name-only", "--no-renames", self.base, self.head)
        self.old = self._texts(self.base)
        self.new = self._texts(self.head)
        self.changed_tests = [path for path in self.changed if is_test(path) and path in self.new]
        self.changed_sources = [path for path in self.changed if is_source(path) and path in self.new]

    def check_script(self, options=(), ending=""):
        return f"{self.first_line}\n{self.runner.script(options)}{ending}\n"

    def write_patch(self, files, patch):
        """Write the patch from the base to a version, and return that version's git tree."""
        self._switch(self.head, files)
        self._git("add", "--update")
        self._git("diff", "--cached", "--binary", f"--output={patch}", self.base)
        return self._git("write-tree")

    def run(self, files, only=(), seconds=SUITE_SECONDS):
        """Run a version's check, on all test files or `only` on some."""
        self._switch(self.head, files)
        return self._run_check(only, seconds)

    def run_base(self):
        self._switch(self.base, {})
        return self._run_check()

    def run_base_tests(self):
        """Run the base, with nothing of the real commit but its source."""
        self._switch(self.base, {path: self.new[path] for path in self.changed_sources})
        for path in filter(is_source, self.changed):
            if path not in self.new:
                (self.directory / path).unlink(missing_ok=True)
        self._git("add", "--force", "--", *self.changed_sources or [CHECK])  # so that the next switch removes new files
        return self._run_check()

    def _run_check(self, only=(), seconds=SUITE_SECONDS):
        reports = self.project.root / "direct-reports"
        shutil.rmtree(reports, ignore_errors=True)
        reports.mkdir()
        pytest_options = [f"--junitxml={reports}/pytest.xml", "-o", "junit_family=xunit1", "--tb=line", *only]
        environ = self.project.environ | {
            "SEQUANT_REPORTS": str(reports),
            "SEQUANT_TESTS": " ".join(only),
            "PYTEST_ADDOPTS": shlex.join(pytest_options),
        }
        process = subprocess.Popen(
            ["sh", CHECK],
            cwd=self.directory,
            env=environ,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            return Run(process.wait(seconds), self._failures(reports))
        except subprocess.TimeoutExpired:
            return Run(None, [])
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _failures(self, reports):
        """Read the reports. The daemon's own reader is among the things that are measured, so it is not used."""
        failures = []
        for report in reports.glob("*.xml"):
            with suppress(ElementTree.ParseError):  # the runner has crashed, which its exit code shows
                for case in ElementTree.parse(report).iter("testcase"):
                    if case.find("failure") is not None or case.find("error") is not None:
                        file = case.get("file", "").removeprefix(f"{self.directory}/")
                        failures.append(Failure(file, case.get("classname", ""), case.get("name", "")))
        return failures

    def _commit_with_check(self, commit):
        self._switch(commit, {CHECK: self.check_script()})
        self._git("add", "--force", CHECK)
        self._git("commit", "-q", "-m", "Add the project and its check")
        return self._git("rev-parse", "HEAD")

    def _texts(self, commit):
        """Return a commit's source files, test files and pyproject.toml, by path."""
        self._switch(commit, {})
        texts = {}
        for path in self._paths("ls-files", "-z"):
            file = Path(self.directory, path)
            is_wanted = is_source(path) or is_test(path) or path == "pyproject.toml"
            if is_wanted and not file.is_symlink():
                with suppress(UnicodeDecodeError):
                    texts[path] = file.read_bytes().decode()
        return texts

    def _switch(self, commit, files):
        self._git("read-tree", "--reset", "-u", commit)
        write_files(self.directory, files)

    def _paths(self, *args):
        return [path for path in self._git(*args).split("\0") if path]

    def _git(self, *args):
        return self.project.git(*args, cwd=self.directory)
