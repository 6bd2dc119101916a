"""What `sequantctl init` adds to a project's tests, so that they write JUnit XML."""

import json
import subprocess
from xml.etree import ElementTree

import pytest

from sequantd.settings.detection import detect
from sequantd.settings.files import read_settings
from tests.support.machine import BIN
from tests.support.repos import executable, write_files
from tests.support.tools import lend, lend_pnpm

VITEST_JUNIT = '--reporter=junit --outputFile.junit="$SEQUANT_REPORTS/vitest.xml"'
VITEST = f"--reporter=default {VITEST_JUNIT}"
VITEST_FILES = "${SEQUANT_TESTS:+--passWithNoTests $SEQUANT_TESTS}"
JEST_VARIABLES = (
    'JEST_JUNIT_OUTPUT_FILE="$SEQUANT_REPORTS/jest.xml" '
    "JEST_JUNIT_SUITE_NAME='{filepath}' JEST_JUNIT_CLASSNAME='{filepath}' JEST_JUNIT_TITLE='{classname} {title}' "
    "JEST_JUNIT_ADD_FILE_ATTRIBUTE=true JEST_JUNIT_REPORT_TEST_SUITE_ERRORS=true"
)
JEST_FILES = "${SEQUANT_TESTS:+--passWithNoTests --runTestsByPath $SEQUANT_TESTS}"
INSTALL_JEST_JUNIT = (
    "npm install --prefix .jest-junit --no-save --ignore-scripts --no-audit jest-junit@16 "
    "&& echo '*' > .jest-junit/.gitignore"
)
NODE = (
    "--test-reporter=spec --test-reporter-destination=stdout "
    '--test-reporter=junit --test-reporter-destination="$SEQUANT_REPORTS/node.xml"'
)
NEXTEST = "cargo nextest run --workspace --no-fail-fast"
MAVEN = "-B -ntp -fae test"
MAVEN_REPORTS = "**/target/surefire-reports/TEST-*.xml"
GRADLE = "--no-daemon --no-build-cache --continue cleanTest test"
GRADLE_REPORTS = "**/build/test-results/**/TEST-*.xml"


def package(test, dependencies=(), **scripts):
    content = {"scripts": {"test": test, **scripts}, "devDependencies": dict.fromkeys(dependencies, "*")}
    return {"package.json": json.dumps(content)}


def detected(root, files):
    write_files(root, files)
    return detect(root)


def run(command, root, environ):
    return subprocess.run(command, shell=True, cwd=root, env=environ, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("lockfile", "start"),
    [
        ("package-lock.json", "npm run test --"),
        ("pnpm-lock.yaml", "pnpm run test"),
        ("yarn.lock", "yarn run test"),
        ("bun.lock", "bun run test"),
    ],
)
def test_only_npm_gets_two_dashes_before_the_options(tmp_path, lockfile, start):
    found = detected(tmp_path, {**package("vitest run"), lockfile: ""})
    assert (found.checks, found.notes, found.reports) == ([f"{start} {VITEST} {VITEST_FILES}"], [], [])


@pytest.mark.parametrize(
    ("script", "arguments"),
    [
        ("vitest", f"{VITEST} {VITEST_FILES}"),
        ("tsc && cross-env TZ=UTC vitest run --config a.ts --coverage", f"{VITEST} {VITEST_FILES}"),
        ("vitest run src", VITEST),
        ("vitest run --root=web", VITEST),
        ("vitest --reporter verbose", f"{VITEST_JUNIT} {VITEST_FILES}"),
        ("vitest --passWithNoTests", f"{VITEST} ${{SEQUANT_TESTS:+$SEQUANT_TESTS}}"),
        ("node --test", f"{NODE} $SEQUANT_TESTS"),
        ("c8 node --import tsx --test --test-concurrency 1", f"{NODE} $SEQUANT_TESTS"),
        ("tsc && node --test", NODE),
    ],
)
def test_options_are_passed_to_a_script_that_ends_with_its_runner(tmp_path, script, arguments):
    found = detected(tmp_path, package(script))
    assert (found.checks, found.notes) == ([f"npm run test -- {arguments}"], [])


