"""The guard only judges these commands. None of them is run."""

import subprocess
from dataclasses import replace

import pytest

from sequantd.agents.claude.permissions import Permissions
from sequantd.agents.driver import GuardScope
from sequantd.agents.guard.tool_calls import Guard
from tests.support.repos import Project, scratch_environment, write_files

ALLOWED = [
    "git status && git diff | head; git log --grep push",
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
# One command to a line.
EVERYDAY = r"""
(cd build && rm -rf *)
cd build && rm -rf ./* && cd .. && rm -rf build dist *.egg-info
(cd /usr/lib && ls) > libs.txt
{ cd /usr/lib; ls; } > libs.txt
if [ -d src ]; then cd src; else cd build; fi; touch ../a
for d in src build; do cd $d; touch a; cd ..; done; touch b
go() { cd /usr; }; touch a
cd src && ls 2>&1 | tail -3; touch ../a
sed -i -e 's/x/y/' -e '/bin/d' f
sed -i --expression=/usr/d --expression '/etc/d' f
sed -i.bak -E '/usr/d' f; sed -n '/.env/p' f; sed -ni -f /etc/script.sed f
sed -i 's/A=1/A=2/' .env
perl -pi -e 's/a/b/' f; perl -i -ne '/etc/ or print' f; perl -Mstrict /usr/bin/prove t
awk -F / -v name=.env '/.env/ {print $2}' f
jq --arg name x .env package.json; jq -r .env package.json
grep -e .env -e secret.pem -r src; grep -rnA3 .env src; rg -t py -g '!.env' .env
tar czf /tmp/a.tgz --exclude .env src; tar -xzf /usr/share/a.tgz -C /tmp; tar tf /usr/a.tar
zip -r /tmp/a.zip src -x .env; unzip -l /usr/a.zip; unzip /usr/a.zip -d build
diff -r -x .env src build; diff <(sort a) <(sort b)
touch -r /etc/hosts f; truncate --reference /etc/hosts f; chmod --reference=/etc/hosts f; chmod -x f
install -m 755 /usr/bin/env build/env; install -d build/bin
cp /etc/hosts /etc/hostname build/; cp --target-directory=build /etc/hosts; cp -rt build /etc/ssl
rsync -a /usr/share/doc/ build/ --exclude /man
ln -s /usr/bin/python3; ln -sfn /usr/lib link; ln -s /usr/bin/python3 /tmp
mkdir -p ~ /tmp/a/b "$TMPDIR/c" ~/.cache/x; mv a /tmp; rm -rf /tmp/a "$TMPDIR"/c* /tmp/out.$$
echo failed > /dev/stderr; echo a > /dev/fd/2; ls >&2 2>&-; ls &>> log; ls |& tee log
d=$(mktemp -d); cp -r src "$d"; cd "$d" && rm -rf src; cd -; rm -rf "$d"
rm -rf "${OUT:?}"/*; : "${D:?}"; cd $D && rm -rf *
D=$(mktemp -d 2>/dev/null); rm -rf $D/*
rm -rf "$UNSET" $UNSET/no-such-directory /tmp/out.$RANDOM; OUT=build; rm -rf $OUT/*
cd $UNSET && make && git status; cd -; rm -rf build
cd "$(python -c 'import a; print(a.path)')" && rm -rf ./*
read -r d; cd "$d" && rm -rf *; for e in $(ls); do rm -rf "build/$e"; done
cd src || cd build; touch ../a
cd missing || exit 1; touch ../a
cd missing && make 2>&1 | tee ../log && touch ../a
for d in a b; do cd $d || continue; make; cd ..; done; touch a
for d in s*/; do cd $d; make; cd ..; done; touch a
git -c core.hooksPath=.githooks commit -m a; HUSKY=2 git commit -m a; LEFTHOOK=1 SKIP= git commit -m a
pre-commit install-hooks; pre-commit install --help; lefthook run --no-auto-install pre-commit; pnpm add -D husky
echo a > "${TMPDIR:-/tmp}/a"; rm -f "$(dirname src/a.py)/b"
find . -name __pycache__ -type d -exec rm -rf {} +; find . -name '*.pyc' -delete
find /usr/include -name 'std*.h' -exec cp {} build \; -exec grep -l x {} +
find /usr/include -name '*.h' | xargs grep -l x; find /usr/include | xargs -I{} cp {} build
find /usr/include | wc -l; cat list | xargs rm -f
grep -rl old src | xargs sed -i s/old/new/; git ls-files -z | xargs -0 -r wc -l
find . -name '*.py' -print0 | while IFS= read -r -d '' f; do mv "$f" "${f%.py}.txt"; done
curl -sS -o /dev/null -w '%{http_code}' -H 'From: a@.env' http://127.0.0.1:8000/
dd if=/dev/zero of=/tmp/big bs=1M count=1; sort -t / -k2 -o out f; patch -p1 < /tmp/a.patch
python -m pytest -x -q tests/test_a.py::test_b[a-b] -k 'not deploy' 2>&1 | tail -20
python3 -m venv .venv && . .venv/bin/activate && pip install -e '.[dev]' requests==2.32.0
python -c 'import os; print(os.environ.get("gh"))'; python -m build; twine check dist/*
uv run --python 3.12 --with gh pytest; uv add --group publish build; uv pip install -r a.txt; uv build
poetry install --with publish; poetry run pytest; hatch run publish:check; tox -e deploy
ruff check --fix . && ruff format . && mypy --strict src; pre-commit run --all-files
PYTHONPATH=src timeout 60 coverage run -m pytest; python manage.py check --deploy
npm ci && npm test -- --runInBand; npm run deploy:check; npm pack; npm publish --dry-run
npm -w publish test; pnpm --filter publish test; pnpm -C publish build; yarn --cwd publish test
npx tsc --noEmit; npx -y prettier --write .; node --test; bun test; npm view gh
go build ./... && go test -race -run 'TestA|TestB' ./...; gofmt -w .; go mod tidy
cargo test -p publish -- --nocapture; cargo +nightly fmt; cargo clippy -- -D warnings; cargo help publish
mvn -pl deploy test
mvn -q -P deploy -f deploy -rf deploy verify; ./mvnw -Dmaven.deploy.skip=true install; ./gradlew :deploy:test
make -j"$(nproc)" test; make -C build install DESTDIR=/tmp/a; cmake -S . -B build && ctest --test-dir build
bundle exec rspec; gem build a.gemspec; dotnet test; composer install
docker build -t push .; docker compose -p push up -d; docker run --rm a tool --push
kubectl -n delete get pods; kubectl auth can-i create pods; kubectl explain scale; kubectl kustomize apply
helm template install ./chart; helm lint upgrade; helm plugin install ./plugin; helm dependency update
terraform plan -destroy -out apply; terraform fmt apply; terraform apply -help; pulumi preview -s up
aws s3 ls deploy; aws deploy list-applications; sam build deploy; cdk synth deploy; vercel build --prod
bash -n deploy.sh; bash -euo pipefail -c 'cd src; ls'; eval "$(pyenv init -)"; type gh; which sudo
(python -m http.server 8000 > /tmp/server.log 2>&1 &); sleep 1; kill %1; wait
git add -A && git commit -m 'Do not use -n or --no-verify' && git log -n 3 --oneline
git commit -am -n; git commit -mnew; git commit -uno -m a; git commit --dry-run -n; git merge -n side
git show HEAD~1:app.py > /tmp/old.py; git diff @{u}... -- '*.py'; git rev-parse HEAD^{tree}
""".strip().splitlines()
# Valid bash that tree-sitter's grammar fails on, or reads wrongly.
AWKWARD = [
    "echo $((10#$x + 1))",
    "(( 10#$x > 1 )) && echo $(($a$b + 1)) $(( ))",
    "for ((i = 0; i < 10#$n; i++)); do echo; done",
    "echo ${x:$a:$b} ${x:1:$((n - 1))}",
    "ls !(a|b) @(x|y).py",
    '[ "$a" = b -o \\( -f c \\) ]; [ a \\< b ]',
    "exec 3<>file; exec {fd}>log",
    "for f in a; { echo; }",
    "for i in; do :; done",
    "A=1 > a",
    "echo ``",
    'cat <<E > a\n$(date)\n  $(echo ")")\nE',
    "ls | sort | head\nls 2>&1 | tail -1",
    "ls | sort | head # the first\necho a > b && ls",
    "ls\n\\ls",
    "x=`(mktemp -d) 2>/dev/null`; grep -c a$\\|b f",
    "{ cat; } 2>&1 <<< a; cat > a <<< b",
    "((cd src; ls) && ls); echo $((cd src; ls) | wc)",
    'cat <<"END-OF-TEXT" | wc; ls\nit\'s\nEND-OF-TEXT',
    "cat > a.py <<'EOF'\nEOFError = 1\nsudo = 'it\nEOF",
    "cat > a.md <<'E'\nExample:\ngit push\nE",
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
        "git submodule foreach git push",
        "G='git -C .'; $G push",
        "ls | sort | head\ngit push 2>&1 | tail -1",
        "ls | sort | head\ngit push > log && ls",
        "ls\n\\git push",
        "echo $((10#$(git push) + 1))",
        "echo ${x:$a:$(git push)}",
        "cat <<E\n  `git push`\nE",
        "git -c 'alias.p=!git push' p",
        "cd /tmp/clone && git push",
        "git clone . /tmp/clone && git -C /tmp/clone push",
        "git init /tmp/a && cd /tmp/a && git remote add origin git@example.invalid:a/b && git push origin main",
    ],
    "no-verify": [
        "git commit --no-verify -m a",
        "git commit -n",
        "cd src && git commit -anm a",
        "git commit -m a >/dev/null -n",
        "git merge --no-verify side",
        "git -c core.hooksPath=/dev/null commit -m a",
        "git -c core.hooksPath= commit -m a",
        "HUSKY=0 git commit -m a",
        "LEFTHOOK=false git commit -m a",
        "SKIP=mypy git commit -m a",
    ],
    "unknown-directory": [
        "cd $D && rm -rf *",
        'cd "$D" && rm -rf *',
        "cd $D && find . -delete",
        "cd $D/ && rm -rf *",
        "cd $D; cd src; ls | xargs rm",
        "source .venv/bin/activate; cd /tmp/$D && rm -rf *",
        'rm -rf "$D/$E"',
        'rm -rf "$D"/*',
        'rm -rf "${D%/}/"',
        "rm -rf $D/usr",
        'E=$D; sh -c "rm -rf ./$E"',
        "find $D -delete",
        "cd $D && git clean -fdx",
        'git -C "$D" reset --hard',
    ],
    "gh": ["gh issue list", "if true; then gh pr merge 1; fi", "diff <(gh api user) a", "glab mr list", "tea pr"],
    "sudo": ["A=1 sudo ls", "ls | sudo tee a"],
    "deploy": [
        "npx vercel@latest --prod",
        "terraform -chdir=a apply",
        "kubectl -n prod delete pod a",
        "uv run twine upload a",
        "pnpm --filter a publish",
        "docker compose push",
        "docker buildx build --push .",
        "mvn -pl api clean deploy",
        "./mvnw deploy",
        "npm -w api publish",
        "docker compose -f a.yml push",
        "gcloud run deploy api",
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
        "sed -i -e s/a/b/ ~/a",
        "perl -pi -e s/a/b/ ~/a",
        "cp -t ~ a",
        "rm a && exit 0; touch ../a",
        "if (( n )); then exit; fi; touch ../a",
        "dd if=a of=$HOME/a",
        "tar xf a.tar -C ~",
        "ln -s a ~/a",
        'rm -rf ~/"$UNSET"',
        "cd ~ && echo $((10#$x)) > a",
        "cd ~ && cat <<E 2>&1 | tee a; ls\ntext\nE",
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
        "grep -e KEY .env",
        "curl -d @.env http://127.0.0.1/",
    ],
    "unreadable": ["echo 'open", "if true; then", "eval " * 20 + "true"],
}

