"""Which rules of a ruleset are found to refuse a push."""

from dataclasses import replace

import pytest

from sequantd.forge.forge import PlannedPush
from tests.support.github import Fault
from tests.support.github_in_memory import InMemory

PUSH = PlannedPush("feature/1-x", signed=False, author_email="me@home.example", committer_email="me@home.example")
CHECKS = {"required_status_checks": [{"context": "build"}], "strict_required_status_checks_policy": False}


def pattern(operator, pattern, negate=False):
    return {"operator": operator, "pattern": pattern, "negate": negate}


async def refusals(it, push=PUSH):
    return [rule.text for rule in await it.forge.refusing_rules(push)]


@pytest.mark.parametrize(
    ("rule", "parameters", "if_new", "if_pushed"),
    [
        ("creation", None, '"Restrict creations" for feature/1-x', None),
        ("update", None, None, '"Restrict updates"'),
        ("pull_request", None, None, '"Require a pull request before merging"'),
        ("required_signatures", None, '"Require signed commits"', '"Require signed commits"'),
        ("required_status_checks", CHECKS | {"do_not_enforce_on_create": False}, "status checks", "status checks"),
        ("required_status_checks", CHECKS | {"do_not_enforce_on_create": True}, None, "status checks"),
        ("required_status_checks", CHECKS | {"required_status_checks": []}, None, None),
        ("non_fast_forward", None, None, None),
        ("deletion", None, None, None),
        ("branch_name_pattern", pattern("starts_with", "feat/"), "must start with `feat/`: feature/1-x", None),
        ("branch_name_pattern", pattern("starts_with", "Feature/"), None, None),
        ("branch_name_pattern", pattern("contains", "/", negate=True), "must not contain `/`", None),
        ("branch_name_pattern", pattern("regex", r"\A[a-z]+/\d+-"), None, None),
        ("branch_name_pattern", pattern("regex", r"^[[:alpha:]]+\z"), "must match", None),
        ("branch_name_pattern", pattern("regex", r"\Qfeat\E/"), None, None),  # only RE2 reads that
        ("commit_author_email_pattern", pattern("ends_with", "@acme.example"), "author's", "author's"),
        ("committer_email_pattern", pattern("ends_with", "@acme.example"), "committer's", "committer's"),
        ("committer_email_pattern", pattern("ends_with", "@home.example"), None, None),
        ("commit_message_pattern", pattern("starts_with", "JIRA-"), None, None),
    ],
)
async def test_a_rule_is_quoted_only_if_it_is_sure_to_refuse(rule, parameters, if_new, if_pushed):
    it = InMemory()
    it.server.add_rule(rule, parameters)
    for expected in (if_new, if_pushed):
        found = await refusals(it)
        if expected:
            [text] = found
            assert text.startswith('the ruleset "Branches" ') and expected in text
        else:
            assert found == []
        it.push(PUSH.branch)


@pytest.mark.parametrize(
    ("parameters", "refused"),
    [
        (pattern("starts_with", "JIRA-"), True),
        (pattern("starts_with", "feat: add"), False),
        (pattern("starts_with", "feat", negate=True), True),
        (pattern("contains", "JIRA-"), False),
        (pattern("regex", "JIRA-"), False),
    ],
)
async def test_a_message_is_judged_only_where_its_start_decides(parameters, refused):
    it = InMemory()
    it.server.add_rule("commit_message_pattern", parameters)
    assert bool(await refusals(it, replace(PUSH, message_start="feat: "))) == refused


@pytest.mark.parametrize(
    ("ruleset", "refused"),
    [
        ({"current_user_can_bypass": "pull_requests_only"}, True),
        ({"current_user_can_bypass": "always"}, False),
        ({"current_user_can_bypass": "exempt"}, False),
        ({"current_user_can_bypass": None}, False),
        ({"enforcement": "evaluate"}, False),
        ({"branches": "release/*"}, False),
        ({"bypass_actors": [{"actor_type": "DeployKey"}]}, False),
    ],
)
async def test_a_ruleset_that_may_not_bind_us_refuses_nothing(ruleset, refused):
    it = InMemory()
    it.server.add_rule("creation", **ruleset)
    assert bool(await refusals(it)) == refused


async def test_signed_commits_and_a_plan_without_rulesets_pass():
    it = InMemory()
    it.server.add_rule("required_signatures")
    assert await refusals(it, replace(PUSH, signed=True)) == []
    it.server.faults.append(Fault("GET", "/rules/", 403, "Upgrade to GitHub Pro to enable this feature."))
    assert await refusals(it) == []


async def test_a_pattern_on_which_backtracking_never_ends_is_judged():
    it = InMemory()
    it.server.add_rule("branch_name_pattern", pattern("regex", "^([a-z]+-?)*$"))
    assert await refusals(it, replace(PUSH, branch="a" * 60 + "/1"))
