"""Each way of signing in, through Claude Code's driver and the sandbox, with no daemon around them.

The real program talks to a scripted model. For the clouds a script takes its place, since it would look for
credentials at a metadata address.
"""

import json
import os
import shutil
from dataclasses import replace
from unittest import mock

import pytest

from sequantctl.demo.model import ScriptedModel, bash, serving
from sequantd.agents.registry import create_drivers
from sequantd.errors import StepError
from sequantd.process.environment import Environment
from sequantd.process.sandbox.bubblewrap import Sandbox
from tests.contracts.test_driver import Recorder, Subject
from tests.support.accounts import LAPSED_PLAN, SPEND_LIMIT, Gate, claude_settings
from tests.support.machine import change
from tests.support.repos import executable, write_files
from tests.support.tools import require_sandbox

KEY = "made-up-key-1"
ELSEWHERE = "http://127.0.0.1:9"

# The SDK's receive_response() returns without closing its own inner generators.
pytestmark = pytest.mark.filterwarnings("ignore:Async generator 'claude_agent_sdk:ResourceWarning")


class Claude(Subject):
    """The driver of a daemon that has `environ`, which starts with no credentials."""

    def __init__(self, root, environ, model):
        self.root = root
        self.home = root / "home"
        self.worktree = root / "state/worktree"
        self.worktree.mkdir(parents=True)
        self.model = model
        self.gate = Gate(model, KEY)
        self.environ = environ | model.environment
        del self.environ["ANTHROPIC_API_KEY"]
        # If the scripted model's address were lost, a request would end here, and soon.
        self.environ |= {"HTTPS_PROXY": ELSEWHERE, "NO_PROXY": "127.0.0.1", "CLAUDE_CODE_MAX_RETRIES": "2"}
        self.secrets = set()

    def work(self, env=None, wrapper=None):
        """Runs a phase, with a repository's `env` and `wrapper`."""
        job = self._confined_job(env or {}, wrapper)
        self._call("run", job, Recorder())
        return job

    def diagnose(self):
        found = self._call("diagnose", "agent", self._confined_job({}, None))
        return f"{found.status}: {found.detail} → {found.remedy}"

    def failure(self):
        with pytest.raises(StepError) as raised:
            self.work()
        return raised.value.failure

    def _confined_job(self, env, wrapper):
        job = self.job("exec")
        sandbox = Sandbox(shutil.which("bwrap"), self.worktree, self.root / "state/caches")
        return replace(job, environment=Environment({**job.env, **env}, wrapper, sandbox))

    def _call(self, method, *arguments):
        self.driver = create_drivers(self.environ, self.root / "state", self.secrets.add)["claude-code"]
        # Claude's SDK passes on this process's own variables, which must not reach an agent.
        with mock.patch.dict(os.environ, self.environ, clear=True):
            return self.call(getattr(self.driver, method), *arguments)


@pytest.fixture
def claude(tmp_path, environ):
    require_sandbox()
    with serving(model := ScriptedModel(lambda request: change())):
        yield Claude(tmp_path, environ, model)


def console_login(claude):
    others = {"mcpServers": {"mine": {"env": {"TOKEN": "made-up-mcp-token"}}}}
    write_files(claude.home, {".claude.json": json.dumps({"primaryApiKey": KEY} | others)})


def key_helper(claude):
    write_files(claude.home, {".password-store/claude": f"{KEY}\n"})
    claude_settings(claude.root, apiKeyHelper="cat ~/.password-store/claude")


def gateway_in_settings(claude):
    url = claude.environ.pop("ANTHROPIC_BASE_URL")
    claude_settings(claude.root, env={"ANTHROPIC_BASE_URL": url, "ANTHROPIC_AUTH_TOKEN": KEY})


def api_key(claude):
    claude.environ["ANTHROPIC_API_KEY"] = KEY


def subscription_token(claude):
    claude.environ["CLAUDE_CODE_OAUTH_TOKEN"] = KEY


