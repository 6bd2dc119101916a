"""Headless Chromium, with an environment built from nothing, and no name that it could look up."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.tools import require

CLOSED = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost", "--no-proxy-server"]


@contextmanager
def browser(environ, **options):
    """Yields a page. A script's error, or anything that the page's policy blocks, fails the test."""
    chromium = require(shutil.which("chromium"), "Debian's chromium package is not installed")
    own, faults = {name: environ[name] for name in ("HOME", "PATH", "LANG")}, []
    with sync_playwright() as playwright:
        running = playwright.chromium.launch(executable_path=chromium, args=CLOSED, env=own)
        page = running.new_page(**{"viewport": {"width": 1400, "height": 900}, "locale": "en-GB"} | options)
        page.set_default_timeout(60_000)  # only so that a broken test ends
        page.on("pageerror", faults.append)
        page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        yield page
        running.close()
    assert faults == []
