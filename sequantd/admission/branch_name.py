"""Choosing a run's branch: a name that git can create, and that the repository's rules let us push."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

import trio

from sequantd.admission.project import Project
from sequantd.engine.runtime import Runtime
from sequantd.errors import Outage, StepError, UserError
from sequantd.forge.forge import PlannedPush, RefusingRule
from sequantd.git.branch_names import branch_names
from sequantd.model.issue import Target
from sequantd.model.options import Options
from sequantd.model.refs import IssueRef
from sequantd.workflow import branch_policy
from sequantd.workflow.phase_list import ends_before_exec
from sequantd.workflow.state import State

PARALLEL_REQUESTS = 10


class BranchChooser:
    """Chooses the branches of one request. It lists each clone's branches once, however many issues there are."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._names: dict[tuple[str, str | None, bool], set[str]] = {}
        self._unchecked: list[Callable[[], Awaitable[list[RefusingRule]]]] = []

    async def choose(self, state: State | None, project: Project, target: Target, options: Options) -> str:
        """Return the name that the issue's branch has, if that works, or else one after `target.branch`.

        The name for an issue's first run has still to pass `require_allowed`.
        """
        if state and not branch_policy.may_rename(state):
            name = state.run.target.branch
            _refuse_for(await self._refusing_rules(project, target, name, options), name_is_fixed=True)
            return name

        others = await self._names_in_use(project, target, options)
        if state:
            name = state.run.target.branch
            colliding = branch_policy.colliding_branch(name, others)
            rules = await self._refusing_rules(project, target, name, options)
            if not branch_policy.needs_new_name(state, collides=colliding is not None, breaks_rules=bool(rules)):
                return name
            if self._is_built_on(state.ref):
                _refuse_for(rules, name_is_fixed=True)
                _refuse_collision(colliding, name)
                return name
            name = branch_policy.unused_name(target.branch, others - {name})
            _refuse_for(await self._refusing_rules(project, target, name, options))
            return name

        name = branch_policy.usable_name(target.branch, others)
        self._unchecked.append(partial(self._refusing_rules, project, target, name, options))
        return name

    async def require_allowed(self) -> None:
        """Refuse the first name that a rule forbids. Each takes a trip to the forge, so several are asked at once."""
        answers: dict[int, list[RefusingRule] | Exception] = {}
        remaining = enumerate(self._unchecked)

        async def ask_remaining() -> None:
            for index, ask in remaining:
                try:
                    answers[index] = await ask()
                except (StepError, Outage) as error:
                    answers[index] = error
                if answers[index]:
                    return

        async with trio.open_nursery() as nursery:
            for _ in self._unchecked[:PARALLEL_REQUESTS]:
                nursery.start_soon(ask_remaining)
        for index in sorted(answers):
            answer = answers[index]
            if isinstance(answer, Exception):
                raise answer
            _refuse_for(answer)

    async def _names_in_use(self, project: Project, target: Target, options: Options) -> set[str]:
        key = (target.git_dir, target.push_remote, options.pr)
        if key not in self._names:
            self._names[key] = await branch_names(project.checkout.within(target), target, ask_remote=options.pr)
        return self._names[key]

    async def _refusing_rules(
        self, project: Project, target: Target, name: str, options: Options
    ) -> list[RefusingRule]:
        """Return the rules of the repository that are certain to refuse the run's push."""
        if target.repo is None or not options.pr or ends_before_exec(options.phases, options):
            return []
        assert target.push_remote
        push = PlannedPush(name, signed=target.signs, uses_token=target.https is not None)
        if not (options.wrapper or options.env):  # either could change who commits
            push = replace(push, committer_email=await project.checkout.email("COMMITTER"))
            push = replace(push, author_email=await project.checkout.email("AUTHOR"))
        push = replace(push, message_start=options.conventions.commit_subject.partition("{")[0])
        pushed_to = project.head_repo(target.repo, target.push_remote)
        return await self._runtime.hosts.forge(pushed_to).refusing_rules(push)

    def _is_built_on(self, ref: IssueRef) -> bool:
        """Return whether another issue of a chain knows this one's branch by its name."""
        return any(watch.branch.parent and watch.branch.parent.ref == ref for watch in self._runtime.log.watches())


def _refuse_for(rules: list[RefusingRule], *, name_is_fixed: bool = False) -> None:
    if not rules:
        return
    remedies = []
    for rule in rules:
        if rule.depends_on_name and name_is_fixed:
            remedies.append("Have the rule changed, or ask an admin for a bypass.")
        else:
            remedies.append(f"{rule.remedy}.")
    message = f"the push would be refused: {'; '.join(rule.text for rule in rules)}"
    raise UserError(message, " ".join(dict.fromkeys(remedies)))


def _refuse_collision(colliding: str | None, name: str) -> None:
    if colliding:
        message = f"git cannot have a branch {name} beside the branch {colliding}, and a chain is built on that name"
        raise UserError(message, f"Rename or delete {colliding}, and run `git fetch --prune`.")
