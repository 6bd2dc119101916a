"""A stand-in for GitHub's REST API on loopback, with its pages, ETags, redirects and refusals."""

import hashlib
import itertools
import json
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.support.people import People

TOKEN = "ghp_token_of_the_tests"
ME = "owner"


@dataclass
class Fault:
    method: str
    path: str
    status: int
    message: str = "Server Error"
    headers: dict = field(default_factory=dict)
    after_doing_it: bool = False
    times: int = 1


def invalid(**error):
    return 422, {"message": "Validation Failed", "errors": [error]}


class Forge(People):
    """What it holds and how it answers, apart from any socket."""

    def __init__(self, project, url, clock=lambda: datetime.now(UTC)):
        People.__init__(self)
        self.project, self.url, self.clock = project, url, clock
        self.name, self.old_name = "acme/widgets", None
        self.issues, self.comments, self.pulls = {}, [], []
        self.permissions = {ME: "admin"}
        self.faults, self.requests, self.headers = [], [], {}
        self.ids, self.lock = itertools.count(1000), threading.Lock()

    @property
    def environment(self):
        return {"GITHUB_API_URL": self.url, "GH_TOKEN": TOKEN}

    def add_issue(self, number, title="Add a feature", body="## Acceptance Criteria\n- [ ] It works", **more):
        url = f"https://github.com/{self.name}/issues/{number}"
        self.issues[number] = {"number": number, "title": title, "body": body, "state": "open", "html_url": url}
        self.issues[number] |= {"user": {"login": ME}} | more

    def add_comment(self, number, login, body):
        id = next(self.ids)
        url = f"https://github.com/{self.name}/issues/{number}#issuecomment-{id}"
        user = login and {"login": login}
        self.comments.append({"id": id, "issue": number, "user": user, "body": body, "html_url": url})
        return self.comments[-1]

    def add_pull(self, head, **fields):
        number = 100 + len(self.pulls)
        self.pulls.append(
            {"number": number, "html_url": f"https://github.com/{self.name}/pull/{number}", "state": "open"}
            | fields
            | {"head": head if ":" in head else f"{self.name.split('/')[0]}:{head}", "base": {"ref": fields["base"]}}
        )
        return self.pulls[-1]

    def bodies(self, number):
        return [comment["body"] for comment in self.comments if comment["issue"] == number]

    def writes(self):
        return [(method, path) for method, path, _ in self.requests if method != "GET"]

    def answer(self, method, path, query, body):
        if len(body.get("body", "")) > 65_536:
            return invalid(field="body", code="custom", message="Body is too long (maximum is 65536 characters)")
        if path == "/user":
            return 200, {"login": ME}
        inside = re.fullmatch(rf"(?:/repos/{self.name}|/repositories/7)(.*)", path, re.I)
        match method, inside[1].split("/")[1:] if inside else None:
            case "GET", []:
                return 200, {"html_url": f"https://github.com/{self.name}", "default_branch": self.default_branch}
            case "GET", ["issues", number, "comments"]:
                return 200, [comment for comment in self.comments if comment["issue"] == int(number)]
            case "POST", ["issues", number, "comments"]:
                return 201, self.add_comment(int(number), ME, body["body"])
            case "PATCH", ["issues", "comments", id]:
                comment = next(comment for comment in self.comments if comment["id"] == int(id))
                comment.update(body)
                return 200, comment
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
                pull.update(body, base={"ref": body.get("base", pull["base"]["ref"])})
                return 200, self.shown_pulls([pull])[0]
        return 404, {"message": "Not Found"}

    def open_pull(self, body):
        if not self.project.tip(body["base"]):
            return invalid(field="base", code="invalid")
        owner, _, branch = body["head"].rpartition(":")
        if not (self.project.tip_in_fork(branch) if owner == "me" or "head_repo" in body else self.project.tip(branch)):
            return invalid(field="head", code="invalid")
        if any(
            p["state"] == "open" and p["head"].partition(":")[2] == body["head"].rpartition(":")[2] for p in self.pulls
        ):
            return invalid(code="custom", message=f"A pull request already exists for acme:{body['head']}.")
        return 201, self.shown_pulls([self.add_pull(**body)])[0]

    def respond(self, method, target, headers, content):
        url = urlsplit(target)
        if url.path.startswith("/storage/"):  # another host, which refuses what is not meant for it
            log = self.logs[int(url.path.rpartition("/")[2])][0]
            return (403, {}, b"") if "Authorization" in headers else (200, {}, log.encode())
        with self.lock:
            status, data, reply = self.decide(method, url, headers, json.loads(content or "{}"))
            payload = json.dumps(data).encode()
        if status == 200 and method == "GET":
            reply["ETag"] = f'"{hashlib.sha256(payload + repr(reply).encode()).hexdigest()}"'
            if headers.get("If-None-Match") == reply["ETag"]:
                status, payload, reply = 304, b"", {}
        self.requests.append((method, url.path, status))
        return status, reply, payload

    def decide(self, method, url, headers, body):
        path, query = url.path, dict(parse_qsl(url.query))
        if "sequantd" not in headers.get("User-Agent", "") or not headers.get("X-GitHub-Api-Version"):
            return 403, {"message": "Request forbidden by administrative rules."}, {}
        if headers.get("Authorization") != f"Bearer {TOKEN}":
            return 401, {"message": "Bad credentials"}, {}
        if self.old_name and path.startswith(old := f"/repos/{self.old_name}"):
            location = f"{self.url}/repositories/7{path.removeprefix(old)}{'?' * bool(query)}{url.query}"
            return 301, {"message": "Moved Permanently"}, {"Location": location}
        repo, _, branch = path.partition("/branches/")
        if branch in self.renamed_branches and not repo.endswith("/rules") and not self.project.tip(branch):
            location = f"{self.url}{repo}/branches/{self.renamed_branches[branch]}"
            return 301, {"message": "Moved Permanently"}, {"Location": location}
        for fault in self.faults:
            if fault.times and fault.method == method and re.search(fault.path, path):
                fault.times -= 1
                if fault.after_doing_it:
                    self.answer(method, path, query, body)
                return fault.status, {"message": fault.message}, dict(fault.headers)
        if job := re.search(r"/actions/jobs/(\d+)/logs$", path):
            return 302, {}, {"Location": f"{self.url}/storage/{job[1]}"}
        status, data = self.answer(method, path, query, body)
        if not isinstance(data, list):
            return status, data, dict(self.headers)
        size, start = min(int(query.get("per_page", 30)), 100), int(query.get("cursor", 0))
        link = f'<{self.url}{path}?{urlencode(query | {"cursor": start + size})}>; rel="next"'
        return status, data[start : start + size], {"Link": link} if start + size < len(data) else {}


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

    do_GET = do_POST = do_PATCH = handle_any

    def log_message(self, *args):
        pass
