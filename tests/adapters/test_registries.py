"""Which registries the user's package managers are configured for."""

import json
import re
import subprocess
import sys

import pytest

from sequantd.network.registries import PYPI_HOSTS, Registries
from sequantd.process.sandbox.closed_network import network_hint, proxy_variables, without_own_proxy
from tests.support.repos import executable, write_files
from tests.support.tools import lend, lend_pnpm

MAVEN = """<settings xmlns="http://schema.test/1.0"><!-- https://comment.test -->
<mirrors><mirror><url> https://maven.test/all </url></mirror></mirrors>
<proxies><proxy><host>proxy.test</host></proxy></proxies></settings>"""
CARGO = '[source.ours]\nregistry = "sparse+https://crates.test/"\n[http]\nproxy = "http://proxy.test"\n# http://no.test'


@pytest.fixture
def only_lent(environ, tmp_path):
    """The environment, with no program but those that the test puts into `bin`."""
    return environ | {"PATH": str(tmp_path / "bin")}


async def hosts(environ):
    return {str(host): tool for host, tool in (await Registries(environ).hosts()).items()}


async def test_pip_and_npm_are_asked_for_their_mirrors_and_no_proxy_of_theirs_counts(tmp_path, only_lent):
    lend(tmp_path, "npm")
    lend_pnpm(tmp_path)
    executable(tmp_path / "bin/python3", f'exec {sys.executable} "$@"')
    pip = "[global]\nindex-url = https://me:pw@pip.test/simple\nproxy = http://proxy.test\n[install]\nfind-links =\n"
    pip += "  /wheels\n  http://wheels.test:8080/\n"
    npm = "registry=https://npm.test/\n@acme:registry=http://localhost:4873\nproxy=http://proxy.test\n"
    write_files(tmp_path / "home", {".config/pip/pip.conf": pip, ".npmrc": npm})

    found = await hosts(only_lent | {"PIP_EXTRA_INDEX_URL": "https://a.test/ https://b.test/"})

    expected = dict.fromkeys(["pip.test:443", "wheels.test:8080", "a.test:443", "b.test:443"], "pip")
    expected |= dict.fromkeys(["npm.test:443", "localhost:4873"], "npm")
    assert {host: tool for host, tool in found.items() if tool != "pnpm"} == expected


async def test_a_pip_without_a_mirror_gives_its_own_index_and_where_that_keeps_its_files(tmp_path, only_lent):
    executable(tmp_path / "bin/python3", f'exec {sys.executable} "$@"')
    known_to_pip = subprocess.check_output([sys.executable, "-c", PYPI_HOSTS], env=only_lent, text=True)

    found = await hosts(only_lent | {"PIP_CONFIG_FILE": "/dev/null"})

    assert list(found) == [f"{name}:443" for name in re.findall(r"https://([^/\s]+)", known_to_pip)]
    assert len(found) == 2


@pytest.mark.parametrize(
    ("tool", "prints", "expected"),
    [
        (
            "uv",
            "--index-url https://a.test/simple\n--extra-index-url https://u:p@b.test/x",
            ["a.test:443", "b.test:443"],
        ),
        (
            "go",
            json.dumps({"GOPROXY": "https://a.test|http://b.test,direct", "GOSUMDB": "off"}),
            ["a.test:443", "b.test:80"],
        ),
        ("go", json.dumps({"GOPROXY": "off", "GOSUMDB": "sum.test+key"}), ["sum.test:443"]),
        ("yarn", "https://a.test", ["a.test:443"]),
        ("gem", "*** CURRENT SOURCES ***\n\nhttps://a.test/", ["a.test:443"]),
        ("npm", "not JSON, see https://help.test", []),
    ],
)
async def test_what_another_tool_prints_is_read(tmp_path, only_lent, tool, prints, expected):
    executable(tmp_path / "bin" / tool, f"echo '{prints}'")

    assert await hosts(only_lent) == dict.fromkeys(expected, tool)


async def test_cargos_and_mavens_files_are_read(tmp_path, only_lent):
    used = {
        ".cargo/registry/index/index.test-1949cf8c/config.json": '{"dl": "https://static.test/crates"}',
        ".cargo/registry/index/forge.test-1ecc6299/config.json": "{}",
        ".cargo/registry/index/forge.test-1ecc6299/.git/HEAD": "",
    }
    write_files(tmp_path / "home", {".cargo/config.toml": CARGO, ".m2/settings.xml": MAVEN} | used)

    cargo = dict.fromkeys(["crates.test:443", "index.test:443", "static.test:443"], "cargo")
    assert await hosts(only_lent) == cargo | {"maven.test:443": "maven"}


async def test_a_tool_that_cannot_be_asked_costs_only_its_own_hosts_and_only_for_now(tmp_path, only_lent, caplog):
    executable(tmp_path / "bin/gem", "echo https://gems.test")
    settings = tmp_path / "home/.m2/settings.xml"
    settings.mkdir(parents=True)
    registries = Registries(only_lent)

    assert list((await registries.hosts()).values()) == ["gem"]
    assert "maven's registries are not on the allow-list" in caplog.text
    settings.rmdir()
    settings.write_bytes(f'<?xml version="1.0" encoding="GBK"?><!-- 镜像 -->{MAVEN}'.encode("gbk"))
    assert list((await registries.hosts()).values()) == ["gem", "maven"]


async def test_the_tools_are_asked_again_only_when_a_config_has_changed(tmp_path, only_lent):
    executable(tmp_path / "bin/gem", f"echo >> {tmp_path}/asked")
    registries = Registries(only_lent)

    for config in ("a", "a", "b"):
        write_files(tmp_path / "home", {".npmrc": f"registry=https://{config}.test"})
        await registries.hosts()

    assert (tmp_path / "asked").read_text() == "\n\n"


def test_a_tools_own_proxy_is_replaced_in_the_sandbox():
    given = {
        "PIP_PROXY": "x",
        "npm_config_https_proxy": "x",
        "GOPROXY": "x",
        "npm_config_noproxy": "x",
        "MAVEN_OPTS": "-X",
    }
    config = (
        "noproxy=x\nproxy=x\nhttps-proxy = x\nhttpsProxy: x\nsystemProp.http.proxyHost=x\nGOPROXY=kept\nproxy-ca=kept\n"
    )

    chosen = proxy_variables(1, given)

    assert chosen.keys() & given.keys() == {"PIP_PROXY", "npm_config_https_proxy", "npm_config_noproxy", "MAVEN_OPTS"}
    assert (chosen["PIP_PROXY"], chosen["MAVEN_OPTS"][:5]) == ("http://127.0.0.1:1", "-X -D")
    assert without_own_proxy(config).split() == ["GOPROXY=kept", "proxy-ca=kept"]
    assert "proxy" not in without_own_proxy(MAVEN)


@pytest.mark.parametrize(
    ("output", "hint"),
    [
        ("getaddrinfo EAI_AGAIN a.test", "only through $HTTPS_PROXY"),
        ("port 5432 failed: Connection refused", 'add "localhost:PORT" to sandbox.allowHosts'),
    ],
)
def test_a_connection_that_the_proxy_never_saw_gets_a_hint(output, hint):
    assert hint in network_hint([], output)
    assert network_hint([], "AssertionError") is None
