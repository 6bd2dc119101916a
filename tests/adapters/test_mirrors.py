"""Package managers' settings: what is passed on, and what is withheld."""

import random
import re
import tomllib
from pathlib import Path

import pytest

from sequantd.model.options import Options
from sequantd.process.mirrors import credentials
from sequantd.process.mirrors.files import MirrorFiles, with_caches_in_reach
from sequantd.process.mirrors.variables import passed_on
from sequantd.process.mirrors.withheld import find_withheld
from tests.support.repos import write_files

INDEX = "https://mirror.example/simple"
SECRET = "s3cr3tV4lue9zQ8x"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PIP_INDEX_URL", INDEX),
        ("PIP_CERT", "/certs/ca.pem"),
        ("PIP_KEYRING_PROVIDER", "subprocess"),
        ("UV_DEFAULT_INDEX", "https://mirror.example/PythonPackages2024/0a1b2c3d-1a2b-3c4d-5e6f-0a1b2c3d4e5f/simple"),
        ("UV_INDEX_CORP_USERNAME", "me"),
        ("NPM_CONFIG_REGISTRY", INDEX),
        ("npm_config_registry", "https://mirror.example/@scope/"),
        ("npm_config_always_auth", "true"),
        ("YARN_NPM_REGISTRY_SERVER", INDEX),
        ("COREPACK_NPM_REGISTRY", INDEX),
        ("COREPACK_INTEGRITY_KEYS", '{"npm": [{"keyid": "SHA256:abc", "key": "MFkwEwYHKoZIzj0CAQ"}]}'),
        ("POETRY_REPOSITORIES_CORP_URL", INDEX),
        ("CARGO_REGISTRIES_CORP_INDEX", f"sparse+{INDEX}"),
        ("CARGO_REGISTRIES_CORP_CREDENTIAL_PROVIDER", "cargo:token"),
        ("RUSTUP_UPDATE_ROOT", INDEX),
        ("GOPROXY", f"{INDEX},direct"),
        ("MAVEN_OPTS", "-Djavax.net.ssl.trustStore=/certs/trust.jks -Djavax.net.ssl.trustStorePassword=changeit"),
        ("CARGO_REGISTRIES_CORP_INDEX", "ssh://git@git.example/index"),
        ("npm_config_registry", "https://mirror.example:8443/feed@Local/"),
        ("npm_config_registry", "http://[::1]:4873/@scope/"),
        ("npm_config_https_proxy", "proxy.example:3128"),
        ("PIP_FIND_LINKS", "file:///wheels/0a1b2c3d4e5f6a7b8c9d"),
        ("PIP_EXTRA_INDEX_URL", ""),
        ("PDM_PYPI_VERIFY_SSL", "false"),
        ("POETRY_REQUESTS_TIMEOUT", "60"),
        ("YARN_HTTPS_CA_FILE_PATH", "/certs/ca.pem"),
        ("BUN_CONFIG_REGISTRY", INDEX),
    ],
)
def test_a_variable_without_a_secret_is_passed_on(name, value):
    assert passed_on({name: value}) == {name: value}


@pytest.mark.parametrize(
    "name",
    [
        "UV_PROJECT_ENVIRONMENT",
        "PIP_CACHE_DIR",
        "npm_config_local_prefix",
        "UV_PUBLISH_TOKEN",
        "GOOGLE_KEY",
        "PIP_USER",
        "PIP_TARGET",
        "PIP_REQUIRE_VIRTUALENV",
        "PIP_REQUIRE_HASHES",
        "UV_OFFLINE",
        "UV_FROZEN",
        "UV_NO_DEV",
        "POETRY_VIRTUALENVS_CREATE",
        "PDM_USE_VENV",
        "npm_config_prefix",
        "npm_config_omit",
        "npm_config_call",
        "npm_config_ignore_scripts",
        "NPM_CONFIG_TMP",
        "YARN_PRODUCTION",
        "YARN_YARN_OFFLINE_MIRROR",
        "BUN_CONFIG_SKIP_INSTALL_PACKAGES",
        "COREPACK_ENABLE_NETWORK",
        "CARGO_NET_OFFLINE",
        "CARGO_REGISTRY_TOKEN",
        "GOFLAGS",
        "GOTOOLCHAIN",
    ],
)
def test_a_variable_for_something_else_is_neither_passed_on_nor_named(name):
    assert passed_on({name: "some-value"}) == {}
    assert not find_withheld({name: "some-value"}, {}, Options(), Path("/nonexistent"), sandboxed=True)