@pytest.mark.parametrize(
    ("script", "line"),
    [
        ("node --test test/*.js", f"node --test {NODE} ${{SEQUANT_TESTS:-test/*.js}}"),
        ("tsx --test -r a.js b c", f"tsx --test {NODE} -r a.js ${{SEQUANT_TESTS:-b c}}"),
        ("node --test dist/test", f"node --test {NODE} dist/test"),
        ("node --test test/*.{js,mjs}", f"node --test {NODE} test/*.{{js,mjs}}"),
        ("tsc && node --test test", f"tsc && node --test {NODE} test"),
    ],
)
def test_nodes_options_go_before_its_paths(tmp_path, script, line):
    assert detected(tmp_path, package(script)).checks == [f"npm exec -c 'unset npm_config_call; {line}'"]


@pytest.mark.parametrize(
    ("script", "arguments"),
    [
        ("jest", f"--reporters=default --reporters=jest-junit {JEST_FILES}"),
        (
            "node --experimental-vm-modules node_modules/jest/bin/jest.js",
            f"--reporters=default --reporters=jest-junit {JEST_FILES}",
        ),
        ("jest src/", "--reporters=default --reporters=jest-junit"),
        ("jest --reporters=summary", f"--reporters=jest-junit {JEST_FILES}"),
    ],
)
def test_the_projects_own_jest_junit_is_used(tmp_path, script, arguments):
    found = detected(tmp_path, package(script, ["jest-junit"]))
    assert (found.setup, found.checks) == (["npm install"], [f"{JEST_VARIABLES} npm run test -- {arguments}"])


@pytest.mark.parametrize(
    ("files", "is_installed"),
    [
        ({}, True),
        ({"pnpm-lock.yaml": "", ".npmrc": "@us:registry=http://127.0.0.1"}, True),
        ({"yarn.lock": "# yarn lockfile v1"}, True),
        ({"yarn.lock": "", ".yarnrc.yml": "nodeLinker: node-modules"}, True),
        ({"yarn.lock": ""}, False),
        ({"bun.lock": ""}, False),
        ({".npmrc": "registry=http://127.0.0.1"}, False),
        ({"Makefile": "test:\n\tnpm test"}, False),
    ],
)
def test_a_missing_jest_junit_is_installed_or_else_noted(tmp_path, files, is_installed):
    found = detected(tmp_path, package("jest") | files)
    (check,) = found.checks
    if is_installed:
        assert (found.setup[1:], found.notes) == ([INSTALL_JEST_JUNIT], [])
        assert check.endswith(f" --reporters=default --reporters=./.jest-junit/node_modules/jest-junit {JEST_FILES}")
    else:
        (note,) = found.notes
        assert (found.setup[1:], check.split()[-1]) == ([], "test")
        assert note.endswith(JEST_VARIABLES)


@pytest.mark.parametrize(
    ("files", "advice"),
    [
        (package("vitest run && eslint ."), VITEST),
        (package("vitest run | tee log"), VITEST),
        (package("vitest run a && vitest run b"), VITEST),
        (package("vitest run # all of them"), VITEST),
        (package("cd web && vitest run"), VITEST),
        (package("vitest run --reporter=json --outputFile=a.json"), VITEST),
        (package("npm run test:unit", **{"test:unit": "vitest run"}), VITEST),
        (package("turbo test", ["vitest"]), VITEST),
        (package("node scripts/jest.js"), JEST_VARIABLES),
        (package("node --test --test-reporter=dot"), NODE),
        (package("node --test $(find test -name '*.js')"), NODE),
        (package("node --test test", pretest="tsc"), NODE),
        (package("mocha"), '"tests": {"reports": ["PATTERN"]}.'),
        (package(""), '"tests": {"reports": ["PATTERN"]}.'),
    ],
)
def test_a_script_that_cannot_take_options_is_left_with_a_note(tmp_path, files, advice):
    found = detected(tmp_path, files)
    (note,) = found.notes
    assert found.checks == ["npm run test"]
    assert note.startswith("`npm run test` was left as it is. For per-test results, ")
    assert note.endswith(advice)


def test_a_programs_own_test_option_is_not_taken_for_nodes(tmp_path):
    assert detected(tmp_path, package("node build.js --test")).checks == ["npm run test"]


