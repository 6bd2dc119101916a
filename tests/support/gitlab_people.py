"""What the stand-in for GitLab holds, and what people and CI do there."""

import hashlib
import itertools
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

ME = "owner"
GUEST, REPORTER, DEVELOPER, MAINTAINER, OWNER = 10, 20, 30, 40, 50
BODY = "## Acceptance Criteria\n- [ ] It works"

# Stricter than GitLab, which spares code and quotations, and knows only some names. Its rule for code has changed.
QUICK_ACTION = re.compile(r"^/(?!sequant\b)(\w+)(?: [^\n]*)?(?:\s*\n|$)", re.M)
DRAFT = re.compile(r"\s*(\[draft\]|\(draft\)|draft:)", re.I)
CLOSES = re.compile(
    r"\b(?:clos(?:e[sd]?|ing)|fix(?:e[sd]|ing)?|resolv(?:e[sd]?|ing)|implement(?:s|ed|ing)?):? +(?:issues? +)?#(\d+)",
    re.I,
)
TASK = re.compile(r"^- \[([ x])\] (.+)", re.M)
MADE_UP_COMMIT = "f" * 40  # the head of a branch that git does not have
UNFINISHED = ("running", "pending", "created")


@dataclass(eq=False)
class Space:
    """A project: the one under test, a fork, or one that an issue is moved to."""

    id: int
    path: str
    visibility: str = "private"
    members: dict = field(default_factory=dict)  # the access levels, by username
    forked_from: "Space | None" = None
    tips: dict = field(default_factory=dict)  # of a fork's branches, unless git has them
    issues: dict = field(default_factory=dict)
    settings: dict = field(default_factory=dict)  # further fields of its description
    old_path: str | None = None


@dataclass(eq=False)
class Note:
    id: int
    author: str
    body: str
    created_at: str
    updated_at: str
    discussion: str
    type: str | None = None
    system: bool = False
    internal: bool | None = False
    imported: bool = False
    hidden: bool = False  # from the token, as is a mention in a private project
    resolved: bool = False
    position: dict | None = None
    emojis: list = field(default_factory=list)


@dataclass(eq=False, kw_only=True)
class Item:
    """What issues and merge requests have in common."""

    id: int
    iid: int
    space: Space
    title: str
    description: str | None
    author: str
    updated_at: str
    created_at: str
    state: str = "opened"
    closed_at: str | None = None
    imported: bool = False
    labels: list = field(default_factory=list)
    label_events: list = field(default_factory=list)
    notes: list = field(default_factory=list)


@dataclass(eq=False, kw_only=True)
class Issue(Item):
    kind, noteable_type = "issues", "Issue"
    confidential: bool = False
    state_events: list = field(default_factory=list)  # each is a state and a time
    links: list = field(default_factory=list)  # each is a type and an issue
    moved_to: "Issue | None" = None
    duplicate_of: "Issue | None" = None


@dataclass(eq=False, kw_only=True)
class MergeRequest(Item):
    kind, noteable_type = "merge_requests", "MergeRequest"
    source: Space | None
    source_branch: str
    target_branch: str
    sha: str | None = None
    merged_at: str | None = None
    merge_commit_sha: str | None = None
    squash_commit_sha: str | None = None
    files: list = field(default_factory=list)  # each is an old path and a new one
    subjects: list = field(default_factory=list)
    allow_collaboration: bool = False
    reviewers: list = field(default_factory=list)
    head_pipeline: "Pipeline | None" = None  # stays after a push, until the next one is made


@dataclass(eq=False)
class Job:
    """A job that a runner runs, one that triggers a pipeline, or a status that another service has posted."""

    id: int
    name: str
    status: str
    kind: str = "job"  # or "trigger", or "status"
    allow_failure: bool = False
    failure_reason: str = "script_failure"
    log: str = ""
    description: str | None = None
    retried: bool = False
    downstream: "Pipeline | None" = None


@dataclass(eq=False)
class Pipeline:
    id: int
    space: Space
    sha: str
    ref: str
    source: str = "push"
    jobs: list = field(default_factory=list)
    forced_status: str | None = None  # as when its configuration is invalid

    @property
    def status(self):
        current = [job for job in self.jobs if not job.retried]
        statuses = {job.status for job in current if not job.allow_failure or job.status in UNFINISHED}
        if self.forced_status:
            return self.forced_status
        for status in ("running", "pending", "failed", "canceled", "manual", "created"):
            if status in statuses:
                return status
        if all(job.status in ("skipped", "manual") for job in current):
            return "skipped"
        return "success"


