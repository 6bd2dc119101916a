"""Tokens that come from `gh`, and that come and go."""

import pytest

from sequantd.errors import Outage, StepError
from sequantd.forge.github.tokens import Tokens
from tests.support.github_in_memory import InMemory
from tests.support.repos import executable


@pytest.fixture
def keyring(tmp_path):
    """`gh` gives what this file holds, and fails without it."""
    executable(tmp_path / "bin/gh", f"/bin/cat {tmp_path}/keyring")
    return tmp_path / "keyring"


@pytest.mark.parametrize("variable", ["GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN"])
async def test_a_host_under_ghe_com_takes_the_public_variables_too(environ, variable):
    assert await Tokens(environ | {variable: "mine"}, lambda _: None).get("acme.ghe.com") == "mine"


async def test_a_keyring_that_gave_a_token_is_waited_for(environ, keyring):
    tokens = Tokens(environ, lambda _: None)
    with pytest.raises(StepError, match="no usable GitHub token"):
        await tokens.get("github.com")
    keyring.write_text("first")
    assert await tokens.get("github.com") == "first"

    keyring.unlink()
    tokens.forget("github.com")
    with pytest.raises(Outage, match="unlock your keyring"):
        await tokens.get("github.com")


async def test_after_a_reboot_it_is_waited_for_only_for_a_host_that_was_read_and_if_gh_is_there(environ, keyring):
    tokens = Tokens(environ | {"PATH": str(keyring.parent / "bin")}, lambda _: None, lambda host: host == "github.com")
    with pytest.raises(Outage):
        await tokens.get("github.com")
    with pytest.raises(StepError):
        await tokens.get("other.example")
    (keyring.parent / "bin/gh").unlink()
    with pytest.raises(StepError):
        await tokens.get("github.com")


async def test_a_token_that_has_ended_is_replaced_without_a_stop(environ, keyring):
    it = InMemory(environ)
    for token in ("ghs_first", "ghs_second"):
        it.server.token = token
        keyring.write_text(token)
        assert await it.forge.has_branch("main")


async def test_git_gets_an_apps_next_token_without_a_refusal(environ, keyring, mock_clock):
    tokens = Tokens(environ, lambda _: None)
    for token in ("ghs_first", "ghs_second"):
        keyring.write_text(token)
        assert await tokens.get("github.com") == token
        mock_clock.jump(60)


async def test_the_diagnosis_names_the_keyring(environ, keyring):
    it = InMemory(environ, was_read=lambda host: True)
    diagnosis = await it.forge.diagnose("github")
    assert (diagnosis.status, diagnosis.remedy.startswith("Unlock your keyring")) == ("failed", True)