@pytest.mark.parametrize(
    ("files", "advice", "reports"),
    [
        (package("vitest run"), [VITEST], []),
        ({"go.mod": ""}, ['gotestsum --junitfile "$SEQUANT_REPORTS/go.xml" -- ./...'], []),
        ({"pom.xml": ""}, [], [MAVEN_REPORTS]),
        ({"requirements.txt": "pytest"}, [], []),
    ],
)
def test_a_makefiles_target_is_left_with_a_note_if_its_runner_needs_options(tmp_path, files, advice, reports):
    found = detected(tmp_path, {"Makefile": "test:\n\ttrue", **files})
    (check,) = found.checks
    assert (check.endswith("make test"), found.reports) == (True, reports)
    for note, ending in zip(found.notes, advice, strict=True):
        assert note.startswith("`make test` was left as it is.")
        assert note.endswith(ending)


@pytest.mark.parametrize(
    ("tool", "script"), [("npm", "node --test"), ("npm", "node --test test/*.js"), ("pnpm", "node --test")]
)
@pytest.mark.parametrize(("selected", "names", "code"), [("", ["a", "b"], 1), ("test/a.js", ["a"], 0)])
def test_node_prints_and_reports_the_selected_tests(tmp_path, environ, tool, script, selected, names, code):
    if tool == "npm":
        lend(tmp_path, "node", "npm")
    else:
        lend_pnpm(tmp_path)
    files = {
        {"npm": "package-lock.json", "pnpm": "pnpm-lock.yaml"}[tool]: "",
        "test/a.js": "require('node:test')('a', () => {})",
        "test/b.js": "require('node:test')('b', () => { throw Error() })",
    }
    (check,) = detected(tmp_path / "app", package(script) | files).checks
    reports = tmp_path / "the reports"
    reports.mkdir()
    offline = {"npm_config_offline": "true", "npm_config_update_notifier": "false"}
    variables = {"SEQUANT_REPORTS": str(reports), "SEQUANT_TESTS": selected}

    done = run(check, tmp_path / "app", environ | offline | variables)

    reported = sorted(case.get("name") for case in ElementTree.parse(reports / "node.xml").iter("testcase"))
    assert (done.returncode, reported) == (code, names)
    assert "✔ a" in done.stdout


@pytest.mark.parametrize(
    ("programs", "output"),
    [(["go"], "go test ./...\n"), (["go", "gotestsum"], "gotestsum --junitfile /r/go.xml -- ./...\n")],
)
def test_gotestsum_runs_the_tests_only_where_it_is_installed(tmp_path, programs, output):
    for name in programs:
        executable(tmp_path / "bin" / name, f'echo {name} "$@"; exit 3')
    check = detected(tmp_path, {"go.mod": ""}).checks[-1]
    done = run(check, tmp_path, {"PATH": str(tmp_path / "bin"), "SEQUANT_REPORTS": "/r"})
    assert (done.returncode, done.stdout) == (3, output)


@pytest.mark.parametrize(
    ("go_mod", "is_tool"),
    [
        ("tool gotest.tools/gotestsum", True),
        ("tool (\n\texample.com/a\n\tgotest.tools/gotestsum\n)", True),
        ("toolchain go1.24.0\nrequire (\n\tgotest.tools/gotestsum v1.12.0\n)", False),
    ],
)
def test_a_gotestsum_that_go_mod_declares_as_a_tool_is_used(tmp_path, go_mod, is_tool):
    found = detected(tmp_path, {"go.mod": go_mod})
    as_tool = 'GODEBUG=gotestjsonbuildtext=1,$GODEBUG go tool gotestsum --junitfile "$SEQUANT_REPORTS/go.xml" -- ./...'
    assert (found.checks[-1] == as_tool, not found.notes) == (is_tool, is_tool)


def test_nextest_is_told_where_to_write_in_a_file_of_its_own(tmp_path):
    found = detected(tmp_path, {"Cargo.toml": "", ".config/nextest.toml": '[profile.ci.junit]\npath = "ci.xml"'})
    executable(tmp_path / "bin/cargo", 'echo cargo "$@"')
    (check,) = found.checks
    done = run(check, tmp_path, {"PATH": str(tmp_path / "bin"), "SEQUANT_REPORTS": str(tmp_path)})
    assert (done.stdout, found.reports) == (f"{NEXTEST} --tool-config-file sequant:{tmp_path}/nextest.toml\n", [])
    assert (tmp_path / "nextest.toml").read_text() == f"profile.default.junit.path = '{tmp_path}/nextest.xml'\n"


