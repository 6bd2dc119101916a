"""The example pull request in the docs is what the demo's project really gets."""

import re

import pytest

from sequantctl.demo import scenario
from tests.reference import DOCS
from tests.support.repos import write_files


@pytest.mark.soak
def test_the_example_pull_request(machine):
    project = machine.project
    project.push({name: text for name, text in scenario.FILES.items() if name.endswith(".py")})
    project.settings(checks=[scenario.TEST])
    write_files(machine.root, {"bin/python": scenario.PYTHON_SHIM})
    (machine.root / "bin/python").chmod(0o755)
    machine.without_sandbox()  # which would hide this Python
    title, _, body = scenario.TASK.removeprefix("# ").partition("\n")
    machine.github.add_issue(1, title, body)
    machine.model.script = scenario.script
    machine.ctl("run", 1)

    (pull,) = machine.github.pulls
    shown = re.sub(r"<!--.*?-->\n?", "", pull["body"])
    shown = re.sub(r"<details><summary>(.*?)</summary>.*?</details>", r"▸ \1", shown, flags=re.S)
    assert f"{pull['title']}\n\n{shown.strip()}\n```" in (DOCS / "reference/pull-requests.md").read_text(), shown
