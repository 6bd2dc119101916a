"""Reads workflow files into the jobs that a pull request runs on Linux, each a list of shell scripts."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sequantd.errors import UserError
from sequantd.settings.detection.ci import actions, matrix
from sequantd.settings.detection.ci.expressions import BRANCH, SECRET, Contexts, Partial, may_hold, substitute, value_of
from sequantd.settings.detection.detected import LeftOut
from sequantd.settings.detection.project_files import read_text, read_yaml, string, strings, table, tables

# Gitea and Forgejo run workflows in GitHub's format. Each directory, with what `init` calls its files.
DIRECTORIES = {
    ".github/workflows/": "GitHub workflows",
    ".gitea/workflows/": "Gitea workflows",
    ".forgejo/workflows/": "Forgejo workflows",
}
ACTION_SERVER = re.compile(r"^https?://[^/]+/")  # Gitea and Forgejo also take an action's whole address
WORKSPACE = "${SEQUANT_WORKTREE}"
MAX_NESTING = 4  # of workflows and actions that use each other, which may be in a cycle
OTHER_SYSTEM = re.compile(r"windows|macos", re.I)
CHECKING_NAME = re.compile(r"test|lint|check|\bci\b", re.I)
PUBLISHING_NAME = re.compile(r"publish|deploy|release|preview", re.I)
# Jobs that are no check of the change as it is, by their names.
OTHER_PURPOSES = {
    r"bench|codspeed|fuzz": "it measures or fuzzes",
    r"downstream|upstream|nightly|canary|msrv|lowest|oldest|minim(al|um)|\bmin[-_ ]": "it tries other versions",
}
# Secrets without which a check runs all the same.
OPTIONAL_SECRET = re.compile(r"^(GITHUB|GH|GITEA|FORGEJO)_TOKEN$|CODECOV|COVERALLS|TURBO_|NX_CLOUD|GRADLE_|DEVELOCITY")
NOT_FOR_PULL_REQUESTS = "pull requests do not run it"
MAY_FAIL = "it is allowed to fail"


@dataclass(frozen=True)
class Step:
    script: str
    directory: str  # from the repository's root, or empty
    variables: dict[str, str]  # from the workflow, the job and the step
    secrets: tuple[str, ...]  # the variables with a secret that the workflow, the job or the step sets for it


@dataclass
class Job:
    """One run of a job. Its expressions are evaluated, and its local actions are replaced by their steps."""

    source: str
    steps: list[Step] = field(default_factory=list)
    actions: list[str] = field(default_factory=list)  # the other actions that it uses
    services: list[str] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    named_variables: frozenset[str] = frozenset()  # those that the workflow's own scripts and expressions read


@dataclass
class Workflows:
    jobs: list[Job] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)


class _UnusableJobError(Exception):
    """A job is left out as a whole. The message is the reason."""


def read_workflows(root: Path) -> Workflows:
    """Returns the jobs that check a pull request. Where no workflow does, those that check a push take their place."""
    found = Workflows()
    workflows = {}
    paths = [path for directory in DIRECTORIES for path in sorted((root / directory).glob("*"))]
    for path in paths:
        if path.suffix not in (".yml", ".yaml"):
            continue
        source = str(path.relative_to(root))
        try:
            workflows[source] = read_yaml(path)
        except UserError as error:  # the forge does not run it either
            found.left_out.append(LeftOut("the workflow", source, str(error).replace(str(path), "it")))

    events = {source: _event_for_a_branch(workflow) for source, workflow in workflows.items()}
    for source, workflow in workflows.items():
        event = events[source]
        checks_base = "branches" in _triggers(workflow).get("push", {})
        # Such as a project whose only workflow for pull requests sets their labels.
        is_only_check = not any(events[other] and _runs_scripts(workflows[other]) for other in workflows)
        if event is None and checks_base and is_only_check:
            event = "push"
        if event:
            _Reader(root, found).read_workflow(source, workflow, _contexts(event), depth=0)
        elif not workflow.get("jobs"):
            found.left_out.append(LeftOut("the workflow", source, "it has no jobs"))
        elif "workflow_call" not in _triggers(workflow):
            found.left_out.append(LeftOut("the workflow", source, NOT_FOR_PULL_REQUESTS))
    return found


def _runs_scripts(workflow: dict[str, Any]) -> bool:
    jobs = [table(job) for job in table(workflow, "jobs").values()]
    return any("uses" in job or any("run" in step for step in tables(job.get("steps"))) for job in jobs)


def _triggers(workflow: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The events that start a workflow, each with its filters."""
    triggers = workflow.get("on")
    if isinstance(triggers, dict):
        return {event: table(filters) for event, filters in triggers.items()}
    return {event: {} for event in strings(triggers)}


