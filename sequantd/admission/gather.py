"""The first stage of the enqueue pipeline: reading all that the decision needs.

The issues are read in the order given, and the first that could not run raises its error at once. So a request
reports the same error however fast each read is, and reads no more than it must.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

import trio
from msgspec.structs import replace

from sequantd.admission.adoption import Adoption, require_not_adopted, require_pushable, with_adoption_kept
from sequantd.admission.base_branch import checked_base
from sequantd.admission.branch_name import BranchChooser
from sequantd.admission.clones import clone_for_next_run, require_same_clone
from sequantd.admission.dependencies import read_dependencies
from sequantd.admission.duplicate_notes import with_duplicates
from sequantd.admission.preflight import preflight
from sequantd.admission.project import Project
from sequantd.admission.projects import Projects
from sequantd.admission.refusals import raise_if_refused
from sequantd.agents.capabilities import CAPABILITIES
from sequantd.engine.renamed_base import new_name_of_base
from sequantd.engine.runtime import Runtime
from sequantd.errors import IssueClosedError, Outage, StepError, UserError
from sequantd.forge.addresses import parse_issue_url
from sequantd.forge.render import comments
from sequantd.forge.servers import Servers
from sequantd.forge.tracker import Tracker
from sequantd.git.remote import Remote
from sequantd.log.store import Log
from sequantd.markdown.sanitize import without_hidden_text
from sequantd.model.issue import Issue, Target
from sequantd.model.options import Flags, Options
from sequantd.model.phases import AS_NEEDED, DEFAULT_PHASES, PHASES
from sequantd.model.refs import IssueRef, Repo
from sequantd.model.relations import Relations
from sequantd.model.reports import SpecReport
from sequantd.scheduler.admission_facts import Facts, IssueFacts, NewRun, RunRequest, Skipped
from sequantd.scheduler.groups import Graph
from sequantd.settings.assignments import without_others_models
from sequantd.settings.layers import trust_options
from sequantd.settings.run_files import RunFiles
from sequantd.text import one_line
from sequantd.workflow import command_rules, run_policy
from sequantd.workflow.command_rules import Command, Condition, Skip
from sequantd.workflow.conventions import VALID_BRANCH, branch_name
from sequantd.workflow.phase_list import PhaseList
from sequantd.workflow.state import State
from sequantd.workflow.steps import PostComment
from sequantd.workflow.watch import Watch

PARALLEL_READS = 10
CAUSES_THAT_READ_DEPENDENCIES = ("enqueue", "retry", "prompt", "reaction")


@dataclass(frozen=True)
class Gathered:
    """A request with all that was read for it."""

    request: RunRequest
    facts: Facts
    run_files: Mapping[IssueRef, RunFiles]  # these hold secrets, and the decision does not need them


class Gatherer:
    """Reads the facts of one request. A command passes it each issue in turn, and then calls `finish`."""

    def __init__(self, runtime: Runtime, projects: Projects, request: RunRequest, digest: str | None = None) -> None:
        """`digest` is that of the text which an intake trusts. An issue with another text is refused."""
        self.request = request
        self._runtime = runtime
        self._log = runtime.log
        self._projects = projects
        self._digest = digest
        self._issues: list[IssueFacts] = []
        self._run_files: dict[IssueRef, RunFiles] = {}

        # Answers from the network, so that a request for many issues does not wait for each in turn.
        self._prefetched: dict[IssueRef, Issue | Exception] = {}
        self._bases: dict[tuple[str, str | None, bool], str | None] = {}
        self._write_access: dict[Repo | None, bool] = {}
        self._told_limitations: set[Repo | None] = set()
        self._branches = BranchChooser(runtime)

    # What a command calls

    def is_legal(self, command: Command, state: State, also: Collection[Condition] = ()) -> bool:
        """Ask the table of commands. A refusal is raised, and an issue that is left alone is added with its note."""
        answer = command_rules.check(command, state, also)
        raise_if_refused(answer)
        if isinstance(answer, Skip):
            self.add(Skipped(state.ref, answer.note))
        return answer is None

    def add(self, facts: IssueFacts) -> None:
        self._issues.append(facts)

    async def read_for_enqueue(
        self, ref: IssueRef, repo: Repo | None, previous: State | None, project: Project, flags: Flags
    ) -> None:
        """Read the facts for a run that is planned afresh, with only these flags."""
        relations = Relations()
        if previous:
            require_same_clone(previous, project)
            if not self.request.group.chained:
                relations = run_policy.relations_after_enqueue(previous, flags)
        self.add(await self._read_run(ref, project.target(repo), previous, project, flags, relations))

    async def read_for_adoption(self, ref: IssueRef, previous: State | None, project: Project, flags: Flags) -> None:
        """Read the facts for a run that takes up a person's pull request."""
        if previous:
            require_same_clone(previous, project)
        adoption = await Adoption.of(self._runtime, project, ref, previous)
        flags = run_policy.flags_for_adoption(flags, adoption.base)
        run = await self._read_run(ref, adoption.target, previous, project, flags, Relations())
        await require_pushable(self._runtime, project, run.target)
        self.add(run)

    async def read_for_next_run(self, previous: State, given: Flags, cwd: Path | None = None) -> None:
        """Read the facts for a run that goes on from the last one, in its checkout and with its flags.

        If that checkout was moved or replaced, the one at `cwd` may take its place.
        """
        cause = self.request.cause
        start = self.request.start
        project = await clone_for_next_run(self._projects, previous, cwd)
        raise_if_refused(run_policy.check_new_base(previous, self.request.cause, given))
        flags = run_policy.flags_kept(previous, cause, given)
        run = await self._read_run(
            ref=previous.ref,
            target=with_adoption_kept(project, previous.run.target),
            previous=previous,
            project=project,
            flags=without_others_models(flags, previous.run.options, given, CAPABILITIES),
            relations=run_policy.relations_kept(previous, given),
            gate_phases=run_policy.gate_phases(previous, cause, given, start),
        )
        raise_if_refused(run_policy.check_start(previous, run.options, start))
        self.add(run)

    async def finish(self) -> Gathered:
        """Read the rules for the new branches, the runs' duplicates and dependencies, and then the log."""
        await self._branches.require_allowed()
        if self.request.cause == "enqueue" and not self.request.intake:
            self._issues = await with_duplicates(self._runtime, self._issues)
        log = self._log
        dependencies = None
        if self.request.cause in CAUSES_THAT_READ_DEPENDENCIES:
            runs = [each for each in self._issues if isinstance(each, NewRun)]
            dependencies = await read_dependencies(self._runtime, self.request, runs)

        in_the_log = log.statuses([each.ref for each in self._issues])
        states = {ref: log.known(ref) for ref in in_the_log}
        facts = Facts(tuple(self._issues), dependencies, states, queue_graph(log), log.seq)
        return Gathered(self.request, facts, dict(self._run_files))

    # One run

    async def _read_run(
        self,
        ref: IssueRef,
        target: Target,
        previous: State | None,
        project: Project,
        flags: Flags,
        relations: Relations,
        gate_phases: PhaseList | None = None,
    ) -> NewRun:
        """Read all that one run needs. `gate_phases` replaces the flags' phases in this run, and in no later one."""
        tracker = self._tracker(ref, project)
        settings = project.layers.settings
        notes = []

        if previous and not self.request.intake:
            issue = await tracker.read_again(ref, previous.run.issue, self._queued_at)
        elif target.adopted:
            issue = await tracker.read_pull(ref)
        else:
            issue = await self._read_issue(ref, project)
        if issue.deleted:
            notes.append(
                f"{ref.short_name} is no longer on {target.forge.name}, so the run has the text that was last read"
            )
        state = self._log.state(ref)
        if state and await self._has_untrusted_edit(tracker, state, issue):
            notes.append(
                f"{ref.short_name} was edited, and its author has no write access; `enqueue --force` takes the new text"
            )
            issue = await tracker.read_again(ref, state.run.issue, self._queued_at, keep_text=True)

        effective = flags
        if gate_phases:
            effective = replace(flags, phases=gate_phases, testgen=None, security_review=None)
        has_forge = target.repo is not None
        resolved = await preflight(self._runtime, ref, project, effective, issue.labels, has_forge=has_forge)
        options = resolved.options
        notes += resolved.notes
        if target.adopted:
            raise_if_refused(run_policy.check_adopted(options, self.request.start, target.forge))

        posted = None
        if run_policy.wants_posted_plan(state, self.request.cause, options):
            posted, plan_notes = await self._read_posted_plan(tracker, ref, state, options)
            notes += plan_notes
        if not gate_phases:
            raise_if_refused(run_policy.check_plan_approval(state, options, posted))

        if self.request.cause in ("enqueue", "adopt") and ref.repo not in self._told_limitations:
            self._told_limitations.add(ref.repo)
            notes += await tracker.limitations()
        lacks_write_access = False
        if tracker.has_comments and settings.github.comments is None:
            lacks_write_access = not await self._may_write(ref)

        conventional = ""
        if not target.adopted:
            target = _with_present_owner(target, issue, self._runtime.hosts.servers)
            conventional = self._branch_name(ref, issue, project)
            branch = await self._branches.choose(state, project, replace(target, branch=conventional), options)
            target = replace(target, branch=branch)
            require_not_adopted(self._adopted, target)
        base = await self._read_base(project, target, options, state)

        self._run_files[ref] = resolved.run_files
        return NewRun(
            ref=ref,
            previous=previous,
            issue=issue,
            target=target,
            flags=flags,
            options=options,
            base=base,
            relations=relations,
            posted=posted,
            conventional_branch=conventional,
            has_branch_template=bool(settings.conventions.branch),
            lacks_write_access=lacks_write_access,
            notes=tuple(notes),
        )

    @cached_property
    def _adopted(self) -> list[Watch]:
        return [watch for watch in self._log.watches() if watch.target.adopted]

    # The issue's text

    async def prefetch(self, refs: Collection[IssueRef], project: Project) -> None:
        """Read the issues that are new to the log, several at once, since each takes a few trips to the forge.

        An error is kept until its issue's turn, so the first that is reported is the first in the user's order.
        """
        known = self._log.statuses(refs)
        wanted = [ref for ref in refs if ref not in known]
        remaining = iter(wanted)

        async def read_remaining() -> None:
            for ref in remaining:
                try:
                    self._prefetched[ref] = await self._read_issue(ref, project)
                except IssueClosedError as error:
                    self._prefetched[ref] = error
                except (UserError, StepError, Outage, OSError) as error:
                    self._prefetched[ref] = error
                    return

        async with trio.open_nursery() as nursery:
            for _ in wanted[:PARALLEL_READS]:
                nursery.start_soon(read_remaining)

    def _tracker(self, ref: IssueRef, project: Project) -> Tracker:
        return self._runtime.hosts.tracker(ref, trust_options(project.layers.settings))

    @property
    def _queued_at(self) -> datetime | None:
        request = self.request
        return run_policy.queued_at(request.cause, request.comment, request.labelled_at)

    async def _read_issue(self, ref: IssueRef, project: Project) -> Issue:
        prefetched = self._prefetched.pop(ref, None)
        if isinstance(prefetched, Exception):
            raise prefetched
        if prefetched:
            return prefetched
        return await self._tracker(ref, project).read_issue(ref, self._digest, self._queued_at)

    async def _has_untrusted_edit(self, tracker: Tracker, state: State, now: Issue) -> bool:
        """Return whether an outsider may have edited the issue, and nobody has asked for the new text."""
        if run_policy.accepts_edited_text(state, self.request.cause, by_comment=self.request.comment is not None):
            return False
        before = state.run.issue
        title = self._log.secrets.mask(now.title, state.ref)
        body = self._log.secrets.mask(now.body, state.ref)
        if title == before.title and body in (before.body, without_hidden_text(before.body)):
            return False
        return await tracker.outsider_can_edit(state.ref)

    async def _read_posted_plan(
        self, tracker: Tracker, ref: IssueRef, state: State | None, options: Options
    ) -> tuple[SpecReport | None, list[str]]:
        """Return the plan on the issue, if it is to be used, and what the user should know about it.

        It is someone else's plan, or ours as a person has edited it.
        """
        posted = await tracker.posted_plan(ref)
        if posted is None or (state and not _replaces_our_plan(posted, state)):
            return None, []

        unused = f"the plan posted on {ref.short_name} is not used: its SEQUANT_SPEC marker"
        if not posted.phases:
            return None, [f"{unused} cannot be read"]
        unknown = [name for name in posted.phases if name not in (*PHASES, *options.order)]
        if unknown:
            return None, [f"{unused} names the unknown phase {one_line(unknown[0], 40)!r}"]

        note = f"using the plan posted on {ref.short_name}"
        left_out = [name for name in posted.phases if name not in (*DEFAULT_PHASES, *AS_NEEDED, *options.phases)]
        if left_out and options.phases_given:
            note += f"; it recommends {', '.join(left_out)}, which --phases leaves out"
        return posted, [note]

    # The repository

    async def _may_write(self, ref: IssueRef) -> bool:
        if ref.repo not in self._write_access:
            self._write_access[ref.repo] = await self._runtime.hosts.tracker(ref).may_write()
        return self._write_access[ref.repo]

    def _branch_name(self, ref: IssueRef, issue: Issue, project: Project) -> str:
        """Return the branch that the conventions give. A secret in the title must not get into it."""
        masked = replace(issue, title=self._log.secrets.mask(issue.title, ref))
        name = branch_name(ref, masked, project.layers.settings.conventions.branch)
        if not VALID_BRANCH.fullmatch(name):
            where = project.layers.source("conventions.branch")
            remedy = "It must give a name that git allows for a branch."
            raise UserError(f"{where}: conventions.branch gives {name!r}", remedy)
        return name

    async def _read_base(self, project: Project, target: Target, options: Options, state: State | None) -> str | None:
        """Return the base that the options name, or else the one that the branch has. It must exist."""
        if state and (not options.base or await _is_old_name(project, target, options.base, state)):
            options = replace(options, base=state.base.branch)
        key = (target.checkout, options.base, options.pr)
        if key not in self._bases:
            try:
                self._bases[key] = await checked_base(project.checkout, target, options)
            except UserError:
                if not await self._was_renamed(project, target, options, state):
                    raise
                return options.base  # the run logs the new name
        return self._bases[key]

    async def _was_renamed(self, project: Project, target: Target, options: Options, state: State | None) -> bool:
        """Return whether the base is the one that the issue is built on, and now has another name."""
        if state is None or target.remote is None or options.base is None or options.base != state.base.branch:
            return False
        remote = Remote(project.checkout.within(target), target.remote)
        return await new_name_of_base(self._runtime, state, remote, options.base) is not None


