"""What the presets make of the user's settings, sign-in and installation."""

import json
import time
from pathlib import Path

import msgspec
import pytest
import trio

from sequantd.agents.acp.driver import GeminiDriver, OpencodeDriver
from sequantd.agents.acp.gemini import sign_in as gemini
from sequantd.agents.acp.opencode import sign_in as opencode
from sequantd.agents.acp.opencode.user_config import UserFiles, denials
from sequantd.errors import StepError, UserError
from sequantd.model.options import AgentSettings, Options
from tests.support.repos import executable, write_files

KEY = "made-up-key-1"
CONFIG = ".config/opencode/opencode.jsonc"
AUTH = ".local/share/opencode/auth.json"
CATALOGUE = ".cache/opencode/models.json"
ADC = ".config/gcloud/application_default_credentials.json"


def write_json(home, files):
    write_files(home, {name: each if isinstance(each, str) else json.dumps(each) for name, each in files.items()})


def opencode_sign_in(home, model, variables, files):
    write_json(home, files)
    user = UserFiles(variables, home)
    config = user.read_config()
    return opencode.read_sign_in(user, config, model or user.default_model(config))


def gemini_sign_in(home, method, variables, files):
    write_json(home, files)
    settings = {"security": {"auth": {"selectedType": method}}}
    return gemini.read_sign_in(gemini.users_variables(variables, home / ".gemini"), settings, home / ".gemini", home)


def own_provider(**options):
    return {"provider": {"own": {"options": {"baseURL": "http://own.test/v1", **options}}}}