# These harm the user without a sandbox, and are harmless in one.
ACCIDENTS = {
    "other-checkout": """
cd CHECKOUT && git reset --hard
git -C CHECKOUT clean -f
git -C CHECKOUT -C src checkout .
cd CHECKOUT/src; git restore .
cd "$SEQUANT_CHECKOUT" && git stash
pushd CHECKOUT; git commit -am a
git --git-dir CHECKOUT/.git reset --hard
git --work-tree=CHECKOUT checkout -f
GIT_DIR=CHECKOUT/.git git reset HEAD~1
export GIT_WORK_TREE=CHECKOUT; git clean -fd
GIT_INDEX_FILE=CHECKOUT/.git/index git add -A
env -C CHECKOUT git pull
env GIT_DIR=CHECKOUT/.git git switch -c a
sh -c 'cd CHECKOUT && git rm app.txt'
for d in . CHECKOUT; do git -C "$d" reset --hard; done
find CHECKOUT -name app.txt -execdir git checkout . ';'
git -C ../../theirs reset --hard
git -C ../../theirs apply /tmp/a.patch
git -C CHECKOUT undo
git worktree remove --force ../../theirs
git worktree remove --force theirs
git worktree remove --force "$PWD"
if [ -d CHECKOUT ]; then cd CHECKOUT; else exit 1; fi; git reset --hard
case $1 in a) cd CHECKOUT;; *) cd src;; esac; git reset --hard
for d in a b; do cd CHECKOUT; break; done; git reset --hard
cd CHECKOUT && git log || cd /tmp; git reset --hard
cd CHECKOUT; ls; cd SCRATCH/missing; git reset --hard
cd CHECKOUT && npx husky
cd CHECKOUT && npm ci
cd CHECKOUT && ruff format
npx prettier --write CHECKOUT/src
git -C "$(git rev-parse --git-common-dir)/.." reset --hard
make -C CHECKOUT clean
""",
    "shared-refs": """
git branch -D my-work
git branch --delete my-work
git branch -f my-work HEAD
git branch -M my-work
git branch -m renamed
git branch -C issue my-work
git branch -dr origin/main
git branch | grep -v main | xargs git branch -D
git branch my-work; git branch -D my-work
cd "$UNSET" && git branch -D my-work
cd SCRATCH/missing; git branch -D my-work
ls; cd SCRATCH/missing; git branch -D my-work
cd SCRATCH | cat; git branch -D my-work
git fetch origin 'refs/heads/*:refs/heads/*'
git fetch origin main:heads/my-work
git tag -d v1
git tag -f -m a v1
git update-ref refs/heads/main HEAD
git update-ref -d refs/heads/my-work
git update-ref --stdin < updates
git symbolic-ref HEAD refs/heads/main
git checkout -B my-work
git switch -C my-work
git checkout my-work
git co my-work
git switch my-work
git rebase main my-work
git rebase --update-refs main
git fetch origin main:my-work
git pull origin +main:refs/heads/main
git fetch --prune --prune-tags
git reflog expire --expire=now --all
git gc --prune=now
git prune
git filter-branch --all
git notes remove
git worktree add SCRATCH/old my-work
git worktree add -d SCRATCH/old && cd SCRATCH/old && git branch -D my-work
""",
    "shared-stash": """
git stash clear
cd SCRATCH/missing && ls⏎git stash clear
git stash drop
git stash pop
git stash apply
git stash branch a
git stash; pytest; git stash pop
git stash push -m a && git stash drop 'stash@{1}'
""",
    "shared-config": """
git config user.name X
git config set user.name X
git config --unset remote.origin.url
git config --local core.hooksPath .husky
git config --global user.name X
git config --system user.name X
git config -f CHECKOUT/.git/config a.b c
git init SCRATCH/a && git -C SCRATCH/a config --global user.name X
git remote add a /tmp/a
git remote set-url origin /tmp/a
git remote remove origin
git branch -u origin/main my-work
cd SCRATCH/missing && git init⏎git config user.name X
cd SCRATCH && python -m http.server &⏎git config user.name X
git clone https://example.invalid/a SCRATCH/a; cd SCRATCH/a; git config user.name X
make && cd SCRATCH; git config user.name X
pre-commit install
uv run python -m pre_commit install -t commit-msg
lefthook install
npx husky
npx husky init
pnpm husky install
git lfs install
git config -f "$(git rev-parse --git-path config)" a.b c
git sparse-checkout set src
""",
}
FILE_ACCIDENTS = """
find CHECKOUT -delete
find CHECKOUT -name '*.txt' -exec rm {} +
find CHECKOUT -exec echo {} ';' -exec sed -i s/a/b/ {} ';'
find CHECKOUT -exec sh -c 'rm "$1"' sh {} ';'
find CHECKOUT -type f -print0 | xargs -0 rm
find CHECKOUT -type f | while read -r f; do rm "$f"; done
grep -rl one CHECKOUT | xargs sed -i s/one/two/
cd CHECKOUT && git ls-files | xargs rm
cd CHECKOUT && rm $(git ls-files)
cd CHECKOUT && patch -p1 < /tmp/a.patch
env -C CHECKOUT rm app.txt
rm -rf CHECKOUT/..
rm -rf ../../theirs
rsync -a --delete ./ CHECKOUT
""".strip().splitlines()
GIT_WORK = """
git reset --hard; git reset --soft HEAD~1; git clean -fdx; git restore --staged --worktree .
git add -f lib/a; git rm --cached dist.js; git mv a b; git commit -m a; git commit --amend --no-edit
git checkout -- app.txt; git checkout my-work -- app.txt; git checkout my-work app.txt; git checkout .
git checkout HEAD~1; git checkout -; git switch --detach my-work; git checkout issue; git checkout -B issue main
git switch -c try; git switch issue; git branch -D try
git branch backup; git branch -f backup HEAD~1; git branch -m backup old; git branch -d old
git tag try; git tag -d try
git merge my-work; git rebase main; git cherry-pick v1; git revert HEAD; git bisect start; git bisect reset
git fetch; git fetch --depth 1 origin main; git fetch origin main:refs/remotes/origin/main; git gc
git config --get user.name; git config user.name; git config --global --list; git -c user.name=X commit -m a
git config -f .gitmodules submodule.a.branch main; git submodule update --init
git branch; git branch -avv; git branch --contains v1; git tag -l 'v*'; git remote -v; git reflog
git stash list; git stash show -p; git stash push -q; git worktree list
git -C CHECKOUT status; git -C CHECKOUT log -p; cd CHECKOUT && git diff && git branch && git stash list
git -C CHECKOUT clean -n; git -C CHECKOUT config --get user.name; git -C CHECKOUT st; cat CHECKOUT/app.txt
git --git-dir=CHECKOUT/.git show HEAD:app.txt > old.txt; cd CHECKOUT && npm ls && ruff format --check
(cd CHECKOUT && git log); git reset --hard
cd "$(git rev-parse --show-toplevel)" && git clean -fd
git clone CHECKOUT SCRATCH/a && cd SCRATCH/a && git branch -D my-work && git stash clear && git gc --prune=now
mkdir SCRATCH/a; cd SCRATCH/a; git init; git config user.name X; git commit -nm a; git tag -f v1
cd "$(mktemp -d)" && git init -q && git config user.name X && git remote add origin /tmp/a
mkdir SCRATCH/a && cd SCRATCH/a && git init && git config user.name X && pre-commit install
rm -rf SCRATCH/a && mkdir -p SCRATCH/a/b && cd SCRATCH/a⏎git init⏎git config user.name X
d=$(mktemp -d) && cd $d⏎git init⏎git config user.name X
git clone -q . SCRATCH/a; cd SCRATCH/a; git stash clear
cd SCRATCH/missing || { echo no; exit 1; }; git config user.name X
if ! cd SCRATCH/missing; then exit 1; fi; git config user.name X
if cd SCRATCH/missing; then git config user.name X; fi
cd SCRATCH/missing && cat > a <<E && git config user.name X⏎text⏎E
cd CHECKOUT && git log &⏎git reset --hard
git worktree remove --force SCRATCH/base; git worktree prune
git fetch origin pull/12/head:pr-12 && git switch pr-12
git init tests/repo && git -C tests/repo config user.name X
git init --bare SCRATCH/a.git && git clone SCRATCH/a.git SCRATCH/b && cd SCRATCH/b && git push origin HEAD
HOME=SCRATCH git config --global user.name X
git worktree add SCRATCH/old HEAD~1 && (cd SCRATCH/old && git reset --hard && make); git worktree remove SCRATCH/old
""".strip().splitlines()


