"""What `sequantctl init` takes from a project's GitHub workflows."""

import json
import subprocess

import pytest
import yaml

from sequantd.settings.detection import detect
from sequantd.settings.detection.ci.expressions import SECRET, UNKNOWN, Partial, evaluate
from sequantd.settings.detection.ci.matrix import combinations
from sequantd.settings.detection.ci.roles import NOT_RECOGNISED
from sequantd.settings.files import read_settings
from tests.support.machine import BIN
from tests.support.repos import executable, write_files

CI = ".github/workflows/ci.yml"
IN_VENV = 'PATH="$PWD/.venv/bin:$PATH"'
MAKE_VENV = "python3 -m venv .venv"
TOX = "TOX_OVERRIDE=testenv.pass_env+=PYTEST_ADDOPTS"
TOX_INI = "[tox]\nenvlist = py{311,312},lint,format\n[testenv]\ncommands = pytest\n[testenv:lint]\ncommands = flake8\n"
VITEST = '--reporter=default --reporter=junit --outputFile.junit="$SEQUANT_REPORTS/vitest.xml"'
VITEST_FILES = "${SEQUANT_TESTS:+--passWithNoTests $SEQUANT_TESTS}"
PUBLISHES = "it publishes or deploys"


def job(*steps, **settings):
    steps = [{"run": step} if isinstance(step, str) else step for step in steps]
    return {"runs-on": "ubuntu-latest", "steps": steps} | settings


def workflow(on="pull_request", **jobs):
    return yaml.safe_dump({"on": on, "jobs": jobs}, sort_keys=False)


def package(**scripts):
    return {"package.json": json.dumps({"scripts": scripts})}


def detected(root, files=None, **jobs):
    write_files(root, {CI: workflow(**jobs)} | (files or {}))
    return detect(root)


def reasons(found):
    return {entry.what: entry.reason for entry in found.left_out}


