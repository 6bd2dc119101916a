"""What people do on the stand-in for GitHub, in the words of `platforms.py`."""

import itertools
from datetime import timedelta

from sequantd.model.refs import Repo
from tests.support.people import user

CONCLUSIONS = {"passed": "success", "failed": "failure", "pending": None, "not_run": "cancelled"}


class GitHubPeople:
    """`commit` makes a new commit on a branch of the stand-in's repository, and returns it."""

    repo = Repo("github.com", "acme", "widgets")
    pull_sign = "#"
    pull_ref = "refs/pull/7/head"
    template = "docs/PULL_REQUEST_TEMPLATE.md"

    def __init__(self, server, commit):
        self.server = server
        self.commit = commit
        self.numbers = itertools.count(1)
        server.permissions["colleague"] = "write"

    def pause(self):
        """Return a time by which all so far has happened, and after which all else will."""
        clock = self.server.clock
        self.server.clock = lambda: clock() + timedelta(seconds=2)
        return clock()

    def add_issue(self, title="Add a feature", body="It works.", by="owner", blocked_by=()):
        number = next(self.numbers)
        fields = {"user": user(by), "blocked_by": list(blocked_by), "created_at": self.server.stamp()}
        self.server.add_issue(number, title, body, **fields)
        return number

    def edit_issue(self, number, **fields):
        self.server.edit_issue(number, **fields)

    def close_issue(self, number, done=True):
        self.server.close_issue(number, "completed" if done else "not_planned")

    def reopen_issue(self, number):
        self.server.reopen_issue(number)

    def delete_issue(self, number):
        self.server.delete_issue(number)

    def label(self, number, name="sequant", by="owner", added=True):
        self.server.label(number, name, by, "labeled" if added else "unlabeled")

    def labels(self, number, on_pull=False):
        return sorted(self.server.labels_of(number))

    def comment(self, number, body, by="owner", on_pull=False):
        return self.server.add_comment(number, by, body)["id"]

    def edit_comment(self, number, id, body):
        self.server.edit_comment(next(each for each in self.server.comments if each["id"] == id), body)

    def bodies(self, number, on_pull=False):
        return self.server.bodies(number)

    def reactions(self, comment):
        return next(each["emojis"] for each in self.server.comments if each["id"] == comment)

    def upload(self, number, name, content, by="owner"):
        return self.server.upload(content)

    def push(self, branch, files=None):
        return self.commit(branch, files)

    def tip(self, branch):
        return self.server.project.tip(branch)

    def require_signed_commits(self):
        self.server.add_rule("required_signatures")

    def set_private(self, private):
        self.server.private = private

    def open_pull(self, branch, by, from_fork=False):
        head = f"{by}:{branch}" if from_fork else branch
        return self.server.add_pull(head, base="main", title="Theirs", body="Their text.", user=user(by))["number"]

    def propose(self, body, by="colleague", from_fork=False, base="main"):
        """Open a pull request from a new branch, and return its number."""
        return self.server.propose(body=body, by=by, from_fork=from_fork, base=base)["number"]

    def propose_rename(self, body):
        """Open one whose commits are `Add a file`, for new.txt, and `Rename a file`, from README.md to README.txt."""
        files = ["new.txt", ("README.md", "README.txt")]
        return self.server.propose(body=body, files=files, subjects=["Add a file", "Rename a file"])["number"]

    def merge(self, number):
        """Merge what `propose` has opened, and return the last commit that this puts on its base."""
        return self.server.mark_merged(self.server.item(number), f"{number:040}")["merge_commit_sha"]

    def pull(self, number):
        pull = self.server.item(number)
        return {
            "title": pull["title"],
            "body": pull["body"],
            "base": pull["base"]["ref"],
            "draft": bool(pull.get("draft")),
        }

    def edit_pull(self, number, **fields):
        if "base" in fields:
            fields["base"] = {"ref": fields["base"]}
        self.server.item(number).update(fields)

    def close_pull(self, number, merged=False):
        self.server.close_pull(self.server.item(number), merged_at=self.server.stamp() if merged else None)

    def reviewers(self, number):
        return sorted(set(self.server.item(number).get("asked", [])))

    def review(self, number, body="", *remarks, by="colleague", state="commented"):
        self.server.review(number, body, *remarks, by=by, state=state.upper())

    def thread_bodies(self, number):
        return [remark["body"] for remark in self.server.item(number)["remarks"]]

    def reply(self, number, thread, text, by="colleague"):
        first = next(remark for remark in self.server.item(number)["remarks"] if str(remark["id"]) == thread)
        self.server.reply(first, text, by)

    def resolve(self, number, thread):
        self.server.resolved.add(int(thread))

    def declare_jobs(self, branch, *names):
        pass

    def ci(self, number, name, outcome, log=""):
        self.server.ci(number, CONCLUSIONS[outcome], name, log)