def _event_for_a_branch(workflow: dict[str, Any]) -> str | None:
    """The event that starts the workflow when the code of a pull request's branch changes, if one does."""
    for event in ("pull_request", "merge_group", "push"):
        filters = _triggers(workflow).get(event)
        if filters is None:
            continue
        paths = strings(filters.get("paths"))
        if paths and all(path.startswith((".github/", ".gitea/", ".forgejo/")) for path in paths):
            continue
        types = strings(filters.get("types"))
        if event == "pull_request" and types and not {"opened", "synchronize"}.intersection(types):
            continue
        if event == "push" and "tags" in filters and not {"branches", "branches-ignore"}.intersection(filters):
            continue
        if event == "push" and not {"*", "**"}.intersection(strings(filters.get("branches", "**"))):
            continue
        return event
    return None


def _contexts(event: str) -> Contexts:
    """What expressions can know of a run for a person's ordinary branch."""
    pull_request = Partial(draft=False, merged=False, labels=[], user=Partial(login="someone"))
    pull_request["head"] = Partial(ref=BRANCH)
    repository = Partial(default_branch=f"default-{BRANCH}")
    github = Partial(
        event_name=event,
        event=Partial(action="synchronize", pull_request=pull_request, repository=repository, inputs={}),
        ref=f"refs/heads/{BRANCH}",
        ref_name=BRANCH,
        head_ref=BRANCH if event == "pull_request" else "",
        ref_protected=False,
        ref_type="branch",
        actor="someone",
        token=SECRET,
        workspace=WORKSPACE,
    )
    aliases = dict.fromkeys(("github", "gitea", "forgejo", "forge"), github)
    return {**aliases, "runner": Partial(os="Linux"), "secrets": SECRET, "inputs": {}, "env": Partial()}


@dataclass(frozen=True)
class _Reader:
    root: Path
    found: Workflows

    def read_workflow(self, path: str, workflow: dict[str, Any], contexts: Contexts, depth: int) -> None:
        contexts = _with_variables(contexts, workflow)
        for job_id, job in table(workflow, "jobs").items():
            try:
                self._read_job(path, workflow, job_id, table(job), contexts, depth)
            except (_UnusableJobError, UserError) as reason:
                self.found.left_out.append(LeftOut(f"the job {job_id}", path, str(reason)))

    def _read_job(
        self, path: str, workflow: dict[str, Any], job_id: str, job: dict[str, Any], contexts: Contexts, depth: int
    ) -> None:
        _require_a_check(string(workflow, "name") or Path(path).stem, job_id, job)
        if not may_hold(string(job, "if"), contexts):
            raise _UnusableJobError(NOT_FOR_PULL_REQUESTS)
        rows = matrix.combinations(table(job, "strategy").get("matrix"), contexts)
        rows = [row for row in rows if _is_on_linux(job, {**contexts, "matrix": row})]
        if not rows:
            raise _UnusableJobError("it does not run on Linux")
        rows = [row for row in rows if not _may_fail(job, {**contexts, "matrix": row})]
        if not rows:
            raise _UnusableJobError(MAY_FAIL)

        for group in matrix.by_task(rows):
            if "uses" in job:
                self._read_called_workflow(job, {**contexts, "matrix": group[0]}, depth)
                continue
            runs = [self._one_run(path, job_id, workflow, job, {**contexts, "matrix": row}) for row in group]
            # Often only one version lints.
            self.found.jobs.append(max(runs, key=lambda run: len(run.steps)))

    def _read_called_workflow(self, job: dict[str, Any], contexts: Contexts, depth: int) -> None:
        used = string(job, "uses")
        if not used.startswith("./"):
            raise _UnusableJobError(f"its steps are in another repository, in {used.partition('@')[0]}")
        if depth >= MAX_NESTING or not (self.root / used).is_file():
            raise _UnusableJobError(f"{used} is missing, or calls itself")
        workflow = read_yaml(self.root / used)
        declared = table(workflow, "on", "workflow_call", "inputs")
        inputs = {name: value_of(text, contexts) for name, text in _inputs(declared, job).items()}
        self.read_workflow(used.removeprefix("./"), workflow, {**contexts, "inputs": inputs}, depth + 1)

    def _one_run(
        self, path: str, job_id: str, workflow: dict[str, Any], job: dict[str, Any], contexts: Contexts
    ) -> Job:
        run = Job(f"{path}, job {job_id}", services=list(table(job, "services")))
        run.named_variables = frozenset(re.findall(r"(?:\$\{?|\benv\.)(\w+)", read_text(self.root / path)))
        contexts = _with_variables(contexts, job)
        defaults = table(workflow, "defaults", "run") | table(job, "defaults", "run")
        secrets = (*_secrets(workflow, contexts), *_secrets(job, contexts))
        run.steps += self._steps(run, tables(job.get("steps")), defaults, secrets, contexts, depth=0)
        return run

    def _steps(
        self,
        run: Job,
        steps: list[dict[str, Any]],
        defaults: dict[str, Any],
        outer_secrets: tuple[str, ...],
        outer_contexts: Contexts,
        depth: int,
    ) -> Iterator[Step]:
        for step in steps:
            contexts = _with_variables(outer_contexts, step)
            if not may_hold(string(step, "if"), contexts):
                continue
            secrets = (*outer_secrets, *_secrets(step, contexts))
            used = string(step, "uses")
            if used.startswith("./") and depth < MAX_NESTING:
                action = read_yaml(self.root / used / "action.yml") or read_yaml(self.root / used / "action.yaml")
                given = _inputs(table(action, "inputs"), step)
                inner = {**contexts, "inputs": {name: substitute(text, contexts) for name, text in given.items()}}
                inner_steps = tables(table(action, "runs").get("steps"))
                if inner_steps:
                    yield from self._steps(run, inner_steps, {}, secrets, inner, depth + 1)
                    continue

            if used:
                settings = table(step, "with")
                script = _script_of_action(run, step, contexts)
            else:
                settings = defaults | step
                script = substitute(string(step, "run"), contexts)
            if not script:
                continue
            shell = string(settings, "shell") or "bash"
            if _may_fail(step, contexts):
                run.left_out.append(LeftOut(f"`{script.strip()}`", run.source, MAY_FAIL))
            elif not re.match(r"(ba)?sh\b|\$\{\{", shell):
                run.left_out.append(LeftOut(f"`{script.strip()}`", run.source, f"it is a script for {shell}"))
            else:
                directory = substitute(string(settings, "working-directory"), contexts)
                yield Step(script, directory, dict(contexts["env"]), secrets)