@pytest.mark.parametrize(
    ("name", "value", "passed"),
    [
        ("PIP_INDEX_URL", f"https://me:{SECRET}@mirror.example/simple", INDEX),
        ("PIP_INDEX_URL", f"https://me@corp.example:p,{SECRET}@mirror.example/simple", INDEX),
        ("PIP_EXTRA_INDEX_URL", f"{INDEX} https://{SECRET}@mirror.example/simple", f"{INDEX} {INDEX}"),
        ("UV_INDEX", f"corp=https://mirror.example/{SECRET}/simple", "corp=https://mirror.example/withheld/simple"),
        ("UV_INDEX_URL", f"{INDEX}?token=abc-def", f"{INDEX}?"),
        ("GOPROXY", f"{INDEX},https://me:{SECRET}@mirror.example/simple", f"{INDEX},{INDEX}"),
        (
            "MAVEN_OPTS",
            f"-Dhttps.proxyPort=1 -Dhttps.proxyUser=me -Dhttps.proxyPassword={SECRET}",
            "-Dhttps.proxyPort=1",
        ),
        ("MAVEN_ARGS", f"--define corp.password={SECRET}", None),
        ("JAVA_TOOL_OPTIONS", "-Djavax.net.ssl.keyStore=/keys/me.p12", None),
        ("PIP_PROXY", "socks5://me:hunter@proxy.example:1080", "socks5://proxy.example:1080"),
        ("npm_config_proxy", "socks5h://me:hun/ter@proxy.example", "socks5h://proxy.example"),
        ("npm_config_proxy", "me:1234@proxy.example:3128", "proxy.example:3128"),
        ("GOPROXY", "a.example:80,me:hunter@b.example|direct", "a.example:80,b.example|direct"),
        ("GOPROXY", "me:hunter@a.example,me:hunter@b.example", "a.example,b.example"),
        ("CARGO_REGISTRIES_CORP_INDEX", "ssh://git:hunter@git.example/index", "ssh://git.example/index"),
        ("UV_INDEX_CORP_PASSWORD", f"/{SECRET}", None),
        ("UV_INDEX_CORP_PASSWORD", "1234", None),
        ("NPM_CONFIG__AUTH", SECRET, None),
        ("POETRY_HTTP_BASIC_CORP_USERNAME", SECRET, None),
        ("YARN_NPM_AUTH_IDENT", f"me:{SECRET}", None),
        ("COREPACK_NPM_TOKEN", SECRET, None),
        ("POETRY_HTTP_BASIC_CORP_PASSWORD", SECRET, None),
        ("CARGO_REGISTRIES_CORP_TOKEN", SECRET, None),
        ("MVNW_PASSWORD", SECRET, None),
        ("NVM_AUTH_HEADER", f"Bearer {SECRET}", None),
    ],
)
def test_a_variables_secret_is_withheld_and_named(name, value, passed):
    given = passed_on({name: value})
    assert given.get(name) == passed
    assert find_withheld({name: value}, given, Options(), Path("/nonexistent"), sandboxed=False).variables == [name]


