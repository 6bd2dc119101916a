"""The page, in Chromium."""

import re
import signal
import subprocess

import httpx
import pytest
from playwright.sync_api import expect

from sequantctl.demo.model import bash, report
from tests.support.browser import browser
from tests.support.machine import PATIENCE, change, verdict
from tests.support.showcase import showcase

HOSTILE = '<img src=x onerror="document.title=`pwned`"></script><b id=injected>{{7*7}} &amp;'
VISIBILITY = """(hidden) => {
  Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
  document.dispatchEvent(new Event("visibilitychange"));
}"""
expect.set_options(timeout=PATIENCE * 1000)


def dashboard(machine):
    server = machine.spawn("sequantctl", "dashboard", stdout=subprocess.PIPE)
    return server, server.stdout.readline().strip()


@pytest.mark.soak
def test_it_follows_a_run_and_steers_it_and_text_stays_text(machine):
    machine.github.add_issue(1, HOSTILE, html_url="javascript:alert()//acme/widgets/issues/1")
    machine.scenes["spec"] = lambda request: [
        report(plan=HOSTILE, questions=[HOSTILE] * ("Blue" not in request.prompt))
    ]
    machine.scenes["exec"] = [bash("sleep 1000")]
    machine.scenes["qa"] = [verdict()]
    daemon = machine.start()
    with browser(machine.env) as page:
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        page.goto(url := dashboard(machine)[1])
        expect(page.locator("#issues")).to_contain_text("No issues yet")

        machine.ctl("enqueue", 1)
        expect(page.locator(".issue .status")).to_have_text("blocked")
        expect(page.locator(".issue .title")).to_have_text(HOSTILE)
        page.click(".issue")
        expect(page.locator(".callout")).to_contain_text(HOSTILE)

        page.get_by_label("Message to the agent").fill("Blue")
        page.get_by_role("button", name="Answer").click()
        expect(page.locator(".issue .why")).to_contain_text("running sleep 1000")
        page.get_by_label("Message to the agent").fill("half a thought")
        page.once("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Cancel run").click()
        expect(page.locator(".issue .status")).to_have_text("cancelled")

        page.get_by_role("link", name="All issues").click()
        page.evaluate(VISIBILITY, True)
        machine.ctl("pause")
        machine.ctl("resume")
        assert page.locator("#events li", has_text="you paused").count() == 0
        page.evaluate(VISIBILITY, False)
        expect(page.locator("#events li", has_text="you paused")).to_have_count(1)

        daemon.terminate()
        expect(page.locator("#notes")).to_contain_text("No daemon is listening")
        daemon.wait(PATIENCE)
        machine.start()
        expect(page.locator("#link")).to_have_text("live")

        machine.scenes["exec"] = change()
        page.click(".issue")
        expect(page.get_by_label("Message to the agent")).to_have_value("half a thought")
        page.get_by_role("button", name="Retry").click()
        expect(page.get_by_role("region", name="Criteria")).to_contain_text("seen in the diff")
        expect(page.locator("#events li").first).to_contain_text("ready for merge")
        expect(page.locator(".run")).to_have_count(3)
        assert "half a thought" in machine.prompt("exec")
        assert page.locator("#events li", has_text="you say: Blue").count() == 1
        assert page.locator("img, #injected, a[href^=javascript]").count() == 0
        assert page.title() == "sequantd"
        assert {each.split("/")[2] for each in requested} == {url.split("/")[2]}


def test_it_says_when_the_daemon_hangs(machine):
    daemon = machine.start()
    machine.ctl("pause")
    machine.ctl("enqueue", 1)
    with browser(machine.env) as page:
        page.goto(f"{dashboard(machine)[1]}#acme%2Fwidgets%231")
        expect(page.get_by_role("button", name="Send")).to_be_enabled()
        daemon.send_signal(signal.SIGSTOP)
        try:
            expect(page.locator("#link")).to_have_text("not responding")
            expect(page.locator("#notes")).to_contain_text("The daemon has not answered")
            expect(page.get_by_role("button", name="Send")).to_be_disabled()
        finally:
            daemon.send_signal(signal.SIGCONT)
        expect(page.locator("#link")).to_have_text("live")
        expect(page.locator("#notes")).not_to_contain_text("has not answered")


