"""Reading a file that a person wrote."""

import re
from pathlib import Path

from sequantd.errors import UserError

MAX_BYTES = 1 << 20
FRONT_MATTER = re.compile(r"\A---[ \t]*\n((?:[\w-]+:.*\n|[ \t]+.*\n|- .*\n)+)---[ \t]*\n")


def read_user_file(path: Path) -> str:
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
    if "\0" in text:
        raise UserError(f"{path} is not UTF-8 text", "Save it with the encoding UTF-8.")
    return text
