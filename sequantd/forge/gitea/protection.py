"""Finding the branch protection that will refuse a push.

A rule is reported only if it is sure to refuse. Whatever is in doubt is left to the push itself.
"""

import re
from urllib.parse import quote

from sequantd.errors import HttpError, ServerError
from sequantd.forge.forge import PlannedPush, RefusingRule
from sequantd.forge.gitea.api import GiteaApi
from sequantd.forge.gitea.replies import BranchReply, Protection

WILDCARDS = {"**": ".*", "*": "[^/]*", "?": "[^/]"}
RARE_SYNTAX = re.compile(r"[\[{\\]")
OTHER_BRANCH = "Set conventions.branch to a name that no rule protects, or have the rule changed"


async def refusing_rules(api: GiteaApi, push: PlannedPush) -> list[RefusingRule]:
    """Return the rules that will refuse the push. Only an admin may read them, and so learn of one for a new branch."""
    try:
        if not (await api.repository()).permissions.admin:
            return await _by_the_branch(api, push)
        protections = await api.rest.get(f"{api.path}/branch_protections", list[Protection])
        login = (await api.identity()).login
    except (HttpError, ServerError):
        return []
    protection = _protection_of(push.branch, protections)
    if protection is None:
        return []
    name = f'the branch protection "{protection.rule_name}"'
    rules = []
    if not _may_push(protection, login, push):
        rules.append(RefusingRule(f"{name} allows no push to {push.branch}", OTHER_BRANCH, depends_on_name=True))
    if protection.require_signed_commits and not push.signed:
        remedy = f"Have git sign, with `git config commit.gpgsign true` and a key that {api.rest.name} knows"
        rules.append(RefusingRule(f'{name} has "Require signed commits"', remedy))
    return rules


async def _by_the_branch(api: GiteaApi, push: PlannedPush) -> list[RefusingRule]:
    branch = await api.rest.get_if_shown(f"{api.path}/branches/{quote(push.branch)}", BranchReply)
    if branch and branch.protected and not branch.user_can_push:
        return [
            RefusingRule(f"a branch protection allows no push to {push.branch}", OTHER_BRANCH, depends_on_name=True)
        ]
    return []


def _protection_of(branch: str, protections: list[Protection]) -> Protection | None:
    """Return the first that matches, which alone applies. None too if an earlier one's pattern is not understood."""
    for protection in protections:
        if RARE_SYNTAX.search(protection.rule_name):
            return None
        parts = re.split(r"(\*\*|\*|\?)", protection.rule_name)
        if re.fullmatch("".join(WILDCARDS.get(part, re.escape(part)) for part in parts), branch):
            return protection
    return None


def _may_push(protection: Protection, login: str | None, push: PlannedPush) -> bool:
    if protection.unprotected_file_patterns:
        return True
    if not protection.enable_push:
        return False
    if not protection.enable_push_whitelist or protection.push_whitelist_teams:
        return True
    if protection.push_whitelist_deploy_keys and not push.uses_token:
        return True
    return login in (protection.push_whitelist_usernames or ())