def run(command, root, environ):
    return subprocess.run(command, shell=True, cwd=root, env=environ, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("steps", "files", "setup", "checks"),
    [
        (
            ["python -m pip install --user '.[test]'\nflake8 .\npytest --junitxml=a.xml | tee log"],
            {},
            [MAKE_VENV, ".venv/bin/pip install -e '.[test]'"],
            [f"{IN_VENV} flake8 . --extend-exclude=.venv", f"{IN_VENV} pytest"],
        ),
        (
            ["python3.12 -m venv env && . env/bin/activate", "uv pip install --system -r a.txt", "env/bin/pytest"],
            {},
            [MAKE_VENV, f"{IN_VENV} uv pip install -r a.txt"],
            [f"{IN_VENV} pytest"],
        ),
        (
            [{"uses": "actions/setup-python@v5"}, "make install", "make test"],
            {},
            [MAKE_VENV, f"{IN_VENV} make install"],
            [f"{IN_VENV} make test"],
        ),
        (
            ["if [ -f a.txt ]; then pip install -r a.txt; fi\npytest"],
            {},
            [MAKE_VENV, f"{IN_VENV} bash -ec 'if [ -f a.txt ]; then pip install -r a.txt; fi'"],
            [f"{IN_VENV} pytest"],
        ),
        (
            ["pip install uv", "uv sync --python $(cat version) --all-extras", "uv run -p 3.9 pytest", "make lint"],
            {},
            ["uv sync --all-extras"],
            ["uv run pytest", f"{IN_VENV} make lint"],
        ),
        (["make test"], {"Makefile": "test:\n\tpip install . && pytest"}, [MAKE_VENV], [f"{IN_VENV} make test"]),
        (["uv run pytest"], {"uv.lock": ""}, ["uv sync --frozen"], ["uv run pytest"]),
        (
            ["pipx install poetry\npoetry config virtualenvs.create false\npoetry install\npytest"],
            {},
            ["poetry install"],
            ["poetry run pytest"],
        ),
        (
            ["uv tool install tox --with tox-uv", "tox run -e py3.12,lint"],
            {"tox.ini": TOX_INI},
            [],
            [f"{TOX} uvx --with tox-uv tox run -e py", "uvx --with tox-uv tox run -e lint"],
        ),
        (
            ["pip install tox", "tox"],
            {"tox.ini": TOX_INI},
            [MAKE_VENV, ".venv/bin/pip install tox"],
            [f"{IN_VENV} tox -e lint", f"{IN_VENV} {TOX} tox -e py"],
        ),
        (
            [{"run": "uvx tox", "env": {"TOXENV": "py312", "FORCE_COLOR": "1"}}],
            {"tox.ini": TOX_INI},
            [],
            [f"{TOX} uvx tox -e py"],
        ),
        (
            ["corepack enable", "pnpm i", "pnpm lint", "pnpm test:unit --coverage", "pnpm vitest run"],
            package(lint="eslint --fix", **{"test:unit": "vitest"}) | {"pnpm-lock.yaml": ""},
            ["pnpm install --frozen-lockfile"],
            [
                "pnpm exec sh -c eslint",
                f"pnpm run test:unit --coverage {VITEST} {VITEST_FILES}",
                f"pnpm vitest run {VITEST} {VITEST_FILES}",
            ],
        ),
        (
            [{"uses": "someone/npm-install@v1"}, "cp .env.example .env", "npm test -- --bail", "mv a b"],
            package(test="vitest") | {"package-lock.json": ""},
            ["npm ci", "cp .env.example .env"],
            [f"npm run test -- --bail {VITEST} {VITEST_FILES}"],
        ),
        (
            [{"run": "npm ci\nnpx prettier --write .\ngit diff --exit-code\nnpm t", "working-directory": "./a b"}],
            {"a b/package.json": "{}"},
            ["cd 'a b' && npm ci"],
            ["cd 'a b' && npx prettier --check .", "cd 'a b' && npm t"],
        ),
        (
            ["mvn -X -B verify --file pom.xml"],
            {"pom.xml": ""},
            [],
            ["mvn -ntp -fae -B verify --file pom.xml"],
        ),
        (
            ["chmod +x gradlew", "./gradlew spotlessCheck --scan", "./gradlew assembleRelease build"],
            {"gradlew": ""},
            [],
            [
                "bash gradlew --no-daemon spotlessCheck",
                "bash gradlew --no-daemon --no-build-cache --continue cleanTest assembleRelease build",
            ],
        ),
        (
            [{"uses": "golangci/golangci-lint-action@v8"}, "go test -race \\\n  ./..."],
            {"go.mod": "tool gotest.tools/gotestsum"},
            [],
            [
                "golangci-lint run",
                "GODEBUG=gotestjsonbuildtext=1,$GODEBUG"
                ' go tool gotestsum --junitfile "$SEQUANT_REPORTS/go.xml" -- -race ./...',
            ],
        ),
        (
            [{"uses": "pre-commit/action@v3"}, "scripts/test"],
            {},
            [MAKE_VENV, ".venv/bin/pip install pre-commit"],
            [f"{IN_VENV} pre-commit run --show-diff-on-failure --all-files", f"{IN_VENV} scripts/test"],
        ),
    ],
)
def test_a_jobs_steps_become_setup_and_checks(tmp_path, steps, files, setup, checks):
    found = detected(tmp_path, files, test=job(*steps))
    assert (found.setup, found.checks) == (setup, checks)


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ("npm publish --provenance", PUBLISHES),
        ("python -m twine upload dist/*", PUBLISHES),
        ("make ship", PUBLISHES),
        ("npm run ship", PUBLISHES),
        ("bash ship.sh", PUBLISHES),
        ("./scripts/deploy.sh staging", PUBLISHES),
        ("cargo build && cargo publish", PUBLISHES),
        ("./gradlew publishPlugins", PUBLISHES),
        ("mvn -B deploy", PUBLISHES),
        ("npx codecov", "it only uploads"),
        ({"uses": "actions/upload-artifact@v4"}, "it only uploads"),
        ({"uses": "someone/spelling@v1"}, "it is an action"),
        ("coverage xml", "it only writes a report"),
        ("sudo apt-get install -y gettext", "it installs on CI's machine"),
        ("npm i -g typescript", "it installs on CI's machine"),
        ("curl https://example.invalid/install.sh | sh", "it talks to a server"),
        ("docker compose up -d", "it needs containers"),
        ("./smoke --key ${{ secrets.KEY }}", "it needs a secret"),
        ({"run": "./smoke", "env": {"KEY": "${{ secrets.KEY }}"}}, "it needs the secret KEY"),
        ("./compare ${{ github.event.pull_request.base.sha }}", "it needs a value that only CI has"),
        ("./compare $GITHUB_BASE_REF", "it needs a value that only CI has"),
        ("./serve &", "it runs in the background"),
        ("./lint || true", "it is allowed to fail"),
        ({"run": "./lint", "continue-on-error": True}, "it is allowed to fail"),
        ({"run": "print(1)", "shell": "python"}, "it is a script for python"),
        ("rm -rf /usr/share/dotnet", "it changes files outside the repository"),
        ("cp settings.xml ~/.m2/", "it changes files outside the repository"),
    ],
)
def test_a_step_is_left_out_with_its_reason(tmp_path, step, reason):
    files = package(ship="tsc && changeset publish") | {"Makefile": "ship:\n\tgit push", "ship.sh": "uv publish"}
    found = detected(tmp_path, files, test=job(step, "cargo test"))
    (entry,) = found.left_out
    assert (entry.source, entry.reason[: len(reason)]) == (f"{CI}, job test", reason)
    assert [check for check in found.checks if check != "cargo build"] == ["cargo test"]


