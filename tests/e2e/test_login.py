"""Claude's stored login, through the real binary, with made-up tokens and a stand-in for the token endpoint."""

import json
import threading
import time

import pytest

from sequantctl.demo.model import ApiError, bash, report, serving
from sequantd.model.refs import IssueRef
from tests.support.accounts import employ
from tests.support.login import EXPIRED, REVOKED, Account, only_loopback
from tests.support.machine import PATIENCE, change, eventually
from tests.support.repos import write_files

PLAN = [report(plan="The plan.")]
FIRST_REFRESH_TOKEN = "made-up-refresh-1"
each_way = pytest.mark.parametrize("account", ["sandbox", "no sandbox"], indirect=True)
each_way_in_soak = pytest.mark.parametrize(
    "account", ["sandbox", pytest.param("no sandbox", marks=pytest.mark.soak)], indirect=True
)


@pytest.fixture(autouse=True)
def offline():
    """Being automatic, it comes before the fixtures that start servers."""
    with only_loopback():
        yield


@pytest.fixture
def account(request, machine):
    if getattr(request, "param", "sandbox") == "sandbox":
        machine.confine()
    else:
        machine.sandbox = "off"
    machine.configure(concurrency=3, retryBaseSeconds=0.05)
    machine.project.settings(github={"comments": False})
    account = Account(machine)
    with serving(account):
        yield account
        account.may_answer.set()


def failures(machine):
    return [(e["data"]["category"], e["data"]["will_retry"]) for e in machine.events("--type", "phase_failed")]


def assert_undisturbed(machine, account, refreshes=1):
    """No attempt failed, no refresh token was sent twice, and the user is still signed in."""
    assert machine.events("--type", "phase_failed,phase_interrupted,queue_held") == []
    assert len(account.sent) == len(set(account.sent)) == refreshes
    assert account.is_signed_in()


def with_effects(turns, effects):
    """A scene in which `effects[n]` happens once, just before the model's reply number n."""

    def scene(request):
        effects.pop(request.turn, lambda: None)()
        return turns

    return scene


def transcripts(machine):
    return "".join(
        path.read_text() for path in machine.paths.outputs(IssueRef("acme/widgets#1")).glob("*transcript.log")
    )


@each_way
@pytest.mark.sweep
def test_three_agents_that_start_on_an_expired_login_refresh_it_once(machine, account):
    account.sign_in(expires_in=-60)
    machine.github.add_issue(2)
    machine.github.add_issue(3)
    account.may_answer.clear()

    machine.ctl("enqueue", 1, 2, 3, "--phases", "spec")
    eventually(lambda: account.sent and len(machine.events("--type", "phase_started")) == 3)
    account.may_answer.set()
    machine.ctl("wait", 1, 2, 3)

    assert_undisturbed(machine, account)


@pytest.mark.soak
def test_three_agents_whose_token_is_revoked_at_work_refresh_it_once(machine, account):
    account.sign_in()
    machine.github.add_issue(2)
    machine.github.add_issue(3)
    all_at_work = threading.Barrier(3, action=account.access_tokens.clear, timeout=PATIENCE)

    def scene(request):
        if request.turn == 0:
            all_at_work.wait()
        return [bash("true"), *PLAN]

    machine.scenes["spec"] = scene
    machine.ctl("run", 1, 2, 3, "--phases", "spec")

    assert_undisturbed(machine, account)


@pytest.mark.soak
@each_way_in_soak
@pytest.mark.parametrize("refusal", [EXPIRED, REVOKED], ids=["401", "403"])
def test_a_phase_goes_on_each_time_that_its_token_stops_working(machine, account, refusal):
    account.sign_in()
    account.refusal = refusal
    turns = [bash(f"echo {number} >> steps.txt") for number in range(3)] + change()
    effects = {0: account.expire, 1: account.access_tokens.clear, 2: account.expire}
    machine.scenes["exec"] = with_effects(turns, effects)

    machine.ctl("run", 1, "--phases", "exec")

    assert_undisturbed(machine, account, refreshes=3)
    assert (machine.paths.worktree(IssueRef("acme/widgets#1")) / "steps.txt").read_text() == "0\n1\n2\n"


@each_way
@pytest.mark.sweep
def test_an_agent_takes_up_the_token_that_the_users_own_claude_got(machine, account):
    def user_refreshes():
        account.expire()
        account.run_users_claude()

    account.sign_in()
    machine.scenes["exec"] = with_effects(change(), {0: user_refreshes})

    machine.ctl("run", 1, "--phases", "exec")

    assert_undisturbed(machine, account)