def queue_graph(log: Log) -> Graph:
    """Return what each live run waits for."""
    return {entry.ref: [each.ref for each in entry.relations.dependencies] for entry in log.queue()}


async def _is_old_name(project: Project, target: Target, base: str, state: State) -> bool:
    """Return whether the issue's base had this name before a rename, and no branch of the remote has taken it since."""
    if base not in state.base.old_names or target.remote is None:
        return False
    with suppress(Outage, StepError):
        return await Remote(project.checkout.within(target), target.remote).tip(base) is None
    return True


def _with_present_owner(target: Target, issue: Issue, servers: Servers) -> Target:
    """Take the owner's name from the issue's URL, since the remote's may be from before a rename."""
    in_url = parse_issue_url(issue.url or "")
    if not (target.repo and in_url and in_url.address) or target.head_owner != target.repo.owner:
        return target
    present = servers.repo_at(in_url.address) or target.repo
    return replace(target, head_owner=present.owner)


def _replaces_our_plan(posted: SpecReport, state: State) -> bool:
    """Return whether the issue has no plan from spec, or a person has edited the comment that holds it."""
    spec = state.implementation.spec
    if spec is None or state.implementation.spec_was_posted:
        return True
    if spec.questions or "plan" in state.comments.due or "plan" in state.comments.failed:
        return False  # ours is not on the issue
    return posted.plan != comments.plan_in(comments.comment(state, PostComment("plan")))
