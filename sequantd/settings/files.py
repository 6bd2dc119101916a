"""Reading a settings file into layers of validated values."""

import difflib
import json
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

import msgspec

from sequantd.errors import UserError
from sequantd.model.allow_list import Rule
from sequantd.settings.forges import servers_in
from sequantd.settings.json5_text import InvalidJsonError, UnknownEscapeError, parse_values
from sequantd.settings.schema import IGNORED_SEQUANT_KEYS, Settings
from sequantd.settings.schema_types import Section
from sequantd.text import one_line
from sequantd.userfile import read_user_file

AN_OBJECT = "an object, in { }"
MAX_WARNINGS = 50  # of one file. Each takes a search for the key that was meant
USER_ONLY_SECTIONS = ("daemon", "repos", "forges")
# Earlier versions ignored these, so a file with a wrong value there must still load. The value gets a warning.
LENIENT_SECTIONS = ("scopeAssessment",)
NEVER_SHOWN_KEYS = ("env", "services", "run.phases", "forges")  # their values are long, and may hold a secret


@dataclass
class Layer:
    """The validated settings from one place. Later layers override earlier ones."""

    source: str  # that place, for messages
    values: dict[str, Any] = field(default_factory=dict)  # by dotted key


@dataclass
class SettingsFile:
    """The layers of one settings file, with a warning for each key that was ignored."""

    main: Layer
    repos: dict[str, Layer] = field(default_factory=dict)  # by `repo_key`; only the user's file has any
    warnings: list[str] = field(default_factory=list)


def _fields_by_key(section: type[Section], prefix: str) -> dict[str, msgspec.structs.FieldInfo]:
    fields: dict[str, msgspec.structs.FieldInfo] = {}
    for info in msgspec.structs.fields(section):
        if isinstance(info.default, Section):
            fields |= _fields_by_key(type(info.default), f"{prefix}{info.encode_name}.")
        else:
            fields[prefix + info.encode_name] = info
    return fields


def meta(info: msgspec.structs.FieldInfo) -> msgspec.Meta:
    """Return a setting's documentation: its `title` and `description`."""
    documentation: msgspec.Meta = get_args(info.type)[-1]
    return documentation


KEYS = _fields_by_key(Settings, prefix="")  # every setting, by dotted key
SECTIONS = {key[: dot.start()] for key in KEYS for dot in re.finditer(r"\.", key)}


def read_settings(path: Path, *, users_own: bool) -> SettingsFile:
    """Read and validate a settings file, which need not exist.

    Only the user's own file may set `daemon`, `repos`, `forges` and `sandbox`: a repository's is written by others.
    """
    data = {}
    if path.exists():
        data = parse(path)
    file = SettingsFile(Layer(str(path)))
    if users_own:
        repos = _require_object(data.pop("repos", {}), "repos", str(path))
        for name, entry in repos.items():
            layer = Layer(f'{path}, under repos."{name}"')
            file.repos[repo_key(name)] = layer
            values = _require_object(entry, f'repos."{name}"', str(path))
            _collect(values, layer, file.warnings, is_user_top_level=False)
    elif data.pop("sandbox", None) is not None:
        file.warnings.append(f"{path}: `sandbox` is read only in the user's settings, under `repos`; ignored")
    _collect(data, file.main, file.warnings, is_user_top_level=users_own)
    if len(file.warnings) > MAX_WARNINGS:
        file.warnings[MAX_WARNINGS:] = [f"{path}: more keys have no effect; only the first {MAX_WARNINGS} are named"]
    return file


def repo_key(name: str) -> str:
    """Return one spelling for a key of `repos`: a real path, `owner/name`, or `host/owner/name`."""
    if name.startswith(("/", "~")):
        return os.path.realpath(os.path.expanduser(name))  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    name = name.lower()
    name = re.sub(r"^https?://", "", name)
    name = re.sub(r"^git@([^:/]+):", r"\1/", name)
    return name.removeprefix("github.com/").rstrip("/").removesuffix(".git")


def parse(path: Path) -> dict[str, Any]:
    """Return the object in a JSON file that may have comments and trailing commas, or may be empty."""
    try:
        documents = parse_values(read_user_file(path))
    except UnknownEscapeError as error:
        raise UserError(f"{path}, {error}", "Write the backslash twice.") from error
    except InvalidJsonError as error:
        raise UserError(
            f"{path} is not valid JSON: {error}",
            "Comments with // and trailing commas are allowed; quotes must be straight ones.",
        ) from error
    if not documents:
        return {}
    if len(documents) > 1:
        raise _bad_value(str(path), "the file", documents, AN_OBJECT)
    return _require_object(documents[0], "the file", str(path))


