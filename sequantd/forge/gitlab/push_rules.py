"""Finding the protected branches and the push rules that will refuse a push.

A rule is reported only if it is sure to refuse. Whatever is in doubt, or hidden from the token, is left to the push.
"""

import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from fnmatch import fnmatchcase

import msgspec

from sequantd.errors import HttpError, ServerError
from sequantd.forge.forge import PlannedPush, RefusingRule
from sequantd.forge.gitlab.api import GitLabApi
from sequantd.forge.gitlab.replies import DEVELOPER, ProtectedBranchReply, PushAccess, PushRuleReply
from sequantd.forge.hosted.patterns import matches_regex

OTHER_BRANCH = "Set conventions.branch to a name that the rule allows, or have the rule changed"
SIGN = "Have git sign, with `git config commit.gpgsign true` and a key that GitLab knows"
OTHER_EMAIL = "Set git's user.email to an address that the rule allows"


async def refusing_rules(
    api: GitLabApi, push: PlannedPush, has_branch: Callable[[str], Awaitable[bool]]
) -> list[RefusingRule]:
    """Return the rules that will refuse the push."""
    found = []
    with suppress(HttpError, ServerError):
        found += await _protections(api, push)
    with suppress(HttpError, ServerError, msgspec.ValidationError):  # push rules are of a paid tier
        reply = await api.rest.get(f"{api.path}/push_rule", object)
        if reply:  # it is `null` if they were never set
            rules = msgspec.convert(reply, PushRuleReply)
            found += _broken_rules(rules, push, branch_exists=await has_branch(push.branch))
    return found


async def _protections(api: GitLabApi, push: PlannedPush) -> list[RefusingRule]:
    """Of several patterns that match a branch, the one that allows most applies."""
    protected = await api.rest.get_all(f"{api.path}/protected_branches", list[ProtectedBranchReply])
    matching = [each for each in protected if _matches_wildcards(each.name, push.branch)]
    if not matching:
        return []
    role = await api.own_role(api.path)
    if role < DEVELOPER:
        return []  # git has another login, or this is an administrator
    if any(_may_be_us(access, role, push) for each in matching for access in each.push_access_levels):
        return []
    text = f'the protected branch "{matching[0].name}" does not let the daemon\'s user push to {push.branch}'
    return [RefusingRule(text, OTHER_BRANCH, depends_on_name=True)]


def _matches_wildcards(pattern: str, branch: str) -> bool:
    """Only `*` is a wildcard, and it matches a `/` too."""
    return fnmatchcase(branch, re.sub(r"[?[]", r"[\g<0>]", pattern))


def _may_be_us(access: PushAccess, role: int, push: PlannedPush) -> bool:
    if access.deploy_key_id:
        return not push.uses_token
    if access.user_id or access.group_id or access.access_level is None:
        return True
    return 0 < access.access_level <= role


def _broken_rules(rules: PushRuleReply, push: PlannedPush, *, branch_exists: bool) -> list[RefusingRule]:
    found = []
    if rules.reject_unsigned_commits and not push.signed:
        text = 'the project has the push rule "Reject unsigned commits", and git is not set to sign'
        found.append(RefusingRule(text, SIGN))
    if not branch_exists and _fails(rules.branch_name_regex, push.branch):
        text = f"a push rule says that a branch's name must match `{rules.branch_name_regex}`: {push.branch}"
        found.append(RefusingRule(text, OTHER_BRANCH, depends_on_name=True))
    if _fails(rules.author_email_regex, push.author_email):
        text = f"a push rule says that the author's address must match `{rules.author_email_regex}`"
        found.append(RefusingRule(f"{text}: {push.author_email}", OTHER_EMAIL))
    return found


def _fails(pattern: str | None, text: str) -> bool:
    """Return whether the text surely lacks the pattern, in either case of its letters."""
    if not (pattern and text):
        return False
    return matches_regex(pattern, text) is False and matches_regex(f"(?i){pattern}", text) is False
