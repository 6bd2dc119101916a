"""The daemon's parts in this process: real log, actors, git and GitHub client, with an agent in memory."""

import dataclasses
import inspect
import json
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from functools import partial

import trio
import trio.testing
from msgspec.structs import replace

from sequantd import protocol as p
from sequantd.admission.pipeline import Admission
from sequantd.admission.projects import Projects
from sequantd.agents.driver import Answer
from sequantd.engine.known_hosts import was_read
from sequantd.engine.runtime import Runtime
from sequantd.engine.supervisor import supervise
from sequantd.forge.github.platform import GitHub
from sequantd.forge.github.tokens import Tokens
from sequantd.forge.hosts import Hosts
from sequantd.git.branch import Branch
from sequantd.git.command import Git
from sequantd.git.remote_probe import RemoteProbe
from sequantd.log.secret_masking import Secrets
from sequantd.log.store import Log
from sequantd.model import events as ev
from sequantd.model.options import Flags, Grouping
from sequantd.model.refs import IssueRef
from sequantd.model.reports import Assessment, ChangeReport, QaReport, SpecReport
from sequantd.model.results import Usage
from sequantd.network.registries import Registries
from sequantd.paths import Paths
from sequantd.polling.poller import Poller
from sequantd.process.environment import Environment
from sequantd.process.runner import ProcessRunner, capture
from sequantd.process.sandbox.probe import Bubblewrap
from sequantd.process.sandbox.scope import Limiter
from sequantd.server.dispatch import Handlers
from sequantd.settings.project_variables import Environments
from sequantd.settings.schema import DaemonSettings
from tests.support.repos import write_files
from tests.support.tools import require_sandbox

BRANCH = "feature/1-add-a-feature"
PASS = QaReport("READY_FOR_MERGE", "Fine.", (Assessment("AC-1", "met", "a test shows it"),))
FAIL = QaReport("AC_NOT_MET", "Not yet.", (Assessment("AC-1", "not_met", "it crashes"),))
# A review that fails for another reason than `FAIL`, so that the loop goes on after the two.
FAIL_ANEW = QaReport("AC_NOT_MET", "Not yet.", (Assessment("AC-1", "not_met", "it hangs"),))
# Values of the setting `evidence`, for a test that counts runs of the checks, or needs them in the worktree.
NO_EXPERIMENTS = {"baseTests": False, "revertSeconds": 0}
IN_WORKTREE = NO_EXPERIMENTS | {"cleanCheckout": False}
PATIENCE = 120  # only so that a broken test ends


def now():
    return datetime.now(UTC)


def ref(number):
    return IssueRef(f"acme/widgets#{number}")


def writes(files, subject="Add the feature"):
    def behaviour(job):
        write_files(job.worktree, files)
        return ChangeReport("Did it.", subject)

    return behaviour


def first(effect, then):
    """A behaviour that has a side effect before it behaves as `then`."""

    def behaviour(job):
        effect(job)
        return then(job) if callable(then) else then

    return behaviour


def own_file(job):
    """Each issue writes a file of its own, and each pass one more line in it."""
    path = job.worktree / f"{job.env['SEQUANT_ISSUE'].rpartition('/')[2]}.txt"
    path.write_text(f"{path.read_text() if path.exists() else ''}{job.env['SEQUANT_PHASE']}\n")
    return ChangeReport("Did it.", f"Write {path.name}")


async def hangs(job):
    await trio.sleep_forever()


half_done = first(lambda job: write_files(job.worktree, {"half.txt": "x", "app.txt": "edited\n"}), hangs)


class Agent:
    """Each phase takes the next of its behaviours: a report, or a function of the job. The last one repeats."""

    def __init__(self):
        self.jobs = []
        self.script = {"spec": [SpecReport("The plan.")], "exec": [writes({"feature.txt": "new\n"})], "qa": [PASS]}

    def does(self, **phases):
        self.script |= {name: list(given) if isinstance(given, list) else [given] for name, given in phases.items()}

    @property
    def phases(self):
        return [job.env["SEQUANT_PHASE"] for job in self.jobs]

    def prompts(self, phase):
        return [job.prompt for job in self.jobs if job.env["SEQUANT_PHASE"] == phase]

    def standing(self, phase):
        return [job.standing for job in self.jobs if job.env["SEQUANT_PHASE"] == phase]

    async def check(self, *args):
        pass

    def sign_in_paths(self):
        return []

    def why_key_is_inside(self, options, checkout):
        return None

    def saved_usage(self, worktree, session):
        return None

    def session_files(self, worktree, sessions):
        return []

    def remove_sessions(self, worktree, sessions):
        pass

    async def run(self, job, observer):
        self.jobs.append(job)
        observer.progress("thinking")
        attempts = sum(other.session == job.session for other in self.jobs)
        observer.usage(Usage("model", 100 * attempts, 10 * attempts, cost_usd=0.25 * attempts))
        queue = self.script[job.env["SEQUANT_PHASE"]]
        result = queue.pop(0) if len(queue) > 1 else queue[0]
        result = result(job) if callable(result) else result
        return Answer(await result if inspect.isawaitable(result) else result)


