"""Which account Claude Code gets, from the variables and from its files."""

import json
import subprocess

import pytest

from sequantd.agents.claude import settings
from sequantd.agents.claude.credential_files import secrets_in_text
from sequantd.agents.claude.lazy import LazyClaudeDriver
from sequantd.agents.claude.messages import api_error
from sequantd.agents.claude.sign_in import read_account, sign_in
from sequantd.errors import StepError
from sequantd.process.wrapping import start_command
from sequantd.variables import secrets_in, select
from tests.support.repos import write_files

SETTINGS = ".claude/settings.json"
CONSOLE = {".claude.json": {"primaryApiKey": "made-up-key-1"}}
HELPER = {SETTINGS: {"apiKeyHelper": "true"}}


@pytest.fixture(autouse=True)
def employer(tmp_path, monkeypatch):
    monkeypatch.setattr(settings, "MANAGED_DIRECTORY", tmp_path / "managed")


def login(*scopes):
    return {".claude/.credentials.json": {"claudeAiOauth": {"accessToken": "made-up-access-1", "scopes": scopes}}}


@pytest.mark.parametrize(
    ("variables", "files", "expected"),
    [
        ({}, CONSOLE, "the Console login"),
        ({}, CONSOLE | login("org:create_api_key"), "the Console login"),
        ({}, CONSOLE | {".claude/.credentials.json": {"mcpOAuth": {}}}, "the Console login"),
        ({}, CONSOLE | login("user:inference"), "(the stored login)"),
        ({"CLAUDE_CODE_OAUTH_TOKEN": "x"}, CONSOLE, "CLAUDE_CODE_OAUTH_TOKEN"),
        ({"CLAUDE_CODE_OAUTH_TOKEN": "x"}, HELPER, "CLAUDE_CODE_OAUTH_TOKEN"),
        ({}, HELPER | CONSOLE, "(apiKeyHelper)"),
        ({}, HELPER | {"managed/managed-settings.json": {"apiKeyHelper": "true"}}, "managed settings' apiKeyHelper"),
        ({"ANTHROPIC_API_KEY": "x"}, HELPER, "ANTHROPIC_API_KEY"),
        ({"ANTHROPIC_API_KEY": "x"}, {SETTINGS: {"env": {"CLAUDE_CODE_USE_BEDROCK": 1}}}, "ANTHROPIC_API_KEY"),
        ({}, CONSOLE | {SETTINGS: {"env": {"CLAUDE_CODE_USE_BEDROCK": 1}}}, "Bedrock"),
        ({"CLAUDE_CODE_USE_BEDROCK": "1"}, CONSOLE | {SETTINGS: {"env": {"CLAUDE_CODE_USE_BEDROCK": "0"}}}, "Bedrock"),
        ({}, {"managed/managed-settings.d/1.json": {"env": {"CLAUDE_CODE_USE_VERTEX": True}}}, "Vertex"),
    ],
)
def test_the_daemons_own_way_comes_first_and_then_claude_codes_order(tmp_path, variables, files, expected):
    write_files(tmp_path, {name: json.dumps(content) for name, content in files.items()})
    assert expected in sign_in({"HOME": str(tmp_path)} | variables).description


def account_with(tmp_path, variables, **settings):
    write_files(tmp_path, {SETTINGS: json.dumps(settings)})
    return read_account({"HOME": str(tmp_path)} | variables)


def test_the_daemons_key_goes_to_a_gateway_of_the_users_only_if_that_has_none(tmp_path):
    key, gateway = {"ANTHROPIC_API_KEY": "x"}, {"ANTHROPIC_BASE_URL": "https://gateway.example"}
    assert gateway.items() <= account_with(tmp_path, key, env=gateway).variables.items()
    personal = account_with(tmp_path, key, env=gateway | {"ANTHROPIC_AUTH_TOKEN": "y"})
    assert personal.variables == {"HOME": str(tmp_path)} | key


@pytest.mark.parametrize(
    ("variables", "helpers"),
    [
        ({}, ["apiKeyHelper"]),
        ({"ANTHROPIC_API_KEY": "x"}, []),
        ({"CLAUDE_CODE_USE_BEDROCK": "1"}, ["awsCredentialExport"]),
        ({"CLAUDE_CODE_USE_VERTEX": "1"}, ["gcpAuthRefresh"]),
    ],
)
def test_only_the_helpers_of_the_way_in_use_are_run(tmp_path, variables, helpers):
    commands = dict.fromkeys(["apiKeyHelper", "awsCredentialExport", "gcpAuthRefresh"], "true")
    assert list(account_with(tmp_path, variables, **commands).helpers) == helpers


def test_what_a_person_has_set_for_their_own_sessions_stays_theirs(tmp_path):
    wanted = {"CLAUDE_CODE_MAX_OUTPUT_TOKENS": "4096", "CLAUDE_CODE_SKIP_BEDROCK_AUTH": "1"}
    account = account_with(tmp_path, {}, env=wanted | {"CLAUDE_CODE_SHELL_PREFIX": "~/.claude/log.sh"})
    assert account.variables == {"HOME": str(tmp_path)} | wanted


@pytest.mark.parametrize(
    ("name", "has", "may_set"),
    [
        ("AWS_REGION", {}, True),
        ("AWS_REGION", {"AWS_REGION": "x"}, False),
        ("AWS_PROFILE", {"AWS_REGION": "x"}, True),
        ("AWS_ACCESS_KEY_ID", {"AWS_PROFILE": "x"}, False),
        ("AWS_ENDPOINT_URL_S3", {"AWS_PROFILE": "x"}, True),
        ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", {}, False),
        ("ANTHROPIC_BEDROCK_BASE_URL", {}, False),
        ("ANTHROPIC_DEFAULT_SONNET_MODEL", {}, True),
    ],
)
def test_a_repository_may_add_what_the_user_has_left_open_but_no_server(name, has, may_set):
    pinned = settings.pinned_variables({"CLAUDE_CODE_USE_BEDROCK": "1"} | has)
    assert (not select({name: "other"}, pinned)) == may_set


