"""One checkout, with its settings, in memory."""

from pathlib import Path
from subprocess import CompletedProcess
from types import SimpleNamespace

from sequantd.admission.project import Project
from sequantd.git.checkout import Checkout
from sequantd.model.refs import Repo
from sequantd.settings.files import Layer
from sequantd.settings.layers import Layers
from tests.support.world import ref

REPO = Repo("github.com", "acme", "widgets")


class Projects:
    def __init__(self, settings, hosts):
        async def run(cwd, *args, **keywords):
            return CompletedProcess(args, 0, b"tip\trefs/heads/main\n", b"")

        async def output_or_none(cwd, *args):
            return "yes"

        git = SimpleNamespace(run=run, output_or_none=output_or_none, within=lambda *args: git)
        checkout = Checkout(git, Path("/widgets"), Path("/widgets/.git"), {"origin": ""})
        self.project = Project(hosts, checkout, Layers([Layer("settings", settings)], []), {"origin": REPO})

    async def open(self, directory, strict=True):
        return self.project

    open_with_forge = open

    async def identify(self, arguments, cwd, as_pulls=False):
        return {ref(name.rpartition("#")[2]): REPO for name in arguments}

    async def logged_refs(self, arguments, cwd):
        return tuple(await self.identify(arguments, cwd))

    logged_streams = logged_refs

    async def one(self, argument, cwd):
        return (await self.logged_refs([argument], cwd))[0]