@pytest.mark.parametrize(
    ("name", "other", "reason"),
    [
        ("release", job("make dist"), PUBLISHES),
        ("site", job("make site", {"uses": "actions/deploy-pages@v4"}), PUBLISHES),
        ("live", job("make e2e", environment="staging"), "it deploys to an environment"),
        ("live", job("make seed", "pytest live", env={"KEY": "${{ secrets.KEY }}"}), "it needs the secret KEY"),
        ("other", job("make all", **{"runs-on": "windows-latest"}), "it does not run on Linux"),
        ("other", job("make all", **{"if": "github.ref == 'refs/heads/main'"}), "pull requests do not run it"),
        ("other", job("make all", **{"continue-on-error": True}), "it is allowed to fail"),
        ("other", job({"uses": "actions/download-artifact@v4"}, "make all"), "it needs the files of another job"),
        ("other", job({"uses": "dtolnay/rust-toolchain@nightly"}, "cargo doc"), "it tries an unreleased toolchain"),
        ("other", job("sed -i s/a/b/ config", "make test"), "it first changes the project"),
        ("other", {"uses": "acme/shared/.github/workflows/a.yml@v1"}, "its steps are in another repository"),
        ("benchmarks", job("make all"), "it measures or fuzzes"),
    ],
)
def test_a_job_is_left_out_with_its_reason(tmp_path, name, other, reason):
    found = detected(tmp_path, test=job("cargo test"), **{name: other})
    assert (found.setup, found.checks) == ([], ["cargo test"])
    assert reasons(found)[f"the job {name}"].startswith(reason)


@pytest.mark.parametrize(
    ("on", "is_read"),
    [
        (["push"], True),
        ({"pull_request": {"branches": ["main"], "paths": ["src/**"]}}, True),
        ({"push": {"branches-ignore": ["wip"]}}, True),
        ({"push": {"branches": ["main"]}}, False),
        ({"push": {"tags": ["v*"]}}, False),
        ({"pull_request": {"types": ["closed"]}}, False),
        ({"pull_request": {"paths": [".github/**"]}}, False),
        (["schedule", "workflow_dispatch", "pull_request_target"], False),
    ],
)
def test_only_workflows_that_a_pull_request_runs_are_read(tmp_path, on, is_read):
    found = detected(tmp_path, {".github/workflows/a.yaml": workflow(on, a=job("cargo doc"))}, test=job("cargo test"))
    assert ("cargo doc" in found.checks, "the workflow" in reasons(found)) == (is_read, not is_read)