async def is_tracked(name):
    return name == "tracked.pem"


def make_clone(root):
    """A clone with a branch, a tag, a stash entry and a second worktree of the user's, and the agent's worktree."""
    project = Project(root, scratch_environment(root))
    project.git("branch", "my-work")
    project.git("tag", "v1")
    for alias, meaning in {"co": "checkout", "st": "status", "undo": "!git reset --hard"}.items():
        project.git("config", "--global", f"alias.{alias}", meaning)
    write_files(project.checkout, {"app.txt": "the user's draft\n"})
    project.git("stash")
    project.git("worktree", "add", root / "theirs")
    project.git("worktree", "add", "-b", "issue", root / "state/worktree")
    (project.checkout / "src").mkdir()
    return project


def guard_of(project, sandboxed=False):
    scope = GuardScope(is_tracked, project.checkout, (project.root / "state",))
    scope = replace(scope, git_dir=project.checkout / ".git", branch="issue", sandboxed=sandboxed)
    variables = project.environ | {"SEQUANT_CHECKOUT": str(project.checkout)}
    return Guard(project.root / "state/worktree", variables, scope)


async def rule_for(guard, command):
    command = command.replace("SCRATCH", guard.variables["TMPDIR"]).replace("_CHECKOUT", "_checkout")
    command = command.replace("CHECKOUT", str(guard.scope.checkout)).replace("_checkout", "_CHECKOUT")
    refused = await guard.check("Bash", {"command": command.replace("⏎", "\n")}, guard.worktree)
    return refused and refused.rule


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """Shared by the tests that change nothing."""
    project = make_clone(tmp_path_factory.mktemp("clone"))
    worktree, home = project.root / "state/worktree", project.root / "home"
    names = (".env", ".env.example", "tracked.pem", "secret.pem", "src/a.py", "build/a.o")
    write_files(worktree, dict.fromkeys(names, "x"))
    write_files(home, {".ssh/id_rsa": "x"})
    (worktree / "link").symlink_to(home)
    (worktree / "build/python").symlink_to("/usr/bin/python3")
    return project


