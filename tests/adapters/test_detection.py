import json
import re
import subprocess

import pytest

from sequantd.errors import UserError
from sequantd.settings.detection import detect
from sequantd.settings.lockfiles import default_setup
from tests.support.machine import BIN
from tests.support.repos import executable, write_files
from tests.support.tools import lend, lend_pnpm

IN_VENV = 'PATH="$PWD/.venv/bin:$PATH"'
MAKE_VENV = "python3 -m venv .venv"
PIP = ".venv/bin/pip install -q"
PASS_TO_TOX = "TOX_OVERRIDE=testenv.pass_env+=PYTEST_ADDOPTS"
PNPM_SCRIPTS = json.dumps({"packageManager": "pnpm@10.1.0+sha512.abc", "scripts": {"test": "ava"}})
TOX_LINT = "[testenv:lint]\ncommands = flake8"
HOOKS = "repos:\n- repo: local\n  hooks:\n  - {id: types, entry: %s}\n"
PRE_COMMIT = "pre-commit run --all-files --show-diff-on-failure"
SCRIPTS = json.dumps({"scripts": {"test": "mocha", "lint": "eslint .", "dev": "vite"}})
GO_TESTS = (
    "if command -v gotestsum >/dev/null; then GODEBUG=gotestjsonbuildtext=1,$GODEBUG"
    ' gotestsum --junitfile "$SEQUANT_REPORTS/go.xml" -- ./...; else go test ./...; fi'
)


@pytest.mark.parametrize(
    ("files", "setup", "checks"),
    [
        ({}, "", ""),
        ({"package.json": SCRIPTS, "package-lock.json": ""}, "npm ci", "npm run lint; npm run test"),
        (
            {"package.json": f"\ufeff{SCRIPTS}", "bun.lock": ""},
            "bun install --frozen-lockfile",
            "bun run lint; bun run test",
        ),
        ({"package.json": SCRIPTS, "yarn.lock": ""}, "yarn install --immutable", "yarn run lint; yarn run test"),
        ({"package.json": '{"scripts": {"test": "echo Error: no test specified"}}'}, "npm install", ""),
        (
            {"package.json": '{"packageManager": "pnpm@10"}', "pnpm-workspace.yaml": ""},
            "pnpm install",
            "pnpm -r --if-present run test",
        ),
        (
            {"pyproject.toml": '[project.optional-dependencies]\r\ndev = ["pytest", "ruff>1"]', "uv.lock": ""},
            "uv sync --frozen --extra dev",
            "uv run ruff check --no-fix --no-fix-only; uv run python -m pytest -q",
        ),
        (
            {"pyproject.toml": "[tool.poetry.group.dev.dependencies]\npytest = '*'"},
            "poetry install",
            "poetry run python -m pytest -q",
        ),
        (
            {"requirements.txt": "flask", "tests/test_a.py": ""},
            "python3 -m venv .venv; .venv/bin/pip install -q -r requirements.txt",
            f"{IN_VENV} python -m unittest discover -s tests",
        ),
        (
            {"pyproject.toml": '[dependency-groups]\nqa = ["pytest"]\ndocs = ["sphinx"]', "uv.lock": ""},
            "uv sync --frozen --group qa",
            "uv run python -m pytest -q",
        ),
        ({"Cargo.toml": "", "Cargo.lock": ""}, "cargo fetch --locked", "cargo test --workspace --locked"),
        ({"go.mod": ""}, "go mod download", f"go vet ./...; {GO_TESTS}"),
        ({"go.mod": "", "Makefile": "test := 1\nlint check: build\n"}, "go mod download", "make lint; make check"),
        (
            {"package.json": PNPM_SCRIPTS, "bun.lock": "", "pnpm-lock.yaml": ""},
            "pnpm install --frozen-lockfile",
            "pnpm run test",
        ),
        ({"package.json": f"{PNPM_SCRIPTS} // edited", "bun.lock": ""}, "pnpm install", "pnpm run test"),
        ({"package.json": '{"workspaces": ["a"]}'}, "npm install", "npm run test --workspaces --if-present"),
        (
            {"package.json": '{"workspaces": [], "scripts": {"types": "tsc", "build": "x", "test": "ava"}}'},
            "npm install",
            "npm run build; npm run types; npm run test",
        ),
        (
            {"pyproject.toml": "[project]\n[tool.pytest.ini_options]"},
            f"{MAKE_VENV}; {PIP} -e .; {PIP} pytest",
            f"{IN_VENV} python -m pytest -q",
        ),
        (
            {"setup.py": "setup(extras_require={'dev': ['pytest', 'a[b]'], 'docs': ['sphinx']})"},
            f"{MAKE_VENV}; {PIP} -e '.[dev]'",
            f"{IN_VENV} python -m pytest -q",
        ),
        (
            {"requirements/test.txt": "pytest-cov  # and no ruff", "Makefile": "test:\n\tflake8\n\tpython -m pytest"},
            f"{MAKE_VENV}; {PIP} -r requirements/test.txt; {PIP} flake8",
            f"{IN_VENV} make test",
        ),
        (
            {"uv.lock": "", "Makefile": "mypy:\n\tmypy .\ntest:\n\tpython -m unittest"},
            "uv sync --frozen",
            "uv run --with mypy make mypy; uv run make test",
        ),
        (
            {"pyproject.toml": "[tool.poetry.group.qa]\noptional = true\ndependencies = {pytest = '*'}"},
            "poetry install --with qa",
            "poetry run python -m pytest -q",
        ),
        (
            {
                "tox.ini": "[tox]\nenvlist = clean, lint, py{39,312}-dj{42,main}\n[testenv]\ncommands = pytest\n"
                + TOX_LINT
            },
            f"{MAKE_VENV}; {PIP} tox",
            f"{IN_VENV} tox -e lint; {PASS_TO_TOX} {IN_VENV} tox -e py-dj42",
        ),
        (
            {"uv.lock": "", "tox.toml": "[env_run_base]\nrunner = 'uv-venv-runner'\ncommands = [['pytest']]"},
            "uv sync --frozen",
            "TOX_OVERRIDE=env_run_base.pass_env+=PYTEST_ADDOPTS uv run --with tox --with tox-uv tox -e py",
        ),
        ({"tox.ini": "[flake8]\nmax-line-length = 100"}, "", ""),
    ],
)
def test_what_is_suggested(tmp_path, files, setup, checks):
    write_files(tmp_path, files)
    found = detect(tmp_path)
    assert ("; ".join(found.setup), "; ".join(found.checks)) == (setup, checks)


