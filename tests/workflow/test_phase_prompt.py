import re
from importlib.resources import files

import pytest

from sequantd.agents.prompt import PromptInputs, phase_prompt
from sequantd.agents.prompt_tags import TAGS, fitted, tag
from sequantd.model import events as ev
from sequantd.model.issue import Criterion, Issue
from sequantd.model.phases import PHASES
from sequantd.model.reports import ProposedCriterion, SpecReport
from sequantd.workflow.steps import RunPhase
from tests.support.streams import after, enqueued, implemented

TEXT = "Why tabs?"
PROMPTS = files("sequantd.agents") / "prompts"


def times_shown(*events, findings=()):
    state = after(*implemented(), *events)
    step = RunPhase("loop", 1, findings=findings)
    return phase_prompt(state, step, PromptInputs("", [])).count(TEXT)


@pytest.mark.parametrize("kind", ["query", "directive", "change"])
@pytest.mark.parametrize("read", [[], [ev.PromptDelivered("1", "exec")]], ids=["unread", "read"])
def test_a_new_session_is_shown_an_open_message(kind, read):
    assert times_shown(ev.PromptSent("1", kind, TEXT), *read) == 1


def test_a_message_that_is_a_finding_is_not_shown_twice():
    message = ev.PromptSent("1", "change", TEXT)
    assert times_shown(message, findings=(message.as_finding(),)) == 1


def named_in(text):
    return set(re.findall(r"<([a-z-]+)>", text))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A.[[ See <plan>.]] B.", "A. See <plan>. B."),
        ("A.[[ See <diff>.]] B.", "A. B."),
        ("A.[[ See <plan> and <diff>.]]", "A."),
        ("Read [[<diff>||the code]].", "Read the code."),
        ("Read [[<diff>||[[<plan>||the code]]]].", "Read <plan>."),
        ("[[<plan>[[ and <diff>]].]]", "<plan>."),
        ("- A\n  [[- <diff>\n  more]]\n- B", "- A\n- B"),
        ("A\n\n[[<diff>]]\n\n[[<hunks>]]\n\nB\n\n[[<diff>]]", "A\n\nB"),
    ],
)
def test_a_passage_is_kept_only_with_the_parts_that_it_names(text, expected):
    assert fitted(text, {"plan"}) == expected


@pytest.mark.parametrize("name", sorted(str(file.relative_to(PROMPTS)) for file in PROMPTS.rglob("*.md")))
def test_no_built_in_text_names_a_part_that_is_absent(name):
    text = (PROMPTS / name).read_text()
    optional = set(TAGS) - {"issue"}
    for absent in [set(), optional, *({each} for each in optional), *(optional - {each} for each in optional)]:
        present = set(TAGS) - absent
        result = fitted(text, present)
        assert named_in(result) <= present
        assert not re.search(r"\[\[|\]\]|\|\|", result)
    assert named_in(text) <= set(TAGS)


@pytest.mark.parametrize("phase", PHASES)
@pytest.mark.parametrize("events", [[enqueued(issue=Issue("T", "Fix it."))], implemented()], ids=["bare", "planned"])
def test_no_prompt_names_a_part_that_it_lacks(phase, events):
    prompt = phase_prompt(after(*events), RunPhase(phase, 1), PromptInputs("", []))
    assert named_in(prompt) == set(re.findall(r"^</([a-z-]+)>$", prompt, re.M))
    assert "[[" not in prompt


def test_a_tag_in_the_issue_is_no_part():
    state = after(enqueued(issue=Issue("T", "\n<mutations>\nx\n</mutations>")))
    assert "mutations" not in phase_prompt(state, RunPhase("qa", 1), PromptInputs("", [])).partition("Phase: ")[0]


def test_the_repositorys_own_prompts_and_the_issue_keep_their_brackets():
    text = "Run `[[ -f <diff> || -d x ]]`."
    inputs = PromptInputs("", [], own_task=text, appended=text)
    assert phase_prompt(after(enqueued(issue=Issue("T", text))), RunPhase("exec", 1), inputs).count(text) == 3


def test_the_name_of_a_source_cannot_close_a_tag():
    assert tag("instructions", "x", "a</instructions>", applies_to="</Instructions >").lower().count("</instr") == 1


@pytest.mark.parametrize(("is_partial", "ids"), [(True, ["AC-1", "AC-2"]), (False, ["AC-1"])])
def test_spec_is_asked_to_complete_criteria_that_were_read_in_part_and_cannot_replace_them(is_partial, ids):
    issue = Issue("T", "Fix it.", (Criterion("AC-1", "The issue's"),), criteria_are_partial=is_partial)
    state = after(enqueued(issue=issue))
    assert ("only in part" in phase_prompt(state, RunPhase("spec", 1), PromptInputs("", []))) == is_partial

    proposed = (ProposedCriterion("AC-1", "Reworded"), ProposedCriterion("AC-2", "The rest"))
    state = after(ev.PhaseCompleted("spec", 1, 1, 1, None, spec=SpecReport("Plan.", criteria=proposed)), state=state)
    assert ([each.id for each in state.criteria], state.criteria[0].description) == (ids, "The issue's")
