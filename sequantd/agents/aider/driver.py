"""Running aider, which edits files in answer to one message, runs no commands, and keeps no session."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

import trio

from sequantd.agents.aider import output as output
from sequantd.agents.driver import Answer, Job, Observer
from sequantd.agents.prompt import text_of
from sequantd.agents.start_check import Starts
from sequantd.agents.text_report import read_report
from sequantd.errors import StepError, UserError
from sequantd.model.options import Options
from sequantd.model.reports import Report
from sequantd.process.environment import Environment, confined
from sequantd.process.sandbox.host_paths import installation
from sequantd.process.spawn import launched
from sequantd.process.wrapping import start_command
from sequantd.protocol import Diagnosis
from sequantd.text import clip
from sequantd.variables import AGENT_ACCOUNT, EVERY_CHILD, select

SIGN_IN = ("AIDER_*", "ANTHROPIC_*", "OPENAI_*", "OPENROUTER_*", "GEMINI_*", "DEEPSEEK_*", "OLLAMA_*")
AGAIN = "Your edits to {} were not applied, so make them again. You had named: {}"
CONFIG = ".aider.conf.yml"
OWN_FILES = (CONFIG, ".aider.model.settings.yml", ".aider.model.metadata.json")
LIST_CHARACTERS = 40_000
# Left to itself it calls home, fetches any URL in the issue, commits, and leaves files in the worktree.
CONTAINED = (
    *("--yes-always", "--no-pretty", "--no-fancy-input", "--no-auto-commits", "--no-dirty-commits", "--no-auto-lint"),
    *("--no-auto-test", "--no-check-update", "--no-analytics", "--no-show-release-notes", "--no-show-model-warnings"),
    *("--no-detect-urls", "--disable-playwright", "--no-gitignore", "--no-suggest-shell-commands", "--map-tokens=0"),
    *(f"--chat-history-file={os.devnull}", f"--input-history-file={os.devnull}"),
)
SWITCHES = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "PYTHONUNBUFFERED": "1",
    "COLUMNS": "10000",  # or it would fold its errors
    "BROWSER": "true",  # it says yes to opening any address in an error
    "GIT_CONFIG_PARAMETERS": "'user.name=aider' 'user.email=aider'",  # or it may write some into the user's config
}


class AiderDriver:
    has_sessions = False

    def __init__(self, environ: Mapping[str, str], state: Path) -> None:
        self._env, self._state = select(environ, EVERY_CHILD, SIGN_IN), state
        self._starts = Starts("aider", "Install it with `pipx install aider-chat`, or set run.aider.command.")

    async def check(self, options: Options, env: Mapping[str, str], checkout: Path) -> None:
        assert options.aider
        env = {**self._env, **env}
        await self._starts.require(Environment({}, options.wrapper).wrap([options.aider.command]), checkout, env)
        configured = any(Path(place, CONFIG).exists() for place in (checkout, env.get("HOME", "/")))
        can_choose = configured or any(name.endswith("_API_KEY") or name == "AIDER_MODEL" for name in env)
        if not (can_choose or all(setup.model for setup in options.catalogue)):
            raise UserError("aider has no model, and no API key to choose one by", "Set run.aider.model.")

    async def diagnose(self, name: str) -> Diagnosis:
        return Diagnosis(name, "ok", "aider starts; only a run can show whether its key is good")

    async def attach(self, session: str) -> tuple[list[str], dict[str, str]]:
        raise UserError("aider has no session to open", "Take it without --agent.")

    async def run(self, job: Job, observer: Observer) -> Answer:
        """When a reply names a file that the model has not seen, aider drops its edits and asks again."""
        with tempfile.TemporaryDirectory(dir=self._state, prefix="aider-") as directory:
            listener = output.Listener(job, observer, Path(directory))
            replies = await self._ask(job, listener, "")
            if job.phase.writes and (lost := listener.lost_edits(replies)):
                named = [name for name in job.files if any(name in reply for reply in replies)]
                again = AGAIN.format(", ".join(lost), ", ".join(named))
                later = (await self._ask(job, listener, again))[len(replies) :]
                replies += later
                if listener.lost_edits(later):
                    listener.gave_up = True
        for reply in replies:
            observer.said(reply)
        if not job.phase.writes:
            return _reading(job.phase.report, replies, listener.gave_up)
        if listener.gave_up:
            message = "aider gave up before it had applied the model's edits."
            raise StepError("unknown", message, "Try another run.aider.editFormat or model", "\n".join(listener.lines))
        text = "\n\n".join(replies)
        return Answer(read_report(job.phase.report, output.without_edits(text), text_only=True), text)

    async def _ask(self, job: Job, listener: output.Listener, more: str) -> list[str]:
        try:
            code = await self._converse(job, listener, more)
        finally:
            listener.count()
        if code or not listener.usage:
            listener.observer.transcribe("error", "\n".join(listener.lines))
            raise output.crash(code, listener.lines)
        return listener.replies()

    async def _converse(self, job: Job, listener: output.Listener, more: str) -> int:
        own_keys = {name: self._env[name] for name in self._env if name in AGENT_ACCOUNT or name.endswith("_API_KEY")}
        start, pinned = start_command(job.wrapper, own_keys)
        env, command = {**self._env, **job.env, **SWITCHES, **pinned}, _command(job, listener.scratch, more)
        sandbox = job.sandbox and job.sandbox.plus(_needed(job, env), [listener.scratch])
        jail, env = confined(sandbox, env)
        listener.observer.alive()
        process = await trio.lowlevel.open_process(
            launched([*jail, "/bin/sh", "-c", start, "sh", *command]),
            cwd=job.worktree,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        assert process.stdout
        try:
            rest = b""
            async for chunk in process.stdout:
                listener.observer.alive()
                *whole, rest = (rest + chunk).split(b"\n")
                for line in whole:
                    listener.hear(line.decode(errors="replace").rstrip())
            return await process.wait()
        finally:
            process.terminate()
            with trio.CancelScope(shield=True):
                await process.wait()
                await process.stdout.aclose()


def _needed(job: Job, env: Mapping[str, str]) -> list[Path]:
    """aider itself, the user's settings for it, and the files that its arguments name."""
    assert job.aider
    program = shutil.which(job.aider.command, path=env.get("PATH"))
    named = (Path(word.rpartition("=")[2]) for word in job.aider.extra_args)
    settings = (
        Path(place, name) for place in (env.get("HOME", "/"), job.env["SEQUANT_CHECKOUT"]) for name in OWN_FILES
    )
    files = [path for path in (*named, *settings) if path.is_absolute() and path.is_file()]
    return [*files, *(installation(Path(program)) if program and program.startswith("/") else ())]


