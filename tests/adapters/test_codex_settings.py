"""Codex's settings, sign-in and errors, without Codex."""

import json
import tomllib
from datetime import timedelta

import pytest

from sequantd.agents.codex import errors
from sequantd.agents.codex.config import as_file, read_config
from sequantd.agents.codex.home import keep_only_threads
from sequantd.agents.codex.replies import Replies
from sequantd.agents.codex.sign_in import OPENAI_API, read_account
from sequantd.agents.driver import Message
from sequantd.agents.probe import SilentObserver
from sequantd.errors import StepError, TransientError
from sequantd.model.reports import QaReport
from sequantd.model.results import RateLimit, UsageWindow
from tests.support.repos import write_files
from tests.support.streams import NOW

CHATGPT = {"OPENAI_API_KEY": None, "tokens": {"access_token": "access", "refresh_token": "refresh"}}
GATEWAY = {"model_provider": "g", "model_providers": {"g": {"base_url": "https://g.test/v1", "env_key": "G_KEY"}}}


def with_provider(**entry):
    return {"model_provider": "g", "model_providers": {"g": entry}}


def test_of_the_users_settings_only_those_for_the_model_are_taken(tmp_path):
    text = 'model = "gpt"\r\nnotify = ["mine"]\r\n[mcp_servers.mine]\r\ncommand = "mine"\r\n'
    (tmp_path / "config.toml").write_text(text, encoding="utf-8-sig")
    assert read_config(tmp_path, []).values == {"model": "gpt", "web_search": "disabled"}


def test_extra_arguments_override_the_file_as_they_do_in_codex(tmp_path):
    (tmp_path / "config.toml").write_text('[model_providers.g]\nname = "g"\nenv_key = "OLD"')
    given = ["-c", "model=gpt", "--strict-config", '--config=model_providers.g={env_key="NEW"}', "-ca.b=[1]"]
    config = read_config(tmp_path, [*given, "--config", 'web_search="live"'])

    providers = {"g": {"name": "g", "env_key": "NEW"}}
    assert config.values == {"model": "gpt", "model_providers": providers, "a": {"b": [1]}, "web_search": "live"}
    assert config.arguments == ("--strict-config",)


@pytest.mark.parametrize(
    ("content", "arguments", "words"),
    [(b"model = gpt", [], "are not valid"), ("a=1".encode("utf-16"), [], "not UTF-8"), (b"", ["-c"], "not key=value")],
)
def test_settings_that_cannot_be_read_are_refused(tmp_path, content, arguments, words):
    (tmp_path / "config.toml").write_bytes(content)
    with pytest.raises(StepError, match=words):
        read_config(tmp_path, arguments)


def test_any_text_stays_text_in_the_config_file():
    odd = 'a "b" \\ \n\t\x00\x7f é 😀 = [c]'
    values = {"servers": {odd: {"args": [odd, 1, 1.5, True], "env": {}}}}
    assert tomllib.loads(as_file(values)) == values


@pytest.mark.parametrize(
    ("variables", "login", "config", "description", "key"),
    [
        ({"OPENAI_API_KEY": "o"}, None, {}, "the key in OPENAI_API_KEY", "o"),
        ({"OPENAI_API_KEY": "o"}, CHATGPT, {}, "a ChatGPT login", None),
        ({"OPENAI_API_KEY": "o"}, {"OPENAI_API_KEY": "s"}, {}, "the key that `codex login` stored", "s"),
        ({}, CHATGPT | {"auth_mode": "apikey", "OPENAI_API_KEY": "s"}, {}, "the key that `codex login` stored", "s"),
        ({"CODEX_API_KEY": "c"}, CHATGPT, {}, "the key in CODEX_API_KEY", "c"),
        ({"CODEX_API_KEY": "c", "G_KEY": "g"}, CHATGPT, GATEWAY, "the key in G_KEY", "g"),
        ({"OPENAI_API_KEY": "o"}, CHATGPT, with_provider(base_url="http://localhost:1"), "the provider g", None),
        ({"OPENAI_API_KEY": "o"}, None, with_provider(requires_openai_auth=True), "the key in OPENAI_API_KEY", "o"),
        ({}, None, with_provider(experimental_bearer_token="t"), "the provider g", "t"),
    ],
)
def test_which_sign_in_is_used(tmp_path, variables, login, config, description, key):
    if login:
        (tmp_path / "auth.json").write_text(json.dumps(login))
    account = read_account(variables | {"CODEX_HOME": str(tmp_path)}, config)
    assert (account.description, getattr(account, "key", None)) == (description, key)