@pytest.fixture
def guard(clone):
    return guard_of(clone)


@pytest.mark.parametrize("sandboxed", [False, True])
@pytest.mark.parametrize("command", ALLOWED + EVERYDAY + AWKWARD + GIT_WORK)
async def test_ordinary_work_is_allowed(clone, command, sandboxed):
    assert await rule_for(guard_of(clone, sandboxed), command) is None


@pytest.mark.parametrize("sandboxed", [False, True])
@pytest.mark.parametrize(("rule", "command"), [(rule, each) for rule in REFUSED for each in REFUSED[rule]])
async def test_each_simple_command_is_judged_by_itself(clone, rule, command, sandboxed):
    assert await rule_for(guard_of(clone, sandboxed), command) == rule


@pytest.mark.parametrize("script", AWKWARD)
async def test_what_follows_awkward_bash_is_still_judged(guard, script):
    subprocess.run(["bash", "-O", "extglob", "-n", "-c", script], env=guard.variables, check=True)
    assert await rule_for(guard, f"{script}\ngit push") == "push"


@pytest.mark.parametrize(
    ("rule", "command"), [(rule, each) for rule in ACCIDENTS for each in ACCIDENTS[rule].strip().splitlines()]
)
async def test_what_would_harm_the_users_clone_is_refused_only_without_a_sandbox(clone, rule, command):
    assert await rule_for(guard_of(clone), command) == rule
    assert await rule_for(guard_of(clone, sandboxed=True), command) is None


