"""A stand-in for GitLab's REST API, with its pages, ETags, redirects and refusals.

It is served under a sub-path, and its project is in a nested group. GitLab ignores a parameter that it does not know.
Here that is a mistake, as is an unknown route, and fails the test.
"""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import httpx

from sequantctl.demo.model import serving
from tests.support.github import Handler
from tests.support.gitlab_people import ME
from tests.support.gitlab_routes import ROUTES, Refusal, Routes

TOKEN = "glpat-token-of-the-tests"
PATH = "acme/tools/widgets"
SUB_PATH = "/code"


class GitLab(Routes):
    """How it answers, apart from any socket."""

    def __init__(self, project, origin):
        super().__init__(project, PATH)
        self.url = origin + SUB_PATH
        self.token, self.login, self.scopes = TOKEN, ME, ["api"]
        self.faults = []  # as in the stand-in for GitHub
        self.requests, self.routes_used, self.mistakes = [], set(), []
        self.lock = threading.RLock()

    @property
    def transport(self):
        def handle(request):
            target = request.url.raw_path.decode()
            status, headers, content = self.respond(request.method, target, request.headers, request.content)
            return httpx.Response(status, headers=headers, content=content)

        return httpx.MockTransport(handle)

    def writes(self):
        return [(method, path) for method, path, _ in self.requests if method != "GET"]

    def respond(self, method, target, headers, content):
        url = urlsplit(target)
        path = url.path.removeprefix(f"{SUB_PATH}/api/v4")
        query = dict(parse_qsl(url.query))
        with self.lock:
            try:
                if path == url.path:
                    assert "Authorization" not in headers, "a token was sent to a web page"
                    raise Refusal(404, "404 Not Found")
                status, data, reply = self.decide(method, path, query, headers, json.loads(content or "{}"))
            except Refusal as refusal:
                status, data, reply = refusal.status, {"message": refusal.message}, dict(refusal.headers)
            except Exception as error:
                self.mistakes.append(f"{method} {target}: {error!r}")
                raise
            payload = data if isinstance(data, bytes) else json.dumps(data).encode()
            reply["Content-Type"] = "text/plain" if isinstance(data, bytes) else "application/json"
            if (method, status) == ("GET", 200):
                reply["ETag"] = f'W/"{hashlib.sha256(payload).hexdigest()[:32]}"'
                if headers.get("If-None-Match") == reply["ETag"]:
                    status, payload = 304, b""
            self.requests.append((method, path, status))
        return status, reply, payload

    def decide(self, method, path, query, headers, body):
        if self.token not in (headers.get("PRIVATE-TOKEN"), headers.get("Authorization", "").removeprefix("Bearer ")):
            raise Refusal(401, "401 Unauthorized")
        if method != "GET" and "api" not in (self.scopes or ["api"]):
            description = "The request requires higher privileges than provided by the access token."
            return 403, {"error": "insufficient_scope", "error_description": description}, {}
        for fault in self.faults:
            if fault.times and fault.method == method and re.search(fault.path, path):
                fault.times -= 1
                if fault.after_doing_it:
                    self.answer(method, path, query, body)
                raise Refusal(fault.status, fault.message, fault.headers)
        data = self.answer(method, path, query, body)
        if isinstance(data, tuple):
            return *data, {}
        if isinstance(data, list):
            return 200, *self.page_of(data, path, query)
        return 201 if method == "POST" else 200, data, {}

    def answer(self, method, path, query, body):
        route = next((each for each in ROUTES if each.match(method, path) is not None), None)
        assert route, "there is no such route"
        parameters = {name: value for name, value in query.items() if name not in ("page", "per_page")} | body
        assert parameters.keys() <= route.parameters, "the route has no such parameter"
        self.routes_used.add((route.method, route.path))
        values = {name: unquote(value) for name, value in route.match(method, path).items()}
        if "space" in values:
            values["space"] = self.space_named(values["space"], method, path, query)
        return route.answer(self, **values, **parameters)

    def space_named(self, name, method, path, query):
        """A project's old path redirects to its id, but only for reading."""
        for space in self.spaces:
            if space.visibility == "private" and not self.role(space):
                continue
            if name.lower() in (str(space.id), space.path.lower()):
                return space
            if name == space.old_path and method != "GET":
                raise Refusal(405, "Non GET methods are not allowed for moved projects")
            if name == space.old_path:
                by_id = re.sub(r"^/projects/[^/]+", f"/projects/{space.id}", path)
                raise Refusal(301, "Moved Permanently", {"Location": self.address(by_id, query)})
        raise Refusal(404, "404 Project Not Found")

    def address(self, path, query):
        return f"{self.url}/api/v4{path}?{urlencode(query)}".removesuffix("?")

    def page_of(self, items, path, query):
        """There are no totals, as on GitLab above 10,000 items. What is hidden is taken out of its page."""
        size, page = min(int(query.get("per_page", 20)), 100), int(query.get("page", 1))
        links = {"first": 1}
        if page * size < len(items):
            links["next"] = page + 1
        link = ", ".join(f'<{self.address(path, query | {"page": to})}>; rel="{name}"' for name, to in links.items())
        headers = {"Link": link, "X-Page": str(page), "X-Next-Page": str(links.get("next", ""))}
        return [item for item in items[(page - 1) * size : page * size] if item], headers


class GitLabHandler(Handler):
    do_PUT = Handler.handle_any


class GitLabStandIn(GitLab, ThreadingHTTPServer):
    latency, request_queue_size = 0, 64

    def __init__(self, project):
        ThreadingHTTPServer.__init__(self, ("127.0.0.1", 0), GitLabHandler)
        GitLab.__init__(self, project, f"http://127.0.0.1:{self.server_port}")


@contextmanager
def serving_gitlab(project):
    """Serve the stand-in on loopback, and fail if it was sent what GitLab does not know."""
    server = GitLabStandIn(project)
    with serving(server):
        yield server
    assert server.mistakes == []
