"""What people and CI do on the stand-in for GitHub, and its answers about that."""

import hashlib
import json
from collections import defaultdict
from datetime import UTC, datetime
from fnmatch import fnmatchcase

PRIVATE = ("labeled", "blocked_by", "stamp", "reviews", "remarks", "issue", "sha", "head_repo", "emojis", "asked")
PRIVATE += ("files", "subjects", "revisions", "linked", "repo_id")
THREADS_PER_PAGE = 100


def public(item):
    """Without the fields that the stand-in keeps for itself."""
    return {key: value for key, value in item.items() if key not in PRIVATE}


def user(login):
    """Copilot's comments are a bot's, though its login does not say so."""
    if login.endswith("[bot]") or login == "Copilot":
        return {"login": login, "type": "Bot"}
    return {"login": login}


def made_up_commit(branch):
    """The head of a branch that git does not have."""
    return hashlib.sha1(branch.encode()).hexdigest()


def workflow_run(suite, conclusion, name):
    """Each ten suites are of one workflow."""
    status = "completed" if conclusion else "in_progress"
    return {
        "name": name,
        "check_suite_id": suite,
        "workflow_id": suite // 10,
        "status": status,
        "conclusion": conclusion,
    }


class People:
    def __init__(self):
        self.check_runs, self.statuses, self.logs = defaultdict(list), defaultdict(list), {}
        self.default_branch, self.renamed_branches = "main", {}
        self.rulesets, self.workflow_runs, self.run_ids = {}, defaultdict(list), {}
        self.deleted, self.transferred = set(), {}
        self.resolved = set()  # the threads, by the id of the first comment
        self.forks = {}  # by name, whether the token may push there

    def delete_issue(self, number):
        """It leaves every list, and no list says so."""
        self.deleted.add(number)

    def transfer_issue(self, number, to="acme/tracker", new_number=55):
        """It stays in `issues` under its old number. With `to=None`, it goes where the token cannot see it."""
        self.transferred[number] = to, new_number

    def add_rule(self, type, parameters=None, *, branches="*", **ruleset):
        """A ruleset with one rule. Only the API knows of it: git's remote takes any push."""
        id = next(self.ids)
        rule = {"type": type}
        if parameters:
            rule["parameters"] = parameters
        fields = {"id": id, "name": "Branches", "enforcement": "active", "current_user_can_bypass": "never"} | ruleset
        self.rulesets[id] = branches, {key: value for key, value in fields.items() if value} | {"rules": [rule]}

    def rules_for(self, branch):
        return [
            rule | {"ruleset_id": id}
            for id, (branches, ruleset) in self.rulesets.items()
            if ruleset["enforcement"] == "active" and fnmatchcase(branch, branches)
            for rule in ruleset["rules"]
        ]

    def rename_branch(self, old, new):
        """Pull requests into it are retargeted, and those from it closed. Its old name redirects in the API only."""
        for pull in self.pulls:
            if pull["state"] == "open" and pull["base"]["ref"] == old:
                pull["base"] = {"ref": new}
            elif pull["state"] == "open" and pull["head"].partition(":")[2] == old:
                self.close_pull(pull)
        self.project.git("branch", "--move", old, new, cwd=self.project.remote)  # HEAD follows
        self.renamed_branches[old] = new
        if self.default_branch == old:
            self.default_branch = new

    def label(self, number, name="sequant", by="owner", event="labeled", at=None):
        issue = self.issues[number]
        others = [each for each in issue.get("labels", []) if each != {"name": name}]
        issue["labels"] = others + [{"name": name}] * (event == "labeled")
        done = {"event": event, "actor": {"login": by}, "label": {"name": name}, "created_at": self.stamp(at)}
        issue.setdefault("labeled", []).append(done)
        self.shown_issue(issue)

    def close_issue(self, number, reason="completed"):
        self.issues[number] |= {"state": "closed", "state_reason": reason}

    def pull_of(self, issue):
        """An adopted pull request goes by its own number."""
        ours = [pull for pull in self.pulls if f"/{issue}-" in pull["head"]]
        return (ours or [pull for pull in self.pulls if pull["number"] == issue])[-1]

    def head_of(self, pull):
        return pull.get("sha") or self.project.tip(pull["head"].partition(":")[2])

    def close_pull(self, pull, **more):
        pull |= {"sha": self.head_of(pull), "state": "closed", "closed_at": self.stamp()} | more
        if pull["sha"] != made_up_commit(pull["head"].partition(":")[2]):
            self.project.keep_pull(pull["number"], pull["sha"])

    def merge(self, issue, how="squash", then="keep"):
        """`then` its branch is kept; deleted by the button, which retargets what is stacked on it; or by `gh`."""
        pull = self.pull_of(issue)
        branch, base = pull["head"].partition(":")[2], pull["base"]["ref"]
        self.project.merge(self.head_of(pull), base, how)
        self.close_pull(pull, merged_at=self.stamp(), merge_commit_sha=self.project.tip(base))
        if base == self.default_branch and issue in self.issues:
            self.close_issue(issue)
        if then != "keep":
            for other in (p for p in self.pulls if p["base"]["ref"] == branch and p["state"] == "open"):
                other.update(base={"ref": base}) if then == "button" else self.close_pull(other)
            self.project.delete(branch)

    def review(self, issue, body="", *remarks, by="owner", state="COMMENTED"):
        """A remark is a path, a line and a text."""
        pull = self.pull_of(issue)
        review = self._add_review(pull, body, by, state)
        for path, line, text in remarks:
            self._add_remark(pull, review, text, path=path, line=line)
        return review

    def thread(self, issue, text, by="owner", **where):
        """Return the first comment of a new thread."""
        pull = self.pull_of(issue)
        return self._add_remark(pull, self._add_review(pull, "", by), text, **{"path": "app.txt", "line": 1} | where)

    def reply(self, first, text, by="owner"):
        """GitHub wraps a reply in an empty review."""
        pull = self._pull_with(first)
        where = {key: first[key] for key in ("path", "line", "diff_hunk") if key in first}
        return self._add_remark(pull, self._add_review(pull, "", by), text, in_reply_to_id=first["id"], **where)

    def replies(self, first):
        return [each["body"] for each in self._pull_with(first)["remarks"] if each.get("in_reply_to_id") == first["id"]]

    def _pull_with(self, remark):
        return next(pull for pull in self.pulls if remark in pull.get("remarks", ()))

    def _add_review(self, pull, body, by, state="COMMENTED"):
        pull.setdefault("reviews", []).append({"id": next(self.ids), "body": body, "state": state, "user": user(by)})
        return pull["reviews"][-1]

    def _add_remark(self, pull, review, text, **fields):
        id = next(self.ids)
        remark = {"id": id, "body": text, "pull_request_review_id": review["id"], "user": review["user"]}
        remark |= {"created_at": self.stamp(), "updated_at": self.stamp(), "diff_hunk": "@@ -0,0 +1 @@\n+new"}
        remark |= {"html_url": f"{pull['html_url']}#discussion_r{id}"} | fields
        pull.setdefault("remarks", []).append({key: value for key, value in remark.items() if value is not None})
        return pull["remarks"][-1]

    def review_threads(self, number, after):
        """The answer of the GraphQL API."""
        firsts = [each["id"] for each in self.item(number).get("remarks", ()) if "in_reply_to_id" not in each]
        start = int(after or 0)
        end = start + THREADS_PER_PAGE
        nodes = [
            {"isResolved": id in self.resolved, "comments": {"nodes": [{"fullDatabaseId": str(id)}]}}
            for id in firsts[start:end]
        ]
        page = {"nodes": nodes, "pageInfo": {"hasNextPage": end < len(firsts), "endCursor": str(end)}}
        return {"data": {"repository": {"pullRequest": {"reviewThreads": page}}}}

    def ci(self, issue, conclusion, name="build", log="", annotation=None, suite=1):
        """A job of Actions on the pull request's head, in place of its suite's of that name. None: it still runs."""
        head, id = self.head_of(self.pull_of(issue)), next(self.ids)
        run = {"id": id, "name": name, "status": "completed" if conclusion else "queued", "conclusion": conclusion}
        run |= {"app": {"slug": "github-actions"}, "output": {"title": None, "summary": None, "text": None}}
        others = [each for each in self.check_runs[head] if (each["name"], each["check_suite"]["id"]) != (name, suite)]
        self.check_runs[head] = [*others, run | {"check_suite": {"id": suite}}]
        self.logs[id] = log, [{"path": ".github", "start_line": 1, "message": annotation}] * bool(annotation)

    def workflow(self, issue, conclusion, name="CI", suite=1):
        """Says how a suite's run stands, whatever its jobs do. One that awaits approval or is invalid has none."""
        runs = self.workflow_runs[self.head_of(self.pull_of(issue))]
        runs[:] = [*(run for run in runs if run["check_suite_id"] != suite), workflow_run(suite, conclusion, name)]

    def other_app(self, issue, conclusion, name="preview"):
        run = {"id": next(self.ids), "name": name, "status": "completed", "conclusion": conclusion}
        run |= {"app": {"slug": "other"}, "check_suite": {"id": next(self.ids)}}
        self.check_runs[self.head_of(self.pull_of(issue))].append(run)

    def runs_on(self, commit):
        suites = defaultdict(set)
        for check in self.check_runs[commit]:
            if check["app"]["slug"] == "github-actions":
                suites[check["check_suite"]["id"]].add(check["conclusion"])
        runs = {}
        for suite, conclusions in suites.items():
            if "timed_out" in conclusions:
                conclusions.add("failure")
            worst_first = (None, "failure", "cancelled", "action_required", "success", "neutral", "skipped")
            runs[suite] = workflow_run(suite, min(conclusions & set(worst_first), key=worst_first.index), "CI")
        runs |= {run["check_suite_id"]: run for run in self.workflow_runs[commit]}
        return [run | {"id": self.run_id(commit, suite)} for suite, run in runs.items()]

    def run_id(self, commit, suite):
        return self.run_ids.setdefault((commit, suite), 5000 + len(self.run_ids))

    def jobs_of(self, run_id):
        commit, suite = next(key for key, id in self.run_ids.items() if id == run_id)
        jobs = []
        for check in self.check_runs[commit]:
            if check["check_suite"]["id"] == suite:
                job = {key: check[key] for key in ("id", "name", "status", "conclusion")}
                if "not started" in str(self.logs[check["id"]][1]):
                    jobs.append(job | {"steps": [], "runner_id": 0, "runner_name": ""})
                else:
                    jobs.append(job | {"steps": [{"name": "Run", "conclusion": check["conclusion"]}], "runner_id": 1})
        return jobs

    def stamp(self, at=None):
        return f"{at.astimezone(UTC) if at else self.clock():%Y-%m-%dT%H:%M:%SZ}"

    def shown(self, item, **more):
        """As the API has it. Any change, a comment or a push too, moves `updated_at` on."""
        comments = [comment["body"] for comment in self.comments if comment["issue"] == item["number"]]
        content = json.dumps([{key: value for key, value in item.items() if key != "stamp"}, more, comments])
        if item.get("stamp", [None])[0] != content:
            item["stamp"] = content, self.stamp()
        return public(item) | more | {"updated_at": item["stamp"][1]}

    def shown_issue(self, issue):
        return self.shown(issue, issue_dependencies_summary={"total_blocked_by": len(issue.get("blocked_by", []))})

    def shown_repository(self, name):
        return {"full_name": name, "private": self.private, "default_branch": self.default_branch}

    def shown_pull(self, pull):
        """With the fields that a list of them leaves out, or that would only slow a list down."""
        (shown,) = self.shown_pulls([pull])
        head_repo = f"{pull['head'].partition(':')[0]}/{self.name.partition('/')[2]}"
        shown["head"] |= {"repo": self.shown_repository(head_repo)}
        shown["base"] = shown["base"] | {"repo": self.shown_repository(self.name)}
        return shown | {"maintainer_can_modify": pull.get("maintainer_can_modify", False)}

    def shown_pulls(self, pulls):
        tips, shown = self.project.tips() if pulls else {}, []
        for pull in pulls:
            owner, _, branch = pull["head"].partition(":")
            sha = pull.get("sha") or (self.project.tip_in_fork(branch) if owner == "me" else tips.get(branch)) or ""
            shown.append(self.shown(pull, head={"ref": branch, "label": pull["head"], "sha": sha}))
            shown[-1].pop("maintainer_can_modify", None)
        return shown

    def pull_as_issue(self, shown):
        keys = ("number", "state", "updated_at", "title", "body", "user", "html_url", "labels")
        return (
            {"title": ""}
            | {key: shown[key] for key in keys if key in shown}
            | {"pull_request": {"merged_at": shown.get("merged_at")}}
        )

    def read(self, path, query):
        def listed(items):
            items = [each for each in items if query.get("state", "open") in ("all", each["state"])]
            order = "updated_at" if query.get("sort") == "updated" else "number"
            return sorted(items, key=lambda each: (each[order], each["number"]), reverse=True)

        pulls = {str(pull["number"]): pull for pull in self.pulls}
        gone = self.deleted | self.transferred.keys()
        issues = [issue for number, issue in self.issues.items() if number not in gone]
        listed_pulls = self.pulls
        if self.list_lag:
            made_by = self.clock() - self.list_lag
            listed_pulls = [pull for pull in self.pulls if datetime.fromisoformat(pull["created_at"]) <= made_by]
        match path:
            case ["issues"] if "labels" in query:
                carries = lambda issue: query["labels"].lower() in [x["name"].lower() for x in issue.get("labels", [])]  # noqa: E731
                return listed(map(self.shown_issue, filter(carries, issues)))
            case ["issues"]:
                return listed(
                    [*map(self.shown_issue, issues), *map(self.pull_as_issue, self.shown_pulls(listed_pulls))]
                )
            case ["issues", number] if int(number) in self.issues:
                return self.shown_issue(self.issues[int(number)])
            case ["issues", number] if number in pulls:
                return self.pull_as_issue(*self.shown_pulls([pulls[number]]))
            case ["issues", number, "events"]:
                return self.issues[int(number)].get("labeled", [])
            case ["issues", number, "dependencies", "blocked_by"]:
                return [self.shown_issue(self.issues[other]) for other in self.issues[int(number)]["blocked_by"]]
            case ["pulls"]:
                return listed(self.shown_pulls([p for p in listed_pulls if query.get("head") in (None, p["head"])]))
            case ["pulls", number] if number in pulls:
                return self.shown_pull(pulls[number])
            case ["pulls", number, "files"] if number in pulls:
                return self.shown_files(pulls[number])
            case ["pulls", number, "commits"] if number in pulls:
                return self.shown_commits(pulls[number])
            case ["pulls", number, "reviews" | "comments" as kind]:
                return pulls[number].get("reviews" if kind == "reviews" else "remarks", [])
            case ["commits", commit, "check-runs"]:
                return {"total_count": len(self.check_runs[commit]), "check_runs": self.check_runs[commit]}
            case ["commits", commit, "status"]:
                states = {status["state"] for status in self.statuses[commit]} or {"pending"}
                state = "failure" if states & {"failure", "error"} else "pending" if "pending" in states else "success"
                return {"state": state, "total_count": len(self.statuses[commit]), "statuses": self.statuses[commit]}
            case ["actions", "runs"]:
                return {"workflow_runs": self.runs_on(query.get("head_sha"))}
            case ["actions", "runs", id, "jobs"]:
                return {"jobs": self.jobs_of(int(id))}
            case ["check-runs", id, "annotations"]:
                return self.logs[int(id)][1]
            case ["rules", "branches", *name]:
                return self.rules_for("/".join(name))
            case ["rulesets", id] if int(id) in self.rulesets:
                return self.rulesets[int(id)][1]
            case ["branches", *name] if self.project.tip("/".join(name)):
                return {"name": "/".join(name)}
        return None
