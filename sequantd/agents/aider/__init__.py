"""The driver for aider. The client imports this file, so it must stay light."""

from sequantd.model.capabilities import Capabilities

CONFIG_FILE = ".aider.conf.yml"
SETTINGS_FILES = (CONFIG_FILE, ".aider.model.settings.yml", ".aider.model.metadata.json")

CAPABILITIES = Capabilities(
    title="aider",
    provider=None,
    sessions=False,
    shell=False,
    mcp=False,
    live_messages=False,
    structured_reports=False,
    cost=True,
    tokens=True,
    effort=True,
    settings_files=(*SETTINGS_FILES, ".env"),
)
