"""One small project for each of two real test runners, so that a test can be written once for both.

Its source has `double`, which has a bug, and `negate`. A test is a name and a condition, such as `double(3) == 6`.
"""

import sys

from tests.support.tools import lend


class Pytest:
    source_file = "calc.py"
    test_file = "tests/test_calc.py"
    script = f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q"  # which needs nothing for its report

    def __init__(self, root):
        pass  # it is the pytest that runs these tests

    def source(self, **functions):
        return "\n\n\n\n".join(f"def {name}(n):\n    return {value}\n" for name, value in functions.items())

    def tests(self, imports="double, negate", skipped=(), **conditions):
        lines = ["import os", "import pytest", f"from calc import {imports}"]
        for name, condition in conditions.items():
            if name in skipped:
                lines.append("@pytest.mark.skip")
            lines.append(f"def test_{name}():\n    assert {condition}")
        return "\n".join(lines) + "\n"

    def selecting(self, *names):
        """The change to the project's files with which only these tests run."""
        return {"pyproject.toml": f"[tool.pytest.ini_options]\naddopts = ['-k', '{' or '.join(names)}']\n"}

    def fails_once(self, marker):
        """A condition that is false the first time that it is evaluated."""
        return f"os.path.exists('{marker}') or os.mkdir('{marker}')"

    def evaluating(self, condition):
        return f'{sys.executable} -c "from calc import *; assert {condition}"'

    def name(self, name):
        return f"tests.test_calc > test_{name}"

    def title(self, name):
        return f"test_{name}"

    @property
    def other_files(self):
        return {"pyproject.toml": "[tool.pytest.ini_options]\n"}


class NodeTest:
    source_file = "calc.mjs"
    test_file = "tests/calc.test.mjs"
    reporters = "--test-reporter=spec --test-reporter-destination=stdout --test-reporter=junit"
    script = f'node --test {reporters} --test-reporter-destination="$SEQUANT_REPORTS/node.xml" $SEQUANT_TESTS'
    other_files = {"package.json": "{}\n"}  # noqa: RUF012

    def __init__(self, root):
        lend(root, "node")

    def source(self, **functions):
        return "\n\n\n\n".join(f"export const {name} = (n) => {value};\n" for name, value in functions.items())

    def tests(self, imports="double, negate", skipped=(), **conditions):
        lines = ["import assert from 'node:assert';", "import fs from 'node:fs';", "import test from 'node:test';"]
        lines.append(f"import {{ {imports} }} from '../calc.mjs';")
        for name, condition in conditions.items():
            call = "test.skip" if name in skipped else "test"
            lines.append(f"{call}('{name}', () => {{\n  assert({condition});\n}});")
        return "\n".join(lines) + "\n"

    def selecting(self, *names):
        return {"check.sh": self.script.replace("--test ", f"--test --test-name-pattern='{'|'.join(names)}' ")}

    def fails_once(self, marker):
        return f"fs.existsSync('{marker}') || fs.mkdirSync('{marker}')"

    def evaluating(self, condition):
        program = f"import {{ double }} from './calc.mjs'; import assert from 'node:assert'; assert({condition})"
        return f'node --input-type=module -e "{program}"'

    def name(self, name):
        return name

    title = name
