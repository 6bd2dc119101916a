import pytest
from hypothesis import given
from hypothesis import strategies as st

from sequantd.markdown.criteria import parse_criteria

TWO = [("AC-1", "Rows are sorted"), ("AC-2", "Ties keep their order")]
SAME_AS_TWO = {
    "bold id with colon": "- [ ] **AC-1:** Rows are sorted\n- [X] **AC-2**: Ties keep their order",
    "bold id": "- [x] **AC-1** Rows are sorted\n* [ ] __AC-2__ - Ties keep their order",
    "bold title": "- [ ] **AC-1: Rows are** sorted\n- [ ] **AC-2: Ties keep their order**",
    "plain id": "+ [ ] AC-1: Rows are sorted\n+ [ ] ac-2: Ties keep their order",
    "id without checkbox": "- AC-1 Rows are sorted\n- AC-2. Ties keep their order",
    "checkboxes": "## Acceptance Criteria\n- [ ] Rows are sorted\n- [x] Ties keep their order",
    "crlf": "## Acceptance Criteria\r\n\r\n- [ ] Rows are sorted\r\n- [ ] Ties keep their order\r\n",
    "bare bullets": "# acceptance criteria (all must hold)\n* Rows are sorted\n+ Ties keep their order",
    "numbered": "__Acceptance criteria__\n\n1) Rows are sorted\n2) Ties keep\n   their order",
    "lazy continuation": "Acceptance criteria:\n- Rows are\nsorted\n- Ties keep their order",
    "label ends a paragraph": "Some words.\nAcceptance Criteria\n- Rows are sorted\n- Ties keep their order",
    "setext": "Acceptance criteria\n---\n- Rows are sorted\n- Ties keep their order\n\nLater\n---\n- No",
    "decorated": "## 3. :dart: Acceptance-Criteria\n- Rows are sorted\n- Ties keep their order",
    "indented": "## Done when\n  - [ ] Rows are sorted\n  - [ ] Ties keep their order",
    "indented as code": "## Definition of Done\n\n    - [ ] Rows are sorted\n    - [ ] Ties keep their order",
    "nested": "## AC\n- [ ] Rows are sorted\n\t- [ ] Ties keep their order",
    "grouped": "## AC\n- Order\n  - [ ] Rows are sorted\n- **Ties**\n  - Ties keep their order",
    "subheadings": "## 🎯 ACCEPTANCE CRITERIA\n### A\n- Rows are sorted\n\n**B**\n- Ties keep their order\n# Z\n- No",
    "scope inside": "## AC\n- Rows are sorted\n### Out of scope\n- No\n### More\n- Ties keep their order",
    "label after list": "**AC:**\n- Rows are sorted\n- Ties keep their order\n**Out of scope:**\n- No",
    "sentence before list": "**Acceptance criteria**\n\nIt must:\n- Rows are sorted\n- Ties keep their order",
    "bold groups": "**AC**\n\n**Order**\n- Rows are sorted\n\n**Ties**\n- Ties keep their order\n# Z\n- No",
    "paragraphs": "## AC\n**AC-1:** Rows are sorted\nAC-2: Ties keep\ntheir order",
    "pasted bullets": "## AC\n• Rows are sorted\n• Ties keep their order",
    "table": "## AC\n| ID | What |\n|-|-|\n| AC-1 | Rows are sorted |\n| 2 | Ties keep their order |",
    "comments": "## AC\n<!-- e.g.\n- [ ] No\n-->\n- Rows are sorted <!-- why -->\n- [ ]\n- Ties keep their order",
    "fences": "````\n```\n- [ ] AC-1: No\n```\n````\n- [ ] AC-1: Rows are sorted\n- [ ] AC-2: Ties keep their order",
    "quotation": "> - [ ] AC-1: No\n\n- [ ] AC-1: Rows are sorted\n- [ ] AC-2: Ties keep their order",
    "duplicate": "- [ ] AC-1: Rows are sorted\n- [ ] AC-2: Ties keep their order\n- [ ] AC-1: No",
    "other checklist": "## AC\n- [ ] Rows are sorted\n- [ ] Ties keep their order\n## Checklist\n- [x] I searched",
    "evidence": "## AC\n- Rows are sorted. Evidence: `make test`\n- Ties keep their order **evidence:** a log",
    "no-break spaces": "##\u00a0Acceptance\u00a0Criteria\n-\u00a0[\u00a0] Rows are sorted\n- Ties keep their order",
    "collapsed": "<details><summary>Acceptance criteria</summary>\n\n- Rows are sorted\n- Ties keep their order\n"
    "\n</details>\n\n- No",
}


def parsed(body):
    return [(criterion.id, criterion.description.rstrip(".")) for criterion in parse_criteria(body)]


@pytest.mark.parametrize("body", SAME_AS_TWO.values(), ids=SAME_AS_TWO)
def test_every_way_of_writing_them_gives_the_same_criteria(body):
    assert parsed(body) == TWO


@pytest.mark.parametrize(
    "body",
    ["", "- [ ] I searched for duplicates", "## Steps\n1. Open it", "## Access\n- S3: broken", "## AC\n_No response_"],
)
def test_other_lists_are_no_criteria(body):
    assert parsed(body) == []


def test_a_new_id_skips_those_that_are_used_anywhere():
    assert parsed("## AC\n- first\n- [ ] b2: own\n## Later\n- [ ] AC-1: second") == [
        ("AC-2", "first"),
        ("B2", "own"),
        ("AC-1", "second"),
    ]


def test_a_word_that_looks_like_an_id_loses_no_criterion():
    assert parsed("## AC\n- [ ] S3: upload\n- [ ] S3: download") == [("S3", "upload"), ("AC-1", "S3: download")]


def test_absurd_indentation_is_code():
    assert parsed("## AC\n\n" + " " * 20_000 + "- [ ] x") == []


def test_details_code_and_evidence_are_kept():
    (criterion,) = parse_criteria("## AC\n- [ ] Strips `<!-- x -->` from:\n  - titles\n  - bodies Evidence: `pytest`")
    assert (criterion.description, criterion.evidence) == ("Strips `<!-- x -->` from: titles; bodies", "`pytest`")


PIECES = [
    "## Acceptance Criteria",
    "**AC:**",
    "- ",
    "  ",
    "[ ] ",
    "AC-1",
    ":",
    "**",
    "\n",
    "\n\n",
    "```",
    "|",
    "x",
    "<!--",
]


@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_any_text_gives_distinct_described_criteria_whatever_its_line_ends(body):
    criteria = parse_criteria(body)
    assert len({criterion.id for criterion in criteria}) == len(criteria)
    assert all(criterion.description for criterion in criteria)
    assert parse_criteria(body.replace("\n", "\r\n")) == criteria
