"""Reads the files in which a project declares its tools. A missing file is an empty one."""

import configparser
import tomllib
from pathlib import Path
from typing import Any

import yaml

from sequantd.errors import UserError
from sequantd.settings.files import parse
from sequantd.userfile import read_user_file


def read_text(path: Path) -> str:
    """Returns the text of a file that is only searched, such as a script, whatever its size and encoding."""
    if not path.is_file():
        return ""
    return path.read_text(encoding="utf-8-sig", errors="replace")


def read_json(path: Path) -> dict[str, Any]:
    if not path.is_file():
        return {}
    return parse(path)


def read_toml(path: Path) -> dict[str, Any]:
    if not path.is_file():
        return {}
    try:
        return tomllib.loads(read_user_file(path))
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path} is not valid TOML: {error}", "Fix it first.") from error


def read_ini(path: Path) -> dict[str, dict[str, str]]:
    if not path.is_file():
        return {}
    return parse_ini(read_user_file(path), path)


def parse_ini(text: str, path: Path) -> dict[str, dict[str, str]]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(text, source=path.name)
    except configparser.Error as error:
        raise UserError(f"{path} is not a valid INI file: {error.message}", "Fix it first.") from error
    return {name: dict(parser[name]) for name in parser.sections()}


def read_yaml(path: Path) -> dict[str, Any]:
    """Returns a YAML file's mapping. Every scalar is a string, so `on` is no boolean and `3.10` keeps its zero."""
    if not path.is_file():
        return {}
    try:
        content = yaml.load(read_user_file(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path} is not valid YAML: {_yaml_problem(error)}", "Fix it first.") from error
    if content is None:
        return {}
    if not isinstance(content, dict):
        raise UserError(f"{path} does not hold a YAML mapping", "Fix it first.")
    return content


def _yaml_problem(error: Exception) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return f"line {error.problem_mark.line + 1}: {error.problem}"
    return str(error).partition("\n")[0]


def table(parent: Any, *keys: str) -> dict[str, Any]:
    """Returns the table under a path of keys, or an empty one if a key is missing or holds something else."""
    for key in keys:
        parent = parent.get(key) if isinstance(parent, dict) else None
    return parent if isinstance(parent, dict) else {}


def tables(value: Any) -> list[dict[str, Any]]:
    """Returns the tables in a list."""
    if not isinstance(value, list):
        return []
    return [item for item in value if isinstance(item, dict)]


def string(parent: dict[str, Any], key: str) -> str:
    """Returns the string under a key, or an empty one if the key is missing or holds something else."""
    value = parent.get(key)
    return value if isinstance(value, str) else ""


def strings(value: Any) -> list[str]:
    """Returns the strings of a value that is one string or a list."""
    items = value if isinstance(value, list) else [value]
    return [item for item in items if isinstance(item, str)]
