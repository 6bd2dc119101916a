"""Suggests commands from a go.mod."""

from pathlib import Path

from sequantd.settings.detection import junit_options
from sequantd.settings.detection.detected import Detected


def detect(root: Path, found: Detected) -> None:
    if not (root / "go.mod").is_file():
        return
    found.tools.append("go")
    found.add_setup("go mod download", "go.mod")
    found.add_linter("go vet ./...", "go.mod")
    found.add_tests(junit_options.go_tests(root), "go.mod")
