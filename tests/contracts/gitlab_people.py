"""What people do on the stand-in for GitLab, in the words of `platforms.py`."""

import itertools
from datetime import datetime

from sequantd.model.refs import Repo
from tests.support.gitlab_people import DEVELOPER, DRAFT, MADE_UP_COMMIT

STATUSES = {"passed": "success", "failed": "failed", "pending": "running", "not_run": "canceled"}
VERDICTS = {
    "commented": "left review comments",
    "changes_requested": "requested changes",
    "approved": "approved this merge request",
}


class GitLabPeople:
    repo = Repo("gitlab.test", "acme/tools", "widgets")
    pull_sign = "!"
    pull_ref = "refs/merge-requests/7/head"
    template = ".gitlab/merge_request_templates/Default.md"

    def __init__(self, server):
        self.server = server
        self.numbers = itertools.count(1)
        server.home.members["colleague"] = DEVELOPER

    def _item(self, number, on_pull=True):
        if on_pull:
            return self.server.merge_requests[number - 1]
        return self.server.issues[number]

    def _note(self, id):
        items = [*self.server.issues.values(), *self.server.merge_requests]
        return next(note for item in items for note in item.notes if note.id == int(id))

    def pause(self):
        return datetime.fromisoformat(self.server.stamp())

    def add_issue(self, title="Add a feature", body="It works.", by="owner", blocked_by=()):
        return self.server.add_issue(next(self.numbers), title, body, by=by, blocked_by=blocked_by).iid

    def edit_issue(self, number, title=None, body=None):
        self.server.edit(self.server.issues[number], title=title, description=body)

    def close_issue(self, number, done=True):
        """Only a duplicate is closed without being done."""
        self.server.close_issue(number, duplicate_of=None if done else self.add_issue())

    def reopen_issue(self, number):
        self.server.reopen_issue(number)

    def delete_issue(self, number):
        self.server.delete_issue(number)

    def label(self, number, name="sequant", by="owner", added=True):
        self.server.label(number, name, by, "add" if added else "remove")

    def labels(self, number, on_pull=False):
        return self._item(number, on_pull).labels

    def comment(self, number, body, by="owner", on_pull=False):
        return self.server.add_note(self._item(number, on_pull), by, body).id

    def edit_comment(self, number, id, body):
        self.server.edit_note(self.server.issues[number], self._note(id), body)

    def bodies(self, number, on_pull=False):
        return self.server.bodies(self._item(number, on_pull))

    def reactions(self, comment):
        return self._note(comment).emojis

    def upload(self, number, name, content, by="owner"):
        return self.server.upload(name, content)

    def push(self, branch, files=None):
        return self.server.project.push(files or {"tip.txt": str(self.tip(branch))}, branch=branch)

    def tip(self, branch):
        return self.server.project.tip(branch)

    def require_signed_commits(self):
        self.server.push_rule = {"reject_unsigned_commits": True}

    def set_private(self, private):
        self.server.home.visibility = "private" if private else "public"

    def open_pull(self, branch, by, from_fork=False):
        source = self.server.add_fork(by, **{branch: self.tip(branch)}) if from_fork else None
        return self.server.add_merge_request(
            branch, title="Theirs", description="Their text.", by=by, source=source
        ).iid

    def propose(self, body, by="colleague", from_fork=False, base="main", **fields):
        branch = f"theirs-{len(self.server.merge_requests)}"
        source = self.server.add_fork(by, **{branch: MADE_UP_COMMIT}) if from_fork else None
        fields |= {"description": body, "by": by, "source": source, "target_branch": base, "sha": MADE_UP_COMMIT}
        return self.server.add_merge_request(branch, **fields).iid

    def propose_rename(self, body):
        files = [("new.txt", "new.txt"), ("README.md", "README.txt")]
        return self.propose(body, files=files, subjects=["Add a file", "Rename a file"])

    def merge(self, number):
        return self.server.mark_merged(self._item(number), merge_commit_sha=f"{number:040}").merge_commit_sha

    def pull(self, number):
        request = self._item(number)
        return {
            "title": request.title,
            "body": request.description,
            "base": request.target_branch,
            "draft": bool(DRAFT.match(request.title)),
        }

    def edit_pull(self, number, title=None, body=None, base=None):
        request = self._item(number)
        self.server.edit(request, title=title, description=body)
        request.target_branch = base or request.target_branch

    def close_pull(self, number, merged=False):
        self.server.close_merge_request(self._item(number), merged=merged)

    def reviewers(self, number):
        return sorted(self._item(number).reviewers)

    def review(self, number, body="", *remarks, by="colleague", state="commented"):
        """Until a review is submitted, its notes are drafts, which no discussion shows."""
        if state != "pending":
            self.server.review(self._item(number), body, *remarks, by=by, verdict=VERDICTS[state])

    def thread_bodies(self, number):
        return [note.body for note in self._item(number).notes if note.type]

    def reply(self, number, thread, text, by="colleague"):
        self.server.reply(self._item(number), self._note(thread), text, by)

    def resolve(self, number, thread):
        self.server.resolve(self._item(number), self._note(thread))

    def declare_jobs(self, branch, *names):
        pass

    def ci(self, number, name, outcome, log=""):
        self.server.ci(self._item(number), STATUSES[outcome], name, log=log)