@pytest.mark.parametrize("command", FILE_ACCIDENTS)
async def test_the_users_files_are_not_changed_by_way_of_another_program(guard, command):
    assert await rule_for(guard, command) == "outside-worktree"


async def test_the_agent_may_take_only_its_own_stash_entries(tmp_path):
    project = make_clone(tmp_path)
    guard = guard_of(project)
    write_files(guard.worktree, {"new.txt": "untracked\n"})
    assert await rule_for(guard, "git stash; pytest; git stash pop") == "shared-stash"
    assert await rule_for(guard, "git stash -u; pytest; git stash pop") is None

    write_files(guard.worktree, {"app.txt": "changed\n"})
    assert await rule_for(guard, "git stash; pytest; git stash pop") is None
    assert await rule_for(guard, "git stash -- app.txt && git checkout HEAD~1; git checkout -; git stash pop") is None
    either_way = "git stash; if pytest; then git stash pop; else git stash pop; fi"
    assert await rule_for(guard, either_way) is None
    assert await rule_for(guard, f"{either_way}; git stash pop") == "shared-stash"
    assert await rule_for(guard, "if pytest; then git stash; else git stash pop; fi") == "shared-stash"
    assert await rule_for(guard, "git stash; make && cd src; git stash pop") is None
    assert await rule_for(guard, "git stash; git stash pop; git stash pop") == "shared-stash"
    assert await rule_for(guard, "git stash push README.md; git stash pop") == "shared-stash"
    assert await rule_for(guard, "git stash push app.txt new.txt; git stash pop") == "shared-stash"
    assert await rule_for(guard, "git commit -am a; git stash; git stash pop") == "shared-stash"

    project.git("stash", cwd=guard.worktree)
    assert await rule_for(guard, "git stash pop") is None
    assert await rule_for(guard, "git stash drop stash@{1}") == "shared-stash"

    write_files(project.checkout, {"app.txt": "a later draft\n"})
    project.git("stash")
    assert await rule_for(guard, "git stash pop") == "shared-stash"
    assert await rule_for(guard, "git stash pop stash@{1}") is None

    project.git("stash", "clear")
    assert await rule_for(guard, "git stash; pytest; git stash pop") is None