@pytest.mark.parametrize(
    ("name", "value", "passed"),
    [
        ("JAVA_TOOL_OPTIONS", "-XX:Flags=/home/me/flags -javaagent:/home/me/a.jar", None),
        (
            "MAVEN_OPTS",
            "-Dmaven.repo.local=/data/m2 -Dhttps.proxyHost=proxy.example",
            "-Dhttps.proxyHost=proxy.example",
        ),
        ("GRADLE_OPTS", '-Xmx1g -Dhttp.nonProxyHosts="a|b c" -Dgradle.user.home=/g', '-Dhttp.nonProxyHosts="a|b c"'),
        ("MAVEN_ARGS", "-o -DskipTests -s /corp/settings.xml", "-s /corp/settings.xml"),
    ],
)
def test_of_javas_options_only_those_for_the_network_are_passed_on(name, value, passed):
    assert passed_on({name: value}).get(name) == passed


def test_a_users_name_is_withheld_and_named_with_its_password():
    environ = {"UV_INDEX_A_USERNAME": "me", "UV_INDEX_A_PASSWORD": SECRET, "UV_INDEX_B_USERNAME": "me"}
    given = passed_on(environ)
    withheld = find_withheld(environ, given, Options(), Path("/nonexistent"), sandboxed=True)
    assert (list(given), withheld.variables) == (
        ["UV_INDEX_B_USERNAME"],
        ["UV_INDEX_A_PASSWORD", "UV_INDEX_A_USERNAME"],
    )


def test_a_variable_that_no_shell_passes_on_is_named_with_another_remedy():
    environ = {"npm_config_//mirror.example/:_authToken": SECRET, "npm_config_@acme:registry": INDEX}
    withheld = find_withheld(environ, passed_on(environ), Options(), Path("/nonexistent"), sandboxed=False)

    assert SECRET not in passed_on(environ).values()
    assert (withheld.variables, withheld.misnamed) == ([], sorted(environ))
    assert withheld.remedy(Options(), target=None).endswith("such as ~/.npmrc")


FILES = [
    (".config/pip/pip.conf", f"[global]\nindex-url = https://me:{SECRET}@mirror.example/simple\n"),
    (".pip/pip.conf", f"[global]\nextra-index-url =\n    https://{SECRET}@mirror.example/simple\n"),
    (".npmrc", f"registry={INDEX}\n//mirror.example/:_authToken={SECRET}\n"),
    (".npmrc", f"_auth = {SECRET}==\nregistry={INDEX}\n"),
    (".config/pnpm/rc", f"//mirror.example/:_password={SECRET}\nregistry={INDEX}"),
    (".yarnrc", f'registry "{INDEX}"\n"//mirror.example/:_authToken" "{SECRET}"\n'),
    (".yarnrc.yml", f"npmScopes:\n  corp:\n    npmAuthToken: >-\n      {SECRET}\n    npmRegistryServer: {INDEX}\n"),
    (".bunfig.toml", f'[install]\nregistry = {{ url = "{INDEX}", token = "{SECRET}" }}\n'),
    (".config/uv/uv.toml", f'[[index]]\nurl = "https://me:{SECRET}@mirror.example/simple"\n'),
    (".cargo/config.toml", f'[registries.corp]\ntoken = """\n{SECRET}\n"""\nindex = "{INDEX}"\n'),
    (".config/go/env", f"GOPROXY=https://me:{SECRET}@mirror.example/simple,direct\n"),
    (".gradle/gradle.properties", f"anyName=a\\\n  {SECRET}\ncorpUrl={INDEX}\n"),
    (".gradle/init.d/corp.gradle", f"maven {{ url 'https://me:{SECRET}@mirror.example/simple' }}\n"),
    (
        ".m2/settings.xml",
        f'<settings xmlns="urn:example"><!-- {SECRET} --><mirror><url>{INDEX}</url></mirror>\n'
        f"<server><password>\n<![CDATA[{SECRET}]]></password><httpHeaders><property><name>Job</name>"
        f"<value>{SECRET}</value></property></httpHeaders></server></settings>",
    ),
]
AS_SAVED = {
    "plain": str.encode,
    "Windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
}


