import json

import pytest

from sequantd.errors import UserError
from sequantd.model.options import Flags
from sequantd.settings.layers import daemon_settings, read_layers, resolve, setting_warnings
from sequantd.settings.lockfiles import default_setup
from sequantd.settings.mcp import secrets_of, unset_variables
from tests.support.repos import write_files

CLEAN = '{"checks": ["make 🎉"], "run": {"maxIterations": 60}}'


def layers(root, repository="", user=""):
    (root / ".sequant").mkdir(exist_ok=True)
    for name, text in ((".sequant/settings.json", repository), ("user.json", user)):
        (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_layers(root / "user.json", root, ["acme/widgets"])


def test_each_layer_beats_those_below_it_key_by_key(tmp_path):
    user = {
        "run": {"timeout": 1, "maxIterations": 1, "defaultBase": "user", "qualityLoop": False},
        "repos": {"Acme/Widgets": {"run": {"timeout": 3, "maxIterations": 3}}, "acme/other": {"checks": ["no"]}},
    }
    repository = {"run": {"timeout": 2, "maxIterations": 2, "defaultBase": "repository"}}
    options = resolve(layers(tmp_path, json.dumps(repository), json.dumps(user)), Flags(timeout=4), has_forge=True)

    assert (options.timeout, options.max_iterations, options.base) == (4, 3, "repository")
    assert (options.quality_loop, options.checks, options.copy) == (False, (), (".env.local",))


@pytest.mark.parametrize(
    "text",
    [
        f"\ufeff{CLEAN}",
        '// why\r\n{\r\n  "checks": ["make 🎉",], /* and */\r\n  "run": {"maxIterations": 60.0,},\r\n} // end',
        "{checks: ['make 🎉'], run: {maxIterations: 60}}",
        json.dumps(json.loads(CLEAN)),
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, text):
    assert layers(tmp_path, text).settings == layers(tmp_path, CLEAN).settings


@pytest.mark.parametrize(
    ("sandbox", "message"),
    [
        ({"allowHosts": ["a.test", "https://b.test/"]}, 'cannot have "https://b.test/": it is a URL'),
        ({"allowHosts": "a.test"}, "allowHosts cannot be"),
        ({"network": "allow-list"}, "network cannot be"),
        ({"memoryMb": "4G"}, "memoryMb cannot be"),
        ({"processes": 0}, "processes cannot be"),
    ],
)
def test_a_mistake_in_the_network_or_the_limits_is_an_error(tmp_path, sandbox, message):
    with pytest.raises(UserError, match=message):
        layers(tmp_path, user=json.dumps({"repos": {"acme/widgets": {"sandbox": sandbox}}}))


@pytest.mark.parametrize("text", ["", " \n", "// nothing yet", "{}"])
def test_an_empty_file_gives_the_defaults(tmp_path, text):
    assert resolve(layers(tmp_path, text), Flags(), has_forge=True).max_iterations == 3


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ('{"checks": "make"}', 'checks cannot be "make" It must be a list of shell commands'),
        ('{"checks": [" "]}', "checks cannot be"),
        ('{"run": {"timeout": "30m"}}', "run.timeout cannot be"),
        ('{"run": {"timeout": Infinity}}', "run.timeout cannot be"),
        ('{"run": {"maxIterations": true}}', "a whole number, 1 or more"),
        ('{"checks": ["make\u00a0test"]}', "no-break space"),
        (r'{"checks": ["\ud800"]}', "checks cannot be"),
        ('{"run": {"maxIterations": 2.5}}', "a whole number"),
        ('// a \\d\n{"checks": ["grep \\\\w \\d"]}', "line 2: \\d is no escape"),
        ('{"run": 3}', "run cannot be 3"),
        ('{"copy": ["../secret"]}', "inside the repository"),
        ('{"github": {"repo": "widgets"}}', "owner/repo"),
        ('{\n"checks": [“make”]}', 'line 2 Unexpected "“"'),
        ('{"checks": [], "checks": []}', "Duplicate key"),
        ("[]", "an object"),
        ("[" * 5000, "nested too deeply"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ('{"checks": ["é"]}'.encode("cp1252"), "not UTF-8"),
    ],
)
def test_a_bad_file_is_refused_by_name_with_its_cause(tmp_path, text, says):
    with pytest.raises(UserError) as refused:
        layers(tmp_path, text)
    assert str(tmp_path / ".sequant/settings.json") in refused.value.message
    assert says in f"{refused.value.message} {refused.value.remedy}"


def test_keys_that_do_nothing_warn_unless_sequant_wrote_them(tmp_path):
    text = '{version: "1.0", run: {mcp: true, logJson: true, parallel: true, checks: []}, daemon: {concurrency: 9}}'
    unknown, checks, daemon = layers(tmp_path, text).warnings

    assert "`run.parallel`" in unknown
    assert checks.endswith("did you mean `checks`?")
    assert "`daemon` is read only at the top of the user's settings" in daemon
    assert daemon_settings(tmp_path / "user.json")[0].concurrency == 3


def test_the_note_about_no_checks_names_the_file_that_decided(tmp_path):
    found = layers(tmp_path, '{"checks": ["make"]}', '{"repos": {"acme/widgets": {"checks": []}}}')
    (note,) = setting_warnings(found, Flags(), resolve(found, Flags(), has_forge=True), tmp_path)
    assert f'{tmp_path}/user.json, under repos."acme/widgets" sets "checks" to []' in note


@pytest.mark.parametrize(
    ("files", "commands"),
    [
        ({"package.json": ""}, ()),
        ({"pnpm-lock.yaml": "", "package-lock.json": ""}, ("pnpm install --frozen-lockfile",)),
        ({"yarn.lock": "# generated\n# yarn lockfile v1"}, ("yarn install --frozen-lockfile",)),
        ({"yarn.lock": "__metadata:", "uv.lock": ""}, ("yarn install --immutable", "uv sync --frozen")),
    ],
)
def test_the_default_setup_goes_by_lockfile(tmp_path, files, commands):
    write_files(tmp_path, files)
    assert default_setup(tmp_path) == commands


def test_an_mcp_servers_secrets_and_missing_variables_are_found_wherever_they_are():
    arguments = ["-y", "server-postgres", "postgres://app:pw-0123456@db/app", "--api-key", "key-0123456", "${TOKEN}"]
    remote = {
        "url": "https://mcp.invalid/?apikey=url-0123456&x=1",
        "headers": {"Authorization": "Bearer abcdef0123456"},
    }
    servers = {"db": {"args": arguments, "env": {"A": "${HOME}", "B": "${B:-b}"}}, "remote": remote}

    assert set(secrets_of(servers)) == {"pw-0123456", "key-0123456", "url-0123456", "abcdef0123456"}
    assert [note[:32] for note in unset_variables(servers, {"HOME"})] == ["the MCP server db wants ${TOKEN}"]


def test_only_the_first_fifty_unknown_keys_are_named(tmp_path):
    *named, last = layers(tmp_path, json.dumps({f"key{number}": 1 for number in range(60)})).warnings

    assert len(named) == 50
    assert "more keys have no effect" in last
