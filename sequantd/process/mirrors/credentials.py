"""Takes the credentials out of package managers' settings, in each of their formats."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from xml.etree import ElementTree

from sequantd.secret_patterns import KEY

PLACEHOLDER = "withheld"  # in place of a secret that is part of a longer value

SECRET_NAME = re.compile(
    r"token|passw|passphrase|secret|(key|credentials?|auth_?-?ident|_auth|pwd|[._-](pass|pat|login))$", re.I
)
SWITCH = re.compile(r"true|false|yes|no|on|off|\d?", re.I)  # too plain to be a secret
REFERENCE = re.compile(r"\$\{(?:env\.)?(?P<name>\w+)(?P<default>[:?-][^}]*)?\}")
ONLY_A_REFERENCE = re.compile(r"(\w+[ :])?\$(\{[^}]*\}|[A-Z_]+)")  # perhaps after `Bearer ` or `user:`

URL = re.compile(r"""(?P<scheme>https?\\?://)(?P<rest>[^\s"'<>]+)""", re.I)
NEXT_URL = re.compile(r"(?=[,|]https?://)")  # in a list, such as GOPROXY
# A path's segment or a query's value that is long, and mixes letters and digits as no name does.
TOKEN_IN_PATH = re.compile(r"(?<=[/=])(?=[A-Za-z0-9]{0,200}\d[A-Za-z])[A-Za-z0-9]{16,}(?=[/&]|$)")
PARAMETER = re.compile(r"(?<=[?&])(?P<name>[\w.-]+)=(?P<value>[^&]*)")
JAVA_PROPERTY = re.compile(r"""(?<![\w.-])-D(?P<name>[\w.-]+)=(?P<value>"[^"]*"|'[^']*'|\S*)""")

LINE_END = re.compile(r"\r\n|\r|\n")
# One setting of an INI, TOML, YAML or properties file. An .npmrc's names have colons in them.
SETTING = re.compile(r"""\s*(?P<name>[^\s=]+?)["']?(\s*=\s*|:\s+|:$|\s+)(?P<value>.*)""")
# A quoted value anywhere in a line: in an inline table, or in a script.
QUOTED_SETTING = re.compile(
    r"""(?<![\w.-])(?P<name>[\w.-]+)["']?[\s=:(]+(?=(?P<quote>["'])(?P<value>.{0,4000}?)(?P=quote))"""
)
# What gradle.properties may say. Its other names are the user's own, and people keep any secret there.
GRADLES_OWN = re.compile(r"(systemProp|org\.gradle|kotlin|android)\.")


@dataclass
class Cleaned:
    """A text without its credentials, and the credentials."""

    text: str = ""
    secrets: list[str] = field(default_factory=list)
    is_complete: bool = True  # nothing that a program would use is missing

    def withhold(self, secret: str) -> None:
        self.secrets.append(secret)
        self.is_complete = False


Cleaner = Callable[[str], Cleaned]


def is_secret(name: str, value: str) -> bool:
    """Return whether a setting's whole value is a secret.

    A reference to a variable is none, since `passEnv` decides about that. Nor is the path of a key.
    """
    name = name.rpartition(":")[2]  # without an .npmrc's scope or address
    if name.lower().endswith("username"):
        return bool(TOKEN_IN_PATH.search(f"/{value}"))  # some registries take their token as the user's name
    if not SECRET_NAME.search(name):
        return False
    return not (SWITCH.fullmatch(value) or ONLY_A_REFERENCE.fullmatch(value) or _is_path(name, value))


def clean_value(value: str) -> Cleaned:
    """Clean a variable's value. A URL keeps its host, so that a program does not turn to a public registry."""
    cleaned = Cleaned()
    cleaned.text = _without_embedded_secrets(value, cleaned)
    return cleaned


def clean_settings(text: str) -> Cleaned:
    """Clean a file that has a setting on each line."""
    return _clean_lines(text, is_allowed=lambda name, value: True)


def clean_gradle_properties(text: str) -> Cleaned:
    """Clean gradle.properties, of which only Gradle's own settings, switches and addresses are kept."""

    def is_allowed(name: str, value: str) -> bool:
        return bool(GRADLES_OWN.match(name) or SWITCH.fullmatch(value) or URL.fullmatch(value))

    return _clean_lines(text, is_allowed)


def clean_script(text: str) -> Cleaned:
    """Clean one of Gradle's init scripts."""
    cleaned = Cleaned()
    cleaned.text = _without_embedded_secrets(_without_quoted_secrets(text, cleaned), cleaned)
    return cleaned


def clean_xml(text: str) -> Cleaned:
    """Clean Maven's settings. Comments are dropped, and a file that does not parse is withheld whole."""
    try:
        root = ElementTree.fromstring(text.removeprefix("\ufeff").lstrip())
    except ElementTree.ParseError:
        return Cleaned(is_complete=False)
    cleaned = Cleaned()
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]  # Maven needs no namespace, and cannot read a prefixed one
        element.attrib.clear()
    header_values = root.findall(".//httpHeaders/property/value")
    for element in root.iter():
        value = (element.text or "").strip()
        name = "token" if element in header_values else element.tag
        if is_secret(name, value):
            cleaned.withhold(value)
            element.text = PLACEHOLDER
        elif value:
            element.text = _without_embedded_secrets(value, cleaned)
    cleaned.text = ElementTree.tostring(root, encoding="unicode")
    return cleaned


