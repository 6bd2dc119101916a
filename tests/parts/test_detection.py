import json

import pytest

from sequantd.settings.detection import detect
from tests.support.repos import write_files

SCRIPTS = json.dumps({"scripts": {"test": "vitest run", "lint": "eslint .", "dev": "vite"}})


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
            "uv run ruff check; uv run python -m pytest -q",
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
        ({"go.mod": ""}, "go mod download", "go vet ./...; go test ./..."),
        ({"go.mod": "", "Makefile": "test := 1\nlint check: build\n"}, "go mod download", "make lint; make check"),
    ],
)
def test_what_is_suggested(tmp_path, files, setup, checks):
    write_files(tmp_path, files)
    found = detect(tmp_path)
    assert ("; ".join(found.setup), "; ".join(found.checks)) == (setup, checks)
