"""Other people's pull requests and the past of issues on the stand-in for GitHub, and its answers about them.

`at` is when something happened, and is now by default.
"""

import re

from tests.support.people import made_up_commit, user

CLOSES = re.compile(r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):? +(?:([\w-]+/[\w.-]+))?#(\d+)", re.I)
REPO_ID = "R_7"
NO_ISSUE = {"type": "NOT_FOUND", "message": "Could not resolve to an Issue with that number."}


def page_of(nodes, after, size):
    start = int(after or 0)
    end = start + size
    return {"nodes": nodes[start:end], "pageInfo": {"hasNextPage": end < len(nodes), "endCursor": str(end)}}


class History:
    def propose(self, *closes, by="colleague", branch=None, from_fork=False, files=(), subjects=(), at=None, **fields):
        """Someone opens a pull request that closes these issues, and it is returned.

        A file is a path, or the old and the new path of a rename. `subjects` are those of its commits. `fields` may
        replace its `title`, `body`, `base` and `sha`, or list the issues that are `linked` to it by hand.
        """
        branch = branch or f"theirs-{len(self.pulls)}"
        fields = {"title": "Theirs", "body": "\n".join(f"Fixes #{number}" for number in closes)} | fields
        fields.setdefault("base", self.default_branch)
        if not self.project.tip(branch):
            fields.setdefault("sha", made_up_commit(branch))
        head = f"{by}:{branch}" if from_fork else branch
        changes = {"files": list(files), "subjects": list(subjects)}
        return self.add_pull(head, user=user(by), created_at=self.stamp(at), **changes, **fields)

    def mark_merged(self, pull, commit=None, *, at=None, close_issues=True):
        """The API says that it was merged, with `commit` as the last one on its base. Nothing changes in git."""
        head = self.head_of(pull)
        pull |= {"sha": head, "state": "closed", "closed_at": self.stamp(at), "merged_at": self.stamp(at)}
        pull["merge_commit_sha"] = commit or head
        if close_issues and pull["base"]["ref"] == self.default_branch:
            for number in self.issues_linked_to(pull):
                self.close_issue(number)
        return pull

    def reopen_issue(self, number, by="owner", at=None):
        self.issues[number] |= {"state": "open", "state_reason": "reopened"}
        self._add_event(number, "reopened", by, at)

    def edit_issue(self, number, *, title=None, body=None, by="owner", at=None):
        """GitHub keeps the earlier text."""
        issue = self.issues[number]
        if title is not None:
            self._add_event(number, "renamed", by, at, rename={"from": issue["title"], "to": title})
            issue["title"] = title
        if body is not None:
            first = {"editedAt": issue.get("created_at", "1970-01-01T00:00:00Z"), "diff": issue["body"]}
            issue.setdefault("revisions", [first]).insert(0, {"editedAt": self.stamp(at), "diff": body})
            issue["body"] = body

    def _add_event(self, number, event, by, at, **fields):
        done = {"event": event, "actor": {"login": by}, "created_at": self.stamp(at)} | fields
        self.issues[number].setdefault("labeled", []).append(done)

    def issues_linked_to(self, pull):
        """A keyword counts only in a pull request into the default branch."""
        numbers = list(pull.get("linked", ()))
        if pull["base"]["ref"] == self.default_branch:
            named = CLOSES.findall(pull.get("body") or "")
            numbers += [int(number) for name, number in named if name in ("", self.name)]
        return [number for number in dict.fromkeys(numbers) if number in self.issues]

    # The REST API

    def shown_files(self, pull):
        shown = []
        for file in pull.get("files", ()):
            if isinstance(file, str):
                shown.append({"filename": file, "status": "modified"})
            else:
                shown.append({"previous_filename": file[0], "filename": file[1], "status": "renamed"})
        return shown

    def shown_commits(self, pull):
        return [{"commit": {"message": f"{subject}\n\nWhy."}} for subject in pull.get("subjects", ())]

    # The GraphQL API

    def _issue_named(self, name, number):
        """An issue that was transferred is found only in its new place."""
        for old_number, place in self.transferred.items():
            if place == (name, number):
                return self.issues[old_number]
        if number in self.deleted or number in self.transferred:
            return None
        return self.issues.get(number)

    def closers_answer(self, variables):
        home = {"id": REPO_ID, "defaultBranchRef": {"name": self.default_branch}}
        issue = self._issue_named(f"{variables['issueOwner']}/{variables['issueName']}", variables["number"])
        if issue is None:
            return {"data": {"home": home, "repository": {"issue": None}}, "errors": [NO_ISSUE]}
        pulls = [pull for pull in self.pulls if issue["number"] in self.issues_linked_to(pull)]
        nodes = list(map(self._closer_node, pulls, self.shown_pulls(pulls)))
        reopenings = [
            {"createdAt": each["created_at"]} for each in issue.get("labeled", ()) if each["event"] == "reopened"
        ]
        shown = {
            "timelineItems": {"nodes": reopenings[-1:]},
            "closedByPullRequestsReferences": page_of(nodes, variables["after"], 100),
        }
        return {"data": {"home": home, "repository": {"issue": shown}}}

    def _closer_node(self, pull, shown):
        owner, _, branch = pull["head"].partition(":")
        author = pull.get("user")
        if author:
            author = {"__typename": author.get("type", "User"), "login": author["login"].removesuffix("[bot]")}
        return {
            "number": pull["number"],
            "url": pull["html_url"],
            "state": "MERGED" if pull.get("merged_at") else pull["state"].upper(),
            "updatedAt": shown["updated_at"],
            "closedAt": pull.get("closed_at"),
            "baseRefName": pull["base"]["ref"],
            "headRefName": branch,
            "headRefOid": shown["head"]["sha"],
            "repository": {"id": pull.get("repo_id", REPO_ID)},
            "headRepositoryOwner": {"login": owner},
            "author": author,
        }

    def merged_answer(self, variables):
        pulls = [pull for pull in self.pulls if pull.get("merged_at")]
        nodes = list(map(self._merged_node, pulls, self.shown_pulls(pulls)))
        nodes.sort(key=lambda node: (node["updatedAt"], node["mergedAt"], node["number"]), reverse=True)
        return {"data": {"repository": {"id": REPO_ID, "pullRequests": page_of(nodes, variables["after"], 50)}}}

    def _merged_node(self, pull, shown):
        issues = [{"number": number, "repository": {"id": REPO_ID}} for number in self.issues_linked_to(pull)]
        for name, number in CLOSES.findall(pull.get("body") or ""):
            if name not in ("", self.name):
                issues.append({"number": int(number), "repository": {"id": f"R_{name}"}})
        commit = pull.get("merge_commit_sha")
        return {
            "number": pull["number"],
            "url": pull["html_url"],
            "createdAt": pull["created_at"],
            "updatedAt": shown["updated_at"],
            "mergedAt": pull["merged_at"],
            "headRefOid": shown["head"]["sha"],
            "mergeCommit": commit and {"oid": commit},
            "closingIssuesReferences": {"nodes": issues},
        }

    def edits_answer(self, variables):
        issue = self._issue_named(f"{variables['owner']}/{variables['name']}", variables["number"])
        if issue is None:
            return {"data": {"repository": {"issue": None}}, "errors": [NO_ISSUE]}
        revisions = issue.get("revisions", [])
        shown = {
            "body": issue["body"] or "",
            "lastEditedAt": revisions[0]["editedAt"] if revisions else None,
            "userContentEdits": page_of(revisions, variables["after"], 100),
        }
        return {"data": {"repository": {"issue": shown}}}