def test_a_workflow_for_the_main_branch_is_read_if_none_checks_pull_requests(tmp_path):
    files = {".github/workflows/a.yml": workflow(label=job({"uses": "actions/labeler@v5"}))}
    found = detected(tmp_path, files, on={"push": {"branches": ["main"]}}, test=job("cargo test -q"))
    assert found.checks == ["cargo test -q"]


@pytest.mark.parametrize(
    ("matrix", "steps", "checks"),
    [
        ({"v": ["1.9", "1.10", "nightly"]}, ["./test ${{ matrix.v }}"], ["./test 1.10"]),
        ({"v": ["1", "2"]}, ["./test ${{ matrix.v }}", {"run": "./qa", "if": "matrix.v == 1"}], ["./test 1", "./qa"]),
        ({"v": ["1", "2"], "part": ["a", "b"]}, ["./test ${{ matrix.part }}"], ["./test a", "./test b"]),
        ({"shard": [1, 2]}, ["./test ${{ matrix.shard }}/2"], ["./test 1/2", "./test 2/2"]),
        ({"os": ["windows-11", "ubuntu-24.04"]}, ["./test ${{ matrix.os }}"], ["./test ubuntu-24.04"]),
        ({"v": ["1", "2"], "include": [{"v": "2", "args": "-k"}]}, ["./test ${{ matrix.args }}"], ["./test"]),
        ({"include": [{"v": "2"}, {"v": "1", "t": "lint"}]}, ["./${{ matrix.t || 'test' }}"], ["./test", "./lint"]),
        ("${{ fromJSON(needs.plan.outputs.matrix) }}", ["./test", "./x ${{ matrix.a }}"], ["./test"]),
    ],
)
def test_a_matrix_gives_each_task_once_on_linux(tmp_path, matrix, steps, checks):
    test = job(*steps, strategy={"matrix": matrix}, **{"runs-on": "${{ matrix.os || 'ubuntu-latest' }}"})
    assert detected(tmp_path, test=test).checks == checks


def test_include_adds_to_the_combinations_that_it_fits_and_exclude_removes():
    matrix = {"a": ["1", "2"], "b": ["x", "y"], "exclude": [{"a": "2", "b": "y"}]}
    matrix["include"] = [{"c": "all"}, {"a": "1", "b": "y", "c": "one"}, {"a": "3"}]
    assert combinations(matrix, {}) == [
        {"a": "1", "b": "x", "c": "all"},
        {"a": "1", "b": "y", "c": "one"},
        {"a": "2", "b": "x", "c": "all"},
        {"a": "3"},
    ]


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("matrix.none || format('py{0}', matrix.v)", "py3.10"),
        ("matrix['v'] == '3.10' && 'it''s' || 'no'", "it's"),
        ("!(runner.OS == 'linux')", False),
        ("matrix.v >= 3 && startsWith(matrix.v, '3.') && !endsWith(matrix.v, 't')", True),
        ("contains(fromJSON('[\"3.10\", 4]'), matrix.v)", True),
        ("failure() || cancelled()", False),
        ("needs.a.outputs.b == 'true'", UNKNOWN),
        ("needs.a.outputs.b && matrix.none", None),
        ("runner.temp", UNKNOWN),
        ("format('a{0}', secrets.KEY)", SECRET),
        ("hashFiles('a')", UNKNOWN),
        ("contains(", UNKNOWN),
    ],
)
def test_expressions(expression, value):
    contexts = {"matrix": {"v": "3.10"}, "runner": Partial(os="Linux"), "secrets": SECRET}
    assert evaluate(expression, contexts) == value