@pytest.mark.parametrize("saved", AS_SAVED)
@pytest.mark.parametrize(("name", "text"), FILES, ids=[name for name, _ in FILES])
def test_a_file_keeps_its_mirror_and_loses_its_secret(tmp_path, name, text, saved):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_bytes(AS_SAVED[saved](text))
    given = {"HOME": str(tmp_path)}

    shown = MirrorFiles.find(given).configs[tmp_path / name].text
    assert (INDEX in shown, SECRET in shown) == (True, False)
    if name.endswith(".toml"):
        assert tomllib.loads(shown)
    assert find_withheld(given, given, Options(), tmp_path / "clone", sandboxed=True).files == [f"~/{name}"]
    assert not find_withheld(given, given, Options(), tmp_path / "clone", sandboxed=False)


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("proxy = socks5://me:hunter@proxy.example:1080", "proxy = socks5://proxy.example:1080"),
        ('proxy = "me:hunter@proxy.example:3128"', 'proxy = "proxy.example:3128"'),
        ("proxy = me@corp.example:hunter@proxy.example", "proxy = proxy.example"),
        ("index-url = https://me:hun'ter@mirror.example/a@b", "index-url = https://mirror.example/a@b"),
        ("npmScopes: {a: {npmAuthToken: hunter, b: c}}", "npmScopes: {a: {npmAuthToken: withheld, b: c}}"),
        ('npmAuthToken: "${TOKEN:-hunter}"', 'npmAuthToken: "${TOKEN:-withheld}"'),
        ('a = { token = """hunter""" }', 'a = { token = """withheld""" }'),
        ('a = { username = "me", password = "hun\\"ter" }', 'a = { username = "withheld", password = "withheld" }'),
        ("//a/:username=me\n//a/:_password=$HUNTER\n//b/:username=me", "\n//b/:username=me"),
    ],
)
def test_a_secret_is_withheld_wherever_it_stands_in_a_line(line, shown):
    cleaned = credentials.clean_settings(line)
    assert (cleaned.text, cleaned.is_complete) == (f"{shown}\n", False)


@pytest.mark.parametrize(
    "line",
    [
        'npmAuthToken: "${TOKEN:-}"',
        "npmScopes: {secrets: {npmAuthToken: '${TOKEN}', npmAlwaysAuth: true}}",
        "registry=https://${USER}:${TOKEN}@tokens.example:8443/",
        "//tokens.example:8443/:_authToken=${TOKEN}",
        "  npmAuthToken: '${TOKEN}',",
        'classpath "corp:plugin:1@jar"',
        "email=me@corp.example",
        'global-credential-providers = ["cargo:token", "cargo:libsecret"]',
    ],
)
def test_a_line_without_a_secret_loses_only_its_comment(line):
    assert credentials.clean_settings(f"{line} # token: hunter") == credentials.Cleaned(f"{line}\n")


def test_all_that_the_first_cleaner_removed_is_still_removed():
    """It dropped each line with a secret's name in front of its first `=`, and the user and password of any URL."""
    secret_line = re.compile(r"(?i)^(?!.*\$\{)[^=\n]*(_auth|auth-?ident|token|password|secret|\bkey(file)?)\s*[=:].*$")
    user_info = re.compile(r"(?<=://)[^/\s$]*@")
    choose = random.Random(1).choice
    starts = ["", "  ", "- ", "# ", "//h/:", "//h:80/a/:", "a.", "a b ", "a: {", "a: {b: {c: d, ", "a: [", "a: b # "]
    names = ["_auth", "_authToken", "npmAuthIdent", "auth-ident", "PASSWORD", "client_secret", "key", "keyfile"]
    schemes = ["http", "HTTPS", "socks5", "socks5h", "ssh", "git+ssh", "sparse+https", "ftp", "file"]
    removed = 0
    for _ in range(1500):
        secret = choose(["", "", "1", "$", "a=", "a:", "a@", "a#", "%40"]) + "hunter" + choose(["", "==", "!", "'x"])
        quote = choose(["", "", '"', "'"])
        setting = choose(starts) + choose(names) + choose(["=", " = ", ":", ": ", " : ", "\t=\t"])
        address = choose(["a=", "a: ", "  ", "a = b ", "a=https://b,"])
        url = f"{choose(schemes)}://{choose(['', ':', 'me:', 'git:', 'git@corp:'])}{secret}@h{choose(['', ':1', '/a'])}"
        for line in (f"{setting}{quote}{secret}{quote}{choose(['', '}', ' # a'])}", f"{address}{quote}{url}{quote}"):
            if "hunter" not in user_info.sub("", secret_line.sub("", line)):
                removed += 1
                cleaned = credentials.clean_settings(line)
                assert "hunter" not in cleaned.text, line
                assert not cleaned.is_complete or "# " in line, line
    assert removed > 2000