@pytest.mark.parametrize(
    ("model", "variables", "files", "url"),
    [
        ("openai/m", {"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": "other"}, {}, "https://api.openai.com/v1"),
        ("anthropic/m", {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": "http://g.test"}, {}, "http://g.test/v1"),
        ("xai/m", {"XAI_API_KEY": "weaker"}, {AUTH: {"xai": {"type": "api", "key": KEY}}}, "https://api.x.ai/v1"),
        ("own/m", {"MINE": KEY}, {CONFIG: own_provider(apiKey="{env:MINE}")}, "http://own.test/v1"),
        ("own/m", {}, {CONFIG: own_provider(apiKey="{file:~/key}"), "key": f"{KEY}\n"}, "http://own.test/v1"),
        ("new/a/b", {"N": KEY}, {CATALOGUE: {"new": {"env": ["N"], "api": "http://n.test"}}}, "http://n.test"),
        (None, {"XAI_API_KEY": KEY}, {CONFIG: '{"model": "xai/m", /* mine */}'}, "https://api.x.ai/v1"),
        (
            None,
            {"XAI_API_KEY": KEY},
            {".local/state/opencode/model.json": {"recent": [{"providerID": "xai", "modelID": "m"}]}},
            "https://api.x.ai/v1",
        ),
    ],
)
def test_opencode_gets_the_key_of_its_models_provider_and_that_can_stay_outside(tmp_path, model, variables, files, url):
    sign_in = opencode_sign_in(tmp_path, model, variables, files)

    assert (sign_in.api_key.key, sign_in.api_key.base_url, sign_in.why_inside) == (KEY, url, None)
    assert (sign_in.variables, sign_in.stored, set(sign_in.secrets())) == ({}, {}, {KEY})


@pytest.mark.parametrize(
    ("model", "variables", "files", "words"),
    [
        (None, {"OPENAI_API_KEY": KEY}, {}, "has no model"),
        ("large", {}, {}, "names no provider"),
        ("openai/m", {"ANTHROPIC_API_KEY": KEY}, {}, "no key for openai"),
        ("hub/m", {"GITHUB_TOKEN": KEY}, {CATALOGUE: {"hub": {"env": ["GITHUB_TOKEN"]}}}, "no key for hub"),
        ("openai/m", {}, {AUTH: {"openai": {"type": "oauth", "expires": 1000}}}, "has expired"),
        ("openai/m", {}, {CONFIG: "{"}, "opencode.jsonc is not valid"),
        ("own/m", {}, {CONFIG: own_provider(apiKey="{file:absent}")}, "absent, which does not exist"),
        ("own/m", {}, {CONFIG: own_provider(baseURL="nonsense")}, "baseURL of opencode's provider own is not valid"),
    ],
)
def test_what_opencode_cannot_use_is_refused_with_a_remedy(tmp_path, model, variables, files, words):
    with pytest.raises(StepError, match=words) as raised:
        opencode_sign_in(tmp_path, model, variables, files)

    assert raised.value.failure.remedy


def test_opencode_cannot_use_up_the_users_refresh_token(tmp_path):
    login = {"type": "oauth", "access": KEY, "refresh": "works-once-1", "expires": (time.time() + 9000) * 1000}
    sign_in = opencode_sign_in(tmp_path, "openai/m", {}, {AUTH: {"openai": login, "xai": {"key": "other"}}})

    assert (sign_in.stored, list(map(str, sign_in.hosts))) == (login | {"refresh": ""}, ["chatgpt.com:443"])
    assert ("subscription" in sign_in.why_inside, list(sign_in.secrets())) == (True, [KEY])


def test_opencode_gets_a_clouds_variables_only_for_that_cloud(tmp_path):
    variables = {"AWS_REGION": "eu-west-1", "AWS_SECRET_ACCESS_KEY": KEY, "AZURE_API_KEY": "other"}
    sign_in = opencode_sign_in(tmp_path, "amazon-bedrock/m", variables, {})

    assert sign_in.variables == {"AWS_*": None, "AWS_REGION": "eu-west-1", "AWS_SECRET_ACCESS_KEY": KEY}
    assert (sign_in.hosts[0].name, sign_in.paths) == ("bedrock-runtime.eu-west-1.amazonaws.com", (tmp_path / ".aws",))


def test_a_server_of_the_users_own_needs_no_key(tmp_path):
    sign_in = opencode_sign_in(tmp_path, "own/m", {}, {CONFIG: own_provider()})

    assert (sign_in.api_key, sign_in.why_inside, list(map(str, sign_in.hosts))) == (None, None, ["own.test:80"])


def test_the_users_denials_stay_and_what_they_allow_is_asked_about():
    config = {"tools": {"webfetch": False}, "permission": {"edit": "allow", "bash": {"rm *": "deny", "rm x": "allow"}}}

    assert denials(config) == {"webfetch": "deny", "edit": "ask", "bash": {"rm *": "deny", "rm x": "ask"}}


@pytest.mark.parametrize(
    ("method", "variables", "files", "chosen", "host"),
    [
        (None, {"GEMINI_API_KEY": KEY}, {".gemini/oauth_creds.json": {"refresh_token": "x"}}, "gemini-api-key", None),
        ("gemini-api-key", {}, {".gemini/.env": f"export GEMINI_API_KEY='{KEY}' # mine"}, "gemini-api-key", None),
        (None, {}, {".gemini/oauth_creds.json": {"refresh_token": KEY}}, "oauth-personal", "cloudcode-pa"),
        (None, {"GOOGLE_GENAI_USE_VERTEXAI": "true", "GOOGLE_API_KEY": KEY}, {}, "vertex-ai", "aiplatform"),
    ],
)
def test_gemini_signs_in_as_the_user_does(tmp_path, method, variables, files, chosen, host):
    sign_in = gemini_sign_in(tmp_path, method, variables, files)

    assert (sign_in.method, list(sign_in.secrets())) == (chosen, [KEY])
    assert (bool(sign_in.api_key), bool(sign_in.why_inside)) == (not host, bool(host))
    assert [each.name for each in sign_in.hosts[-1:]] == ([f"{host}.googleapis.com"] if host else [])


def test_gemini_is_shown_the_default_credentials_for_vertex_and_no_other_key(tmp_path):
    variables = {"GOOGLE_CLOUD_PROJECT": "p", "GOOGLE_CLOUD_LOCATION": "us-east5"}
    sign_in = gemini_sign_in(tmp_path, "vertex-ai", variables | {"GEMINI_API_KEY": KEY}, {ADC: {}})

    assert sign_in.variables == variables | {"GOOGLE_APPLICATION_CREDENTIALS": str(tmp_path / ADC)}
    assert (sign_in.paths, sign_in.hosts[-1].name) == ((tmp_path / ADC,), "us-east5-aiplatform.googleapis.com")


@pytest.mark.parametrize(
    ("method", "variables", "words"),
    [
        (None, {}, "no API key"),
        ("oauth-personal", {"GEMINI_API_KEY": KEY}, "oauth_creds.json does not exist"),
        ("vertex-ai", {}, "GOOGLE_CLOUD_LOCATION"),
        ("vertex-ai", {"GOOGLE_CLOUD_PROJECT": "p", "GOOGLE_CLOUD_LOCATION": "us"}, "has no credentials"),
        ("compute-default-credentials", {}, "cannot use"),
    ],
)
def test_what_gemini_cannot_use_is_refused_with_a_remedy(tmp_path, method, variables, words):
    with pytest.raises(StepError, match=words) as raised:
        gemini_sign_in(tmp_path, method, variables, {})

    assert (raised.value.failure.category, bool(raised.value.failure.remedy)) == ("auth", True)


@pytest.mark.parametrize(("name", "driver_class"), [("opencode", OpencodeDriver), ("gemini", GeminiDriver)])
@pytest.mark.parametrize(
    ("script", "words"),
    [(None, "does not start"), ("echo 0.9.0", "too old"), ("echo 99.0.0", "has no (model|API key)")],
)
def test_the_program_and_the_sign_in_are_checked_before_any_work(tmp_path, environ, name, driver_class, script, words):
    if script:
        executable(tmp_path / "bin/agent", script)
    options = msgspec.structs.replace(Options(agent=name), **{name: AgentSettings("agent")})
    driver = driver_class(environ, tmp_path, [].append)
    with pytest.raises(UserError, match=words) as raised:
        trio.run(driver.check, options, {}, tmp_path)

    assert ("npm install" in raised.value.remedy) == (script != "echo 99.0.0")


@pytest.mark.parametrize(("driver_class", "file"), [(OpencodeDriver, AUTH), (GeminiDriver, ".gemini/oauth_creds.json")])
def test_a_new_driver_has_its_key_masked_and_its_files_hidden(tmp_path, environ, driver_class, file):
    secrets = []
    driver = driver_class(environ | {"GEMINI_API_KEY": KEY}, tmp_path, secrets.append)

    assert secrets == [KEY]
    assert Path(environ["HOME"], file).parent in driver.sign_in_paths()
