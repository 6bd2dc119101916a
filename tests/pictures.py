"""Takes the screenshots in the docs: `make pictures`.

With a directory as its argument, it also saves each view of the dashboard there, wide and narrow, light and dark.
"""

import io
import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

import cmarkgfm
from cmarkgfm.cmark import Options
from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

from sequantctl.demo.model import serving
from sequantd.model.reports import Assessment, ChangeReport, QaReport, SpecReport
from sequantd.paths import Paths
from tests.reference import DOCS
from tests.support.browser import browser
from tests.support.desk import desk_for
from tests.support.github import GitHubStandIn
from tests.support.machine import BIN
from tests.support.repos import Project, scratch_environment, write_files
from tests.support.runners import Pytest
from tests.support.showcase import showcase

IMAGES = DOCS / "images"
TERMINAL = """<style>{stylesheet}</style>
<pre style="display: inline-block; margin: 0; padding: 16px; font: 13px/1.3 monospace; color: #ddd; background: #16191d"
>{code}</pre>"""
PULL_REQUEST = """<style>
main { width: 760px; padding: 8px 24px 16px; font: 14px/1.5 sans-serif; color: #1f2328; border: 1px solid #d1d9e0 }
h1 { font-size: 22px; font-weight: 400 } h2 { font-size: 18px; border-bottom: 1px solid #d1d9e0 }
code { padding: 2px 4px; background: #eff1f3; border-radius: 4px } hr { border: 1px solid #d1d9e0 }
</style><main><h1></h1><div></div></main>"""

SOURCE = (
    "def median(values):\n    ordered = sorted(values)\n    middle = len(ordered) // 2\n{}    return ordered[middle]\n"
)
EVEN = "    if len(ordered) % 2 == 0:\n        return (ordered[middle - 1] + ordered[middle]) / 2\n"
TESTS = "from stats import median\n\n\ndef test_odd():\n    assert median([3, 1, 2]) == 2\n"
EVEN_TEST = "\n\ndef test_even():\n    assert median([1, 2, 3, 4]) == 2.5\n"
TITLE = "Fix the median of an even number of values"
BODY = "## Acceptance criteria\n- [ ] An even number of values gives the mean of the middle two"
PLAN = SpecReport("""\
## Cause

`median` in `stats.py` takes the element at `len(ordered) // 2`. For an even count that is the upper of the middle two \
values, so `median([1, 2, 3, 4])` gives 3.

## Steps

1. Return the mean of the middle two values when the count is even.
2. Add `test_even` to `test_stats.py`.

**Risk:** callers now get a `float` for an even count of integers.""")
REVIEW = QaReport("READY_FOR_MERGE", "Small and tested.", (Assessment("AC-1", "met", "test_even shows it"),))
OTHER_REPO = "acme-platform-engineering/customer-billing-service"


def fixes(source):
    def behaviour(job):
        write_files(job.worktree, {"stats.py": SOURCE.format(source), "test_stats.py": TESTS + EVEN_TEST})
        description = "`median` took the upper of the middle two values of an even count. It now gives their mean."
        title = "fix: give the true median of an even count"
        return ChangeReport("Fixed it.", "Fix the median", pr_title=title, pr_description=description)

    return behaviour


def terminal(page, env):
    """Without the row whose wide characters a browser's font would not keep to two cells."""
    wide = env | {"COLUMNS": "150", "FORCE_COLOR": "1"}
    shown = subprocess.run([BIN / "sequantctl"], env=wide, capture_output=True, text=True, check=True).stdout
    console = Console(record=True, width=150, file=io.StringIO())
    console.print(
        Text.from_ansi("\n".join(["$ sequantctl", *(each for each in shown.splitlines() if "日" not in each)]))
    )
    page.set_content(console.export_html(theme=MONOKAI, code_format=TERMINAL))
    page.locator("pre").screenshot(path=IMAGES / "terminal.png")


def fill(desk):
    """Issues 1 to 5: ready, waiting to be published, waiting with a plan, failed, and ready with red CI."""
    runner = Pytest(desk.project.root)
    desk.project.push({"stats.py": SOURCE.format(""), "test_stats.py": TESTS, "check.sh": runner.script})
    desk.project.settings(checks=["sh check.sh"])
    titles = [
        "Give the true median",
        TITLE,
        "Make the median exact for even counts",
        "Report the median in the summary",
        "Round the median",
    ]
    for number, title in enumerate(titles, start=1):
        desk.github.add_issue(number, title, BODY)
    wrong = EVEN.replace("/ 2", "// 2")
    desk.agent.does(spec=PLAN, exec=[fixes(EVEN), fixes(EVEN), fixes(wrong), fixes(EVEN)], qa=REVIEW)
    desk.run(1)
    desk.run(2, approve=("publish",))
    desk.run(3, approve=("plan",))
    desk.run(4, quality_loop=False)
    desk.run(5, reactions=False)
    desk.github.ci(
        5, "failure", "mypy", log="stats.py:5: error: Incompatible return value type\nFound 1 error in 1 file"
    )
    desk.poll()
    desk.copy_issue(3, f"{OTHER_REPO}#1204", "Split the billing module so that invoices can be released apart")


def pull_request(page, pull):
    page.set_content(PULL_REQUEST)
    body = cmarkgfm.github_flavored_markdown_to_html(pull["body"], Options.CMARK_OPT_UNSAFE)
    page.locator("main > div").evaluate("(e, html) => e.innerHTML = html", body)
    page.locator("h1").evaluate("(e, text) => e.textContent = text", pull["title"])
    page.locator("main").screenshot(path=IMAGES / "pull-request.png")


def show_issue(page, number):
    page.evaluate("hash => location.hash = hash", f"acme%2Fwidgets%23{number}")
    page.wait_for_selector(f"#issue-title:has-text('#{number}')")
    page.wait_for_selector(".plan" if number == 3 else ".file")


def every_view(page, directory):
    for width, scheme in itertools.product((1400, 390), ("light", "dark")):
        page.set_viewport_size({"width": width, "height": 900})
        page.emulate_media(color_scheme=scheme)
        for number in (None, 2, 3, 4, 5):
            if number:
                show_issue(page, number)
            else:
                page.keyboard.press("Escape")
                page.wait_for_selector(".chart")
            page.screenshot(path=Path(directory, f"{width}-{scheme}-{number or 'list'}.png"), full_page=True)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        env = scratch_environment(Path(scratch))
        with showcase(Paths.find(env)), browser(env) as page:
            terminal(page, env)

    with tempfile.TemporaryDirectory() as scratch:
        project = Project(Path(scratch), scratch_environment(Path(scratch)))
        github = GitHubStandIn(project)
        project.environ["HOME"] = scratch  # so that paths are shown from ~
        Path(scratch, ".gitconfig").symlink_to("home/.gitconfig")
        with serving(github), desk_for(project, github) as desk, browser(project.environ) as page:
            page.goto(desk.dashboard())
            page.wait_for_selector(".tiles")
            fill(desk)
            page.set_viewport_size({"width": 1400, "height": 1150})
            show_issue(page, 2)
            page.wait_for_selector(".issue:has-text('#1204')")
            page.screenshot(path=IMAGES / "dashboard.png")
            if sys.argv[1:]:
                every_view(page, sys.argv[1])
            page.emulate_media(color_scheme="light")
            page.goto("about:blank")
            pull_request(page, github.pulls[0])


if __name__ == "__main__":
    main()
