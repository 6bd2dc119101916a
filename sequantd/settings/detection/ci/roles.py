"""Tells what a workflow's command is for: installing, checking, or something that `init` leaves out."""

import os
import re
from enum import Enum, auto
from pathlib import Path

from sequantd.settings.detection.calls import Call, calls_of
from sequantd.settings.detection.ci import recognition
from sequantd.settings.detection.ci.actions import PUBLISHES_REASON
from sequantd.settings.detection.ci.expressions import BRANCH, SECRET, UNKNOWN
from sequantd.settings.detection.ci.scripts import Command
from sequantd.settings.detection.linters import GO_FORMATTERS, QUOTED, SIMPLE_COMMAND, WORD
from sequantd.settings.detection.makefiles import read_makefile
from sequantd.settings.lockfiles import PACKAGE_MANAGERS


class Role(Enum):
    NOTHING = auto()  # it prints, or does what the suggested setup does in its own way
    INSTALL = auto()  # of the project's dependencies
    FILES = auto()  # it makes or moves files for the commands after it
    CHECK = auto()


# Each of these patterns is matched against a call's text, which begins with its program's bare name.
NO_EFFECT = re.compile(
    r"(echo|printf|set|shopt|ls|pwd|cat|env|printenv|which|command|type|tree|head|tail|true|exit|sleep|test|\[|:"
    r"|df|du|free|nproc|uname|date|whoami|tee|corepack|venv|virtualenv|deactivate)( |$)"
    r"|\S+( \S+)? (--version|-version|-V|-vV|version|--help)( -\S+)*$|(node|npm|pnpm|yarn|bun) -v$"
    r"|(source|\.) (\S*activate\S*|\S*VENV\S*)$|(uv )?pip3? (list|freeze|show|cache|config)\b|go env\b|rustup show\b"
    r"|uv (venv|python|cache|tree)\b|poetry (config|env|show|debug)\b|(npm|pnpm|yarn) (config|cache|store|ls|list)\b"
    r"|git (config|log|show|fetch|branch|rev-parse|submodule|status$)|chmod \+x (\./)?(gradlew|mvnw)$"
    r"|(pre-commit|prek) (install|gc)\b|tox\b.* --notest\b"
    r"|(pip3?|pipx|uv tool|npm) (install|i)( -\S+)* ['\"]?(uv|poetry|pnpm|yarn|npm|corepack)([@=<>~]\S*)?( -\S+)*$"
)
INSTALL = re.compile(
    r"(npm|pnpm|bun|yarn)( -\S+( [^-\s]\S*)?)* (i|install|clean-install)( |$)|(npm|bun)( -\S+( [^-\s]\S*)?)* ci( |$)"
    r"|yarn( --\S+)*$"
    r"|(uv )?pip3? (install|sync|uninstall)\b|pip-sync\b|(pipx|uv tool) (install|inject)\b|uv sync\b"
    r"|(poetry|pdm|pipenv|bundle|composer|flit) (install|sync)\b|setup\.py (develop|install)\b"
    r"|go (mod download|get)\b|cargo fetch\b|playwright install\b"
)
INSTALLING_TASK = re.compile(
    r"(ci[-_:])?(install|deps|dependencies|requirements|setup|bootstrap|init|venv|dev)([-_:]\w+)?"
)
FILES = re.compile(r"(cp|mv|mkdir|touch|ln|rm|chmod|tar|unzip)\b")
PUBLISHES = re.compile(
    r"(npm|pnpm|yarn( npm)?|bun|uv|poetry|flit|hatch|pdm|cargo|lerna|changeset|jsr|deno|vsce|maturin)( -\S+)* publish\b"
    r"|(twine|maturin|gem|helm|docker|git) (upload|push)\b|mkdocs gh-deploy|mike deploy|(mvnw?) .*\b(deploy|release:)"
    r"|gradlew? (.* )?(\S*:)?(publish(?!\w*ToMavenLocal)|release|githubRelease|closeAndRelease)"
    r"|(semantic-release|release-it|goreleaser|pkg-pr-new|gh-pages|vercel|netlify|flyctl|heroku|kubectl|chromatic)\b"
    r"|(firebase|wrangler|serverless|sls|cdk|sam|terraform|pulumi) (deploy|publish|apply|up)\b|(aws|gcloud|az|ssh|scp) "
    r"|(surge|ghp-import|ansible-playbook|netlify-cli|np)\b|(fly|wrangler pages) deploy\b|helm (upgrade|install)\b"
    r"|rsync .*\S:|cargo release\b|dotnet nuget push\b|git -C \S+ push\b|docker .*--push\b"
    r"|(mvnw?|gradlew?) (.* )?(jib(:build)?|\w*[uU]pload\w*)( |$)"
    r"|(npm|pnpm|yarn|bun) (?!(i|install|add) ).* publish( |$)"
)
PUBLISHING_TASK = re.compile(r"(^|[-_:])(publish|deploy|upload|gh-pages)|^(ci[-_:])?release|(^|docker[-_:])push$")
# Why a call is left out, by its pattern.
REASONS = {
    r"(codecov|codecovcli|coveralls|goveralls|sonar-scanner|codacy\S*)\b|mvnw? .*\b(sonar:sonar|coveralls:report)": (
        "it only uploads"
    ),
    r"coverage (xml|html|json|lcov|combine|erase)\b|cover -": "it only writes a report",
    r"(sudo|apt|apt-get|brew|choco|apk|dnf|yum|snap|rustup|conda|mamba|micromamba) |(go|cargo) b?install (?!\.|--path)"
    r"|(npm|pnpm|yarn) (.* )?(-g|--global|global)( |$)|playwright install(-deps|.* --with-deps)": (
        "it installs on CI's machine. Install that yourself, if the checks need it"
    ),
    r"(docker|docker-compose|podman) ": "it needs containers. See `services` for those that the tests use",
    r"(source|\.) ": "it sets up CI's shell. See `wrapper` for that",
    r"(gh|curl|wget) ": "it talks to a server",
    r"git (diff|status|add|commit)\b": "a check that changes files has not passed anyway",
    r"(npm|pnpm|yarn( npm)?|cargo) audit\b|(pip-audit|govulncheck)\b": "its result changes without the code",
    r"cargo (update|generate-lockfile)\b|(npm|pnpm|yarn|poetry) (update|upgrade|up|add|remove)\b"
    r"|uv (lock|sync) .*--upgrade": "it tries other versions",
}
# Programs in the patterns above that a package manager can run by name.
PACKAGED_PROGRAMS = (
    *("playwright", "changeset", "lerna", "jsr", "vsce", "semantic-release", "release-it", "pkg-pr-new"),
    *("vercel", "netlify", "wrangler", "codecov"),
)
# They change nothing, and only serve the commands around them.
UTILITY = re.compile(
    r"(jq|yq|grep|sed|awk|cut|tr|sort|uniq|wc|diff|seq|dirname|basename|realpath|tparse|cd|pushd|popd|false|break)( |$)"
    r"|git (ls-files|diff|describe)\b|go list\b|find (?!.*-(exec|delete))"
)
REMOVES = re.compile(
    r"(rm|rmdir|mv|unlink|rimraf|git (rm|mv|clean|stash|restore))( |$)|find .*-(delete|exec (rm|mv))\b"
)
BUILT_PACKAGE = re.compile(r"(\./)?(dist|wheelhouse)(/.*)?|(\./)?(build|target|out)/.*|[^:]*\.(whl|tgz|tar\.gz)(\[.*)?")
EDITS_PROJECT = re.compile(r"sed (-\S+ )*-i|patch |git (apply|checkout|switch|reset|merge)\b")
FOR_GITHUB = re.compile(r"""(>>|\| *tee( -a)?) *"?\$\{?GITHUB_(OUTPUT|ENV|PATH|STEP_SUMMARY)""")
OUTSIDE = re.compile(r"""(^|\s)["']?(~|/(?!tmp/|dev/null)|\.\./|\$\{?HOME\b)""")
FAILS = re.compile(r"\b(exit(?! 0)|false)\b")
ASSERTION = re.compile(r"(! )?(test|\[\[?) (?!.*(&&|\|\|))")
NOT_RECOGNISED = "it was not recognised as installing, building, linting or testing"
RUNNER_VARIABLE = re.compile(r"\$\{?(GITHUB|GITEA|FORGEJO|RUNNER)_|/home/runner\b")


