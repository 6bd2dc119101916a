"""The ready gate, the new tests on the old source, and mutations, by what reaches the model and GitHub."""

import json
import re

import pytest

from sequantctl.demo.model import bash, report, write
from sequantd.agents.text_report import parse_report
from sequantd.markdown import markers
from sequantd.model.reports import InspectionReport
from tests.support.machine import change, finding, verdict
from tests.support.tools import lend

TEST = (
    "import unittest, calc\nclass T(unittest.TestCase):\n    def test_it(self): self.assertEqual(calc.double(3), 6)\n"
)


@pytest.fixture(autouse=True)
def configured(machine):
    machine.configure()


@pytest.mark.soak
def test_the_gate_under_a_plus_has_the_suggestions_fixed_and_reports(machine):
    machine.project.settings(ready={"policy": "a-plus"}, run={"qualityLoop": False})
    good = verdict("AC_MET_BUT_NOT_A_PLUS", suggestions=["Name it better"], findings=[finding("Slow", "document")])
    seen = bash(f"echo ${{SEQUANT_FULL_QA-no}} >> {machine.shared}/full")
    machine.scenes |= {("#1", "qa", n): [seen, good] for n in (1, 2)} | {"loop": change("better.txt")}
    machine.ctl("run", 1, "--ready-gate", "--models", "sonnet", "--efforts", "low", "--escalate-effort")

    assert (machine.status()["status"], machine.phases()[2:]) == ("waiting_for_human_merge", ["qa", "qa", "loop", "qa"])
    assert (machine.shared / "full").read_text().split() == ["no", "1"]
    assert len({request.session for request in machine.requests("qa")}) == 3
    assert ("Name it better" in machine.prompt("loop"), "Slow" in machine.prompt("loop")) == (True, False)
    efforts = {(each.phase, each.iteration): each.body["output_config"]["effort"] for each in machine.model.requests}
    assert [efforts[key] for key in (("qa", 2), ("loop", 3), ("qa", 3))] == ["low", "medium", "medium"]
    assert {"sonnet" in each.body["model"] for each in machine.model.requests} == {True}
    comment = machine.github.bodies(1)[-1]
    assert "Passed (`READY_FOR_MERGE`) under the policy `a-plus`" in comment
    assert "after 2 passes and 5,500 tokens.\n\n**Fixed**\n\n- Name it better" in comment
    assert "## Ready gate" in machine.github.pulls[0]["body"]


def test_ready_blocks_without_a_pull_request_and_then_passes_with_one(machine):
    machine.scenes["qa"] = [verdict("AC_NOT_MET", findings=[finding("It --> crashes, @all")])]
    machine.ctl("run", 1, "--no-quality-loop", code=1)
    result = json.loads(machine.ctl("ready", 1, "--budget", 1000, "--json", code=1).stdout)

    keys = ("issue", "policy", "ready", "reason", "status", "iterations", "finalVerdict", "autoFixed", "tokensUsed")
    assert [result[key] for key in keys] == [1, "ac", False, "TOKEN_BUDGET", "blocked", 1, "AC_NOT_MET", [], 1100]
    (comment,) = (body for body in machine.github.bodies(1) if body.endswith("<!-- sequantd:gate -->"))
    assert (
        [gap.description for gap in parse_report(InspectionReport, comment, text_only=False).findings],
        "@all" in comment,
    ) == (["It --> crashes, @all"], False)
    assert machine.github.pulls == []

    machine.scenes["qa"] = [verdict("AC_MET_BUT_NOT_A_PLUS", suggestions=["Polish"])]
    assert "AC_MET under ac; 1 review" in machine.ctl("ready", 1).stdout
    assert (len(machine.github.pulls), machine.phases()) == (1, ["spec", "exec", "qa", "qa", "qa"])
    assert "nothing was done" in machine.ctl("enqueue", 1).stderr
    machine.ctl("ready", 2, code=4)


@pytest.fixture
def calc(machine):
    lend(machine.root, "python3")
    machine.project.push(
        {
            "calc.py": "def double(n): return n + 2\n",
            "tests/__init__.py": "",
            "tests/test_old.py": TEST.replace("(3), 6", "(2), 4"),
        }
    )
    machine.project.settings(checks=["python3 -B -m unittest"])


@pytest.mark.soak
def test_a_test_that_is_red_on_the_old_source_is_shown_with_its_output_and_mutations_are_classified(machine, calc):
    marker = '<!-- SEQUANT_MUTATION: {{"ac":"{}","mutation":"{}","failedTest":"{} > test_it"}} -->'.format
    branch = "feature/1-add-a-feature"
    machine.project.push({"begun.txt": "x"}, branch=branch)
    body = "\n".join([marker("AC-1", "Outdated", "gone.py"), marker("AC-3", "Removed the guard", "test_old.py")])
    machine.github.add_pull(branch, base="main", body=body)
    summary = f"Fixed.\n\n{marker('AC-2', 'Added one', 'test_calc.py')}\n\n```\n{marker('AC-4', 'Quoted', 'x')}\n```"
    own = {"ac": "ac1", "mutation": "Tripled it", "failed_test": "tests/test_calc.py > test_it"}
    machine.scenes["exec"] = [
        bash("echo 'def double(n): return n * 2' > calc.py"),
        write("tests/test_calc.py", TEST),
        report(summary=summary, mutations=[own]),
    ]
    machine.ctl("run", 1)

    body = machine.github.pulls[0]["body"].partition("sequantd:begin")[2]
    assert "1 check failed on the old source. Without a test report, there is no telling whether" in body
    assert "`python3 -B -m unittest` failed (exit 1) on the old source" in body.partition("<details>")[2]
    assert ('File "./tests/test_calc.py"' in body, "AssertionError: 5 != 6" in body) == (True, True)
    assert str(machine.root) not in body
    assert "AssertionError: 5 != 6" in machine.prompt("qa")
    assert sorted(re.search(r"<mutations>\n(.*)\n</mutations>", machine.prompt("qa"), re.S)[1].splitlines()) == [
        "AC-2 (valid): Added one -> test_calc.py > test_it",
        "AC-3 (test_not_in_diff): Removed the guard -> test_old.py > test_it",
        "ac1 (valid): Tripled it -> tests/test_calc.py > test_it",
    ]
    assert "Removed the guard, caught by `test_old.py > test_it` (`test_not_in_diff`)" in body
    assert {each.mutation for each in markers.mutations(body)} == {"Added one", "Removed the guard", "Tripled it"}


@pytest.mark.soak
def test_a_test_that_is_green_on_the_old_source_is_a_gap_that_qa_is_told_of(machine, calc):
    machine.scenes["exec"] = [
        bash("echo 'def double(n): return n * 2' > calc.py"),
        write("tests/test_calc.py", TEST.replace("(3), 6", "(2), 4")),
        report(summary="Fixed."),
    ]
    machine.ctl("run", 1)

    gap = "The changed tests pass on the old source too, so they do not show that the change is needed (test_gap)."
    assert (gap in machine.prompt("qa"), gap in machine.github.pulls[0]["body"]) == (True, True)
    status = machine.status()
    assert (status["status"], status["read_first"][0]["text"]) == ("ready_for_merge", gap)
    shown = machine.ctl("status", 1).stdout
    assert "look at  ! The changed tests pass on the old source too" in shown
    assert "evidence ✓ 1 of 1 check passed in a clean checkout." in shown
