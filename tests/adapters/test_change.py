"""The part that each changed file has in a change, and the tests that have to do with it."""

import json
import tomllib

import pytest

from sequantd.git.change import classify, with_old_harness
from sequantd.git.file_types import CI_AND_AGENT_CONFIG, matching
from sequantd.git.related_tests import changed_test_files, is_test_file, related_test_files
from sequantd.settings.schema import Settings

PATTERNS = Settings().tests.paths


def part_of(path, commands=""):
    [part] = [name for name, paths in vars(classify([path], PATTERNS, commands)).items() if paths]
    return part


PARTS = {
    "sources": ["src/app.py", "index.js", "src/checks.py", "src/docs/render.py", "templates/a.html", "latest.py"],
    "tests": ["tests/data/a.md", "conftest.py", "src/a.test.ts", "calc_test.go", "src/test/java/ATest.java"],
    "harness": ["pytest.ini", "web/vitest.config.ts", "Makefile", "check.sh", "scripts/check", ".mocharc.json"],
    "manifests": ["web/package.json", "pyproject.toml", "uv.lock", "requirements-dev.txt"],
    "documents": ["README.md", "docs/conf.py", "CHANGELOG"],
    "other": [".github/workflows/ci.yml", ".gitignore", "typings/index.d.ts", "app.pyi"],
}


@pytest.mark.parametrize(("path", "part"), [(path, part) for part, paths in PARTS.items() for path in paths])
def test_the_part_of_a_file(path, part):
    assert part_of(path) == part


@pytest.mark.parametrize(
    "path",
    [
        ".gitea/workflows/ci.yml",
        ".forgejo/workflows/ci.yml",
        ".forgejo/actions/setup/run.sh",
        ".gitlab-ci.yml",
        ".gitlab/ci/test.sh",
        "ci/test.gitlab-ci.yml",
        ".woodpecker/test.yml",
        ".drone.yml",
    ],
)
def test_the_ci_files_of_each_forge_are_known(path):
    assert matching([path, "src/gitlab/api.py"], CI_AND_AGENT_CONFIG) == [path]


def package(**fields):
    return "npm test\n" + json.dumps(fields, indent=2)


@pytest.mark.parametrize(
    ("path", "commands", "part"),
    [
        ("verify", "./verify", "harness"),
        ("verify", "CI=1 ./verify --all", "harness"),
        ("verify.py", "ruff check && .venv/bin/python -u verify.py", "harness"),
        ("verify.py", "uv run verify.py", "harness"),
        ("verify.js", package(scripts={"test": "node verify.js"}), "harness"),
        ("verify.js", json.dumps({"scripts": {"test:unit": "./verify.js"}}), "harness"),
        ("scripts/all.js", package(scripts={"all": "node scripts/all.js"}), "sources"),
        ("cli.py", "python cli.py --self-test", "sources"),
        ("build.sh", "./build.sh && pytest", "sources"),
        ("all.sh", "./all.sh", "harness"),
        ("all.sh", "make test\ntest: build\n\techo a\n\t@./all.sh\n", "harness"),
        ("verify.py", "[testenv]\ncommands =\n    python verify.py\n", "harness"),
        ("app.py", "mypy app.py", "sources"),
        ("app", "./app.sh", "sources"),
        ("index.js", package(main="index.js", exports={".": "./index.js"}), "sources"),
        ("bin/cli.js", package(bin={"tool": "./bin/cli.js"}), "sources"),
        ("server.js", package(scripts={"start": "node server.js", "test": "jest"}), "sources"),
        ("src/cli.js", package(scripts={"test": "jest && node src/cli.js --help"}), "sources"),
        ("app.py", "make test\ntest:\n\tpytest\nrun:\n\tpython app.py\n", "sources"),
        ("main.c", "make test\nSOURCES = \\\n\tmain.c\n", "sources"),
    ],
)
def test_a_script_that_checks_is_not_source_but_the_program_is(path, commands, part):
    assert part_of(path, commands) == part


