"""Reviewing and steering on the dashboard, in Chromium, with real git and an agent in memory."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from sequantd.errors import StepError
from sequantd.model import events as ev
from sequantd.model.reports import ChangeReport, SpecReport
from sequantd.protocol import CancelRequest
from tests.support.browser import chromium, new_page
from tests.support.desk import desk_for
from tests.support.repos import scratch_environment
from tests.support.tools import require_sandbox
from tests.support.world import BRANCH, NO_EXPERIMENTS, PATIENCE, hangs, own_file, writes

HOSTILE = '<img src=x onerror="document.title=`pwned`"></pre><b id=injected>{{7*7}} &amp;'
LONG_REPO = "acme-platform-engineering/customer-billing-service"
LONG_TITLE = "Split the billing module so that invoices and subscriptions can be released apart"
QUESTION = "Should archived accounts be moved too, or only those that were active in the last year?"
PHONE = {"width": 390, "height": 800}
# Clicks a button in the instant that it appears, as the second half of a slow double click would.
CLICK_ON_ARRIVAL = """(name) => new MutationObserver((_, observer) => {
  const button = document.querySelector(`#buttons [name=${name}]`);
  if (!button) return;
  observer.disconnect();
  button.click();
  document.body.dataset.clicked = "yes";
}).observe(document.getElementById("buttons"), { childList: true })"""
expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with chromium(scratch_environment(tmp_path_factory.mktemp("browser"))) as running:
        yield running


@pytest.fixture
def desk(project, github):
    require_sandbox()
    with desk_for(project, github) as desk:
        yield desk


@pytest.fixture
def page(running, desk):
    with new_page(running) as page:
        yield page


def open_issue(page, desk, number=1):
    page.goto(f"{desk.dashboard()}#acme%2Fwidgets%23{number}")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def message_box(page):
    return page.get_by_label("Message to the agent")


def row(page, number):
    return page.locator(".issue", has=page.locator(".name", has_text=re.compile(f"^#{number}$")))


def fails(job):
    raise StepError("unknown", "The agent gave up.")


def is_inside(inner, outer):
    inner, outer = inner.bounding_box(), outer.bounding_box()
    within_width = outer["x"] <= inner["x"] and inner["x"] + inner["width"] <= outer["x"] + outer["width"]
    return within_width and outer["y"] <= inner["y"] and inner["y"] + inner["height"] <= outer["y"] + outer["height"]


def is_whole(element):
    """Whether none of its text is cut off or has to be scrolled to."""
    return element.evaluate("e => e.scrollWidth <= e.clientWidth && e.scrollHeight <= e.clientHeight + 1")


def test_a_change_that_waits_for_approval_shows_its_diff_and_only_then_can_be_approved(page, desk):
    desk.agent.does(exec=writes({"app.txt": "two\n", "src/new file.py": "print(1)\n", "z.js": "//\0\nevil()"}))
    commit = desk.run(approve=("publish",)).approval.id
    desk.world.worktree.joinpath("stray.txt").write_text("not committed, so not published")
    page.route("**/api/diff?*", lambda route: route.abort())
    open_issue(page, desk)
    expect(page.locator("#hint")).to_have_text("You can approve once the changes have loaded.")
    expect(button(page, "Approve")).to_be_disabled()

    page.unroute("**/api/diff?*")
    expect(page.locator(".file .path")).to_have_text(["app.txt", "src/new file.py", "z.js"])
    expect(page.locator("#warnings")).to_have_text("The page cannot show all of 1 changed file.")
    expect(page.locator(".line.removed")).to_have_text(["one"])
    expect(page.locator(".line.added")).to_have_text(["two", "print(1)"])
    desk.world.worktree.joinpath("stray.txt").unlink()
    with page.expect_request("**/api/approve?*") as sent:
        button(page, "Approve").click()
    assert sent.value.post_data_json["shown"] == {"point": "publish", "id": commit}
    assert (desk.stopped(run=2).status, desk.project.tip(BRANCH)) == ("ready_for_merge", commit)


@pytest.mark.soak
def test_a_plan_that_was_never_shown_is_not_approved(page, desk):
    desk.agent.does(spec=[SpecReport("Add a column."), SpecReport("Drop the table.")])
    desk.run(approve=("plan",))
    open_issue(page, desk)
    expect(page.locator(".plan .markdown")).to_have_text("Add a column.")

    page.route("**/api/issue?*", lambda route: route.abort())
    desk.call(desk.world.prompt, "Think again")
    desk.stopped(run=2)
    button(page, "Approve").click()
    expect(page.locator("#actions output")).to_contain_text("is waiting for approval of plan")
    assert (desk.events(ev.Approved), desk.view().run) == ([], 2)

    page.unroute("**/api/issue?*")
    expect(page.locator(".plan .markdown")).to_have_text("Drop the table.")
    expect(page.locator("#actions output")).to_contain_text("Read that plan")

    expect(page.locator("#warnings")).to_have_text("The plan has changed since you first opened it.")
    questions = []
    page.once("dialog", lambda dialog: (questions.append(dialog.message), dialog.accept()))
    button(page, "Approve").click()
    assert (desk.stopped(run=3).status, len(questions)) == ("ready_for_merge", 1)


def test_typed_text_goes_with_approve_and_with_retry(page, desk):
    desk.agent.does(exec=[fails, own_file])
    desk.run(approve=("plan",))
    open_issue(page, desk)
    message_box(page).fill("but do not drop the table")
    button(page, "Approve").click()
    expect(message_box(page)).to_have_value("")
    assert desk.stopped(run=2).status == "failed"

    message_box(page).fill("use the helper")
    button(page, "Retry").click()
    assert desk.stopped(run=3).status == "ready_for_merge"
    first, second = desk.agent.prompts("exec")
    assert ("but do not drop the table" in first, "use the helper" in second) == (True, True)
    assert desk.agent.phases.count("spec") == 1


def test_approve_request_changes_and_reject_are_distinct(page, desk):
    desk.agent.does(spec=[SpecReport("First."), SpecReport("Second.")])
    desk.run(approve=("plan",))
    open_issue(page, desk)
    expect(page.locator("#buttons button")).to_have_text(["Approve", "Request changes", "Reject"])
    expect(page.locator("#buttons .primary")).to_have_text("Approve")
    message_box(page).fill("Yes, go ahead")
    message_box(page).press("Control+Enter")  # which must choose none of them

    message_box(page).fill("Keep the old name")
    button(page, "Request changes").click()
    expect(page.locator(".plan .markdown")).to_have_text("Second.")
    expect(page.locator("#warnings")).to_be_hidden()  # this change was asked for
    assert "Keep the old name" in desk.agent.prompts("spec")[1]

    message_box(page).fill("We no longer need it")
    page.once("dialog", lambda dialog: dialog.accept())
    button(page, "Reject").click()
    expect(row(page, 1).locator(".status")).to_have_text("cancelled")
    assert [each.text for each in desk.events(ev.PromptSent)] == ["Keep the old name", "We no longer need it"]
    assert (desk.agent.phases, desk.events(ev.Approved)) == (["spec", "spec"], [])


def test_each_failed_check_has_its_own_output_opened_at_the_failure(page, desk):
    noise = "seq -f 'line %g of output that passes' 3000"
    lint = f"test ! -e feature.txt || {{ {noise}; echo 'app.py:3: error: bad type'; {noise}; exit 1; }}"
    unit = f"test ! -e feature.txt || {{ {noise}; echo 'FAIL: test_sum (Sums)' $(seq 400); {noise}; exit 1; }}"
    desk.project.settings(checks=[lint, unit, "echo fine"], evidence=NO_EXPERIMENTS | {"reruns": 0})
    assert desk.run(quality_loop=False).status == "failed"
    open_issue(page, desk)

    outputs = page.get_by_role("region", name="Checks").locator("pre.output")
    expect(outputs.locator("mark")).to_contain_text(["app.py:3: error: bad type", "FAIL: test_sum"])
    for output in outputs.all()[:2]:
        assert is_inside(output.locator("mark"), output)
        assert output.evaluate("e => e.scrollWidth <= e.clientWidth && e.scrollTop > 0")
    expect(outputs.nth(2)).to_be_hidden()
    failed_step = page.locator(".step", has=page.locator("summary > .red", has_text=re.compile("^checks$")))
    expect(failed_step.locator(".check")).to_have_count(2)


@pytest.mark.soak
def test_a_plan_is_rendered_and_wrapped(page, desk):
    prose = "Change the default, and keep the old name as an alias. " * 20
    desk.agent.does(spec=SpecReport(f"## Steps\n\n{prose}\n\n1. Edit `app.py`\n2. **Test** {'x' * 300}"))
    desk.run(approve=("plan",))
    open_issue(page, desk)
    plan = page.locator(".plan .markdown")
    expect(plan.get_by_role("heading")).to_have_text("Steps")
    expect(plan.locator("ol > li > code")).to_have_text("app.py")
    assert (is_whole(plan), is_inside(plan, page.locator("#issue"))) == (True, True)


def two_repositories(desk):
    desk.agent.does(spec=SpecReport("Unclear.", questions=(QUESTION,)))
    desk.run()
    for number in range(1200, 1212):
        desk.copy_issue(1, f"{LONG_REPO}#{number}", LONG_TITLE)


def test_an_issues_number_is_visible_whatever_its_repository_is_called(page, desk):
    two_repositories(desk)
    page.goto(desk.dashboard())
    for size in (page.viewport_size, PHONE):
        page.set_viewport_size(size)
        for number, repo in [(1, "acme/widgets"), (1211, LONG_REPO)]:
            expect(row(page, number).locator(".repo")).to_have_text(repo)
            assert is_inside(row(page, number).locator(".name"), row(page, number))
        number_in_event = page.locator("#events .issue-name b").first
        assert (number_in_event.text_content(), is_inside(number_in_event, page.locator("#events"))) == ("#1211", True)


def test_on_a_phone_titles_and_reasons_can_be_read_and_back_returns_to_the_same_place(page, desk):
    two_repositories(desk)
    page.set_viewport_size(PHONE)
    page.goto(desk.dashboard())
    far_down = row(page, 1208)
    expect(far_down.locator(".why")).to_contain_text(QUESTION)
    for part in (".headline", ".why"):
        assert (far_down.locator(part).bounding_box()["width"] > 300, is_whole(far_down.locator(part))) == (True, True)
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    far_down.scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    far_down.click()
    expect(page.locator(".callout")).to_contain_text(QUESTION)
    assert page.evaluate("[scrollY, document.documentElement.scrollWidth]") == [0, 390]
    page.go_back()
    expect(far_down).to_be_focused()
    assert page.evaluate("scrollY") == place > 0


def test_a_draft_is_kept_while_a_message_is_being_sent_and_over_a_reload(page, desk):
    desk.agent.does(spec=hangs)
    desk.call(desk.world.enqueue)
    held = []
    page.route("**/api/prompt?*", lambda route: held.append(route))
    open_issue(page, desk)
    message_box(page).fill("First thought.")
    with page.expect_request("**/api/prompt?*"):
        button(page, "Send").click()
    message_box(page).press("End")
    message_box(page).press_sequentially(" And a second")
    held[0].continue_()
    expect(message_box(page)).to_have_value("And a second")
    page.reload()
    expect(message_box(page)).to_have_value("And a second")
    assert [each.text for each in desk.events(ev.PromptSent)] == ["First thought."]


def test_an_error_stays_with_its_issue_and_clears_with_its_cause(page, desk):
    desk.github.add_issue(2)
    desk.agent.does(spec=[fails, fails, hangs])
    desk.run(1)
    desk.run(2)
    desk.project.settings(run={"timeout": "soon"})
    held = []
    page.route("**/api/retry?*", lambda route: held.append(route))
    open_issue(page, desk)
    with page.expect_request("**/api/retry?*"):
        button(page, "Retry").click()
    row(page, 2).click()
    expect(page.locator("#issue-title")).to_contain_text("#2")
    expect(button(page, "Retry")).to_be_enabled()
    held[0].continue_()

    expect(row(page, 1)).to_contain_text("run.timeout")
    expect(page.locator("#actions output")).to_be_empty()
    row(page, 1).click()
    expect(page.locator("#actions output")).to_contain_text("run.timeout")
    expect(button(page, "Retry")).to_be_enabled()

    desk.project.settings()
    desk.call(desk.world.enqueue, 1)
    expect(page.locator("#actions output")).to_be_empty()
    expect(row(page, 1)).not_to_contain_text("run.timeout")


def test_an_issue_is_queued_reviewed_and_approved_with_the_keyboard_alone(page, desk):
    desk.github.add_issue(2)
    desk.agent.does(spec=[fails, SpecReport("The plan.")], exec=hangs)
    desk.run(2)
    page.goto(desk.dashboard())
    expect(row(page, 2)).to_be_visible()
    keys = page.keyboard

    def tab_to(element, most):
        for _ in range(most):
            keys.press("Tab")
            if element.evaluate("e => e === document.activeElement"):
                return
        raise AssertionError(f"{most} Tabs do not reach {element}")

    tab_to(page.get_by_label("Issue to queue"), 2)
    keys.type("1")
    tab_to(page.locator("#queue summary"), 3)
    keys.press("Enter")
    tab_to(page.get_by_label("Approve the plan"), 1)
    keys.press("Space")
    keys.press("Enter")
    expect(row(page, 1).locator(".status")).to_have_text("blocked")
    expect(page.locator("#news")).to_contain_text("blocked")

    tab_to(page.locator(".issue").first, 6)
    keys.press("ArrowDown")
    expect(row(page, 1)).to_be_focused()
    keys.press("Enter")
    expect(page.locator("#issue-title")).to_be_focused()
    expect(page.locator(".plan .markdown")).to_be_visible()
    tab_to(message_box(page), 2)
    tab_to(button(page, "Approve"), 1)
    keys.press("Enter")

    # The button goes away, and then the row moves to another group.
    expect(button(page, "Cancel run")).to_be_visible()
    expect(page.locator("#issue-title")).to_be_focused()
    keys.press("Escape")
    expect(row(page, 1)).to_be_focused()
    desk.call(desk.world.ask, CancelRequest, ("1",))
    expect(row(page, 1).locator(".status")).to_have_text("cancelled")
    expect(row(page, 1)).to_be_focused()


def test_a_pull_request_with_red_ci_stands_out_with_its_output(page, desk):
    desk.run(reactions=False)
    page.goto(desk.dashboard())
    expect(row(page, 1).locator(".status.green")).to_have_text("ready for merge")
    desk.github.ci(1, "failure", "unit tests", log="collecting\nFAIL: test_sum (Sums)\nAssertionError: 3 != 4")
    desk.poll()

    expect(row(page, 1).locator(".status.red")).to_have_text("CI failed")
    expect(page.locator("#tally .red")).to_have_text("1 with failed CI")
    expect(page).to_have_title("(1) sequantd")
    row(page, 1).click()
    ci = page.get_by_role("region", name="CI")
    expect(ci).to_contain_text("unit tests failed")
    expect(ci.locator("mark")).to_have_text("FAIL: test_sum (Sums)")


def test_a_double_click_retries_once_and_a_cancel_asks_first(page, desk):
    desk.agent.does(spec=[fails, hangs])
    desk.run()
    open_issue(page, desk)
    questions = []
    page.on("dialog", lambda dialog: (questions.append(dialog.message), dialog.dismiss()))
    retries = []
    page.on("request", lambda request: "/api/retry" in request.url and retries.append(request))
    expect(button(page, "Retry")).to_be_enabled()
    page.evaluate(CLICK_ON_ARRIVAL, "cancel")
    button(page, "Retry").dblclick()
    expect(page.locator("body")).to_have_attribute("data-clicked", "yes")
    assert (len(retries), questions) == (1, [])

    button(page, "Cancel run").click()
    assert questions == ["Cancel this run? The agent is stopped, and its files are kept."]
    assert (desk.view().run, desk.events(ev.CancelRequested)) == (2, [])
    expect(page.locator("#actions output")).not_to_have_class("red")


def test_it_says_what_happened_and_what_it_cost_since_the_last_visit(running, page, desk):
    desk.github.add_issue(2, "Merged overnight")
    desk.github.add_issue(3, "Stopped overnight")
    desk.project.settings(run={"resolvedIssueTTL": -1})
    desk.agent.does(exec=own_file)
    desk.run(1)
    with page.expect_response(lambda response: response.request.method == "POST"):
        page.goto(desk.dashboard())
    expect(page.locator("#news")).to_be_hidden()
    page.close()

    desk.run(2)
    desk.github.merge(2)
    desk.poll()
    desk.agent.does(spec=fails)
    desk.run(3)
    with new_page(running) as later:
        later.clock.set_system_time(datetime.now(UTC) + timedelta(days=1))
        later.goto(desk.dashboard())  # on another port
        for _ in ("at first", "after a reload"):
            expect(later.locator("#news .total")).to_have_text("2 issues changed, and $1.00 was spent.")
            expect(later.locator(".news")).to_have_text(
                ["#3Stopped overnightfailed$0.25", "#2Merged overnightmerged$0.75"]
            )
            later.reload()

        # The merged one is no longer listed, and is counted all the same.
        expect(later.locator("#tally .pill")).to_have_text(["1 stopped", "1 to review", "1 closed"])
        expect(later.locator(".chart").first).to_have_text("stopped1to review1closed1")
        row(later, 3).click()
        expect(later.locator("#events")).to_contain_text("queued: Stopped overnight")
        expect(later.locator("#events")).not_to_contain_text("Merged overnight")
        button(later, "Mark as seen").click()
        expect(later.locator("#news")).to_be_hidden()


@pytest.mark.soak
def test_an_issue_at_its_cost_limit_is_retried_with_a_higher_one(page, desk):
    assert desk.run(max_cost=0.25).error.category == "budget"
    open_issue(page, desk)
    page.get_by_label("New cost limit").fill("lots")
    button(page, "Retry").click()
    expect(page.locator("#actions output")).to_contain_text("The cost limit must be a number above 0")
    page.get_by_label("New cost limit").fill("$5")
    expect(button(page, "Retry")).to_be_enabled()
    page.get_by_label("New cost limit").press("Enter")
    assert desk.stopped(run=2).status == "ready_for_merge"


def test_diffs_plans_and_output_stay_text(page, desk):
    plan = f"{HOSTILE}\n\n[link](javascript:alert(1)) ![picture](http://127.0.0.1:1/x.png)\n\n<!-- hidden -->"

    def write(job):
        writes({"<img src=x>.txt": f"{HOSTILE}\naccess\u202e = 1\n"})(job)
        return ChangeReport("Did it.", "Add it", pr_title=HOSTILE, pr_description=HOSTILE)

    desk.agent.does(spec=SpecReport(plan), exec=write)
    desk.project.settings(checks=["cat ./*.txt"], evidence=NO_EXPERIMENTS)
    desk.run(approve=("publish",))
    requested = []
    page.on("request", lambda request: requested.append(request.url.split("/")[2]))
    open_issue(page, desk)

    expect(page.locator(".file .path")).to_have_text("<img src=x>.txt")
    expect(page.locator(".line.added")).to_have_text([HOSTILE, "access<U+202E> = 1"])
    expect(page.locator(".check pre").first).to_contain_text(HOSTILE)
    expect(page.locator(".description b")).to_have_text(HOSTILE)
    for text in ("<img src=x onerror=", "<!-- hidden -->", "[image: picture]", "[link](javascript:alert(1))"):
        expect(page.locator(".plan .markdown")).to_contain_text(text)
    assert page.locator("img, #injected, a[href^=javascript]").count() == 0
    assert (page.title(), len(set(requested))) == ("(1) sequantd", 1)
