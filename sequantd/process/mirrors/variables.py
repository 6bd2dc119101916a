"""The variables that say where packages come from: mirrors, logins, proxies, certificates and timeouts.

A tool's other variables are left out, since many would break a run: they move an environment or a cache out of the
sandbox, leave dependencies out, or describe the program that started the daemon. Names are matched in either case.
"""

import re
from collections.abc import Mapping
from fnmatch import translate

from sequantd.process.mirrors.credentials import Cleaned, clean_value, is_secret, users_without_password

NPM_SETTINGS = (
    "*REGISTRY *PROXY CA CAFILE CERT CERTFILE KEY KEYFILE STRICT?SSL FETCH?* NETWORK?* MAXSOCKETS"
    " _AUTH* _PASSWORD USERNAME TOKEN ALWAYS?AUTH //* USERCONFIG GLOBALCONFIG"
    " DISTURL *_MIRROR *_BINARY_HOST *_BINARY_SITE"  # for the packages that download a program
)
# Each prefix, with the patterns of what may follow it.
MIRRORS = {
    "PIP_": (
        "INDEX_URL EXTRA_INDEX_URL NO_INDEX FIND_LINKS TRUSTED_HOST PROXY CERT CLIENT_CERT"
        " TIMEOUT DEFAULT_TIMEOUT *RETRIES KEYRING_PROVIDER CONFIG_FILE"
    ),
    "PIPENV_": "PYPI_MIRROR",
    "UV_": (
        "INDEX INDEX_* DEFAULT_INDEX EXTRA_INDEX_URL FIND_LINKS INSECURE_HOST NATIVE_TLS SYSTEM_CERTS HTTP_*"
        " REQUEST_TIMEOUT CONCURRENT_DOWNLOADS KEYRING_PROVIDER CONFIG_FILE *_MIRROR PYTHON_DOWNLOADS_JSON_URL"
    ),
    "POETRY_": "REPOSITORIES_* HTTP_BASIC_* CERTIFICATES_* REQUESTS_* PYPI_MIRROR_URL",
    "PDM_": "PYPI_* IGNORE_STORED_INDEX REQUEST_TIMEOUT",
    "NPM_CONFIG_": NPM_SETTINGS,
    "PNPM_CONFIG_": NPM_SETTINGS,
    "YARN_": (
        "REGISTRY NPM_REGISTRY_SERVER NPM_AUTH_* NPM_ALWAYS_AUTH AUTH_TOKEN PROXY HTTP_* HTTPS_* NETWORK_*"
        " CAFILE CA_FILE_PATH STRICT_SSL ENABLE_STRICT_SSL UNSAFE_HTTP_WHITELIST"
    ),
    "COREPACK_": "NPM_* INTEGRITY_KEYS",
    "BUN_CONFIG_": "REGISTRY TOKEN HTTP_* MAX_HTTP_REQUESTS",
    "NVM_": "NODEJS_ORG_MIRROR AUTH_HEADER",
    "CARGO_": "REGISTRIES_* REGISTRY_*PROVIDER* HTTP_* NET_RETRY NET_GIT_FETCH_WITH_CLI",
    "RUSTUP_": "DIST_SERVER UPDATE_ROOT",
    "GO": "PROXY NOPROXY PRIVATE SUMDB NOSUMDB INSECURE VCS ENV",
    "MVNW_": "REPOURL USERNAME PASSWORD",
    "BUNDLE_": "MIRROR__* SSL_CA_CERT",
    "MISE_": "*_MIRROR_URL GO_DOWNLOAD_MIRROR URL_REPLACEMENTS",
}
MIRROR = re.compile("|".join(translate(prefix + rest) for prefix in MIRRORS for rest in MIRRORS[prefix].split()))
# These hold any of Java's or Maven's options. Only those that `NETWORK_OPTION` matches are passed on.
JAVA_OPTIONS = ("JAVA_TOOL_OPTIONS", "MAVEN_OPTS", "MAVEN_ARGS", "GRADLE_OPTS")
NETWORK_OPTION = re.compile(
    r"""(?<!\S)(?:
    -D(?: (?:https?|ftp)\.(?:proxy|nonProxy) | socks(?:Non)?Proxy | https\.protocols | java\.net\. | jdk\.http\.auth\.
        | javax\.net\.ssl\.trustStore | maven\.wagon\.http | maven\.resolver\.transport
        | aether\.(?:connector|transport)\. | org\.gradle\.internal\.http\. )
    (?:"[^"]*"|'[^']*'|\S)*
    | (?:-s|-gs|--settings|--global-settings)[\s=]+/\S+
    )""",
    re.X,
)
CLIENT_KEY_OPTION = "-Djavax.net.ssl.keyStore="  # its file is withheld, and Java makes no TLS connection without it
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


def mirror_variables(environ: Mapping[str, str]) -> dict[str, Cleaned]:
    """Return the variables that say where packages and toolchains come from, each without its credentials."""
    found = {}
    for name, value in environ.items():
        if name in JAVA_OPTIONS:
            found[name] = _network_options(value)
        elif not is_mirror_variable(name):
            continue
        elif is_secret(name, value) or name == "NVM_AUTH_HEADER":
            found[name] = Cleaned(secrets=[value], is_complete=False)
        else:
            found[name] = clean_value(value)
    withheld = [name for name, cleaned in found.items() if not cleaned.is_complete]
    for name in users_without_password(withheld, found):
        found[name] = Cleaned(secrets=found[name].secrets, is_complete=False)
    return found


def passed_on(environ: Mapping[str, str]) -> dict[str, str]:
    """Return what a repository's programs get of those variables, unless its settings pass more."""
    variables = mirror_variables(environ)
    return {name: cleaned.text for name, cleaned in variables.items() if cleaned.text or not environ[name]}


def is_mirror_variable(name: str) -> bool:
    return name.upper() in TOOLCHAIN_HOMES or bool(MIRROR.match(name.upper()))


def _network_options(options: str) -> Cleaned:
    cleaned = clean_value(options)
    cleaned.text = " ".join(NETWORK_OPTION.findall(cleaned.text))
    if CLIENT_KEY_OPTION in options:
        cleaned.is_complete = False
    return cleaned