@pytest.mark.parametrize(
    ("store", "report"), [("", "target/nextest/default/junit.xml"), ('[store]\ndir = "out"', "out/default/junit.xml")]
)
def test_the_report_that_nextest_is_configured_to_write_is_used(tmp_path, store, report):
    config = f'[profile.default.junit]\npath = "junit.xml"\n{store}'
    found = detected(tmp_path, {"Cargo.toml": "", ".config/nextest.toml": config})
    assert (found.checks, found.reports) == ([NEXTEST], [report])


@pytest.mark.parametrize(
    ("manifest", "source", "has_doctests"),
    [
        ("", "src/lib.rs", True),
        ("", "src/main.rs", False),
        ('[lib]\npath = "a.rs"', "a.rs", True),
        ('[lib]\ncrate-type = ["cdylib"]', "src/lib.rs", False),
        ('[workspace]\nmembers = [".", "crates/*"]', "crates/a/src/lib.rs", True),
        ('[workspace]\nmembers = ["crates/*"]', "crates/a/src/main.rs", False),
    ],
)
def test_doctests_are_kept_beside_nextest_if_there_is_a_library(tmp_path, manifest, source, has_doctests):
    found = detected(tmp_path, {"Cargo.toml": manifest, "Cargo.lock": "", ".config/nextest.toml": "", source: ""})
    assert (found.checks[1:] == ["cargo test --workspace --locked --doc"]) == has_doctests


@pytest.mark.parametrize(
    ("names", "wrapper", "tool", "check", "report"),
    [
        (["pom.xml"], None, "maven", f"mvn {MAVEN}", MAVEN_REPORTS),
        (["pom.xml"], "mvnw", "maven", f"./mvnw {MAVEN}", MAVEN_REPORTS),
        (["pom.xml", "mvnw"], None, "maven", f"bash mvnw {MAVEN}", MAVEN_REPORTS),
        (["pom.xml", "build.gradle"], None, "maven", f"mvn {MAVEN}", MAVEN_REPORTS),
        (["pom.xml", "build.gradle"], "gradlew", "gradle", f"./gradlew {GRADLE}", GRADLE_REPORTS),
        (["build.gradle.kts"], None, "gradle", f"gradle {GRADLE}", GRADLE_REPORTS),
        (["settings.gradle"], "gradlew", "gradle", f"./gradlew {GRADLE}", GRADLE_REPORTS),
    ],
)
def test_maven_and_gradle_get_a_pattern_for_their_reports(tmp_path, names, wrapper, tool, check, report):
    if wrapper:
        executable(tmp_path / wrapper, "")
    found = detected(tmp_path, dict.fromkeys(names, ""))
    assert (found.tools, found.setup, found.checks, found.reports) == ([tool], [], [check], [report])


def init(project, *options):
    command = [BIN / "sequantctl", "init", *options]
    return subprocess.run(
        command, cwd=project.checkout, env=project.environ, capture_output=True, text=True, check=True
    )


def test_init_writes_the_patterns_and_for_an_existing_file_prints_them(project):
    path = project.checkout / ".sequant/settings.json"
    write_files(project.checkout, {"pom.xml": ""})
    assert json.loads(init(project, "--json").stdout)["reports"] == [MAVEN_REPORTS]
    assert read_settings(path, users_own=False).main.values["tests.reports"] == (MAVEN_REPORTS,)
    assert init(project).stdout == ""

    path.write_text('{"checks": ["true"], "tests": {}}')
    done = init(project)
    assert done.stdout == f'  "tests": {{"reports": ["{MAVEN_REPORTS}"]}},\n'
    assert 'It has "tests" already, so put "reports" in that.' in done.stderr
    assert json.loads(init(project, "--json").stdout)["missing"] == ["tests.reports"]


def test_init_says_what_an_existing_setup_lacks_for_the_suggested_checks(project):
    write_files(project.checkout, {**package("jest"), ".sequant/settings.json": '{"setup": ["npm ci"]}'})
    assert f'at the end of "setup": "{INSTALL_JEST_JUNIT}"' in init(project).stderr
