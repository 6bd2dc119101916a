"""Takes the screenshots in the docs: `make pictures`."""

import io
import subprocess
import tempfile
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

from sequantd.paths import Paths
from tests.reference import DOCS
from tests.support.browser import browser
from tests.support.machine import BIN
from tests.support.repos import scratch_environment
from tests.support.showcase import showcase

IMAGES = DOCS / "images"
PAGE = """<style>{stylesheet}</style>
<pre style="display: inline-block; margin: 0; padding: 16px; font: 13px/1.3 monospace; color: #ddd; background: #16191d"
>{code}</pre>"""


def terminal(page, env):
    """Without the row whose wide characters a browser's font would not keep to two cells."""
    wide = env | {"COLUMNS": "150", "FORCE_COLOR": "1"}
    shown = subprocess.run([BIN / "sequantctl"], env=wide, capture_output=True, text=True, check=True).stdout
    console = Console(record=True, width=150, file=io.StringIO())
    console.print(
        Text.from_ansi("\n".join(["$ sequantctl", *(each for each in shown.splitlines() if "日" not in each)]))
    )
    page.set_content(console.export_html(theme=MONOKAI, code_format=PAGE))
    page.locator("pre").screenshot(path=IMAGES / "terminal.png")


def dashboard(page, env):
    with subprocess.Popen([BIN / "sequantctl", "dashboard"], env=env, stdout=subprocess.PIPE, text=True) as server:
        try:
            page.goto(server.stdout.readline().strip())
            page.wait_for_selector(".chart")
            page.screenshot(path=IMAGES / "dashboard.png")
            page.emulate_media(color_scheme="dark")
            page.click(".issue:has-text('#116')")
            page.click("summary:has-text('qa 2')")
            page.screenshot(path=IMAGES / "timeline.png")
        finally:
            server.terminate()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        env = scratch_environment(Path(scratch))
        with showcase(Paths.find(env)), browser(env) as page:
            terminal(page, env)
            dashboard(page, env)