def role_of(command: Command, root: Path) -> Role:
    calls = [call for call in map(Call.parse, command.parts) if _has_effect(call)]
    if any(call.runs_tests for call in calls):
        return Role.CHECK
    if FOR_GITHUB.search(command.text):
        return Role.NOTHING
    if not calls:
        if re.search(r"\bexit [1-9]", command.text) or ASSERTION.match(command.text):
            return Role.CHECK
        writes_a_file = re.search(r"(?<![2&])>\s*(?!&|/dev/|\"?\$)[\w.]", command.text) and not command.is_simple
        return Role.FILES if writes_a_file else Role.NOTHING
    if any(_installs(call, root / command.directory) for call in calls):
        return Role.INSTALL
    if all(FILES.match(call.text) for call in calls):
        return Role.FILES
    return Role.CHECK


def _has_effect(call: Call) -> bool:
    is_own_script = "/" in call.path and "bin/" not in call.path  # which may have any name, such as `scripts/test`
    return is_own_script or not NO_EFFECT.match(_unwrapped(call))


def _installs(call: Call, directory: Path) -> bool:
    if INSTALL.match(_unwrapped(call)):
        return True
    tasks = call.tasks
    if call.program == "make" and not tasks:
        tasks = [read_makefile(directory).default_target()]
    if call.program in PACKAGE_MANAGERS and tasks in (["deps"], ["dependencies"], ["dev"]):
        return False  # a package's scripts run once it is installed, so these are a linter and a server
    return bool(tasks) and all(INSTALLING_TASK.fullmatch(task) for task in tasks)


