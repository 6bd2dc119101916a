"""Finding the rules of a repository's rulesets that will refuse a push.

A rule is reported only if it is sure to refuse. Whatever is in doubt is left to the push itself.
"""

from collections.abc import Awaitable, Callable
from urllib.parse import quote

from sequantd.errors import HttpError, ServerError
from sequantd.forge.forge import PlannedPush, RefusingRule
from sequantd.forge.github.replies import RuleParameters, RuleReply, RulesetReply
from sequantd.forge.hosted.patterns import matches_regex
from sequantd.forge.hosted.rest import Rest

# The rules that no new commit can meet, by the names that GitHub's settings give them.
REFUSE_UPDATES = {
    "update": "Restrict updates",
    "pull_request": "Require a pull request before merging",
    "merge_queue": "Require merge queue",
    "required_deployments": "Require deployments to succeed",
}
# These refuse a new branch too, unless they are set not to.
NEED_CI = {
    "required_status_checks": "Require status checks to pass",
    "workflows": "Require workflows to pass before merging",
}
OPERATORS = {"starts_with": "start with", "ends_with": "end with", "contains": "contain", "regex": "match"}

OTHER_BRANCH = "Set conventions.branch to a name that the rule allows, or have the ruleset changed"
SIGN = "Have git sign, with `git config commit.gpgsign true` and a key that GitHub knows"
OTHER_EMAIL = "Set git's user.email to an address that the rule allows"
OTHER_MESSAGE = "Set conventions.commitSubject to a message that the rule allows"


async def refusing_rules(
    rest: Rest, repo_path: str, push: PlannedPush, has_branch: Callable[[str], Awaitable[bool]]
) -> list[RefusingRule]:
    """Return the rules that will refuse the push. GitHub lists only active rules, not those that are evaluated."""
    found = []
    try:
        rules = await rest.get_all(f"{repo_path}/rules/branches/{quote(push.branch)}", list[RuleReply])
        if not rules:
            return []
        exists = await has_branch(push.branch)
        for rule in rules:
            broken = _broken(rule, push, branch_exists=exists)
            if broken is None:
                continue
            ruleset = await rest.get_if_shown(f"{repo_path}/rulesets/{rule.ruleset_id}", RulesetReply)
            if ruleset and _binds_us(ruleset, push):
                text = f'the ruleset "{ruleset.name}" {broken.text}'
                found.append(RefusingRule(text, broken.remedy, depends_on_name=broken.remedy == OTHER_BRANCH))
    except (HttpError, ServerError):
        pass  # a plan or a server without rulesets, or one that cannot say now
    return found


def _binds_us(ruleset: RulesetReply, push: PlannedPush) -> bool:
    if ruleset.enforcement != "active" or ruleset.current_user_can_bypass not in ("never", "pull_requests_only"):
        return False
    deploy_keys_bypass = any(actor.actor_type == "DeployKey" for actor in ruleset.bypass_actors)
    return push.uses_token or not deploy_keys_bypass


def _broken(rule: RuleReply, push: PlannedPush, *, branch_exists: bool) -> RefusingRule | None:
    """Return how the push breaks the rule, in words that follow the ruleset's name."""
    parameters = rule.parameters
    match rule.type:
        case "creation" if not branch_exists:
            return RefusingRule(f'has the rule "Restrict creations" for {push.branch}', OTHER_BRANCH)
        case kind if kind in REFUSE_UPDATES and branch_exists:
            return RefusingRule(f'has the rule "{REFUSE_UPDATES[kind]}" for {push.branch}', OTHER_BRANCH)
        case kind if kind in NEED_CI and (parameters.required_status_checks or parameters.workflows):
            if branch_exists or parameters.do_not_enforce_on_create is False:
                return RefusingRule(f'has the rule "{NEED_CI[kind]}" for {push.branch}', OTHER_BRANCH)
        case "required_signatures" if not push.signed:
            return RefusingRule('has the rule "Require signed commits", and git is not set to sign', SIGN)
        case "branch_name_pattern" if not branch_exists:
            return _broken_pattern(parameters, "a branch's name", push.branch, OTHER_BRANCH)
        case "commit_author_email_pattern" if push.author_email:
            return _broken_pattern(parameters, "the author's address", push.author_email, OTHER_EMAIL)
        case "committer_email_pattern" if push.committer_email:
            return _broken_pattern(parameters, "the committer's address", push.committer_email, OTHER_EMAIL)
        case "commit_message_pattern" if push.message_start and _start_decides(parameters, push.message_start):
            return _broken_pattern(parameters, "a commit's message", push.message_start, OTHER_MESSAGE)
    return None


def _start_decides(rule: RuleParameters, start: str) -> bool:
    """Return whether a text that starts so, and breaks the rule so far, breaks it however it goes on."""
    if rule.operator == "starts_with":
        return len(start) >= len(rule.pattern) or not rule.pattern.lower().startswith(start.lower())
    return rule.operator == "contains" and rule.negate


def _broken_pattern(rule: RuleParameters, subject: str, text: str, remedy: str) -> RefusingRule | None:
    # GitHub's docs do not say whether case counts, so the text must break the rule either way.
    for ignore_case in (False, True):
        matches = _matches(rule, text, ignore_case=ignore_case)
        if matches is None or matches != rule.negate:
            return None
    must = "must"
    if rule.negate:
        must = "must not"
    return RefusingRule(f"says that {subject} {must} {OPERATORS[rule.operator]} `{rule.pattern}`: {text}", remedy)


def _matches(rule: RuleParameters, text: str, *, ignore_case: bool) -> bool | None:
    """Return whether the text has the rule's pattern, or None if that cannot be told."""
    pattern = rule.pattern
    if rule.operator == "regex":
        if ignore_case:
            pattern = f"(?i){pattern}"
        return matches_regex(pattern, text)
    if ignore_case:
        pattern = pattern.lower()
        text = text.lower()
    results = {
        "starts_with": text.startswith(pattern),
        "ends_with": text.endswith(pattern),
        "contains": pattern in text,
    }
    return results.get(rule.operator)
