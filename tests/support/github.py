"""A stand-in for GitHub's REST API on loopback, with its pages, ETags, redirects and refusals.

Every request and every answer is held to GitHub's own description of the API.
"""

import hashlib
import itertools
import json
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from tests.support import github_description as description
from tests.support.github_history import History
from tests.support.people import People, public, user
from tests.support.uploads import Uploads

TOKEN = "ghp_token_of_the_tests"
ME = "owner"
APP = "daemon[bot]"
NOT_FOUND = {"message": "Not Found"}
LISTS_IN_OBJECTS = ("check_runs", "statuses", "workflow_runs", "jobs")


@dataclass
class Fault:
    method: str
    path: str
    status: int
    message: str = "Server Error"
    headers: dict = field(default_factory=dict)
    after_doing_it: bool = False
    times: int = 1
    content: bytes | None = None  # sent as it is, like that of something between us and GitHub


def invalid(**error):
    return 422, {"message": "Validation Failed", "errors": [error]}


class Forge(People, History, Uploads):
    """What it holds and how it answers, apart from any socket."""

    def __init__(self, project, url, clock=lambda: datetime.now(UTC)):
        People.__init__(self)
        Uploads.__init__(self)
        self.project, self.url, self.clock = project, url, clock
        self.name, self.old_name = "acme/widgets", None
        self.issues, self.comments, self.pulls = {}, [], []
        self.permissions = {ME: "admin"}
        self.token, self.token_kind = TOKEN, "classic"  # or "fine-grained", or "app"
        self.api_version_ended = False
        self.list_lag = timedelta()  # for how long a new pull request is in no list
        self.faults, self.requests, self.headers = [], [], {}
        self.ids, self.lock = itertools.count(1000), threading.Lock()

    @property
    def environment(self):
        return {"GITHUB_API_URL": self.url, "GH_TOKEN": TOKEN}

    @property
    def login(self):
        return APP if self.token_kind == "app" else ME

    def add_issue(self, number, title="Add a feature", body="## Acceptance Criteria\n- [ ] It works", **more):
        url = f"https://github.com/{self.name}/issues/{number}"
        self.issues[number] = {"number": number, "title": title, "body": body, "state": "open", "html_url": url}
        self.issues[number] |= {"user": {"login": ME}} | more

    def add_comment(self, number, login, body, at=None):
        id = next(self.ids)
        kind = "pull" if any(pull["number"] == number for pull in self.pulls) else "issues"
        url = f"https://github.com/{self.name}/{kind}/{number}#issuecomment-{id}"
        comment = {"id": id, "issue": number, "user": login and user(login), "body": body, "html_url": url}
        self.comments.append(comment | {"created_at": self.stamp(at), "updated_at": self.stamp(at), "emojis": []})
        return self.comments[-1]

    def edit_comment(self, comment, body, at=None):
        comment.update(body=body, updated_at=self.stamp(at))

    def add_pull(self, head, **fields):
        number = 100 + len(self.pulls)
        self.pulls.append(
            {"number": number, "html_url": f"https://github.com/{self.name}/pull/{number}", "state": "open"}
            | {"created_at": self.stamp()}
            | fields
            | {"head": head if ":" in head else f"{self.name.split('/')[0]}:{head}", "base": {"ref": fields["base"]}}
        )
        return self.pulls[-1]

    def bodies(self, number):
        return [comment["body"] for comment in self.comments if comment["issue"] == number]

    def writes(self):
        """The daemon sends GraphQL only queries."""
        return [(method, path) for method, path, _ in self.requests if method != "GET" and path != "/graphql"]

    def labels_of(self, number):
        return [label["name"] for label in self.item(number).get("labels", [])]

    def item(self, number):
        """An issue, or a pull request."""
        return self.issues.get(int(number)) or self.pulls[int(number) - 100]

    def answer(self, method, path, query, body):
        if len(body.get("body", "")) > 65_536:
            return invalid(field="body", code="custom", message="Body is too long (maximum is 65536 characters)")
        if path == "/user" and self.token_kind == "app":
            return 403, {"message": "Resource not accessible by integration"}
        if path == "/user":
            return 200, {"login": ME}
        if path == "/graphql" and "reviewThreads" in body["query"]:
            return 200, self.review_threads(body["variables"]["number"], body["variables"]["after"])
        if path == "/graphql" and "closedByPullRequestsReferences" in body["query"]:
            return 200, self.closers_answer(body["variables"])
        if path == "/graphql" and "closingIssuesReferences" in body["query"]:
            return 200, self.merged_answer(body["variables"])
        if path == "/graphql" and "userContentEdits" in body["query"]:
            return 200, self.edits_answer(body["variables"])
        if path == "/graphql":
            assert body == {"query": "query { viewer { login } }"}
            return 200, {"data": {"viewer": {"login": self.login}}}
        if path == "/rate_limit":
            return 200, {"resources": {}}
        if path.endswith(("/check-runs", "/annotations")) and self.token_kind == "fine-grained":
            return 403, {"message": "Resource not accessible by personal access token"}
        for old_number, (name, number) in self.transferred.items():  # it is held under its old number
            if path == f"/repos/{name}/issues/{number}":
                url = f"https://github.com/{name}/issues/{number}"
                return 200, self.shown_issue(self.issues[old_number]) | {"number": number, "html_url": url}
            if path.startswith(f"/repos/{name}/issues/"):
                path = path.replace(name, self.name).replace(f"/issues/{number}/", f"/issues/{old_number}/")
        if path.startswith("/repos/") and path.removeprefix("/repos/") in self.forks:
            return 200, {"permissions": {"push": self.forks[path.removeprefix("/repos/")]}}
        inside = re.fullmatch(rf"(?:/repos/{self.name}|/repositories/7)(.*)", path, re.I)
        match method, inside[1].split("/")[1:] if inside else None:
            case "GET", []:
                return 200, self.shown_repository(self.name) | {"html_url": f"https://github.com/{self.name}"}
            case "GET", ["issues", "comments"]:
                assert (query["sort"], query["direction"]) == ("updated", "desc")
                latest_first = sorted(self.comments, key=lambda each: (each["updated_at"], each["id"]), reverse=True)
                return 200, [public(comment) for comment in latest_first]
            case _, ["issues", "comments", id, *rest]:
                return self.answer_about_comment(method, int(id), rest, body)
            case "POST", ["issues", number, "labels"]:
                return self.put_labels(number, {*self.labels_of(number), *body["labels"]})
            case "DELETE", ["issues", number, "labels", name] if name in self.labels_of(number):
                return self.put_labels(number, set(self.labels_of(number)) - {name})
            case "POST", ["pulls", number, "requested_reviewers"]:
                return self.request_reviewers(self.item(number), body)
            case "POST", ["pulls", number, "comments", id, "replies"]:
                remarks = self.item(number).get("remarks", [])
                first = next((each for each in remarks if each["id"] == int(id) and "in_reply_to_id" not in each), None)
                return (201, self.reply(first, body["body"], by=self.login)) if first else (404, NOT_FOUND)
            case "GET", ["issues", number, "comments"]:
                return 200, [public(comment) for comment in self.comments if comment["issue"] == int(number)]
            case "POST", ["issues", number, "comments"]:
                return 201, public(self.add_comment(int(number), self.login, body["body"]))
            case "GET", ["collaborators", _, "permission"] if self.permissions[ME] == "read":
                return 403, {"message": "Must have push access to view collaborator permission."}
            case "GET", ["collaborators", login, "permission"] if "[bot]" not in login:
                return 200, {"permission": self.permissions.get(login, "read")}
            case "GET", [*parts] if (found := self.read(parts, query)) is not None:
                return 200, found
            case "POST", ["pulls"]:
                return self.open_pull(body)
            case "PATCH", ["pulls", number]:
                pull = self.pulls[int(number) - 100]
                if "base" in body and "stack" in pull:
                    message = "Cannot change the base branch because the pull request is part of a stack."
                    return invalid(field="base", code="invalid", message=message)
                pull.update(body, base={"ref": body.get("base", pull["base"]["ref"])})
                return 200, self.shown_pulls([pull])[0]
        return 404, NOT_FOUND

    def answer_about_comment(self, method, id, rest, body):
        comment = next((comment for comment in self.comments if comment["id"] == id), None)
        if comment is None:
            return 404, NOT_FOUND
        if rest == ["reactions"]:
            is_new = body["content"] not in comment["emojis"]
            if is_new:
                comment["emojis"].append(body["content"])
            return 201 if is_new else 200, {"content": body["content"]}
        if method == "PATCH":
            self.edit_comment(comment, body["body"])
        return 200, public(comment)

    def put_labels(self, number, names):
        self.item(number)["labels"] = [{"name": name} for name in sorted(names)]
        return 200, self.item(number)["labels"]

    def request_reviewers(self, pull, body):
        for login in body.get("reviewers", ()):
            if login == self.login:
                return 422, {"message": "Review cannot be requested from pull request author."}
            if login not in self.permissions:
                return 422, {"message": "Reviews may only be requested from collaborators."}
        pull.setdefault("asked", []).extend([*body.get("reviewers", ()), *body.get("team_reviewers", ())])
        return 201, {"number": pull["number"]}

    def open_pull(self, body):
        if not self.project.tip(body["base"]):
            return invalid(field="base", code="invalid")
        owner, _, branch = body["head"].rpartition(":")
        if not (self.project.tip_in_fork(branch) if owner == "me" or "head_repo" in body else self.project.tip(branch)):
            return invalid(field="head", code="invalid")
        head = body["head"] if owner else f"{self.name.split('/')[0]}:{branch}"
        if any(pull["state"] == "open" and pull["head"].lower() == head.lower() for pull in self.pulls):
            return invalid(code="custom", message=f"A pull request already exists for acme:{body['head']}.")
        return 201, self.shown_pulls([self.add_pull(**body, user=user(self.login))])[0]

    def respond(self, method, target, headers, content):
        url = urlsplit(target)
        upload = self.serve_upload(url, headers)
        if upload:
            return upload
        if url.path.startswith("/storage/"):  # another host, which refuses what is not meant for it
            log = self.logs[int(url.path.rpartition("/")[2])][0]
            return (403, {}, b"") if "Authorization" in headers else (200, {}, log.encode())
        path, query = unquote(url.path), dict(parse_qsl(url.query))
        body = json.loads(content) if content else None
        is_rest = path != "/graphql"
        with self.lock:
            if is_rest:
                description.check_request(method, path, query, body)
            status, data, reply = self.decide(method, path, query, headers, body or {})
            if isinstance(data, bytes):
                payload = data
            else:
                if is_rest:
                    description.check_answer(method, path, status, data)
                payload = json.dumps(data).encode()
        if status == 200 and method == "GET":
            # It covers the body alone, and a 304 has no `Link`.
            reply.setdefault("ETag", f'"{hashlib.sha256(payload).hexdigest()}"')
            if headers.get("If-None-Match") == reply["ETag"]:
                status, payload, reply = 304, b"", {}
        self.requests.append((method, url.path, status))
        return status, reply, payload

    def decide(self, method, path, query, headers, body):
        if "sequantd" not in headers.get("User-Agent", "") or not headers.get("X-GitHub-Api-Version"):
            return 403, {"message": "Request forbidden by administrative rules."}, {}
        if headers.get("Authorization") != f"Bearer {self.token}":
            return 401, {"message": "Bad credentials"}, {}
        if self.api_version_ended:
            return 410, {"message": "Gone"}, {}
        location = self.moved_to(method, path)
        if location:
            location = f"{self.url}{location}{'?' * bool(query)}{urlencode(query)}"
            return 301, {"message": "Moved Permanently"}, {"Location": location}
        for fault in self.faults:
            if fault.times and fault.method == method and re.search(fault.path, path):
                fault.times -= 1
                if fault.after_doing_it:
                    self.answer(method, path, query, body)
                return fault.status, fault.content or {"message": fault.message}, dict(fault.headers)
        issue = self.issue_in(path)
        if issue in self.deleted:
            return 410, {"message": "This issue was deleted"}, {}
        if issue in self.transferred:
            return 404, NOT_FOUND, {}
        if job := re.search(r"/actions/jobs/(\d+)/logs$", path):
            return 302, {}, {"Location": f"{self.url}/storage/{job[1]}"}
        status, data = self.answer(method, path, query, body)
        if "full+json" in headers.get("Accept", "") and status == 200:
            data |= {"body_html": self.rendered(data.get("body"))}
        if isinstance(data, list):
            return status, *self.page_of(data, path, query)
        for key in data.keys() & LISTS_IN_OBJECTS:
            items, link = self.page_of(data[key], path, query)
            return status, data | {key: items, "total_count": len(data[key])}, link
        return status, data, dict(self.headers)

    def issue_in(self, path):
        found = re.match(rf"(?:/repos/{self.name}|/repositories/7)/issues/(\d+)", path, re.I)
        return found and int(found[1])

    def moved_to(self, method, path):
        if self.old_name and path.startswith(old := f"/repos/{self.old_name}"):
            return f"/repositories/7{path.removeprefix(old)}"
        repo, _, branch = path.partition("/branches/")
        if branch in self.renamed_branches and not repo.endswith("/rules") and not self.project.tip(branch):
            return f"{repo}/branches/{self.renamed_branches[branch]}"
        # The description promises a redirect only for reading the issue itself.
        issue = self.issue_in(path)
        if issue in self.transferred and method == "GET" and path.endswith(f"/issues/{issue}"):
            name, number = self.transferred[issue]
            if name:
                return f"/repos/{name}/issues/{number}"
        return None

    def page_of(self, items, path, query):
        size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        headers = {}
        if page * size < len(items):
            headers["Link"] = f'<{self.url}{path}?{urlencode(query | {"page": page + 1})}>; rel="next"'
        return items[(page - 1) * size : page * size], headers


class GitHubStandIn(Forge, ThreadingHTTPServer):
    latency, request_queue_size = 0, 64

    def __init__(self, project):
        ThreadingHTTPServer.__init__(self, ("127.0.0.1", 0), Handler)
        Forge.__init__(self, project, f"http://127.0.0.1:{self.server_port}")


class Handler(BaseHTTPRequestHandler):
    def handle_any(self):
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        time.sleep(self.server.latency)
        status, headers, payload = self.server.respond(self.command, self.path, self.headers, content)
        with suppress(ConnectionError):  # the daemon was killed
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(payload)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(payload)

    do_GET = do_POST = do_PATCH = do_DELETE = handle_any

    def log_message(self, *args):
        pass
