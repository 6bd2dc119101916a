"""A project's history of solved issues, for backtests. Issue N is solved once `src/N.txt` says "right"."""

import shlex

MARK = "FROM-THE-REAL-FIX"
RUN_TESTS = """\
{
  echo '<testsuite>'
  for test in tests/test_*.sh; do
    if sh $test; then result=''; else result='<failure message="no"/>'; fi
    echo "<testcase name='$test'>$result</testcase>"
  done
  echo '</testsuite>'
} > "$SEQUANT_REPORTS/report.xml"
! grep -q failure "$SEQUANT_REPORTS/report.xml"
"""
CHECK = "sh run_tests.sh"


def begin(project, **settings):
    files = {"run_tests.sh": RUN_TESTS, "src/old.txt": "kept\n", "tests/test_old.sh": "grep -q kept src/old.txt\n"}
    project.settings(**{"checks": [CHECK], "evidence": {"baseTests": False, "revertSeconds": 0}} | settings)
    return project.push(files, "Add the tests")


def real_fix(number):
    return {
        f"src/{number}.txt": f"right {MARK}\n",
        f"tests/test_{number}.sh": f"grep -qs right src/{number}.txt # {MARK}\n",
    }


def solve(project, github, *numbers, files=None, **fields):
    """A squashed pull request closes these issues. It is returned."""
    for number in numbers:
        if number not in github.issues:
            github.add_issue(number)
    pull = github.propose(*numbers, subjects=["Work on it"], **fields)
    commit = project.push(files or real_fix(numbers[0]), f"Solve it (#{pull['number']})")
    return github.mark_merged(pull, commit)


def search(*directories, text=MARK):
    """A script that prints a line for each place in which it finds a real fix, and then `searched`."""
    mark = f"-e {shlex.quote(text[:4])}''{shlex.quote(text[4:])}"  # so that it does not find itself
    return (
        f"git cat-file --batch-all-objects --batch | grep -aqF {mark} && echo objects; "
        f"git log --all --reflog -p | grep -aqF {mark} && echo history; "
        "git remote | grep -q . && echo remote; "
        f"grep -rasqF {mark} . {' '.join(map(str, directories))} && echo files; "
        "echo searched"
    )
