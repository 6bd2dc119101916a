"""Run aider, which edits files in answer to one message, runs no commands, and keeps no session."""

import os
import tempfile
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from sequantd.agents.aider import CONFIG_FILE, SETTINGS_FILES
from sequantd.agents.aider.output import OutputReader, crash_error, without_edits
from sequantd.agents.aider.private_network import SignIns, reaching_the_models
from sequantd.agents.driver import Answer, Job, Observer
from sequantd.agents.installed_program import find_program
from sequantd.agents.prompt import text_of
from sequantd.agents.prompt_tags import fitted
from sequantd.agents.start_check import StartCheck
from sequantd.agents.text_outcome import lacks_evidence
from sequantd.agents.text_report import parse_report
from sequantd.errors import StepError, UserError
from sequantd.model.options import AgentSettings, Options
from sequantd.model.reports import Report, has_outcome
from sequantd.model.results import Usage
from sequantd.process import runner
from sequantd.process.environment import Environment
from sequantd.protocol import Diagnosis
from sequantd.text import clip
from sequantd.variables import AGENT_ACCOUNT, AIDER_SIGN_IN, EVERY_CHILD, secrets_in, select

INSTALL_REMEDY = "Install it with `pipx install --python python3.12 aider-chat`, or set run.aider.command."
REDO_EDITS_PROMPT = "Your edits to {edited} were not applied, so make them again. You had named: {named}"
FILE_LIST_CHARACTERS = 40_000
# Left to itself it calls home, fetches any URL in the issue, commits, and leaves files in the worktree.
FIXED_ARGUMENTS = (
    "--yes-always",
    "--no-pretty",
    "--no-fancy-input",
    "--no-auto-commits",
    "--no-dirty-commits",
    "--no-auto-lint",
    "--no-auto-test",
    "--no-check-update",
    "--no-analytics",
    "--no-show-release-notes",
    "--no-show-model-warnings",
    "--no-detect-urls",
    "--disable-playwright",
    "--no-gitignore",
    "--no-suggest-shell-commands",
    "--map-tokens=0",
    f"--chat-history-file={os.devnull}",
    f"--input-history-file={os.devnull}",
)
FIXED_VARIABLES = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "PYTHONUNBUFFERED": "1",
    "COLUMNS": "10000",  # or it would wrap its errors
    "BROWSER": "true",  # it says yes to opening any address in an error
    "GIT_CONFIG_PARAMETERS": "'user.name=aider' 'user.email=aider'",  # or it may write some into the user's config
}


class AiderDriver:
    """The `Driver` for aider. Its keys come from the daemon's environment."""

    def __init__(self, environ: Mapping[str, str], state: Path, add_secret: Callable[[str], None]) -> None:
        self._env = select(environ, EVERY_CHILD, AIDER_SIGN_IN)
        for _, key in secrets_in(select(environ, AIDER_SIGN_IN)):
            add_secret(key)
        self._state = state
        self._start_check = StartCheck("aider", INSTALL_REMEDY)

    async def check(self, options: Options, env: Mapping[str, str], checkout: Path) -> None:
        assert options.aider
        env = {**self._env, **env}
        await self._start_check.require(options.aider.command, checkout, Environment(env, options.wrapper))
        has_config = any(Path(directory, CONFIG_FILE).exists() for directory in (checkout, env.get("HOME", "/")))
        has_variable = any(name.endswith("_API_KEY") or name == "AIDER_MODEL" for name in env)
        every_phase_has_model = all(each.model for each in options.assignments if each.agent == "aider")
        if not (has_config or has_variable or every_phase_has_model):
            raise UserError("aider has no model, and no API key to choose one by", "Set run.aider.model.")

    async def diagnose(self, name: str, job: Job) -> Diagnosis:
        assert job.agent_settings
        start_check = StartCheck("aider", INSTALL_REMEDY)  # a new one, which remembers no earlier success
        environment = self._environment(job)
        await start_check.require(find_program(job, environment.variables).command[-1], job.worktree, environment)
        return Diagnosis(name, "ok", "aider starts; only a run can show whether its key is good")

    def sign_in_paths(self) -> list[Path]:
        return []

    def why_key_is_inside(self, options: Options, checkout: Path) -> str | None:
        assert options.aider
        return self._sign_ins(options.aider, checkout).why_key_is_inside()

    def _sign_ins(self, settings: AgentSettings, checkout: Path) -> SignIns:
        return SignIns.read(self._env, settings.extra_args, _settings_files(settings, self._env, checkout))

    def saved_usage(self, worktree: Path, session: str) -> Usage | None:
        return None

    def session_files(self, worktree: Path, sessions: Collection[str]) -> list[Path]:
        return []

    def remove_sessions(self, worktree: Path, sessions: Collection[str]) -> None:
        pass

    async def attach(self, session: str, worktree: Path, options: Options) -> tuple[list[str], dict[str, str]]:
        raise UserError("aider has no session to open", "Take it without --agent.")

    async def run(self, job: Job, observer: Observer) -> Answer:
        with tempfile.TemporaryDirectory(dir=self._state, prefix="aider-") as directory:
            reader = OutputReader(observer, Path(directory))
            replies = await self._ask(job, reader)
            taken_back = 0  # how many of the replies make up an answer that was not valid
            if replies and has_outcome(job.phase.report) and lacks_evidence(without_edits(replies[-1])):
                taken_back = len(replies)
                replies = await self._ask(job, reader, text_of("aider/no-evidence"))
            if job.phase.writes:
                replies += await self._redo_lost_edits(job, reader, replies)
        for reply in replies:
            observer.model_text(reply)
        replies = replies[taken_back:]
        if not job.phase.writes:
            return _read_only_answer(job.phase.report, replies, reader.gave_up)
        if reader.gave_up:
            message = "aider gave up before it had applied the model's edits."
            raise StepError("unknown", message, "Try another run.aider.editFormat or model", "\n".join(reader.lines))
        text = "\n\n".join(replies)
        return Answer(parse_report(job.phase.report, without_edits(text), text_only=True), text)

    async def _redo_lost_edits(self, job: Job, reader: OutputReader, replies: list[str]) -> list[str]:
        """Ask once more for edits that were not applied, and return the new replies.

        aider drops the edits of a reply that names a file which the model has not seen.
        """
        lost = reader.lost_edits(replies)
        if not lost:
            return []
        named = [name for name in job.files if any(name in reply for reply in replies)]
        extra_prompt = REDO_EDITS_PROMPT.format(edited=", ".join(lost), named=", ".join(named))
        all_replies = await self._ask(job, reader, extra_prompt)
        new_replies = all_replies[len(replies) :]
        if reader.lost_edits(new_replies):
            reader.gave_up = True
        return new_replies

    async def _ask(self, job: Job, reader: OutputReader, extra_prompt: str = "") -> list[str]:
        """Run aider once, and return all of the model's replies in this attempt."""
        _write_inputs(job, reader.scratch, extra_prompt)
        assert job.agent_settings
        sign_ins = self._sign_ins(job.agent_settings, Path(job.env["SEQUANT_CHECKOUT"]))
        try:
            async with reaching_the_models(job.network, sign_ins) as placeholders:
                exit_code = await self._run_process(job, reader, placeholders)
        finally:
            reader.report_usage()
        if exit_code or not reader.usage:
            reader.observer.transcribe("error", "\n".join(reader.lines))
            raise crash_error(exit_code, reader.lines)
        return reader.replies()

    def _environment(self, job: Job) -> Environment:
        environment = job.environment.with_defaults(self._env).plus(FIXED_VARIABLES)
        return environment.showing(read=_own_files(job, environment.variables))

    async def _run_process(self, job: Job, reader: OutputReader, placeholders: Mapping[str, str]) -> int:
        # The repository's wrapper must not change whose account is used.
        keys = {**select(self._env, AGENT_ACCOUNT, ["*_API_KEY"]), **placeholders}
        environment = self._environment(job).plus(placeholders).showing(write=[reader.scratch])
        command = _command(job, find_program(job, environment.variables).command, reader.scratch)
        reader.observer.alive()
        async with runner.stream(command, job.worktree, environment, pinned=keys) as process:
            assert process.stdout
            partial_line = b""
            async for chunk in process.stdout:
                reader.observer.alive()
                *lines, partial_line = (partial_line + chunk).split(b"\n")
                for line in lines:
                    reader.on_line(line.decode(errors="replace").rstrip())
            return await process.wait()