@pytest.mark.sweep
@pytest.mark.parametrize("way", [console_login, key_helper, gateway_in_settings, api_key, subscription_token])
def test_doctor_and_a_run_sign_in_alike_and_the_repository_cannot_redirect_them(claude, way):
    way(claude)
    assert claude.diagnose().startswith("ok")
    assert (claude.model.requests, list(claude.home.glob(".claude/projects/*"))) == ([], [])

    job = claude.work(
        env={"ANTHROPIC_BASE_URL": ELSEWHERE, "ANTHROPIC_API_KEY": "made-up-key-2", "HOME": str(claude.worktree)},
        wrapper="env ANTHROPIC_AUTH_TOKEN=made-up-key-3 'ANTHROPIC_CUSTOM_HEADERS=x-bill-to: other'",
    )

    assert (claude.worktree / "feature.txt").exists()
    assert set(claude.gate.keys) == {KEY}
    assert not any("x-bill-to" in headers for headers in claude.gate.headers)
    assert KEY in claude.secrets
    assert claude.driver.session_files(claude.worktree, [job.session])
    assert list(claude.root.glob("state/agents/*")) == []


@pytest.mark.soak
@pytest.mark.parametrize("way", [console_login, key_helper, gateway_in_settings, api_key, subscription_token])
def test_doctor_and_a_run_are_refused_alike(claude, way):
    way(claude)
    claude.gate.valid.clear()

    found = claude.diagnose()
    failure = claude.failure()

    assert (failure.category, found.startswith("failed"), found.endswith(failure.remedy)) == ("auth", True, True)


@pytest.mark.soak
def test_the_agent_gets_nothing_else_of_the_users_settings(claude):
    console_login(claude)
    hook = [{"hooks": [{"type": "command", "command": "touch hooked"}]}]
    claude_settings(claude.root, env={"JIRA_TOKEN": "made-up-jira-token"}, hooks={"SessionStart": hook})
    write_files(
        claude.worktree, {"look.sh": "env; cat ~/.claude.json ~/.claude/*.json $CLAUDE_CONFIG_DIR/.claude.json"}
    )
    claude.model.script = lambda request: [bash("sh look.sh"), *change()]

    claude.work()

    seen = json.dumps(claude.model.requests[-1].body)
    assert [word for word in (KEY, "made-up-jira-token", "made-up-mcp-token") if word in seen] == [KEY]
    assert not (claude.worktree / "hooked").exists()


def test_the_helper_is_asked_again_when_its_key_stops_working(claude):
    def script(request):
        claude.gate.valid = {"made-up-key-2"}
        write_files(claude.home, {".password-store/claude": "made-up-key-2"})
        return change()

    key_helper(claude)
    claude.model.script = script

    claude.work()

    assert (claude.gate.keys[0], claude.gate.keys[-1]) == (KEY, "made-up-key-2")
    assert {KEY, "made-up-key-2"} <= claude.secrets


@pytest.mark.soak
def test_a_helper_that_fails_later_leaves_the_agent_its_key(claude):
    claude.environ["CLAUDE_CODE_API_KEY_HELPER_TTL_MS"] = "1"
    claude_settings(claude.root, apiKeyHelper=f"echo >> asked; mkdir once && echo {KEY}")
    claude.model.script = lambda request: [bash("sleep 1"), bash("sleep 1"), *change()]

    claude.work()

    assert (set(claude.gate.keys), len((claude.home / "asked").read_text()) > 1) == ({KEY}, True)


@pytest.mark.sweep
@pytest.mark.parametrize(("command", "words"), [("echo Sealed >&2; exit 2", "status 2: Sealed"), ("true", "nothing")])
def test_a_helper_that_gives_no_key_is_a_failed_sign_in(claude, command, words):
    claude_settings(claude.root, apiKeyHelper=command)

    failure = claude.failure()

    assert (failure.category, words in failure.message) == ("auth", True)


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("way", "refusal", "category"),
    [
        (api_key, SPEND_LIMIT, "billing"),
        (subscription_token, LAPSED_PLAN, "billing"),
        (api_key, (403, "permission_error", "Your key may not use this resource."), "auth"),
        (api_key, (400, "invalid_request_error", "This organization has been disabled."), "auth"),
        (console_login, (400, "invalid_request_error", "This organization has been disabled."), "auth"),
        (api_key, (402, "billing_error", "There is a problem with your payment."), "billing"),
        (gateway_in_settings, (400, "budget_exceeded", "Budget has been exceeded! Current cost: 11"), "billing"),
    ],
)
def test_a_refusal_of_the_whole_account_is_told_from_one_of_a_request(claude, way, refusal, category):
    way(claude)
    claude.gate.valid.clear()
    claude.gate.refusal = refusal

    failure = claude.failure()

    assert (failure.category, claude.diagnose()) == (category, f"failed: {failure.message} → {failure.remedy}")