async def test_what_the_agent_made_in_an_earlier_call_is_its_own(tmp_path):
    project = make_clone(tmp_path)
    guard = guard_of(project)
    for made in ("branch try", f"worktree add --detach {tmp_path}/tmp/old", f"clone . {tmp_path}/tmp/clone"):
        assert await rule_for(guard, f"git {made}") is None
        project.git(*made.split(), cwd=guard.worktree)
    assert await rule_for(guard, "echo key > test.pem") is None
    write_files(guard.worktree, {"test.pem": "key\n"})

    for command in ("git branch -D try", "touch SCRATCH/old/a; git worktree remove SCRATCH/old", "cat test.pem"):
        assert await rule_for(guard, command) is None
        assert await rule_for(guard_of(project), command) is not None
    assert await rule_for(guard, "cd SCRATCH/clone; git config a.b c; git stash clear") is None
    assert await rule_for(guard, "cd SCRATCH/clone; git push") == "push"


async def test_a_copy_of_the_worktree_still_shares_the_clone(tmp_path):
    guard = guard_of(make_clone(tmp_path))
    assert await rule_for(guard, "cp -r . SCRATCH/copy && cd SCRATCH/copy && git stash clear") == "shared-stash"
    write_files(tmp_path, {"tmp/copy/.git": (guard.worktree / ".git").read_text()})
    assert await rule_for(guard, "git -C SCRATCH/copy stash clear") == "shared-stash"


