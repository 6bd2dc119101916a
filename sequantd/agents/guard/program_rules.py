"""The guard's rules for programs that act on a forge, run as another user, deploy, or install git hooks."""

from dataclasses import dataclass
from fnmatch import fnmatchcase

from sequantd.agents.guard.shell.arguments import parse_arguments
from sequantd.agents.guard.shell.commands import Command

# Programs that are always refused, each with the name of its rule.
FORBIDDEN_PROGRAMS = {
    **dict.fromkeys(("gh", "hub", "glab", "tea"), "gh"),
    **dict.fromkeys(("sudo", "doas", "su", "pkexec"), "sudo"),
}


@dataclass(frozen=True)
class DeployTool:
    """A program that can deploy or publish."""

    subcommands: str  # those that deploy, as glob patterns for its first operands, separated by commas
    with_value: str = ""  # its options whose values could be taken for a subcommand


CLUSTER_OPTIONS = "-n --namespace --context --kube-context --kubeconfig --cluster --user -s --server --as -f -l -o"
MAVEN = DeployTool(
    "deploy, * deploy, deploy:*, * deploy:*, release:perform, * release:perform",
    "-pl --projects -P --activate-profiles -f --file -rf --resume-from -s --settings -D --define -l --log-file -T",
)
DEPLOY_TOOLS = {
    **dict.fromkeys(
        ("terraform", "tofu", "terragrunt"), DeployTool("apply, destroy, run* apply, run* destroy", "-out -var -target")
    ),
    **dict.fromkeys(
        ("netlify", "fly", "flyctl", "firebase", "sam", "kamal"),
        DeployTool("deploy", "-a --app -c --config -P --project --profile --region"),
    ),
    **dict.fromkeys(
        ("cdk", "serverless", "sls", "wrangler"),
        DeployTool(
            "deploy, destroy, remove, publish, pages deploy, pages publish, versions deploy",
            "-a --app -c --config --context -e --env -s --stage --profile --region",
        ),
    ),
    **dict.fromkeys(
        ("npm", "pnpm", "yarn", "bun", "cargo", "uv", "poetry", "hatch"),
        DeployTool(
            "publish, unpublish, npm publish, +* publish",
            "-F --filter --prefix --workspace -C --dir --cwd --directory --project --registry --config -p --package",
        ),
    ),
    **dict.fromkeys(
        ("docker", "podman"),
        DeployTool(
            "push, image push, compose push, manifest push",
            "-f --file -p --project-name --profile --env-file -c --context -H --host --config",
        ),
    ),
    **dict.fromkeys(("mvn", "mvnw"), MAVEN),
    "aws": DeployTool("deploy create-deployment, deploy push, cloudformation deploy, ecs deploy", "--profile --region"),
    "gcloud": DeployTool("deploy, * deploy", "--project --region --configuration --filter"),
    "gem": DeployTool("push"),
    "helm": DeployTool("install, upgrade, uninstall, rollback", CLUSTER_OPTIONS),
    "kubectl": DeployTool("apply, create, delete, patch, replace, scale", CLUSTER_OPTIONS),
    "pulumi": DeployTool("up, destroy", "-C --cwd -s --stack"),
    "twine": DeployTool("upload"),
    "vercel": DeployTool("deploy, promote, ., ./*", "--cwd -t --token -S --scope"),
}


def program_rule(command: Command) -> str | None:
    """Returns the rule that forbids this program or its subcommand, if one does."""
    if command.program in DEPLOY_TOOLS and _deploys(command):
        return "deploy"
    return FORBIDDEN_PROGRAMS.get(command.program)


def installs_hooks(command: Command) -> bool:
    """Whether a hook manager would write to the repository's hooks directory, or set `core.hooksPath`."""
    arguments = parse_arguments(command.arguments, "-c --config", clusters=False)
    words = [command.program, *arguments.operands]
    if command.program in ("pnpm", "yarn", "bun"):  # which run a package's program by its name
        words = words[1:]
    if arguments.has("--help -h --version"):
        return False
    match words:
        case ["pre-commit" | "pre_commit" | "prek" | "lefthook", "install" | "uninstall", *_]:
            return True
        case ["husky", "add" | "set", *_]:  # which only write a file
            return False
        case ["husky" | "husky-init" | "simple-git-hooks", *_]:
            return True
    return False


def _deploys(command: Command) -> bool:
    """Whether this call of one of the `DEPLOY_TOOLS` deploys or publishes."""
    tool = DEPLOY_TOOLS[command.program]
    with_value = tool.with_value
    if command.program == "npm":  # pnpm's `-w` takes no value
        with_value += " -w"
    arguments = parse_arguments(command.arguments, with_value, clusters=False)
    is_dry_run = arguments.has("--dry-run") and arguments.values("--dry-run") not in (["none"], ["false"])
    if is_dry_run or arguments.has("--help -help -h --version") or arguments.operand(0) == "help":
        return False
    if command.program == "vercel" and not arguments.operands:  # it deploys by default
        return not arguments.has("-v")
    if command.program in ("docker", "podman") and arguments.has("--push"):
        return arguments.operand(0) not in ("run", "exec")  # there the option belongs to the container's program
    operands = " ".join(arguments.operands) + " "
    return any(fnmatchcase(operands, f"{pattern} *") for pattern in tool.subcommands.split(", "))