@pytest.mark.soak
def test_it_draws_thirty_issues_in_light_and_dark_and_on_a_phone(machine):
    with showcase(machine.paths), browser(machine.env) as page:
        page.goto(dashboard(machine)[1].replace("127.0.0.1", "localhost"))
        expect(page.locator("#issues h2").first).to_have_text("stopped")
        expect(page.locator(".chart")).to_have_count(4)
        expect(page.locator(".tiles")).to_contain_text("spent on 30 issues")

        page.click(".issue:has-text('#116')")
        limit, loop = (page.locator("summary", has_text=name).locator(".bar") for name in ("rate limit", "loop 2"))
        first, later = limit.bounding_box(), loop.bounding_box()
        assert first["x"] + first["width"] < later["x"]
        assert first["width"] > later["width"] > 10  # 14 minutes, and fewer

        def brightness():
            return sum(map(int, re.findall(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))))

        light = brightness()
        page.emulate_media(color_scheme="dark")
        assert brightness() < 100 < 600 < light
        page.set_viewport_size({"width": 400, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 400


def test_other_users_and_other_sites_are_kept_out(machine):
    machine.ctl("dashboard", code=3)
    machine.start()
    machine.ctl("pause")
    machine.ctl("enqueue", 1)
    server, url = dashboard(machine)
    base, _, token = url.partition("/?token=")
    assert "--port" in machine.ctl("dashboard", "--port", base.rpartition(":")[2], code=2).stderr

    with httpx.Client(base_url=base, trust_env=False, timeout=PATIENCE) as http:

        def cancel(token=token, **headers):
            return http.post("/api/cancel", params={"token": token}, headers=headers, json={"ref": "acme/widgets#1"})

        for path in (
            "/",
            "/api/status",
            "/api/events",
            "/api/stats",
            "/api/story",
            "/api/issue",
            "/api/diff",
            "/api/visit",
            "/static/%2e%2e/server.py",
        ):
            assert http.get(path).status_code in (403, 404)
        refused = [cancel("é"), cancel(""), cancel(Host="rebound.example"), cancel(Host="localhost.example")]
        refused += [cancel(Origin=origin) for origin in ("null", "http://127.0.0.1:1", "https://example.invalid")]
        assert ({each.status_code for each in refused}, machine.status()["status"]) == ({403}, "waiting")
        assert http.post("/api/cancel", params={"token": token}, content=b"\xff").status_code == 400

        story = http.get("/api/story", params={"token": token, "ref": "acme/widgets#1"}).json()
        assert [run["id"] for run in story["runs"]] == ["acme/widgets#1@1"]

        through_a_tunnel = cancel(Host="localhost:9999", Origin="http://localhost:9999")
        assert (through_a_tunnel.status_code, machine.status()["status"]) == (200, "cancelled")
        with http.stream("GET", "/api/events", params={"token": token}) as stream:
            lines = stream.iter_lines()
            next(lines)
            server.send_signal(signal.SIGINT)
            assert server.wait(PATIENCE) == 0


@pytest.mark.parametrize("command", ["status", "tail --no-follow", "logs 1", "stats", "prompt 1 hello"])
@pytest.mark.sweep
def test_the_everyday_commands_load_nothing_heavy(machine, command):
    machine.start()
    machine.ctl("pause")
    machine.ctl("enqueue", 1)
    imported = machine.ctl(*command.split(), env=machine.env | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    loaded = set(re.findall(r"\| +(\w+)", imported))
    assert ("msgspec" in loaded, loaded & {"starlette", "uvicorn", "mcp", "anyio", "trio", "httpx"}) == (True, set())