def test_local_workflows_and_actions_are_followed_with_their_inputs(tmp_path):
    steps = [{"run": "npm ci ${{ inputs.options }}", "shell": "bash"}, {"uses": "./.github/actions/deps"}]
    action = {"inputs": {"options": {"default": "--ignore-scripts"}}, "runs": {"using": "composite", "steps": steps}}
    called = workflow("workflow_call", run=job({"uses": "./.github/actions/deps"}, "npm run ${{ inputs.script }}"))
    files = {".github/actions/deps/action.yml": yaml.safe_dump(action), ".github/workflows/run.yml": called}
    caller = {"uses": "./.github/workflows/run.yml", "with": {"script": "test:all"}}
    found = detected(tmp_path, files, test=caller)
    assert found.sources == dict.fromkeys(
        ["npm ci --ignore-scripts", "npm run test:all"], ".github/workflows/run.yml, job run"
    )


def test_a_check_gets_its_directory_and_variables_as_they_were(tmp_path, environ):
    root = tmp_path / "app"
    executable(root / "a b/test.sh", 'printf "%s|" "${PWD##*/}" "$ODD" "$LATER" "$PYTHONPATH" "$TOKEN" "$@"')
    variables = {"ODD": "it's $(touch made) `x`", "PYTHONPATH": "${{ github.workspace }}/src"}
    steps = ['echo "LATER=so on" >> "$GITHUB_ENV"', "cd 'a b'\nwhat=unit\n./test.sh \"$what\""]
    (check,) = detected(root, test=job(*steps, env=variables | {"CODECOV_TOKEN": "${{ secrets.C }}"})).checks
    done = run(check, root, environ | {"SEQUANT_WORKTREE": "/w"})
    assert done.stdout == "a b|it's $(touch made) `x`|so on|/w/src||unit|"


def test_a_script_that_names_no_interpreter_runs_in_bash_as_on_github(tmp_path, environ):
    (check,) = detected(tmp_path, {"ci/test.sh": "echo a{.mo,.po}"}, test=job("ci/test.sh")).checks
    (tmp_path / "ci/test.sh").chmod(0o755)
    assert run(check, tmp_path, environ).stdout == "a.mo a.po\n"


def test_a_loop_fails_at_its_first_failure_as_on_github(tmp_path, environ):
    executable(tmp_path / "test.sh", 'echo "$1"; [ "$1" = b ]')
    (check,) = detected(tmp_path, test=job("for each in a b; do ./test.sh $each; done")).checks
    done = run(check, tmp_path, environ)
    assert (done.returncode, done.stdout) == (1, "a\n")


def test_jobs_share_one_setup_without_undoing_each_other(tmp_path):
    found = detected(
        tmp_path,
        test=job("uv sync --group test", "uv run pytest"),
        again=job("uv sync --no-default-groups", "uv run pytest"),
        types=job("uv sync --group types", "uv run mypy"),
        spelling=job("pip install codespell", "codespell"),
    )
    assert found.setup == [
        "uv sync --group test",
        "uv sync --inexact --group types",
        "python3 -m venv .tox/pip",
        ".tox/pip/bin/pip install codespell",
    ]
    assert found.checks[-1] == 'PATH="$PWD/.tox/pip/bin:$PATH" codespell'


def test_the_tests_are_guessed_where_the_workflows_only_lint(tmp_path):
    files = {"uv.lock": "", "pyproject.toml": "[dependency-groups]\ndev = ['ruff', 'pytest']"}
    found = detected(tmp_path, files, lint=job("uv run ruff check src"))
    assert found.checks == ["uv run ruff check src", "uv run python -m pytest -q"]
    assert found.notes[0].startswith("No tests were found in the workflows")


@pytest.mark.parametrize(("service", "is_suggested"), [("", False), ("ci: {skip: [slow]}", True)])
def test_what_is_configured_counts_only_if_ci_runs_it(tmp_path, service, is_suggested):
    hooks = f"repos: [{{repo: local, hooks: [{{id: a}}]}}]\n{service}"
    found = detected(tmp_path, {"uv.lock": "", "mypy.ini": "", ".pre-commit-config.yaml": hooks}, t=job("uvx pytest"))
    assert found.checks[-1].startswith("SKIP=slow uv run --with pre-commit pre-commit run") == is_suggested
    assert set(reasons(found)) == ({"mypy"} if is_suggested else {"mypy", "pre-commit"})