class World:
    def __init__(self, project, github):
        require_sandbox()
        self.project, self.github, self.agent = project, github, Agent()
        self.environ = project.environ | github.environment
        self.paths = Paths.find(self.environ)
        self.paths.create()
        self.shared = project.root / "home/shared"  # where commands in the sandbox can leave files for the test
        self.shared.mkdir(exist_ok=True)
        self.user_settings()
        self.later = timedelta()
        github.clock = self.now
        self.log = Log(self.paths.log, self.now, Secrets(self.environ))
        self.settings = DaemonSettings(retry_base_seconds=0.01, min_free_disk_mb=0, sandbox="required")
        self.bubblewrap = Bubblewrap(self.environ)
        self.boot()
        github.add_issue(1)

    def user_settings(self, **values):
        self.paths.settings.write_text(json.dumps({"sandbox": {"write": [str(self.shared)]}} | values))

    def without_sandbox(self):
        self.settings = replace(self.settings, sandbox="off")
        self.boot()

    def now(self):
        return now() + self.later

    def boot(self, **variables):
        """Builds the parts anew, with more variables in the daemon's environment."""
        environ = self.environ = self.environ | variables
        tokens = Tokens(environ, self.log.secrets.add, partial(was_read, self.log))
        environments = Environments(self.paths, environ, self.log.secrets.add)
        self.hosts = Hosts([GitHub(environ, tokens, write_spacing=0)])
        self.git = Git(environ, self.paths.ssh_agent, self.hosts.token)
        self.runtime = Runtime(
            log=self.log,
            clock=self.now,
            paths=self.paths,
            settings=self.settings,
            drivers={"claude-code": self.agent},
            runner=ProcessRunner(environ),
            hosts=self.hosts,
            branch=self.branch,
            environments=environments,
            bubblewrap=self.bubblewrap,
            limiter=Limiter(environ),
            registries=Registries(environ),
        )
        projects = Projects(self.git, self.log, self.paths, environ, self.hosts)
        self.admission = Admission(self.runtime, projects)
        self.poller = Poller(self.runtime, self.admission, partial(RemoteProbe, self.git))
        self.handlers = Handlers(self.runtime, projects, lambda: p.SignIn("api_key", "a key", False), None)

    async def ask(self, kind, /, *args, **fields):
        """The last reply to a request."""
        replies = []

        async def send(reply):
            replies.append(reply)

        await self.handlers.handle(kind(*args, cwd=str(self.project.checkout), protocol=1, **fields), send)
        return replies[-1]

    @asynccontextmanager
    async def running(self, concurrency=3):
        """Leaving this is a SIGTERM."""
        runtime = dataclasses.replace(self.runtime, settings=replace(self.settings, concurrency=concurrency))
        await self.bubblewrap.probe()
        with trio.fail_after(PATIENCE):
            async with trio.open_nursery() as nursery:
                await nursery.start(supervise, runtime)
                yield
                nursery.cancel_scope.cancel()

    async def shell(self, job, script):
        """Runs a script as an agent's own shell would: in its sandbox, if it has one. Returns the output."""
        environment = Environment(job.env, sandbox=job.environment.sandbox)
        environment = environment.with_defaults(self.runtime.environments.base)
        done = await capture(["/bin/sh", "-ec", script], job.worktree, environment)
        assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")
        return done.stdout.decode(errors="replace")

    def runs(self, script, then=None):
        """A behaviour that runs a script, and then behaves as `then` or reports a change."""

        async def behaviour(job):
            await self.shell(job, script)
            result = then(job) if callable(then) else then or ChangeReport("Did it.", "Add the feature")
            return await result if inspect.isawaitable(result) else result

        return behaviour

    def branch(self, workplace, environment):
        target = workplace.target
        home = self.paths.worktree(workplace.name)
        return Branch(self.git.within(target, environment), home, target, workplace.options, workplace.issue_number)

    async def enqueue(self, *issues, force=False, dry_run=False, group=None, **flags):
        names = tuple(map(str, issues or [1]))
        request = p.EnqueueRequest(names, str(self.project.checkout), Flags(**flags), force, dry_run, protocol=1)
        request = replace(request, group=Grouping(**group or {}))
        return await self.admission.enqueue(request)

    async def run(self, *issues, **flags):
        return await self.finish(*(await self.enqueue(*issues, **flags)).refs)

    async def retry(self, issue=1, start=None, **flags):
        reply = await self.ask(p.RetryRequest, (str(issue),), flags=Flags(**flags), start=start)
        return await self.finish(reply.issues[0].ref)

    async def prompt(self, text, issue=1, **fields):
        return await self.ask(p.PromptRequest, str(issue), text, **fields)

    async def finish(self, *refs):
        refs = refs or [ref(1)]
        async with self.running():
            for each in refs:
                await self.log.until(each, lambda state: not state.live)
        return self.log.views(refs)[0]

    async def settle(self):
        """Until all that is left waits for something outside. Returns every issue's status."""
        async with self.running():
            await trio.testing.wait_all_tasks_blocked()
            while self.log.cleanups_due() or any(each.active or not each.wait for each in self.log.queue()):
                await self.log.next_append(lambda record: True)
                await trio.testing.wait_all_tasks_blocked()
        return {view.issue: view.status for view in self.log.views()}

    async def poll(self):
        """A minute later. Whatever it sets going is done too."""
        self.later += timedelta(minutes=1)
        await self.poller.poll()
        assert self.faults == []
        return await self.settle()

    @property
    def faults(self):
        return [fault for faults in self.runtime.health.poll_errors.values() for fault in faults]

    async def until_the_agent_works(self, phase):
        await self.log.next_append(lambda record: isinstance(record.event, ev.Progress) and record.event.phase == phase)

    def view(self, number=1):
        return self.log.views([ref(number)])[0]

    def events(self, kind=ev.Event, number=1):
        return [record.event for record in self.log.records(ref(number)) if isinstance(record.event, kind)]

    @property
    def worktree(self):
        return self.paths.worktree(ref(1))
