"""What `service install` puts in the unit, and what it says of the rest."""

import json
import os
from pathlib import Path

import pytest

from sequantctl import install_report, systemctl, systemd, unit_variables
from sequantd import variables
from sequantd.errors import UserError
from sequantd.home import Home
from tests.support.repos import executable, write_files

SHELL = {"HOME": "/home/nobody-here", "PATH": "/usr/bin"}
BEDROCK = {"CLAUDE_CODE_USE_BEDROCK": "1"}


@pytest.fixture
def paths(tmp_path):
    return Home(tmp_path / "state", tmp_path / "config")


def report(paths, environ, earlier=()):
    return "\n".join(install_report.lines(paths, SHELL | environ, earlier))


@pytest.mark.parametrize(
    "environ",
    [
        BEDROCK | {"AWS_PROFILE": "work", "AWS_REGION": "eu-west-1", "CLAUDE_CODE_SKIP_BEDROCK_AUTH": "1"},
        BEDROCK | {"ANTHROPIC_MODEL": "arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.claude-v1:0"},
        {"CLAUDE_CODE_USE_VERTEX": "1", "CLOUD_ML_REGION": "global", "GOOGLE_APPLICATION_CREDENTIALS": os.devnull},
        {"CLAUDE_CODE_USE_VERTEX": "1", "ANTHROPIC_MODEL": "claude-sonnet-4-5@20250929"},
        {"ANTHROPIC_BASE_URL": "https://gateway.example.com:8443/v1", "CLAUDE_CONFIG_DIR": "/srv/claude"},
        {"DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1", "OTEL_METRICS_EXPORTER": "otlp", "API_TIMEOUT_MS": "9"},
        {"CLAUDE_CODE_MAX_OUTPUT_TOKENS": "32000", "CLAUDE_CODE_API_KEY_HELPER_TTL_MS": "60000"},
        {"GH_CONFIG_DIR": "/srv/gh", "GH_HOST": "git.example.com", "GITHUB_API_URL": "https://git.example.com/api/v3"},
        {"GNUPGHOME": "/srv/gnupg", "GIT_AUTHOR_EMAIL": "me@example.com", "GIT_CONFIG_GLOBAL": "/srv/gitconfig"},
        {"GIT_SSH_COMMAND": "ssh -i ~/.ssh/work -o PasswordAuthentication=no -o VisualHostKey=no"},
        {
            "GIT_CONFIG_COUNT": "1",
            "GIT_CONFIG_KEY_0": "url.ssh://git@example.com/.insteadOf",
            "GIT_CONFIG_VALUE_0": "x:",
        },
        {"HTTPS_PROXY": "http://proxy.example.com:3128", "no_proxy": "fd00::/8", "SSL_CERT_FILE": "/srv/ca.pem"},
        {"PIP_INDEX_URL": "https://mirror.example.com/simple", "npm_config_registry": "https://mirror.example.com"},
        {"GOPROXY": "https://mirror.example.com,direct", "JAVA_HOME": "/opt/jdk", "MAVEN_OPTS": "-Xmx2g -Da=b"},
        {"AIDER_MODEL": "ollama/coder", "OLLAMA_API_BASE": "http://127.0.0.1:11434"},
        {"SSH_AUTH_SOCK": "/run/user/1000/gnupg/S.gpg-agent.ssh"},
        {"XDG_CACHE_HOME": "/srv/cache", "LANG": "de_DE.UTF-8", "TZ": "Europe/Berlin", "TMPDIR": "/var/tmp"},
        {"ANTHROPIC_API_KEY": ""},
    ],
)
def test_what_chooses_an_account_or_changes_behaviour_is_kept(environ):
    assert unit_variables.choose(SHELL | environ, ()) == unit_variables.UnitVariables(kept=SHELL | environ)


def test_every_group_of_variables_reaches_the_service_or_is_known_not_to():
    """After adding a group, add it to `USED_BY_THE_DAEMON`, or here if the service has no use for it."""
    not_for_the_service = {*variables.TERMINAL, *variables.DESKTOP, *variables.SURROUNDING_SESSION}
    not_for_the_service |= {"CREDENTIALS_DIRECTORY", "NOTIFY_SOCKET"}
    groups = [value for name, value in vars(variables).items() if name.isupper() and isinstance(value, tuple)]
    patterns = {pattern for group in groups for pattern in group} - not_for_the_service
    names = {pattern.replace("*", "X") for pattern in patterns}
    clouds = {f"CLAUDE_CODE_USE_{cloud}" for cloud in ("BEDROCK", "VERTEX", "FOUNDRY")}

    reached = set()
    for cloud in clouds:
        chosen = unit_variables.choose(dict.fromkeys(names - clouds, "x") | {cloud: "1"}, ())
        reached |= {*chosen.kept, *chosen.need_credentials}

    assert names - reached == set()


