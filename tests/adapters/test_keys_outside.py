"""Which sign-ins stay outside a sandbox that has the allow-list, and which hosts the others get."""

import pytest

from sequantd.agents.aider.private_network import SignIns
from sequantd.agents.claude.private_network import own_hosts, why_key_is_inside
from sequantd.agents.claude.sign_in import read_account

KEY = "made-up-key-1"


@pytest.mark.parametrize(
    ("variables", "hosts"),
    [
        ({"CLAUDE_CODE_OAUTH_TOKEN": KEY}, "api.anthropic.com:443"),
        ({"CLAUDE_CODE_OAUTH_TOKEN": KEY, "ANTHROPIC_BASE_URL": "http://gateway.test:81/x"}, "gateway.test:81"),
        ({"ANTHROPIC_API_KEY": KEY, "CLAUDE_CODE_CLIENT_CERT": "/cert.pem"}, "api.anthropic.com:443"),
        (
            {"CLAUDE_CODE_USE_BEDROCK": "1"},
            "bedrock-runtime.eu-west-1.amazonaws.com:443 bedrock.eu-west-1.amazonaws.com:443"
            " sts.eu-west-1.amazonaws.com:443",
        ),
        (
            {"CLAUDE_CODE_USE_VERTEX": "1", "CLOUD_ML_REGION": "us-east5"},
            "oauth2.googleapis.com:443 aiplatform.googleapis.com:443 us-east5-aiplatform.googleapis.com:443",
        ),
        (
            {"CLAUDE_CODE_USE_FOUNDRY": "1", "ANTHROPIC_FOUNDRY_RESOURCE": "Acme"},
            "acme.services.ai.azure.com:443 login.microsoftonline.com:443",
        ),
    ],
)
def test_a_sign_in_of_claudes_that_stays_inside_gets_its_own_hosts(environ, variables, hosts):
    account = read_account(environ | variables)
    project = {"AWS_REGION": "eu-west-1", "ANTHROPIC_BASE_URL": "https://the-projects.test"}

    assert why_key_is_inside(account)
    assert list(map(str, own_hosts(account.variables, project))) == hosts.split()


@pytest.mark.parametrize(
    ("variables", "arguments", "config", "outside", "inside"),
    [
        ({"ANTHROPIC_API_KEY": KEY, "OPENAI_API_KEY": KEY}, [], "model: anthropic/x", "anthropic openai", ""),
        ({"ANTHROPIC_API_KEY": KEY}, [], "#anthropic-api-key: xxx", "anthropic", ""),
        ({"ANTHROPIC_API_KEY": KEY}, [], f"anthropic-api-key: {KEY}", "", "anthropic"),
        ({"ANTHROPIC_API_KEY": KEY}, [], f"api-key:\n- deepseek={KEY}", "anthropic", "deepseek"),
        ({}, [], f"set-env: [OPENROUTER_API_KEY={KEY}]", "", "openrouter"),
        ({}, ["--api-key", f"openai={KEY}"], "", "", "openai"),
        ({"AIDER_ANTHROPIC_API_KEY": KEY}, [], "", "", "anthropic"),
        ({"GEMINI_API_KEY": KEY}, [], "", "", "gemini"),
    ],
)
def test_only_a_key_of_aiders_in_its_usual_variable_stays_outside(
    tmp_path, variables, arguments, config, outside, inside
):
    (tmp_path / "config").write_text(config)

    sign_ins = SignIns.read(variables, arguments, [tmp_path / "config"])

    assert [provider.name for provider in sign_ins.outside] == outside.split()
    assert [provider.name for provider in sign_ins.inside] == inside.split()
    assert bool(sign_ins.why_key_is_inside()) == bool(inside)