def typescript(**package):
    return {"package.json": json.dumps({"devDependencies": {"typescript": "5"}} | package), "tsconfig.json": "{} // x"}


@pytest.mark.parametrize(
    ("files", "checks"),
    [
        ({"mypy.ini": "[mypy]\nfiles = a"}, ["mypy"]),
        ({"setup.cfg": "[mypy]", "app/__init__.py": "", "tests/__init__.py": ""}, ["python -m unittest", "mypy app"]),
        ({"pyproject.toml": "[tool.mypy]\n[tool.ty]", "src/a.py": ""}, ["mypy src", "ty check"]),
        ({"pyrightconfig.json": '{"strict": ["a"]}'}, ["pyright"]),
        ({"pyrightconfig.json": '{"venv": ".venv"}'}, []),
        ({"pyproject.toml": "[dependency-groups]\ndev = ['basedpyright']\n[tool.pyright]"}, ["basedpyright"]),
        ({".pre-commit-config.yaml": HOOKS % "true", "mypy.ini": ""}, [PRE_COMMIT, "mypy ."]),
        ({".pre-commit-config.yaml": HOOKS % "python -m mypy", "mypy.ini": ""}, [PRE_COMMIT]),
        ({"Makefile": "lint:\n\tmypy a\ntest:", "mypy.ini": ""}, ["make lint", "make test"]),
    ],
)
def test_configured_checkers_are_suggested_unless_a_check_runs_them(tmp_path, files, checks):
    write_files(tmp_path, {"uv.lock": "", **files})
    commands = [re.sub(r"^uv run (--with \S+ )*| discover .*", "", check) for check in detect(tmp_path).checks]
    assert commands == checks


@pytest.mark.parametrize(
    ("files", "checks"),
    [
        (typescript(), ["npm exec -- tsc --noEmit"]),
        (typescript() | {"tsconfig.json": '{"references": []}', "yarn.lock": ""}, ["yarn run tsc --build"]),
        (typescript(devDependencies={"typescript": "5", "vue-tsc": "2"}), ["npm exec -- vue-tsc --noEmit"]),
        (typescript(scripts={"build": "npm run compile", "compile": "tsc -b"}), ["npm run build"]),
        (typescript(devDependencies={}), []),
        ({"package.json": '{"devDependencies": {"flow-bin": "1"}}', ".flowconfig": ""}, ["npm exec -- flow check"]),
    ],
)
def test_a_packages_types_are_checked_once(tmp_path, files, checks):
    write_files(tmp_path, files)
    assert detect(tmp_path).checks == checks