def _clean_lines(text: str, is_allowed: Callable[[str, str], bool]) -> Cleaned:
    cleaned = Cleaned()
    kept = []
    lines = LINE_END.split(text.removeprefix("\ufeff").rstrip("\r\n"))[::-1]  # the next one is last
    while lines:
        kept.append(_clean_next_setting(lines, is_allowed, cleaned))
    cleaned.text = "".join(f"{line}\n" for line in kept)
    return cleaned


def _clean_next_setting(lines: list[str], is_allowed: Callable[[str, str], bool], cleaned: Cleaned) -> str:
    """Remove one setting's lines from the end of `lines`, and return what may be shown of them."""
    line = lines.pop()
    if line.lstrip().startswith(("#", ";", "!")):
        return ""  # a comment may hold an old password
    setting = SETTING.match(line)
    if setting and (SECRET_NAME.search(setting["name"]) or not is_allowed(setting["name"], setting["value"].strip())):
        more = _take_continuation(line, lines)
        value = _unquoted(" ".join([setting["value"], *map(str.strip, more)]))
        if is_secret(setting["name"], value):
            cleaned.withhold(value)
            return ""
        if not is_allowed(setting["name"], value):
            cleaned.is_complete = False
            return ""
        line = "\n".join([line, *more])
    return _without_embedded_secrets(_without_quoted_secrets(line, cleaned), cleaned)


def _take_continuation(first: str, lines: list[str]) -> list[str]:
    """Remove and return the further lines of the value that starts in `first`. The next of `lines` is the last."""
    opens_block = first.rstrip().endswith((":", "=", "|", ">", "|-", ">-"))
    open_quotes = next((quotes for quotes in ('"""', "'''") if first.count(quotes) % 2), None)
    depth = _indent(first)
    taken = [first]
    while lines and (open_quotes or taken[-1].endswith("\\") or (opens_block and _indent(lines[-1]) > depth)):
        taken.append(lines.pop())
        if open_quotes and open_quotes in taken[-1]:
            open_quotes = None
    return taken[1:]


def _without_quoted_secrets(text: str, cleaned: Cleaned) -> str:
    parts = []
    position = 0
    for setting in QUOTED_SETTING.finditer(text):
        if setting.start() >= position and is_secret(setting["name"], setting["value"]):
            cleaned.withhold(setting["value"])
            parts += [text[position : setting.start("value")], PLACEHOLDER]
            position = setting.end("value")
    return "".join([*parts, text[position:]])


def _without_embedded_secrets(text: str, cleaned: Cleaned) -> str:
    """Return the text without the secrets in its URLs and in Java's `-D` options, and without any known kind of key."""

    def placeholder(found: re.Match[str]) -> str:
        cleaned.withhold(found[0])
        return PLACEHOLDER

    def unless_secret(found: re.Match[str]) -> str:
        if not is_secret(found["name"], _unquoted(found["value"])):
            return found[0]
        cleaned.withhold(_unquoted(found["value"]))
        return ""

    def clean_url(url: re.Match[str]) -> str:
        authority, slash, path = url["rest"].partition("/")
        user_info, _, host = authority.rpartition("@")
        secret = user_info.partition(":")[2] or user_info.removesuffix(":")
        if secret and not ONLY_A_REFERENCE.fullmatch(secret):
            cleaned.withhold(secret)
            authority = host
        return url["scheme"] + authority + TOKEN_IN_PATH.sub(placeholder, PARAMETER.sub(unless_secret, slash + path))

    text = "".join(URL.sub(clean_url, part) for part in NEXT_URL.split(text))
    return KEY.sub(placeholder, JAVA_PROPERTY.sub(unless_secret, text))


def _is_path(name: str, value: str) -> bool:
    """Return whether the value names a key's file. A password or a token may start with a slash too."""
    return name.lower().endswith(("key", "file", "path")) and value.startswith(("/", "~/", "${user.home}/"))


def _unquoted(value: str) -> str:
    return value.strip().strip("\"'")


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
