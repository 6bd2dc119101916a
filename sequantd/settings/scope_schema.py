"""The `scopeAssessment` settings, by which triage tells an issue's size. Their names and defaults are `sequant`'s."""

from typing import Annotated

from msgspec import Meta, field

from sequantd.model.triage import ScopeLimits, Threshold
from sequantd.settings.schema_types import BOOLEAN, COUNT, Section

Yellow = Annotated[int, Meta(ge=1, title=COUNT, description="With this many, triage warns.")]
Red = Annotated[int, Meta(ge=1, title=COUNT, description="With this many, the issue is large.")]
NATURAL = "a whole number, 0 or more"


class FeatureThresholds(Section):
    """`scopeAssessment.thresholds.featureCount`: the separate things that an issue asks for."""

    yellow: Yellow = 2
    red: Red = 3


class CriteriaThresholds(Section):
    """`scopeAssessment.thresholds.acItems`: the acceptance criteria that it states."""

    yellow: Yellow = 6
    red: Red = 9


class DirectoryThresholds(Section):
    """`scopeAssessment.thresholds.directorySpread`: the directories of its files, without tests and documents."""

    yellow: Yellow = 3
    red: Red = 5


class FileThresholds(Section):
    """`scopeAssessment.thresholds.fileEstimate`: the files that it would touch."""

    yellow: Yellow = 8
    red: Red = 13


class Thresholds(Section):
    """`scopeAssessment.thresholds`: the measures of an issue's size."""

    feature_count: FeatureThresholds = FeatureThresholds()
    ac_items: CriteriaThresholds = CriteriaThresholds()
    directory_spread: DirectoryThresholds = DirectoryThresholds()
    file_estimate: FileThresholds = FileThresholds()


class TrivialThresholds(Section):
    """`scopeAssessment.trivialThresholds`: what a simple issue stays within."""

    max_criteria: Annotated[
        int, Meta(ge=0, title=NATURAL, description="The most acceptance criteria that a simple issue has.")
    ] = field(default=3, name="maxACItems")
    max_directories: Annotated[
        int, Meta(ge=0, title=NATURAL, description="The most directories that a simple issue touches.")
    ] = 1


class ScopeSettings(Section):
    """`scopeAssessment`: when triage calls an issue small or large."""

    enabled: Annotated[
        bool, Meta(title=BOOLEAN, description="Let triage judge size. Off: it neither skips spec nor splits an issue.")
    ] = True
    skip_if_simple: Annotated[
        bool, Meta(title=BOOLEAN, description="Never call a simple issue large, if it states its criteria.")
    ] = True
    trivial_thresholds: TrivialThresholds = TrivialThresholds()
    thresholds: Thresholds = Thresholds()

    def resolved(self) -> ScopeLimits | None:
        """Return the limits, or None if size is not to be judged."""
        if not self.enabled:
            return None
        thresholds = self.thresholds
        return ScopeLimits(
            skip_if_simple=self.skip_if_simple,
            simple_criteria=self.trivial_thresholds.max_criteria,
            simple_directories=self.trivial_thresholds.max_directories,
            features=Threshold(thresholds.feature_count.yellow, thresholds.feature_count.red),
            criteria=Threshold(thresholds.ac_items.yellow, thresholds.ac_items.red),
            directories=Threshold(thresholds.directory_spread.yellow, thresholds.directory_spread.red),
            files=Threshold(thresholds.file_estimate.yellow, thresholds.file_estimate.red),
        )