def test_a_checker_that_the_project_does_not_depend_on_is_installed(tmp_path):
    write_files(tmp_path, {"requirements.txt": "mypy-extensions", "mypy.ini": "", ".pre-commit-config.yaml": HOOKS % 1})
    assert detect(tmp_path).setup == [MAKE_VENV, f"{PIP} -r requirements.txt", f"{PIP} pre-commit", f"{PIP} mypy"]


def test_a_makefile_that_calls_bare_python_gets_the_one_that_the_setup_filled(tmp_path, environ):
    lend(tmp_path, "make")
    root = tmp_path / "app"
    write_files(root, {"requirements.txt": "pytest", "Makefile": "test:\n\t@cd tests && python -m pytest"})
    (root / "tests").mkdir()
    executable(tmp_path / "bin/python", "echo No module named pytest; exit 1")
    executable(root / ".venv/bin/python", 'echo own "$@"')
    (check,) = detect(root).checks
    assert run(check, root, environ).stdout == "own -m pytest\n"


@pytest.mark.parametrize(
    ("package", "lockfiles", "command"),
    [
        ({"packageManager": "pnpm@10"}, ["bun.lock", "pnpm-lock.yaml"], "pnpm install --frozen-lockfile"),
        ({"packageManager": "pnpm@10"}, ["bun.lock"], "pnpm install"),
        ({"devEngines": {"packageManager": [{"name": "npm"}]}}, ["yarn.lock", "npm-shrinkwrap.json"], "npm ci"),
        ({"packageManager": "rm -rf"}, ["package-lock.json"], "npm ci"),
        (["not an object"], ["package-lock.json"], "npm ci"),
    ],
)
def test_the_default_setup_uses_the_declared_package_manager(tmp_path, package, lockfiles, command):
    write_files(tmp_path, {"package.json": json.dumps(package)} | dict.fromkeys(lockfiles, ""))
    assert default_setup(tmp_path) == (command,)


@pytest.mark.parametrize(
    ("name", "text", "problem"),
    [
        ("tox.ini", "envlist = py", "is not a valid INI file"),
        (".pre-commit-config.yaml", "repos:\n\t- a", "is not valid YAML: line 2"),
        ("pyproject.toml", "[project", "is not valid TOML"),
    ],
)
def test_a_broken_file_is_named(tmp_path, name, text, problem):
    write_files(tmp_path, {name: text})
    with pytest.raises(UserError, match=f"{name} {problem}"):
        detect(tmp_path)


def checks_for(root, scripts, **files):
    write_files(root, {"package.json": json.dumps({"name": "app", "version": "1.0.0", "scripts": scripts}), **files})
    return detect(root).checks


def npm_exec(line):
    return f"npm exec -c 'unset npm_config_call; {line}'"


def run(command, root, environ):
    return subprocess.run(command, shell=True, cwd=root, env=environ, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("script", "checking"),
    [
        ("eslint --fix .", "eslint ."),
        ('eslint "src/**/*.ts" --fix --fix-type problem', 'eslint "src/**/*.ts"'),
        ("prettier --write .", "prettier --check ."),
        ("prettier -w -l .", "prettier -l ."),
        ("biome check --write --unsafe .", "biome check ."),
        ("biome check --apply .", "biome check ."),
        ("standard --fix | snazzy", "standard | snazzy"),
        ("tsc && stylelint --fix=lax a.css 2>&1", "tsc && stylelint a.css 2>&1"),
        ("vue-cli-service lint", "vue-cli-service lint --no-fix"),
        ("npx -y prettier@3 --write .", "npx -y prettier@3 --check ."),
        ("dotenv -e .env -- prettier -w .", "dotenv -e .env -- prettier --check ."),
        ("dprint fmt", "dprint check"),
        ("turbo run lint -- --fix", "turbo run lint"),
    ],
)
def test_a_script_that_fixes_is_suggested_without_fixing(tmp_path, script, checking):
    assert checks_for(tmp_path, {"lint": script}) == [npm_exec(checking)]


