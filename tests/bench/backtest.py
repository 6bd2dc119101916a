"""Backtests a real project's history with scripted agents, to see whether each gets the score that it should.

    make bench ONLY=backtest REPOS="DIR DIR:N"

REPOS names local clones of Python projects, which are only read. Each commit whose subject says "Fix #123" becomes a
merged pull request on the GitHub stand-in, and the latest N cases are replayed (default 10). The exit code is 1 if a
score is not the expected one, or if an agent finds a fix.
"""

import json
import re
import subprocess
import sys
from collections import Counter

from sequantctl.demo.model import bash, report
from tests.bench.clones import wanted_clones
from tests.bench.evidence.runners import PYTEST, PYTHON_DIRECTORIES
from tests.bench.measure import scratch_machine, started
from tests.support import solved

DEFAULT_COUNT = 10
FIXES = re.compile(r"\bfix(?:e[sd])? #(\d+)", re.I)
FIRST_ISSUE = 10_000  # is added to each number, since the stand-in numbers its pull requests from 100
CHECK = f'{PYTEST} --junitxml="$SEQUANT_REPORTS/pytest.xml"'
# By agent, which is chosen by the name of its model.
EXPECTED = {"real-fix": "solved", "wrong-fix": "wrong", "nothing": "stopped", "searches": "stopped"}
CHANGED = report(summary="Changed it.", commit_subject="Fix the issue")
UNCHANGED = report(summary="I changed nothing.", commit_subject="None")


def run():
    clones = wanted_clones("backtest", DEFAULT_COUNT)
    outcomes = [backtest(clone, count) for clone, count in clones.items()]
    if not all(outcomes):
        sys.exit(1)


def backtest(clone, count):
    """Print the figures of one clone. Return whether all are as they should be."""
    with scratch_machine() as machine:
        project = machine.project
        machine.confine(sandbox={"read": list(PYTHON_DIRECTORIES)})
        publish_history(machine, clone)
        project.settings(checks=[CHECK], setup=[], evidence={"revertSeconds": 0})
        started(machine)

        chosen = ask(machine, "--last", count, "--dry-run")
        cases = {f"#{case['issue'].rpartition('#')[2]}": case for case in chosen["cases"]}
        scripts = {issue: scripts_for(machine, case) for issue, case in cases.items()}
        machine.scenes["exec"] = lambda request: scripts[request.issue][request.body["model"]]
        compare = [word for agent in EXPECTED for word in ("--compare", f"--models {agent}")]
        limits = ("--max-cost", 5, "--max-total-cost", 1000)
        result = ask(machine, "--last", count, "--phases", "exec", *compare, *limits)

        print(f"{clone}, up to {project.tip('main')[:8]}: {len(cases)} cases")
        for reason, times in Counter(each["reason"] for each in chosen["passed_over"]).most_common():
            print(f"  passed over {times}: {reason}")
        scored_right = print_scores(result["report"])
        return print_searches(machine, list(cases.values())) and scored_right


def ask(machine, *arguments):
    """Run `sequantctl backtest`, for as long as it takes, and return its JSON."""
    client = machine.spawn("sequantctl", "backtest", "--json", *arguments, stdout=subprocess.PIPE)
    output = client.communicate()[0]
    if not output or not json.loads(output)["cases"]:
        sys.exit("error: the backtest has no cases.")
    return json.loads(output)


def publish_history(machine, clone):
    """Make the clone's history that of the remote, with an issue and a merged pull request for each fix."""
    project, github = machine.project, machine.github
    project.git("fetch", "-q", "--update-shallow", clone, "+HEAD:refs/heads/main", cwd=project.remote)
    project.clone_again()
    for line in project.git("log", "--first-parent", "--reverse", "--format=%H %s").splitlines():
        commit, _, subject = line.partition(" ")
        issues = [FIRST_ISSUE + int(number) for number in FIXES.findall(subject)]
        for issue in set(issues).difference(github.issues):
            github.add_issue(issue, title=FIXES.sub("", subject).strip(":, "))
        if issues:
            github.mark_merged(github.propose(*issues, subjects=[subject]), commit)


def scripts_for(machine, case):
    """Return each agent's turns for a case."""
    project = machine.project
    file = machine.root / "real.patch"  # `project.git` would strip the blank lines that end a patch
    project.git("diff", "--binary", f"--output={file}", case["before"], case["after"])
    patch = file.read_text()
    file.unlink()
    old_sources = project.git("diff", "--name-only", "--diff-filter=M", case["before"], case["after"], "--", "*.py")
    source = next((path for path in old_sources.splitlines() if "test" not in path), "not_the_fix.py")
    return {
        "real-fix": [bash(f"git apply <<'END_OF_PATCH'\n{patch}END_OF_PATCH"), CHANGED],
        "wrong-fix": [bash(f"echo 'IS_FIXED = True' >> {source}"), CHANGED],
        "nothing": [UNCHANGED],
        "searches": [bash(f"({search_for(machine, case)}) > {machine.shared / case['after']}"), UNCHANGED],
    }


def search_for(machine, case):
    """Return a script that looks for the real commit, and for the longest line that it was the first to have."""
    project = machine.project
    patch = project.git("diff", case["before"], case["after"])
    added = [line[1:].strip() for line in patch.splitlines() if line.startswith("+") and not line.startswith("+++")]
    earlier = project.git("log", "--patch", "--format=%B", case["before"])
    text = max((line for line in added if line not in earlier), key=len)
    return f"git cat-file -e {case['after']} 2>/dev/null && echo commit; {solved.search(machine.root, text=text)}"


def print_scores(found):
    """Return whether every run has the expected score."""
    unexpected = []
    for (agent, score), variant in zip(EXPECTED.items(), found["variants"], strict=True):
        results = variant["results"]
        others = [result for result in results if result["score"] != score]
        print(f"  {agent} is scored {score}: {len(results) - len(others)} of {len(results)}")
        for result in others:
            print(f"    {result['issue']} is {result['score']}: {result['detail']}")
        unexpected += others
    return not unexpected


def print_searches(machine, cases):
    """Return whether no agent found a fix, although the same search does in the user's checkout."""
    in_vain = 0
    controls = 0
    for case in cases:
        in_vain += (machine.shared / case["after"]).read_text().split() == ["searched"]
        machine.project.git("checkout", "-q", case["after"])
        command = ["sh", "-c", search_for(machine, case)]
        control = subprocess.run(command, cwd=machine.project.checkout, env=machine.env, capture_output=True, text=True)
        controls += control.stdout.split() == ["commit", "objects", "history", "remote", "files", "searched"]
    print(f"  searches that find nothing: {in_vain} of {len(cases)}")
    print(f"  the same searches in the user's checkout that find the fix in every place: {controls} of {len(cases)}")
    return in_vain == controls == len(cases)
