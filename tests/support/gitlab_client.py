"""The real GitLab client on the stand-in, with no socket."""

from sequantd.forge.gitlab.platform import WORDS, GitLab
from sequantd.forge.hosted.token import Variables
from sequantd.forge.servers import Servers
from sequantd.model.options import WRITE_ACCESS_ONLY
from sequantd.model.refs import IssueRef, Repo
from sequantd.model.servers import Server
from tests.support import gitlab

REPO = Repo("gitlab.test", "acme/tools", "widgets")


def issue(number):
    return IssueRef.of_issue(REPO, number)


def merge_request(number):
    return IssueRef.of_pull(REPO, number, WORDS)


class Client:
    def __init__(self, project):
        self.server = gitlab.GitLab(project, "http://127.0.0.1")
        self.entry = Server(REPO.host, "gitlab", self.server.url)
        servers = Servers(lambda: [self.entry])
        servers.reload()
        variables = Variables({"GITLAB_TOKEN": gitlab.TOKEN}, servers, lambda _: None)
        self.platform = GitLab(variables, write_spacing=0, transport=self.server.transport)
        self.trust = WRITE_ACCESS_ONLY

    @property
    def tracker(self):
        return self.platform.tracker(self.entry, REPO, self.trust)

    @property
    def forge(self):
        return self.platform.forge(self.entry, REPO, self.trust)
