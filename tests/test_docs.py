import re
from typing import get_args

import msgspec
import pytest

from sequantctl.run_flags import NO_EFFECT
from sequantd import protocol, variables
from sequantd.model.failures import Category
from sequantd.model.options import Flags, Grouping
from sequantd.model.phases import PHASES
from sequantd.model.statuses import GateReason
from sequantd.settings.schema import IGNORED_SEQUANT_KEYS
from tests.reference import DOCS, PAGES, current


@pytest.mark.parametrize("page", PAGES)
def test_the_generated_references_are_current(page):
    assert (DOCS / page).read_text() == current(page), "run `make docs`"


def test_every_request_and_reply_is_documented_with_its_fields():
    requests, _, replies = (DOCS / "protocol.md").read_text().partition("| Reply | Fields |")
    for kind in get_args(protocol.AnyRequest) + get_args(protocol.AnyReply):
        rows = (requests if issubclass(kind, protocol.Request) else replies).splitlines()
        (row,) = (row for row in rows if row.startswith(f"| `{kind.__struct_config__.tag}` |"))
        missing = {field.name for field in msgspec.structs.fields(kind) if f"`{field.name}`" not in row}
        assert missing in ({"version"}, {"protocol", "ssh_auth_sock"})  # which all have


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("workflow.md", get_args(Category)),
        ("review.md", get_args(GateReason)),
        ("from-sequant.md", (*NO_EFFECT, *IGNORED_SEQUANT_KEYS)),
        ("protocol.md", Flags.__struct_fields__ + Grouping.__struct_fields__),
        ("phases.md", [label for phase in PHASES.values() for label in phase.labels]),
        ("commands.md", protocol.IssueView.__struct_fields__ + protocol.DaemonView.__struct_fields__),
        ("commands.md", protocol.RunView.__struct_fields__ + protocol.StepView.__struct_fields__),
        ("stats.md", protocol.Stats.__struct_fields__ + protocol.Spending.__struct_fields__),
        ("stats.md", protocol.RunRow.__struct_fields__),
        ("notifications.md", variables.DESKTOP),
        ("environment.md", [name.upper() for name in variables.EVERY_CHILD + variables.AGENT_SIGN_IN + variables.GIT]),
    ],
)
def test_every_name_is_documented(page, names):
    text = (DOCS / page).read_text()
    assert [name for name in names if f"`{name}`" not in text] == []


def test_links_lead_somewhere():
    for page in [DOCS.parent / "README.md", *DOCS.glob("*.md")]:
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (name or page.name)
            assert target.exists(), f"{page.name} links to {name}"
            assert not anchor or anchor in anchors(target), f"{page.name} links to {name}#{anchor}"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
