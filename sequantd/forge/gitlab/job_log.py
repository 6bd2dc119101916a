"""Picks from the log of a GitLab job what shows why it failed."""

import re

from sequantd.forge.hosted.ci_log import LogExcerpt, Step

# A runner may put the time before each line, and the stream that it was written to.
TIMESTAMP = re.compile(r"^\d{4}-\d\d-\d\dT[\d:.]+Z [0-9a-f]{2}[OE][ +]")
SECTION = re.compile(r"(?:\x1b\[0K)?section_(?P<edge>start|end):\d+:(?P<name>[\w.-]+)")
SCRIPT = "step_script"
AFTER_THE_SCRIPT = (
    "after_script",
    "archive_cache_on_failure",
    "upload_artifacts_on_failure",
    "cleanup_file_variables",
)


class JobLog(LogExcerpt):
    """Keeps to the job's script and the runner's last word. If the script never began, it keeps what came before."""

    def __init__(self) -> None:
        super().__init__()
        self._is_after_script = False

    def _read_line(self, raw: str) -> None:
        raw = TIMESTAMP.sub("", raw)
        section = SECTION.match(raw)
        if section is None:
            if not self._is_after_script:
                super()._read_line(raw)
        elif section["name"] in AFTER_THE_SCRIPT:
            self._is_after_script = section["edge"] == "start"
        elif section["name"] == SCRIPT and section["edge"] == "start":
            self._step = Step()