def edits_project(command: Command) -> bool:
    """Whether a command changes tracked files, so that the commands after it check another version of the project."""
    return any(EDITS_PROJECT.match(Call.parse(part).text) for part in command.parts)


def reason_to_leave_out(command: Command, root: Path) -> str | None:
    """Returns why a command should not, or cannot, run on the user's machine."""
    for call in calls_of(command.text, root / command.directory):
        if PUBLISHES.match(_unwrapped(call)) or any(PUBLISHING_TASK.search(task) for task in call.tasks):
            return PUBLISHES_REASON
    for call in map(Call.parse, command.parts):
        for pattern, reason in REASONS.items():
            if re.match(pattern, _unwrapped(call)):
                return reason

    if re.search(r"--resolution[ =]lowest", command.text):
        return "it tries other versions"

    used = " ".join([command.text, command.directory, *used_variables(command).values()])
    if command.secrets:
        return f"it needs the secret {command.secrets[0]}. `passEnv` can pass one on"
    if SECRET in used:
        return "it needs a secret"
    if UNKNOWN in used or BRANCH in used or RUNNER_VARIABLE.search(used):
        return "it needs a value that only CI has"
    if command.directory.startswith(("..", "/", "~", "$")):
        return "it runs outside the repository"
    if re.search(r"[*?$`]", command.directory):
        return "its directory is only known when it runs"
    if command.in_background:
        return "it runs in the background. See `services` for that"
    if _ignores_failure(command):
        return "it is allowed to fail"
    role = role_of(command, root)
    if role is Role.FILES and OUTSIDE.search(used.replace("=", " ")):
        return "it changes files outside the repository"
    calls = [call for call in map(Call.parse, command.parts) if _has_effect(call)]
    if any(REMOVES.match(call.text) for call in calls):
        return "it removes or moves files, which may be the project's own"
    if command.is_assignment or _only_prints_problems(command, calls):
        return "it only prints its result, for another command to judge"
    if any(map(runs_a_program, used_variables(command).values())):
        return "it needs the output of another command"
    working = [call for call in calls if not UTILITY.match(call.text)]
    if not all(_is_recognised(call, root / command.directory) for call in working):
        return NOT_RECOGNISED
    if role is Role.CHECK and all(FILES.match(call.text) for call in working):
        return NOT_RECOGNISED
    return None


