"""Reading a settings file into layers of checked values."""

import difflib
import json
import os
import re
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, get_args

import json5
import msgspec

from sequantd.errors import UserError
from sequantd.settings.schema import MEANINGLESS, Section, Settings
from sequantd.text import one_line
from sequantd.userfile import read_user_file

COMMENT_OR_STRING = re.compile(r"""//.*|/\*(?s:.*?)(?:\*/|\Z)|"(?:[^"\\\n]|\\.)*"?|'(?:[^'\\\n]|\\.)*'?""")
ESCAPES = "\"'\\/bfnrtu"


@dataclass
class Layer:
    source: str
    values: dict[str, Any] = field(default_factory=dict)  # by dotted key


@dataclass
class SettingsFile:
    main: Layer
    repos: dict[str, Layer] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def keys(section: type[Section] = Settings, prefix: str = "") -> dict[str, msgspec.structs.FieldInfo]:
    found: dict[str, msgspec.structs.FieldInfo] = {}
    for info in msgspec.structs.fields(section):
        if isinstance(info.default, Section):
            found |= keys(type(info.default), f"{prefix}{info.encode_name}.")
        else:
            found[prefix + info.encode_name] = info
    return found


def meta(info: msgspec.structs.FieldInfo) -> msgspec.Meta:
    found: msgspec.Meta = get_args(info.type)[-1]
    return found


KEYS = keys()
SECTIONS = {key.rpartition(".")[0] for key in KEYS if "." in key}


def read_settings(path: Path, *, users_own: bool) -> SettingsFile:
    data = parse(path) if path.exists() else {}
    file = SettingsFile(Layer(str(path)))
    if users_own:
        for name, entry in _object(data.pop("repos", {}), "repos", str(path)).items():
            layer = file.repos[repo_key(name)] = Layer(f'{path}, under repos."{name}"')
            _collect(_object(entry, f'repos."{name}"', str(path)), "", layer, file.warnings, top=False)
    elif data.pop("sandbox", None) is not None:
        file.warnings.append(f"{path}: `sandbox` is read only in the user's settings, under `repos`; ignored")
    _collect(data, "", file.main, file.warnings, top=users_own)
    return file


def repo_key(name: str) -> str:
    """One spelling of a path, and one of a repository's name or address."""
    if name.startswith(("/", "~")):
        return os.path.realpath(os.path.expanduser(name))  # noqa: PTH111 (which does not raise)
    name = re.sub(r"^(https?://|git@([^:/]+):)", lambda start: f"{start[2]}/" if start[2] else "", name.lower())
    return name.removeprefix("github.com/").rstrip("/").removesuffix(".git")


def parse(path: Path) -> dict[str, Any]:
    text = read_user_file(path)
    for token in COMMENT_OR_STRING.finditer(text):  # JSON5 would silently turn `\d` into `d`
        if token[0][0] != "/" and (odd := [each for each in re.findall(r"\\(.)", token[0]) if each not in ESCAPES]):
            where = f"{path}, line {text.count(chr(10), 0, token.start()) + 1}"
            raise UserError(f"{where}: \\{odd[0]} is no escape of JSON's", "Write the backslash twice.")
    try:
        documents = json.loads(_as_json(text))  # which also joins the two halves that json5 leaves of an emoji
    except (ValueError, RecursionError) as error:
        raise UserError(
            f"{path} is not valid JSON: {_fault(text) or error}",
            "Comments with // and trailing commas are allowed; quotes must be straight ones.",
        ) from error
    return _object(documents[0] if len(documents) == 1 else documents or {}, "the file", str(path))


@lru_cache(maxsize=16)  # json5 is slow, and every request reads the settings
def _as_json(text: str) -> str:
    """The brackets let a file be empty, or all comments."""
    return json.dumps(json5.loads(f"[\n{text}\n]", allow_duplicate_keys=False, parse_float=_number))


def _number(text: str) -> float:
    return int(number) if (number := float(text)).is_integer() else number


def _fault(text: str) -> str | None:
    """The parser's complaint about the text as it was written, so that line and column are true."""
    try:
        json5.loads(text, allow_duplicate_keys=False)
    except ValueError as error:
        return str(error).replace("<string>:", "line ")
    except RecursionError:
        return "it is nested too deeply"
    return None


def _object(value: object, key: str, source: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise _bad_value(source, key, value, "an object, in { }")
    return value


def _collect(data: dict[str, Any], prefix: str, layer: Layer, warnings: list[str], *, top: bool) -> None:
    for name, value in data.items():
        key = prefix + name
        if key.partition(".")[0] in ("daemon", "repos") and not top:
            warnings.append(f"{layer.source}: `{key}` is read only at the top of the user's settings; ignored")
        elif key in SECTIONS:
            value = {"mode": value} if key == "sandbox" and isinstance(value, str) else value
            _collect(_object(value, key, layer.source), f"{key}.", layer, warnings, top=top)
        elif key in KEYS:
            if "\u00a0" in json.dumps(value, ensure_ascii=False):  # a shell would take it for part of a word
                raise UserError(f"{layer.source}: {key} holds a no-break space", "Type a plain space in its place.")
            try:
                layer.values[key] = msgspec.json.decode(json.dumps(value), type=KEYS[key].type)
            except msgspec.DecodeError as error:
                allowed = str(meta(KEYS[key]).title)
                if key in ("env", "services", "run.phases"):  # too long to show, and may hold a secret
                    fault = str(error).replace("`$", f"`{key}")
                    raise UserError(f"{layer.source}: {key} is not valid: {fault}", f"It must be {allowed}.") from error
                raise _bad_value(layer.source, key, value, allowed) from error
        elif key not in MEANINGLESS:
            warnings.append(f"{layer.source}: `{key}` is unknown to this version and has no effect{_hint(key)}")


def _hint(key: str) -> str:
    by_name = {known.rpartition(".")[2].lower(): known for known in sorted((*KEYS, *SECTIONS), key=len, reverse=True)}
    close = difflib.get_close_matches(key.rpartition(".")[2].lower(), by_name, n=1, cutoff=0.8)
    return f"; did you mean `{by_name[close[0]]}`?" if close else ""


def _bad_value(source: str, key: str, value: object, allowed: str) -> UserError:
    shown = one_line(json.dumps(value), 60)
    return UserError(f"{source}: {key} cannot be {shown}", f"It must be {allowed}.")
