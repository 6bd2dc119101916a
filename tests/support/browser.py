"""Headless Chromium, with an environment built from nothing, and no name that it could look up."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.tools import require

CLOSED = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost", "--no-proxy-server"]


@contextmanager
def chromium(environ):
    program = require(shutil.which("chromium"), "Debian's chromium package is not installed")
    own = {name: environ[name] for name in ("HOME", "PATH", "LANG")}
    with sync_playwright() as playwright:
        running = playwright.chromium.launch(executable_path=program, args=CLOSED, env=own)
        yield running
        running.close()


@contextmanager
def new_page(running, **options):
    """Yields a page with storage of its own. A script's error, or anything that its policy blocks, fails the test."""
    faults = []
    with running.new_page(**{"viewport": {"width": 1400, "height": 900}, "locale": "en-GB"} | options) as page:
        page.set_default_timeout(60_000)  # only so that a broken test ends
        page.on("pageerror", faults.append)
        page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        yield page
    assert faults == []


@contextmanager
def browser(environ, **options):
    with chromium(environ) as running, new_page(running, **options) as page:
        yield page
