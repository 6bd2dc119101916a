"""Which commands lint, build or install, and so which have to run again."""

from pathlib import Path

import pytest

from sequantd.model.results import CommandResult, ReportSummary
from sequantd.settings.detection import junit_options
from sequantd.workflow.evidence.command_kinds import (
    checks_with_tests,
    is_build,
    is_linter,
    setup_to_repeat,
    with_prerequisites,
)

LINTERS = [
    'export PATH="$PWD/.venv/bin:$PATH"; cd api && mypy .',
    'PATH="$PWD/.venv/bin:$PATH" prek run --all-files',
    "uv run --locked tox run -e typing",
    "pnpm run types",
    ".venv/bin/ruff check --no-fix --no-fix-only",
    "uv run --group dev ruff check src tests",
    "poetry run mypy src tests 2>&1",
    "python3 -m flake8 --exclude build",
    "npx eslint@latest src test",
    "npm run lint && npm run type-check",
    "cd web && pnpm --filter app run lint:css",
    "yarn typecheck",
    "npx tsc --noEmit",
    "pnpm tsc -p tsconfig.test.json --noEmit",
    "go vet ./...",
    "cargo clippy --tests -- -D warnings",
    "make lint",
    "tox -e lint",
    "bash scripts/lint.sh",
]
BUILDS = [
    "python -m build",
    "python setup.py build_ext --inplace",
    "pip install .",
    ".venv/bin/python -m pip install -q '.[dev]'",
    "uv pip install -e ./a ./b",
    "uv sync --no-editable",
    "npm run build",
    "npm run build:prod",
    "npm ci && npm run build",
    "npm run lint && npm run build",
    "npx tsc -p .",
    "uv run maturin develop",
    "cargo build --locked",
    "make -j2",
    "./scripts/build.sh",
    "./mvnw -B package",
]
INSTALLS = [
    "python3 -m venv .venv",
    "pip install -e .",
    "pip install -qe .",
    "pip install -e '.[dev]'",
    "pip install --editable ./a --editable ./b",
    "pip install -r ./requirements.txt",
    "pip install -r ./requirements/dev.in -c ./constraints",
    ".venv/bin/pip install -q 'pip>=25.1'",
    "pip install build cmake maturin",
    "uv sync",
    "uv sync --frozen --extra test --group build",
    "poetry install --with lint",
    "npm ci",
    "cd web && npm i",
    "yarn install --immutable",
    "yarn --frozen-lockfile",
    "cargo fetch --locked",
    "go mod download",
    "apt-get install build-essential",
    junit_options.INSTALL_JEST_JUNIT,
]
OTHERS = [
    ".venv/bin/python -m pytest -q tests/format",
    "python -m unittest discover -s tests",
    "python manage.py migrate",
    "ruff check && pytest",
    "tsc --noEmit && jest",
    "make lint test",
    "make check",
    "tox -e lint,py311",
    "npm run test:format",
    "behave --format plain",
    "./check.sh --format junit",
    "cargo test --workspace --locked --doc",
    f"npm run test -- {junit_options.VITEST_JUNIT}",
    f"{junit_options.JEST_VARIABLES} npm run test -- --reporters={junit_options.INSTALLED_JEST_JUNIT}",
    f"npm run test -- {junit_options.NODE_REPORTERS}",
    *junit_options.go_tests(Path("/nowhere")).checks,
    *junit_options.nextest_tests("--workspace", None).checks,
    *junit_options.maven_tests("./mvnw").checks,
    *junit_options.gradle_tests("./gradlew").checks,
]


@pytest.mark.parametrize("command", LINTERS + BUILDS + INSTALLS + OTHERS)
def test_the_kind_of_a_command(command):
    assert is_linter(command) == (command in LINTERS)
    assert is_build(command) == (command in BUILDS)
    may_fill_a_service = bool(setup_to_repeat([command], None, [], services_restarted=True))
    assert may_fill_a_service == (command not in INSTALLS)


@pytest.mark.parametrize(
    ("setup", "rebuild", "outputs", "restarted", "expected"),
    [
        (["npm ci", "npm run build"], None, ["dist/"], False, ["npm run build"]),
        (["npm ci", "./prepare"], None, ["node_modules/"], False, []),
        (["npm ci", "./prepare"], None, ["web/dist/"], False, ["npm ci", "./prepare"]),
        (["pip install -e ."], None, ["app/_fast.so"], False, ["pip install -e ."]),
        (["npm ci"], None, ["node_modules/", "lib/"], False, ["npm ci"]),
        (["npm ci", "./prepare"], None, ["api/client.ts"], False, ["./prepare"]),
        (["npm ci", "./prepare"], None, ["public/"], False, ["./prepare"]),
        (["uv sync", "./prepare"], None, [".venv/", "app.egg-info/", "app/_version.py", "db.sqlite"], False, []),
        (["npm run build"], [], ["dist/"], False, []),
        (["npm ci", "./seed"], ["./own"], [], True, ["./seed", "./own"]),
    ],
)
def test_what_runs_again_for_another_version(setup, rebuild, outputs, restarted, expected):
    assert list(setup_to_repeat(setup, rebuild, outputs, services_restarted=restarted)) == expected


@pytest.mark.parametrize(("script", "expected"), [("set -e\npip install .\n", ("./s.sh",)), ("# build\nnpm ci\n", ())])
def test_a_setup_script_runs_again_if_it_builds(script, expected):
    assert setup_to_repeat(["./s.sh"], None, [], services_restarted=False, scripts={"./s.sh": script}) == expected


def test_which_checks_an_experiment_runs():
    results = [
        CommandResult("mypy src tests", 0, 1),
        CommandResult("npm run build", 0, 1),
        CommandResult("jest", 1, 1, tests=ReportSummary(1, 1, 0, "")),
        CommandResult("pytest", 0, 1, tests=ReportSummary(1, 0, 0, "")),
        CommandResult("./smoke", 1, 1),
    ]
    assert checks_with_tests(results) == ("npm run build", "jest", "pytest")
    assert with_prerequisites({"pytest"}, results) == ("npm run build", "pytest")
