import json
import subprocess

import pytest

from sequantd.settings.detection import detect
from tests.support.machine import BIN
from tests.support.repos import executable, write_files
from tests.support.tools import lend, lend_pnpm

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
        ({"pyproject.toml": "[tool.poetry]\npytest = '*'"}, "poetry install", "poetry run python -m pytest -q"),
        (
            {"requirements.txt": "flask", "tests/test_a.py": ""},
            "python3 -m venv .venv; .venv/bin/pip install -q -r requirements.txt",
            ".venv/bin/python -m unittest discover -s tests",
        ),
        (
            {"pyproject.toml": '[dependency-groups]\nqa = ["pytest"]\ndocs = ["sphinx"]', "uv.lock": ""},
            "uv sync --frozen --group qa",
            "uv run python -m pytest -q",
        ),
        ({"Cargo.toml": "", "Cargo.lock": ""}, "cargo fetch --locked", "cargo test --workspace --locked"),
        ({"go.mod": ""}, "go mod download", f"go vet ./...; {GO_TESTS}"),
        ({"go.mod": "", "Makefile": "test := 1\nlint check: build\n"}, "go mod download", "make lint; make check"),
    ],
)
def test_what_is_suggested(tmp_path, files, setup, checks):
    write_files(tmp_path, files)
    found = detect(tmp_path)
    assert ("; ".join(found.setup), "; ".join(found.checks)) == (setup, checks)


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
    assert found.checks == [checks, "make test"]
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
