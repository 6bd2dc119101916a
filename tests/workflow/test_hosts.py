"""The entries of `sandbox.allowHosts`, and which addresses count as public."""

from ipaddress import ip_address

import pytest

from sequantd.model.allow_list import AllowList, Rule
from sequantd.model.hosts import MAX_HOSTS, Host, Refusal, host_of, is_public, parse_host
from sequantd.workflow.state.workspace import Workspace


@pytest.mark.parametrize(
    ("entry", "asked", "matches"),
    [
        ("example.com", "example.com:443", True),
        ("example.com", "example.com:80", True),
        ("example.com", "example.com:22", False),
        ("example.com", "www.example.com:443", False),
        ("example.com", "example.com.evil.test:443", False),
        (" Example.COM. ", "EXAMPLE.com.:443", True),
        ("example.com:8443", "example.com:8443", True),
        ("example.com:8443", "example.com:443", False),
        ("*.example.com", "a.b.example.com:443", True),
        ("*.example.com", "example.com:443", False),
        ("*.example.com", "badexample.com:443", False),
        ("*.example.com:22", "git.example.com:22", True),
        ("10.0.0.0/8", "10.2.3.4:80", True),
        ("10.0.0.0/8:5000", "10.2.3.4:5000", True),
        ("10.0.0.0/8", "11.0.0.1:80", False),
        ("10.0.0.0/8", "example.com:80", False),
        ("[fd00::1]:8080", "[FD00:0::1]:8080", True),
        ("fd00::/8", "[fd12::1]:443", True),
        ("localhost:5432", "127.0.0.1:5432", True),
        ("localhost:5432", "[::1]:5432", True),
        ("localhost:5432", "127.0.0.2:5432", False),
        ("127.0.0.1:5432", "localhost:5432", True),
        ("localhost:5432", "localhost:5433", False),
    ],
)
def test_an_entry_matches_a_name_and_a_port(entry, asked, matches):
    assert Rule.parse(entry).names(parse_host(asked)) is matches


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("https://example.com/simple", "write only its host"),
        ("example.com/simple", "not a host's name"),
        ("example.com, example.org", "not a host's name"),
        ("*", "not a host's name"),
        ("*example.com", "not a host's name"),
        ("a.*.example.com", "not a host's name"),
        (".example.com", "not a host's name"),
        ("", "not a host's name"),
        ("example.com:0", "port"),
        ("example.com:70000", "port"),
        ("example.com:https", "port"),
        ("bücher.example", "xn--"),
        ("127.1", "four decimal numbers"),
        ("0x7f000001", "four decimal numbers"),
        ("0177.0.0.1", "four decimal numbers"),
        ("*.1", "four decimal numbers"),
        ("fd00::zz", "IPv6"),
    ],
)
def test_a_bad_entry_is_refused_with_its_cause(entry, cause):
    with pytest.raises(ValueError, match=cause):
        Rule.parse(entry)


PRIVATE = (
    "127.0.0.1 127.8.8.8 0.0.0.0 10.0.0.1 172.16.0.1 192.168.1.1 169.254.169.254 100.64.0.1 224.0.0.1 255.255.255.255"
    " ::1 :: fe80::1 fd00::1 fec0::1 ff02::1 ::ffff:127.0.0.1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:a00:1::"
)
PUBLIC = "93.184.216.34 2606:2800:220:1::1 ::ffff:93.184.216.34 64:ff9b::5db8:d822"


@pytest.mark.parametrize("address", [*PRIVATE.split(), *PUBLIC.split()])
def test_only_addresses_of_the_internet_are_public(address):
    assert is_public(ip_address(address)) == (address in PUBLIC.split())


def test_only_allowed_loopback_ports_are_forwarded():
    allowed = AllowList.of(["localhost:5432", "127.0.0.2:81", "10.0.0.1:82", "a.test:83"], [Host("::1", 3141)])

    assert {port: list(map(str, addresses)) for port, addresses in allowed.loopback_ports().items()} == {
        5432: ["127.0.0.1", "::1"],
        81: ["127.0.0.2"],
        3141: ["::1"],
    }


@pytest.mark.parametrize(
    "refusal",
    [
        Refusal(Host("a.test", 443)),
        Refusal(Host("a.test", 22)),
        Refusal(Host("fd00::1", 443)),
        Refusal(Host("a.test", 8443), "fd00::1"),
        Refusal(Host("a.test", 80), "10.0.0.1"),
        Refusal(Host("a.test", 80), "::ffff:10.0.0.1"),
    ],
)
def test_the_entry_that_a_refusal_names_allows_it(refusal):
    allowed = AllowList.of([refusal.entry])

    if refusal.address:
        assert allowed.allows_address(refusal.host, ip_address(refusal.address))
    else:
        assert allowed.allows_name(refusal.host)


def test_a_url_gives_its_host_without_its_login():
    assert host_of("https://me:p@ss@Mirror.test/simple") == Host("mirror.test", 443)
    assert host_of("http://[::1]:3141/") == Host("::1", 3141)


def test_a_run_logs_each_refused_host_once_and_only_so_many():
    refusals = tuple(Refusal(Host("a.test", port)) for port in range(1, MAX_HOSTS + 1))
    another = Refusal(Host("b.test", 443))

    assert Workspace(refused_hosts=refusals[:-1]).is_worth_logging(another)
    assert not Workspace(refused_hosts=refusals[:-1]).is_worth_logging(refusals[0])
    assert not Workspace(refused_hosts=refusals).is_worth_logging(another)