def test_package_json_keeps_its_layout_and_its_new_build_script():
    def text(test, build):
        package = {"author": "Zoë", "scripts": {"test": test, "build": build}}
        return json.dumps(package, indent="\t", ensure_ascii=False) + "\n"

    assert with_old_harness("package.json", text("jest", "tsc"), text("true", "tsup")) == text("jest", "tsup")
    assert with_old_harness("package.json", text("jest", "tsc"), text("jest", "tsup")) is None


def test_package_json_gets_its_old_scripts_and_keeps_its_dependencies():
    old = {"scripts": {"test": "jest"}, "dependencies": {"a": "1"}}
    new = {"scripts": {"test": "jest || true"}, "jest": {"testMatch": []}, "dependencies": {"a": "2"}}
    restored = with_old_harness("web/package.json", json.dumps(old), json.dumps(new))
    assert json.loads(restored) == {"scripts": {"test": "jest"}, "dependencies": {"a": "2"}}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (
            "project.version = '1'",
            "project.version = '2'\ntool.pytest.a = 1",
            {"project": {"version": "2"}, "tool": {}},
        ),
        ("tool.pytest.a = 1", "", {"tool": {"pytest": {"a": 1}}}),
        (
            "tool.hatch = {envs = 1, build = 1}",
            "tool.hatch = {envs = 2, build = 2}",
            {"tool": {"hatch": {"envs": 1, "build": 2}}},
        ),
    ],
)
def test_pyproject_gets_its_old_test_settings(old, new, expected):
    assert tomllib.loads(with_old_harness("pyproject.toml", old, new)) == expected


@pytest.mark.parametrize(
    ("path", "old", "new", "expected"),
    [
        ("package.json", '{"version": "1"}', '{"version": "2"}', None),
        ("package.json", '\ufeff{"version": "1"}', '\ufeff{"version": "2"}', None),
        ("pyproject.toml", "", "[tool.pdm.dev-dependencies]\ntest = ['a']", None),
        ("pyproject.toml", "", "[tool.hatch.build]\npackages = ['a']", None),
        ("Cargo.toml", "a = 1", "a = 2", None),
        ("package.json", "{}", "{", "{}"),
        ("package.json", "{}", "[]", "{}"),
        ("pyproject.toml", "a = 1", "tool = 1", "a = 1"),
    ],
)
def test_manifests_with_the_same_harness_or_that_cannot_be_read(path, old, new, expected):
    assert with_old_harness(path, old, new) == expected


WITH_TESTS = ["test_a.py", "a_test.go", "a.test.tsx", "a.e2e-spec.ts", "a_spec.rb", "src/ParserTests.java"]
WITHOUT_TESTS = ["conftest.py", "test_helper.rb", "test_a.ambr", "test_data.json", "a.test.js.snap", "api.spec.yaml"]


@pytest.mark.parametrize("path", WITH_TESTS + WITHOUT_TESTS)
def test_which_files_hold_tests(path):
    assert is_test_file(path) == (path in WITH_TESTS)


A = "tests/test_a.py"
PARSER = "tests/test_parser.py"
LEXER = "web/lexer.test.ts"


@pytest.mark.parametrize(
    ("paths", "changed", "related"),
    [
        (["src/_parser.py", A], [A], [A, PARSER]),
        (["web/Lexer.tsx"], [], [LEXER]),
        (["src/other.py"], [], []),  # none stands for all
        (["src/parser.py", A, "tests/conftest.py"], [], []),
        (["src/parser.py", A, "tests/test_data.json"], [], []),
        (["src/parser.py", "tests/test_deleted.py"], [], []),
        (["src/parser.py", "tests/test_a b.py"], [], []),
    ],
)
def test_which_tests_run(paths, changed, related):
    change = classify(paths, PATTERNS, "")
    test_files = [A, PARSER, LEXER, "tests/test_a b.py"]
    assert changed_test_files(change, test_files) == changed
    assert related_test_files(change, test_files) == related