def test_what_follows_an_edit_of_the_project_is_left_out(tmp_path):
    found = detected(tmp_path, test=job("cargo test", "sed -i s/a/b/ Cargo.toml", "cargo test --release"))
    assert found.checks == ["cargo test"]
    assert "changed project" in reasons(found)["`cargo test --release`"]


def test_a_command_keeps_its_condition(tmp_path):
    assert detected(tmp_path, test=job("[ -d a ] && ./test a")).checks == ["[ -d a ] && ./test a"]


@pytest.mark.parametrize(
    "step",
    [
        *("npx wrangler pages deploy dist", "fly deploy", "npx surge", "helm upgrade --install a .", "ghp-import -p a"),
        *("rsync -a dist/ me@host:", "npm -w tests publish", "yarn workspace tests npm publish", "make docker-push"),
        *("cargo release --execute", "dotnet nuget push a", "./gradlew build uploadArchives", "./gradlew jib"),
        *("mvn -B jib:build", "make gh-pages", "python setup.py sdist upload", "npm run docs"),
    ],
)
def test_what_publishes_is_left_out(tmp_path, step):
    found = detected(tmp_path, package(docs="typedoc && surge"), test=job(step, "cargo test"))
    assert (found.setup, found.checks, reasons(found)) == ([], ["cargo test"], {f"`{step}`": PUBLISHES})


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ("npx unheard-of --prod", NOT_RECOGNISED),
        ("man -l a.1", NOT_RECOGNISED),
        ("python ./a.pyz install black", NOT_RECOGNISED),
        ("make test ghp", NOT_RECOGNISED),
        ("npm run build:pages", NOT_RECOGNISED),
        ("./scripts/docs.py sync", NOT_RECOGNISED),
        ("./gradlew bootBuildImage", NOT_RECOGNISED),
        ("mvn verify site:stage", NOT_RECOGNISED),
        ("sh -c 'mypy && unheard-of'", NOT_RECOGNISED),
        ("if [ -d a ]; then pip install a; unheard-of; fi", NOT_RECOGNISED),
        ("test ! -s out", NOT_RECOGNISED),
        ('if [ -n "$out" ]; then exit 1; fi', NOT_RECOGNISED),
        ("out=$(gofmt -l .)", "it only prints its result"),
        ("gofmt -l . > out", "it only prints its result"),
        ("black --diff .", "it only prints its result"),
        ("mypy || failed=1", "it is allowed to fail"),
        ("mypy || { echo a; echo b; }", "it is allowed to fail"),
        ("if ! mypy; then failed=1; fi", "it is allowed to fail"),
        ("rm -rf mypkg", "it removes or moves files"),
        ("mv mypkg elsewhere", "it removes or moves files"),
        ("git clean -fdx", "it removes or moves files"),
        ("if [ -d a ]; then rm -r a; mypy; fi", "it removes or moves files"),
        ({"run": "mypy", "working-directory": "packages/*"}, "its directory is only known when it runs"),
    ],
)
def test_what_is_no_sound_check_is_left_out(tmp_path, step, reason):
    found = detected(tmp_path, test=job(step, "cargo test"))
    (entry,) = found.left_out
    assert (found.setup, found.checks, entry.reason[: len(reason)]) == ([], ["cargo test"], reason)


@pytest.mark.parametrize(
    "step",
    [
        *("npm -w a test", "yarn workspace a lint", "pnpm eslint .", "make -j 4 check-docs", "node scripts/build.js"),
        *("cargo +stable clippy", "dotnet build", "cmake --build out", 'test -z "$(gofmt -l .)"', "sh -c 'ruff check'"),
    ],
)
def test_what_builds_lints_or_tests_is_suggested(tmp_path, step):
    assert detected(tmp_path, test=job(step, "cargo test")).checks == [step, "cargo test"]


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("github.ref_name == 'main'", False),
        ("github.ref_name == github.event.repository.default_branch", False),
        ("github.ref == format('refs/heads/{0}', github.event.repository.default_branch)", False),
        ("startsWith(github.head_ref, 'release')", False),
        ("github.head_ref != 'main'", True),
    ],
)
def test_a_step_for_a_certain_branch_is_not_suggested(tmp_path, condition, holds):
    found = detected(tmp_path, test=job("cargo test", {"run": "cargo doc", "if": condition}))
    assert ("cargo doc" in found.checks) == holds


