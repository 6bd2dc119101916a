"""Whatever an agent does with files and the index, nothing that it wrote vanishes in silence."""

import os
import random
import shlex
import subprocess
from pathlib import Path

from sequantd.model.reports import ChangeReport
from tests.support.world import BRANCH

BASE = {"src/a.txt": "base a", "src/b.txt": "base b", "dist.js": "base dist", ".gitignore": "lib/\n*.log\n"}
DIRECTORIES = ("", "src/", "lib/", "web/lib/", "new dir/", "-r/")
NAMES = ("x.txt", "y.log", "é 日本.md", "*", "a\nb", 'q"uote\\', ":(top)z", " lead", "#hash", os.fsdecode(b"\xff.bin"))
OPERATIONS = 12


def pytest_generate_tests(metafunc):
    metafunc.parametrize("seed", range(300 if metafunc.config.getoption("soak") else 4))


class Script:
    """Random operations as a shell script, with an account of what each should lead to."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines = ["export GIT_LITERAL_PATHSPECS=1"]
        self.present = set(BASE) - {".gitignore"}
        self.staged = set(self.present)
        self.written = {}  # the last text of each file that the agent wrote
        self.untracked = set()  # the base's files that it took out of the index, and then left alone
        self.in_index = {}  # the text that was staged, of each file that the agent wrote
        self.committed = set()  # each path and text that one of its commits has held
        self.nested = set()
        self.create()
        choices = [self.create] * 3 + [self.edit, self.ignore, self.force_add, self.untrack, self.rename, self.delete]
        for _ in range(OPERATIONS):
            self.random.choice([*choices, self.commit, self.stash_and_pop])()
        if self.random.random() < 0.3:
            self.nest()

    def run(self, template, *paths):
        self.lines.append(template.format(*(shlex.quote(f"./{path}") for path in paths)))

    def pick(self, paths):
        return self.random.choice(sorted(paths)) if paths else None

    def new_path(self):
        path = self.random.choice(DIRECTORIES) + self.random.choice(NAMES)
        self.run("mkdir -p {}", Path(path).parent)
        return path

    def write(self, path):
        self.written[path] = f"text {len(self.lines)}"
        self.present.add(path)
        self.untracked.discard(path)
        self.run(f"printf '{self.written[path]}' > {{}}", path)

    def create(self):
        self.write(self.new_path())

    def edit(self):
        if path := self.pick(self.present):
            self.write(path)

    def ignore(self):
        self.lines.append(f"echo '{self.random.choice(['*.txt', 'src/', 'dist.js', '*.md'])}' >> .gitignore")

    def force_add(self):
        if path := self.pick(self.present):
            self.run("git add -f {}", path)
            self.staged.add(path)
            self.in_index[path] = self.written.get(path)
            self.untracked.discard(path)

    def untrack(self):
        if path := self.pick(self.staged & self.present):
            self.run("git rm -qf --cached {}", path)
            self.staged.remove(path)
            self.in_index.pop(path, None)
            if path not in self.written and path in BASE:
                self.untracked.add(path)

    def rename(self):
        old, new = self.pick(self.present), self.new_path()
        if old is None or new in self.present or new in self.staged:
            return
        with_git = old in self.staged and self.random.random() < 0.5
        self.run("git mv {} {}" if with_git else "mv {} {}", old, new)
        self.written[new] = self.written.pop(old, None) or BASE[old]
        self.present ^= {old, new}
        self.untracked.discard(old)
        if with_git:
            self.staged ^= {old, new}
            self.in_index[new] = self.in_index.pop(old, None) or BASE.get(old)

    def delete(self):
        if path := self.pick(self.present):
            self.run("rm {}", path)
            self.present.remove(path)
            self.written.pop(path, None)
            self.untracked.discard(path)

    def commit(self):
        self.lines.append("git commit -q --allow-empty -m Mine")
        self.committed |= set(self.in_index.items())

    def stash_and_pop(self):
        if self.staged - self.present - set(BASE):
            return  # git would bring back a new file that was staged and then deleted
        if not self.untracked and self.staged >= self.present & set(BASE):  # git itself cannot pop over those
            self.lines.append('if test -n "$(git stash create)"; then git stash -q; git stash pop -q --index; fi')

    def nest(self):
        directory = self.random.choice(["tool", "lib/tool"])
        self.run("git init -q {}", directory)
        self.write(f"{directory}/lib.sh")
        self.nested.add(f"{directory}/lib.sh")


def git(world, *args, cwd, stdin=b""):
    done = subprocess.run(["git", *args], cwd=cwd, env=world.project.environ, input=stdin, capture_output=True)
    assert done.returncode in (0, 1), done.stderr
    return os.fsdecode(done.stdout)


async def test_each_file_is_pushed_or_ignored_or_reported_and_none_is_lost(world, seed):
    script, project = Script(seed), world.project
    if seed % 4 == 3:
        world.without_sandbox()
    project.git("config", "--global", "core.quotePath", "true")
    project.push(BASE)
    # A change of its own keeps the run from ending as `no_changes`.
    world.agent.does(exec=world.runs("\n".join([*script.lines, "echo >> app.txt"])), loop=ChangeReport("It stays."))
    view = await world.run()

    asked = b"".join(os.fsencode(f"./{path}\0") for path in script.written)
    listed = git(world, "check-ignore", "-z", "--no-index", "--stdin", cwd=world.worktree, stdin=asked)
    ignored = {path.removeprefix("./") for path in listed.split("\0")}
    left_out = {path for path in script.written if path in ignored and path not in script.staged}
    withdrawn = {path for path, _ in script.committed & script.written.items()} - script.staged - left_out - set(BASE)
    if script.nested - ignored:
        assert (view.status, view.error.category) == ("blocked", "artifact")
        assert "tool/: a git repository" in view.error.message
        assert "tool/: a git repository" in world.agent.prompts("loop")[0]
        for path, text in script.written.items():
            place = view.backups[0] if path in withdrawn else world.worktree
            assert Path(place, path).read_text() == text
        return

    assert view.status == "ready_for_merge", view.error
    pushed = set(git(world, "ls-tree", "-rz", "--name-only", BRANCH, cwd=project.remote).split("\0")[:-1])
    assert pushed - {"README.md", "app.txt", ".gitignore"} == script.present - left_out - script.untracked - withdrawn
    for path in withdrawn:
        assert Path(view.backups[0], path).read_text() == script.written[path]
    for path in script.written.keys() - left_out - withdrawn:
        assert git(world, "cat-file", "blob", f"{BRANCH}:{path}", cwd=project.remote) == script.written[path]

    world.github.merge(1)
    await world.poll()
    assert not world.worktree.exists()
    for path in left_out:
        assert Path(world.view().backups[-1], path).read_text() == script.written[path]
