"""Writes the parts of the docs that come from the code: `make docs`. `test_docs.py` fails when they are stale."""

import inspect
import json
import re
from functools import partial
from importlib import import_module
from pathlib import Path

import msgspec
from typer.main import get_command

from sequantctl import help_format, run_flags
from sequantctl.app import app
from sequantctl.examples import EXAMPLES
from sequantctl.registry import COMMAND_GROUPS
from sequantd.agents.capabilities import CAPABILITIES
from sequantd.agents.limitations import ABILITIES
from sequantd.model.events import EVENT_TYPES
from sequantd.settings.files import KEYS, meta

DOCS = Path(__file__).parents[1] / "docs"
PAGES = ("guide/agents.md", "reference/commands.md", "reference/settings.md", "reference/events.md")
SUBJECTS = ("runs", "worktree", "phases", "evidence", "publishing", "news", "daemon", "backtests")
BLOCK = re.compile(r"<!-- generated: (.*?) -->\n.*?<!-- end -->", re.S)
RUN_OPTIONS = inspect.signature(run_flags.build_flags).parameters.keys()
COMMON_OPTIONS = ("as_json", "directory")


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |\n" for line in lines)


def leaves(command, path=()):
    for name, child in command.commands.items():
        if hasattr(child, "commands"):
            yield from leaves(child, (*path, name))
        elif not child.hidden:
            yield " ".join((*path, name)), child


COMMANDS = dict(leaves(get_command(app)))


def options_of(command):
    return [option for _, options in help_format.option_groups(command.params) for option in options]


def option_table(options):
    return table(["Option", "Meaning"], [[f"`{help_format.option_usage(each)}`", each.help] for each in options])


def index():
    def link(name):
        return f"[`{name}`](#{name.replace(' ', '-')})"

    def links(names):
        return ", ".join(link(name) for name in COMMANDS if name.split()[0] in names)

    return table(["To", "Use"], [[title, links(names)] for title, names in COMMAND_GROUPS.items()])


def command_section(name):
    command = COMMANDS[name]
    options = options_of(command)
    usage = ["sequantctl", name, *map(help_format.argument_usage, help_format.arguments_of(command))]
    if options:
        usage.insert(2, "[OPTIONS]")
    text = f"## {name}\n\n`{' '.join(usage)}`\n\n{' '.join(command.help.split())}\n\n"

    if any(EXAMPLES[name]):
        examples = "".join(f"sequantctl {name} {arguments}".rstrip() + "\n" for arguments in EXAMPLES[name])
        text += f"```sh\n{examples}```\n\n"
    takes_run_options = any(option.name == "max_cost" for option in options)
    shared = [*COMMON_OPTIONS, *(RUN_OPTIONS if takes_run_options else ())]
    usual_help = {option.help for option in options_of(COMMANDS["enqueue"])}
    own = [option for option in options if option.name not in shared or option.help not in usual_help]
    if name == "run":
        return text + "It takes the options of [`enqueue`](#enqueue), except `--wait`.\n"
    if own:
        text += f"{option_table(own)}\n"
    return (text + shared_options(options, takes_run_options)).rstrip() + "\n"


def shared_options(options, takes_run_options):
    """A sentence that names the options which are explained once for all commands."""
    names = [f"[`{option.opts[0]}`](#common-options)" for option in options if option.name in COMMON_OPTIONS]
    if takes_run_options:
        shown = {option.name for option in options}
        missing = [f"`{max(each.opts, key=len)}`" for each in run_options() if each.name not in shown]
        names.append("the [run options](#run-options)" + (f" except {', '.join(missing)}" if missing else ""))
    if len(names) > 1:
        return f"It takes {', '.join(names[:-1])} and {names[-1]}."
    return "".join(f"It takes {name}." for name in names)


def run_options():
    return [option for option in options_of(COMMANDS["enqueue"]) if option.name in RUN_OPTIONS]


def common_options():
    return option_table(option for option in options_of(COMMANDS["status"]) if option.name in COMMON_OPTIONS)


def settings():
    def default(info):
        return "unset" if info.default in (None, msgspec.NODEFAULT) else f"`{json.dumps(info.default)}`"

    rows = [[f"`{key}`", meta(info).description, meta(info).title, default(info)] for key, info in KEYS.items()]
    return table(["Key", "Meaning", "Allowed", "Default"], rows)


def events():
    def fields(kind):
        return ", ".join(f"`{field.encode_name}`" for field in msgspec.structs.fields(kind))

    def section(subject):
        module = import_module(f"sequantd.model.events.{subject}")
        kinds = ((name, kind) for name, kind in EVENT_TYPES.items() if kind.__module__ == module.__name__)
        rows = [[f"`{name}`", fields(kind), " ".join(inspect.getdoc(kind).split())] for name, kind in kinds]
        return f"{module.__doc__}\n\n{table(['Type', '`data`', 'Meaning'], rows)}"

    subjects = {kind.__module__.rpartition(".")[2] for kind in EVENT_TYPES.values()}
    return "\n".join(map(section, sorted(subjects, key=SUBJECTS.index)))


def agents():
    def cell(agent, ability):
        if ability == "cost" and agent.prices:
            return "With prices"
        return "Yes" if getattr(agent, ability) else "No"

    declared = CAPABILITIES.values()
    rows = [["`--agent`", *(f"`{name}`" for name in CAPABILITIES)]]
    rows += [[f"It can {words}", *(cell(agent, ability) for agent in declared)] for ability, words in ABILITIES.items()]
    return table(["", *(agent.title.replace("the ACP agent", "Any other ACP agent") for agent in declared)], rows)


GENERATORS = {name: partial(command_section, name) for name in COMMANDS} | {
    "index": index,
    "common options": common_options,
    "run options": lambda: option_table(run_options()),
    "settings": settings,
    "events": events,
    "agents": agents,
}


def current(page):
    def block(found):
        return f"<!-- generated: {found[1]} -->\n{GENERATORS[found[1]]()}<!-- end -->"

    return BLOCK.sub(block, (DOCS / page).read_text())


if __name__ == "__main__":
    for page in PAGES:
        (DOCS / page).write_text(current(page))
