"""The variables that configure package managers and toolchains. The names are matched in either case."""

from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from sequantd.process.mirrors.credentials import Cleaned, clean_value, is_secret

MIRRORS = (
    # Python
    "PIP_*",
    "UV_*",
    "POETRY_*",
    "PDM_*",
    "PIPENV_PYPI_MIRROR",
    # JavaScript
    "NPM_CONFIG_*",
    "PNPM_CONFIG_*",
    "YARN_*",
    "COREPACK_*",
    "BUN_CONFIG_*",
    "NVM_NODEJS_ORG_MIRROR",
    "NVM_AUTH_HEADER",
    # Rust
    "CARGO_REGISTRIES_*",
    "CARGO_REGISTRY_*",
    "CARGO_HTTP_*",
    "CARGO_NET_*",
    "RUSTUP_DIST_SERVER",
    "RUSTUP_UPDATE_ROOT",
    # Go
    "GOPROXY",
    "GONOPROXY",
    "GOPRIVATE",
    "GOSUMDB",
    "GONOSUMDB",
    "GOINSECURE",
    "GOFLAGS",
    "GOTOOLCHAIN",
    "GOENV",
    # Java
    "MAVEN_OPTS",
    "MAVEN_ARGS",
    "MVNW_*",
    "GRADLE_OPTS",
    "JAVA_TOOL_OPTIONS",
    # Others
    "BUNDLE_MIRROR__*",
    "BUNDLE_SSL_CA_CERT",
    "MISE_*_MIRROR_URL",
    "MISE_GO_DOWNLOAD_MIRROR",
    "MISE_URL_REPLACEMENTS",
)
# Where the user's toolchains are, if not in the usual place.
TOOLCHAIN_HOMES = (
    "UV_PYTHON_INSTALL_DIR",
    "RUSTUP_HOME",
    "CARGO_HOME",
    "MISE_DATA_DIR",
    "NVM_DIR",
    "COREPACK_HOME",
    "JAVA_HOME",
    "GRADLE_USER_HOME",
)
# Exceptions to `MIRRORS`. They would have all worktrees share one directory, describe the program that started the
# daemon, or serve only to publish.
NOT_FOR_PROJECTS = (
    "*_DIR",
    "*_FOLDER",
    "*_CACHE",
    "*_HOME",
    "*_PREFIX",
    "*_ROOT",
    "*_ACTIVE",
    "*_USER_AGENT",
    "PIP_TARGET",
    "PIP_USER",
    "PIP_SRC",
    "PIP_LOG",
    "PIP_PYTHON",
    "UV_PROJECT*",
    "UV_PYTHON",
    "UV_SYSTEM_PYTHON",
    "UV_ENV_FILE",
    "UV_WORKING_DIRECTORY",
    "UV_RUN_RECURSION_DEPTH",
    "UV_INTERNAL_*",
    "UV_PUBLISH_*",
    "POETRY_VIRTUALENVS_PATH",
    "POETRY_PYPI_TOKEN_*",
    "PDM_PROJECT",
    "PDM_PYTHON",
    "PDM_PUBLISH_*",
    "NPM_CONFIG_GLOBAL",
    "NPM_CONFIG_NODE_GYP",
    "NPM_CONFIG_INIT*",
    "CARGO_REGISTRY_TOKEN",
)
NO_CACHE = "*_NO_CACHE*"  # a switch, though it ends like a place


def mirror_variables(environ: Mapping[str, str]) -> dict[str, Cleaned]:
    """Return the variables that configure package managers, each without its credentials."""
    found = {}
    for name, value in environ.items():
        if not _is_for_projects(name.upper()):
            continue
        if is_secret(name, value) or name == "NVM_AUTH_HEADER":
            found[name] = Cleaned(secrets=[value], is_complete=False)
        else:
            found[name] = clean_value(value)
    return found


def passed_on(environ: Mapping[str, str]) -> dict[str, str]:
    """Return what a repository's programs get of those variables, unless its settings pass more."""
    variables = mirror_variables(environ)
    return {name: cleaned.text for name, cleaned in variables.items() if cleaned.is_complete or cleaned.text}


def _is_for_projects(name: str) -> bool:
    if name in TOOLCHAIN_HOMES or name in MIRRORS:
        return True
    if not _matches(name, MIRRORS):
        return False
    return fnmatchcase(name, NO_CACHE) or not _matches(name, NOT_FOR_PROJECTS)


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
