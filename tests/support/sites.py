"""Web servers on loopback for a sandbox to reach: a Python index, an npm registry, a git remote and plain pages."""

import io
import json
import tarfile
import zipfile
from contextlib import suppress
from http.server import ThreadingHTTPServer

from tests.support.https import Quiet


class Site(ThreadingHTTPServer):
    """Serves `pages` by their path, and counts its connections. A page that is a `str` redirects to that address."""

    def __init__(self, name, pages=None, tls=None):
        super().__init__(("127.0.0.1", 0), _Page)
        self.host = f"{name}:{self.server_port}"
        self.url = f"{'https' if tls else 'http'}://{self.host}"
        self.pages = pages or {}
        self.connections = 0
        self._tls = tls

    def finish_request(self, request, client_address):
        self.connections += 1
        with suppress(OSError):
            if self._tls is None:
                super().finish_request(request, client_address)
                return
            with self._tls.wrap_socket(request, server_side=True) as secured:
                super().finish_request(secured, client_address)

    def offer_wheel(self, name):
        file = f"{name}-1.0-py3-none-any.whl"
        data = io.BytesIO()
        with zipfile.ZipFile(data, "w") as wheel:
            wheel.writestr(f"{name}.py", "print('from pip')\n")
            wheel.writestr(f"{name}-1.0.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
            wheel.writestr(f"{name}-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{name}-1.0.dist-info/RECORD", "")
        self.pages |= {f"/simple/{name}/": f'<a href="/{file}">{file}</a>'.encode(), f"/{file}": data.getvalue()}

    def offer_npm_package(self, name):
        manifest = {"name": name, "version": "1.0.0"}
        data = io.BytesIO()
        with tarfile.open(fileobj=data, mode="w:gz") as archive:
            for path, text in {"package.json": json.dumps(manifest), "index.js": "console.log('from npm')"}.items():
                member = tarfile.TarInfo(f"package/{path}")
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
        version = manifest | {"dist": {"tarball": f"{self.url}/{name}.tgz"}}
        listing = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
        self.pages |= {f"/{name}": json.dumps(listing).encode(), f"/{name}.tgz": data.getvalue()}

    def offer_repository(self, project):
        """Serve the project's remote as /repo.git, by git's plain HTTP protocol."""
        project.git("update-server-info", cwd=project.remote)
        for file in project.remote.rglob("*"):
            if file.is_file():
                self.pages[f"/repo.git/{file.relative_to(project.remote)}"] = file.read_bytes()


class _Page(Quiet):
    def do_GET(self):
        page = self.server.pages.get(self.path.partition("?")[0])
        body = b""
        if page is None:
            self.send_response(404)
        elif isinstance(page, str):
            self.send_response(302)
            self.send_header("Location", page)
        else:
            body = page
            self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def name_on_loopback(machine, names):
    """Give the machine's programs an /etc/hosts in which these names are 127.0.0.1. Call it after `become_ordinary`."""
    hosts = machine.root / "hosts"
    hosts.write_text(f"127.0.0.1 localhost {' '.join(names)}\n")
    start = ["bwrap", "--dev-bind", "/", "/"]
    machine.as_user = [*start, "--ro-bind", hosts, "/etc/hosts", *machine.as_user[len(start) :]]