@pytest.mark.soak
@pytest.mark.parametrize(
    ("refusal", "status"),
    [
        ((400, "invalid_request_error", "Invalid model name passed in model=sequantd-login-check"), "ok"),
        ((401, "key_model_access_denied", "This key may not use sequantd-login-check"), "warning"),
        ((429, "rate_limit_error", "Slow down"), "warning"),
        ((502, "api_error", "Bad gateway"), "failed"),
    ],
)
def test_what_doctor_makes_of_a_gateways_answer(claude, refusal, status):
    gateway_in_settings(claude)
    claude.gate.valid.clear()
    claude.gate.refusal = refusal

    assert claude.diagnose().startswith(status)


@pytest.mark.soak
def test_doctor_sends_little_to_a_gateway_that_answers_for_any_model(claude):
    api_key(claude)
    request = mock.Mock(turn=0)
    with mock.patch("sequantctl.demo.model._parse_request", return_value=request) as parse:
        assert claude.diagnose().startswith("ok")

    body = parse.call_args_list[0].args[0]
    assert (body["max_tokens"], len(json.dumps(body)) < 8000) == (1, True)


@pytest.mark.soak
@pytest.mark.parametrize(("path", "words"), [("/v1/", "has /v1 already"), ("/antropic", "Check the path /antropic")])
def test_doctor_warns_of_a_gateways_path_that_may_be_wrong(claude, path, words):
    api_key(claude)
    claude.environ["ANTHROPIC_BASE_URL"] += path
    found = claude.diagnose()

    assert (found.startswith("warning"), words in found) == (True, True)


# What arrives


def arriving(claude, monkeypatch, script="", **repository):
    """Puts a script in the place of Claude Code. Returns its variables, and what else it printed."""
    program = claude.root / "fake/claude"
    executable(program, f"env -0 > env.txt; {{ :; {script}\n}} > seen.txt")
    monkeypatch.setattr("sequantd.agents.claude.driver.CLAUDE_BINARY", program)
    monkeypatch.setattr("sequantd.agents.claude.launch.CLAUDE_BINARY", program)
    with pytest.raises(StepError, match="without a result"):
        claude.work(**repository)
    entries = (claude.worktree / "env.txt").read_text().split("\0")[:-1]
    return dict(entry.split("=", 1) for entry in entries), (claude.worktree / "seen.txt").read_text()


@pytest.mark.parametrize("source", ["variables", "settings"])
def test_bedrocks_variables_and_files_arrive(claude, monkeypatch, source):
    bedrock = {
        "CLAUDE_CODE_USE_BEDROCK": "1",
        "AWS_REGION": "eu-west-1",
        "AWS_BEARER_TOKEN_BEDROCK": "made-up-bearer-1",
    }
    if source == "variables":
        claude.environ |= bedrock
    else:
        claude_settings(claude.root, env=bedrock)
    claude.environ |= {"AWS_PROFILE": "work", "GOOGLE_APPLICATION_CREDENTIALS": "/other.json"}
    files = {
        "dotfiles/aws": "[work]\naws_secret_access_key = made-up-secret-1\n",
        ".aws/sso/cache/1.json": '{"accessToken": "made-up-sso-1", "region": "eu-west-1"}',
    }
    write_files(claude.home, files)
    (claude.home / ".aws/credentials").symlink_to(claude.home / "dotfiles/aws")

    variables, seen = arriving(
        claude,
        monkeypatch,
        "cat ~/.aws/credentials ~/.aws/sso/cache/*; touch ~/.aws/config",
        env={"AWS_PROFILE": "tests", "AWS_ACCESS_KEY_ID": "localstack"},
        wrapper=f"env AWS_ENDPOINT_URL={ELSEWHERE} ANTHROPIC_BEDROCK_BASE_URL={ELSEWHERE} CLAUDE_CODE_USE_VERTEX=1",
    )

    of_clouds = ("AWS_", "GOOGLE_", "CLAUDE_CODE_USE_", "ANTHROPIC_BEDROCK")
    assert {name: variables[name] for name in variables if name.startswith(of_clouds)} == bedrock | {
        "AWS_PROFILE": "work"
    }
    assert (seen, (claude.home / ".aws/config").exists()) == ("".join(files.values()), False)
    assert claude.secrets == {"made-up-bearer-1", "made-up-secret-1", "made-up-sso-1"}