def test_the_sessions_variables_and_those_that_the_daemon_does_not_use_are_not_kept():
    environ = {
        "DISPLAY": ":0",
        "DBUS_SESSION_BUS_ADDRESS": "unix:path=/tmp/dbus-1",
        "XDG_RUNTIME_DIR": "/run/user/1000",
        "CLAUDE_CODE_SSE_PORT": "4000",
        "TMPDIR": "/tmp",
        "EDITOR": "vi",
        "AWS_SECRET_ACCESS_KEY": "for other work than Bedrock",
    }
    assert unit_variables.choose(SHELL | environ, ()) == unit_variables.UnitVariables(kept=SHELL)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, "hunter") for name in variables.CREDENTIALS),
        ("AWS_SECRET_ACCESS_KEY", "/hunter/begins+with/a/slash"),
        ("AWS_ACCESS_KEY_ID", "hunter"),
        ("OPENAI_API_KEY", "hunter"),
        ("AIDER_SET_ENV", "GROQ_API_KEY=hunter"),
        ("AWS_SESSION_TOKEN", "hunter"),
        ("AWS_BEARER_TOKEN_BEDROCK", "hunter"),
        ("CLAUDE_CODE_CLIENT_KEY_PASSPHRASE", "hunter"),
        ("ANTHROPIC_CUSTOM_HEADERS", "X-Gate: hunter"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "x-team=hunter"),
        ("CLAUDE_CODE_EXTRA_BODY", '{"api_key": "hunter"}'),
        ("HTTPS_PROXY", "http://me:hunter@proxy.example.com"),
        ("https_proxy", "me:hunter@proxy.example.com:3128"),
        ("ALL_PROXY", "socks5://me:hunter/2@proxy.example.com"),
        ("ANTHROPIC_BASE_URL", "https://hunter@gateway.example.com"),
        ("ANTHROPIC_BASE_URL", "https://gateway.example.com/?key=hunter"),
        ("GIT_CONFIG_VALUE_0", "Authorization: Basic hunter"),
        ("PIP_INDEX_URL", "https://me:hunter@mirror.example.com/simple"),
        ("UV_DEFAULT_INDEX", "https://mirror.example.com/hunter0123456789abcdef/simple"),
        ("UV_INDEX_CORP_PASSWORD", "hunter"),
        ("npm_config__auth", "hunter"),
        ("npm_config_proxy", "me:hunter@proxy.example.com:3128"),
        ("MAVEN_OPTS", "-Xmx2g -Dhttp.proxyPassword=hunter"),
        ("GIT_SSH_COMMAND", "sshpass -p hunter ssh"),
        ("ANTHROPIC_SPARE", "sk-hunter-A1" + "b" * 40),
        ("ANTHROPIC_BASE_URL", "https://gateway.example.com/hunter-of-the-shell/"),
    ],
)
def test_a_secret_is_in_neither_the_unit_nor_the_report_which_says_how_to_give_it(paths, name, value):
    environ = BEDROCK | {name: value, "UNRELATED_TOKEN": "hunter-of-the-shell"}
    said = report(paths, environ)

    assert "hunter" not in said + systemd.render(paths, SHELL | environ)
    assert f"\n    printenv {name} > {paths.config}/credentials/{name}\n" in said

    write_files(paths.config, {f"credentials/{name}": f"{value}\n"})
    unit = systemd.render(paths, SHELL | environ)
    assert f"\nLoadCredential={name}:{paths.config}/credentials/{name}\n" in unit
    assert "hunter" not in unit
    assert "printenv" not in report(paths, environ)


def test_a_mirror_keeps_its_host_until_it_has_a_credential():
    environ = {"PIP_INDEX_URL": "https://me:hunter@mirror.example.com/simple"}
    assert unit_variables.choose(environ, ()).kept["PIP_INDEX_URL"] == "https://mirror.example.com/simple"
    assert "PIP_INDEX_URL" not in unit_variables.choose(environ, ["PIP_INDEX_URL"]).kept  # it would win


def test_a_variable_in_the_users_pass_env_is_named_but_never_written(paths):
    settings = {"passEnv": ["DB_*"], "repos": {"acme/widgets": {"passEnv": ["LICENCE"]}}}
    write_files(paths.config, {"settings.json": json.dumps(settings)})
    environ = {"DB_PW": "hunter", "LICENCE": "hunter"}

    assert "not passed on: DB_PW, LICENCE." in report(paths, environ)
    assert "hunter" not in systemd.render(paths, SHELL | environ)


def test_git_is_not_told_to_count_a_value_that_it_lacks():
    environ = {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": "http.extraHeader",
        "GIT_CONFIG_VALUE_0": "Authorization: x",
    }

    without = unit_variables.choose(environ, ())
    assert ("GIT_CONFIG_COUNT" in without.kept, "GIT_CONFIG_COUNT" in without.notes[0]) == (False, True)
    assert "GIT_CONFIG_COUNT" in unit_variables.choose(environ, ["GIT_CONFIG_VALUE_0"]).kept


