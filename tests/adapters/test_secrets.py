from pathlib import Path

import msgspec.inspect as types
import pytest

from sequantd.agents.registry import create_drivers
from sequantd.log.secret_masking import Secrets
from sequantd.model.options import Options
from sequantd.model.phases import PHASES
from sequantd.model.reports import Finding
from sequantd.model.value import Identifier, Value
from sequantd.paths import Paths
from sequantd.settings.project_variables import Environments
from sequantd.text import EXCERPT_BYTES, clip, excerpt

SECRET = "0123456789-decoy-abcdefghij"


def knowing(*values):
    secrets = Secrets({})
    for value in values:
        secrets.add(value, "ref")
    return secrets


class New(Value):
    name: Identifier
    names: tuple[Identifier, ...] | None
    text: str | None
    table: dict[str, tuple[str, ...]]


def test_a_new_field_is_masked_unless_it_is_marked_as_an_identifier():
    value = New(SECRET, (SECRET,), SECRET, {SECRET: (SECRET,)})
    assert knowing(SECRET).masked(value, "ref") == New(SECRET, (SECRET,), "***", {"***": ("***",)})


@pytest.mark.parametrize(
    "name",
    [
        "ANTHROPIC_API_KEY",
        "CLAUDE_CODE_OAUTH_TOKEN",
        "OPENAI_API_KEY",
        "OPENROUTER_API_KEY",
        "GEMINI_API_KEY",
        "DEEPSEEK_API_KEY",
        "OLLAMA_API_KEY",
        "AIDER_OPENAI_API_KEY",
    ],
)
def test_every_key_that_an_agent_is_given_is_masked_and_its_server_is_not(tmp_path, name):
    environ = {name: SECRET, "OPENAI_API_BASE": "http://127.0.0.1:4000"}
    secrets = Secrets(environ)
    create_drivers(environ, tmp_path, secrets.add)

    masked = secrets.mask(f"http://127.0.0.1:4000 refused {SECRET}")
    assert SECRET not in masked
    assert masked.startswith("http://127.0.0.1:4000 refused ")


def test_a_secret_that_is_part_of_a_fixed_word_leaves_that_word_alone():
    finding = Finding("requirement_gap", "requirement_gap", "", "fix_now")
    assert knowing("rement_gap").masked(finding, "ref") == Finding("requirement_gap", "requi***", "", "fix_now")


def test_no_field_of_a_report_is_an_identifier():
    assert [name for name, phase in PHASES.items() if "identifier" in repr(types.type_info(phase.report))] == []


@pytest.mark.parametrize(
    "cut",
    [
        clip(f"It is {SECRET}", 25),
        excerpt("x" * (EXCERPT_BYTES // 4 - 15) + SECRET + "x" * EXCERPT_BYTES),
        excerpt("x" * EXCERPT_BYTES + SECRET + "x" * (EXCERPT_BYTES * 3 // 4 - 25)),
    ],
    ids=["clipped", "before the cut", "after the cut"],
)
def test_half_of_a_secret_is_masked_where_text_was_shortened(cut):
    halves = ("0123456789", "abcdefghij")
    assert [half in cut for half in halves].count(True) == 1
    assert not any(half in knowing(SECRET).mask(cut, "ref") for half in halves)


@pytest.mark.parametrize(
    ("content", "found"),
    [
        (b"API_KEY=decoy-1234 # ours\nNAME=not-a-secret\n", {"decoy-1234"}),
        (b"\xef\xbb\xbfAPI_KEY = 'decoy 1234'\r\n", {"decoy 1234"}),
        (b'export API_KEY="decoy-1234\r\nline-5678"\r\n', {"decoy-1234\nline-5678"}),
        (b'API_KEY="decoy\\"1234\\nline-5678"', {'decoy"1234\nline-5678', 'decoy\\"1234\\nline-5678'}),
        (b"API_KEY=decoy-${HOME}-1234", {"decoy-${HOME}-1234"}),
        (b"# caf\xe9\nno assignment here\nAPI_KEY=decoy-1234\nEMPTY_KEY\n", {"decoy-1234"}),
        (b"API_KEY=decoy-1234\nAPI_KEY=decoy-5678", {"decoy-1234", "decoy-5678"}),
        (b"URL=postgres://me:decoy-1234@db/app", {"decoy-1234"}),
    ],
)
def test_a_copied_env_file_is_read_as_dotenv_reads_it(tmp_path, content, found):
    (tmp_path / ".env").write_bytes(content)
    secrets = Secrets({})
    environments = Environments(Paths(Path(), Path()), {}, secrets.add)
    environments.variables("ref", Options(copy=(".env", "absent")), {"SEQUANT_CHECKOUT": str(tmp_path)})
    assert secrets.of("ref") == found


@pytest.mark.parametrize(
    "text",
    [
        "A_TOKEN=made-up-1\r\nOTHER=x\r\n",
        "export A_TOKEN = 'made-up-1' # a note\n",
        'NOTE="it\'s\n# here"\nA_TOKEN=made-up-1 # a note\n',
        'A_KEY="first-line\nmade-up-1"\n',
        'URLS="one\nhttps://me:made-up-1@example.com"\n',
        'BROKEN="open\nA_TOKEN=made-up-1\n',
        'BROKEN="open\nA_TOKEN="made-up-1"\n',
        "A_TOKEN=made-up-1\nA_TOKEN=later\n",
    ],
)
def test_the_secrets_of_a_copied_env_file_are_found_however_it_is_written(tmp_path, text):
    (tmp_path / ".env").write_bytes(text.encode())
    secrets = Secrets({})
    Environments(None, {}, secrets.add).note_copied_secrets("owner", Options(copy=(".env",)), tmp_path)
    assert secrets.mask("made-up-1", "owner") == "***"