def _is_recognised(call: Call, directory: Path) -> bool:
    if call.path[:1] in ("'", '"') and " " in call.path:  # what `sh -c` is given
        inner = map(Call.parse, SIMPLE_COMMAND.findall(call.path[1:-1]))
        return all(_is_recognised(each, directory) for each in inner if _does_work(each))
    if call.program == "xargs":
        return recognition.is_check(Call.parse(" ".join(call.operands)), directory)
    if REMOVES.match(call.text):
        return False
    return bool(FILES.match(call.text)) or _installs(call, directory) or recognition.is_check(call, directory)


def _does_work(call: Call) -> bool:
    return bool(call.path) and _has_effect(call) and not UTILITY.match(call.text)


def runs_a_program(value: str) -> bool:
    """Whether a variable's value is the output of more than a utility such as `pwd`."""
    expanded = re.sub(QUOTED, lambda quoted: quoted[0] if quoted[0].startswith('"') else "''", value)
    substitutions = re.findall(r"(?:\$\((?!\()|`)(.*)[)`]", expanded, re.S)
    return any(_does_work(Call.parse(part)) for text in substitutions for part in SIMPLE_COMMAND.findall(text))


def _ignores_failure(command: Command) -> bool:
    """Whether a command passes though a program in it fails, as `a || failed=1` and `if a; then echo; fi` do."""
    if "--exit-zero" in command.text:
        return True
    for rest in re.findall(r"\|\|(?=(.*))", command.text, re.S):
        fallback = next(iter(SIMPLE_COMMAND.findall(rest.lstrip(" \n{("))), "")
        if not FAILS.search(rest) and not ASSERTION.match(fallback) and not _does_work(Call.parse(fallback)):
            return True
    conditions = re.findall(r"\b(?:if|elif|until) ([^;\n]+)[;\n]\s*(?:then|do)\b", command.text)
    return any(_does_work(Call.parse(each)) for each in conditions) and not FAILS.search(command.text)


def _only_prints_problems(command: Command, calls: list[Call]) -> bool:
    """Whether a formatter in a command passes whatever it finds, and nothing in the command looks at its output."""
    if re.search(r"\b(test|diff|grep|exit) |\[ ", command.text.replace("--diff", "")):
        return False
    for call in calls:
        options = set(call.arguments)
        if call.program in GO_FORMATTERS and "-w" not in options:
            return True
        if (
            call.program in ("black", "isort")
            and "--diff" in options
            and not options & {"--check", "--check-only", "-c"}
        ):
            return True
    return False


def needs_a_built_package(command: Command, root: Path) -> bool:
    """Whether a command installs, unpacks or enters what the job has built. `setup` runs before any build."""
    if re.match(r"(dist|wheelhouse)(/|$)", command.directory):
        return True
    if role_of(command, root) is not Role.INSTALL and not re.match(r"(tar -?x|unzip )", command.text):
        return False
    paths = [word.rpartition("=")[2].strip("'\"") for word in WORD.findall(command.text)[1:]]
    directory = root / command.directory
    return any(BUILT_PACKAGE.fullmatch(path) and not os.path.isfile(directory / path) for path in paths)  # noqa: PTH113


def used_variables(command: Command) -> dict[str, str]:
    """Returns those of a command's variables that its text names, itself or through another."""
    names = set(re.findall(r"\$\{?(\w+)", command.text))
    for name, value in reversed(command.variables.items()):
        if name in names:
            names.update(re.findall(r"\$\{?(\w+)", value))
    return {name: value for name, value in command.variables.items() if name in names}


def _unwrapped(call: Call) -> str:
    """A call's text, without the package manager in `pnpm playwright install`."""
    return re.sub(rf"^(pnpm|yarn|bun) (?=({'|'.join(PACKAGED_PROGRAMS)})\b)", "", call.text)
