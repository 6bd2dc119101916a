"""Made-up accounts for Claude Code: its settings, an employer's settings, and an API that checks the key."""

import json

from tests.support.login import answer, read_body
from tests.support.repos import write_files

INVALID_KEY = (401, "authentication_error", "invalid x-api-key")
SPEND_LIMIT = (400, "invalid_request_error", "You have reached your specified API usage limits.")
LAPSED_PLAN = (403, "permission_error", "OAuth authentication is currently not allowed for this organization.")
SYSTEM_FILES = ("passwd", "group", "hosts", "nsswitch.conf", "ld.so.cache", "alternatives", "ssl", "localtime")


class Gate:
    """Stands in front of the scripted model. It records each request's headers, and lets only valid keys through."""

    def __init__(self, model, *valid):
        self.valid = set(valid)
        self.refusal = INVALID_KEY
        self.headers = []
        gate = self

        class Handler(model.RequestHandlerClass):
            def do_POST(self):
                gate.headers.append(self.headers)
                if gate.keys[-1] in gate.valid:
                    super().do_POST()
                    return
                read_body(self)
                status, kind, message = gate.refusal
                answer(self, status, {"type": "error", "error": {"type": kind, "message": message}})

        model.RequestHandlerClass = Handler

    @property
    def keys(self):
        return [each.get("x-api-key") or each.get("Authorization", "").removeprefix("Bearer ") for each in self.headers]


def claude_settings(root, **settings):
    """Writes the user's own settings for Claude Code."""
    write_files(root / "home", {".claude/settings.json": json.dumps(settings)})


def employ(machine, files):
    """Gives the machine's programs an /etc of their own, with these JSON files in /etc/claude-code."""
    directory = machine.root / "managed"
    write_files(directory, {name: json.dumps(content) for name, content in files.items()})
    machine.as_user = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/etc", "--ro-bind", directory, "/etc/claude-code"]
    for name in SYSTEM_FILES:
        machine.as_user += ["--ro-bind-try", f"/etc/{name}", f"/etc/{name}"]
