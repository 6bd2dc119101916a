"""Takes the credentials out of package managers' settings, in each of their formats."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from xml.etree import ElementTree

from sequantd.secret_patterns import KEY

PLACEHOLDER = "withheld"  # in place of a secret that is part of a longer value

SECRET_NAME = re.compile(
    r"token|passw|passphrase|secret|(key(file)?|credentials?|auth_?-?ident|_auth|pwd|[._-](pass|pat|login))$", re.I
)
# A script that has one of these words may have a secret anywhere, and in any form.
SPEAKS_OF_SECRETS = re.compile(r"token|passw|passphrase|secret|credential|authori[sz]ation|api.?key|pwd", re.I)
ACCOUNT_SETTING = re.compile(r"(?P<account>.*?)_?(?P<part>user(name)?|password)", re.I)
SWITCH = re.compile(r"true|false|yes|no|on|off|\d?", re.I)  # too plain to be a secret
JAVAS_DEFAULT_PASSWORD = "changeit"  # of a trust store, which holds only public certificates
REFERENCE = re.compile(r"\$\{(?:env\.)?(?P<name>\w+)(?P<default>[:?-][^}]*)?\}")
ONLY_A_REFERENCE = re.compile(r"(\w+[ :])?\$\{[\w.]+(\?|:?-)?\}")  # perhaps after `Bearer ` or `user:`
REFERENCE_WITH_DEFAULT = re.compile(r"\$\{(?P<name>\w+):?-(?P<default>[^}]+)\}")
BUNS_REFERENCE = re.compile(r"""(?<=["'])\$(?P<name>\w+)(?=["'])""")

URL = re.compile(r"""\b(?!file\\?:)(?P<scheme>[a-z][a-z0-9]*\\?://)(?P<rest>[^\s"'<>]+)""", re.I)
NEXT_URL = re.compile(r"(?=[,|]https?://)")  # in a list, such as GOPROXY
# What follows the colon after a user's name. A port does not count, and the next address of a list is no part of it.
PASSWORD = r"""(?!//|(\d+|\$\{\w+\})[/"',|])((?!://|@[\w.:/-]+[,|"'])\S){1,4000}"""
USER_INFO = re.compile(
    rf"""
    (?<=://) (?!(?<=ssh://)git@[^/\s@]*(/|$)) [^/\s]* @                 # but not ssh's usual user
    | (?<=://) [^/\s:@\["']* : {PASSWORD} @                             # a password with a slash in it
    | (?<![^\s"'=,|\[]) [\w$%][^\s"'=,|\[:/]* : {PASSWORD} @ (?=[\w\[$])  # an address without a scheme,
      (?!(jar|aar|pom|zip)["'])                                         # but not one of Gradle's dependencies
    """,
    re.X,
)
USER = re.compile(r"(\$\{[^}]*\}|[^:])*+:")  # in front of the password
# A path's segment or a query's value that is long, and mixes letters and digits as no name does.
TOKEN_IN_PATH = re.compile(r"(?<=[/=])(?=[A-Za-z0-9]{0,200}\d[A-Za-z])[A-Za-z0-9]{16,}(?=[/&]|$)")
PARAMETER = re.compile(r"(?<=[?&])(?P<name>[\w.-]+)=(?P<value>[^&]*)")
JAVA_PROPERTY = re.compile(r"""(?<![\w.-])(-D ?|--define[ =])(?P<name>[\w.-]+)=(?P<value>"[^"]*"|'[^']*'|\S*)""")

LINE_END = re.compile(r"\r\n|\r|\n")
# One setting of an INI, TOML, YAML or properties file. An .npmrc's names have colons in them.
SETTING = re.compile(r"""\s*(?P<name>[^\s=]+?)["']?(\s*=\s*|:\s+|:$|\s+)(?P<value>.*)""")
TRAILING_COMMENT = re.compile(r"""(?<=[^\s=:])\s+#[^"']*$""")
# A setting's name anywhere in a line, as in an inline table. Not in a URL, a scope, a reference or a `-D` option.
INLINE_NAME = re.compile(r"""(?<![\w.@/?&-])(?<!\$\{)(?!-D)(?P<name>[\w.-]+)["']?(\s*[=:]\s*+|[\s(]+(?=["']))(?!\{)""")
QUOTED_VALUE = re.compile(r"""("{3}|'{3}).*?\1|"(\\.|[^"\\])*"|'(''|[^'])*[']""", re.S)
VALUE_IN_TABLE = re.compile(r"(\$\{[^}]*\}|[^,}])*")
REST_OF_LINE = re.compile(r".*")
OPENS_A_TABLE = re.compile(r"(?<!\$)\{")
INLINE_USER = re.compile(r"""(?<=\busername)\s*=\s*("[^"]*"|'[^']*')""")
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
    if name.endswith("trustStorePassword") and value == JAVAS_DEFAULT_PASSWORD:
        return False
    return not (SWITCH.fullmatch(value) or ONLY_A_REFERENCE.fullmatch(value) or _is_path(name, value))


def users_without_password(withheld: Iterable[str], names: Iterable[str]) -> set[str]:
    """Return those of the settings' `names` that hold the user of a withheld password.

    A program would sign in with the name alone, and failed attempts can lock an account.
    """

    def accounts(names: Iterable[str], part: str) -> dict[str, str]:
        settings = filter(None, map(ACCOUNT_SETTING.fullmatch, names))
        return {each[0]: each["account"] for each in settings if each["part"].lower().startswith(part)}

    locked = set(accounts(withheld, "password").values())
    return {name for name, account in accounts(names, "user").items() if account in locked}


def clean_value(value: str) -> Cleaned:
    """Clean a variable's value. A URL keeps its host, so that a program does not turn to a public registry."""
    cleaned = Cleaned()
    cleaned.text = _without_embedded_secrets(value, cleaned)
    return cleaned


def clean_settings(text: str) -> Cleaned:
    """Clean a file that has a setting on each line."""
    return _clean_lines(text, is_allowed=lambda name, value: True)


def clean_bunfig(text: str) -> Cleaned:
    """Clean Bun's settings, in which a reference to a variable has no braces."""
    cleaned = clean_settings(BUNS_REFERENCE.sub(r"${\g<name>}", text))
    for name in BUNS_REFERENCE.findall(text):
        cleaned.text = cleaned.text.replace(f"${{{name}}}", f"${name}")
    return cleaned


def clean_gradle_properties(text: str) -> Cleaned:
    """Clean gradle.properties, of which only Gradle's own settings, switches and addresses are kept."""

    def is_allowed(name: str, value: str) -> bool:
        return bool(GRADLES_OWN.match(name) or SWITCH.fullmatch(value) or URL.fullmatch(value))

    return _clean_lines(text, is_allowed)


def clean_script(text: str) -> Cleaned:
    """Clean one of Gradle's init scripts. It is code, so one that speaks of secrets is withheld whole."""
    cleaned = clean_value(text)
    if not SPEAKS_OF_SECRETS.search(text):
        return cleaned
    _without_inline_secrets(text, cleaned, only_quoted=True)  # to be masked, if the settings pass the script
    return Cleaned(secrets=cleaned.secrets, is_complete=False)


def clean_xml(text: str) -> Cleaned:
    """Clean Maven's settings. Comments are dropped, and a file that does not parse is withheld whole."""
    text = text.encode(errors="replace").decode()  # the parser takes no bytes of another encoding, as in a comment
    try:
        root = ElementTree.fromstring(text.removeprefix("\ufeff").lstrip())
    except ElementTree.ParseError:
        return Cleaned(is_complete=False)
    cleaned = Cleaned()
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]  # Maven needs no namespace, and cannot read a prefixed one
        element.attrib.clear()
    header_values = root.findall(".//httpHeaders/property/value")
    withheld = set()
    for element in root.iter():
        value = (element.text or "").strip()
        name = "token" if element in header_values else element.tag
        if is_secret(name, value):
            cleaned.withhold(value)
            element.text = PLACEHOLDER
            withheld.add(element)
        elif value:
            element.text = _without_embedded_secrets(value, cleaned)
    _remove_logins(root, withheld)
    cleaned.text = ElementTree.tostring(root, encoding="unicode")
    return cleaned


def _remove_logins(root: ElementTree.Element, withheld: set[ElementTree.Element]) -> None:
    """Remove each login that has lost its secret. Maven would try it, and failed attempts can lock an account."""
    for parent in root.findall(".//server/.."):
        for server in parent.findall("server"):
            if withheld.intersection(server.iter()):
                parent.remove(server)
    for proxy in root.findall(".//proxy"):
        if withheld.intersection(proxy):
            for element in (*proxy.findall("username"), *proxy.findall("password")):
                proxy.remove(element)


def _clean_lines(text: str, is_allowed: Callable[[str, str], bool]) -> Cleaned:
    cleaned = Cleaned()
    kept = []
    lines = LINE_END.split(text.removeprefix("\ufeff").rstrip("\r\n"))[::-1]  # the next one is last
    names = {_name_in(line) for line in lines}
    while lines:
        kept.append(_clean_next_setting(lines, is_allowed, cleaned))
    users = users_without_password(names - set(map(_name_in, kept)), names)
    cleaned.text = "".join(f"{line}\n" for line in kept if _name_in(line) not in users)
    return cleaned


def _name_in(line: str) -> str:
    setting = SETTING.match(line)
    return setting["name"] if setting else ""


def _clean_next_setting(lines: list[str], is_allowed: Callable[[str, str], bool], cleaned: Cleaned) -> str:
    """Remove one setting's lines from the end of `lines`, and return what may be shown of them."""
    line = lines.pop()
    if line.lstrip().startswith(("#", ";", "!")):
        return ""  # a comment may hold an old password
    if not line.endswith("\\"):
        line = TRAILING_COMMENT.sub("", line)
    setting = SETTING.match(line)
    if setting and (SECRET_NAME.search(setting["name"]) or not is_allowed(setting["name"], setting["value"].strip())):
        more = _take_continuation(line, lines)
        value = _unquoted(" ".join([setting["value"], *map(str.strip, more)]).removesuffix(","))
        if is_secret(setting["name"], value):
            if REFERENCE_WITH_DEFAULT.fullmatch(value) and not more:
                return line.replace(value, _placeholder_for(value, cleaned))
            cleaned.withhold(value)
            return ""
        if not is_allowed(setting["name"], value):
            cleaned.is_complete = False
            return ""
        line = "\n".join([line, *more])
    shown = _without_inline_secrets(line, cleaned)
    if shown != line:
        shown = INLINE_USER.sub(f' = "{PLACEHOLDER}"', shown)  # or Bun would sign in with the real name
    return _without_embedded_secrets(shown, cleaned)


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


def _without_inline_secrets(text: str, cleaned: Cleaned, *, only_quoted: bool = False) -> str:
    """Return the text with a placeholder for the value of each secret setting, wherever in a line that stands."""
    unquoted = VALUE_IN_TABLE if OPENS_A_TABLE.search(text) else REST_OF_LINE
    parts = []
    position = 0
    for setting in INLINE_NAME.finditer(text):
        found = QUOTED_VALUE.match(text, setting.end())
        if not found and not only_quoted:
            found = unquoted.match(text, setting.end())
        if not found or setting.start() < position:
            continue
        value = _unquoted(found[0])
        if is_secret(setting["name"], value):
            start = text.index(value, found.start())
            parts += [text[position:start], _placeholder_for(value, cleaned)]
            position = start + len(value)
    return "".join([*parts, text[position:]])


def _placeholder_for(secret: str, cleaned: Cleaned) -> str:
    """Withhold a value, and return what takes its place. A reference loses only its default."""
    reference = REFERENCE_WITH_DEFAULT.fullmatch(secret)
    if not reference:
        cleaned.withhold(secret)
        return PLACEHOLDER
    if reference["default"] != PLACEHOLDER:
        cleaned.withhold(reference["default"])
    return f"${{{reference['name']}:-{PLACEHOLDER}}}"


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

    def unless_a_reference(found: re.Match[str]) -> str:
        user_info = found[0].removesuffix("@")
        user = USER.match(user_info)
        secret = (user and user_info[user.end() :]) or user_info.removesuffix(":")
        if not secret or ONLY_A_REFERENCE.fullmatch(secret):
            return found[0]
        cleaned.withhold(secret)
        return ""

    def clean_path(url: re.Match[str]) -> str:
        authority, slash, path = url["rest"].partition("/")
        return url["scheme"] + authority + TOKEN_IN_PATH.sub(placeholder, PARAMETER.sub(unless_secret, slash + path))

    parts = (USER_INFO.sub(unless_a_reference, part) for part in NEXT_URL.split(text))
    text = "".join(URL.sub(clean_path, part) for part in parts)
    return KEY.sub(placeholder, _without_secret_properties(text, cleaned))


def _without_secret_properties(text: str, cleaned: Cleaned) -> str:
    """Return the text without the `-D` options that hold a secret, or the user whose password that is."""
    properties = [(found["name"], _unquoted(found["value"])) for found in JAVA_PROPERTY.finditer(text)]
    withheld = set()
    for name, value in properties:
        if is_secret(name, value):
            cleaned.withhold(value)
            withheld.add(name)
    withheld |= users_without_password(withheld, dict(properties))
    return JAVA_PROPERTY.sub(lambda found: "" if found["name"] in withheld else found[0], text)


def _is_path(name: str, value: str) -> bool:
    """Return whether the value names a key's file. A password or a token may start with a slash too."""
    return name.lower().endswith(("key", "file", "path")) and value.startswith(("/", "~/", "${user.home}/", "${HOME}/"))


def _unquoted(value: str) -> str:
    return value.strip().strip("\"'")


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
