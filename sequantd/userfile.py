"""Reads a text file that a person wrote, with errors that tell them what to do."""

from pathlib import Path

from sequantd.errors import UserError

MAX_BYTES = 1 << 20


def read_user_file(path: Path) -> str:
    """Returns the file's text. Raises `UserError` unless it is a readable UTF-8 file of at most 1 MiB."""
    try:
        if not path.is_file():
            raise UserError(f"{path} is not a file", "Check the path.")
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is larger than 1 MiB", "Check the path, or shorten the file.")
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text", "Save it with the encoding UTF-8.") from error
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}", "Check the path and its permissions.") from error
    if "\0" in text:  # UTF-16 without a byte order mark can pass for UTF-8
        raise UserError(f"{path} is not UTF-8 text", "Save it with the encoding UTF-8.")
    return text
