import re
from typing import get_args

import msgspec
import pytest

from sequantd import protocol, variables
from sequantd.workflow.failures import Category
from tests.reference import DOCS, PAGES, current


@pytest.mark.parametrize("page", PAGES)
def test_the_generated_references_are_current(page):
    assert (DOCS / page).read_text() == current(page), "run `make docs`"


def test_every_request_and_reply_is_documented_with_its_fields():
    rows = (DOCS / "protocol.md").read_text().splitlines()
    for kind in get_args(protocol.AnyRequest) + get_args(protocol.AnyReply):
        (row,) = (row for row in rows if row.startswith(f"| `{kind.__struct_config__.tag}` |"))
        assert [f.name for f in msgspec.structs.fields(kind) if f"`{f.name}`" not in row] in (["version"], ["protocol"])


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("workflow.md", get_args(Category)),
        ("commands.md", protocol.IssueView.__struct_fields__ + protocol.DaemonView.__struct_fields__),
        ("settings.md", [name.upper() for name in variables.EVERY_CHILD + variables.AGENT_SIGN_IN + variables.GIT]),
    ],
)
def test_every_name_is_documented(page, names):
    text = (DOCS / page).read_text()
    assert [name for name in names if f"`{name}`" not in text] == []


def test_links_lead_somewhere():
    for page in [DOCS.parent / "README.md", *DOCS.glob("*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
