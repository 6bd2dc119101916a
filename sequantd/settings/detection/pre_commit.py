"""Suggests running pre-commit's hooks."""

import re
from pathlib import Path

from sequantd.settings.detection import python
from sequantd.settings.detection.detected import ConfiguredTool
from sequantd.settings.detection.project_files import read_yaml, string, strings, table, tables

CONFIG = ".pre-commit-config.yaml"
PROGRAMS = frozenset({"pre-commit", "prek"})


def configured(root: Path) -> list[ConfiguredTool]:
    """Returns pre-commit, if it has any hooks. A hook that changes a file fails, so none needs a checking form."""
    if not hook_commands(root):
        return []
    config = read_yaml(root / CONFIG)
    project = python.read_project(root)
    check = project.run("pre-commit run --all-files --show-diff-on-failure", ["pre-commit"])
    source = CONFIG
    uses_service = "ci" in config
    if uses_service:
        source += ", which pre-commit.ci runs"
        skipped = [name for name in strings(table(config, "ci").get("skip")) if re.fullmatch(r"[\w.-]+", name)]
        if skipped:
            check = f"SKIP={','.join(skipped)} {check}"
    setup = project.setup_for(["pre-commit"])
    return [ConfiguredTool("pre-commit", source, setup, check, PROGRAMS, has_own_ci=uses_service)]


def hook_commands(root: Path) -> list[str]:
    """Returns what each hook runs before a commit. For another repository's hook, its id stands for the program."""
    commands = []
    for repository in tables(read_yaml(root / CONFIG).get("repos")):
        for hook in tables(repository.get("hooks")):
            stages = strings(hook.get("stages"))
            if not stages or {"commit", "pre-commit"}.intersection(stages):
                commands.append(string(hook, "entry") or string(hook, "id"))
    return commands