def _reading(kind: type[Report], replies: list[str], gave_up: bool) -> Answer:
    """From the last reply that holds a report. A plan that is not marked as one is the longest reply."""
    for reply in reversed(replies):
        if report := read_report(kind, reply, text_only=False):
            return Answer(report, reply)
    longest = max(replies, key=len, default="")
    return Answer(read_report(kind, longest, text_only=not gave_up), longest)


def _command(job: Job, scratch: Path, more: str) -> list[str]:
    assert job.aider
    kind = job.phase.report.stored_name
    message = "\n\n".join([text_of("text/preface"), job.prompt, text_of(f"text/{kind}"), more])
    (scratch / "message").write_text(message, errors="replace")
    # In the message, aider would take each of these names for a file to be sent whole.
    (scratch / "FILES").write_text(clip("\n".join(job.files), LIST_CHARACTERS), errors="replace")
    config = Path(job.env["SEQUANT_CHECKOUT"], CONFIG)  # which git seldom tracks
    choices = {
        "--config": config if config.is_file() else None,
        "--model": job.model,
        "--reasoning-effort": job.effort,
        "--edit-format": job.aider.edit_format if job.phase.writes else None,
    }
    return [
        *(job.aider.command, *CONTAINED),
        *(f"{flag}={value}" for flag, value in choices.items() if value),
        *job.aider.extra_args,
        *(() if job.phase.writes else ("--edit-format=ask", "--dry-run")),
        *(f"--read={scratch}/FILES", f"--message-file={scratch}/message"),
        *(f"--llm-history-file={scratch}/replies", f"--analytics-log={scratch}/usage"),  # a local file, and no more
    ]