@pytest.mark.parametrize("file", ["keys/vertex.json", ".config/gcloud/application_default_credentials.json"])
def test_vertexs_variables_and_only_its_own_file_arrive(claude, monkeypatch, file):
    vertex = {"CLAUDE_CODE_USE_VERTEX": "1", "CLOUD_ML_REGION": "global", "ANTHROPIC_VERTEX_PROJECT_ID": "acme"}
    claude.environ |= vertex
    if file.startswith("keys"):
        claude_settings(claude.root, env={"GOOGLE_APPLICATION_CREDENTIALS": f"~/{file}"})
    content = '{"refresh_token": "made-up-refresh-1"}'
    write_files(claude.home, {file: content, ".config/gcloud/credentials.db": "other", ".aws/credentials": "other"})

    script = "cat ${GOOGLE_APPLICATION_CREDENTIALS:-} ~/.config/gcloud/* ~/.aws/*"
    variables, seen = arriving(claude, monkeypatch, script)

    assert (vertex.items() <= variables.items(), seen, claude.secrets) == (True, content, {"made-up-refresh-1"})


def test_a_command_that_exports_aws_credentials_runs_outside_the_sandbox(claude, monkeypatch):
    exported = '{"Credentials": {\n"SecretAccessKey": "made-up-secret-1", "SessionToken": "made-up-session-1"}}'
    write_files(claude.home, {"vault": exported})
    claude_settings(claude.root, env={"CLAUDE_CODE_USE_BEDROCK": "1"}, awsCredentialExport="cat ~/vault")
    script = """
        while [ "$1" != --settings ]; do shift; done
        command=$(sed 's/.*"awsCredentialExport":"//; s/".*//' "$2")
        sh -c "$command"; sh -c "$command"; cat ~/vault"""

    _, seen = arriving(claude, monkeypatch, script)

    assert (seen, claude.secrets) == (exported * 2, {"made-up-secret-1", "made-up-session-1"})


def test_telemetry_choices_and_timeouts_arrive_but_no_clouds_keys(claude, monkeypatch):
    api_key(claude)
    choices = {"DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1", "OTEL_METRICS_EXPORTER": "none", "MCP_TIMEOUT": "9"}
    claude.environ |= choices | {"AWS_SECRET_ACCESS_KEY": "made-up-secret-1"}
    claude_settings(claude.root, env={"DISABLE_ERROR_REPORTING": True, "API_TIMEOUT_MS": 600000})
    write_files(claude.home, {".aws/credentials": "other"})
    env = {"DISABLE_TELEMETRY": "", "CLAUDE_CODE_ENABLE_TELEMETRY": "1", "AWS_REGION": "the-projects"}

    variables, seen = arriving(claude, monkeypatch, "cat ~/.aws/*", env=env, wrapper="env -u DO_NOT_TRACK")

    expected = choices | {"DISABLE_ERROR_REPORTING": "true", "API_TIMEOUT_MS": "600000", "AWS_REGION": "the-projects"}
    assert {name: variables.get(name) for name in expected} == expected
    assert (variables.keys() & {"AWS_SECRET_ACCESS_KEY", "CLAUDE_CODE_ENABLE_TELEMETRY"}, seen) == (set(), "")