def _require_a_check(workflow_name: str, job_id: str, job: dict[str, Any]) -> None:
    """Raises `_UnusableJobError` if a job is there for something other than checking the change."""
    job_name = f"{job_id} {re.sub(r'[$][{].*[}]', '', string(job, 'name'))}"
    is_named_a_check = CHECKING_NAME.search(job_id)
    publishes = PUBLISHING_NAME.search(job_name) and not is_named_a_check
    if PUBLISHING_NAME.search(workflow_name) and not CHECKING_NAME.search(f"{workflow_name} {job_name}"):
        publishes = True
    if publishes or PUBLISHING_NAME.match(job_id):
        raise _UnusableJobError(actions.PUBLISHES_REASON)
    if "environment" in job:
        raise _UnusableJobError("it deploys to an environment, or needs that one's secrets")
    for pattern, reason in OTHER_PURPOSES.items():
        if re.search(pattern, job_name, re.I) or re.match(pattern, workflow_name, re.I):
            raise _UnusableJobError(reason)


def _script_of_action(run: Job, step: dict[str, Any], contexts: Contexts) -> str | None:
    """The script that stands for a step's action. An action that has none is noted in `run`."""
    used = ACTION_SERVER.sub("", string(step, "uses").lower())
    action = used.partition("@")[0]
    inputs = {name: substitute(text, contexts) for name, text in _inputs({}, step).items()}
    if action == "actions/checkout" and inputs.get("path", ".") != ".":
        raise _UnusableJobError("it works on other repositories, or outside this one's directory")
    if action.startswith("github/codeql-action/init"):
        raise _UnusableJobError("it is CodeQL's analysis, which only GitHub can run")
    if action == "actions/download-artifact":
        raise _UnusableJobError("it needs the files of another job")
    script = actions.script_for(action, inputs)
    if script is None:
        run.actions.append(used)
        run.actions += [f"{action}@{inputs['toolchain']}"] if "toolchain" in inputs else []
        reason = actions.reason_to_leave_out(action)
        if reason:
            run.left_out.append(LeftOut(action, run.source, reason))
    return script


def _inputs(declared: dict[str, Any], caller: dict[str, Any]) -> dict[str, str]:
    """The inputs that a job or a step gives, over the declared defaults."""
    defaults = {name: string(table(declaration), "default") for name, declaration in declared.items()}
    given = table(caller, "with")
    return defaults | {name: string(given, name) for name in given}


def _with_variables(contexts: Contexts, holder: dict[str, Any]) -> Contexts:
    """The contexts, with the `env` of a workflow, a job or a step added."""
    own = table(holder, "env")
    variables = Partial(contexts["env"] | {name: substitute(string(own, name), contexts) for name in own})
    return {**contexts, "env": variables}


def _secrets(holder: dict[str, Any], contexts: Contexts) -> tuple[str, ...]:
    names = [name for name in table(holder, "env") if SECRET in contexts["env"][name]]
    return tuple(name for name in names if not OPTIONAL_SECRET.search(name))


def _is_on_linux(job: dict[str, Any], contexts: Contexts) -> bool:
    labels = [*strings(job.get("runs-on")), *strings(table(job, "runs-on").get("labels"))]
    if "uses" in job:  # the system is among its inputs, if it is anywhere
        labels = list(_inputs({}, job).values())
    texts = [substitute(label, contexts) for label in labels]
    return not any(OTHER_SYSTEM.search(text) and "ubuntu" not in text for text in texts)


def _may_fail(holder: dict[str, Any], contexts: Contexts) -> bool:
    return value_of(string(holder, "continue-on-error"), contexts) is True
