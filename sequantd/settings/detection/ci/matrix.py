"""Expands a job's matrix, and groups the combinations that differ only in their platform."""

import re
from itertools import islice, product
from typing import Any

from sequantd.settings.detection.ci.expressions import UNKNOWN, Contexts, Partial, as_text, value_of
from sequantd.settings.detection.project_files import tables

MAX_COMBINATIONS = 256  # GitHub's own limit
# A value that names a system or a version, and not a task.
PLATFORM = re.compile(
    r"([a-z]*[-@ ]?[v^~<>=]*\d[\w.*/-]*|(old)?stable|latest|current|lts.*|node|x64|x86.*|arm.*"
    r"|.*(ubuntu|linux|windows|mac-?os).*)",
    re.I,
)
# A version that is tried besides the usual ones.
UNUSUAL = re.compile(
    r"pypy|graal|nightly|beta|canary|-dev$|-rc|^\d[\d.]+t$|lowest|minimal|oldest|^msrv$"
    r"|^(i686|arm|aarch64|wasm|riscv|s390|p(ower)?pc)|-musl",
    re.I,
)
# Keys that describe a combination, or hold the options that one version needs.
DETAIL = re.compile(r"^name$|args|flags|options|opts", re.I)
# Keys whose numbers each stand for a part of the tests.
PART = re.compile(r"shard|split|group|partition|chunk", re.I)

Combination = dict[str, Any]


def combinations(matrix: Any, contexts: Contexts) -> list[Combination]:
    """Returns the values of `matrix` for each of a job's runs."""
    matrix = _evaluated(matrix, contexts)
    if matrix == UNKNOWN:
        return [Partial()]
    if not isinstance(matrix, dict):
        return [{}]
    axes = {key: values for key, values in matrix.items() if key not in ("include", "exclude")}
    axes = {key: values if isinstance(values, list) else [values] for key, values in axes.items()}
    rows = []
    if axes:
        rows = [dict(zip(axes, values, strict=True)) for values in islice(product(*axes.values()), MAX_COMBINATIONS)]
    for excluded in tables(matrix.get("exclude")):
        rows = [row for row in rows if any(row.get(key) != value for key, value in excluded.items())]

    # An `include` adds to each of these rows whose own values it leaves as they are. If none, it is a row itself.
    added = []
    for included in tables(matrix.get("include")):
        matching = [row for row in rows if all(row[key] == included[key] for key in axes if key in included)]
        for row in matching:
            row.update(included)
        if not matching:
            added.append(included)
    if matrix.get("include") == UNKNOWN and not rows:
        return [Partial()]
    return [*rows, *added] or [{}]


def by_task(rows: list[Combination]) -> list[list[Combination]]:
    """Groups the combinations that do the same on different platforms. Each group begins with the best to try."""
    usual = [row for row in rows if not any(UNUSUAL.search(value) for _, value in _values(row))]
    axes = set(rows[0]).intersection(*rows) - {"name"}
    groups: dict[tuple[tuple[str, str], ...], list[Combination]] = {}
    for row in usual or rows:
        own = {key: value for key, value in row.items() if key in axes or not DETAIL.search(key)}
        task = [(key, value) for key, value in _values(own) if PART.search(key) or not _is_platform(value)]
        groups.setdefault(tuple(task), []).append(row)
    return [sorted(group, key=_preference, reverse=True) for group in groups.values()]


def _is_platform(value: str) -> bool:
    return value in ("", "false") or bool(PLATFORM.fullmatch(value))


def _preference(row: Combination) -> tuple[bool, int, list[int]]:
    """Puts a stable version first, then one that needs no special options, and then the newest."""
    text = " ".join(value for _, value in _values(row))
    return "stable" in text.split(), -len(row), [int(number) for number in re.findall(r"\d{1,9}", text)]


def _values(row: Combination) -> list[tuple[str, str]]:
    """The keys and values of a combination, with those of the objects in it."""
    found = []
    for key, value in sorted(row.items()):
        if isinstance(value, dict):
            found += _values(value)
        else:
            found.append((key, as_text(value)))
    return found


def _evaluated(value: Any, contexts: Contexts, depth: int = 4) -> Any:
    """The value with its expressions evaluated. The depth is limited, since a YAML alias can refer to its parent."""
    if isinstance(value, str):
        return value_of(value, contexts)
    if value is None or depth == 0:
        return None
    if isinstance(value, list):
        return [_evaluated(item, contexts, depth - 1) for item in value]
    return {key: _evaluated(item, contexts, depth - 1) for key, item in value.items()}
