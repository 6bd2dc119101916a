"""Reads the user's files for an agent."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyjson5

from sequantd.errors import StepError
from sequantd.text import one_line

GOOGLE_CREDENTIALS = "GOOGLE_APPLICATION_CREDENTIALS"


def read_text(path: Path) -> str:
    """Return the text of one of the user's files, or nothing if it is absent. Raises `StepError`."""
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return ""
    except OSError as error:
        raise StepError("environment", f"{path} cannot be read: {error.strerror}.", "Make it readable") from error


def read_object(path: Path) -> dict[str, Any]:
    """Return the JSON object in one of the user's files, which may have comments or be absent. Raises `StepError`."""
    try:
        found = pyjson5.decode(read_text(path).strip() or "{}")
    except pyjson5.Json5Exception:
        found = None  # the parser's message may quote a key
    if not isinstance(found, dict):
        raise invalid_file(path, "it does not hold a JSON object")
    return found


def invalid_file(path: Path, why: object) -> StepError:
    return StepError("environment", f"{path} is not valid: {one_line(str(why))}.", "Correct it")


def section(settings: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    """Return the object under these keys, or an empty one if there is none."""
    found: Any = settings
    for key in keys:
        found = found.get(key)
        if not isinstance(found, dict):
            return {}
    return dict(found)


def merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """Return two objects as one, at every depth. Where they differ, `over` wins."""
    result = dict(base)
    for key, value in over.items():
        if isinstance(value, dict):
            result[key] = merged(section(base, key), value)
        else:
            result[key] = value
    return result


def google_credentials(variables: Mapping[str, str], home: Path) -> Path:
    """Return where Google's libraries look for their default credentials."""
    if variables.get(GOOGLE_CREDENTIALS):
        return Path(variables[GOOGLE_CREDENTIALS]).absolute()
    gcloud = variables.get("CLOUDSDK_CONFIG") or home / ".config/gcloud"
    return Path(gcloud, "application_default_credentials.json")