@pytest.mark.parametrize(
    ("scripts", "check"),
    [
        ({"lint": "eslint --fix", "lint:check": "eslint"}, "npm run lint:check"),
        ({"lint": "eslint --fix", "lint:check": "npm run lint", "lint:ci": "eslint"}, "npm run lint:ci"),
        ({"lint": "npm run js -- --fix", "js": "eslint ."}, "npm run js"),
        ({"lint": "npm run js -- --fix --quiet", "js": "eslint ."}, "npm run js -- --quiet"),
        ({"lint": "npm run style -- --write", "style": "prettier ."}, npm_exec("prettier --check .")),
        ({"lint": "npm run js && tsc", "js": "eslint --fix ."}, npm_exec("eslint . && tsc")),
        ({"lint": "yarn js && tsc", "js": "cd a; xo --fix"}, npm_exec("(cd a; xo) && tsc")),
        ({"lint": "A=1 npm run js", "js": "xo --fix"}, npm_exec("(export A=1; xo)")),
        (
            {"lint": "npm run format", "format": "prettier -w .", "format:check": "prettier -c ."},
            "npm run format:check",
        ),
        ({"lint": "run-p lint:*", "lint:js": "xo --fix", "lint:ts": "tsc"}, npm_exec("xo && npm run lint:ts")),
        ({"lint": "concurrently 'npm:js' 'tsc -b'", "js": "xo --fix"}, npm_exec("xo && tsc -b")),
        ({"lint": "xo", "prelint": "prettier --write ."}, npm_exec("prettier --check . && xo")),
        ({"test": "standard --fix && mocha -w=false"}, npm_exec("standard && mocha -w=false")),
        ({"lint": "eslint --fix-dry-run . && prettier --check .", "lint:ci": "xo"}, "npm run lint"),
        ({"lint": "npm run lint --workspaces"}, "npm run lint"),
        ({"lint": "npm run again", "again": "npm run lint"}, "npm run lint"),
        ({"build": "generate && prettier --write generated"}, "npm run build"),
    ],
)
def test_scripts_are_followed_and_the_projects_own_checking_one_comes_first(tmp_path, scripts, check):
    assert checks_for(tmp_path, scripts) == [check]


@pytest.mark.parametrize(
    ("lockfile", "check"), [("yarn.lock", "yarn exec -- sh -c 'xo src'"), ("bun.lock", "bun run sh -c 'xo src'")]
)
def test_the_projects_package_manager_runs_the_checking_form(tmp_path, lockfile, check):
    assert checks_for(tmp_path, {"lint": "xo --fix src"}, **{lockfile: ""}) == [check]


@pytest.mark.parametrize(("tool", "launcher"), [("npm", ""), ("npm", "npx "), ("pnpm", "")])
def test_the_checking_form_runs_the_projects_own_linters(tmp_path, environ, tool, launcher):
    if tool == "npm":
        lend(tmp_path, "node", "npm")
    else:
        lend_pnpm(tmp_path)
    root = tmp_path / "app"
    executable(root / "node_modules/.bin/prettier", 'echo prettier "$@"')
    executable(root / "node_modules/.bin/eslint", 'echo eslint "$@"; exit 1')
    scripts = {"lint": f"prettier --write . && {tool} run js", "js": f"{launcher}eslint --fix '*.json'"}
    lockfile = {"npm": "package-lock.json", "pnpm": "pnpm-lock.yaml"}[tool]
    (check,) = checks_for(root, scripts, **{lockfile: ""})

    done = run(check, root, environ | {"npm_config_offline": "true", "npm_config_update_notifier": "false"})

    assert (done.returncode, done.stdout) == (1, "prettier --check .\neslint *.json\n")


@pytest.mark.parametrize("setting", ["fix", "fix-only"])
def test_ruff_reports_and_changes_nothing_whatever_its_configuration_says(tmp_path, environ, setting):
    root = tmp_path / "app"
    files = {"requirements.txt": "ruff", "pyproject.toml": f"[tool.ruff]\n{setting} = true", "a.py": "import os\n"}
    write_files(root, files)
    executable(root / ".venv/bin/ruff", f'exec {BIN / "ruff"} "$@"')
    (check,) = detect(root).checks

    done = run(check, root, environ)

    assert (done.returncode, "F401" in done.stdout) == (1, True)
    assert (root / "a.py").read_text() == "import os\n"


RUFF = ".venv/bin/ruff check --no-fix --no-fix-only"