@pytest.mark.parametrize(
    "script",
    [
        'System.setProperty("http.proxyPassword", "hunter")',
        'password = findProperty("p") ?: "hunter"',
        'credentials(HttpHeaderCredentials) { value = "hunter" }',
        "// password: hunter",
        'password = """hunter"""',
    ],
)
def test_a_script_that_speaks_of_secrets_is_withheld_whole(script):
    cleaned = credentials.clean_script(f"maven {{ url '{INDEX}' }}\n{script}")
    assert (cleaned.text, cleaned.is_complete) == ("", False)


def test_maven_gets_no_login_that_has_lost_its_secret():
    login = "<username>me</username><password>hunter</password>"
    kept = "<server><username>ci</username><password>${env.PASSWORD}</password></server>"
    settings = "<settings><servers>{}</servers><proxies><proxy><host>a</host>{}</proxy></proxies></settings>"
    cleaned = credentials.clean_xml(settings.format(f"<server><id>a</id>{login}</server>{kept}", login))
    assert (cleaned.text, cleaned.is_complete) == (settings.format(kept, ""), False)


@pytest.mark.parametrize(
    ("name", "text", "shown"),
    [
        (".config/pypoetry/config.toml", "[virtualenvs]\ncreate = false\n[requests]\na = 1\n", "[requests]\na = 1\n"),
        (".config/pdm/config.toml", "python.use_venv = false\nrequest_timeout = 9\n", "request_timeout = 9\n"),
        (".config/go/env", "GOFLAGS=-mod=vendor\nGOTMPDIR=/data\nGOPRIVATE=a\n", "GOPRIVATE=a\n"),
        (".gradle/gradle.properties", "org.gradle.jvmargs=-XX:Flags=/a -Xmx1g\n", "org.gradle.jvmargs= -Xmx1g\n"),
    ],
)
def test_a_files_settings_that_would_break_a_run_are_left_out(tmp_path, name, text, shown):
    write_files(tmp_path, {name: text})
    assert MirrorFiles.find({"HOME": str(tmp_path)}).configs[tmp_path / name] == credentials.Cleaned(shown)


def test_buns_reference_stays_and_its_variable_is_named(tmp_path):
    text = '[install.scopes]\ncorp = { token = "$npm_token" }\n'
    write_files(tmp_path, {".bunfig.toml": text})
    given = {"HOME": str(tmp_path)}
    assert MirrorFiles.find(given).configs[tmp_path / ".bunfig.toml"] == credentials.Cleaned(text)
    assert find_withheld({"npm_token": SECRET}, given, Options(), tmp_path, sandboxed=True).variables == ["npm_token"]


def test_settings_that_only_sound_secret_stay_and_comments_go():
    kept = "always-auth=true\n//mirror.example/:_authToken=${NPM_TOKEN}\nkeyfile=/keys/me.pem\nauth-type=legacy\n"
    kept += f"@secret:registry={INDEX}\n"
    cleaned = credentials.clean_settings(f"; _authToken={SECRET}\n{kept}")
    assert (cleaned.text, cleaned.is_complete) == (f"\n{kept}", True)