@pytest.mark.parametrize(
    ("login", "config", "words"),
    [
        ("{}", {}, "Codex is not signed in"),
        ("{", {}, "cannot be read"),
        ("{}", GATEWAY, "its provider g needs G_KEY"),
        ("{}", {"model_provider": "ollama"}, "not among its model_providers"),
        ("{}", with_provider(auth={"command": "vault"}), "gets its key from a command"),
        ("{}", with_provider(base_url=1), "not valid"),
    ],
)
def test_a_sign_in_that_cannot_work_is_refused_with_a_remedy(tmp_path, login, config, words):
    (tmp_path / "auth.json").write_text(login)
    with pytest.raises(StepError, match=words) as raised:
        read_account({"CODEX_HOME": str(tmp_path)}, config)
    assert raised.value.failure.remedy


def status(code, name="httpConnectionFailed"):
    return {name: {"httpStatusCode": code}}


@pytest.mark.parametrize(
    ("info", "category", "transient"),
    [
        (status(401), "auth", False),
        ("unauthorized", "auth", False),
        (status(402), "billing", False),
        ("usageLimitExceeded", "billing", False),
        ("projectSpendLimitExceeded", "billing", False),
        (status(429, "responseTooManyFailedAttempts"), "rate_limit", True),
        (status(503), "api_error", True),
        (status(None, "responseStreamDisconnected"), "api_error", True),
        ("internalServerError", "api_error", True),
        (status(404), "api_error", False),
        ("badRequest", "api_error", False),
        (None, "api_error", False),
        ("contextWindowExceeded", "context_overflow", False),
    ],
)
def test_the_category_of_a_failed_turn(info, category, transient):
    error = errors.turn_error({"message": "It failed.", "codexErrorInfo": info}, "Sign in")
    assert (error.failure.category, isinstance(error, TransientError)) == (category, transient)


HOUR = UsageWindow("five_hour", 1, NOW + timedelta(hours=2))
WEEK = UsageWindow("seven_day", 1, NOW + timedelta(days=2))
HIT = "You have hit your usage limit."


@pytest.mark.parametrize(
    ("message", "windows", "expected"),
    [
        (HIT, [HOUR, UsageWindow("seven_day", 0.5, WEEK.resets_at)], RateLimit("five_hour", HOUR.resets_at)),
        (HIT, [HOUR, WEEK], RateLimit("seven_day", WEEK.resets_at)),
        (HIT, [], RateLimit(resets_at=NOW + timedelta(hours=1))),
        ("Quota exceeded.", [], None),
    ],
)
def test_a_usage_limit_lasts_until_every_full_window_has_reset(message, windows, expected):
    assert errors.usage_limit({"message": message, "codexErrorInfo": "usageLimitExceeded"}, windows, NOW) == expected


def test_nothing_that_an_agent_left_in_its_home_is_kept_but_the_threads(tmp_path):
    write_files(
        tmp_path, {"home/config.toml": "", "home/rules/a": "", "home/.env": "", "home/sessions/a": "", "mine/a": ""}
    )
    (tmp_path / "home/skills").symlink_to(tmp_path / "mine")
    keep_only_threads(tmp_path / "home")

    files = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*")}
    assert files == {"home", "home/sessions", "home/sessions/a", "mine", "mine/a"}


@pytest.mark.parametrize(
    ("variables", "login", "server"),
    [
        ({}, {}, "https://gateway.test"),
        ({}, {"OPENAI_API_KEY": "s"}, OPENAI_API),
        ({"CODEX_API_KEY": "c"}, {}, OPENAI_API),
    ],
)
def test_only_openai_api_key_goes_to_openai_base_url(tmp_path, variables, login, server):
    (tmp_path / "auth.json").write_text(json.dumps(login))
    of_another_program = {"OPENAI_API_KEY": "o", "OPENAI_BASE_URL": "https://gateway.test"}
    assert read_account(variables | of_another_program | {"CODEX_HOME": str(tmp_path)}, {}).base_url == server


PASSES = '{"verdict": "READY_FOR_MERGE", "summary": "Fine."}'
QUESTION = Message("1", "How far are you?", is_question=True)


@pytest.mark.parametrize(
    ("heard", "has_report"),
    [
        ([PASSES], True),
        ([PASSES, '{"verdict": "AC_NOT_MET", "findings": ["It leaks"]}'], False),
        ([PASSES, "No, wait: it leaks."], False),
        ([QUESTION, PASSES], False),
        ([QUESTION, "Halfway.", PASSES], True),
        ([PASSES, QUESTION, "Done."], True),
        ([PASSES, Message("2", "Look again.", is_question=False)], False),
    ],
)
def test_the_report_is_the_last_message_that_answers_no_question(heard, has_report):
    replies = Replies(QaReport, SilentObserver())
    for each in heard:
        if isinstance(each, Message):
            replies.on_users_message(each)
        else:
            replies.on_text(each, is_commentary=False)
    assert (replies.report is not None) == has_report
