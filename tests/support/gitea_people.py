"""What people do in a repository of their own on the real Gitea. See `tests/contracts/platforms.py` for the methods."""

import base64
import time
import uuid
from datetime import UTC, datetime
from functools import cached_property
from urllib.parse import quote, urlsplit

from sequantd.model.refs import Repo
from tests.support.gitea_runner import Runner, workflow
from tests.support.machine import eventually

EVENTS = {"commented": "COMMENT", "approved": "APPROVED", "changes_requested": "REQUEST_CHANGES", "pending": "PENDING"}
RESULTS = {"passed": "success", "failed": "failure", "not_run": "cancelled"}


class GiteaPeople:
    """`owner` owns the repository and has the daemon's token. `colleague` may write, and `stranger` may only read."""

    pull_sign = "#"
    pull_ref = "refs/pull/7/head"
    template = ".gitea/PULL_REQUEST_TEMPLATE.md"

    def __init__(self, gitea):
        self.gitea = gitea
        self.call = gitea.call
        self.name = f"widgets-{uuid.uuid4().hex[:8]}"
        self.repo = Repo(urlsplit(gitea.url).netloc, "owner", self.name)
        self.url = f"{gitea.url}/owner/{self.name}"
        self.path = f"/repos/owner/{self.name}"
        self.call("POST", "/user/repos", {"name": self.name, "default_branch": "main"})
        self.call("PUT", f"{self.path}/collaborators/colleague", {"permission": "write"})
        self.has_main = False

    def git_url(self, by="owner", owner="owner"):
        """Return the address with which git can push."""
        return f"{self.gitea.url}/{owner}/{self.name}.git".replace("//", f"//{by}:{self.gitea.tokens[by]}@")

    def pause(self):
        """Gitea's times are whole seconds."""
        now = datetime.now(UTC)
        time.sleep(1.02 - now.microsecond / 1e6)
        return now

    # Issues

    def add_issue(
        self, title="Add a feature", body="## Acceptance Criteria\n- [ ] It works", by="owner", blocked_by=()
    ):
        number = self.call("POST", f"{self.path}/issues", {"title": title, "body": body}, by=by)["number"]
        for other in blocked_by:
            blocker = {"owner": "owner", "repo": self.name, "index": other}
            self.call("POST", f"{self.path}/issues/{number}/dependencies", blocker)
        return number

    def edit_issue(self, number, **fields):
        self.call("PATCH", f"{self.path}/issues/{number}", fields)

    def close_issue(self, number, done=True):
        if not done:
            self.label(number, "wontfix")
        self.edit_issue(number, state="closed")

    def reopen_issue(self, number):
        self.edit_issue(number, state="open")

    def delete_issue(self, number):
        self.call("DELETE", f"{self.path}/issues/{number}")

    def label(self, number, name="sequant", by="owner", added=True):
        """A stranger can label only while they have write access, which they then lose."""
        ids = {label["name"]: label["id"] for label in self.call("GET", f"{self.path}/labels")}
        id = ids.get(name) or self.call("POST", f"{self.path}/labels", {"name": name, "color": "#00aabb"})["id"]
        if by == "stranger":
            self.call("PUT", f"{self.path}/collaborators/stranger", {"permission": "write"})
        if added:
            self.call("POST", f"{self.path}/issues/{number}/labels", {"labels": [id]}, by=by)
        else:
            self.call("DELETE", f"{self.path}/issues/{number}/labels/{id}", by=by)
        if by == "stranger":
            self.call("DELETE", f"{self.path}/collaborators/stranger")

    def labels(self, number, on_pull=False):
        return sorted(label["name"] for label in self.call("GET", f"{self.path}/issues/{number}/labels"))

    def comment(self, number, body, by="owner", on_pull=False):
        return self.call("POST", f"{self.path}/issues/{number}/comments", {"body": body}, by=by)["id"]

    def edit_comment(self, number, id, body):
        self.call("PATCH", f"{self.path}/issues/comments/{id}", {"body": body})

    def bodies(self, number, on_pull=False):
        return [comment["body"] for comment in self.call("GET", f"{self.path}/issues/{number}/comments")]

    def reactions(self, comment):
        return [each["content"] for each in self.call("GET", f"{self.path}/issues/comments/{comment}/reactions") or ()]

    def upload(self, number, name, content, by="owner"):
        """Attach a file to an issue, and return the link that the editor would put into its text."""
        files = {"attachment": (name, content)}
        return f"/attachments/{self.call('POST', f'{self.path}/issues/{number}/assets', files=files, by=by)['uuid']}"

    # Branches

    def push(self, branch, files=None, by="owner"):
        """Commit to a branch, which starts from main if it is new. Return the commit."""
        if not self.has_main and not self.tip("main"):
            self._commit(self.path, {"README.md": "Widgets\n"}, branch="main")
        self.has_main = True
        files = files or {f"{uuid.uuid4().hex[:8]}.txt": "new\n"}
        if self.tip(branch):
            return self._commit(self.path, files, by, branch=branch)
        return self._commit(self.path, files, by, branch="main", new_branch=branch)

    def _commit(self, path, files, by="owner", **where):
        changes = [
            {"operation": "upload", "path": name, "content": base64.b64encode(text.encode()).decode()}
            for name, text in files.items()
        ]
        fields = {"files": changes, "message": "A person's change"} | where
        return self.call("POST", f"{path}/contents", fields, by=by)["commit"]["sha"]

    def tip(self, branch):
        headers = {"Authorization": f"token {self.gitea.tokens['owner']}"}
        response = self.gitea.http.get(f"{self.gitea.url}/api/v1{self.path}/branches/{quote(branch)}", headers=headers)
        return response.json()["commit"]["id"] if response.is_success else None

    def require_signed_commits(self):
        rule = {"rule_name": "**", "enable_push": True, "require_signed_commits": True}
        self.call("POST", f"{self.path}/branch_protections", rule)

    def set_private(self, private):
        self.call("PATCH", self.path, {"private": private})

    # Pull requests

    def open_pull(self, branch, by, from_fork=False):
        head = branch
        if from_fork:
            self.call("POST", f"{self.path}/forks", {}, by=by)
            self._commit(f"/repos/{by}/{self.name}", {"theirs.txt": "theirs\n"}, by, branch=branch)
            head = f"{by}:{branch}"
        elif by == "stranger":  # any reader of the repository's own may
            self.call("PUT", f"{self.path}/collaborators/stranger", {"permission": "read"})
        fields = {"head": head, "base": "main", "title": "Theirs", "body": "Their text."}
        return self.call("POST", f"{self.path}/pulls", fields, by=by)["number"]

    def propose(self, body, by="colleague", from_fork=False, base="main"):
        head = f"theirs-{uuid.uuid4().hex[:8]}"
        self.push(head)
        if from_fork:
            self.call("POST", f"{self.path}/forks", {}, by=by)
            head = f"{by}:{head}"
        fields = {"head": head, "base": base, "title": "Theirs", "body": body}
        return self.call("POST", f"{self.path}/pulls", fields, by=by)["number"]

    def propose_rename(self, body):
        if not self.tip("main"):
            self.push("start")
        self._commit(self.path, {"new.txt": "new\n"}, branch="main", new_branch="rename", message="Add a file\n\nWhy.")
        rename = {"operation": "rename", "from_path": "README.md", "path": "README.txt"}
        self.call("POST", f"{self.path}/contents", {"files": [rename], "message": "Rename a file", "branch": "rename"})
        fields = {"head": "rename", "base": "main", "title": "Theirs", "body": body}
        return self.call("POST", f"{self.path}/pulls", fields, by="colleague")["number"]

    def merge(self, number, how="squash"):
        self.close_pull(number, merged=True, Do=how)
        return self.tip(self.pull(number)["base"])

    def pull(self, number):
        pull = self.call("GET", f"{self.path}/pulls/{number}")
        return {"title": pull["title"], "body": pull["body"], "base": pull["base"]["ref"], "draft": pull["draft"]}

    def wait_for_push(self, number, branch):
        """Gitea moves a pull request's own ref a moment after its branch."""
        path = f"{self.path}/git/refs/pull/{number}/head"
        eventually(lambda: self.call("GET", path)[0]["object"]["sha"] == self.tip(branch))

    def edit_pull(self, number, **fields):
        self.call("PATCH", f"{self.path}/pulls/{number}", fields)

    def close_pull(self, number, merged=False, **options):
        if not merged:
            self.edit_pull(number, state="closed")
            return
        url = f"{self.gitea.url}/api/v1{self.path}/pulls/{number}/merge"
        headers = {"Authorization": f"token {self.gitea.tokens['owner']}"}

        def merges():
            response = self.gitea.http.post(url, json={"Do": "squash"} | options, headers=headers)
            assert response.is_success or "try again later" in response.text, response.text  # it looks for conflicts
            return response.is_success

        eventually(merges)

    def reviewers(self, number):
        return [user["login"] for user in self.call("GET", f"{self.path}/pulls/{number}")["requested_reviewers"]]

    def review(self, number, body="", *remarks, by="colleague", state="commented"):
        comments = [{"path": path, "new_position": line, "body": text} for path, line, text in remarks]
        fields = {"event": EVENTS[state], "body": body, "comments": comments}
        return self.call("POST", f"{self.path}/pulls/{number}/reviews", fields, by=by)["id"]

    def thread_comments(self, number):
        path = f"{self.path}/pulls/{number}/reviews"
        comments = [
            each for review in self.call("GET", path) for each in self.call("GET", f"{path}/{review['id']}/comments")
        ]
        return sorted(comments, key=lambda comment: comment["id"])

    def thread_bodies(self, number):
        return [comment["body"] for comment in self.thread_comments(number)]

    def reply(self, number, thread, text, by="colleague"):
        first = next(comment for comment in self.thread_comments(number) if str(comment["id"]) == thread)
        self.gitea.browse(
            f"/owner/{self.name}/pulls/{number}/files/reviews/comments",
            by=by,
            origin="timeline",
            content=text,
            side="proposed",
            line=first["position"],
            path=first["path"],
            reply=first["pull_request_review_id"],
            single_review="true",
        )

    def resolve(self, number, thread):
        page = f"/owner/{self.name}/issues/resolve_conversation"
        self.gitea.browse(page, by="owner", origin="timeline", action="Resolve", comment_id=thread)

    # CI

    @cached_property
    def runner(self):
        return Runner(self.gitea, self.path)

    def declare_jobs(self, branch, *names):
        """Gitea deals with a push a moment later, and would then start a new pull request's jobs a second time."""
        commit = self.push(branch, workflow(*names))
        eventually(lambda: commit in str(self.call("GET", f"{self.path}/activities/feeds")))

    def ci(self, number, name, outcome, log=""):
        if outcome != "pending":
            commit = self.call("GET", f"{self.path}/pulls/{number}")["head"]["sha"]
            self.runner.finish(commit, name, RESULTS[outcome], log)