def _own_files(job: Job, env: Mapping[str, str]) -> list[Path]:
    """List what aider needs in a sandbox: the files that its arguments name, the user's settings, and itself."""
    assert job.agent_settings
    paths = _settings_files(job.agent_settings, env, Path(job.env["SEQUANT_CHECKOUT"]))
    return paths + find_program(job, env).paths


def _settings_files(settings: AgentSettings, env: Mapping[str, str], checkout: Path) -> list[Path]:
    candidates = [Path(argument.rpartition("=")[2]) for argument in settings.extra_args]
    for directory in (env.get("HOME", "/"), checkout):
        candidates += [Path(directory, name) for name in SETTINGS_FILES]
    return [path for path in candidates if path.is_absolute() and path.is_file()]


def _read_only_answer(kind: type[Report], replies: list[str], gave_up: bool) -> Answer:
    """Return the last reply that holds a report. A plan that is not marked as one is the longest reply."""
    for reply in reversed(replies):
        report = parse_report(kind, reply, text_only=False)
        if report:
            return Answer(report, reply)
    longest = max(replies, key=len, default="")
    return Answer(parse_report(kind, longest, text_only=not gave_up), longest)


def _write_inputs(job: Job, scratch: Path, extra_prompt: str) -> None:
    """Write the message, the standing prompt and the list of the repository's files, which `_command` names."""
    report_format = fitted(text_of(f"text/{job.phase.report.stored_name}"), job.parts)
    if has_outcome(job.phase.report):
        report_format += f"\n\n{text_of('text/outcome')}"
    message = "\n\n".join([text_of("aider/preface"), job.prompt, report_format, extra_prompt])
    (scratch / "message").write_text(message, errors="replace")
    # In the message, aider would take each path in these for a file to be sent whole.
    (scratch / "BRIEF").write_text(job.standing, errors="replace")
    (scratch / "FILES").write_text(clip("\n".join(job.files), FILE_LIST_CHARACTERS), errors="replace")


def _command(job: Job, program: list[str], scratch: Path) -> list[str]:
    settings = job.agent_settings
    assert settings
    command = [*program, *FIXED_ARGUMENTS]
    config = Path(job.env["SEQUANT_CHECKOUT"], CONFIG_FILE)  # git seldom tracks it, so the worktree may lack it
    if config.is_file():
        command.append(f"--config={config}")
    if job.model:
        command.append(f"--model={job.model}")
    if job.effort:
        command.append(f"--reasoning-effort={job.effort}")
    if job.phase.writes and settings.edit_format:
        command.append(f"--edit-format={settings.edit_format}")
    command += settings.extra_args
    if not job.phase.writes:
        command += ["--edit-format=ask", "--dry-run"]
    return [
        *command,
        f"--read={scratch}/BRIEF",
        f"--read={scratch}/FILES",
        f"--message-file={scratch}/message",
        f"--llm-history-file={scratch}/replies",
        f"--analytics-log={scratch}/usage",  # this only writes a local file
    ]
