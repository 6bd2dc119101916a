import pytest

from sequantd.git.artifacts import Change, find_artifacts
from sequantd.model.options import CommitLimits

LIMITS = CommitLimits(max_file_mb=1, max_files=3, allow=("fixtures/", "*.psd"))
LARGE = 1_000_001


@pytest.mark.parametrize(
    ("sizes", "before", "deleted", "expected"),
    [
        ({"a": 1_000_000, "b": 1, "c": 1}, "", "", []),
        ({"a": LARGE}, "", "", ["large a"]),
        ({"a": LARGE}, "a", "", ["large a"]),
        ({"art/logo.psd": LARGE, "fixtures/node_modules/a": LARGE}, "", "", []),
        (dict.fromkeys(["out/a", "out/b", "out/c", "d"], 1), "", "", ["many out/", "many ./"]),
        (dict.fromkeys("abcd", 1), "a", "", []),
        (dict.fromkeys(["new/a", "new/b", "new/c", "new/d"], 1), "old/a", "old/a", []),
        (dict.fromkeys(["fixtures/a", "fixtures/b", "c", "d"], 1), "", "", []),
        ({"web/node_modules/a/node_modules/b": LARGE}, "", "", ["dependencies web/node_modules/"]),
        ({"env/pyvenv.cfg": 1, "env/lib/site-packages/a": 1}, "", "", ["dependencies env/"]),
        ({"target/CACHEDIR.TAG": 1, "target/debug/a": 1}, "", "", ["dependencies target/"]),
        ({"src/target/mod.rs": 1, "node_modules": 1, "pyvenv.cfg": 1}, "", "", []),
        ({"Lib/venv/new.py": 1}, "Lib/venv/__init__.py", "", []),
    ],
)
def test_what_counts_as_an_artifact(sizes, before, deleted, expected):
    change = Change(
        {path.encode(): size for path, size in sizes.items()}, *(each.encode().split() for each in (before, deleted))
    )
    assert [f"{each.kind} {each.path}" for each in find_artifacts(change, LIMITS)] == expected
