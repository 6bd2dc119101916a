"""Suggests commands for Maven and Gradle."""

import os
from pathlib import Path

from sequantd.settings.detection import junit_options
from sequantd.settings.detection.detected import Detected

GRADLE_FILES = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")


def detect(root: Path, found: Detected) -> None:
    """Adds Maven or Gradle. Neither needs setup, as both download what they need when they run."""
    has_maven = (root / "pom.xml").is_file()
    gradle_files = [name for name in GRADLE_FILES if (root / name).is_file()]
    # A project with both would run the same tests twice. Its wrapper tells which one it uses.
    prefers_gradle = (root / "gradlew").is_file() and not (root / "mvnw").is_file()
    if gradle_files and (prefers_gradle or not has_maven):
        found.tools.append("gradle")
        found.add_tests(junit_options.gradle_tests(wrapper_or(root / "gradlew", "gradle")), gradle_files[0])
    elif has_maven:
        found.tools.append("maven")
        found.add_tests(junit_options.maven_tests(wrapper_or(root / "mvnw", "mvn")), "pom.xml")


def wrapper_or(wrapper: Path, program: str) -> str:
    """The command that runs the project's wrapper script, or the installed program if there is none."""
    if not wrapper.is_file():
        return program
    if os.access(wrapper, os.X_OK):
        return f"./{wrapper.name}"
    return f"bash {wrapper.name}"  # as when it was committed on Windows