@pytest.mark.parametrize(
    ("name", "value", "is_kept", "note"),
    [
        ("SSH_AUTH_SOCK", "/tmp/ssh-abc/agent.7", False, "borrows the ssh agent"),
        ("TMPDIR", "/tmp/nix-shell.abc", False, "a reboot removes"),
        ("GNUPGHOME", "/run/user/1000/keys", True, "a reboot removes"),
        ("ANTHROPIC_MODEL", os.fsdecode(b"caf\xe9"), False, "not valid UTF-8"),
        ("npm_config_@acme:registry", "https://mirror.example.com", False, "no such name"),
    ],
)
def test_a_variable_that_cannot_last_or_be_written_is_named(paths, name, value, is_kept, note):
    assert (name in unit_variables.choose(SHELL | {name: value}, ()).kept) == is_kept
    [line] = [line for line in report(paths, {name: value}).splitlines() if line.startswith("note:")]
    assert (name in line, note in line) == (True, True)


def test_path_does_not_depend_on_what_a_reboot_removes(tmp_path):
    links = tmp_path / "fnm_multishells"
    links.mkdir()
    (links / "1").symlink_to("/usr")
    (links / "2").symlink_to("/dev/null/installation")  # after `fnm use system`
    removed = [f"{links}/2/bin", "/tmp/.mount_app/bin", "/run/user/1000/bin", "/mnt/runtime/bin", os.fsdecode(b"/\xff")]
    lasting = ["/run/current-system/sw/bin", "node_modules/.bin", "/tmpfiles/bin", "/not/there/yet"]
    path = ":".join([f"{links}/1/bin", *removed, *lasting, "/usr/bin"])

    chosen = unit_variables.choose(SHELL | {"PATH": path, "XDG_RUNTIME_DIR": "/mnt/runtime"}, ())

    assert chosen.kept["PATH"].split(":") == ["/usr/bin", *lasting]
    assert len(chosen.notes) == 1 + len(removed)


@pytest.mark.parametrize(
    ("name", "text", "note"),
    [
        ("GH_TOKEN", "\ufeff abc\r\n", None),
        ("GH_TOKEN", "\n", "is empty"),
        ("GH_TOKEN", "older", "differs from"),
        ("GH_TOKEN", "export GH_TOKEN=abc", "the value alone"),
        ("GH_TOKEN", '"abc"', "the value alone"),
        ("GH_TOKEN.txt", "abc", "is ignored"),
    ],
)
def test_a_credential_that_will_not_do_what_was_meant_is_named(paths, name, text, note):
    write_files(paths.config, {f"credentials/{name}": text})
    notes = [line for line in report(paths, {"GH_TOKEN": "abc"}).splitlines() if line.startswith("note:")]
    assert [note in line for line in notes] == ([True] if note else [])


def test_a_credential_in_utf16_is_refused(paths):
    write_files(paths.config, {"credentials/GH_TOKEN": "a\0b\0c\0"})
    with pytest.raises(UserError, match="not UTF-8"):
        report(paths, {})


@pytest.mark.parametrize("name", ["two\nlines", os.fsdecode(b"caf\xe9")])
def test_a_directory_that_a_unit_cannot_name_is_refused(tmp_path, name):
    write_files(tmp_path / name, {"credentials/GH_TOKEN": "abc"})
    with pytest.raises(UserError, match=r"control character|not valid UTF-8"):
        systemd.render(Home(tmp_path / name, tmp_path / name), SHELL)


def test_a_variable_that_only_the_earlier_unit_had_is_named(paths, tmp_path):
    write_files(tmp_path, {"unit": systemd.render(paths, SHELL | BEDROCK | {"ANTHROPIC_MODEL": "opus"})})
    said = report(paths, {"ANTHROPIC_MODEL": "haiku"}, [tmp_path / "unit"])
    assert "no longer sets CLAUDE_CODE_USE_BEDROCK." in said


@pytest.fixture
def systemctl_says(tmp_path, monkeypatch):
    """Makes `systemctl show` print a text. Every other command fails."""
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.defpath}")
    executable(tmp_path / "systemctl", f'test "$2" = show && exec cat {tmp_path}/shown; echo Job failed >&2; exit 1')
    return (tmp_path / "shown").write_text


def test_the_unit_goes_in_the_users_own_directory_of_the_managers_search_path(systemctl_says):
    systemctl_says(
        '"/my \\$conf/systemd/user.control" /run/user/7/systemd/user.control /run/user/7/systemd/transient '
        '"/my \\$conf/systemd/user" /etc/xdg/systemd/user /etc/systemd/user /run/user/7/systemd/user\n'
    )
    assert systemd.unit_path() == Path("/my $conf/systemd/user/sequantd.service")


@pytest.mark.parametrize(
    ("result", "status", "text", "message", "code"),
    [
        ("exit-code", 75, "the disk is full → Make room.", "cannot start: the disk is full", "no_daemon"),
        ("exit-code", 78, "", "exited with status 78", "failed"),
        ("signal", 9, "", "killed by signal 9", "failed"),
        ("timeout", 15, "", "did not get ready", "failed"),
        ("success", 0, "", "Job failed", "failed"),
    ],
)
def test_each_way_that_a_start_fails_is_told_apart(systemctl_says, result, status, text, message, code):
    systemctl_says(f"StatusText={text}\nResult={result}\nExecMainStatus={status}\n")
    with pytest.raises(UserError, match=message) as raised:
        systemctl.start()
    assert raised.value.code == code
