# ruff: noqa: RUF001
"""Criteria as issue forms, Gherkin and other languages write them, and when a reading is partial."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sequantd.markdown.criteria import parse_criteria, read_criteria
from sequantd.markdown.languages import LANGUAGES
from sequantd.markdown.non_goals import parse_non_goals

STOCK = "## Definition of Done\n- [ ] Tests pass\n- [ ] Code is reviewed\n- [ ] Documentation is updated"
STEPS = "Given a cart\nWhen I pay\nThen it empties"
BULLETS = "- Given a cart\n- When I pay\n- Then it empties"
PAYING = "Given a cart; When I pay; Then it empties"


def texts(body):
    return [criterion.description for criterion in parse_criteria(body)]


def table(cases):
    return pytest.mark.parametrize(("body", "expected"), cases.values(), ids=cases)


FORM = "### Acceptance Criteria\n\n"
SUBHEADINGS = {
    "same level": (f"{FORM}### Functional\n- [ ] a\n- [ ] b", ["a", "b"]),
    "several": (f"{FORM}### Functional\n- a\n### Edge cases\n- b\n### Additional context\n- no", ["a", "b"]),
    "any name": (f"{FORM}### Cart\n- [ ] a\n### Receipt\n- [x] b\n### Checklist\n- [ ] no", ["a", "b"]),
    "higher level": (f"{FORM}## Cart\n- [ ] a\n### Out of scope\n- [ ] no", ["a"]),
    "after a lead-in": (f"{FORM}All of these:\n### Cart\n- [ ] a", ["a"]),
    "under a label": ("**Acceptance criteria**\n### Cart\n- [ ] a", ["a"]),
    "confirmation": (f"{FORM}### Cart\n- [ ] a\n### Duplicates\n- [x] I have searched", ["a"]),
    "no response": (f"{FORM}_No response_\n\n### Browsers\n- [ ] Firefox", []),
    "answered in prose": (f"{FORM}Rows have to be sorted.\n### Security\n- no", []),
    "a step of a plan": ("- Acceptance criteria\n  - no", []),
    "left empty": (f"{FORM}<!-- fill in -->\n### Tasks\n- [ ] no", []),
    "next field": (f"{FORM}- [ ] a\n### Browsers\n- [ ] Firefox", ["a"]),
    "list entry": ("- **Acceptance criteria:**\n  - a\n  - b\n- Owner\n  - no", ["a", "b"]),
    "html": ("<h2>Acceptance criteria</h2>\n\n- a\n- TBD", ["a"]),
}


@table(SUBHEADINGS)
def test_a_section_takes_its_groups_and_not_the_next_field(body, expected):
    assert texts(body) == expected


GHERKIN = {
    "bullets": (f"{BULLETS}\n{BULLETS}", [PAYING, PAYING]),
    "checkboxes": (BULLETS.replace("- ", "- [ ] "), [PAYING]),
    "lines": (f"{STEPS}\n\n{STEPS}", [PAYING, PAYING]),
    "paragraphs": (STEPS.replace("\n", "\n\n"), [PAYING]),
    "wrapped": ("Given a\ncart,\nwhen I pay, then it empties", ["Given a cart, when I pay, then it empties"]),
    "sentences": ("Given a, then b\nWhen c, then d", ["Given a, then b", "When c, then d"]),
    "bold": ("**GIVEN** a\n**THEN** b\n**AND** c", ["**GIVEN** a; **THEN** b; **AND** c"]),
    "keywords alone": ("Given:\n- a\n- b\n\nThen:\n- c", ["Given: a; b; Then: c"]),
    "second when": (f"{STEPS}\nWhen I undo\nThen it fills", [f"{PAYING}; When I undo; Then it fills"]),
    "no given": ("- When a\n- Then b\n- When c\n- Then d", ["When a; Then b", "When c; Then d"]),
    "titles": (
        f"Scenario: a\n{STEPS}\nScenario: b\n{STEPS}",
        [f"Scenario: a; {PAYING}", f"Scenario: b; {PAYING}"],
    ),
    "bold titles": (
        f"**Scenario 1: a**\n{BULLETS}\n\n**Scenario 2: b**\n{BULLETS}",
        [f"Scenario 1: a; {PAYING}", f"Scenario 2: b; {PAYING}"],
    ),
    "headings": (f"## Scenario 1\n{STEPS}\n### Paying\n{BULLETS}", [f"Scenario 1; {PAYING}", f"Paying; {PAYING}"]),
    "nested": ("- **Paying**\n" + BULLETS.replace("- ", "  - "), [f"**Paying**; {PAYING}"]),
    "title as a bullet": (f"- Scenario: a\n{BULLETS}\n- b", [f"Scenario: a; {PAYING}", "b"]),
    "fence": (
        "```gherkin\n# language: en\nFeature: Shop\n  As a buyer I want to pay\n\n  Background:\n    Given a shop\n\n"
        f"  @fast\n  Scenario: a\n{STEPS}\n\n  Scenario: b\n{STEPS}\n```",
        [f"Scenario: a; Given a shop; {PAYING}", f"Scenario: b; Given a shop; {PAYING}"],
    ),
    "plain fence": (f"```\n{STEPS}\n```", [PAYING]),
    "outline in a fence": (
        "```gherkin\nScenario Outline: a\nGiven <n>\nThen <m>\n\nExamples:\n| n | m |\n| 1 | 2 |\n```",
        ["Scenario Outline: a; Given <n>; Then <m>; Examples: | n | m | | 1 | 2 |"],
    ),
    "outline": (
        "- Given <n>\n- Then <m>\n\n**Examples:**\n\n| n | m |\n|-|-|\n| 1 | 2 |",
        ["Given <n>; Then <m>; **Examples:** n | m / 1 | 2"],
    ),
    "then a plain bullet": (f"{BULLETS}\n- When it is late, it says so", [PAYING, "When it is late, it says so"]),
    "no steps": (
        "- Given a, it fails\n- When b, then c\n- And so on",
        ["Given a, it fails", "When b, then c", "And so on"],
    ),
    "a group": ("### Scenario 1: a\n- b\n- c", ["b", "c"]),
}


@pytest.mark.parametrize("heading", ["## Acceptance criteria", "**Acceptance criteria**"])
@table(GHERKIN)
def test_a_scenario_is_one_criterion(heading, body, expected):
    reading = read_criteria(f"{heading}\n\n{body}")
    assert [criterion.description for criterion in reading.criteria] == expected
    assert not reading.is_partial


@pytest.mark.parametrize("heading", ["## AC\n", "**AC**\n\n", ""])
@pytest.mark.parametrize("title", ["**AC-00{}**: totals", "### AC-00{}: totals", "**AC-00{} — totals**"])
@pytest.mark.parametrize("steps", [STEPS, BULLETS])
def test_an_id_takes_the_steps_that_follow_it(heading, title, steps):
    criteria = parse_criteria(f"{heading}{title.format(1)}\n{steps}\n\n{title.format(2)}\n{steps}")
    assert [(each.id, each.description) for each in criteria] == [(f"AC-00{n}", f"totals; {PAYING}") for n in (1, 2)]


@pytest.mark.parametrize(
    "body", [f"AC-1: totals Evidence: `make`\n{BULLETS}", f"AC-1: totals\n{BULLETS}\n- Evidence: `make`"]
)
def test_steps_are_no_part_of_the_evidence(body):
    (criterion,) = parse_criteria(f"## AC\n{body}")
    assert (criterion.description, criterion.evidence) == (f"totals; {PAYING}", "`make`")


DONE = ["Tests pass", "Code is reviewed", "Documentation is updated"]
OUTSIDE = {
    "in its section": (f"## Acceptance criteria\n{STEPS}\n\n{STOCK}", [PAYING, *DONE]),
    "before a stock list": (f"## Story\n{STEPS}\n\n{STOCK}", [PAYING, *DONE]),
    "titled": (f"Scenario: a\n{STEPS}", [f"Scenario: a; {PAYING}"]),
    "under Scenarios": (f"## Scenarios\n{STEPS}", [PAYING]),
    "bare": (STEPS, []),
    "a bug": (f"## Steps to reproduce\nScenario: a\n{STEPS}\n\n{STOCK}", DONE),
    "a non-goal": (f"## Out of scope\n### Scenario: a\n{STEPS}", []),
    "beside criteria": (f"Scenario: a\n{STEPS}\n## AC\n- b", ["b"]),
    "a fence": (f"```gherkin\nScenario: a\n{STEPS}\n```", []),
}


@table(OUTSIDE)
def test_a_scenario_elsewhere_counts_only_if_it_is_what_the_issue_asks_for(body, expected):
    assert texts(body) == expected


@pytest.mark.parametrize(
    ("criteria", "steps", "non_goals"),
    [
        ("受入条件", "前提 空|もし 払う|ならば 断る|かつ 残る", "やらないこと"),
        ("完了条件チェックリスト", "前提 空|操作 払う|期待結果 断る", "スコープ外"),
        ("三、验收标准", "假如为空|当付款时|那么拒绝|并且保留", "非目标"),
        ("驗收條件 (AC)", "假設為空|當付款時|那麼拒絕|並且保留", "不在範圍內"),
        ("✅ 완료조건", "조건 빈 상태|만약 결제|그러면 거절|그리고 유지", "범위 외"),
        ("Criterios de Aceptacion", "Dado que a|Cuando b|Entonces c|Y d", "Fuera de alcance"),
        ("CRITÉRIOS DE ACEITE", "Dado a|Quando b|Então c|E d", "Fora do escopo"),
        ("Critères d’acceptation :", "Étant donné a|Lorsqu'il b|Alors c|Et d", "Hors périmètre"),
        ("Akzeptanzkriterien", "Angenommen a|Wenn b|Dann c|Und d", "Nicht-Ziele"),
        ("Criteri di accettazione", "Dato a|Quando b|Allora c|E d", "Fuori ambito"),
        ("Критерии приемки", "Дано a|Когда b|Тогда c|И d", "Вне рамок"),
        ("Критерії прийняття", "Дано a|Коли b|Тоді c|І d", "Поза межами"),
        ("Kryteria akceptacji", "Zakładając a|Gdy b|Wtedy c|Oraz d", "Poza zakresem"),
        ("Acceptatiecriteria", "Gegeven a|Als b|Dan c|En d", "Buiten scope"),
        ("KABUL KRİTERLERİ", "Diyelim ki a|Eğer ki b|O zaman c|Ve d", "KAPSAM DIŞI"),
        ("Tiêu chí chấp nhận", "Cho a|Khi b|Thì c|Và d", "Ngoài phạm vi"),
        ("Kriteria Penerimaan", "Dengan a|Ketika b|Maka c|Dan d", "Di luar cakupan"),
    ],
)
def test_other_languages(criteria, steps, non_goals):
    bullets = "".join(f"- {step}\n" for step in steps.split("|"))
    body = f"## {criteria}\n1. first\n\n{bullets}### {non_goals}\n- later"
    assert texts(body) == ["first", steps.replace("|", "; ")]
    assert parse_non_goals(body) == ("later",)


def test_every_listed_name_opens_its_section_as_a_heading_and_as_a_label():
    for language in LANGUAGES.values():
        for form in ("## {}", "{}:"):
            for name in f"{language.criteria}|{language.done}".split("|"):
                assert texts(form.format(name) + "\n- a") == ["a"], name
            for name in language.non_goals.split("|"):
                assert parse_non_goals(form.format(name) + "\n- a") == ("a",), name


@pytest.mark.parametrize("heading", ["##　{}", "【{}】", "■ {}", "{}：", "**{}**："])
@pytest.mark.parametrize("bullet", ["・", "① ", "１．", "1、", "（1）", "-　", "1.", "●"])
def test_full_width_punctuation(heading, bullet):
    body = f"{heading.format('受け入れ条件')}\n{bullet}並ぶ\n{bullet}残る\n{heading.format('対象外')}\n{bullet}印刷"
    assert (texts(body), parse_non_goals(body)) == (["並ぶ", "残る"], ("印刷",))


def test_an_id_before_a_full_width_colon():
    assert [(each.id, each.description) for each in parse_criteria("- [ ]　AC-7：並ぶ")] == [("AC-7", "並ぶ")]


def test_a_sentence_that_starts_with_a_name_is_no_heading():
    assert texts("# 完了条件を表示したい\n- 一覧") == []


def test_an_unanswered_field_has_no_non_goals():
    assert parse_non_goals("### Out of scope\n\n_No response_\n\n### Non-goals\n- N/A\n### Tasks\n- a") == ()


PARTIAL = {
    "a list": ("## AC\n- Rows are sorted", False),
    "nothing found": ("## AC\nRows have to be sorted by date.", False),
    "lead-in": ("## AC\nThis is ready when a buyer can:\n- pay", False),
    "lead-in with a full stop": ("## AC\nAll of the following must hold.\n- Rows are sorted", False),
    "japanese lead-in": ("## 受入条件\n以下をすべて満たすこと。\n- 並ぶ", False),
    "trailers": (
        "## AC\n- Rows are sorted\n\nDepends on #5 and #6\n\nThanks!\n\n---\nSent from the planning board",
        False,
    ),
    "comment": ("## AC\n<!-- Say what has to be true -->\n- Rows are sorted", False),
    "notes": ("## AC\n- Rows are sorted\n### Notes\nWe tried this once before.", False),
    "prose elsewhere": ("Rows must be sorted.\n## AC\n- Ties stay\n## Why\nPeople ask for it.", False),
    "prose before": ("## AC\nRows must be sorted by date.\n- Ties stay", True),
    "prose and a lead-in": ("## AC\nRows must be sorted by date. Also:\n- Ties stay", True),
    "prose after": ("## AC\n- Ties stay\n\nRows must be sorted by date.", True),
    "japanese prose": ("## 受入条件\n- 並ぶ\n\n空の表でも見出しを出力すること。", True),
    "code": ("## AC\n- Ties stay\n```python\nassert rows\n```", True),
    "code in an entry": ("## AC\n- It prints:\n  ```\n  1,2\n  ```", True),
    "quotation": ("## AC\n- Ties stay\n\n> Rows are sorted", True),
    "html": ("## AC\n- Ties stay\n\n<ul><li>Rows are sorted</li></ul>", True),
    "image": ("## AC\n- Ties stay\n\n![](layout.png)", True),
    "another section": ("## AC\nRows must be sorted by date.\n## Done when\n- Ties stay", True),
    "perhaps a group": (f"{FORM}### Cart\n- [ ] Ties stay\n### Receipt\n- It has a total", True),
    "stock": (STOCK, True),
    "stock after no response": (f"{FORM}_No response_\n\n{STOCK}", True),
    "stock in japanese": ("## 完了の定義\n- テストが通る\n- レビュー済み", True),
    "stock as criteria": ("## AC\n- All tests pass\n- Docs updated", True),
    "stock and more": (f"{STOCK}\n- [ ] Rows are sorted", False),
    "stock beside criteria": (f"## AC\n- Rows are sorted\n{STOCK}", False),
    "a particular test": ("## Done when\n- `tests/test_rows.py` passes", False),
}


@table(PARTIAL)
def test_a_reading_is_partial_if_the_issue_asks_for_more(body, expected):
    assert read_criteria(body).is_partial is expected


PIECES = [
    *("## AC\n", "### 受入条件\n", "**DoD**\n", "### ", "- ", "  ", "[ ] ", "・", "**", ":", "x", "\n", "\n\n", "> "),
    *("Given ", "When ", "Then ", "And ", "Scenario: ", "Background:", "Examples:", "Feature: ", "AC-1 ", "@a"),
    *("```gherkin\n", "```\n", "|a|\n|-|\n", "Evidence: ", "---\n"),
]


@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_any_text_gives_distinct_criteria_of_one_line_each(body):
    reading = read_criteria(body)
    assert len({criterion.id for criterion in reading.criteria}) == len(reading.criteria)
    assert all(len(criterion.description.splitlines()) == 1 for criterion in reading.criteria)
    assert reading.criteria or not reading.is_partial
    assert read_criteria(body.replace("\n", "\r\n")) == reading


@pytest.mark.parametrize(
    "body",
    [
        f"{FORM}- [ ] A header row\n### Non-functional\n- [ ] Under 2 s",
        f"{FORM}#### Functional\n- [ ] A header row\n### Edge cases\n- [ ] No rows",
        "**Acceptance criteria:**\n- A header row\n\n**Error handling:**\n- A bad path exits 2",
        f"{FORM}- A header row\n\n---\nThe export must also quote each cell.",
        "### Export\n- AC-1: A header row\n### Import\n- AC-1: The header is skipped",
    ],
)
def test_what_may_be_more_criteria_makes_the_reading_partial(body):
    assert (texts(body), read_criteria(body).is_partial) == (["A header row"], True)


def test_steps_that_each_have_a_command_stay_apart():
    body = f"{FORM}- When it is empty it exits 2. Evidence: `pytest a`\n- Then it prints usage. Evidence: `pytest b`"
    assert [criterion.evidence for criterion in parse_criteria(body)] == ["`pytest a`", "`pytest b`"]