@pytest.mark.parametrize(
    "setting",
    [
        "<localRepository>${user.home}/data/maven</localRepository>",
        "GOMODCACHE=/home/me/data/go",
        'cache-dir = "~/data/poetry"',
        "store-dir=/home/me/data",
    ],
)
def test_a_cache_is_moved_only_to_where_the_sandbox_can_write(setting):
    home = Path("/home/me")
    text = f"no-cache-dir = true\n{setting}\n"
    assert with_caches_in_reach(text, [home / "data"], home) == text
    assert with_caches_in_reach(text, [home / "other"], home) == "no-cache-dir = true\n\n"


def test_a_file_that_cannot_be_understood_is_withheld_whole(tmp_path):
    write_files(tmp_path, {".m2/settings.xml": f"<settings><password>{SECRET}", ".npmrc": "#" * 200_000})
    configs = MirrorFiles.find({"HOME": str(tmp_path)}).configs
    assert [(each.text, each.is_complete) for each in configs.values()] == [("", False)] * 2


def test_a_variable_that_a_config_file_uses_is_named_until_it_is_passed(tmp_path):
    files = {
        ".m2/settings.xml": "<settings><password>${env.REPO_PASSWORD}</password><x>${user.home}</x></settings>",
        "clone/.npmrc": "//mirror.example/:_authToken=${NPM_TOKEN}\ncache=${HOME}/x\ntag=${TAG:-latest}\n",
    }
    write_files(tmp_path, files)
    given = {"HOME": str(tmp_path)}

    def named(**options):
        return find_withheld(given, given, Options(**options), tmp_path / "clone", sandboxed=True).variables

    assert named() == ["NPM_TOKEN", "REPO_PASSWORD"]
    assert named(pass_env=("NPM_TOKEN",)) == ["REPO_PASSWORD"]


def test_certificates_and_mirrors_on_disk_are_found_but_no_key_and_no_cache(tmp_path):
    shown = ["my certs/ca.pem", "npm-ca.pem", "wheels", "index", "trust.jks", "pins.txt"]
    write_files(tmp_path, dict.fromkeys([*shown, "cache", ".ssh/config"], ""))
    pip = f"[global]\ncache-dir = {tmp_path}/cache\nfind-links =\n    ~/wheels\nclient-cert = {tmp_path}/me.pem\n"
    files = {
        "me.pem": "-----BEGIN PRIVATE KEY-----",
        "elsewhere/pip.ini": f"{pip}index-url = {INDEX}\nconstraint = ~/.ssh/config\n",
        ".npmrc": "cafile=${HOME}/npm-ca.pem\n",
        ".netrc": "machine mirror.example login me password x\n",
        ".cargo/credentials.toml": '[registry]\ntoken = "for publishing"\n',
    }
    write_files(tmp_path, files)
    variables = {
        "HOME": str(tmp_path),
        "PIP_CONFIG_FILE": f"{tmp_path}/elsewhere/pip.ini",
        "PIP_CERT": f"{tmp_path}/my certs/ca.pem",
        "PIP_CONSTRAINT": f"{tmp_path}/pins.txt {tmp_path}/absent.txt",
        "UV_DEFAULT_INDEX": f"file://{tmp_path}/index",
        "MAVEN_OPTS": f"-Djavax.net.ssl.trustStore={tmp_path}/trust.jks -Dother={tmp_path}/cache",
    }

    found = MirrorFiles.find(variables)
    assert set(found.named) == {tmp_path / name for name in shown}
    assert set(found.logins) == {tmp_path / name for name in (".netrc", "me.pem", ".ssh/config")}
    assert tmp_path / "wheels" not in MirrorFiles.find(variables, untrusted=[tmp_path / "elsewhere"]).named
