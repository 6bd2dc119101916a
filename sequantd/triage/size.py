"""How large an issue is, by the thresholds of `scopeAssessment`."""

from sequantd.model.triage import ScopeLimits, Size
from sequantd.model.value import Value


class Measures(Value, kw_only=True):
    """What is counted of an issue."""

    features: int
    criteria: int  # that it states
    directories: int
    files: int


class Sizing(Value):
    """An issue's size, and each measure that has reached a threshold, in words."""

    size: Size
    reached: tuple[str, ...] = ()


def size_of(measures: Measures, limits: ScopeLimits) -> Sizing:
    """Return large if any measure is red, small if the issue is simple and none is yellow, and otherwise medium."""
    counts = (
        (measures.features, limits.features, "features"),
        (measures.criteria, limits.criteria, "acceptance criteria"),
        (measures.directories, limits.directories, "directories"),
        (measures.files, limits.files, "files"),
    )
    red = tuple(f"{count} {noun}" for count, threshold, noun in counts if count >= threshold.red)
    yellow = tuple(f"{count} {noun}" for count, threshold, noun in counts if count >= threshold.yellow)
    is_simple = measures.criteria <= limits.simple_criteria and measures.directories <= limits.simple_directories

    if is_simple and measures.files and not (red or yellow):  # with no file named, nothing shows that it is small
        return Sizing("small")
    # An issue that states no criteria is within that limit whatever it asks for.
    if is_simple and measures.criteria and limits.skip_if_simple:
        return Sizing("medium")
    if red:
        return Sizing("large", red)
    return Sizing("medium", yellow)