def test_linked_settings_are_hidden_where_the_link_leads(tmp_path):
    write_files(tmp_path, {"dotfiles/claude.json": "{}", ".claude/other": ""})
    (tmp_path / SETTINGS).symlink_to(tmp_path / "dotfiles/claude.json")
    driver = LazyClaudeDriver({"HOME": str(tmp_path)}, tmp_path, lambda secret: None)
    assert tmp_path / "dotfiles/claude.json" in driver.sign_in_paths()


def test_another_configuration_directory_holds_the_console_login_too(tmp_path):
    write_files(tmp_path, {"work/.claude.json": json.dumps(CONSOLE[".claude.json"])})
    assert "Console" in sign_in({"HOME": str(tmp_path), "CLAUDE_CONFIG_DIR": str(tmp_path / "work")}).description


@pytest.mark.parametrize("text", ["", " \r\n", "\ufeff{}\r\n", '{"env": null}', '{"env": {"ANTHROPIC_$(x)": "1"}}'])
def test_settings_that_say_nothing_change_nothing(tmp_path, text):
    write_files(tmp_path, {SETTINGS: text})
    assert read_account({"HOME": str(tmp_path)}).variables == {"HOME": str(tmp_path)}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"env": {', "line 1"),
        ('{"env": []}', "$.env"),
        ("{\0}", "UTF-8"),
        ('{"apiKeyHelper": "\\u0000"}', "$.apiKeyHelper"),
    ],
)
def test_broken_settings_are_not_passed_over_for_another_account(tmp_path, text, cause):
    write_files(tmp_path, {SETTINGS: text})
    with pytest.raises(StepError) as raised:
        read_account({"HOME": str(tmp_path), "ANTHROPIC_API_KEY": "x"})

    failure = raised.value.failure
    assert (failure.category, SETTINGS in failure.message, cause in failure.message) == ("auth", True, True)


def test_a_service_inherits_a_clouds_variables_only_if_that_cloud_is_used(tmp_path):
    shell = {"HOME": str(tmp_path), "AWS_PROFILE": "work", "CLOUD_ML_REGION": "global", "CLAUDE_CODE_SSE_PORT": "1"}
    assert settings.inherited_variables(shell) == {}
    write_files(tmp_path, {SETTINGS: json.dumps({"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}})})
    assert settings.inherited_variables(shell) == {"AWS_PROFILE": "work"}


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("ANTHROPIC_CUSTOM_HEADERS", "x-team: the-platform\nAuthorization: Bearer made-up-key", ["made-up-key"]),
        ("OTEL_EXPORTER_OTLP_HEADERS", "team=the-platform,api-key=made-up-key", ["made-up-key"]),
        ("CLAUDE_CODE_CLIENT_KEY_PASSPHRASE", "made-up-key", ["made-up-key"]),
        ("CLAUDE_CODE_CLIENT_KEY", "/keys/client.pem", []),
    ],
)
def test_the_secrets_in_a_gateways_variables(name, value, expected):
    assert [secret for _, secret in secrets_in({name: value})] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[a]\r\nregion=eu-west-1\r\naws_session_token = made-up\r\n", ["made-up"]),
        ("[default]\n", []),
        ("made.up.token\n", ["made.up.token"]),
        ('{"token_uri": "x", "private_key": "-----BEGIN KEY-----\\nmade\\nup\\n-----END KEY-----\\n"}', ["made\nup"]),
        ('{"half', []),
    ],
)
def test_the_secrets_in_a_credentials_file(text, expected):
    assert list(secrets_in_text(text)) == expected


@pytest.mark.parametrize(
    ("kind", "status", "message", "category"),
    [
        ("unknown", 400, "You have reached your specified workspace API usage limits.", "billing"),
        ("rate_limit", 429, "You have reached your API usage limits: your organization has crossed…", "billing"),
        ("oauth_org_not_allowed", 403, "Your plan has ended", "billing"),
        ("unknown", 402, "Payment required", "billing"),
        ("unknown", 403, "Forbidden", "auth"),
        ("account_on_hold", 400, "On hold", "auth"),
        ("cloud_credential_error", None, "Could not load credentials", "auth"),
        ("rate_limit", 429, "You've hit your 5-hour limit", "rate_limit"),
        ("unknown", 400, "max_tokens is over the limit", "api_error"),
    ],
)
def test_which_refusals_are_of_the_whole_account(kind, status, message, category):
    assert api_error(kind, status, message, "Sign in").failure.category == category


@pytest.mark.parametrize("shell", ["/bin/sh", "/bin/bash"])
def test_a_pattern_removes_what_a_wrapper_exports_and_nothing_else(shell):
    script, carriers = start_command(None, {"AWS_*": None, "AWS_REGION": "it's $here"})
    exported = {"AWS_PROFILE": "x", "AWS_REGION": "x", "NOTE": "AWS_no-name=1 * \nAWS_X'", "PATH": "/nonexistent"}
    command = [shell, "-c", script, "sh", "/bin/sh", "-c", 'echo "${AWS_PROFILE-unset},$AWS_REGION,$NOTE"']

    done = subprocess.run(["env", "-i", *map("=".join, (exported | carriers).items()), *command], capture_output=True)

    assert done.stdout.decode() == f"unset,it's $here,{exported['NOTE']}\n"