def _require_object(value: object, key: str, source: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise _bad_value(source, key, value, AN_OBJECT)
    return value


def _collect(
    data: dict[str, Any], layer: Layer, warnings: list[str], *, is_user_top_level: bool, prefix: str = ""
) -> None:
    """Add the settings in `data` to the layer, and a warning for each key that has no effect."""
    for name, value in data.items():
        key = prefix + name
        if key.partition(".")[0] in USER_ONLY_SECTIONS and not is_user_top_level:
            warnings.append(f"{layer.source}: `{key}` is read only at the top of the user's settings; ignored")
            continue
        try:
            _collect_key(key, value, layer, warnings, is_user_top_level=is_user_top_level)
        except UserError as error:
            if key.partition(".")[0] not in LENIENT_SECTIONS:
                raise
            warnings.append(f"{error.message}, so that is ignored. {error.remedy}")


def _collect_key(key: str, value: object, layer: Layer, warnings: list[str], *, is_user_top_level: bool) -> None:
    if key in SECTIONS:
        section = _section(value, key, layer.source)
        _collect(section, layer, warnings, is_user_top_level=is_user_top_level, prefix=f"{key}.")
    elif key in KEYS:
        layer.values[key] = _validate(value, key, layer.source)
        if key == "sandbox.allowHosts":
            _validate_hosts(layer.values[key], key, layer.source)
        if key == "forges":
            servers_in(layer.values[key], layer.source)
    elif key not in IGNORED_SEQUANT_KEYS and len(warnings) <= MAX_WARNINGS:
        warnings.append(f"{layer.source}: `{key}` is unknown to this version and has no effect{_suggestion(key)}")


def _section(value: object, key: str, source: str) -> dict[str, Any]:
    """Return a section's object. `"sandbox": "off"` is short for `"sandbox": {"mode": "off"}`."""
    if key == "sandbox" and isinstance(value, str):
        return {"mode": value}
    return _require_object(value, key, source)


def _validate(value: object, key: str, source: str) -> Any:
    """Return the value as the setting's type, or raise an error that says what is allowed."""
    if "\u00a0" in json.dumps(value, ensure_ascii=False):  # a shell would take it for part of a word
        raise UserError(f"{source}: {key} holds a no-break space", "Type a plain space in its place.")
    try:
        return msgspec.json.decode(json.dumps(value), type=KEYS[key].type)
    except msgspec.DecodeError as error:
        allowed = str(meta(KEYS[key]).title)
        if key in NEVER_SHOWN_KEYS:
            reason = str(error).replace("`$", f"`{key}")  # msgspec calls the root `$`
            raise UserError(f"{source}: {key} is not valid: {reason}", f"It must be {allowed}.") from error
        raise _bad_value(source, key, value, allowed) from error


def _validate_hosts(entries: tuple[str, ...], key: str, source: str) -> None:
    for entry in entries:
        try:
            Rule.parse(entry)
        except ValueError as error:
            shown = one_line(json.dumps(entry, ensure_ascii=False), 100)
            raise UserError(
                f"{source}: {key} cannot have {shown}: {error}", f"It must be {meta(KEYS[key]).title}."
            ) from error


def _suggestion(key: str) -> str:
    """Return a clause that names the known key most like this one, or nothing."""
    # Longest first, so that of the keys that end alike, the shortest is kept.
    known_keys = sorted((*KEYS, *SECTIONS), key=len, reverse=True)
    by_last_part = {_last_part(known): known for known in known_keys}
    matches = difflib.get_close_matches(_last_part(key), by_last_part, n=1, cutoff=0.8)
    if not matches:
        return ""
    return f"; did you mean `{by_last_part[matches[0]]}`?"


def _last_part(key: str) -> str:
    return key.rpartition(".")[2].lower()


def _bad_value(source: str, key: str, value: object, allowed: str) -> UserError:
    shown = one_line(json.dumps(value), 60)
    return UserError(f"{source}: {key} cannot be {shown}", f"It must be {allowed}.")