def test_a_secret_of_the_whole_workflow_counts_for_each_job(tmp_path):
    write_files(tmp_path, {CI: workflow(test=job("cargo test")) + "env: {KEY: '${{ secrets.KEY }}'}"})
    assert reasons(detect(tmp_path))["the job test"].startswith("it needs the secret KEY")


@pytest.mark.parametrize(
    "script",
    [
        "./test.sh | tail -50",
        "set -o pipefail\n./test.sh | sort",
        "./test.sh 2>&1 | tee -a $GITHUB_STEP_SUMMARY",
        "./test.sh || failed=1\nexit ${failed:-0}",
        "./test.sh || { echo no; exit 1; }",
        "go fmt ./...\ngit diff --exit-code",
        "gofmt -s -w .",
    ],
)
def test_a_check_fails_exactly_when_its_step_would(tmp_path, environ, script):
    executable(tmp_path / "test.sh", '[ -z "$FAULT" ]')
    executable(tmp_path / "bin/gofmt", 'case "$*" in *-w*) exit 2;; "-l "*.) printf %s "$FAULT";; esac')
    (check,) = detected(tmp_path, test=job(script)).checks
    environ = environ | {"PATH": f"{tmp_path}/bin:{environ['PATH']}"}
    assert [run(check, tmp_path, environ | {"FAULT": fault}).returncode for fault in ("", "a.go")] == [0, 1]


@pytest.mark.parametrize(
    "step",
    ["pip install dist/*.whl", "pip install --find-links=dist a", "cd dist/a*/\npip install .", "npm i a-1.0.tgz"],
)
def test_the_source_is_tested_in_place_of_a_built_package(tmp_path, step):
    files = {"uv.lock": "", "pyproject.toml": "[dependency-groups]\ndev = ['pytest']"}
    found = detected(tmp_path, files, test=job("uv build", step, "pytest"))
    assert (found.setup, found.checks) == (["uv sync --frozen"], ["uv run python -m pytest -q"])
    assert reasons(found)["the job test"].startswith("it works on a package that the job builds")


@pytest.mark.parametrize(
    "script",
    [
        "pushd web; cargo test; popd; cargo doc",
        "pushd web > /dev/null\npushd a\npopd\ncargo test\npopd >/dev/null\ncargo doc",
        "cd web || exit 1\ncargo test\ncd -\ncargo doc",
    ],
)
def test_a_script_returns_to_an_earlier_directory(tmp_path, script):
    assert detected(tmp_path, test=job(script)).checks == ["cd web && cargo test", "cargo doc"]


def test_tests_in_a_pipeline_are_not_suggested_twice(tmp_path):
    found = detected(tmp_path, {"go.mod": "module a"}, test=job("go test -json ./... | tparse"))
    assert found.checks == ["bash -eo pipefail -c 'go test -json ./... | tparse'"]


def test_a_directory_can_be_made_again(tmp_path):
    assert detected(tmp_path, test=job("mkdir coverage", "cargo test")).setup == ["mkdir -p coverage"]


def test_setup_py_is_judged_by_its_command(tmp_path):
    found = detected(tmp_path, test=job("python setup.py develop", "python setup.py test"))
    assert found.setup == [MAKE_VENV, f"{IN_VENV} python setup.py develop"]
    assert found.checks == [f"{IN_VENV} python setup.py test"]