@pytest.mark.soak
def test_a_message_that_is_sent_during_a_refresh_reaches_the_agent(machine, account):
    account.sign_in()
    account.may_answer.clear()
    machine.scenes["exec"] = with_effects([bash("true"), bash("true"), *change()], {0: account.expire})

    machine.ctl("enqueue", 1, "--phases", "exec")
    eventually(lambda: account.sent)
    machine.ctl("prompt", 1, "Mind the gap.")
    account.may_answer.set()
    machine.ctl("wait", 1)

    assert "Mind the gap." in json.dumps(machine.requests("exec")[-1].body)
    assert_undisturbed(machine, account)


@pytest.mark.soak
@each_way_in_soak
@pytest.mark.parametrize("ending", ["cancel", "stop", "kill"])
def test_a_refresh_is_saved_even_if_its_run_or_the_daemon_ends_meanwhile(machine, account, ending):
    account.sign_in(expires_in=-60)
    account.may_answer.clear()
    daemon = machine.start()
    machine.ctl("enqueue", 1, "--phases", "spec")
    eventually(lambda: account.issued == 2)

    if ending == "cancel":
        machine.ctl("cancel", 1)
        eventually(lambda: machine.events("--type", "phase_interrupted"))
    else:
        daemon.kill() if ending == "kill" else daemon.terminate()
        daemon.wait(PATIENCE)
        machine.start()  # which waits until the last daemon's agents are gone
    account.may_answer.set()
    if ending == "cancel":
        machine.ctl("retry", 1)
    machine.ctl("wait", 1)

    assert account.sent == [FIRST_REFRESH_TOKEN]
    assert account.is_signed_in()


@pytest.mark.soak
def test_a_refresh_that_doctor_began_is_saved_when_the_daemon_is_killed(machine, account):
    account.sign_in(expires_in=-60)
    account.may_answer.clear()
    daemon = machine.start()
    machine.spawn("sequantctl", "doctor")
    eventually(lambda: account.issued == 2)

    daemon.kill()
    daemon.wait(PATIENCE)
    machine.start()
    account.may_answer.set()
    machine.ctl("run", 1, "--phases", "spec")

    assert_undisturbed(machine, account)


@pytest.mark.soak
@each_way_in_soak
@pytest.mark.parametrize("when", ["at the start", "at work"])
def test_a_token_endpoint_that_is_down_is_a_transient_failure(machine, account, when):
    account.down = True
    if when == "at the start":
        account.sign_in(expires_in=-60)
    else:
        account.sign_in()
        machine.scenes["spec"] = with_effects([bash("true"), *PLAN], {0: account.access_tokens.clear})

    said = machine.ctl("run", 1, "--phases", "spec", code=1)

    assert "could not be refreshed" in said.stdout + said.stderr
    assert failures(machine) == [("api_error", True), ("api_error", True), ("api_error", False)]
    assert machine.events("--type", "queue_held") == []
    assert account.stored()["refreshToken"] == FIRST_REFRESH_TOKEN

    account.down = False
    machine.ctl("retry", 1, "--wait")
    assert account.is_signed_in()


def test_a_token_that_is_about_to_expire_is_used_if_it_cannot_be_refreshed(machine, account):
    account.sign_in(expires_in=280)
    account.down = True

    machine.ctl("run", 1, "--phases", "spec")

    assert (failures(machine), set(account.sent)) == ([], {FIRST_REFRESH_TOKEN})


@each_way_in_soak
@pytest.mark.parametrize("when", ["at the start", "at work"])
@pytest.mark.sweep
def test_a_dead_login_blocks_until_the_user_signs_in_and_resumes(machine, account, when):
    if when == "at the start":
        account.sign_in(expires_in=-60)
    else:
        account.sign_in()
        machine.scenes["spec"] = with_effects([bash("true"), *PLAN], {0: account.access_tokens.clear})
    account.refresh_tokens.clear()

    machine.ctl("run", 1, "--phases", "spec", code=1)

    assert (machine.status()["status"], failures(machine)) == ("blocked", [("auth", False)])
    assert "Sign in with `claude`" in machine.ctl("status").stderr

    account.sign_in()
    machine.ctl("resume")
    machine.ctl("wait", 1)
    assert account.sent == [FIRST_REFRESH_TOKEN]


@pytest.mark.parametrize("fault", ["no refresh token", "new tokens are refused", "the file is damaged"])
@pytest.mark.soak
def test_a_login_that_no_refresh_can_help_blocks(machine, account, fault):
    account.sign_in(expires_in=-60)
    if fault == "no refresh token":
        account.save(account.stored() | {"refreshToken": None})
    elif fault == "new tokens are refused":
        account.suspended = True
    else:
        account.file.write_text("{")

    machine.ctl("run", 1, "--phases", "spec", code=1)

    assert (machine.status()["status"], failures(machine)) == ("blocked", [("auth", False)])