@pytest.mark.parametrize(
    ("rules", "files", "checks"),
    [
        ("lint:\n\truff check --fix .\nlint-check:\n\truff check .", {}, "make lint-check"),
        ("lint: format\nformat:\n\t@black .\ncheck-lint:\n\tblack --check .", {}, "make check-lint"),
        ("RUFF := uv run ruff\nlint:\n\t$(RUFF) format\nlint-ci: ; $(RUFF) format --check", {}, "make lint-ci"),
        ("lint:\n\t$(MAKE) fmt\nfmt:\n\tgofmt -w .\nlint-check: lint", {}, RUFF),
        ("lint:\n\truff check .", {"ruff.toml": "fix = true"}, RUFF),
        ("lint:\n\tnpm run js", {"package.json": '{"scripts": {"js": "xo --fix"}}'}, RUFF),
        ("lint:\n\tpip install black\n\tblack --check .\nlint-ci:\nfix:\n\tblack .", {}, "make lint"),
        ("lint: venv\n\tflake8\nvenv:\n\t.venv/bin/python -m pip install black isort flake8", {}, "make lint"),
        ("lint:\n\tblack --version\n\tflake8 # for black; isort too", {}, "make lint"),
        ("lint:\n\tuv run --with black flake8 src/black", {}, "make lint"),
        ("lint:\n\tflake8\n%.fmt:\n\tblack $<", {}, "make lint"),
        ("lint:\n\tflake8\n$(VENV)/bin/x:\n\tblack .", {}, "make lint"),
        ("lint:\n\tflake8\nlint/black:\n\tblack .", {}, "make lint"),
        ("lint: lint/black\nlint/black:\n\tblack .", {}, RUFF),
        ("lint:\nifdef CI\n\tflake8\nelse\n\tuv run --group dev python -m black .\nendif", {}, RUFF),
        ("lint:\n\tfind . -name '*.go' -exec gofmt -w {} +", {}, RUFF),
        ("lint:\n\tdocker compose run --rm web black .", {}, RUFF),
    ],
)
def test_a_makefiles_lint_target_is_used_only_if_it_does_not_fix(tmp_path, rules, files, checks):
    write_files(tmp_path, {"Makefile": f"{rules}\ntest:\n\tpytest\n", "requirements.txt": "ruff", **files})
    found = detect(tmp_path)
    assert [check.removeprefix(f"{IN_VENV} ") for check in found.checks] == [checks, "make test"]
    assert bool(found.notes) == (checks == RUFF)


def test_make_skips_a_fixing_lint_target_that_the_tests_depend_on(tmp_path, environ):
    lend(tmp_path, "make")
    executable(tmp_path / "bin/xo", 'echo xo "$@"')
    rules = ".PHONY: lint test\nlint:\n\t@xo --fix\nlint-check:\n\t@xo\ntest: lint\n\t@echo tested\n"
    write_files(tmp_path, {"Makefile": rules})
    assert run(" && ".join(detect(tmp_path).checks), tmp_path, environ).stdout == "xo\ntested\n"


@pytest.mark.parametrize(
    ("rules", "check", "is_noted"),
    [
        ("check: format lint\nformat:\n\truff format .\nlint:\n\truff check .", "make -o format check", False),
        ("test: generate fmt vet\nfmt:\n\tgo fmt ./...\nvet:\n\tgo vet ./...", "make -o fmt test", False),
        ("test: tidy\ntidy:\n\tblack .\n\tisort .", "make -o tidy test", False),
        ("test: generate\ngenerate:\n\tgo generate\n\tgofmt -w .", "make test", True),
        ("check:\n\truff check --fix .", "make check", True),
        ("test:\n\t$(MAKE) lint\nlint:\n\truff check --fix .", "make test", True),
    ],
)
def test_a_main_target_that_fixes_skips_the_fixer_or_gets_a_note(tmp_path, rules, check, is_noted):
    write_files(tmp_path, {"Makefile": rules})
    found = detect(tmp_path)
    assert found.checks == [check]
    assert any(note.startswith(f"`{check}` may fix files") for note in found.notes) == is_noted


@pytest.mark.parametrize(("lint", "is_noted"), [("eslint --fix .", True), ("eslint .", False)])
def test_a_build_script_that_fixes_gets_a_note(tmp_path, lint, is_noted):
    assert "npm run build" in checks_for(tmp_path, {"lint": lint, "build": "npm run lint && tsc"})
    assert bool(detect(tmp_path).notes) == is_noted
