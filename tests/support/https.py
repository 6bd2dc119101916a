"""git over HTTPS on loopback: a proxy that answers for github.com itself, and wants the token."""

import base64
import shutil
import ssl
import subprocess
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.github import TOKEN
from tests.support.tools import require


def certificate_for(project, names, is_authority=True):
    """Return the file of a self-signed certificate for these names, and a server's TLS context that has it."""
    require(shutil.which("openssl", path=project.environ["PATH"]), "openssl is not installed")
    certificate, key = project.root / "cert.pem", project.root / "key.pem"
    alternatives = ",".join(f"DNS:{name}" for name in names)
    command = ["openssl", "req", "-x509", "-subj", "/CN=stand-in", "-addext", f"subjectAltName={alternatives}"]
    if not is_authority:  # rustls takes no authority's certificate for a server's
        command += ["-addext", "basicConstraints=critical,CA:FALSE"]
    command += ["-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate]
    subprocess.run(command, env=project.environ, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    return certificate, tls


class GitOverHttps(ThreadingHTTPServer):
    def __init__(self, project):
        super().__init__(("127.0.0.1", 0), Tunnel)
        self.project = project
        self.certificate, self.tls = certificate_for(project, ["github.com"])

    def trust(self):
        proxy = f"http://127.0.0.1:{self.server_port}"
        for setting in (
            ("http.proxy", proxy),
            ("http.sslCAInfo", self.certificate),
            ("protocol.https.allow", "always"),
        ):
            self.project.git("config", *setting)


class Quiet(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass


class Tunnel(Quiet):
    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        with self.server.tls.wrap_socket(self.connection, server_side=True) as inside:
            Backend(inside, self.client_address, self.server)


class Backend(Quiet):
    def serve(self):
        if (
            self.headers.get("Authorization")
            != f"Basic {base64.b64encode(f'x-access-token:{TOKEN}'.encode()).decode()}"
        ):
            self.wfile.write(b'HTTP/1.0 401 No\r\nWWW-Authenticate: Basic realm="x"\r\nContent-Length: 0\r\n\r\n')
            return
        project, (path, _, query) = self.server.project, self.path.partition("?")
        env = project.environ | {
            "GIT_PROJECT_ROOT": str(project.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "owner",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path.replace("/acme/widgets.git", "/remote.git"),
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        head, _, content = subprocess.check_output(["git", "http-backend"], input=body, env=env).partition(b"\r\n\r\n")
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n%s\r\n\r\n%s" % (len(content), head, content))

    do_GET = do_POST = serve
