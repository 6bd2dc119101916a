"""Suggests what a project's workflows run on a pull request.

`workflows` reads the files into jobs, with the help of `expressions`, `matrix` and `actions`. `scripts` splits a job
into commands, and `roles` says what each is for, with `recognition`. `jobs` chooses among them, and `builder` makes
them run on the user's machine, with `python_environment` and `checks`.
"""

import re
from pathlib import Path

from sequantd.settings.detection.ci import jobs
from sequantd.settings.detection.ci.python_environment import SECOND_VENV
from sequantd.settings.detection.ci.workflows import DIRECTORIES, read_workflows
from sequantd.settings.detection.detected import Detected
from sequantd.settings.detection.python import VENV

USES_OWN_VENV = re.compile(r"\b(uv (sync|run)|poetry (install|sync|run))\b")


def read_ci(root: Path) -> Detected:
    """Returns the setup and the checks of all jobs together, and what was left out of them."""
    workflows = read_workflows(root)
    found = Detected(left_out=workflows.left_out)
    scripts = [step.script for job in workflows.jobs for step in job.steps]
    pip_venv = SECOND_VENV if any(map(USES_OWN_VENV.search, scripts)) else VENV
    for job in workflows.jobs:
        suggested = jobs.suggest(job, root, pip_venv)
        if set(suggested.checks) <= set(found.checks):
            # It repeats another job with other packages, which cannot be installed beside that one's.
            suggested.setup.clear()
        found.extend(suggested)
    found.left_out = list(dict.fromkeys(found.left_out))
    for directory, name in DIRECTORIES.items():
        if any(found.sources[check].startswith(directory) for check in found.checks):
            found.tools.append(name)
    return found