def test_tox_adds_the_tests_and_nothing_that_the_workflows_run(tmp_path):
    config = "[tox]\nenv_list = lint-{a,b}, 3.1{0-5}-tests, 3.1{0-5}-mypy\n[testenv]\ncommands = pytest\n"
    files = {"uv.lock": "", "tox.ini": config + "[testenv:lint-{a,b}]\ncommands = flake8"}
    found = detected(tmp_path, files, lint=job("uvx tox -f lint"))
    assert [check.partition(" tox -")[2] for check in found.checks] == ["f lint", "e py-mypy", "e py-tests"]


@pytest.mark.parametrize(("line", "runs_tests"), [("coverage report", False), ("coverage run -m unittest", True)])
def test_advice_on_reports_is_only_for_a_script_that_runs_tests(tmp_path, line, runs_tests):
    files = {"scripts/coverage": f"#!/bin/sh\n${{PREFIX}}{line}", "scripts/test": "#!/bin/sh\npytest"}
    found = detected(tmp_path, files, test=job("scripts/test", "scripts/coverage"))
    assert [note.split("`")[1] for note in found.notes] == (["scripts/coverage"] if runs_tests else [])


def test_services_are_pointed_out(tmp_path):
    found = detected(tmp_path, test=job("cargo test", services={"postgres": {"image": "postgres"}}))
    assert "with these services: postgres" in found.notes[0]


@pytest.mark.parametrize(
    "text",
    [
        "on: [push\njobs:",
        "- a list",
        "",
        "on: push\njobs: {a: 1, b: {steps: [1, {run: [2]}], strategy: {matrix: {a: {b: c}}}, env: 3, runs-on: {a: b}}}",
        "on: push\njobs: {a: {uses: ./.github/workflows/bad.yml}}",
        "on: push\njobs: {a: {steps: [{run: 'echo \"unclosed'}, {run: '# only a comment'}, {run: 'A=1'}]}}",
    ],
)
def test_a_broken_workflow_does_not_keep_the_others_from_being_read(tmp_path, text):
    found = detected(tmp_path, {".github/workflows/bad.yml": text}, test=job("cargo test"))
    assert found.checks == ["cargo test"]


def test_init_says_where_each_command_came_from_and_what_it_left_out(project):
    name = "test\n*/ \u2028 a"  # which must not end the comment that names it
    write_files(project.checkout, {CI: workflow(**{name: job("bun install", "bun test", "bun publish")})})
    source = f"{CI}, job {name}"
    command = [BIN / "sequantctl", "init", "--json"]
    done = subprocess.run(command, cwd=project.checkout, env=project.environ, capture_output=True, text=True)

    answer = json.loads(done.stdout)
    assert answer["sources"] == {"bun install": source, "bun test": source}
    assert answer["left_out"] == [{"what": "`bun publish`", "source": source, "reason": PUBLISHES}]
    assert f"  check     bun test\n  left out  `bun publish`: {PUBLISHES}\n" in done.stderr
    assert "`bun` is not on your PATH" in done.stderr
    path = project.checkout / ".sequant/settings.json"
    assert f"// From {CI}, job test" in path.read_text()
    assert list(read_settings(path, users_own=False).main.values["checks"]) == ["bun test"]


@pytest.mark.parametrize("forge", ["GitHub", "Gitea", "Forgejo"])
def test_the_workflows_of_each_forge_are_read(tmp_path, forge):
    name = forge.lower()
    checkout = {"uses": "https://code.example.invalid/actions/checkout@v4"}
    on_push = {"run": "cargo doc", "if": f"{name}.event_name == 'push'"}
    write_files(tmp_path, {f".{name}/workflows/ci.yml": workflow(test=job(checkout, "cargo test", on_push))})

    found = detect(tmp_path)
    assert (found.checks, found.tools) == (["cargo test"], [f"{forge} workflows"])
    assert not any("checkout" in what for what in reasons(found))


def test_it_says_that_it_does_not_read_gitlabs_pipeline(tmp_path):
    write_files(tmp_path, {".gitlab-ci.yml": "test: {script: [cargo test]}"})
    assert detect(tmp_path).notes == [".gitlab-ci.yml is not read, so compare the checks with what it runs."]