def notes_of_edit(old, new):
    """If a box is ticked or cleared, the system notes tell of nothing else."""
    notes = []
    for (old_box, old_text), (box, text) in zip(TASK.findall(old), TASK.findall(new), strict=False):
        if text == old_text and box != old_box:
            status = "completed" if box == "x" else "incomplete"
            notes.append(f"marked the checklist item **{text}** as {status}")
    return notes or ["changed the description"]


class People:
    """An issue is named by its number. A merge request is the object that `merge_request_of` returns."""

    def __init__(self, project, path):
        self.project = project
        self.ids = itertools.count(1000)
        self.home = Space(7, path, members={ME: OWNER})
        self.spaces = [self.home]
        self.merge_requests, self.pipelines, self.events = [], [], []
        self.user_ids, self.bots = {}, set()
        self.awaiting = set()  # the members whom no owner has approved yet
        self.parents = {}  # of the commits that GitLab makes for merged results
        self.uploads = {}
        self.protected = {}  # by pattern, the lowest role that may push. With 0, nobody may
        self.push_rule = None
        self.premium = True
        self.quick_actions = []  # each that has run, with who ran it
        self._last_stamp = datetime.min.replace(tzinfo=UTC)

    @property
    def issues(self):
        return self.home.issues

    def stamp(self):
        self._last_stamp = max(datetime.now(UTC), self._last_stamp + timedelta(milliseconds=1))
        return self._last_stamp.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def user_id(self, username):
        return self.user_ids.setdefault(username, len(self.user_ids) + 1)

    def touch(self, item):
        item.updated_at = self.stamp()

    # Projects

    def add_space(self, path, **fields):
        self.spaces.append(Space(next(self.ids), path, **fields))
        return self.spaces[-1]

    def add_fork(self, namespace, **tips):
        """Its namespace is its owner. The branches of the one in `me` are those of `Project.fork`."""
        owner = ME if namespace == "me" else namespace
        path = f"{namespace}/{self.home.path.rpartition('/')[2]}"
        return self.add_space(path, visibility="public", members={owner: OWNER}, forked_from=self.home, tips=tips)

    def rename_project(self, path):
        self.home.old_path, self.home.path = self.home.path, path

    def tip(self, space, branch):
        if space is self.home:
            return self.project.tip(branch)
        if space.path.startswith("me/") and not space.tips:
            return self.project.tip_in_fork(branch) or None
        return space.tips.get(branch)

    def upload(self, name, content):
        """Return the address that GitLab's editor puts in the text."""
        secret = hashlib.sha256(content).hexdigest()[:32]
        self.uploads[secret, name] = content
        return f"/uploads/{secret}/{name}"

    # Text

    def saved(self, item, text, by):
        """Run the quick actions in a text, and return what GitLab keeps of it."""

        def run(match):
            self.quick_actions.append((by, match[0].strip()))
            if match[1].lower() == "close":
                item.state = "closed"
            return ""

        if text is None:
            return None
        return QUICK_ACTION.sub(run, text.replace("\r", "")).rstrip()

    def add_note(self, item, by, body, *, discussion=None, **fields):
        """Return None for a note that holds nothing but quick actions."""
        id, now = next(self.ids), self.stamp()
        if not fields.get("system"):
            body = self.saved(item, body, by)
        if not body:
            return None
        note = Note(id, by, body, now, now, discussion or hashlib.sha1(str(id).encode()).hexdigest(), **fields)
        item.notes.append(note)
        self.touch(item)
        if not note.system:
            self.events.append((item, note))
        return note

    def edit_note(self, item, note, body):
        note.body, note.updated_at = self.saved(item, body, note.author), self.stamp()
        self.touch(item)

    def edit(self, item, by=ME, *, title=None, description=None):
        if title not in (None, item.title):
            old, new = (f'<code class="idiff">{each}</code>' for each in (item.title, title))
            self.add_note(item, by, f"<p>changed title from {old} to {new}</p>", system=True)
            item.title = title.strip()
        if description not in (None, item.description):
            notes = notes_of_edit(item.description or "", description)
            item.description = self.saved(item, description, by)
            for body in notes:
                self.add_note(item, by, body, system=True)

    def set_label(self, item, name, by, action):
        if (name in item.labels) == (action == "add"):
            return
        item.labels = sorted({*item.labels} ^ {name})
        item.label_events.append((next(self.ids), by, name, action, self.stamp()))
        self.touch(item)

    # Issues

    def add_issue(self, number, title="Add a feature", body=BODY, *, by=ME, blocked_by=(), space=None, **fields):
        """If there is one of that number, its text is replaced."""
        space = space or self.home
        if number in space.issues:
            self.edit(space.issues[number], by, title=title, description=body)
            return space.issues[number]
        text = {"title": title, "description": body, "author": by, "updated_at": self.stamp()}
        text["created_at"] = text["updated_at"]
        issue = space.issues[number] = Issue(id=next(self.ids), iid=number, space=space, **text, **fields)
        for other in blocked_by:
            self.link(issue, "is_blocked_by", self.issues[other])
        return issue

    def link(self, issue, type, other):
        opposite = {"is_blocked_by": "blocks", "blocks": "is_blocked_by"}.get(type, type)
        issue.links.append((type, other))
        other.links.append((opposite, issue))

    def add_comment(self, number, by, body, **fields):
        """It goes to where the issue is now."""
        issue = self.issues[number]
        return self.add_note(issue.moved_to or issue, by, body, **fields)

    def label(self, number, name="sequant", by=ME, action="add"):
        self.set_label(self.issues[number], name, by, action)

    def close_issue(self, number, duplicate_of=None):
        issue = self.issues[number]
        issue.state, issue.closed_at = "closed", self.stamp()
        issue.duplicate_of = self.issues.get(duplicate_of)
        issue.state_events.append(("closed", issue.closed_at))
        self.touch(issue)

    def reopen_issue(self, number):
        issue = self.issues[number]
        issue.state, issue.closed_at = "opened", None
        issue.state_events.append(("reopened", self.stamp()))
        self.touch(issue)

    def delete_issue(self, number):
        del self.issues[number]

    def move_issue(self, number, to, new_number):
        """GitLab copies it and closes the original. The note names the copy as briefly as it can."""
        old = self.issues[number]
        space = next((each for each in self.spaces if each.path == to), None)
        space = space or self.add_space(to, members=self.home.members)
        old.moved_to = self.add_issue(new_number, old.title, old.description, by=old.author, space=space)
        old.moved_to.notes = list(old.notes)
        reference = to
        if to.rpartition("/")[0] == self.home.path.rpartition("/")[0]:
            reference = to.rpartition("/")[2]
        self.add_note(old, ME, f"moved to {reference}#{new_number}", system=True)
        self.close_issue(number)
        return old.moved_to

    def bodies(self, item):
        return [note.body for note in item.notes if not note.system]

    # Merge requests

    def add_merge_request(self, branch, *, title="A change", description=None, by=ME, source=None, **fields):
        source = source or self.home
        fields = {"target_branch": "main"} | fields
        request = MergeRequest(
            id=next(self.ids),
            iid=len(self.merge_requests) + 1,
            space=self.home,
            title=title.strip(),
            description=None,
            author=by,
            created_at=self.stamp(),
            updated_at=self.stamp(),
            source=source,
            source_branch=branch,
            **fields,
        )
        request.description = self.saved(request, description, by)
        request.sha = request.sha or self.tip(source, branch)
        self.merge_requests.append(request)
        return request

    def merge_request_of(self, issue):
        """Return the latest from the branch of the issue with that number."""
        return [each for each in self.merge_requests if f"/{issue}-" in each.source_branch][-1]

    def closed_by(self, request):
        """Return the issues that its merge closes."""
        if request.target_branch != "main":
            return []
        numbers = map(int, CLOSES.findall(f"{request.title}\n{request.description}"))
        return [self.issues[number] for number in dict.fromkeys(numbers) if number in self.issues]

    def notice_pushes(self):
        """Git tells the stand-in nothing, so it looks before it answers."""
        open_ones = [each for each in self.merge_requests if each.state == "opened" and each.source]
        tips = self.project.tips() if open_ones else {}
        for request in open_ones:
            tip = tips.get(request.source_branch)
            if request.source is not self.home:
                tip = self.tip(request.source, request.source_branch)
            if tip and tip != request.sha:
                request.sha = tip
                self.add_note(request, ME, "added 1 commit", system=True)

    def close_merge_request(self, request, *, merged=False):
        self.notice_pushes()
        if merged:
            request.state, request.merged_at = "merged", self.stamp()
        else:
            request.state, request.closed_at = "closed", self.stamp()
        self.touch(request)
        if hasattr(self.project, "git") and request.source is self.home and request.sha != MADE_UP_COMMIT:
            ref = f"refs/merge-requests/{request.iid}/head"
            self.project.git("update-ref", ref, request.sha, cwd=self.project.remote)

    def mark_merged(self, request, merge_commit_sha=None, squash_commit_sha=None):
        """The API says that it was merged, and its issues are closed. No branch changes."""
        self.close_merge_request(request, merged=True)
        request.merge_commit_sha, request.squash_commit_sha = merge_commit_sha, squash_commit_sha
        for issue in self.closed_by(request):
            self.close_issue(issue.iid)
        return request

    def merge(self, request, how="squash", *, delete_branch=True):
        """What is stacked on it is retargeted, if its branch is deleted."""
        self.notice_pushes()
        self.project.merge(request.sha, request.target_branch, how)
        self.mark_merged(request, merge_commit_sha=self.project.tip(request.target_branch))
        if delete_branch:
            for other in self.merge_requests:
                if other.state == "opened" and other.target_branch == request.source_branch:
                    other.target_branch = request.target_branch
                    self.touch(other)
            self.project.delete(request.source_branch)

    # Reviews

    def thread(self, request, text, by=ME, *, path="app.txt", line=1, old_line=None, **fields):
        """Return the first note of a new thread. Without a path it is about the whole merge request."""
        if path is None:
            return self.add_note(request, by, text, type="DiscussionNote", **fields)
        self.notice_pushes()
        base = self.tip(self.home, request.target_branch)
        position = {"base_sha": base, "start_sha": base, "head_sha": request.sha, "old_path": path, "new_path": path}
        position |= {"position_type": "text" if line or old_line else "file", "old_line": old_line, "new_line": line}
        return self.add_note(request, by, text, type="DiffNote", position=position | {"line_range": None}, **fields)

    def reply(self, request, first, text, by=ME):
        """A reply makes a thread of a plain comment."""
        first.type = first.type or "DiscussionNote"
        inherited = {"type": first.type, "position": first.position, "internal": first.internal}
        return self.add_note(request, by, text, discussion=first.discussion, **inherited)

    def replies(self, request, first):
        return [note.body for note in request.notes if note.discussion == first.discussion and note is not first]

    def resolve(self, request, first):
        """That counts as an edit of each note."""
        for note in request.notes:
            if note.discussion == first.discussion:
                note.resolved, note.updated_at = True, self.stamp()
        self.touch(request)

    def review(self, request, summary="", *remarks, by=ME, verdict="left review comments"):
        """A remark is a path, a line and a text. The verdict may be "requested changes", or an approval's note."""
        for path, line, text in remarks:
            self.thread(request, text, by, path=path, line=line)
        self.add_note(request, by, summary)
        self.add_note(request, by, verdict, system=True)

    # CI

    def pipeline(self, request, kind="branch"):
        """Start one for the head. It is a "branch" pipeline, a "detached" one, or one for the "merged" result."""
        self.notice_pushes()
        pipeline = Pipeline(next(self.ids), request.source, request.sha, request.source_branch)
        if kind != "branch":
            pipeline.source, pipeline.ref = "merge_request_event", f"refs/merge-requests/{request.iid}/head"
        if kind == "merged":
            pipeline.space, pipeline.ref = self.home, f"refs/merge-requests/{request.iid}/merge"
            pipeline.sha = hashlib.sha1(str(pipeline.id).encode()).hexdigest()
            self.parents[pipeline.sha] = [self.tip(self.home, request.target_branch), request.sha]
        self.pipelines.append(pipeline)
        request.head_pipeline = pipeline
        return pipeline

    def job(self, pipeline, name, status, **fields):
        """One of the same name counts as retried from now on."""
        for earlier in pipeline.jobs:
            earlier.retried = earlier.retried or earlier.name == name
        pipeline.jobs.append(Job(next(self.ids), name, status, **fields))
        return pipeline.jobs[-1]

    def trigger(self, pipeline, name, status="success", space=None, **fields):
        """Return the pipeline that a new trigger job starts. That job passes at once, unless it is set to wait."""
        downstream = Pipeline(next(self.ids), pipeline.space, pipeline.sha, pipeline.ref, "parent_pipeline")
        if space:
            downstream = Pipeline(downstream.id, space, "d" * 40, "main", "pipeline")
        self.pipelines.append(downstream)
        self.job(pipeline, name, status, kind="trigger", downstream=downstream, **fields)
        return downstream

    def ci(self, request, status, name="build", **fields):
        """Put a job in the pipeline of the head, which is started if there is none."""
        self.notice_pushes()
        pipeline = request.head_pipeline
        if pipeline is None or pipeline.sha != request.sha:
            pipeline = self.pipeline(request)
        return self.job(pipeline, name, status, **fields)