@pytest.mark.soak
def test_renewing_stops_when_the_model_refuses_every_token(machine, account):
    account.sign_in()
    machine.scenes["spec"] = [ApiError(*EXPIRED)]

    machine.ctl("run", 1, "--phases", "spec", code=1)

    assert (machine.status()["status"], failures(machine)) == ("blocked", [("auth", False)])
    assert (account.sent, account.is_signed_in()) == ([], True)


def test_the_sandbox_holds_no_refresh_token_and_cannot_spoil_the_users_file(machine, account):
    account.sign_in()
    before = account.file.read_bytes()
    script = f"cat {account.file}; cat /proc/[0-9]*/environ | tr '\\0' '\\n' | grep made-up; echo > {account.file}"
    machine.project.push({"look.sh": script})
    machine.scenes["exec"] = [bash("sh look.sh"), *change()]

    machine.ctl("run", 1, "--phases", "exec")

    seen = json.dumps(machine.requests("exec")[-1].body)
    assert "made-up-access-1" in seen
    assert "made-up-refresh" not in seen
    assert account.file.read_bytes() == before


@pytest.mark.sweep
@each_way
def test_tokens_that_an_agent_prints_are_masked(machine, account):
    def user_refreshes():
        account.save(account.stored() | {"expiresAt": 1})
        account.run_users_claude()

    account.sign_in()
    machine.project.push({"look.sh": f"cat {account.file}; tr '\\0' '\\n' < /proc/$1/environ | grep OAUTH_TOKEN"})
    summary = "I saw made-up-access-1, made-up-refresh-1, made-up-access-2 and made-up-refresh-2."
    turns = [bash("sh look.sh $PPID"), *change()[:1], report(summary=summary)]
    machine.scenes["exec"] = with_effects(turns, {0: user_refreshes})

    machine.ctl("run", 1, "--phases", "exec")

    for text in (json.dumps(machine.events()), transcripts(machine)):
        assert "made-up" not in text
        assert "I saw ***, ***, *** and ***." in text


def test_a_refresh_asks_no_real_model_and_runs_nothing_of_the_users(machine, account):
    account.sign_in(expires_in=-60)
    ran = machine.root / "ran"
    hook = [{"hooks": [{"type": "command", "command": f"touch {ran}"}]}]
    files = {
        ".claude/settings.json": json.dumps({"hooks": {"SessionStart": hook, "UserPromptSubmit": hook}}),
        ".claude.json": json.dumps({"mcpServers": {"mine": {"command": "touch", "args": [str(ran)]}}}),
    }
    write_files(machine.root / "home", files)

    machine.ctl("run", 1, "--phases", "spec")

    assert {body["model"] for body in machine.model.other_requests} == {"sequantd-login-check"}
    assert not ran.exists()
    assert_undisturbed(machine, account)


def test_the_plan_still_decides_the_default_model_and_has_its_usage_limit(machine, account):
    account.sign_in()
    reset = int(time.time()) + 3600
    limit = {"status": "rejected", "reset": str(reset), "representative-claim": "five_hour"}
    headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in limit.items()}
    turns = [bash("true"), ApiError(429, "rate_limit_error", "Rate limited", headers)]
    machine.scenes["spec"] = with_effects(turns, {0: account.expire})

    machine.ctl("enqueue", 1)
    eventually(lambda: machine.events("--type", "usage_limit_reached,phase_failed"))

    assert machine.status()["wait"]["reason"] == "rate_limit"
    assert all("opus" in request.body["model"] for request in machine.model.requests)  # with no plan, it is sonnet
    assert account.sent == [FIRST_REFRESH_TOKEN]


def test_an_api_key_leaves_the_stored_login_alone(machine, account):
    account.sign_in(expires_in=-60)
    before = account.file.read_bytes()
    machine.env["ANTHROPIC_AUTH_TOKEN"] = "made-up-key-1"
    account.access_tokens.add("made-up-key-1")

    machine.ctl("run", 1, "--phases", "spec")

    assert (account.sent, account.file.read_bytes()) == ([], before)


@pytest.mark.soak
def test_the_login_is_refreshed_for_doctor_under_an_employers_mcp_servers(machine, account):
    account.sign_in(expires_in=-60)
    employ(machine, {"managed-mcp.json": {"mcpServers": {}}})
    machine.start()

    assert "(the stored login); the API accepts it" in machine.ctl("doctor", "--json").stdout
    assert_undisturbed(machine, account)
