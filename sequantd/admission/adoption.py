"""The part of gathering that reads a person's pull request, and refuses one that cannot be adopted."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from msgspec.structs import replace

from sequantd.admission.project import Project
from sequantd.engine.runtime import Runtime
from sequantd.errors import UserError
from sequantd.forge.forge import PlannedPush, PullToAdopt
from sequantd.git.branch_names import branch_names
from sequantd.git.remote import Remote
from sequantd.model.forge_words import ForgeWords
from sequantd.model.issue import AdoptedPull, Target
from sequantd.model.refs import IssueRef, Repo
from sequantd.settings.layers import trust_options
from sequantd.workflow.branch_policy import unused_name
from sequantd.workflow.conventions import VALID_BRANCH
from sequantd.workflow.state import State
from sequantd.workflow.watch import Watch


@dataclass(frozen=True)
class Adoption:
    """Where the work on an adopted pull request starts and goes."""

    target: Target
    base: str

    @classmethod
    async def of(cls, runtime: Runtime, project: Project, ref: IssueRef, previous: State | None) -> Self:
        """Read the pull request that `ref` names."""
        number = ref.as_pull_number
        if ref.repo is None or number is None:
            raise UserError(f"{ref.full_name} is not a pull request", "Pass the number or the URL of one.")
        target = project.target(ref.repo)
        forge = runtime.hosts.forge(ref.repo, trust_options(project.layers.settings))
        pull = await forge.pull_to_adopt(number)
        head_repo = _require_adoptable(ref, pull, target.forge)
        _require_not_ours(runtime, ref, pull)

        if previous:
            local_branch = previous.run.target.branch
        else:
            in_use = await branch_names(project.checkout.within(target), target, ask_remote=False)
            local_branch = unused_name(f"sequantd/pr-{number}", in_use)
        target = replace(target, branch=local_branch, adopted=AdoptedPull(pull.pr, pull.branch))
        return cls(_pushing_to(project, target, head_repo), pull.base)


def with_adoption_kept(project: Project, earlier: Target) -> Target:
    """Return the target of an issue's next run. An adopted pull request keeps its branches and its remote."""
    target = project.target(earlier.repo)
    if earlier.adopted is None:
        return target
    return replace(
        target,
        branch=earlier.branch,
        adopted=earlier.adopted,
        push_remote=earlier.push_remote,
        has_push_url=earlier.has_push_url,
        head_owner=earlier.head_owner,
    )


def require_not_adopted(adopted: Iterable[Watch], target: Target) -> None:
    """Refuse an issue whose branch is that of an adopted pull request."""
    for watch in adopted:
        theirs = watch.target
        if (str(theirs.repo), theirs.remote_branch) == (str(target.repo), target.branch) and not watch.pull.closed:
            message = f"{target.branch} is the branch of the adopted {theirs.forge.pull} {watch.ref.short_name}"
            raise UserError(message, f"Ask for changes there, with `sequantctl prompt {watch.ref.shell_argument}`.")


async def require_pushable(runtime: Runtime, project: Project, target: Target) -> None:
    """Refuse a branch that a rule protects, or that git cannot sign in to push to."""
    assert target.repo and target.push_remote
    branch = target.remote_branch
    push = PlannedPush(branch, signed=target.signs, uses_token=target.https is not None)
    rules = await runtime.hosts.forge(project.head_repo(target.repo, target.push_remote)).refusing_rules(push)
    if rules:
        message = f"a push to {branch} would be refused: {'; '.join(rule.text for rule in rules)}"
        raise UserError(message, "Have the rule changed, or ask an admin for a bypass.")
    remote = Remote(project.checkout.within(target), target.push_remote, target.has_push_url)
    tip = await remote.fetch_if_present(branch)
    if tip is None:
        raise UserError(f"the remote {target.push_remote} has no branch {branch}", "Push it again.")
    await remote.probe(tip, branch)


def _require_adoptable(ref: IssueRef, pull: PullToAdopt, words: ForgeWords) -> Repo:
    """Return the repository that has the branch."""
    name = ref.short_name
    if not pull.author_is_trusted:
        message = f"{name} is by {pull.author}, who is not trusted, and adopting it would run its code"
        raise UserError(message, "Read it first. To trust its author, add them to trust.users.")
    if pull.head_repo is None:
        raise UserError(f"the fork that {name} came from was deleted", f"Open a new {words.pull} from a copy of it.")
    if pull.is_default_branch:
        message = f"{name} is from the default branch, {pull.branch}, to which the daemon never pushes"
        raise UserError(message, f"Open a {words.pull} from another branch.")
    if not pull.branch:
        message = f"{name} was pushed straight to the server, and has no branch to add commits to"
        raise UserError(message, f"Push a branch, and open a {words.pull} from that.")
    if not VALID_BRANCH.fullmatch(pull.branch):
        raise UserError(f"the branch of {name} cannot be used: {pull.branch!r}", "Rename it.")
    if not pull.may_push:
        message = f"the daemon's token may not push to {pull.branch} in {pull.head_repo}"
        raise UserError(message, "Get write access, or ask its author to allow edits by maintainers.")
    return pull.head_repo


def _require_not_ours(runtime: Runtime, ref: IssueRef, pull: PullToAdopt) -> None:
    """Two issues must not work on one branch."""
    assert pull.head_repo
    for watch in runtime.log.watches():
        if watch.ref == ref or str(watch.target.repo) != str(ref.repo) or watch.pull.closed:
            continue
        is_same_owner = (watch.target.head_owner or "").lower() == pull.head_repo.owner.lower()
        if watch.pull.number == pull.pr.number or (is_same_owner and watch.target.remote_branch == pull.branch):
            message = f"the daemon already looks after the branch of {ref.short_name}, for {watch.ref.short_name}"
            raise UserError(message, f"See `sequantctl status {watch.ref.shell_argument}`.")


def _pushing_to(project: Project, target: Target, head_repo: Repo) -> Target:
    """Return the target with the remote that pushes to the repository which has the branch."""
    assert target.repo and target.remote
    for remote in (target.remote, *project.remotes, *project.pushed_to):
        if str(project.head_repo(target.repo, remote)) == str(head_repo):
            has_push_url = project.checkout.push_url(remote) is not None
            return replace(target, push_remote=remote, has_push_url=has_push_url, head_owner=head_repo.owner)
    address = f"{project.hosts.servers.web_url(head_repo)}.git"
    message = f"the branch is in {head_repo}, which is no remote of {project.checkout.root}"
    remote = head_repo.owner.replace("/", "-")
    raise UserError(message, f"Run `git remote add {remote} {address}`.")
