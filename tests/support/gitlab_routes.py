"""The routes of the stand-in for GitLab. Each lists the parameters that it takes, which GitLab's own route has too."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase

from tests.support.gitlab_people import DEVELOPER, DRAFT, MAINTAINER, REPORTER, People

ITEM = "/projects/:space/:kind/:iid"
ROUTES = []


class Refusal(Exception):
    def __init__(self, status, message, headers=None):
        self.status, self.message, self.headers = status, message, headers or {}


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    parameters: frozenset
    answer: object

    def match(self, method, path):
        """Return the values in the path, which is still escaped. So a `/` in a value must be."""
        pattern = self.path.replace(":kind", "(?P<kind>issues|merge_requests)")
        found = re.fullmatch(re.sub(r":(\w+)", r"(?P<\1>[^/]+)", pattern), path)
        if method != self.method or found is None:
            return None
        return found.groupdict()


def route(method, path, parameters=""):
    def register(answer):
        ROUTES.append(Route(method, path, frozenset(parameters.split()), answer))
        return answer

    return register


def found(value, name):
    if value is None:
        raise Refusal(404, f"404 {name} Not Found")
    return value


def with_id(items, id, name):
    return found(next((each for each in items if each.id == int(id)), None), name)


class Routes(People):
    """Each route is given the project, and the other values of its path and parameters by name."""

    url: str
    login: str
    scopes: list | None  # None for an OAuth token, which is no personal access token

    def role(self, space):
        return space.members.get(self.login, 0)

    def require(self, space, role):
        if self.role(space) < role:
            raise Refusal(403, "403 Forbidden")

    def item(self, space, kind, iid):
        if kind == "issues":
            return found(space.issues.get(int(iid)), "Issue")
        requests = self.merge_requests if space is self.home else []
        return found(next((each for each in requests if each.iid == int(iid)), None), "Merge Request")

    # Users and projects

    def shown_user(self, name):
        return {"id": self.user_id(name), "username": name, "name": name.title(), "state": "active"}

    @route("GET", "/user")
    def own_user(self):
        return self.user(self.user_id(self.login))

    @route("GET", "/users/:id")
    def user(self, id):
        name = found(next((name for name, known in self.user_ids.items() if known == int(id)), None), "User")
        return self.shown_user(name) | {"bot": name in self.bots}

    @route("GET", "/users", "username")
    def users(self, username):
        return [self.shown_user(name) for name in {*self.user_ids, *self.home.members} if name == username.lower()]

    @route("GET", "/personal_access_tokens/self")
    def own_token(self):
        if self.scopes is None:
            raise Refusal(400, "400 Bad request - This endpoint requires token type to be a personal access token")
        return {"id": 1, "scopes": self.scopes, "active": True, "expires_at": None}

    @route("GET", "/projects/:space")
    def shown_space(self, space):
        shown = {"id": space.id, "path_with_namespace": space.path, "web_url": f"{self.url}/{space.path}"}
        shown |= {"visibility": space.visibility, "default_branch": "main", "archived": False}
        shown |= {f"{feature}_access_level": "enabled" for feature in ("issues", "merge_requests", "builds")}
        return shown | {"autoclose_referenced_issues": True} | space.settings

    @route("GET", "/projects/:space/forks", "min_access_level")
    def forks(self, space, min_access_level=0):
        forks = [each for each in self.spaces if each.forked_from is space]
        return [self.shown_space(each) for each in forks if self.role(each) >= int(min_access_level)]

    @route("GET", "/projects/:space/members/all/:id")
    def member(self, space, id):
        name = found(next((name for name in space.members if self.user_id(name) == int(id)), None), "Member")
        shown = self.shown_user(name) | {"access_level": space.members[name]}
        if self.premium:
            shown["membership_state"] = "awaiting" if name in self.awaiting else "active"
        return shown

    @route("GET", "/projects/:space/labels", "search")
    def labels(self, space, search=""):
        names = sorted({name for issue in space.issues.values() for name in issue.labels})
        return [{"id": id, "name": name} for id, name in enumerate(names) if search.lower() in name.lower()]

    @route("GET", "/projects/:space/uploads/:secret/:name")
    def uploaded_file(self, space, secret, name):
        return found(self.uploads.get((secret, name)) if space is self.home else None, "Upload")

    # The repository

    @route("GET", "/projects/:space/repository/branches/:name")
    def branch(self, space, name):
        commit = found(self.tip(space, name), "Branch")
        roles = [role for pattern, role in self.protected.items() if fnmatchcase(name, pattern)]
        can_push = any(0 < role <= self.role(space) for role in roles or [DEVELOPER])
        return {"name": name, "commit": {"id": commit}, "protected": bool(roles), "can_push": can_push}

    @route("GET", "/projects/:space/protected_branches")
    def protected_branches(self, space):
        return [
            {"id": id, "name": name, "push_access_levels": [{"access_level": role, "deploy_key_id": None}]}
            for id, (name, role) in enumerate(self.protected.items())
        ]

    @route("GET", "/projects/:space/push_rule")
    def shown_push_rule(self, space):
        if not self.premium:
            raise Refusal(404, "404 Not Found")
        self.require(space, MAINTAINER)
        return self.push_rule

    @route("GET", "/projects/:space/repository/files/:path/raw", "ref")
    def raw_file(self, space, path, ref):
        if not hasattr(self.project, "git") or path not in self.project.files(ref):
            raise Refusal(404, "404 File Not Found")
        return self.project.git("show", f"{ref}:{path}", cwd=self.project.remote).encode()

    @route("GET", "/projects/:space/repository/commits/:sha")
    def commit(self, space, sha):
        return {"id": sha, "parent_ids": self.parents.get(sha, [])}

    @route("GET", "/projects/:space/repository/commits/:sha/merge_requests")
    def merge_requests_with(self, space, sha):
        self.notice_pushes()
        return [self.shown_merge_request(each) for each in self.merge_requests if each.sha == sha]

    # Issues and merge requests

    def web_url(self, item):
        return f"{self.url}/{item.space.path}/-/{item.kind}/{item.iid}"

    def shown_item(self, item):
        fields = ("id", "iid", "title", "description", "state", "updated_at", "closed_at", "labels", "imported")
        sign = "#" if item.kind == "issues" else "!"
        return {name: getattr(item, name) for name in fields} | {
            "project_id": item.space.id,
            "created_at": item.created_at,
            "author": self.shown_user(item.author),
            "web_url": self.web_url(item),
            "references": {"short": f"{sign}{item.iid}", "full": f"{item.space.path}{sign}{item.iid}"},
        }

    def shown_issue(self, issue):
        original = issue.duplicate_of
        address = original and f"{self.url}/api/v4/projects/{original.space.id}/issues/{original.iid}"
        return self.shown_item(issue) | {
            "confidential": issue.confidential,
            "moved_to_id": issue.moved_to and issue.moved_to.id,
            "_links": {"closed_as_duplicate_of": address},
        }

    def shown_merge_request(self, request):
        shown = {name: getattr(request, name) for name in ("source_branch", "target_branch", "sha", "merged_at")}
        shown |= {"source_project_id": request.source and request.source.id, "target_project_id": request.space.id}
        shown |= {"draft": bool(DRAFT.match(request.title)), "reviewers": list(map(self.shown_user, request.reviewers))}
        shown |= {"merge_commit_sha": request.merge_commit_sha, "squash_commit_sha": request.squash_commit_sha}
        if request.source is not request.space:
            shown["allow_collaboration"] = request.allow_collaboration
        return self.shown_item(request) | shown

    def listed(self, items, state="all", order_by="created_at", sort="desc"):
        assert state in ("all", "opened", "closed", "merged", "locked")
        order = {"created_at": lambda item: item.id, "updated_at": lambda item: item.updated_at}[order_by]
        return sorted((item for item in items if state in ("all", item.state)), key=order, reverse=sort == "desc")

    @route("GET", "/projects/:space/issues", "state order_by sort labels")
    def list_issues(self, space, labels=None, **options):
        """Names of labels are compared with their case, but for the two that mean something else."""
        if space.settings.get("issues_access_level") == "disabled":
            raise Refusal(403, "403 Forbidden")
        issues = space.issues.values()
        if labels and labels.lower() in ("none", "any"):
            issues = [issue for issue in issues if bool(issue.labels) == (labels.lower() == "any")]
        elif labels:
            issues = [issue for issue in issues if set(labels.split(",")) <= set(issue.labels)]
        return [self.shown_issue(issue) for issue in self.listed(issues, **options)]

    @route("GET", "/projects/:space/issues/:iid")
    def issue(self, space, iid):
        return self.shown_issue(self.item(space, "issues", iid))

    @route("PUT", "/projects/:space/issues/:iid", "add_labels remove_labels")
    def update_issue(self, space, iid, **changes):
        self.require(space, REPORTER)
        issue = self.item(space, "issues", iid)
        self.run_stored_quick_actions(issue)
        self.change_labels(issue, **changes)
        return self.issue(space, iid)

    def run_stored_quick_actions(self, item):
        """An update without a description is taken to have the stored one."""
        self.saved(item, item.description, self.login)

    def change_labels(self, item, add_labels="", remove_labels=""):
        for action, names in (("add", add_labels), ("remove", remove_labels)):
            for name in filter(None, names.split(",")):
                self.set_label(item, name, self.login, action)

    @route("GET", "/projects/:space/issues/:iid/links")
    def links(self, space, iid):
        return [
            self.shown_issue(other) | {"issue_link_id": other.id, "link_type": type if self.premium else "relates_to"}
            for type, other in self.item(space, "issues", iid).links
        ]

    @route("GET", "/projects/:space/issues/:iid/resource_label_events")
    def label_events(self, space, iid):
        return [
            {"id": id, "user": self.shown_user(by), "label": {"name": name}, "action": action, "created_at": at}
            for id, by, name, action, at in self.item(space, "issues", iid).label_events
        ]

    @route("GET", "/projects/:space/issues/:iid/resource_state_events")
    def state_events(self, space, iid):
        return [{"state": state, "created_at": at} for state, at in self.item(space, "issues", iid).state_events]

    @route("GET", "/projects/:space/issues/:iid/closed_by")
    def closing_merge_requests(self, space, iid):
        """They may be in any state."""
        issue = self.item(space, "issues", iid)
        return [self.shown_merge_request(each) for each in self.merge_requests if issue in self.closed_by(each)]

    @route("GET", "/projects/:space/merge_requests/:iid/closes_issues")
    def closed_issues(self, space, iid):
        return [self.shown_issue(issue) for issue in self.closed_by(self.item(space, "merge_requests", iid))]

    @route("GET", "/projects/:space/merge_requests/:iid/diffs")
    def diffs(self, space, iid):
        files = self.item(space, "merge_requests", iid).files
        return [{"old_path": old, "new_path": new, "renamed_file": old != new} for old, new in files]

    @route("GET", "/projects/:space/merge_requests/:iid/commits")
    def merge_request_commits(self, space, iid):
        subjects = self.item(space, "merge_requests", iid).subjects
        return [{"title": subject, "message": f"{subject}\n\nWhy.\n"} for subject in reversed(subjects)]

    @route("GET", "/projects/:space/merge_requests", "state order_by sort source_branch")
    def list_merge_requests(self, space, source_branch=None, **options):
        self.notice_pushes()
        requests = [each for each in self.merge_requests if source_branch in (None, each.source_branch)]
        return [self.shown_merge_request(each) for each in self.listed(requests, **options) if each.space is space]

    @route("GET", "/projects/:space/merge_requests/:iid")
    def merge_request(self, space, iid):
        """No list has the pipeline."""
        self.notice_pushes()
        request = self.item(space, "merge_requests", iid)
        return self.shown_merge_request(request) | {"head_pipeline": self.shown_pipeline(request.head_pipeline)}

    @route(
        "POST",
        "/projects/:space/merge_requests",
        "title description source_branch target_branch target_project_id allow_collaboration",
    )
    def create_merge_request(self, space, source_branch, target_branch, target_project_id=None, **fields):
        """It is posted to the project that has the branch. As in older versions, the branch need not exist."""
        self.require(space, DEVELOPER)
        if int(target_project_id or space.id) != self.home.id:
            raise AssertionError("the merge request would be opened in the fork")
        if len(fields["title"]) > 255:
            raise Refusal(400, {"title": ["is too long (maximum is 255 characters)"]})
        for other in self.listed(self.merge_requests, "opened"):
            if (other.source, other.source_branch, other.target_branch) == (space, source_branch, target_branch):
                message = f"Another open merge request already exists for this source branch: !{other.iid}"
                raise Refusal(409, [message])
        fields |= {"by": self.login, "source": space, "target_branch": target_branch}
        return self.merge_request(self.home, self.add_merge_request(source_branch, **fields).iid)

    @route("PUT", "/projects/:space/merge_requests/:iid", "title description target_branch add_labels reviewer_ids")
    def update_merge_request(self, space, iid, title=None, description=None, **changes):
        """`reviewer_ids` replaces the reviewers. The free tier keeps only the first."""
        request = self.item(space, "merge_requests", iid)
        if request.author != self.login:
            self.require(space, DEVELOPER)
        if description is None:
            self.run_stored_quick_actions(request)
        self.edit(request, self.login, title=title, description=description)
        request.target_branch = changes.pop("target_branch", request.target_branch)
        if "reviewer_ids" in changes:
            names = [self.user(id)["username"] for id in changes.pop("reviewer_ids")]
            request.reviewers = [name for name in names if name in space.members][: None if self.premium else 1]
        self.change_labels(request, **changes)
        self.touch(request)
        return self.merge_request(space, iid)

    # Notes

    def shown_note(self, item, note):
        fields = ("id", "type", "body", "created_at", "updated_at", "system", "internal", "imported")
        shown = {name: getattr(note, name) for name in fields} | {"author": self.shown_user(note.author)}
        shown |= {"noteable_type": item.noteable_type, "noteable_iid": item.iid, "project_id": item.space.id}
        shown["resolvable"] = item.kind == "merge_requests" and not note.system
        if shown["resolvable"]:
            shown["resolved"] = note.resolved
        if note.position:
            shown["position"] = note.position
        return shown

    def posted(self, item, note):
        if note is None:
            return 202, {"commands_changes": {}, "summary": []}
        return self.shown_note(item, note)

    @route("GET", f"{ITEM}/notes", "sort")
    def notes(self, space, kind, iid, sort="desc"):
        item = self.item(space, kind, iid)
        notes = item.notes if sort == "asc" else reversed(item.notes)
        return [None if note.hidden else self.shown_note(item, note) for note in notes]

    @route("POST", f"{ITEM}/notes", "body")
    def create_note(self, space, kind, iid, body):
        item = self.item(space, kind, iid)
        return self.posted(item, self.add_note(item, self.login, body))

    @route("GET", f"{ITEM}/notes/:id")
    def note(self, space, kind, iid, id):
        item = self.item(space, kind, iid)
        return self.shown_note(item, with_id(item.notes, id, "Note"))

    @route("PUT", f"{ITEM}/notes/:id", "body")
    def update_note(self, space, kind, iid, id, body):
        item = self.item(space, kind, iid)
        note = with_id(item.notes, id, "Note")
        if note.author != self.login:
            self.require(space, MAINTAINER)
        self.edit_note(item, note, body)
        return self.shown_note(item, note)

    @route("POST", f"{ITEM}/notes/:id/award_emoji", "name")
    def award_emoji(self, space, kind, iid, id, name):
        note = with_id(self.item(space, kind, iid).notes, id, "Note")
        if name in note.emojis:
            raise Refusal(404, "404 Award Emoji Name has already been taken Not Found")
        note.emojis.append(name)
        return {"id": next(self.ids), "name": name}

    @route("GET", "/projects/:space/merge_requests/:iid/discussions")
    def discussions(self, space, iid):
        request = self.item(space, "merge_requests", iid)
        by_id = {}
        for note in request.notes:
            empty = {"id": note.discussion, "individual_note": note.type is None, "notes": []}
            by_id.setdefault(note.discussion, empty)["notes"].append(self.shown_note(request, note))
        return list(by_id.values())

    @route("POST", "/projects/:space/merge_requests/:iid/discussions/:id/notes", "body")
    def create_reply(self, space, iid, id, body):
        request = self.item(space, "merge_requests", iid)
        first = found(next((note for note in request.notes if note.discussion == id), None), "Discussion")
        return self.posted(request, self.reply(request, first, body, self.login))

    @route("GET", "/projects/:space/events", "action")
    def comment_events(self, space, action):
        """An edit makes no event, though an event has the note as it is now."""
        assert action == "commented"
        return [
            {"id": note.id, "action_name": "commented on", "target_type": note.type or "Note"}
            | {"created_at": note.created_at, "note": self.shown_note(item, note)}
            for item, note in reversed(self.events)
            if item.space is space and note in item.notes
        ]

    # CI

    def pipelines_of(self, space):
        if space.settings.get("builds_access_level", "enabled") != "enabled":
            raise Refusal(403, "403 Forbidden")
        return [each for each in self.pipelines if each.space is space]

    def shown_pipeline(self, pipeline):
        if pipeline is None:
            return None
        shown = {name: getattr(pipeline, name) for name in ("id", "sha", "ref", "status", "source")}
        address = f"{self.url}/{pipeline.space.path}/-/pipelines/{pipeline.id}"
        return shown | {"project_id": pipeline.space.id, "web_url": address}

    def shown_jobs(self, space, id, kind):
        shown = []
        for job in reversed(with_id(self.pipelines_of(space), id, "Pipeline").jobs):
            if job.kind == kind and not job.retried:
                shown.append({name: getattr(job, name) for name in ("id", "name", "status", "allow_failure")})
                shown[-1]["web_url"] = f"{self.url}/{space.path}/-/jobs/{job.id}"
                if job.status == "failed":
                    shown[-1]["failure_reason"] = job.failure_reason
                if kind == "trigger":
                    shown[-1]["downstream_pipeline"] = self.shown_pipeline(job.downstream)
        return shown

    @route("GET", "/projects/:space/pipelines", "sha")
    def list_pipelines(self, space, sha=None):
        """Child pipelines are left out."""
        pipelines = [each for each in self.pipelines_of(space) if each.source != "parent_pipeline"]
        return [self.shown_pipeline(each) for each in reversed(pipelines) if sha in (None, each.sha)]

    @route("GET", "/projects/:space/pipelines/:id/jobs")
    def jobs(self, space, id):
        return self.shown_jobs(space, id, "job")

    @route("GET", "/projects/:space/pipelines/:id/bridges")
    def bridges(self, space, id):
        return self.shown_jobs(space, id, "trigger")

    @route("GET", "/projects/:space/repository/commits/:sha/statuses")
    def statuses(self, space, sha):
        """The jobs of all its pipelines are among them."""
        return [
            {name: getattr(job, name) for name in ("id", "name", "status", "allow_failure", "description")}
            | {"target_url": None, "pipeline_id": pipeline.id}
            for pipeline in self.pipelines_of(space)
            for job in pipeline.jobs
            if pipeline.sha == sha and not job.retried
        ]

    @route("GET", "/projects/:space/jobs/:id/trace")
    def trace(self, space, id):
        jobs = [job for pipeline in self.pipelines_of(space) for job in pipeline.jobs if job.kind == "job"]
        return with_id(jobs, id, "Job").log.encode()
