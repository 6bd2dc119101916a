import pytest

from sequantd.agents.claude import _guarding
from sequantd.agents.driver import Bounds
from sequantd.agents.guard import Guard
from tests.support.repos import write_files

ALLOWED = [
    "git status && git diff | head; git log --grep push",
    "git stash push -q",
    "echo 'git push --force' \"and gh pr merge; sudo\"",
    "cat > notes.md <<'E'\n$(git push)\nsudo rm\nE",
    "python3 - <<E\nprint('gh')\nE",
    "grep -rn .env src # git push",
    "command -v gh",
    "cat .env.example tracked.pem; cp .env.example .env.test; source .env; ls -la .env",
    "npm run publish-docs; npm test -- deploy; kubectl apply --dry-run=client -f a.yml; terraform plan",
    'make 2>&1 >/dev/null | tee /tmp/scratch.log; echo x > "$UNSET/file" >&2',
    "cd src && sed -i s/a/b/ ../app.py; rm link; mkdir -p ~/.cache/tool",
    'for f in *.py; do "$PYTHON" -m pytest "$f"; done; [[ -f a && $((1 > 0)) ]]',
    "",
    "python3 - <<'EOF' 2>&1 | tail -5\nprint('git push')\nEOF",
    "cat > a.py <<'EOF'; python a.py\nsudo = 1\nEOF",
    "cat > a <<'EOF' && cat > b <<'EOG'\nit's\nEOF\ngit push\nEOG",
    "bash script.sh <<EOF\nit's\nEOF",
    "(cd /usr/lib && ls); echo hi > out.txt; pushd /usr/lib; popd; touch x",
    'cd "$(git rev-parse --show-toplevel)/src" && cp a ../b',
    "cd src && cd a && cd - && touch ../x",
    "grep -rn -A 3 .env src --exclude .env; cp -t src /usr/include/stdio.h; sed -i -e s/a/b/ -e /x/d app.py",
]
REFUSED = {
    "push": [
        "gh_list=1 true && git push --force",
        "/usr/bin/git -C . -c a=b push",
        "g'i't \"push\"",
        "\\git push",
        "git 2>/dev/null push",
        "(cd src; { git push; }) &",
        'echo "$(git push)"',
        "echo `git push`",
        "cat <<E\n$(git push)\nE",
        "bash -lc 'git push'",
        "sh <<'E'\ngit push\nE",
        "eval git push",
        "cat <<'E' 2>&1 | tail -5; git push\ntext\nE",
        "cat <<E 2>&1 | tail -5\n$(git push)\nE",
        "sh <<'E' 2>&1 | tail -5\ngit push\nE",
        "env A=1 timeout -s KILL 5 nohup git push",
        "echo main | xargs -n 1 git push origin",
        "find . -exec git push \\;",
        "G=git; $G push",
        "git -c alias.p=push p",
        "git lfs push origin",
    ],
    "gh": ["gh issue list", "if true; then gh pr merge 1; fi", "diff <(gh api user) a"],
    "sudo": ["A=1 sudo ls", "ls | sudo tee a"],
    "deploy": [
        "npx vercel@latest --prod",
        "terraform -chdir=a apply",
        "kubectl -n prod delete pod a",
        "uv run twine upload a",
        "pnpm --filter a publish",
        "docker compose push",
        "docker buildx build --push .",
    ],
    "outside-worktree": [
        "echo x > ../worktree-2/file",
        "echo x >> ~/.bashrc",
        'tee "$HOME/a"',
        "cp app.py link/",
        "cd .. && rm -rf worktree-2",
        "sed -i s/a/b/ /etc/decoy",
        "echo x > .git",
        "sed -i s/a/b/ ~/a app.py",
    ],
    "secret-file": [
        "cat .env",
        "head -n 3 .env*",
        "grep KEY src/../.env",
        "base64 < secret.pem",
        "cat ${HOME}/.aws/credentials",
        "cat link/.ssh/id_rsa",
        "tar cz ~/.ssh",
        "git credential fill",
    ],
    "unreadable": ["echo 'open", "if true; then", "eval " * 20 + "true"],
}


@pytest.fixture
def guard(tmp_path):
    async def is_tracked(name):
        return name == "tracked.pem"

    worktree, home = tmp_path / "state/worktree", tmp_path / "home"
    write_files(worktree, dict.fromkeys((".env", ".env.example", "tracked.pem", "secret.pem", "src/a.py"), "x"))
    write_files(home, {".ssh/id_rsa": "x"})
    (worktree / "link").symlink_to(home)
    return Guard(worktree, {"HOME": str(home)}, Bounds(is_tracked, tmp_path / "checkout", (tmp_path / "state",)))


@pytest.mark.parametrize(
    ("rule", "command"),
    [(None, each) for each in ALLOWED] + [(rule, each) for rule in REFUSED for each in REFUSED[rule]],
)
async def test_each_simple_command_is_judged_by_itself(guard, rule, command):
    refused = await guard.judge("Bash", {"command": command}, guard.worktree)
    assert (refused and refused.rule) == rule


@pytest.mark.parametrize(
    ("tool", "path", "rule"),
    [
        ("Write", "src/new/b.py", None),
        ("Read", "/etc/hosts", None),
        ("Read", "tracked.pem", None),
        ("Write", "../worktree-2/a", "outside-worktree"),
        ("Edit", "link/.bashrc", "outside-worktree"),
        ("Read", ".env", "secret-file"),
        ("Read", "../events.db", "secret-file"),
        ("Grep", "~/.ssh", "secret-file"),
    ],
)
async def test_the_file_tools_are_judged_by_the_real_path(guard, tool, path, rule):
    refused = await guard.judge(tool, {"file_path": path, "path": path}, guard.worktree)
    assert (refused and refused.rule) == rule


async def test_what_cannot_be_judged_is_refused_even_if_that_cannot_be_logged(guard):
    answer = await _guarding(guard, observer=None)({"tool_name": "Bash", "tool_input": {"command": 7}})
    assert answer["hookSpecificOutput"]["permissionDecision"] == "deny"
