"""The manual's commands parse, its settings load, its links lead somewhere, and it names all that users can meet."""

import re
import shlex
from typing import get_args

import msgspec
import pytest
from typer.main import get_command

from sequantctl import run_flags
from sequantctl.app import app
from sequantd import protocol, variables
from sequantd.errors import UserError
from sequantd.model.failures import NEEDS_A_PERSON, Category
from sequantd.model.options import Flags, Grouping
from sequantd.model.phases import PHASES
from sequantd.model.results import WaitReason
from sequantd.model.statuses import LIVE, SUCCESSFUL, GateReason
from sequantd.settings.files import KEYS, SECTIONS, read_settings
from sequantd.settings.schema import IGNORED_SEQUANT_KEYS
from tests.reference import BLOCK, COMMANDS, DOCS, GENERATORS, PAGES, RUN_OPTIONS, current

MANUAL = {str(page.relative_to(DOCS.parent)): page for page in [DOCS.parent / "README.md", *DOCS.rglob("*.md")]}
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.S | re.M)
ROOT = get_command(app)
each_page = pytest.mark.parametrize("name", sorted(MANUAL))


def blocks(page, *languages):
    return [code for language, code in FENCE.findall(page.read_text()) if language in languages]


def commands_in(text):
    """Yield the arguments of each `sequantctl` in some lines of a shell script."""
    for line in text.splitlines():
        if re.search(r"(^|[ (])sequantctl\b", line):
            without_comment = line.partition(" # ")[0]
            without_substitutions = re.sub(r'"\$\(([^)]*)\)[^"]*"', r"; \1 ;", without_comment)
            words = "\0".join(shlex.split(without_substitutions))
            for found in re.findall(r"(?:^|\0)sequantctl((?:\0[^\0;&|>]+)*)", words):
                yield found.split("\0")[1:]


def parse(arguments):
    """Parse a command line as the client would, without running its command."""
    if arguments in (["--install-completion"], ["--version"]):  # which act as they are parsed
        assert any(arguments[0] in option.opts for option in ROOT.params)
        return
    command, context = ROOT, ROOT.make_context("sequantctl", [])
    while hasattr(command, "commands") and arguments:
        name, command, arguments = command.resolve_command(context, arguments)
    if command is not ROOT and not hasattr(command, "commands"):
        parsed = command.make_context(name, list(arguments), parent=context).params
        shown = {flag for option in command.params if not option.hidden for flag in option.opts + option.secondary_opts}
        assert {word.split()[0] for word in arguments if word.startswith("--")} <= shown  # `--compare` takes flags
        if "max_cost" in parsed:
            run_flags.build_flags(**{name: parsed[name] for name in RUN_OPTIONS})


@pytest.fixture(autouse=True)
def staying_here(monkeypatch):
    monkeypatch.setattr("os.chdir", lambda directory: None)  # which parsing -C does


@pytest.mark.parametrize(
    "line",
    [
        "sequantctl enqeue 1",
        "sequantctl retry",
        "x && sequantctl run 1 --max-cost lots  # a comment",
        "sequantctl run 1 --approve code",
        "sequantctl ready 1 --phases qa",
        'cd "$(sequantctl paht 1)/src"',
    ],
)
def test_a_wrong_command_would_be_noticed(line):
    (arguments,) = commands_in(line)
    with pytest.raises((UserError, AssertionError)):
        parse(arguments)


@each_page
def test_commands_parse(name):
    page = MANUAL[name]
    for block in blocks(page, "sh"):
        for arguments in commands_in(block):
            parse(arguments)
    for block in blocks(page, "console"):
        for arguments in commands_in("\n".join(re.findall(r"^\$ (.*)", block, re.M))):
            parse(arguments)

    # In a sentence, a command may lack its issue. One with a placeholder is a synopsis.
    for span in re.findall(r"`(sequantctl [^`A-Z]*)`", FENCE.sub("", page.read_text())):
        for arguments in commands_in(" ".join(span.split())):
            try:
                parse(arguments)
            except UserError as error:
                assert re.fullmatch(r"no \w+ was given", error.message), span


