"""A Google account for Gemini CLI: an HTTPS proxy that answers for Google's hosts itself, and forwards nothing."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.https import certificate_for

HOSTS = ("oauth2.googleapis.com", "www.googleapis.com", "cloudcode-pa.googleapis.com")
RENEWED = "made-up-renewed-token-1"
ANSWERS = {
    "/token": {"access_token": RENEWED, "expires_in": 3600, "token_type": "Bearer"},
    "/tokeninfo": {"expires_in": 3600, "scope": "all"},
    "/v1internal:loadCodeAssist": {"currentTier": {"id": "standard-tier"}, "cloudaicompanionProject": "made-up"},
}


class GoogleAccount(ThreadingHTTPServer):
    def __init__(self, project, model):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.model = model
        self.is_revoked = False
        certificate, self.tls = certificate_for(project, HOSTS)
        self.variables = {
            "HTTPS_PROXY": f"http://127.0.0.1:{self.server_port}",
            "NODE_EXTRA_CA_CERTS": str(certificate),
        }

    def handle_error(self, request, client_address):
        pass  # the agent was ended

    def answer(self, path, headers, body):
        if self.is_revoked:
            return 400, json.dumps({"error": "invalid_grant"})
        if ":streamGenerateContent" not in path:
            return 200, json.dumps(ANSWERS.get(path.partition("?")[0], {}))
        self.model.seen_headers.append(headers)
        request = json.loads(body)["request"]
        (event,) = self.model.events(self.model.next_turn(path, headers, request), request)
        return 200, f"data: {json.dumps({'response': event})}\n\n"


class _Handler(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        with self.server.tls.wrap_socket(self.connection, server_side=True) as inner:
            _Handler(inner, self.client_address, self.server)

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, text = self.server.answer(self.path, self.headers, body)
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def do_GET(self):
        self.do_POST()

    def log_message(self, format, *args):
        pass