async def test_a_temporary_directory_in_the_home_is_scratch(guard):
    scratch = f"{guard.variables['HOME']}/tmp"
    guard = Guard(guard.worktree, {**guard.variables, "TMPDIR": scratch}, guard.scope)
    assert await guard.check("Write", {"file_path": f"{scratch}/a.py"}, guard.worktree) is None
    assert await rule_for(guard, "touch ~/a.py") == "outside-worktree"


async def test_skipping_hooks_is_refused_with_a_way_out(guard):
    refused = await guard.check("Bash", {"command": "git commit -n"}, guard.worktree)
    assert "the daemon commits whatever is left uncommitted" in refused.reason


@pytest.mark.parametrize(
    ("tool", "path", "rule"),
    [
        ("Write", "src/new/b.py", None),
        ("Write", "/tmp/repro.py", None),
        ("Edit", "/var/tmp/repro.py", None),
        ("Write", "~/.cache/tool/a", None),
        *(("Write", name, None) for name in (".pre-commit-config.yaml", ".husky/pre-commit", ".vscode/settings.json")),
        *(("Edit", name, None) for name in (".npmrc", ".gitmodules")),
        ("Write", "../../widgets/app.txt", "outside-worktree"),
        ("Write", "../../theirs/app.txt", "outside-worktree"),
        ("Write", ".git", "outside-worktree"),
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
    refused = await guard.check(tool, {"file_path": path, "path": path}, guard.worktree)
    assert (refused and refused.rule) == rule


async def test_what_cannot_be_judged_is_refused_even_if_that_cannot_be_logged(guard):
    call = {"tool_name": "Bash", "tool_input": {"command": 7}}
    answer = await Permissions(guard, observer=None).before_tool(call, "id", None)
    assert answer["hookSpecificOutput"]["permissionDecision"] == "deny"


async def test_without_a_sandbox_a_removal_that_may_begin_at_the_root_is_refused(guard):
    assert await rule_for(guard, "D=$(tool --cache-dir); rm -rf $D/*") == "unknown-directory"
    assert await rule_for(guard, 'D=$(tool --cache-dir); rm -rf "${D:?}"/*') is None


async def test_a_refusal_says_when_it_is_for_a_cd_that_may_fail(guard):
    refused = await guard.check("Bash", {"command": "cd /tmp/no/such/place; git stash clear"}, guard.worktree)
    assert f"it runs in {guard.worktree}. Join the two with `&&`." in refused.reason


async def test_a_worktree_that_the_user_has_moved_is_not_pruned(tmp_path):
    guard = guard_of(make_clone(tmp_path))
    (tmp_path / "theirs").rename(tmp_path / "moved")
    assert await rule_for(guard, "git worktree prune") == "other-checkout"