@each_page
def test_settings_examples_load(name, tmp_path):
    file = tmp_path / "settings.json"
    for block in blocks(MANUAL[name], "json5", "jsonc"):
        file.write_text(block)
        settings = read_settings(file, users_own=not block.startswith("// .sequant/"))
        assert (settings.warnings, bool(settings.main.values or settings.repos)) == ([], True), block
        if name.startswith("docs/guide"):
            assert block.startswith(("// .sequant/settings.json\n", "// ~/.config/sequantd/settings.json\n"))

    prose = FENCE.sub("", MANUAL[name].read_text())
    for fragment in re.findall(r'`("\w+": [^`]*)`', prose):
        file.write_text(f"{{{fragment}}}")
        is_a_field = fragment.startswith(('"afterSetup"', '"skipWebFetch', '"ambiguous"', '"qualityLoop"'))
        assert is_a_field or read_settings(file, users_own=True).warnings == [], fragment
    for section, key in re.findall(r"`(\w+)\.([a-z]\w+)(?:: \w+)?`", prose):
        is_no_setting = key in ("log", "py", "md", "json", "gpgSign")
        if (section in SECTIONS or name.startswith("docs/guide")) and not is_no_setting:
            assert f"{section}.{key}" in {*KEYS, *SECTIONS, *IGNORED_SEQUANT_KEYS}


@pytest.mark.parametrize("name", [name for name in sorted(MANUAL) if "guide/" in name and "sequant" not in name])
def test_the_flags_that_a_guide_mentions_exist(name):
    known = {
        flag for command in COMMANDS.values() for each in command.params for flag in each.opts + each.secondary_opts
    }
    spans = re.findall(r"`([^`]*)`", FENCE.sub("", MANUAL[name].read_text()))
    ours = [span for span in spans if span.split()[0].startswith("--") or span.split()[0] in ROOT.commands]
    assert {flag for span in ours for flag in re.findall(r"--[\w-]+", span)} - {"--fix"} <= known


@each_page
def test_links_lead_somewhere(name):
    page = MANUAL[name]
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", FENCE.sub("", page.read_text())):
        target = page.parent / (path or page.name)
        assert target.exists(), f"links to {path}"
        assert not anchor or anchor in anchors(target), f"links to {path}#{anchor}"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_the_index_has_every_page():
    listed = re.findall(r"\]\((\w+/[\w-]+\.md)\)", (DOCS / "README.md").read_text())
    assert sorted(listed) == sorted(str(page.relative_to(DOCS)) for page in DOCS.glob("*/*.md"))


@pytest.mark.parametrize("page", PAGES)
def test_the_generated_references_are_current(page):
    assert (DOCS / page).read_text() == current(page), "run `make docs`"


def test_every_command_has_its_section():
    assert sorted(name for page in PAGES for name in BLOCK.findall((DOCS / page).read_text())) == sorted(GENERATORS)


def test_every_request_and_reply_is_documented_with_its_fields():
    requests, _, replies = (DOCS / "reference/protocol.md").read_text().partition("| Reply | Fields |")
    for kind in get_args(protocol.AnyRequest) + get_args(protocol.AnyReply):
        rows = (requests if issubclass(kind, protocol.Request) else replies).splitlines()
        (row,) = (row for row in rows if row.startswith(f"| `{kind.__struct_config__.tag}` |"))
        missing = {field.name for field in msgspec.structs.fields(kind) if f"`{field.name}`" not in row}
        assert missing in ({"version"}, {"protocol", "ssh_auth_sock"})  # which all have


def test_each_error_category_is_listed_under_its_status():
    text = (DOCS / "guide/troubleshooting.md").read_text().partition("## By error category")[2]
    blocked, failed = (set(re.findall(r"^\| `(\w+)`", part, re.M)) for part in text.split("A **failed** issue"))
    assert (blocked, failed) == (NEEDS_A_PERSON, set(get_args(Category)) - NEEDS_A_PERSON)


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("guide/concepts.md", (*LIVE, *SUCCESSFUL, "blocked", "failed", "cancelled", "abandoned")),
        ("reference/scheduling.md", get_args(WaitReason)),
        ("reference/phases.md", get_args(GateReason)),
        ("reference/phases.md", [label for phase in PHASES.values() for label in phase.labels]),
        ("reference/sequant.md", (*run_flags.NO_EFFECT, *IGNORED_SEQUANT_KEYS)),
        ("reference/protocol.md", Flags.__struct_fields__ + Grouping.__struct_fields__),
        ("reference/json.md", protocol.IssueView.__struct_fields__ + protocol.DaemonView.__struct_fields__),
        ("reference/json.md", protocol.RunView.__struct_fields__ + protocol.StepView.__struct_fields__),
        ("reference/stats.md", protocol.Stats.__struct_fields__ + protocol.Spending.__struct_fields__),
        ("reference/stats.md", protocol.RunRow.__struct_fields__),
        ("reference/service.md", variables.DESKTOP),
        (
            "reference/environment.md",
            [name.upper() for name in variables.EVERY_CHILD + variables.AGENT_SIGN_IN + variables.GIT],
        ),
    ],
)
def test_every_name_is_documented(page, names):
    text = (DOCS / page).read_text()
    assert [name for name in names if f"`{name}`" not in text] == []
